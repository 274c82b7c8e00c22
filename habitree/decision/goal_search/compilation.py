"""Decorators for the search kernels. They omit unused entry points, which are slow to compile for tuples of arrays."""

from collections.abc import Callable
from typing import Any

from habitree.common.jit import compile_cached

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def entry_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an allocation-free kernel that Python may call. It releases the GIL."""
    return compile_cached(function, nogil=True, **_OPTIONS)


def inner_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an allocation-free kernel that only other kernels may call."""
    return compile_cached(function, no_cpython_wrapper=True, **_OPTIONS)
