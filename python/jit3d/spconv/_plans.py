from collections.abc import Callable
from ctypes import c_void_p

from .._abi import Sized
from .._library import create
from .._runtime import Device


def plan_for(device: Device, create_plan: Callable[..., None], desc: Sized) -> c_void_p:
    """The device's plan for a description that holds nothing but numbers."""
    return device.plan((type(desc), bytes(desc)), lambda context: create(create_plan, context, desc))
