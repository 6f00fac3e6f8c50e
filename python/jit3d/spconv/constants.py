"""Switches that may be assigned at any time."""

# Lets float32 convolutions keep only 10 bits of each operand's fraction.
SPCONV_ALLOW_TF32 = False

# Chooses between two of spconv's ways to build the same map. There is only one here.
SPCONV_USE_DIRECT_TABLE = True
