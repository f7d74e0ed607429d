"""Compile the CPU kernels for CUDA from the same source, with a few global names rebound."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba.cuda
import numpy as np

from eida.compute.kernels import rebind_globals

cuda: Any = numba.cuda  # The annotations of its intrinsics differ from their types in a kernel.
THREADS_PER_BLOCK = 64
# numba-cuda reads this alias before compiling, and NumPy 2.5 removed it.
vars(np).setdefault("row_stack", np.vstack)


@cuda.jit(device=True)
def _get_x_stride_range(count: int) -> range:
    return range(cuda.grid(2)[0], count, cuda.gridsize(2)[0])


@cuda.jit(device=True)
def _get_y_stride_range(count: int) -> range:
    return range(cuda.grid(2)[1], count, cuda.gridsize(2)[1])


@cuda.jit(device=True, inline="always")
def _allocate_local_buffer(row_count: int) -> Any:
    return cuda.local.array((row_count, 1), np.float32)


# Loops become grid-stride loops, and a thread processes one particle instead of a block of them.
_CUDA_GLOBALS = {
    "prange": _get_x_stride_range,
    "secondary_range": _get_y_stride_range,
    "LANES": 1,
    "allocate_lane_buffer": _allocate_local_buffer,
}


def configure_kernel(kernel: Any, count: int, secondary_count: int) -> Callable[..., None]:
    """Return `kernel` on a grid with one thread per iteration of its `prange` and `secondary_range` loops."""
    return _compile_kernel(kernel)[
        (-(-count // THREADS_PER_BLOCK), min(secondary_count, 2**16 - 1)), (THREADS_PER_BLOCK, 1)
    ]


@cache
def _compile_kernel(kernel: Any) -> Any:
    return cuda.jit(cache=True)(convert_for_cuda(kernel))


@cache
def _compile_device_function(kernel: Any) -> Any:
    return cuda.jit(device=True, inline=kernel.targetoptions.get("inline", "never"))(convert_for_cuda(kernel))


def convert_for_cuda(kernel: Any) -> FunctionType:
    return rebind_globals(kernel, _CUDA_GLOBALS, _compile_device_function)
