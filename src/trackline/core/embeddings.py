"""Appearance (ReID) embeddings inside kernels. They need not have unit length; a zero or non-finite one is unknown."""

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
def unit_scale(embedding: Float32s) -> float:
    """1 / ‖embedding‖, or 0 if the embedding is unknown."""
    square = dot(embedding, embedding)
    return 1.0 / math.sqrt(square) if 1e-36 < square < math.inf else 0.0


@routine
def inverse_norms(scene: Scene, scales: Floats) -> None:
    """Set `scales` to each detection's `unit_scale`. In a frame without embeddings, all are 0."""
    for column in range(scene.state[0].detections):
        scales[column] = unit_scale(scene.embeddings[scene.detections[column].row]) if scene.embeddings.size else 0.0


@simd_routine
def blend(mean: Float32s, kept: float, embedding: Float32s, added: float) -> None:
    """mean ← kept · mean + added · embedding."""
    old, new = np.float32(kept), np.float32(added)
    for k in range(len(mean)):
        mean[k] = old * mean[k] + new * embedding[k]


@routine
def ema_update(mean: Float32s, embedding: Float32s, scale: float, share: float) -> None:
    """An exponential moving average: mean ← normalise((1 - share) · mean + share · scale · embedding)."""
    blend(mean, 1.0 - share, embedding, share * scale)
    blend(mean, unit_scale(mean), embedding, 0.0)


@routine
def clear(embedding: Float32s) -> None:
    """Set an embedding to zero, which means unknown."""
    for k in range(len(embedding)):
        embedding[k] = 0.0
