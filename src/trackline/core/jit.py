"""How trackline compiles: every kernel goes through these decorators."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

_CORE = Path(__file__).parent
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
ROUTINE_OPTIONS = {**_COMMON, "_nrt": False, "no_cpython_wrapper": True, "fastmath": False}
# Lets sums be reordered into SIMD lanes. Unlike `fastmath=True`, it keeps infinity and NaN as values.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _cached(numba.njit(**_COMMON)(function))  # type: ignore[no-any-return]


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates and returns no array, and so needs no reference counting."""
    return _cached(numba.njit(**_COMMON, _nrt=False)(function))  # type: ignore[no-any-return]


def routine(function: F) -> F:
    """Compile a function that only kernels call, and that allocates and returns no array."""
    return cast(F, numba.njit(**ROUTINE_OPTIONS)(function))


def simd_routine(function: F) -> F:
    """A `routine` whose floating-point sums may be reordered, for dot products and the like."""
    return cast(F, numba.njit(**ROUTINE_OPTIONS | {"fastmath": _REORDER})(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache misses edits to a callee in another file. This one also watches the kernel's folder and `core`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled


def _cached(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # no folder is writable, not even the user's cache: compile in every process
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


@cache
def _digest(folder: Path) -> bytes:
    files = sorted({*folder.rglob("*.py"), *_CORE.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


@cache
def _announce() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. This takes some seconds, on the first run only.")
