"""JIT compilation of the learners' and solvers' inner loops, and amortised array growth.

numba invalidates a kernel's cache only when the kernel's own file changes. After editing a kernel that other files
call, delete the `__pycache__` directories.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from habitree.common.jit import compile_cached, numba

Array = NDArray[Any]
unsigned: Any = np.uint64  # numba tests every signed index for wraparound, which slows inner loops
signed: Any = np.int64  # numba promotes the sum of a signed and an unsigned integer to a float

_ALLOCATION_FREE: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first use, with a disk cache. The compiled code releases the GIL."""
    return compile_cached(function, nogil=True)


def no_alloc_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that allocates no array, without reference counting. Its sums may be reassociated."""
    return compile_cached(function, nogil=True, **_ALLOCATION_FREE)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a small allocation-free kernel that is inlined into its callers."""
    return compile_cached(function, forceinline=True, **_ALLOCATION_FREE)


def compile_kernel[F: Callable[..., Any]](function: F, *arguments: Any) -> F:
    """Compile a kernel now, so that no tick waits for the compiler.

    Args:
        function: The kernel.
        *arguments: Example arguments, which determine the signature.

    Returns:
        An entry point that skips type dispatch, which is most of the cost of a call. Array arguments must have the
        same dtype, dimensions and layout as the examples.
    """
    if numba.config.DISABLE_JIT:
        return function
    return cast(F, _EntryPoint.compile_function(function, tuple(map(numba.typeof, arguments))))


class _EntryPoint(partial[Any]):
    """A compiled signature. Machine code cannot be copied or pickled, so a copy is compiled from `source`."""

    source: tuple[Any, Any]

    @classmethod
    def compile_function(cls, function: Any, types: Any) -> Self:
        entry_point = cls(function.compile(types))
        entry_point.source = function, types
        return entry_point

    def __reduce__(self) -> Any:
        return self.compile_function, self.source


def grow_array(array: Array, *min_shape: int, fill: Any = 0) -> Array:
    """Return `array` if it covers `min_shape`, or else a copy padded with `fill`. A dimension at least doubles."""
    shape = [size if size >= need else max(need, 2 * size) for size, need in zip(array.shape, min_shape, strict=True)]
    if tuple(shape) == array.shape:
        return array
    resized = np.full(shape, fill, array.dtype)
    resized[tuple(map(slice, array.shape))] = array
    return resized
