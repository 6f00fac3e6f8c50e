"""What a stand-in gives for a function of its original that jit3d does not have."""

from collections.abc import Callable
from typing import NoReturn


def lacking(extension: str) -> Callable[[str], Callable[..., NoReturn]]:
    """A module's `__getattr__`, so that any public name can be imported and fails only when it is called.

    End a stand-in with `__getattr__ = lacking("its name")`.
    """

    def find(name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):  # the import system and `inspect` probe for these
            raise AttributeError(f"module {extension!r} has no attribute {name!r}")
        message = f"jit3d stands in for {extension}, and does not have its `{name}`"

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(message)

        refuse.__name__ = refuse.__qualname__ = name
        refuse.__doc__ = message  # PyG reads docstrings as it is imported
        return refuse

    return find
