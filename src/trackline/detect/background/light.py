"""Changes of light, even or uneven, against a reference picture: measuring them at probe pixels, and undoing them."""

from typing import Any, NamedTuple, cast

import cv2
import numpy as np

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Float32s, Floats, Image, Ints

_TILES, _TILE = 6, 6  # tiles along each side, and probes along each side of a tile
PROBES = _TILES * _TILE
_SATURATED = 250
_GAINS = (0.35, 2.8)  # beyond these, the picture is too dark or too bright to mend
_MOST_OFFSET = 60.0  # grey levels


class Light(NamedTuple):
    """What takes a picture's grey levels to the reference's: subtract `offset`, then multiply by a smooth `scale`."""

    offset: float
    scale: Float32s
    """(tiles, W) along the middle of each row of tiles."""

    def undo(self, picture: Image, reference: Image) -> Image:
        """A new picture in the reference's light."""
        lit = np.empty_like(picture)
        _undo(picture, np.float32(self.offset), self.scale, reference, lit)
        return lit


def measure_light(picture: Image, reference: Image, probes: Ints, tolerance: float) -> Light | None:
    """The light at a square grid of `probes` (flat indices). None if it changes no level by `tolerance`."""
    tiles, scratch = np.ones((_TILES, _TILES), np.float32), np.empty((2, len(probes)))
    offset, bright = _fit(picture.ravel(), reference.ravel(), probes, scratch, tiles)
    # The median over neighbouring tiles keeps a large object from passing for a change of light.
    gains = cv2.medianBlur(tiles, 3)
    least, most = cv2.minMaxLoc(gains)[:2]
    if abs(offset) + max(most - 1, 1 - least) * bright < tolerance:
        return None
    return Light(offset, cast(Float32s, cv2.resize(1 / gains, (picture.shape[1], _TILES))))


@lean_kernel
def _fit(picture: Image, reference: Image, probes: Ints, scratch: Floats, tiles: Float32s) -> tuple[float, float]:
    """Fill `tiles` with their gains. Returns the offset, and the reference's level in its brightest third."""
    keys, values, count = scratch[0], scratch[1], 0
    for index in range(len(probes)):
        if max(picture[probes[index]], reference[probes[index]]) < _SATURATED:
            keys[count], count = float(reference[probes[index]]) * len(probes) + index, count + 1
    if count < 30:
        return 0.0, 0.0
    third = count // 3
    select(keys[:count], third)
    select(keys[third:count], count - 2 * third)
    x1, y1 = _medians(picture, reference, probes, keys[:third], values)
    x2, y2 = _medians(picture, reference, probes, keys[count - third : count], values)
    gain = (y2 - y1) / (x2 - x1) if x2 - x1 > 0.3 * x2 + 20 else (y2 + 1) / (x2 + 1)
    gain = min(max(gain, _GAINS[0]), _GAINS[1])
    offset = min(max(y2 - gain * x2, -_MOST_OFFSET), _MOST_OFFSET)
    for tile in range(_TILES**2):
        down, across = divmod(tile, _TILES)
        for place in range(_TILE**2):
            pixel = probes[(down * _TILE + place // _TILE) * PROBES + across * _TILE + place % _TILE]
            seen, usual = float(picture[pixel]), float(reference[pixel])
            # The constant keeps dark probes, whose ratio is mostly noise, close to the common gain.
            values[place] = (seen - offset + 4 * gain) / (usual + 4) if max(seen, usual) < _SATURATED else gain
        tiles[down, across] = min(max(select(values[: _TILE**2], _TILE**2 // 2), _GAINS[0]), _GAINS[1])
    return offset, x2


@routine
def _medians(picture: Image, reference: Image, probes: Ints, keys: Floats, values: Floats) -> tuple[float, float]:
    """The reference's and the picture's median at some probes. A key is a level times their number, plus an index."""
    for index in range(len(keys)):
        values[index] = picture[probes[int(keys[index]) % len(probes)]]
    middle = (len(keys) - 1) // 2
    return float(int(select(keys, middle)) // len(probes)), select(values[: len(keys)], middle)


@routine
def select(values: Floats, rank: int) -> float:
    """The value of this rank, with no larger one left before it and no smaller one after it (Hoare's quickselect)."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return float(values[rank])


@lean_kernel
def _undo(picture: Image, offset: Any, scale: Float32s, reference: Image, lit: Image) -> None:
    for y in range(len(picture)):
        place = min(max((y + 0.5) * _TILES / len(picture) - 0.5, 0.0), _TILES - 1.001)
        upper, lower, share = scale[int(place)], scale[int(place) + 1], np.float32(place - int(place))
        row, usual, out = picture[y], reference[y], lit[y]
        for x in range(len(row)):
            level = np.rint((np.float32(row[x]) - offset) * (upper[x] + share * (lower[x] - upper[x])))
            # A saturated pixel says only that it is at least this bright.
            least = np.float32(usual[x]) * np.float32(row[x] >= _SATURATED)
            out[x] = np.int32(min(max(level, least), np.float32(255.0)))
