"""Just-in-time compilation with numba. This is the only module that imports numba directly."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

__all__ = ["compile_cached", "numba"]


@contextmanager
def _hide_module(name: str) -> Iterator[None]:
    """Make `import name` raise ImportError within the context."""
    module = sys.modules.get(name)
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
        if module is not None:
            sys.modules[name] = module


# numba imports coverage if it is installed, and raises AttributeError if that is older than 7.6.1, as is the system
# package under ROS 2 Jazzy. It uses coverage only if NUMBA_JIT_COVERAGE is set.
with nullcontext() if "NUMBA_JIT_COVERAGE" in os.environ else _hide_module("coverage"):
    import numba  # noqa: TID251


def compile_cached[F: Callable[..., Any]](function: F, signature: str | None = None, **options: Any) -> F:
    """Compile `function` with numba.njit, and cache the machine code on disk.

    The cache is beside the source or, if that is read-only, in the user's cache directory or NUMBA_CACHE_DIR. If none
    of these is writable, each process compiles again, where numba would raise RuntimeError.

    Args:
        function: The function to compile.
        signature: A numba signature, to compile immediately and not on the first call.
        options: Keyword arguments of numba.njit.

    Returns:
        The compiled function.
    """
    try:
        numba.njit(cache=True)(function)  # locates a cache directory, and compiles nothing
        can_cache = True
    except RuntimeError:
        can_cache = False
    return cast(F, numba.njit(signature, cache=can_cache, **options)(function))
