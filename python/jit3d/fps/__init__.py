"""Farthest point sampling, by itself and with the signatures of the extensions that it replaces.

Every form follows one rule: the lowest index wins a tie, and no point is chosen twice.
"""

from ._native import FarthestPointSampling, farthest_point_indices
from ._peers import (
    farthest_point_sample,
    farthest_point_sampling,
    fps,
    furthest_point_sample,
    furthest_point_sample_with_dist,
    sample_farthest_points,
    stack_farthest_point_sample,
)

__all__ = [
    "FarthestPointSampling",
    "farthest_point_indices",
    "farthest_point_sample",
    "farthest_point_sampling",
    "fps",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "sample_farthest_points",
    "stack_farthest_point_sample",
]
