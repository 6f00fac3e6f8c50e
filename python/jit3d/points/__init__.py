"""Operators on point clouds."""

from ._clouds import Clouds
from ._curves import curve_codes
from ._grouping import gather, group, interpolate
from ._neighbours import Nearest, PointIndex, Within, ball_query, knn, three_nn
from ._segments import Segments, group_ranks
from ._vector_pool import VectorPooled, vector_pool
from ._voxel_query import voxel_query, voxel_table
from ._voxels import Voxels, voxel_cells, voxelize

__all__ = [
    "Clouds",
    "Nearest",
    "PointIndex",
    "Segments",
    "VectorPooled",
    "Voxels",
    "Within",
    "ball_query",
    "curve_codes",
    "gather",
    "group",
    "group_ranks",
    "interpolate",
    "knn",
    "three_nn",
    "vector_pool",
    "voxel_cells",
    "voxel_query",
    "voxel_table",
    "voxelize",
]
