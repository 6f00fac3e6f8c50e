import enum


class Activation(enum.Enum):
    """The `act_type` of a convolution."""

    None_ = 0
    ReLU = 1
    Sigmoid = 2
    LeakyReLU = 3
