"""Runs the unedited model on real values, and writes down each operation that depends on an input."""

import contextlib
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .._runtime import check_devices
from ..spconv.pytorch import SparseConvTensor
from ..spconv.pytorch.conv import SparseConvolution
from ..spconv.pytorch.spatial import RemoveDuplicate
from . import ExportError, _idioms
from ._paths import INDICES, Path, fetch, leaves, named_fields
from ._record import Call, Constant, Place, Reading, Record, Result, Sites, results_in
from ._signature import Lent

_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_MANY_ROWS = 1000
_COPIES = {"alias", "clone", "detach", "lift_fresh", "lift_fresh_copy"}
_UNFILLED = {"empty", "empty_like", "empty_strided", "new_empty"}
_SHAPE_ONLY = _UNFILLED | {"fill", "full_like", "new_full", "new_ones", "new_zeros", "ones_like", "zero", "zeros_like"}
_READS_VALUES = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__)
_READS_SHAPE = (torch.Tensor.shape.__get__, torch.Tensor.size, torch.Tensor.__len__, torch.Tensor.numel)  # type: ignore[attr-defined]


Pretence = Mapping[int, Callable[[Any], Any]]
"""Alters the answers to some of the model's readings, by their numbers, to see whether they matter."""


class _FoundGrid(BaseException):
    """Ends a run, past any handlers of the model's."""


def record(
    model: Callable[..., Any], arguments: tuple[Any, ...], pretence: Pretence | None = None, until_grid: bool = False
) -> Record:
    with torch.inference_mode(False), torch.no_grad(), _uncompiled():
        lent, recorder = Lent(arguments), _Recorder(Record(arguments), pretence or {}, until_grid)
        for path, tensor in lent.tensors.items():
            recorder.add_input(path, tensor)
        try:
            with recorder.layers.following(model), _Readings(recorder), recorder:
                returned = model(*lent.arguments)
        finally:
            check_devices()
        done = recorder.record
        done.sites = done.sites or _sites_of_arguments(arguments)
        done.device = done.device or next((each.device for each in lent.tensors.values() if each.is_cuda), None)
        done.unread, done.missed = lent.unread(), lent.missed()
        done.returned, done.results = _snapshot(returned), lent.describe(returned, recorder.operand)
        return done


def _uncompiled() -> Any:
    """torch.compile gives up for good on a function that it first meets under a recorder."""
    has_stances = hasattr(torch.compiler, "set_stance")  # from torch 2.6
    return torch.compiler.set_stance("force_eager") if has_stances else contextlib.nullcontext()


def first_grid(model: Callable[..., Any], arguments: tuple[Any, ...]) -> list[int] | None:
    """The one that the model gives its first operator. That does not run, so the sites need not fit."""
    try:
        record(model, arguments, until_grid=True)
    except _FoundGrid as found:
        return list(found.args)
    except Exception:  # the model takes no such frame
        pass
    return None


def _snapshot(returned: Any) -> Any:
    """A model may keep the lists and dictionaries that it returns, and fill them in again on its next run."""
    if isinstance(returned, Mapping):
        return {key: _snapshot(value) for key, value in returned.items()}
    if (fields := named_fields(returned)) is not None:
        return _snapshot(fields)
    return list(map(_snapshot, returned)) if isinstance(returned, tuple | list) else returned


def _sites_of_arguments(arguments: tuple[Any, ...]) -> Sites | None:
    """For a model that runs no operator on them, but may hand them on."""
    for path, indices in leaves(arguments):
        if path[-1:] == (INDICES,) and isinstance(x := fetch(arguments, path[:-1]), SparseConvTensor):
            return Sites(x.batch_size, tuple(x.spatial_shape), indices, frozenset([path]))
    return None


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


def _users_frame() -> FrameType:
    frame = sys._getframe()
    while not is_users(frame) and frame.f_back:
        frame = frame.f_back
    return frame


class _Layers:
    """Knows which module is running, by its path in the model."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._names: dict[nn.Module, str] = {}
        self._running = [""]
        self._thread = threading.get_ident()

    def place(self) -> Place:
        frame = _users_frame()
        return Place(f"{frame.f_code.co_filename}:{frame.f_lineno}", self._running[-1])

    @contextlib.contextmanager
    def following(self, model: Callable[..., Any]) -> Iterator[None]:
        if isinstance(model, nn.Module):
            self._learn_names(model)
        with register_module_forward_pre_hook(self._enter), register_module_forward_hook(self._leave, always_call=True):
            yield

    def _learn_names(self, root: nn.Module) -> None:
        self._names = {module: name for name, module in root.named_modules()} | self._names

    def _enter(self, module: nn.Module, arguments: tuple[Any, ...]) -> None:
        if threading.get_ident() != self._thread:
            return
        if module not in self._names:
            self._learn_names(module)
        self._running.append(self._names[module] or self._running[-1])
        if module.training and isinstance(module, nn.modules.batchnorm._BatchNorm):  # before it changes its statistics
            raise self.place().error(f"{type(module).__name__} is in training mode: call eval() on the model")
        if isinstance(module, SparseConvolution) and module.inverse and arguments:
            self._check_way_back(module, arguments[0])

    def _check_way_back(self, layer: SparseConvolution, x: Any) -> None:
        """Outside a recording, sparse_add keeps the maps of an operand that happens to have every site."""
        sums = [call for call in self._record.calls if call.op == "jit3d.sparse_add"]
        if sums and isinstance(x, SparseConvTensor) and layer.indice_key not in x.indice_dict:
            raise sums[-1].place.error(
                f"in a network, sparse_add keeps no maps, so the inverse layer with the key {layer.indice_key!r} "
                "cannot follow it; tensors on the same sites can be summed with `+`"
            )

    def _leave(self, module: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
        if threading.get_ident() != self._thread:
            return output
        if type(module) is RemoveDuplicate and arguments and output is not None:
            output = _idioms.without_duplicates(arguments[0])
        self._running.pop()
        return output


class _Recorder(TorchDispatchMode):
    is_tracer = True  # so that the layers take no turn that depends on a row count

    def __init__(self, record: Record, pretence: Pretence, until_grid: bool) -> None:
        super().__init__()
        self.record, self.layers, self._pretence = record, _Layers(record), pretence
        self._pretended_rows, self._until_grid = 0, until_grid
        self._results: dict[int, Result] = {}  # by a tensor's id
        self._aliases: dict[int, list[torch.Tensor]] = defaultdict(list)  # by storage; this keeps the ids in use

    # ---- What each tensor holds ----

    def add_input(self, path: Path, tensor: torch.Tensor) -> None:
        self._hold(tensor, self.add_call("input", {"path": path}).give(0, tensor.dtype, tensor.shape))

    def add_call(self, op: str, arguments: dict[str, Any]) -> Call:
        self.record.calls.append(Call(op, arguments, self.layers.place()))
        return self.record.calls[-1]

    def depends_on_input(self, tensor: torch.Tensor) -> bool:
        return _storage(tensor) in self._aliases

    def operand(self, tensor: torch.Tensor) -> Result | Constant:
        if not self.depends_on_input(tensor):
            return Constant(tensor.detach().clone(), tuple(tensor.shape))
        if id(tensor) not in self._results:
            alias = next((each for each in self._aliases[_storage(tensor)] if _is_same_view(each, tensor)), None)
            self._hold(tensor, self._unknown(tensor) if alias is None else self._results[id(alias)])
        return self._results[id(tensor)]

    def _hold(self, tensor: torch.Tensor, result: Result) -> None:
        if id(tensor) not in self._results:
            self._aliases[_storage(tensor)].append(tensor)
        self._results[id(tensor)] = result

    def _unknown(self, tensor: torch.Tensor) -> Result:
        aliases = [self._results[id(alias)] for alias in self._aliases[_storage(tensor)][:1]]
        return self.add_call("overwritten", {"aliases": aliases}).give(0, tensor.dtype, tensor.shape)

    def _overwrite(self, tensor: torch.Tensor, contents: Result | Constant, base: Result | Constant | None) -> None:
        """`base` is what the matrix held, if `tensor` is some of its columns."""
        if isinstance(contents, Constant) and not self.depends_on_input(tensor):
            return
        if isinstance(contents, Constant):
            contents = self.add_call("constant", {"self": contents}).give(0, tensor.dtype, tensor.shape)
        for alias in self._aliases[_storage(tensor)]:
            self._results[id(alias)] = contents if _is_same_view(alias, tensor) else self._unknown(alias)
        self._hold(tensor, contents)
        if base is not None and tensor._base is not None:
            first = tensor.storage_offset() - tensor._base.storage_offset()
            call = self.add_call("set_columns", {"self": base, "first": first, "columns": contents})
            self._hold(tensor._base, call.give(0, base.dtype, base.shape))

    def tell(self, value: Any, is_rows: bool = False) -> Any:
        alter = self._pretence.get(len(self.record.readings))
        self.record.readings.append(Reading(self.layers.place(), value, is_rows, _users_frame().f_lasti))
        if alter and is_rows:
            self._pretended_rows = alter(value)
        return alter(value) if alter else value

    # ---- Operations ----

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
            with self:  # under inference_mode, torch has not taken it apart yet
                return func.decompose(*args, **kwargs)
        op = func.overloadpacket.__name__.removesuffix("_")
        op = op if func.namespace == "aten" else f"{func.namespace}.{op}"
        op = "view" if op == "_unsafe_view" else op  # which one a reshape takes depends on the extents
        schema = func._schema
        given = {each.name: each.default_value for each in schema.arguments if each.has_default_value()}
        given |= dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
        written = [given[each.name] for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        written = [] if torch.Tag.inplace_view in func.tags else _tensors_in(written)
        sizes = given if self._pretended_rows > _MANY_ROWS else given["end"] if op == "arange" else ()
        if self._pretended_rows in (leaf for leaf in tree_leaves(sizes) if type(leaf) is int and leaf):
            raise ValueError("the pretended row count is used as a size, which could take all memory or hide an idiom")
        if op.startswith(("index", "_index", "gather", "scatter", "embedding")):
            _check_indices(given)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if not (is_random or any(map(self.depends_on_input, _tensors_in(given)))):
            returned = func(*args, **kwargs)
            return returned.zero_() if op in _UNFILLED else returned  # so that runs can be compared

        read = {name: value for name, value in given.items() if name != "out" and (op, name) != ("copy", "self")}
        arguments = tree_map_only(torch.Tensor, self.operand, read)
        bases = [
            self.operand(each._base) if each._base is not None and _is_columns(each, each._base) else None
            for each in written
        ]
        if self._until_grid and func.namespace == "jit3d" and given.get("batch") and given.get("shape"):
            raise _FoundGrid(*given["shape"])
        returned = func(*args, **kwargs)
        tensors = _tensors_in(returned)
        if not (tensors or written):
            return returned if returned is None else self.tell(returned)
        if op in _SHAPE_ONLY and not any(results_in([value for name, value in arguments.items() if name != "self"])):
            if op in _UNFILLED:
                returned.zero_()
            for tensor, base in zip(written, bases, strict=True):
                self._overwrite(tensor, Constant(tensor.clone(), tuple(tensor.shape)), base)
            return returned

        if func.namespace == "jit3d":
            self._note_sites(given, arguments)
            results = self._add_declared(op, arguments, [each.name for each in schema.returns], tensors)
        else:
            results = self._add_aten(op, arguments, tensors)
        for tensor, result in zip(tensors, results, strict=True):
            self._hold(tensor, result)
        for tensor, base in zip(written, bases, strict=True):
            is_returned = any(tensor is each for each in tensors)
            self._overwrite(tensor, self.operand(tensor) if is_returned else self._unknown(tensor), base)
        return returned

    def _add_aten(self, op: str, arguments: dict[str, Any], tensors: list[torch.Tensor]) -> list[Result]:
        if op in _COPIES or (op == "_to_copy" and arguments["self"].dtype is tensors[0].dtype):
            return [arguments["self"]]
        if len(tensors) == 1 and (result := _idioms.recognise(self, op, arguments, tensors[0])):
            return [result]
        call = self.add_call(op, arguments)
        return [call.give(index, tensor.dtype, tensor.shape) for index, tensor in enumerate(tensors)]

    def _add_declared(
        self, op: str, arguments: dict[str, Any], names: list[str], tensors: list[torch.Tensor]
    ) -> list[Result]:
        for name in [name.removesuffix("_tensors") for name in arguments if name.endswith("_tensors")]:
            arguments[name] = arguments.pop(f"{name}_tensors")[0]  # a handle's token stands for all of it
            del arguments[f"{name}_integers"]
        shapes = {name: (tensor.dtype, tuple(tensor.shape)) for name, tensor in zip(names, tensors, strict=False)}
        call = self.add_call(op, _idioms.pairwise(self, arguments, shapes) if op == "jit3d.sparse_add" else arguments)
        return [call.give(name, *shapes[name]) for name in shapes]

    def _note_sites(self, given: dict[str, Any], arguments: dict[str, Any]) -> None:
        if self.record.sites:
            return
        name = "a_coords" if "a_coords" in given else "coords"
        if isinstance(arguments.get(name), Result) and given.get("batch") and given.get("shape"):
            self.record.sites = Sites(
                given["batch"], tuple(given["shape"]), given[name].clone(), arguments[name].inputs
            )
        elif isinstance(arguments.get("dense"), Result):
            self.record.sites = Sites(len(given["dense"]), given["dense"].shape[1:-1], None, arguments["dense"].inputs)
        self.record.device = _tensors_in(given)[-1].device


class _Readings(TorchFunctionMode):
    """These reach Python without passing the dispatcher."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        value = func(*args, **kwargs or {})
        if func in _READS_VALUES and self._recorder.depends_on_input(args[0]):
            return self._recorder.tell(value)
        if func not in _READS_SHAPE or not (args[0].dim() and self._recorder.depends_on_input(args[0])):
            return value
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("__torch_function__", "handle_torch_function", "__len__") and caller.f_back:
            caller = caller.f_back
        if not is_users(caller):
            return value
        if isinstance(value, torch.Size):
            return torch.Size([self._recorder.tell(value[0], is_rows=True), *value[1:]])
        axis = [*args[1:], *(kwargs or {}).values(), 0][0]
        return value if axis % args[0].dim() else self._recorder.tell(value, is_rows=True)


def _tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _check_indices(given: dict[str, Any]) -> None:
    """A varied run may index out of range, which on a GPU would be the end of the process's context."""
    source, axis = given["self" if "self" in given else "weight"], given.get("dim", 0)
    indices: Any = given.get("indices", given.get("index"))
    for index in indices if isinstance(indices, list | tuple) else [indices]:
        is_tensor = isinstance(index, torch.Tensor)
        if is_tensor and index.dtype in (torch.int32, torch.int64) and index.numel() and source.dim():
            extent = source.shape[axis]
            if index.max() >= extent or index.min() < (-extent if isinstance(indices, list | tuple) else 0):
                raise IndexError(f"an index is out of range for axis {axis}, whose size is {extent}")
        axis += index.dim() if is_tensor and index.dtype is torch.bool else 1


def _storage(tensor: torch.Tensor) -> int:
    if tensor.layout is not torch.strided:
        raise ExportError(f"a tensor of layout {tensor.layout} cannot be exported")
    return tensor.untyped_storage()._cdata  # type: ignore[no-any-return]


def _is_same_view(one: torch.Tensor, other: torch.Tensor) -> bool:
    first, second = ((each.dtype, each.shape, each.stride(), each.storage_offset()) for each in (one, other))
    return first == second


def _is_columns(view: torch.Tensor, base: torch.Tensor) -> bool:
    """Whether it is a run of a matrix's columns, with every row."""
    if base.dim() != 2 or not base.is_contiguous() or view.dtype is not base.dtype:
        return False
    first = view.storage_offset() - base.storage_offset()
    return (
        view.stride() in (base.stride(), base.stride()[:1])
        and len(view) == len(base)
        and first + view.shape[1:].numel() <= base.shape[1]
    )
