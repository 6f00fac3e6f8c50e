"""OpenPCDet's `roipoint_pool3d_cuda`."""

from ._boxes import OPENPCDET
from ._lacking import lacking

forward = OPENPCDET.point_forward
__getattr__ = lacking("roipoint_pool3d_cuda")
