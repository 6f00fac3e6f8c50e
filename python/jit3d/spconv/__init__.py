"""A replacement for spconv 2.3. The layers are in `jit3d.spconv.pytorch`."""

from . import constants
from .core import ConvAlgo

__all__ = ["SPCONV_VERSION_NUMBERS", "ConvAlgo", "constants"]

# The release that this stands in for: callers choose their code by it.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [int(number) for number in __version__.split(".")]
