"""Numba decorators for all kernels: cached on disk, and without the GIL.

`eida.compute.cuda` compiles the same source for a GPU, if it allocates nothing and loops with `prange`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit
from numba.extending import is_jitted

from eida.geometry import wrap_angle

# No flag that assumes finite numbers: infinity means "clear" in a scan and "unreached" in a potential.
_compile = partial(njit, nogil=True, fastmath={"contract", "arcp", "nsz"}, error_model="numpy")

kernel = _compile(cache=True)
parallel_kernel = _compile(cache=True, parallel=True)
# For finite inputs only: sums may be vectorised, and `min` and `max` become one instruction.
finite_kernel = _compile(cache=True, fastmath=True)
# Without numba's runtime, an allocation fails to compile here as it would on a GPU, and no references are counted.
portable = _compile(cache=True, _nrt=False)
# For a portable function that returns a slice, which would otherwise need reference counting.
inline_kernel = _compile(inline="always")

wrap_scalar_angle = portable(wrap_angle)


@portable
def widen_integer(value: Any) -> int:
    """Convert an element of a narrow integer array to 64 bits. In a kernel, `int` keeps its type."""
    return np.int64(value)  # type: ignore[return-value]


def rebind_globals(
    compiled: Any, overrides: Mapping[str, Any], convert: Callable[[Any], Any]
) -> FunctionType:
    """Return a kernel's Python function, with globals replaced by `overrides` and `convert` applied to callees."""
    function = compiled.py_func
    referenced_globals = {
        name: function.__globals__[name]
        for name in function.__code__.co_names
        if name in function.__globals__
    }
    new_globals = {
        name: overrides.get(name) or (convert(value) if is_jitted(value) else value)
        for name, value in referenced_globals.items()
    }
    rebound_function = FunctionType(function.__code__, {"__name__": function.__module__, **new_globals})
    rebound_function.__qualname__ = f"{function.__qualname__}_rebound"  # Numba names cache files after it.
    return rebound_function
