"""The `bev_pool_ext` of BEVFusion and OpenPCDet. It is Conch's pair of calls, with lengths before starts."""

import torch

from .._checks import require
from ..bev import conch
from ..bev.bevfusion import Extent
from ._lacking import lacking


def bev_pool_forward(
    x: torch.Tensor,
    geom_feats: torch.Tensor,
    interval_lengths: torch.Tensor,
    interval_starts: torch.Tensor,
    b: Extent,
    d: Extent,
    h: Extent,
    w: Extent,
) -> torch.Tensor:
    batch, z, cells_x, cells_y = map(int, (b, d, h, w))
    return conch.bev_pool(x.detach(), geom_feats, interval_starts, interval_lengths, batch, z, cells_x, cells_y)


def bev_pool_backward(
    out_grad: torch.Tensor,
    geom_feats: torch.Tensor,
    interval_lengths: torch.Tensor,
    interval_starts: torch.Tensor,
    b: Extent,
    d: Extent,
    h: Extent,
    w: Extent,
) -> torch.Tensor:
    require("out_grad", out_grad, shape=(int(b), int(d), int(h), int(w), "C"))
    return conch.bev_pool_backward(out_grad.detach(), geom_feats, interval_starts, interval_lengths)


__getattr__ = lacking("bev_pool_ext")
