"""OpenPCDet's `ingroup_inds_cuda`."""

import torch

from ..points import group_ranks
from ._lacking import lacking
from ._outputs import store


def forward(group_inds: torch.Tensor, out_inds: torch.Tensor) -> None:
    store("out_inds", out_inds, group_ranks(group_inds))


__getattr__ = lacking("ingroup_inds_cuda")
