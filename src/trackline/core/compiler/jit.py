"""How trackline compiles: every kernel goes through these decorators.

On a tested version of Numba they use `internals`. On any other, or with ``TRACKLINE_PLAIN_NUMBA=1`` in the
environment, they use only `numba.njit` and `numba.extending`. The results are the same, but compiling takes longer.
"""

import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, overload_method, register_jitable

from trackline.core.compiler.second_core import SecondCore

F = TypeVar("F", bound=Callable[..., Any])

_TESTED = {f"0.{minor}" for minor in range(60, 69)}
_PLAIN = ".".join(numba.__version__.split(".")[:2]) not in _TESTED or os.environ.get("TRACKLINE_PLAIN_NUMBA") == "1"

_PACKAGE = Path(__file__).parents[2]
_LOOP = _PACKAGE / "core" / "loop.py"
_IMPORT = re.compile(rb"^from trackline\.([\w.]+) import", re.MULTILINE)
# Lets sums be reordered into SIMD lanes. Unlike `fastmath=True`, it keeps infinity and NaN as values.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


_KERNEL: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_LEAN, _ROUTINE = dict(_KERNEL), _KERNEL | {"fastmath": False}
_PART_TYPES = [numba.types.BaseNamedTuple]
if not _PLAIN:
    import trackline.core.compiler.internals as internals
    from trackline.core.compiler.by_reference import Reference, by_reference

    _KERNEL, _LEAN = _KERNEL | internals.KERNEL_OPTIONS, _LEAN | internals.LEAN_OPTIONS
    _ROUTINE |= internals.ROUTINE_OPTIONS
    _PART_TYPES.append(Reference)

_specialised: dict[Hashable, Any] = {}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return cast(F, _cached(function, _KERNEL))


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates and returns no array, and has no closure or array expression."""
    return cast(F, _cached(function, _LEAN))


def routine(function: F) -> F:
    """Compile a function that only kernels call. It has the limits of a `lean_kernel`."""
    return _routine(function, forceinline=False)  # or it would inherit its caller's choice


def inline_routine(function: F) -> F:
    """A `routine` that always becomes part of its caller."""
    return _routine(function, forceinline=True)


def simd_routine(function: F) -> F:
    """A `routine` whose floating-point sums may be reordered, for dot products and the like."""
    return _routine(function, forceinline=False, fastmath=_REORDER)


def stage(function: F) -> F:
    """A large `routine` of the loop, called about once a frame. It is cached, and shared by all loops that use it."""
    if _PLAIN:
        return inline_routine(function)
    options = _LEAN | {"no_cpython_wrapper": True, "fastmath": False, "forceinline": False}
    return cast(F, _cached(function, options, _LOOP))


def _routine(function: F, **options: Any) -> F:
    options = _ROUTINE | options
    return cast(F, register_jitable(**options)(function) if _PLAIN else _dispatcher(function, options))


def share_compiling(kernel: Any, routine: Any) -> None:
    """When `kernel` is first compiled, have another core compile the stages of a `routine` that it calls late.

    The routine's arguments must be some of the kernel's, under the same names.
    """
    if not _PLAIN:
        kernel.second_core = routine.second_core = SecondCore(routine)


def expose_methods(protocol: type, stages: tuple[str, ...] = ()) -> None:
    """Let kernels call each method that `protocol` declares, on any named tuple that has it.

    Each of the `stages` takes one argument, and is compiled as a `stage`.
    """

    def expose(name: str) -> None:
        @wraps(getattr(protocol, name))
        def implementation(part: Any, *arguments: Any) -> Any:
            method = getattr(part.instance_class, name, None)
            return _staged(method) if method and name in stages else method

        for kind in _PART_TYPES:
            overload_method(kind, name, strict=False, jit_options=_ROUTINE)(implementation)

    for name in vars(protocol):
        if not name.startswith("_"):
            expose(name)


@cache
def _staged(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    compiled = stage(method)
    return lambda self, scene: compiled(self, scene)


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(typing: Any, kind: Any) -> Any:
    """Inside a kernel: the same nested tuples, with arrays whose uses Numba does not count. Counting is slow.

    The kernel's caller must keep the arrays alive.
    """

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        for index, member in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
            value = builder.insert_value(
                value, disown(context, builder, member, builder.extract_value(value, index)), index
            )
        return value

    return kind(kind), lambda context, builder, signature, values: disown(context, builder, kind, *values)


def specialise(function: F, *arguments: Any) -> F:
    """The code of a `lean_kernel` for the types of these arguments. It checks no type, so other arguments crash it.

    Code for a user's own class is not kept on disk, because edits to that class would go unnoticed.
    """
    if (key := (function, _type_key(arguments))) not in _specialised:
        signature = tuple(map(numba.typeof, arguments))
        dispatcher: Any = _uncached(function) if _PLAIN and _has_foreign_class(signature) else function
        _specialised[key] = dispatcher.compile(signature if _PLAIN else tuple(map(by_reference, signature)))
    return cast(F, _specialised[key])


def _type_key(value: Any) -> Hashable:
    """All that decides a value's Numba type. For arrays this is far quicker than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    return (type(value), *map(_type_key, value)) if isinstance(value, tuple) else numba.typeof(value)


@cache
def _uncached(dispatcher: Any) -> Any:
    return _dispatcher(dispatcher.py_func, _LEAN)


def _has_foreign_class(kinds: Any) -> bool:
    parts = [kind for kind in kinds if isinstance(kind, numba.types.BaseNamedTuple)]
    return any(
        not part.instance_class.__module__.startswith("trackline.") or _has_foreign_class(part) for part in parts
    )


class _Dispatcher(type(numba.njit(lambda: None))):  # type: ignore[misc]
    """A compiled function in which Ctrl-C stays a `KeyboardInterrupt`, and a bad cache file costs only time."""

    second_core: SecondCore | None = None

    def on_cache_miss(self, signature: Any) -> None:
        _announce()
        if self.second_core:
            self.second_core.start(dict(zip(inspect.signature(self.py_func).parameters, signature)))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except SystemError as error:  # a signal handler raised while Numba was building a tuple of arrays
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def compile(self, signature: Any) -> Any:
        signature = tuple(map(numba.types.unliteral, signature))  # or each constant argument would get its own code
        if self.second_core and self.second_core.routine is self:
            self.second_core.finish()
        with _interrupts_kept():
            try:
                return super().compile(signature)
            except (OSError, EOFError, pickle.UnpicklingError):  # only from Numba's own cache
                for file in Path(self.stats.cache_path).glob(f"*.{self.py_func.__qualname__}-*.nb?"):
                    file.unlink(missing_ok=True)
            with suppress(OSError):  # on a full disk the code is compiled, and then cannot be saved
                super().compile(signature)
            return super().compile(signature)


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Raise, on leaving, a Ctrl-C that Python dropped because it arrived in a callback from LLVM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = sys.unraisablehook
    dropped: list[Any] = []

    def keep(event: Any) -> None:
        (usual if isinstance(event.exc_value, Exception) else dropped.append)(event)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = usual
        if dropped:
            raise dropped[0].exc_value from None


def _dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = numba.njit(**options)(function)
    dispatcher.__class__ = _Dispatcher
    return dispatcher


def _cached(function: Callable[..., Any], options: dict[str, Any], module: Path | None = None) -> Any:
    """Numba's cache misses edits to a callee in another file, so both paths also key it by the source's digest."""
    digest, dispatcher = _digest(module or Path(function.__code__.co_filename)), _dispatcher(function, options)
    with suppress(RuntimeError):  # no folder is writable, not even the user's cache: compile in every process
        if _PLAIN:
            function.__qualname__ += f"_{digest[:12]}"  # Numba names the cache's files after it
            return _dispatcher(function, options | {"cache": True})
        internals.enable_cache(dispatcher, digest, dispatcher.on_cache_miss, _has_foreign_class)
    return dispatcher


@cache
def _digest(module: Path) -> str:
    """A hash of a module and of all that it imports from trackline. The loop also calls its parts, all over `core`."""
    pending, seen = [*module.parent.rglob("*.py")] if module == _LOOP else [module], {}
    pending.append(_PACKAGE / "core" / "compiler" / "internals.py")
    while pending:
        if (file := pending.pop()) not in seen:
            seen[file], imported = _read_module(file)
            pending += imported
    return hashlib.sha256(b"".join(sorted(seen.values()))).hexdigest()


@cache
def _read_module(file: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of trackline that its top-level imports name."""
    source = file.read_bytes()
    names = [_PACKAGE.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source)]
    return source, [name / "__init__.py" if name.is_dir() else name.with_suffix(".py") for name in names]


@cache
def _announce() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. This takes some seconds, on the first run only.")
