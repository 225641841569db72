"""How trackline compiles: every kernel goes through these decorators."""

import gc
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.extending import overload_method

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from trackline\.([\w.]+) import", re.MULTILINE)
_IDLE_PASSES = {
    "LiteralPropagation",
    "dead_branch_prune",
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "inline_overloads",
    "literal_unroll",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel, which then optimises and assembles it once, as a whole.

    Numba would otherwise do both for every routine, and again for each of its callers.
    """

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LeanCompiler(Compiler):  # type: ignore[misc]
    """Leaves out the passes that serve closures, array expressions and the like, which lean code does not have."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0]._name not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        collecting = gc.isenabled()
        gc.disable()  # collections find nothing here, and take a tenth of the time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _RoutineCompiler(_LeanCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


ROUTINE_OPTIONS = _COMMON | {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "fastmath": False,
    "pipeline_class": _RoutineCompiler,
}
# Lets sums be reordered into SIMD lanes. Unlike `fastmath=True`, it keeps infinity and NaN as values.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _cached(numba.njit(**_COMMON)(function))  # type: ignore[no-any-return]


def lean_kernel(function: F) -> F:
    """A `kernel` that allocates and returns no array, and so needs no reference counting."""
    return _cached(numba.njit(**_COMMON, _nrt=False, pipeline_class=_LeanCompiler)(function))  # type: ignore[no-any-return]


def routine(function: F) -> F:
    """Compile a function that only kernels call, and that allocates and returns no array."""
    return cast(F, numba.njit(**ROUTINE_OPTIONS)(function))


def simd_routine(function: F) -> F:
    """A `routine` whose floating-point sums may be reordered, for dot products and the like."""
    return cast(F, numba.njit(**ROUTINE_OPTIONS | {"fastmath": _REORDER})(function))


def expose_methods(protocol: type) -> None:
    """Let kernels call each method that `protocol` declares, on any named tuple that has it."""

    def expose(name: str) -> None:
        @wraps(getattr(protocol, name))
        def implementation(part: Any, *arguments: Any) -> Any:
            return getattr(part.instance_class, name, None)

        overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=ROUTINE_OPTIONS)(implementation)

    for name in vars(protocol):
        if not name.startswith("_"):
            expose(name)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache misses edits to a callee in another file. This one watches every module that the kernel imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """As Numba's, but without importing all that only compiling needs, which takes a third of a second."""
        rtsys.initialize(context)
        if _holds_foreign_part(signature):
            return None
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not _holds_foreign_part(compiled.signature.args):
            super().save_overload(signature, compiled)


def _holds_foreign_part(kinds: Any) -> bool:
    """Whether a user's own class is among these Numba types.

    Code compiled for one is never kept: edits to it would go unseen, and a process that cannot import the class could
    not read the cache at all.
    """
    parts = [kind for kind in kinds if isinstance(kind, numba.types.BaseNamedTuple)]
    return any(
        not part.instance_class.__module__.startswith("trackline.") or _holds_foreign_part(part) for part in parts
    )


def _cached(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # no folder is writable, not even the user's cache: compile in every process
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


@cache
def _digest(module: Path) -> bytes:
    """A hash of a module and of all that it imports from trackline. The loop also calls its parts, all over `core`."""
    pending, seen = [*module.parent.rglob("*.py")] if module == _PACKAGE / "core" / "loop.py" else [module], {}
    while pending:
        if (file := pending.pop()) not in seen:
            seen[file], imported = _read_module(file)
            pending += imported
    return hashlib.sha256(b"".join(sorted(seen.values()))).digest()


@cache
def _read_module(file: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of trackline that its top-level imports name."""
    source = file.read_bytes()
    names = [_PACKAGE.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source)]
    return source, [name / "__init__.py" if name.is_dir() else name.with_suffix(".py") for name in names]


@cache
def _announce() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. This takes some seconds, on the first run only.")
