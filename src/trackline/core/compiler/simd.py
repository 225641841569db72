"""Four numbers in one SIMD register, so that a kernel can treat a box's four coordinates at once.

Inside kernels, quads add, subtract, multiply and divide with each other and with floats.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from trackline.types import Box, Float32s, Floats, Ints

Quad = Any

_VECTOR, _LANE = ir.VectorType(ir.DoubleType(), 4), ir.IntType(32)
_CACHE_LINE = 64  # bytes


class _QuadType(types.Type):  # type: ignore[misc]
    pass


_QUAD = _QuadType("quad")
register_model(_QuadType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned(array: NDArray[Any], length: int | None = None) -> NDArray[Any]:
    """A copy that begins on a cache line, so that no vector straddles two. Rows of zeros fill it up to `length`."""
    shape = len(array) if length is None else length, *array.shape[1:]
    memory = np.zeros(math.prod(shape) * array.itemsize + _CACHE_LINE, np.uint8)
    copy: NDArray[Any] = np.ndarray(shape, array.dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    copy[: len(array)] = array
    return copy


def _vector(builder: Any, value: Any) -> Any:
    """A quad from a quad, a float or a tuple of four floats."""
    if value.type == _VECTOR:
        return value
    vector = _VECTOR(None)
    for lane, number in enumerate(
        [value] * 4 if value.type == ir.DoubleType() else cgutils.unpack_tuple(builder, value)
    ):
        vector = builder.insert_element(vector, number, _LANE(lane))
    return vector


def _define(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    kinds = {(_QUAD, _QUAD), (_QUAD, types.float64), (types.float64, _QUAD)}
    type_callable(function)(lambda context: lambda a, b: _QUAD if (a, b) in kinds else None)
    for pair in kinds:
        lower_builtin(function, *pair)(
            lambda context, builder, signature, values: emit(builder, *(_vector(builder, v) for v in values))
        )


_define(operator.add, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(4))]), _VECTOR.as_pointer())


def _quad(context: Any, values: Any) -> Any:
    return _QUAD(types.UniTuple(types.float64, 4)), lambda context, builder, signature, given: _vector(builder, *given)


def _lanes(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return cgutils.pack_array(builder, [builder.extract_element(given[0], _LANE(lane)) for lane in range(4)])

    return types.UniTuple(types.float64, 4)(_QUAD), generate


def _at_most(context: Any, value: Any, most: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        bound = _vector(builder, given[1])
        return builder.select(builder.fcmp_ordered("<", given[0], bound), given[0], bound)

    return _QUAD(_QUAD, types.float64), generate


def _absolute(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        fabs = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), "llvm.fabs.v4f64")
        return builder.call(fabs, given)

    return _QUAD(_QUAD), generate


def _store_quad(context: Any, out: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        singles = ir.VectorType(ir.FloatType(), 4)
        place = builder.gep(context.make_array(out)(context, builder, given[0]).data, [given[1]])
        builder.store(builder.fptrunc(given[2], singles), builder.bitcast(place, singles.as_pointer()), 4)
        return builder.add(given[1], given[1].type(4))

    return types.intp(types.float32[::1], types.intp, _QUAD), generate


def _none_above(context: Any, value: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<=", *given), ir.IntType(4))
        return builder.icmp_unsigned("==", mask, mask.type(15))

    return types.boolean(_QUAD, _QUAD), generate


def _touching_bits(context: Any, words: Any, start: Any, box: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = builder.gep(context.make_array(words)(context, builder, given[0]).data, [given[1]])
        block, touching = builder.bitcast(data, _VECTOR.as_pointer()), ir.VectorType(ir.IntType(1), 4)([1] * 4)
        for side, edge in enumerate(cgutils.unpack_tuple(builder, given[2])):
            opposite = builder.load(cgutils.gep(builder, block, side ^ 2), align=8)
            test = builder.fcmp_ordered("<=" if side < 2 else ">=", _vector(builder, edge), opposite)
            touching = builder.and_(touching, test)
        return builder.zext(builder.bitcast(touching, ir.IntType(4)), given[1].type)

    return types.intp(types.int64[::1], types.intp, types.UniTuple(types.float64, 4)), generate


def _lowest_bit(context: Any, bits: Any) -> Any:
    return types.intp(types.intp), lambda context, builder, signature, given: builder.cttz(*given, cgutils.true_bit)


def _read(context: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(_row(context, builder, array, *given), align=8)

    return (_QUAD(array, types.intp), generate) if (array.dtype, array.layout) == (types.float64, "C") else None


def _write(context: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], _row(context, builder, array, *given[:2]), 8)

    return types.void(types.float64[:, ::1], types.intp, _QUAD), generate


quad: Callable[[Box], Quad] = intrinsic(_quad)
lanes: Callable[[Quad], Box] = intrinsic(_lanes)
at_most: Callable[[Quad, float], Quad] = intrinsic(_at_most)
absolute: Callable[[Quad], Quad] = intrinsic(_absolute)
store_quad: Callable[[Float32s, int, Quad], int] = intrinsic(_store_quad)
"""Put a quad's four numbers in a float32 vector from an index on, and return the index after them."""
none_above: Callable[[Quad, Quad], bool] = intrinsic(_none_above)
touching_bits: Callable[[Ints, int, Box], int] = intrinsic(_touching_bits)
"""A bit for each of four boxes that touches this one. From an index on, the words hold their x1s, y1s, x2s and y2s."""
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
"""The place of the lowest bit that is set."""
read: Callable[[Floats, int], Quad] = intrinsic(_read)
"""A row of a C-contiguous (N, 4) array."""
write: Callable[[Floats, int, Quad], None] = intrinsic(_write)
