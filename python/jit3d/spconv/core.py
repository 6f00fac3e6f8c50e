import enum


class ConvAlgo(enum.Enum):
    """Selects no kernel, as the tuner does that. It decides only whether autocast applies in eval mode."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
