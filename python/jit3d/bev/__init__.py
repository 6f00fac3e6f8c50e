"""Bird's-eye-view pooling: each cell of a dense grid gets the sum of the points that lie in it.

`BevMap` keeps the geometry from call to call. The submodules `conch`, `bevfusion` and `bevdet` have those
projects' signatures.
"""

from ._map import BevMap

__all__ = ["BevMap"]
