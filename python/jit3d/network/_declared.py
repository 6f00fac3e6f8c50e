"""The nodes for jit3d's own operators, which keep their names and arguments."""

from dataclasses import dataclass
from typing import Any

import torch

from .._declaration import Argument, Declaration, declarations
from ._lowering import Grid, Lowering, Unsupported, Value
from ._record import Call, Constant
from ._sizes import Count, Extent, Formula, as_observed, has_own_order

_LOADERS_CHOICES = ("backward", "unsorted", "one_group")
_TF32 = "tf32"


@dataclass(eq=False)
class Map:
    name: str
    kernel: list[int]
    inputs: Extent
    outputs: Extent


def lower(net: Lowering, call: Call) -> dict[Any, Any]:
    op = call.op.removeprefix("jit3d.")
    declaration = declarations()[op]
    if any(each.kind == "list" or (each.is_read and each.is_written) for each in declaration.arguments.values()):
        raise Unsupported("it takes a list, or changes an argument")
    given = {name: value for name, value in call.arguments.items() if name in declaration.arguments}
    given = {name: value for name, value in given.items() if value is not None and name not in _LOADERS_CHOICES}
    return _SPECIAL.get(op, _plain)(net, declaration, given)


def _plain(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    """What `given` has in the graph's terms already is taken as it is."""
    operands: dict[str, Any] = {}
    for name, value in given.items():
        if declaration.arguments[name].is_read:
            operands[name] = value if isinstance(value, Value | Map) else net.value(value, name)
    rows = _bind_rows(net, declaration, operands, given)
    grid = _grid_of(net, given["shape"], operands) if "shape" in given else None
    scalars = {
        name: list(grid.extents) if grid and name == "shape" else _scalar(net, argument, rows.get(name, value))
        for name, value in given.items()
        if (argument := declaration.arguments[name]).is_scalar
    }
    names = {name: operand.name for name, operand in operands.items()}
    key = repr((declaration.name, names, scalars))
    if key not in net.shared:
        net.shared[key] = _add_node(net, declaration, names, scalars, rows, grid)
    return net.shared[key]  # type: ignore[no-any-return]


def _first_axis(argument: Argument) -> str:
    return argument.description["shape"][0]["text"] if argument.description.get("shape") else ""


def _bind_rows(
    net: Lowering, declaration: Declaration, operands: dict[str, Any], given: dict[str, Any]
) -> dict[str, Extent]:
    """What the declaration calls each operand's row count."""
    rows: dict[str, Extent] = {name: value for name, value in given.items() if isinstance(value, Count)}
    for name, operand in operands.items():
        if isinstance(operand, Value) and operand.shape and isinstance(operand.shape[0], Count):
            axis = _first_axis(declaration.arguments[name])
            net.same_rows(rows.setdefault(axis, operand.shape[0]), operand.shape[0])
    return rows


def _scalar(net: Lowering, argument: Argument, value: Any) -> Any:
    if isinstance(value, list):
        return [_scalar(net, argument, each) for each in value]
    if isinstance(value, float | Count | Formula):
        return value
    words = {code: word for word, code in argument.words.items()}
    return words[value] if value in words else net.explain(value)


def _grid_of(net: Lowering, shape: list[Any], operands: dict[str, Any]) -> Grid:
    for grid in *(getattr(operand, "grid", None) for operand in operands.values()), net.grid:
        if grid and list(map(as_observed, grid.extents)) == shape:
            return grid
    net.grid_matters = True
    return Grid(tuple(net.explain(extent) for extent in shape))


def _add_node(
    net: Lowering,
    declaration: Declaration,
    operands: dict[str, str],
    scalars: dict[str, Any],
    rows: dict[str, Extent],
    grid: Grid | None,
) -> dict[Any, Any]:
    counters = {each.count for each in declaration.arguments.values()}
    results = {
        name: result
        for name, result in net.call.results.items()
        if name in declaration.results and name not in counters and result.dtype is not torch.bool  # which is absent
    }
    for name, result in results.items():
        argument = declaration.arguments[str(name)]
        if argument.count and (axis := _first_axis(argument)) not in rows:
            rows[axis] = count = net.graph.count(net.node_name(declaration.name), net.spread(result.shape[0]))
            count.limit = scalars[axis] if declaration.name == "voxelize" else None
            count.has_own_order = declaration.name == "sparse_add" or any(map(has_own_order, rows.values()))
            scalars[axis] = count
    written = net.graph.node(
        net.node_name(declaration.name), declaration.name, operands, scalars, list(map(str, results))
    )

    hints = [*([net.batch] if net.batch else []), *(grid.extents if grid else ())]
    values = {}
    for name, result in results.items():
        first = rows.get(_first_axis(declaration.arguments[str(name)]))
        shape = [first if first and not axis else net.explain(each, hints) for axis, each in enumerate(result.shape)]
        values[name] = Value(written[str(name)], result.dtype, tuple(shape), grid)
    return values


def _map(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    given.pop("inverse", None)
    if spacing := given.pop("spacing", None):
        given["dilation"] = spacing
    made = dict(_plain(net, declaration, given))
    sites, outputs = net.operand("coords").shape[0], made.get("out_coords")
    if outputs:
        outputs.grid = _strided_grid(net, declaration, made["map"].grid, given)
    made["map"] = Map(made["map"].name, given["kernel"], sites, outputs.shape[0] if outputs else sites)
    return made


def _strided_grid(net: Lowering, declaration: Declaration, grid: Grid, given: dict[str, Any]) -> Grid:
    def on(name: str, axis: int, default: int) -> int:
        values = given.get(name) or [default]
        return values[axis % len(values)]  # type: ignore[no-any-return]

    is_transposed = given["kind"] == declaration.arguments["kind"].words["transposed"]
    extents: list[Extent] = []
    slack = []
    for axis, extent in enumerate(grid.extents):
        kernel, stride, padding = on("kernel", axis, 1), on("stride", axis, 1), on("padding", axis, 0)
        reach = on("dilation", axis, 1) * (kernel - 1)
        if is_transposed:
            times, plus, over = stride, kernel - stride - 2 * padding + on("output_padding", axis, 0), 1
        else:
            times, plus, over = 1, 2 * padding - reach - 1 + stride, stride
        assert not isinstance(extent, Count)
        extents.append((extent * times + plus) // over if isinstance(extent, int) else extent.then(times, plus, over))
        slack.append((grid.slack[axis] + padding - reach) // stride if grid.slack and not is_transposed else -1)
    net.formulas += [extent for extent in extents if isinstance(extent, Formula)]
    net.grid_matters |= min(slack) < 0  # the grid's end may cut outputs off
    return Grid(tuple(extents), tuple(slack))


def _on_map(net: Lowering, given: dict[str, Any]) -> dict[str, Any]:
    links: Map = net.values[given["map"]]
    inputs, outputs = (links.outputs, links.inputs) if given.get("inverse") else (links.inputs, links.outputs)
    return given | {"map": links, "kernel": links.kernel, "inputs": inputs, "outputs": outputs}


def _pool(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    return _plain(net, declaration, _on_map(net, given))


def _conv(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    """What the call had fused becomes nodes of their own, for the loader to fold with the rest."""
    given = _on_map(net, given)
    features, weight = net.operand("input"), given["weight"]
    net.same_rows(given["inputs"], features.shape[0])
    if not isinstance(weight, Constant):
        raise Unsupported("`weight` changes from frame to frame, but must be a constant")
    kept = {name: given[name] for name in given if name in ("map", "input", "kernel", "groups", "outputs", "inverse")}
    kept["weight"] = net.value(Constant(weight.tensor.to(features.dtype), weight.shape), "weight")
    if given.get("dtype") == declaration.arguments["dtype"].words[_TF32]:
        kept["dtype"] = given["dtype"]
    scale, bias = net.constant("scale"), net.constant("bias")
    if scale is None and bias is not None:
        kept["bias"], bias = net.value(Constant(bias.float(), tuple(bias.shape)), "bias"), None
    output = net.affine(_plain(net, declaration, kept)["output"], scale, bias)
    if "residual" in given:
        output = net.combine("add", output, net.operand("residual"))
    function = _scalar(net, declaration.arguments["activation"], given.get("activation", 0))
    if function != "identity":
        output = net.activation(
            output, function, **({"alpha": given.get("slope", 0)} if function == "leaky_relu" else {})
        )
    return {"output": output}


def _to_dense(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    net.grid_matters = True
    return _plain(net, declaration, given)


def _from_dense(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    batch, *shape, _ = given["dense"].shape
    return _to_dense(net, declaration, given | {"dims": len(shape), "batch": batch, "shape": shape})


def _voxelize(net: Lowering, declaration: Declaration, given: dict[str, Any]) -> dict[Any, Any]:
    """Models put a column of zeros before the coordinates next, which the operator can write itself."""
    if given.get("with_sample") or given.get("sample"):
        return _plain(net, declaration, given)
    made = dict(_plain(net, declaration, given | {"with_sample": 1}))
    if coords := made.get("coords"):
        whole = Value(coords.name, coords.dtype, (coords.shape[0], coords.width + 1), has_sample_zero=True)
        made["coords"] = net.columns(whole, list(range(1, whole.width)))
    return made


_SPECIAL = {
    "submanifold_map": _map,
    "strided_map": _map,
    "conv": _conv,
    "conv_grouped": _conv,
    "pool": _pool,
    "to_dense": _to_dense,
    "from_dense": _from_dense,
    "voxelize": _voxelize,
}
