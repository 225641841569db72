"""Connected components of the foreground (blobs), and the image moments that describe them as ellipses."""

import math
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.detect.background.mog import STRENGTH_AT_LIMIT, MixtureOfGaussians
from trackline.types import Image, Ints, Record, Records

PIXEL = np.dtype([(name, "f4") for name in ("x", "y", "weight", "strength", "grey")], align=True)
"""One foreground pixel of the working picture. Its position and weight are in the video's own pixels."""

MOMENTS = [
    (name, "f8") for name in ("mass", "sum_x", "sum_y", "sum_xx", "sum_xy", "sum_yy", "sum_strength", "sum_grey")
]

Covariance = tuple[float, float, float]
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
def covariance(sums: Record, cell: float) -> Covariance:
    """The covariance about the centre, given the side of a working pixel."""
    x, y = centre(sums)
    own = cell * cell / 12.0
    return sums.sum_xx / sums.mass - x * x + own, sums.sum_xy / sums.mass - x * y, sums.sum_yy / sums.mass - y * y + own


@routine
def axes(shape: Covariance) -> tuple[float, float, float]:
    """The standard deviations along and across an ellipse, each a quarter of its extent, and its angle."""
    mean, gap = (shape[0] + shape[2]) / 2.0, math.hypot((shape[0] - shape[2]) / 2.0, shape[1])
    angle = 0.5 * math.atan2(2.0 * shape[1], shape[0] - shape[2])
    return math.sqrt(max(mean + gap, 0.01)), math.sqrt(max(mean - gap, 0.01)), angle


@routine
def from_axes(major: float, minor: float, angle: float) -> Covariance:
    """The reverse of `axes`."""
    cos, sin, excess = math.cos(angle), math.sin(angle), major * major - minor * minor
    return minor * minor + excess * cos * cos, excess * cos * sin, minor * minor + excess * sin * sin


@routine
def determinant(shape: Covariance) -> float:
    """The determinant of a covariance, held above zero so that even a line of pixels can be inverted."""
    return max(shape[0] * shape[2] - shape[1] * shape[1], 1e-4)


@routine
def mahalanobis(shape: Covariance, dx: float, dy: float) -> float:
    """The squared length of an offset in standard deviations; 4 on the ellipse's outline."""
    return (shape[2] * dx * dx - 2.0 * shape[1] * dx * dy + shape[0] * dy * dy) / determinant(shape)


BLOB = np.dtype(
    [
        *MOMENTS,
        *[(name, "f8") for name in ("x", "y", "major", "minor", "angle", "x1", "y1", "x2", "y2")],
        *[(name, "i8") for name in ("first", "stop", "arena")],  # its pixels
        *[(name, "i8") for name in ("candidates", "slot", "member", "members", "parent")],  # for matching
    ],
    align=True,
)

MOST_BLOBS = 20_000

ArenaMap = NDArray[np.int16]
"""Per working pixel, the index of its arena, or -1 outside all."""


class Morphology(NamedTuple):
    """Cleaning of the foreground. Widths are in the video's pixels, and 0 does nothing."""

    opening: float = 0.0
    """Narrower parts are removed."""
    closing: float = 0.0
    """Narrower gaps are filled."""


class BlobFinder:
    """Finds the blobs in working pictures, whose pixels are `cell` of the video's wide. It reuses its arrays.

    Blobs of less than `least_mass` of the video's pixels are dropped.
    """

    def __init__(self, arenas: ArenaMap, cell: int, least_mass: float, morphology: Morphology) -> None:
        self.pixels = np.empty(arenas.size, PIXEL)
        """The pixels of the blobs last found, blob by blob."""
        self._blobs = np.empty(min(MOST_BLOBS, arenas.size), BLOB)
        self.arenas, self._sizes = arenas, (float(cell), float(least_mass))
        self._opening, self._closing = (np.ones((int(width / cell) | 1,) * 2, np.uint8) for width in morphology)

    def find(self, picture: Image, mixture: MixtureOfGaussians) -> Records:
        """The `BLOB` records of what differs from the `mixture`. Its `strength` is left 1 wherever a blob was tried."""
        seeds, strength = mixture.compare(picture), mixture.strength
        if len(self._opening) > 1:
            strength *= cv2.morphologyEx(strength, cv2.MORPH_OPEN, self._opening) > 0
        if len(self._closing) > 1 and len(seeds):
            strength = cast(Image, cv2.morphologyEx(strength, cv2.MORPH_CLOSE, self._closing))
            seeds = np.flatnonzero(strength > 0)
        pictures = strength, picture, mixture.background, self.arenas
        return self._blobs[: _find(seeds, *pictures, *self._sizes, self.pixels, self._blobs)]

    def largest_shapes(self, blobs: Records) -> list[Image]:
        """The masks of the few largest of the blobs last found, each with an empty border."""
        masks = []
        for blob in blobs[np.argsort(-blobs["mass"])[:4]]:
            pixels = self.pixels[blob["first"] : blob["stop"]]
            x, y = (((pixels[axis] - blob[axis + "1"]) / self._sizes[0]).astype(np.int64) + 1 for axis in "xy")
            masks.append(np.zeros((y.max() + 2, x.max() + 2), np.uint8))
            masks[-1][y, x] = 1
        return masks


@lean_kernel
def _find(
    seeds: Ints,
    strength: Image,
    picture: Image,
    background: Image,
    arenas: ArenaMap,
    cell: float,
    least_mass: float,
    pixels: Records,
    blobs: Records,
) -> int:
    height, width = strength.shape
    count = used = 0
    for seed in seeds:
        seed_y, seed_x = divmod(seed, width)
        if strength[seed_y, seed_x] <= 1 or arenas[seed_y, seed_x] < 0 or count == len(blobs):
            continue
        blob = blobs[count]
        clear(blob)
        blob.arena, blob.first = arenas[seed_y, seed_x], used
        pixels[used].x, pixels[used].y, pixels[used].strength = seed_x, seed_y, strength[seed_y, seed_x]
        strength[seed_y, seed_x] = 1  # visited
        done, stop, edge_now, edge_before = used, used + 1, 0.0, 0.0
        left, right, top, bottom = seed_x, seed_x, seed_y, seed_y
        while done < stop:  # the list of pixels is also the queue of a flood fill
            pixel = pixels[done]
            x, y, done = int(pixel.x), int(pixel.y), done + 1
            left, right, bottom = min(left, x), max(right, x), max(bottom, y)
            for v in range(max(y - 1, 0), min(y + 2, height)):
                for u in range(max(x - 1, 0), min(x + 2, width)):
                    if strength[v, u] == 0:
                        edge_now += abs(float(picture[v, u]) - float(picture[y, x]))
                        edge_before += abs(float(background[v, u]) - float(background[y, x]))
                    elif strength[v, u] > 1 and arenas[v, u] == blob.arena:
                        pixels[stop].x, pixels[stop].y, pixels[stop].strength = u, v, strength[v, u]
                        strength[v, u], stop = 1, stop + 1
            pixel.x, pixel.y, pixel.grey = (x + 0.5) * cell, (y + 0.5) * cell, picture[y, x]
            pixel.strength /= STRENGTH_AT_LIMIT
            pixel.weight = min(pixel.strength / 2.0, 1.0) * cell * cell
            add_pixel(blob, pixel, 1.0)
        # An outline that only the background has is the ghost of something that left.
        if blob.mass >= least_mass and edge_before <= 2 * edge_now:
            blob.x, blob.y = centre(blob)
            blob.major, blob.minor, blob.angle = axes(covariance(blob, cell))
            blob.x1, blob.y1, blob.x2, blob.y2 = left * cell, top * cell, (right + 1) * cell, (bottom + 1) * cell
            blob.stop, used, count = stop, stop, count + 1
    return count
