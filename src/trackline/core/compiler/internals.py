"""Quicker compiling and loading, through classes that Numba does not promise to keep. `jit` uses it on tested versions.

Lean code skips reference counting, and the compiler passes for closures and array expressions. Routines are optimised
only once, inside the kernel that calls them. A lean kernel or a stage is assembled only once, and its callers share it.
The disk cache loads without the compiler.
"""

import gc
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from trackline.core.compiler.lowering import LeanContext, call_type, fingerprint

_IDLE_PASSES = {
    "LiteralPropagation",
    "annotate_types",
    "dead_branch_prune",
    "find_literally",
    "inline_closure_likes",
    "inline_inlinables",
    "inline_overloads",
    "ir_legalization",  # it marks where each variable dies, for reference counting
    "literal_unroll",
    "make_function_op_code_to_jit_function",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a kernel, which then optimises and assembles it once, as a whole.

    Numba would otherwise link, optimise and assemble every routine, and do so again for each of its callers.
    """

    _shared_module: Any

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            module = self._final_module.clone()
            for callee in reversed(_routines(self, {})):
                own = callee._final_module if isinstance(callee, _LinkOnly) else callee._get_module_for_linking()
                module.link_in(own, preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage == binding.Linkage.external:
                    function.linkage = "linkonce_odr"
            self._shared_module = module
        return self._shared_module


class _Assembled(JITCodeLibrary):  # type: ignore[misc]
    """Lean code that is optimised once. Other kernels call it by its symbol, and link none of it in."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        """Numba's second round of passes alone. The first serves reference counting."""
        made = self._codegen._module_pass_manager()
        manager, *builder = made if isinstance(made, tuple) else [made]
        manager.run(self._final_module, *builder)

    def finalize(self) -> None:
        super().finalize()
        self.object_code = [*_needed(self), self.serialize_using_object_code()]

    def _get_module_for_linking(self) -> Any:
        return binding.parse_assembly("")


def _routines(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add to `found` all that `library` calls through routines, each after its own callees."""
    for callee in library._linking_libraries:
        if callee not in found and callee is not rtsys.library:
            if isinstance(callee, _LinkOnly):
                _routines(callee, found)
            found[callee] = None
    return found


def _needed(library: Any) -> list[Any]:
    """The object code of every `_Assembled` that must be loaded before `library`."""
    callees = _routines(library, {})
    return list(dict.fromkeys(code for callee in callees for code in getattr(callee, "object_code", ())))


@contextmanager
def _hurried() -> Iterator[None]:
    """Use `call_type`, and collect no garbage, since there is none. Numba's lock keeps other compiling out."""
    collecting, usual = gc.isenabled(), types.Function.get_call_type
    gc.disable()
    types.Function.get_call_type = call_type
    try:
        yield
    finally:
        types.Function.get_call_type = usual
        if collecting:
            gc.enable()


class _LeanCompiler(Compiler):  # type: ignore[misc]
    """Leaves out the passes that serve closures, array expressions and the like, which lean code does not have."""

    library_class: type = _Assembled

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [entry for entry in pipeline.passes if entry[0]._name not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.targetctx.__class__ = LeanContext  # it is this function's own copy
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _hurried():
            return super().compile_extra(function)


class _RoutineCompiler(_LeanCompiler):
    library_class = _LinkOnly


KERNEL_OPTIONS = {"no_cfunc_wrapper": True}
LEAN_OPTIONS = KERNEL_OPTIONS | {"_nrt": False, "pipeline_class": _LeanCompiler}
ROUTINE_OPTIONS = LEAN_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _RoutineCompiler}


class _Cache(FunctionCache):  # type: ignore[misc]
    """One file per signature, which states what it holds. A file that is stale, damaged or unwritable is a miss.

    Numba's own cache has an index beside the files. Two processes that compile at once can leave it pointing at code
    for other types, which crashes.
    """

    def __init__(
        self, function: Callable[..., Any], digest: str, on_miss: Callable[[Any], None], refuses: Callable[[Any], bool]
    ) -> None:
        super().__init__(function)
        self._digest, self._on_miss, self._refuses = digest, on_miss, refuses

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would import all of its compiler here, which takes a third of a second
        if self._refuses(signature):
            return None
        path, label = self._locate(signature, context.codegen())
        with suppress(Exception):  # a damaged pickle can raise anything
            stated, checksum, code = pickle.loads(path.read_bytes())
            if (stated, checksum) == (label, hashlib.sha256(code).digest()):
                return self._rebuild(context, *pickle.loads(code))
        self._on_miss(signature)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._refuses(signature) or not self._impl.check_cachable(compiled):
            return
        library, (path, label) = compiled.library, self._locate(signature, compiled.codegen)
        symbols = [each.name for each in library.get_defined_functions()] if isinstance(library, _Assembled) else []
        library.object_code = getattr(library, "object_code", _needed(library))
        code = dumps((self._impl.reduce(compiled._replace(type_annotation=None)), library.object_code, symbols))
        draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            self._impl.locator.ensure_cache_path()
            draft.write_bytes(pickle.dumps((label, hashlib.sha256(code).digest(), code)))
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _rebuild(self, context: Any, reduced: Any, object_code: list[Any], symbols: list[str]) -> Any:
        for code in object_code[:-1] if symbols else object_code:
            context.codegen().unserialize_library(code)
        context.codegen()._engine._defined_symbols.update(symbols)
        compiled = self._impl.rebuild(context, reduced)
        compiled.library.object_code = object_code
        return compiled

    def _locate(self, signature: Any, codegen: Any) -> tuple[Path, str]:
        """The file for these types on this processor, and the label that it must have to be current."""
        key = fingerprint(signature, codegen.magic_tuple())
        name = f"{self._impl.filename_base}.{key}.nbc"
        return Path(self.cache_path, name), f"{key} {self._digest} {numba.__version__}"


def enable_cache(dispatcher: Any, digest: str, on_miss: Callable[[Any], None], refuses: Callable[[Any], bool]) -> None:
    """Keep a kernel's code on disk while its source has this `digest`, unless `refuses` is true of the signature."""
    dispatcher._cache = _Cache(dispatcher.py_func, digest, on_miss, refuses)
