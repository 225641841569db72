"""Dense layers and activation functions inside kernels.

A layer is one C-contiguous float32 array of (inputs + 1, outputs), whose last row is the bias. Outputs come in
multiples of `LANES`; pad with zero columns. The arrays given to a layer may be wider than it needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from trackline.core.compiler.jit import inline_routine, routine
from trackline.types import Float32s

LANES = 16
BATCH = 4
# Lambert's continued fraction, cut at the ninth term. Up to the clamp it is within 1e-5 of tanh.
_ODD = tuple(np.array([34459425, 4729725, 135135, 990, 1], np.float32))
_EVEN = tuple(np.array([34459425, 16216200, 945945, 13860, 45], np.float32))
_CLAMP, _HALF, _ONE = np.float32(6.25), np.float32(0.5), np.float32(1.0)
_ATANH, _LN_2 = tuple(np.array([2, 2 / 3, 2 / 5, 2 / 7], np.float32)), np.float32(np.log(2))
_ROOT_HALF = 0x3F3504F3  # the bits of √½


def _tile(rows: int, width: int) -> Any:
    """Make ``tile(layer, x, out, row, column, floor)``, which computes `rows` x `width` outputs, none under `floor`.

    The sums are spelt out as vectors so that they stay in registers. From plain loops the compiler keeps them in
    memory, which is several times slower at these sizes.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        layer, x, out = (context.make_array(t)(context, builder, a) for t, a in zip(signature.args, arguments[:3]))
        row, column, floor = arguments[3:]
        vector, index = ir.VectorType(ir.FloatType(), LANES), row.type

        def address(array: Any, i: Any, j: Any) -> Any:
            length = cgutils.unpack_tuple(builder, array.shape)[-1]
            return builder.gep(array.data, [builder.add(builder.mul(i, length), j)])

        def lanes(array: Any, i: Any, j: Any) -> Any:
            return builder.bitcast(address(array, i, j), vector.as_pointer())

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        inputs = builder.sub(cgutils.unpack_tuple(builder, layer.shape)[0], index(1))
        places = [builder.add(row, index(offset)) for offset in range(rows)]
        strips = [builder.add(column, index(offset)) for offset in range(0, width, LANES)]
        biases = [builder.load(lanes(layer, inputs, strip), align=4) for strip in strips]
        sums = [[cgutils.alloca_once_value(builder, bias) for bias in biases] for _ in places]
        with cgutils.for_range(builder, inputs) as loop:
            weights = [builder.load(lanes(layer, loop.index, strip), align=4) for strip in strips]
            for place, totals in zip(places, sums):
                value = spread(builder.load(address(x, place, loop.index)))
                for weight, total in zip(weights, totals):
                    term = builder.fmul(weight, value, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        least = spread(builder.fptrunc(floor, ir.FloatType()))
        for place, totals in zip(places, sums):
            for strip, total in zip(strips, totals):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
                builder.store(value, lanes(out, place, strip), 4)

    def tile(context: Any, layer: Any, x: Any, out: Any, row: Any, column: Any, floor: Any) -> Any:
        if all(array.dtype == types.float32 and array.layout == "C" for array in (layer, x, out)):
            return types.void(layer, x, out, types.intp, types.intp, types.float64), generate
        return None

    return intrinsic(tile)


# AVX-512 has the registers for the sums of 64 outputs of each row of a batch; other processors for 16.
_AVX512 = config.CPU_NAME is None and binding.get_host_cpu_features().get("avx512f", False)
_WIDE, _MEDIUM = (4 * LANES, 2 * LANES) if _AVX512 else (LANES, LANES)
_wide, _medium, _narrow = _tile(1, 4 * LANES), _tile(1, 3 * LANES), _tile(1, LANES)
_wide_batch, _medium_batch, _narrow_batch = _tile(BATCH, _WIDE), _tile(BATCH, _MEDIUM), _tile(BATCH, LANES)


def _store(context: Any, out: Any, start: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.gep(context.make_array(out)(context, builder, arguments[0]).data, [arguments[1]])
        for place, (kind, value) in enumerate(zip(values, cgutils.unpack_tuple(builder, arguments[2]))):
            builder.store(context.cast(builder, value, kind, out.dtype), cgutils.gep(builder, data, place))
        return builder.add(arguments[1], arguments[1].type(len(values)))

    return (types.intp(out, types.intp, values), generate) if out.layout == "C" else None


store: Callable[[Any, int, tuple[float, ...]], int] = intrinsic(_store)
"""Put a tuple of numbers in `out` from `start` on, and return where they end. It compiles quicker than indexing."""


@routine
def dense(layer: Float32s, x: Float32s, out: Float32s, floor: float) -> None:
    """``out = max(x @ weights + bias, floor)`` for one vector. A floor of 0 is a ReLU, and -inf is none."""
    whole = layer.shape[1] - layer.shape[1] % (4 * LANES)
    for column in range(0, whole, 4 * LANES):
        _wide(layer, x, out, 0, column, floor)
    if layer.shape[1] - whole == 3 * LANES:
        _medium(layer, x, out, 0, whole, floor)
    else:
        for column in range(whole, layer.shape[1], LANES):
            _narrow(layer, x, out, 0, column, floor)


@routine
def dense_rows(layer: Float32s, x: Float32s, out: Float32s, count: int, floor: float) -> None:
    """`dense` for the first `count` rows of a matrix. Both need room for `count` rounded up to `BATCH`."""
    width = layer.shape[1]
    singly = 2 if width > LANES else 0  # so many rows left over are quicker one by one, unless the layer is narrow
    batched = (count + BATCH - 1 - singly) // BATCH * BATCH
    for row in range(batched, count):
        dense(layer, x[row], out[row], floor)
    for row in range(0, batched, BATCH):
        if width % _WIDE == 0:
            for column in range(0, width, _WIDE):
                _wide_batch(layer, x, out, row, column, floor)
        elif width % _MEDIUM == 0:
            for column in range(0, width, _MEDIUM):
                _medium_batch(layer, x, out, row, column, floor)
        else:
            for column in range(0, width, LANES):
                _narrow_batch(layer, x, out, row, column, floor)


@routine
def squash(values: Float32s, count: int) -> None:
    """Replace each of the first `count` values x by x / (1 + |x|), the softsign function."""
    for k in range(count):
        values[k] /= _ONE + abs(values[k])


@routine
def tanh(x: np.float32) -> np.float32:
    """The hyperbolic tangent. Unlike the C library's, a loop over it runs in SIMD lanes."""
    x = min(max(x, -_CLAMP), _CLAMP)
    s = x * x
    odd = _ODD[0] + s * (_ODD[1] + s * (_ODD[2] + s * (_ODD[3] + s * _ODD[4])))
    even = _EVEN[0] + s * (_EVEN[1] + s * (_EVEN[2] + s * (_EVEN[3] + s * _EVEN[4])))
    return x * odd / even  # type: ignore[no-any-return]


@inline_routine
def log(x: np.float32) -> np.float32:
    """The natural logarithm of a positive, finite number, within 1e-6. A loop over it runs in SIMD lanes.

    With x = m · 2ᵉ and m near 1, it is e · ln 2 + 2 · atanh((m - 1) / (m + 1)).
    """
    bits = np.int32(np.float32(x).view(np.int32) - _ROOT_HALF)
    m = np.int32((bits & 0x7FFFFF) + _ROOT_HALF).view(np.float32)
    s = (m - _ONE) / (m + _ONE)
    series = _ATANH[0] + s * s * (_ATANH[1] + s * s * (_ATANH[2] + s * s * _ATANH[3]))
    return np.float32(np.int32(bits >> 23)) * _LN_2 + s * series  # type: ignore[no-any-return]


@routine
def sigmoid(x: np.float32) -> np.float32:
    """The logistic function."""
    return _HALF + _HALF * tanh(_HALF * x)


@routine
def tanh_into(values: Float32s, out: Float32s) -> None:
    """Fill `out` with the tanh of the first values."""
    for k in range(len(out)):
        out[k] = tanh(values[k])


@routine
def copy_into(values: Float32s, out: Float32s, start: int) -> None:
    """``out[start:start + len(values)] = values``, which written so would allocate."""
    rest = out[start:]
    for k in range(len(values)):
        rest[k] = values[k]
