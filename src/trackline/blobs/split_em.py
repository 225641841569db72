"""Splits a blob among several tracks: expectation-maximisation (EM) of a Gaussian mixture with shape priors."""

import math

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.detect.background.components import (
    MOMENTS,
    add_pixel,
    axes,
    centre,
    clear,
    covariance,
    determinant,
    from_axes,
    mahalanobis,
)
from trackline.types import Record, Records

PART = np.dtype(
    [
        *MOMENTS,
        *[(name, "f8") for name in ("x", "y", "xx", "xy", "yy", "height", "density")],  # the ellipse being fitted
        *[(name, "f8") for name in ("mean_area", "major", "minor", "prior_x", "prior_y", "prior_angle", "pull")],
    ],
    align=True,
)

_ROUNDS = 12
_PIXELS_PER_PART = 120  # enough to place an ellipse
_RIGIDITY = 0.6  # how far a part keeps its usual length and width against the pixels


@routine
def init_part(part: Record, like: Record, zoom: float, x: float, y: float, angle: float, pull: float) -> None:
    """Start a part with the mass and shape of `like`. `pull` weighs this place against the pixels, which weigh 1."""
    part.mean_area, part.major, part.minor, part.pull = (
        like.mean_area * zoom**2,
        like.major * zoom,
        like.minor * zoom,
        pull,
    )
    part.x, part.y, part.prior_x, part.prior_y, part.prior_angle = x, y, x, y, angle
    part.xx, part.xy, part.yy = from_axes(part.major, part.minor, angle)


@routine
def fit_parts(parts: Records, count: int, blob: Record, pixels: Records, cell: float) -> float:
    """Fit ``parts[:count]`` to a blob and leave each one's share in its sums.

    Returns by how much, in nats a pixel, they explain the blob better than one ellipse does.
    """
    step = 1 + (blob.stop - blob.first) // (_PIXELS_PER_PART * count)
    likelihood = -math.inf
    for _ in range(_ROUNDS):
        before, likelihood = likelihood, _expectation(parts, count, blob, pixels, step)
        for index in range(count):
            _maximisation(parts[index], cell)
        if abs(likelihood - before) < 5e-4:
            break
    return likelihood + 1.0 + math.log(2.0 * math.pi * blob.major * blob.minor)


@routine
def _expectation(parts: Records, count: int, blob: Record, pixels: Records, step: int) -> float:
    total = 0.0
    for index in range(count):
        total += parts[index].mean_area
    for index in range(count):
        part = parts[index]
        clear(part)
        part.height = part.mean_area / total / (2.0 * math.pi * math.sqrt(determinant((part.xx, part.xy, part.yy))))
    stray = 0.002 / total  # a leg or a wing belongs to no ellipse
    likelihood = mass = 0.0
    for row in range(blob.first, blob.stop, step):
        pixel, density = pixels[row], stray
        for index in range(count):
            part = parts[index]
            distance = mahalanobis((part.xx, part.xy, part.yy), pixel.x - part.x, pixel.y - part.y)
            part.density = part.height * math.exp(-0.5 * distance) if distance < 40.0 else 0.0
            density += part.density
        for index in range(count):
            if parts[index].density:
                add_pixel(parts[index], pixel, step * parts[index].density / density)
        likelihood += pixel.weight * math.log(density)
        mass += pixel.weight
    return likelihood / mass


@routine
def _maximisation(part: Record, cell: float) -> None:
    if part.mass < 1e-3 * part.mean_area:
        return
    trust = part.mass / (part.mass + part.pull * part.mean_area)
    x, y = centre(part)
    part.x, part.y = part.prior_x + trust * (x - part.prior_x), part.prior_y + trust * (y - part.prior_y)
    seen, prior = covariance(part, cell), from_axes(part.major, part.minor, part.prior_angle)
    major, minor, angle = axes(
        (
            prior[0] + trust * (seen[0] - prior[0]),
            prior[1] + trust * (seen[1] - prior[1]),
            prior[2] + trust * (seen[2] - prior[2]),
        )
    )
    major, minor = major + _RIGIDITY * (part.major - major), minor + _RIGIDITY * (part.minor - minor)
    part.xx, part.xy, part.yy = from_axes(major, minor, angle)


@routine
def split_without_prior(parts: Records, count: int, blob: Record, pixels: Records, state: Record, zoom: float) -> float:
    """Fit `count` typical ellipses to a blob, from several starts. Returns the best gain of `fit_parts`."""
    starts, best, best_start = 6, -math.inf, 0
    for attempt in range(starts + 1):
        start = attempt if attempt < starts else best_start
        for index in range(count):
            # In a row along the blob, abreast across it, or round its middle; lying along it or across it.
            place, turn = (2.0 * index + 1.0) / count - 1.0, 2.0 * math.pi * (index + 0.25 * start) / count
            u, v = (1.7 * place, 0.0) if start < 2 else (0.0, 1.7 * place)
            if start > 2:
                u, v = 1.2 * math.cos(turn), 1.2 * math.sin(turn)
            cos, sin = math.cos(blob.angle), math.sin(blob.angle)
            x, y = u * blob.major * cos - v * blob.minor * sin, u * blob.major * sin + v * blob.minor * cos
            init_part(parts[index], state, zoom, blob.x + x, blob.y + y, blob.angle + 0.5 * math.pi * (start % 2), 0.0)
        likelihood = fit_parts(parts, count, blob, pixels, state.cell)
        if likelihood > best:
            best, best_start = likelihood, start
    return best
