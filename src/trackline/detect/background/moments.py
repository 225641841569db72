"""Weighted pixels summed into an ellipse. Blobs, bodies and the parts of a divided blob all carry these sums."""

import math

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.types import Record

PIXEL = np.dtype([(name, "f4") for name in ("x", "y", "weight", "strength", "grey")], align=True)
"""One foreground pixel of the working picture. Its position and weight are in the video's own pixels."""

SUMS = [(name, "f8") for name in ("mass", "sum_x", "sum_y", "sum_xx", "sum_xy", "sum_yy", "sum_strength", "sum_grey")]

Spread = tuple[float, float, float]
"""A covariance: xx, xy, yy."""


@routine
def clear(sums: Record) -> None:
    """Start from no pixels."""
    sums.mass = sums.sum_x = sums.sum_y = sums.sum_xx = sums.sum_xy = sums.sum_yy = 0.0
    sums.sum_strength = sums.sum_grey = 0.0


@routine
def add_pixel(sums: Record, pixel: Record, share: float) -> None:
    """Add a share of one pixel."""
    weight = share * pixel.weight
    sums.mass += weight
    sums.sum_x += weight * pixel.x
    sums.sum_y += weight * pixel.y
    sums.sum_xx += weight * pixel.x * pixel.x
    sums.sum_xy += weight * pixel.x * pixel.y
    sums.sum_yy += weight * pixel.y * pixel.y
    sums.sum_strength += weight * pixel.strength
    sums.sum_grey += weight * pixel.grey


@routine
def add_sums(sums: Record, other: Record) -> None:
    """Add all of another's pixels."""
    sums.mass += other.mass
    sums.sum_x += other.sum_x
    sums.sum_y += other.sum_y
    sums.sum_xx += other.sum_xx
    sums.sum_xy += other.sum_xy
    sums.sum_yy += other.sum_yy
    sums.sum_strength += other.sum_strength
    sums.sum_grey += other.sum_grey


@routine
def centre(sums: Record) -> tuple[float, float]:
    """The centre of mass."""
    return sums.sum_x / sums.mass, sums.sum_y / sums.mass


@routine
def spread(sums: Record, cell: float) -> Spread:
    """The covariance about the centre, given the side of a working pixel."""
    x, y = centre(sums)
    own = cell * cell / 12.0
    return sums.sum_xx / sums.mass - x * x + own, sums.sum_xy / sums.mass - x * y, sums.sum_yy / sums.mass - y * y + own


@routine
def axes(shape: Spread) -> tuple[float, float, float]:
    """The standard deviations along and across an ellipse, each a quarter of its extent, and its angle."""
    mean, gap = (shape[0] + shape[2]) / 2.0, math.hypot((shape[0] - shape[2]) / 2.0, shape[1])
    angle = 0.5 * math.atan2(2.0 * shape[1], shape[0] - shape[2])
    return math.sqrt(max(mean + gap, 0.01)), math.sqrt(max(mean - gap, 0.01)), angle


@routine
def from_axes(major: float, minor: float, angle: float) -> Spread:
    """The reverse of `axes`."""
    cos, sin, excess = math.cos(angle), math.sin(angle), major * major - minor * minor
    return minor * minor + excess * cos * cos, excess * cos * sin, minor * minor + excess * sin * sin


@routine
def determinant(shape: Spread) -> float:
    """Held above zero, so that a line of pixels can be divided by it."""
    return max(shape[0] * shape[2] - shape[1] * shape[1], 1e-4)


@routine
def mahalanobis(shape: Spread, dx: float, dy: float) -> float:
    """The squared length of an offset in standard deviations; 4 on the ellipse's outline."""
    return (shape[2] * dx * dx - 2.0 * shape[1] * dx * dy + shape[0] * dy * dy) / determinant(shape)
