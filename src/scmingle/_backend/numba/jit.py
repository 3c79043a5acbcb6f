"""The decorators that compile every numba kernel with the same options."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

# Reassociation lets LLVM vectorize sums. NaN and infinity keep their semantics, which input validation relies on.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` on its first call, release the GIL while it runs, and cache the machine code on disk."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache directory is writable, as in a read-only container.
        return numba.njit(**_OPTIONS)(function)


def jit_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make ``function`` callable from kernels only. It compiles faster without a Python wrapper."""
    return register_jitable(**_OPTIONS)(function)
