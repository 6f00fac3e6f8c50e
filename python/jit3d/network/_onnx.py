"""jit3d.import_onnx: the ONNX dialect of NVIDIA's libspconv, in which one edge is a whole sparse tensor."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._integers import integer
from .._library import native
from . import ExportError
from ._graph import Graph, Json, Weight, draft_of
from ._sizes import Count

_DEFAULT_BOUND = 150_000  # libspconv's
_ACTIVATIONS = {"": None, "None": None, "ReLU": "relu", "Sigmoid": "sigmoid"}


class _Sites(NamedTuple):
    coords: str
    rows: Count
    shape: list[int]


class _Sparse(NamedTuple):
    features: str
    channels: int
    sites: _Sites


class _Dense(NamedTuple):
    value: str
    shape: list[int]  # after the batch


class _Rulebook(NamedTuple):
    map: str
    kernel: list[int]
    inputs: _Sites
    outputs: _Sites


def import_onnx(
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    spatial_shape: Sequence[int] | None = None,
    capacity: int | None = None,
) -> None:
    """Writes a network file that takes f16 `features`, i32 `indices` and, from Python, a batch size that defaults to 1.

    `spatial_shape` is the input's grid, for a file that does not state it. `capacity` is the most input rows, and
    defaults to the first convolution's `output_bound`. INT8 nodes become f16 ones, with a warning.
    """
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise ImportError("import_onnx needs the onnx package: pip install 'jit3d[onnx]'") from error
    try:
        model = onnx.load_model(source, format="protobuf", load_external_data=False).graph
    except DecodeError as error:
        raise ExportError(f"{os.fspath(source)} is not an ONNX file") from error
    if any(onnx.external_data_helper.uses_external_data(each) for each in model.initializer):
        raise ExportError(f"{os.fspath(source)} keeps its weights in other files, which libspconv's format does not")

    nodes = [
        _Node(node, {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute})
        for node in model.node
    ]
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.initializer}
    importer = _Importer(nodes, weights, spatial_shape, capacity)
    results = importer.convert([each.name for each in model.input], [each.name for each in model.output])
    signature = {"arguments": 3, "defaults": [1], "inputs": [[0], [1]], "parameters": {"batch": [[[2], "value"]]}}
    with draft_of(path) as draft:
        importer.graph.save(draft, _size_of, signature | {"results": results})
        native.Net(os.fsencode(draft), None)
    if quantized := sum("int8" in (node.text("precision"), node.text("output_precision")) for node in nodes):
        warnings.warn(f"jit3d: {quantized} INT8 nodes will run in f16, without their rounding", stacklevel=2)


def _size_of(count: Count) -> Json:
    assert count.capacity is not None
    return {"expected": (count.capacity + 1) // 2, "capacity": count.capacity}


class _Node:
    def __init__(self, proto: Any, attributes: dict[str, Any]) -> None:
        self.op: str = proto.op_type
        self.name: str = proto.name or proto.op_type
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.attributes = attributes

    def error(self, message: str) -> ExportError:
        return ExportError(f"node `{self.name}` ({self.op}): {message}")

    def text(self, name: str) -> str:
        value = self.attributes.get(name, b"")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def integers(self, name: str, default: list[int] | None = None) -> list[int]:
        value = self.attributes.get(name, default)
        if not (isinstance(value, list) and all(isinstance(each, int) for each in value)):
            raise self.error(f"`{name}` is {value}, but must be a list of integers")
        if default is not None and len(value) != len(default):
            raise self.error(f"`{name}` is {value}, but must have {len(default)} entries")
        return value

    @property
    def bound(self) -> int:
        return integer("output_bound", self.attributes.get("output_bound", _DEFAULT_BOUND), 1)


class _Importer:
    def __init__(
        self, nodes: list[_Node], weights: dict[str, Any], shape: Sequence[int] | None, capacity: int | None
    ) -> None:
        self.graph, self._nodes, self._weights = Graph(), nodes, weights
        self._edges: dict[str, _Sparse | _Dense] = {}
        self._rulebooks: dict[str, _Rulebook] = {}
        self._maps: dict[str, _Rulebook] = {}  # by their sites and geometry
        first = next((node for node in nodes if node.op == "SparseConvolution"), None)
        if first is None:
            raise ExportError("the file has no SparseConvolution node, so it is not in libspconv's dialect")
        if shape is None and "input_spatial_shape" not in first.attributes:
            raise first.error("it does not state its grid: pass `spatial_shape`")
        shape = [integer("spatial_shape", each, 1) for each in shape or first.integers("input_spatial_shape")]

        self.graph.parameters["batch"] = 1
        rows, channels = self.graph.count("rows"), self._array(first, 1).shape[-1]
        rows.capacity = first.bound if capacity is None else integer("capacity", capacity, 1)
        features = self.graph.input("features", "f16", [rows, channels])
        indices = self.graph.input("indices", "i32", [rows, 1 + len(shape)])
        self._input = _Sparse(features, channels, _Sites(indices, rows, shape))

    def convert(self, inputs: list[str], outputs: list[str]) -> Json:
        """Gives the description of the results."""
        inputs = [name for name in inputs if name not in self._weights]
        if len(inputs) != 1:
            raise ExportError(f"the file has {len(inputs)} inputs, but libspconv's dialect has one")
        self._edges[inputs[0]] = self._input
        rules = {
            "SparseConvolution": self._convolution,
            "Add": self._add,
            "QuantAdd": self._add,
            "Relu": self._relu,
            "ScatterDense": self._scatter,
            "Reshape": self._reshape,
            "Transpose": self._transpose,
        }
        for node in self._nodes:
            if node.op not in rules or len(node.outputs) != 1:
                raise node.error(f"libspconv's nodes are {', '.join(rules)}, each with one output")
            self._edges[node.outputs[0]] = rules[node.op](node)
        if not outputs or not self._edges.keys() >= set(outputs):
            raise ExportError(f"the file's outputs are {outputs}, but must be results of its nodes")
        results = [
            self._output("output" if len(outputs) == 1 else f"output{at}", name) for at, name in enumerate(outputs)
        ]
        return results[0] if len(results) == 1 else {"tuple": results}

    def _output(self, name: str, edge_name: str) -> Json:
        edge = self._edges[edge_name]
        if isinstance(edge, _Dense):
            return {"tensor": self.graph.output(name, edge.value)}
        features = self.graph.output(f"{name}.features", edge.features)
        indices = self.graph.output(f"{name}.indices", edge.sites.coords)
        return {
            "sparse": [{"tensor": features}, {"tensor": indices}, {"constant": edge.sites.shape}, {"size": "batch"}]
        }

    # ---- Operands ----

    def _edge(self, node: _Node, index: int, kind: Any) -> Any:
        edge = self._edges.get(node.inputs[index]) if index < len(node.inputs) else None
        if not isinstance(edge, kind):
            raise node.error(f"input {index} must be an earlier {'dense' if kind is _Dense else 'sparse'} result")
        return edge

    def _array(self, node: _Node, index: int) -> Any:
        array = self._weights.get(node.inputs[index]) if index < len(node.inputs) else None
        if array is None or array.dtype.kind != "f" or not array.ndim:
            raise node.error(f"input {index} must be a floating-point initializer")
        return array

    def _weight(self, name: str, array: Any, dtype: str) -> str:
        data = np.ascontiguousarray(array, {"f16": "<f2", "f32": "<f4"}[dtype]).tobytes()
        return self.graph.weight(name, Weight(dtype, array.shape, data))

    def _emit(self, node: _Node, op: str, operands: dict[str, str], result: str = "output", **scalars: Any) -> str:
        return self.graph.node(node.name, op, operands, scalars, [result])[result]

    # ---- Nodes ----

    def _convolution(self, node: _Node) -> _Sparse:
        source, weight = self._edge(node, 0, _Sparse), self._array(node, 1)
        kernel = node.integers("kernel_size")
        if weight.shape[1:] != (*kernel, source.channels) or len(kernel) != len(source.sites.shape):
            raise node.error(f"its weight has shape {weight.shape}, but must be [Cout, {kernel}, {source.channels}]")
        if node.attributes.get("transposed") or node.attributes.get("groups", 1) != 1:
            raise node.error("libspconv would ignore `transposed` and `groups`, so its meaning is unclear")
        if node.text("activation") not in _ACTIVATIONS:
            raise node.error(f"`activation` is {node.text('activation')!r}, but must be None, ReLU or Sigmoid")

        is_inverse = bool(node.attributes.get("inverse"))
        links = self._rulebook_to_invert(node, source.sites) if is_inverse else self._rulebook(node, source.sites)
        sites = links.inputs if is_inverse else links.outputs
        operands = {"map": links.map, "input": source.features, "weight": self._weight(node.inputs[1], weight, "f16")}
        if any(node.inputs[2:]):
            operands["bias"] = self._weight(node.inputs[2], self._array(node, 2), "f32")
        features = self._emit(node, "conv", operands, kernel=kernel, inverse=is_inverse, outputs=sites.rows)
        if function := _ACTIVATIONS[node.text("activation")]:
            features = self._emit(node, "activation", {"input": features}, function=function)
        return _Sparse(features, weight.shape[0], sites)

    def _rulebook_to_invert(self, node: _Node, sites: _Sites) -> _Rulebook:
        links = self._rulebooks.get(node.text("rulebook"))
        if not links or links.outputs != sites or links.kernel != node.integers("kernel_size"):
            raise node.error(f"no earlier node made its input's sites under `rulebook` {node.text('rulebook')!r}")
        return links

    def _rulebook(self, node: _Node, sites: _Sites) -> _Rulebook:
        kernel, ones = node.integers("kernel_size"), [1] * len(sites.shape)
        window = {"kernel": kernel, "dilation": node.integers("dilation", ones)}
        if not node.attributes.get("subm"):
            window |= {"stride": node.integers("stride", ones), "padding": node.integers("padding", [0] * len(ones))}
        key = repr((sites.coords, window))
        if key not in self._maps:
            self._maps[key] = self._build_map(node, sites, window)
        self._rulebooks[node.text("rulebook")] = self._maps[key]
        return self._maps[key]

    def _build_map(self, node: _Node, sites: _Sites, window: dict[str, list[int]]) -> _Rulebook:
        name, operands = f"{node.name}.map", {"coords": sites.coords}
        scalars: Json = {"batch": "batch", "shape": sites.shape}
        if "stride" not in window:
            made = self.graph.node(name, "submanifold_map", operands, window | scalars, ["map"])
            return _Rulebook(made["map"], window["kernel"], sites, sites)
        if min(window["stride"]) < 1:
            raise node.error(f"`stride` is {window['stride']}, but must be positive")
        rows = self.graph.count(node.name)
        rows.capacity = node.bound
        scalars |= {"kind": "regular", "capacity": rows}
        made = self.graph.node(name, "strided_map", operands, window | scalars, ["map", "out_coords"])
        axes = zip(sites.shape, *(window[name] for name in ("kernel", "stride", "padding", "dilation")), strict=True)
        shape = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
        return _Rulebook(made["map"], window["kernel"], sites, _Sites(made["out_coords"], rows, shape))

    def _add(self, node: _Node) -> _Sparse:
        first, second = self._edge(node, 0, _Sparse), self._edge(node, 1, _Sparse)
        if first[1:] != second[1:]:
            raise node.error("its inputs must have the same sites and channels")
        return _Sparse(self._emit(node, "add", {"input": first.features, "other": second.features}), *first[1:])

    def _relu(self, node: _Node) -> Any:
        source = self._edge(node, 0, _Sparse | _Dense)
        return type(source)(self._emit(node, "activation", {"input": source[0]}, function="relu"), *source[1:])

    def _scatter(self, node: _Node) -> _Dense:
        """`format` only names the axes: the grid's keep their order."""
        source = self._edge(node, 0, _Sparse)
        grid = source.sites.shape
        if node.text("output_layout") not in ("", "NCHW"):
            raise node.error(f"`output_layout` is {node.text('output_layout')}, but only NCHW is supported")
        for name, shape in ("input_spatial_shape", grid), ("output_shape", [1, source.channels, *grid]):
            if node.attributes.get(name, shape) != shape:
                raise node.error(f"`{name}` is {node.attributes[name]}, but the nodes before it give {shape}")
        operands = {"coords": source.sites.coords, "features": source.features}
        dense = self._emit(
            node, "to_dense", operands, "dense", dims=len(grid), batch="batch", shape=grid, channels_first=1
        )
        return _Dense(dense, [source.channels, *grid])

    def _reshape(self, node: _Node) -> _Dense:
        source, dims = self._edge(node, 0, _Dense), node.integers("dims")
        if dims.count(-1) == 1 and (known := -math.prod(dims)) > 0:
            dims[dims.index(-1)] = math.prod(source.shape) // known
        if dims[:1] != [1] or min(dims) < 1 or math.prod(dims) != math.prod(source.shape):
            raise node.error(f"`dims` is {dims}, but must start with 1 and have the elements of {source.shape}")
        return _Dense(self._emit(node, "reshape", {"input": source.value}, shape=["batch", *dims[1:]]), dims[1:])

    def _transpose(self, node: _Node) -> _Dense:
        source, axes = self._edge(node, 0, _Dense), node.integers("dims")
        if axes[:1] != [0] or sorted(axes) != list(range(1 + len(source.shape))):
            raise node.error(f"`dims` is {axes}, but must be an order of the axes that keeps the batch first")
        permuted = self._emit(node, "permute", {"input": source.value}, axes=axes)
        return _Dense(permuted, [source.shape[axis - 1] for axis in axes[1:]])
