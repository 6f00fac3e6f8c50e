"""Switches that may be assigned at any time, and the layout of weights."""

import os

# Lets float32 convolutions keep only 10 bits of each operand's fraction.
SPCONV_ALLOW_TF32 = False

# These choose among spconv's ways to the same result. There is only one here.
SPCONV_USE_DIRECT_TABLE = True
SPCONV_DO_SORT = os.environ.get("SPCONV_DO_SORT", "1") == "1"

# torch.fx traces with or without it.
SPCONV_FX_TRACE_MODE = os.environ.get("SPCONV_FX_TRACE_MODE") == "1"

# Every weight is [out_channels, *kernel_size, in_channels]. Checkpoint converters read these to learn that.
ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False

MAX_DIMS = 4
