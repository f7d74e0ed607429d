"""Select a torch device, move arrays to it, and launch kernels and CUDA graphs on it."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from eida.errors import EidaError

CPU = torch.device("cpu")
_WARM_UP_CALL_COUNT = 3


def open_device(name: str) -> torch.device:
    """Return the torch device `cpu` or `cuda`. Raise `EidaError` if CUDA is requested but unavailable."""
    if name == "cuda" and not torch.cuda.is_available():
        raise EidaError("--device cuda: torch finds no NVIDIA GPU, or is its CPU build. Use --device cpu.")
    if name == "cuda" and not find_spec("numba_cuda"):
        raise EidaError('--device cuda needs numba-cuda. Run `pip install ".[cuda]"` in eida\'s repository.')
    return torch.device(name)


def move_to_device[Arrays](arrays: Arrays, device: torch.device) -> Arrays:
    """Convert an array, or each array in a named tuple, to a tensor on `device`. CPU tensors share its memory."""
    return _convert_fields(lambda array: torch.as_tensor(array, device=device), np.ndarray, arrays)


def bind_kernel(kernel: Any, count: int, *arguments: Any, secondary_count: int = 1) -> Callable[[], None]:
    """Return a function that calls `kernel` with `arguments`, on the device of the last argument.

    Args:
        kernel: A numba kernel.
        count: The iteration count of its `prange` loop.
        arguments: Scalars, tensors, or named tuples of them.
        secondary_count: The iteration count of its `secondary_range` loop.
    """
    last_argument = arguments[-1]
    if not _needs_cuda(last_argument[0] if isinstance(last_argument, tuple) else last_argument):
        return partial(
            kernel, *(_convert_fields(torch.Tensor.numpy, torch.Tensor, argument) for argument in arguments)
        )
    from numba import cuda

    from eida.compute.cuda import configure_kernel

    # torch and numba both use the default stream, so no synchronisation is needed.
    to_cuda_array = partial(cuda.as_cuda_array, sync=False)
    return partial(
        configure_kernel(kernel, count, secondary_count),
        *(_convert_fields(to_cuda_array, torch.Tensor, argument) for argument in arguments),
    )


def wrap_in_cuda_graph(function: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return a function that calls `function`; on a GPU, as a CUDA graph after a few warm-up calls.

    `function` must always apply the same operations to the same tensors, draw no random numbers, and copy nothing to
    the host.
    """
    return _CudaGraphFunction(function) if device.type == "cuda" else function


class _CudaGraphFunction:
    """Runs the warm-up calls on a side stream, as capture requires, then replays the captured graph."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._call_count = function, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._call_count += 1
        if self._call_count <= _WARM_UP_CALL_COUNT:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._call_count == _WARM_UP_CALL_COUNT + 1:
            with torch.cuda.graph(self._graph):  # Capture does not execute.
                self._function()
        self._graph.replay()


def _needs_cuda(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda


def _convert_fields(convert: Callable[[Any], Any], source_type: type, arrays: Any) -> Any:
    if isinstance(arrays, tuple):
        return type(arrays)(*(_convert_fields(convert, source_type, field) for field in arrays))
    return convert(arrays) if isinstance(arrays, source_type) else arrays
