"""Quicker compiling and loading, through classes that Numba does not promise to keep. `jit` uses it on tested versions.

It does three things. Routines are optimised only once, inside the kernel that calls them. Lean code skips reference
counting, and the compiler passes for closures and array expressions. The disk cache loads without the compiler.
"""

import gc
import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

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


KERNEL_OPTIONS = {"no_cfunc_wrapper": True}
LEAN_OPTIONS = KERNEL_OPTIONS | {"_nrt": False, "pipeline_class": _LeanCompiler}
ROUTINE_OPTIONS = LEAN_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _RoutineCompiler}


class _Cache(FunctionCache):  # type: ignore[misc]
    """One file per signature, which states what it holds. A file that is stale, damaged or unwritable is a miss.

    Numba's own cache has an index beside the files. Two processes that compile at once can leave it pointing at code
    for other types, which crashes.
    """

    def __init__(self, function: Callable[..., Any], digest: str, on_miss: Callable[[], None]) -> None:
        super().__init__(function)
        self._digest, self._on_miss = digest, on_miss

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would import all of its compiler here, which takes a third of a second
        path, label = self._locate(signature, context.codegen())
        with suppress(Exception):  # a damaged pickle can raise anything
            stated, checksum, code = pickle.loads(path.read_bytes())
            if (stated, checksum) == (label, hashlib.sha256(code).digest()):
                return self._impl.rebuild(context, pickle.loads(code))
        self._on_miss()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path, label = self._locate(signature, compiled.codegen)
        code, draft = dumps(self._impl.reduce(compiled)), path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            self._impl.locator.ensure_cache_path()
            draft.write_bytes(pickle.dumps((label, hashlib.sha256(code).digest(), code)))
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _locate(self, signature: Any, codegen: Any) -> tuple[Path, str]:
        """The file for these types on this processor, and the label that it must have to be current."""
        key = hashlib.sha256(repr((_spelt_out(signature), codegen.magic_tuple())).encode()).hexdigest()
        name = f"{self._impl.filename_base}.{key[:16]}.nbc"
        return Path(self.cache_path, name), f"{key} {self._digest} {numba.__version__}"


def _spelt_out(kind: Any) -> Any:
    """Numba's types as text that is the same in every process, and that names the module of each named tuple."""
    if isinstance(kind, tuple | list | numba.types.BaseNamedTuple):
        return getattr(kind, "instance_class", None), [_spelt_out(member) for member in kind]
    return str(kind)


def enable_cache(dispatcher: Any, digest: str, on_miss: Callable[[], None]) -> None:
    """Keep a kernel's code on disk for as long as its source has this `digest`."""
    dispatcher._cache = _Cache(dispatcher.py_func, digest, on_miss)
