"""Embeddings inside kernels. They come at any length; one that is zero or not finite means "look unknown"."""

import math

import numpy as np

from trackline.core.compiler.jit import routine, simd_routine
from trackline.core.scene import Scene
from trackline.types import Float32s, Floats


@simd_routine
def dot(a: Float32s, b: Float32s) -> float:
    """The dot product, over the length of `a`."""
    total = np.float32(0.0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return 1.0 * total  # type: ignore[return-value]


@routine
def unit_scale(look: Float32s) -> float:
    """The factor that gives a vector unit length; 0 if it is unusable."""
    square = dot(look, look)
    return 1.0 / math.sqrt(square) if 1e-36 < square < math.inf else 0.0


@routine
def measure_looks(scene: Scene, scales: Floats) -> None:
    """Set each detection's `unit_scale`, which is 0 in a frame without embeddings."""
    for column in range(scene.state[0].detections):
        scales[column] = unit_scale(scene.looks[scene.detections[column].row]) if scene.looks.size else 0.0


@simd_routine
def blend(held: Float32s, kept: float, look: Float32s, added: float) -> None:
    """Set `held` to ``kept * held + added * look``."""
    old, new = np.float32(kept), np.float32(added)
    for k in range(len(held)):
        held[k] = old * held[k] + new * look[k]


@routine
def absorb(held: Float32s, look: Float32s, scale: float, share: float) -> None:
    """Move the unit or zero vector `held` towards a usable look by `share`, and give it unit length."""
    blend(held, 1.0 - share, look, share * scale)
    blend(held, unit_scale(held), look, 0.0)


@routine
def forget(held: Float32s) -> None:
    """Make a look unknown."""
    for k in range(len(held)):
        held[k] = 0.0
