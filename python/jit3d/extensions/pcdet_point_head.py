"""Keeps Part-A2's part labels within [0, 1], as torch's binary cross-entropy now demands.

OpenPCDet counts a point up to 1e-5 outside a box as in it. Its label is then just outside that range, and a device-side
assertion ends the training.
"""

import functools
from types import ModuleType
from typing import Any


def adapt(module: ModuleType) -> None:
    assign = module.PointHeadTemplate.assign_stack_targets

    @functools.wraps(assign)
    def assign_within_range(*arguments: Any, **keywords: Any) -> Any:
        targets = assign(*arguments, **keywords)
        if targets.get("point_part_labels") is not None:
            targets["point_part_labels"] = targets["point_part_labels"].clamp(0, 1)
        return targets

    module.PointHeadTemplate.assign_stack_targets = assign_within_range
