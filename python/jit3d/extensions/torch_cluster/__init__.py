"""`torch_cluster`, with the signatures of its version 1.6: what it does with points, and not with graphs."""

from .._lacking import lacking
from ._grid import grid_cluster
from ._sampling import fps
from ._searches import knn, knn_graph, nearest, radius, radius_graph

__version__ = "1.6.3"
__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
__getattr__ = lacking("torch_cluster")
