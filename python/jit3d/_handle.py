"""What an operator leaves for others to run on, such as a sparse convolution's map."""

from typing import Any

import torch

from ._declaration import Arguments, Declaration, declarations
from ._library import native

_SCALARS = {int, bool, str, tuple, list, type(None)}  # which are quicker to tell than that a thing is no tensor


class Handle:
    """A call's arguments, and a cache of the state that it built from them.

    The state serves one stream and context, and points into memory, so it is built again for any other, and in a
    copy. To a tracer, a handle is those arguments and a token whose storage carries the state. The operators are
    therefore pure, and whatever loses the token only loses time.
    """

    def __init__(self, maker: str, name: str, arguments: Arguments, token: torch.Tensor | None = None) -> None:
        self.maker, self.name, self.arguments, self.token = maker, name, arguments, token
        self.state: native.State | None = None
        self._versions: list[int] | None = None

    @property
    def source(self) -> torch.Tensor:
        return self.tensors()[0]

    def tensors(self) -> list[torch.Tensor]:
        others = [each for each in self.arguments.values() if type(each) not in _SCALARS]
        return [each for each in others if isinstance(each, torch.Tensor) and each.dim()]

    def is_current(self, tensors: list[torch.Tensor]) -> bool:
        return self._versions is None or self._versions == _versions_of(tensors)

    def keep(self, declaration: Declaration, results: Arguments) -> native.State:
        state: native.State = results[self.name]
        state.buffers = [results[name] for name in declaration.buffers]
        self.state, self._versions = state, _versions_of(self.tensors())
        return state

    def rebuild(self, deterministic: bool) -> native.State:
        if not self.is_current(self.tensors()):
            raise ValueError(f"the inputs of {self.maker} were changed in place, so its `{self.name}` is lost")
        declaration = declarations()[self.maker]
        return self.keep(declaration, declaration.launch(self.arguments, False, deterministic))

    def __reduce__(self) -> tuple[Any, ...]:
        is_lost = not self.is_current(self.tensors())
        return Handle, (self.maker, self.name, self.arguments), {"_versions": [] if is_lost else None}

    def __repr__(self) -> str:
        return f"<the `{self.name}` of {self.maker}>"


def _versions_of(tensors: list[torch.Tensor]) -> list[int]:
    return [mark for tensor in tensors for mark in (tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version)]


def token_for(handle: Handle) -> torch.Tensor:
    token = torch.zeros(1, dtype=torch.uint8, device="cpu")
    vars(token.untyped_storage())["handle"] = handle
    return token


def flatten(handle: Handle) -> tuple[list[torch.Tensor], str, list[int]]:
    """Its token and tensors, a text that says what each thing is, and its integers, which may be symbolic."""
    token = torch.zeros(1, dtype=torch.uint8, device="cpu") if handle.token is None else handle.token
    tensors, words = [token], [handle.maker, handle.name]
    integers: list[int] = []
    for name, value in handle.arguments.items():
        if isinstance(value, torch.Tensor) and value.dim():
            tensors.append(value)
            words.append(f"{name}:tensor")
        elif isinstance(value, str | float) or (isinstance(value, list | tuple) and value and type(value[0]) is float):
            words.append(f"{name}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}")
        elif isinstance(value, list | tuple):
            integers += value
            words.append(f"{name}:{len(value)}")
        elif value is not None:
            integers.append(int(value) if isinstance(value, bool) else value)
            words.append(f"{name}:one")
    return tensors, " ".join(words), integers


def unflatten(tensors: list[torch.Tensor], text: str, integers: list[int]) -> Handle:
    maker, result, *words = text.split()
    (token, *tensors), integers, arguments = tensors, list(integers), Arguments()
    for word in words:
        name, _, form = word.replace("=", ":").partition(":")
        if "=" in word:
            arguments[name] = form
        elif form.isdigit():
            arguments[name] = [integers.pop(0) for _ in range(int(form))]
        else:
            arguments[name] = (tensors if form == "tensor" else integers).pop(0)
    return Handle(maker, result, arguments, token)


def _settings_of(handle: Handle) -> Arguments:
    return {name: getattr(value, "shape", value) for name, value in handle.arguments.items() if value is not False}


def cached(handle: Handle) -> Handle:
    """The handle on this one's token, if that was built from the same arguments. Otherwise this one takes its place.

    A compiler may give several handles one token, since their values are equal.
    """
    assert handle.token is not None
    storage = vars(handle.token.untyped_storage())
    held = storage.get("handle")
    if not (held and held.is_current(handle.tensors()) and _settings_of(held) == _settings_of(handle)):
        storage["handle"], handle.token = handle, None
    return storage["handle"]  # type: ignore[no-any-return]
