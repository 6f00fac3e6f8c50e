"""Every declared operator, as a function on torch's tensors. docs/python.md has the conventions."""

import os

from ._declaration import declarations
from ._handle import Handle as Handle
from ._operator import Operator, operators
from ._registration import Registration


def load(*plugins: str | os.PathLike[str]) -> None:
    """Adds the operators of these shared libraries to this module, and to torch.ops.jit3d."""
    for name, declaration in declarations(*plugins).items():
        if name not in operators:
            operator = operators[name] = Operator(declaration)
            operator.call_registered = Registration(operator).call
            globals()[name] = operator.call


load()
