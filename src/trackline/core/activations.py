"""Activation functions for recurrent cells inside kernels."""

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.types import Float32s

# Lambert's continued fraction, cut at the ninth term. Up to the clamp it is within 1e-5 of tanh.
_ODD = tuple(np.array([34459425, 4729725, 135135, 990, 1], np.float32))
_EVEN = tuple(np.array([34459425, 16216200, 945945, 13860, 45], np.float32))
_CLAMP, _HALF = np.float32(6.25), np.float32(0.5)


@routine
def tanh(x: np.float32) -> np.float32:
    """The hyperbolic tangent. Unlike the C library's, a loop over it runs in SIMD lanes."""
    x = min(max(x, -_CLAMP), _CLAMP)
    s = x * x
    odd = _ODD[0] + s * (_ODD[1] + s * (_ODD[2] + s * (_ODD[3] + s * _ODD[4])))
    even = _EVEN[0] + s * (_EVEN[1] + s * (_EVEN[2] + s * (_EVEN[3] + s * _EVEN[4])))
    return x * odd / even  # type: ignore[no-any-return]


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
