"""Shorter LLVM code for what lean code does most. `internals` uses it on tested versions of Numba.

The time to compile follows the number of instructions that Numba emits, even of those that LLVM then removes.
"""

import hashlib
import operator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.extending import lower_builtin

from trackline.core.compiler.by_reference import Reference

_ACCESSES = operator.getitem, operator.setitem
_sizes: dict[str, int] = {}
_signatures: dict[Any, Any] = {}


class LeanContext(CPUContext):  # type: ignore[misc]
    """Numba's code generator, with shortcuts."""

    def get_function(self, function: Any, signature: Any, **options: Any) -> Any:
        if getattr(function, "typing_key", None) in _ACCESSES and _is_element(*signature.args[:2]):
            return partial(_access_element, self, signature)
        return super().get_function(function, signature, **options)

    def mangler(self, name: str, kinds: Any, **tags: Any) -> str:
        """A short symbol. Numba's own spells out every field of every record, in many kilobytes."""
        return str(super().mangler(f"{name}_{fingerprint(kinds, tags)}", (), uid=tags.get("uid")))

    def declare_function(self, module: Any, description: Any) -> Any:
        """Tell LLVM that no store changes what a `Reference` points to, so that it is read outside of loops."""
        function = super().declare_function(module, description)
        arguments = iter(self.call_conv.get_arguments(function))
        for kind in () if description.inline else description.argtypes:
            for _, argument in zip(self.get_arg_packer([kind]).argument_types, arguments):
                if isinstance(kind, Reference):
                    argument.attributes.update(function.args[0].attributes)  # not aliased, and not captured
                    argument.attributes.dereferenceable = self.get_abi_sizeof(argument.type.pointee)
        return function

    def get_abi_sizeof(self, kind: Any) -> int:
        if (name := str(kind)) not in _sizes:
            _sizes[name] = super().get_abi_sizeof(kind)
        return _sizes[name]


def fingerprint(kinds: Any, more: Any) -> str:
    """A hash of Numba types and of `more`, which is the same in every process."""

    def spelt_out(kind: Any) -> Any:
        if isinstance(kind, tuple | list | types.BaseNamedTuple):
            return getattr(kind, "instance_class", None), [spelt_out(member) for member in kind]
        return ("&", spelt_out(kind.target)) if isinstance(kind, Reference) else str(kind)

    return hashlib.sha256(repr((spelt_out(kinds), more)).encode()).hexdigest()[:24]


def call_type(function: Any, context: Any, kinds: Any, keywords: Any) -> Any:
    """The signature of an operator or a built-in function. Numba tries every template again at each use."""
    key, kinds = function.typing_key, tuple(kinds)
    if key in _EXTREMES and len(kinds) > 1 and all(isinstance(kind, types.Integer | types.Float) for kind in kinds):
        signature = context.unify_types(*map(types.unliteral, kinds))(*map(types.unliteral, kinds))
        function._impl_keys[signature.args] = _EXTREMES[key]
    elif keywords or (signature := _signatures.get((function, kinds))) is None:
        signature = types.BaseFunction.get_call_type(function, context, kinds, keywords)
        if not keywords and function.get_impl_key(signature) is key:  # an overload may depend on the caller's options
            _signatures[function, kinds] = signature
    return signature


def _extreme(comparison: Any) -> Any:
    """Register Python's `min` or `max` of numbers, for which Numba compiles a function for each mix of types."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        best, *others = (context.cast(builder, value, given, kind) for value, given in zip(values, signature.args))
        beats = context.get_function(comparison, types.boolean(kind, kind))
        for other in others:
            best = builder.select(beats(builder, (other, best)), other, best)
        return best

    return lower_builtin(lower, types.VarArg(types.Number))(lower)


_EXTREMES = {min: _extreme(operator.lt), max: _extreme(operator.gt)}


def _members(kind: Any) -> Any:
    return kind.types if isinstance(kind, types.BaseTuple) else (kind,)


def _is_element(array: Any, index: Any) -> bool:
    whole = all(isinstance(member, types.Integer) for member in _members(index))
    return isinstance(array, types.Array) and whole and len(_members(index)) == array.ndim > 0


def _access_element(context: Any, signature: Any, builder: Any, values: Any) -> Any:
    """Read or write one element of an array."""
    (kind, index_kinds, *given), (array, indexes, *value) = signature.args, values
    indexes = cgutils.unpack_tuple(builder, indexes) if isinstance(index_kinds, types.BaseTuple) else [indexes]
    field, offset = context.data_model_manager[kind].get_field_position, None
    for axis, (index, index_kind) in enumerate(zip(indexes, _members(index_kinds))):
        index = context.cast(builder, index, index_kind, types.intp if index_kind.signed else types.uintp)
        length = builder.extract_value(array, [field("shape"), axis])
        if index_kind.signed:
            index = builder.select(cgutils.is_neg_int(builder, index), builder.add(index, length), index)
        if kind.layout == "C":
            offset = index if offset is None else builder.add(builder.mul(offset, length), index)
        else:
            step = builder.mul(index, builder.extract_value(array, [field("strides"), axis]))
            offset = step if offset is None else builder.add(offset, step)
    data, align = builder.extract_value(array, field("data")), None if kind.aligned else 1
    place = builder.gep(data, [offset]) if kind.layout == "C" else cgutils.pointer_add(builder, data, offset)
    if not value:
        return context.unpack_value(builder, kind.dtype, place, align)
    context.pack_value(builder, kind.dtype, context.cast(builder, *value, *given, kind.dtype), place, align)
    return context.get_dummy_value()
