"""Connected patches of foreground."""

import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel
from trackline.detect.background.mog import STRENGTH_AT_LIMIT
from trackline.detect.background.moments import PIXEL, SUMS, add_pixel, axes, centre, clear, spread
from trackline.types import Image, Records

BLOB = np.dtype(
    [
        *SUMS,
        *[(name, "f8") for name in ("x", "y", "major", "minor", "angle", "x1", "y1", "x2", "y2")],
        *[(name, "i8") for name in ("first", "stop", "arena")],  # its pixels
        *[(name, "i8") for name in ("suitors", "place", "tenant", "tenants", "host")],  # for matching
    ],
    align=True,
)

MOST_BLOBS = 20_000

ArenaMap = NDArray[np.int16]
"""Per working pixel, the index of its arena, or -1 outside all."""


class BlobFinder:
    """Finds the blobs in working pictures whose pixels are `cell` of the video's wide, reusing its arrays."""

    def __init__(self, arenas: ArenaMap, cell: int, least_mass: float) -> None:
        self.pixels = np.empty(arenas.size, PIXEL)
        """The pixels of the blobs last found, blob by blob."""
        self._blobs = np.empty(min(MOST_BLOBS, arenas.size), BLOB)
        self.arenas, self._cell, self._least_mass = arenas, float(cell), float(least_mass)

    def find(self, strength: Image, picture: Image, backdrop: Image) -> Records:
        """The blobs of a `Mixture.compare` result, which is wiped."""
        count = _find(strength, picture, backdrop, self.arenas, self._cell, self._least_mass, self.pixels, self._blobs)
        return self._blobs[:count]


@lean_kernel
def _find(
    strength: Image,
    picture: Image,
    backdrop: Image,
    arenas: ArenaMap,
    cell: float,
    least_mass: float,
    pixels: Records,
    blobs: Records,
) -> int:
    height, width = strength.shape
    count = used = 0
    for seed_y in range(height):
        row, anything = strength[seed_y], np.uint8(0)
        for x in range(width):
            anything |= row[x]
        for seed_x in range(width if anything else 0):
            if row[seed_x] <= 1 or arenas[seed_y, seed_x] < 0 or count == len(blobs):
                continue
            blob = blobs[count]
            clear(blob)
            blob.arena, blob.first = arenas[seed_y, seed_x], used
            pixels[used].x, pixels[used].y, pixels[used].strength = seed_x, seed_y, row[seed_x]
            row[seed_x] = 1  # visited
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
                            edge_before += abs(float(backdrop[v, u]) - float(backdrop[y, x]))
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
                blob.major, blob.minor, blob.angle = axes(spread(blob, cell))
                blob.x1, blob.y1, blob.x2, blob.y2 = left * cell, top * cell, (right + 1) * cell, (bottom + 1) * cell
                blob.stop, used, count = stop, stop, count + 1
    return count
