"""Gives XLA the handler, and the handler its contexts. A program may run on any local device, so each gets one."""

import functools
import os
import threading

import jax

from .._exit import check_at_exit
from .._library import Context, native

TARGET = "jit3d"

_lock = threading.RLock()


def is_on_gpu() -> bool:
    with _lock:
        return _register_handler()


def context_kind(deterministic: bool, reports_faults: bool) -> int:
    """As python/ext/xla.c numbers them."""
    return deterministic + 2 * reports_faults


def contexts(deterministic: bool, reports_faults: bool) -> list[Context]:
    with _lock:
        return _open_contexts(deterministic, reports_faults)


def _gpu_ordinals() -> list[int]:
    try:
        return [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
    except RuntimeError as error:
        raise native.Error(
            "JAX has no CUDA device; to emulate one on the CPU, slowly, set JIT3D_BACKEND=host"
        ) from error


@functools.cache
def _register_handler() -> bool:
    """Only for the platform that the contexts are on, so that XLA itself refuses memory of another."""
    is_gpu = os.environ.get("JIT3D_BACKEND") != "host"
    if is_gpu:
        _gpu_ordinals()
    jax.ffi.register_ffi_target(TARGET, native.xla_handler(), platform="CUDA" if is_gpu else "cpu")
    return is_gpu


@functools.cache
def _open_contexts(deterministic: bool, reports_faults: bool) -> list[Context]:
    """On a GPU each shares the device's primary context with XLA."""
    opened = []
    for ordinal in _gpu_ordinals() if is_on_gpu() else [0]:
        opened.append(context := Context("cuda" if is_on_gpu() else "host", ordinal, deterministic))
        native.xla_serve(context_kind(deterministic, reports_faults), ordinal, context)
        if reports_faults:
            check_at_exit(functools.partial(_poll, context))
    return opened


def _poll(context: Context) -> None:
    if context.has_fault():
        context.check_stream(0)
