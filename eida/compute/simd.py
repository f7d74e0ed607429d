"""Support for kernels whose innermost loop covers a block of `LANES` particles, so that it compiles to SIMD.

On a GPU a block is one particle, a lane buffer is thread-local, and `secondary_range` maps to the grid's y axis.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numba import njit

from eida.geometry import Array

LANES = 64
secondary_range = range

# For a function that is inlined into a `finite_kernel`.
inline_finite_kernel = njit(inline="always", fastmath=True, error_model="numpy")

_device: ContextVar[Any] = ContextVar("device", default=None)


@inline_finite_kernel
def allocate_lane_buffer(row_count: int) -> Array:
    return np.empty((row_count, LANES), np.float32)


@contextmanager
def use_rollout_device(device: Any) -> Iterator[None]:
    """Run particle kernels on a torch `device` within this context. None selects the CPU, without torch."""
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def run_particle_kernel(kernel: Any, parameters: Array, commands: Array, *other_arrays: Array) -> Array:
    """Run `kernel` for each particle (column of `parameters`) and row of `commands`; return its last argument."""
    arrays, device = (np.ascontiguousarray(parameters, float), commands, *other_arrays), _device.get()
    if device is None:
        kernel(*arrays)
        return arrays[-1]
    from eida.compute.devices import bind_kernel, move_to_device

    tensors: list[Any] = [move_to_device(array, device) for array in arrays]
    bind_kernel(kernel, parameters.shape[1], *tensors, secondary_count=len(commands))()
    return tensors[-1].cpu().numpy()
