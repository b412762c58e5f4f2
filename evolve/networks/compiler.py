"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def inline(function: Function) -> Function:
    """A helper that becomes part of each kernel that calls it."""
    # Left to LLVM, a helper's loops are optimised before their lengths are known, and stay loops.
    return cast(Function, njit(function, inline="always", error_model="numpy"))


def kernel(function: Function) -> Function:
    """Compile a closure over a network's shape, which thereby is a constant. Cached on disk."""
    # Numba names cache files after the function, and misses edits to other files. One file for
    # each source, shape and CPU also keeps concurrent runs from overwriting each other's entries.
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = hashlib.sha256(_sources() + repr((constants, get_host_cpu_name())).encode())
    function.__qualname__ = f"{function.__name__}_{variant.hexdigest()[:16]}"
    # Kernels allocate nothing, so they go without Numba's reference counting (_nrt).
    compiled = njit(function, nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # no cache directory can be written: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def register_floats() -> int:
    """How many float32 numbers one vector register of this processor holds."""
    features = get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


@cache
def _sources() -> bytes:
    """All of this package's source, since a kernel may inline functions from any of its files."""
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
