"""Lets lean code take a named tuple of arrays as one pointer. `jit` uses it on tested versions of Numba.

Numba copies all of a tuple at every call and assignment. For the default matcher that is some 400 words, and most of
the code that LLVM has to read.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox


class Reference(types.Type):  # type: ignore[misc]
    """A pointer to a named tuple. Its fields can be read, and no more."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        super().__init__(f"&{target.instance_class.__qualname__}")

    @property
    def key(self) -> Any:
        return self.target


def by_reference(kind: Any) -> Any:
    """The `Reference` for one of trackline's named tuples of arrays. Any other type stays as it is."""
    return Reference(kind) if isinstance(kind, types.BaseNamedTuple) and _holds_arrays(kind) else kind


def _holds_arrays(kind: Any) -> bool:
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class.__module__.startswith("trackline.") and all(map(_holds_arrays, kind))
    return isinstance(kind, types.Array)


register_model(Reference)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, manager[kind.target].get_value_type().as_pointer())
)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return by_reference(kind.target[kind.target.fields.index(name)]) if name in kind.target.fields else None


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    index = kind.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    return builder.load(field) if isinstance(kind.target[index], types.Array) else field


@unbox(Reference)  # type: ignore[untyped-decorator]
def _unbox(kind: Reference, value: Any, call: Any) -> Any:
    """Describe each array on the stack. The caller's tuple keeps the arrays alive."""
    builder, python = call.builder, call.pyapi

    def describe(kind: Any, value: Any, place: Any) -> Any:
        if isinstance(kind, types.Array):
            return python.numba_array_adaptor(value, builder.bitcast(place, python.voidptr))
        status = cgutils.int32_t(0)
        for index, member in enumerate(kind):
            field = cgutils.gep_inbounds(builder, place, 0, index)
            status = builder.or_(status, describe(member, python.tuple_getitem(value, index), field))
        return status

    pointer = cgutils.alloca_once(builder, call.context.get_value_type(kind.target))
    return NativeValue(pointer, is_error=cgutils.is_not_null(builder, describe(kind.target, value, pointer)))
