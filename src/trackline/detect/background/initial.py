"""The initial background, from stabilised frames, less the objects that rest in it for most or all of the time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel
from trackline.detect.background.sampling import shrink
from trackline.types import Bools, Floats, Image, Ints, Records

SQUARE = np.ones((3, 3), np.uint8)
_CHURNED = 24  # grey levels
_STRIP = 16_448  # pixels; not a power of two, at which the rows would compete for the same cache lines


class Quartiles(NamedTuple):
    """Of each pixel's values over several pictures."""

    least: Image
    lower: Image
    median: Image
    upper: Image
    most: Image

    @classmethod
    def of(cls, pictures: Sequence[Image]) -> "Quartiles":
        """By a sorting network, on strips that fit in the processor's cache: far quicker than `np.sort`."""
        count, flat = len(pictures), [picture.ravel() for picture in pictures]
        ranks, strip = [0, count // 4, count // 2, 3 * count // 4, -1], np.zeros((count, _STRIP), np.uint8)
        found = np.empty((len(ranks), len(flat[0])), np.uint8)
        for first in range(0, len(flat[0]), _STRIP):
            part = found[:, first : first + _STRIP]
            np.stack([picture[first : first + _STRIP] for picture in flat], out=strip[:, : part.shape[1]])
            _sort_columns(strip, part.shape[1])
            part[:] = strip[ranks, : part.shape[1]]
        return cls(*found.reshape(-1, *pictures[0].shape))


@lean_kernel
def _sort_columns(rows: Image, width: int) -> None:
    """Batcher's odd-even merge sort."""
    block = 1
    while block < len(rows):
        step = block
        while step:
            for low in range(step % block, len(rows) - step):
                if (low - step % block) % (2 * step) < step and low // (2 * block) == (low + step) // (2 * block):
                    one, other = rows[low, :width], rows[low + step, :width]
                    for x in range(len(one)):
                        one[x], other[x] = min(one[x], other[x]), max(one[x], other[x])
            step //= 2
        block *= 2


def estimate_background(pictures: Sequence[Image], ranks: Quartiles, floor: float) -> Image:
    """The median picture, less the objects that rest in one place for most of the time.

    Such an object differs from the darkest or the brightest value that its pixels ever have, and so does any passing
    one. Of two pictures that differ in a patch, the one with an edge along the patch's outline holds the object.
    """
    median, span = ranks.median, ranks.most - ranks.least
    background, edges = median.copy(), edge_strength(median)
    if not len(strong := span[span > int(floor)]):
        return background
    contrast = float(np.percentile(strong[:: len(strong) // 5000 + 1], 90))
    for extreme in (ranks.least, ranks.most):
        patches = cast(Image, (cv2.absdiff(extreme, median) > int(max(floor, 0.25 * contrast))).view(np.uint8))
        if not len(inside := np.flatnonzero(patches.view(np.bool_))):
            continue
        count, labels = cv2.connectedComponents(patches)
        outline = np.flatnonzero(patches > cv2.erode(patches, SQUARE))
        in_median, in_extreme = (
            np.bincount(labels.take(outline), each.take(outline), count) for each in (edges, edge_strength(extreme))
        )
        # The object also differs from the ground round it, which mere texture does not.
        rim = np.flatnonzero(cv2.dilate(patches, SQUARE, iterations=2) > patches)
        rim_labels = cv2.dilate(labels.astype(np.float32), SQUARE, iterations=2).take(rim).astype(np.int64)
        ground, patch = _means(rim_labels, median.take(rim), count), labels.take(inside).astype(np.int64)
        was, would_be = (_means(patch, picture.take(inside), count) for picture in (median, extreme))
        resting = (in_median > 1.5 * in_extreme) & (np.abs(would_be - ground) < np.abs(was - ground))
        patches.put(inside, resting[patch])
        cv2.copyTo(extreme, cv2.dilate(patches, SQUARE, iterations=2), background)
    _clear_busy_places(background, pictures, ranks, floor)
    return background


def _clear_busy_places(background: Image, pictures: Sequence[Image], ranks: Quartiles, floor: float) -> None:
    """Mend the `background` where one object after another stands, as at a counter or a feeder.

    There it is a blend of them, which no picture shows. The empty place is the sight that keeps coming back.
    """
    busy = (ranks.upper - ranks.lower > 2 * floor).view(np.uint8)
    if not (solid := cv2.erode(busy, SQUARE)).any():
        return
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(solid, SQUARE, iterations=8))
    for label in 1 + np.argsort(-boxes[1:, 4])[:20]:
        x, y, width, height, area = boxes[label]
        window = np.s_[y : y + height, x : x + width]
        inside = labels[window] == label
        patches = np.array([picture[window][inside] for picture in (*pictures, background)])
        probes = patches[:, :: area // 1000 + 1].astype(np.int16)
        agree = (np.abs(probes[:, None] - probes[:-1]) > 2 * floor).mean(axis=2) < 0.03
        returns = np.count_nonzero(np.diff(agree[:-1].astype(np.int8), prepend=0) > 0, axis=1)
        if not agree[-1].any() and returns.max() >= 2:
            background[window][inside] = np.median(patches[:-1][agree[returns.argmax()]], axis=0)


def noise_floor(ranks: Quartiles) -> tuple[float, float]:
    """A pixel's usual standard deviation over time, from its quartiles; and the largest difference that it makes."""
    gaps = np.sort(ranks.upper.ravel()[::37] - ranks.lower.ravel()[::37], kind="stable")
    noise = max(float(gaps[len(gaps) // 4 : 3 * len(gaps) // 4 + 1].mean()) / 1.35, 1.0)
    return noise, min(max(8.0, 4.5 * noise), 254.0)


def find_dynamic(pictures: Sequence[Image], background: Image, threshold: float) -> Bools:
    """Where the scene itself keeps changing back and forth, like leaves or ripples."""
    flips, before = np.zeros_like(background), None
    for picture in pictures:
        changed = cv2.absdiff(picture, background) > int(threshold)
        if before is not None:
            flips += changed ^ before
        before = changed
    often = flips > max(int(0.3 * len(pictures)), 4)
    if not often.any():
        return often
    # A busy trail also has pixels that change often, but they are a small part of all that the traffic touches.
    count, labels = cv2.connectedComponents((flips > 0).view(np.uint8))
    touched, busy = (np.bincount(labels[where], minlength=count) for where in (flips > 0, often))
    return np.asarray((busy > 0.35 * touched)[labels.astype(np.intp)])


def without_grain(picture: Image, factor: int) -> Image:
    """The picture shrunk by `factor`, less whatever is then under three pixels wide."""
    return cast(Image, cv2.medianBlur(shrink(picture, factor), 5))


def find_restless_grain(pictures: Sequence[Image], most: float) -> int:
    """The least factor, up to `most`, at which `without_grain` stills a ground such as bedding that is churned up.

    It is 0 if the ground is still already, or if the objects would go with its grain. An object is darker than the
    ground or lighter, but churned grain is about as often one as the other.
    """

    def measure(pictures: Sequence[Image]) -> Floats:
        """In a usual picture, the shares that differ the rarer way and the commoner way, and the largest difference."""
        median, found = Quartiles.of(pictures).median, []
        for picture in pictures[:: len(pictures) // 12 + 1]:
            ways = cv2.subtract(picture, median), cv2.subtract(median, picture)
            found.append([*sorted(np.mean(way > _CHURNED) for way in ways), max(way.max() for way in ways)])
        return np.asarray(np.median(found, axis=0))

    step, factor = 1 + min(pictures[0].shape) // 200, 1
    churned, changed, contrast = measure([picture[::step, ::step].copy() for picture in pictures])
    while churned > max(0.003, 0.25 * changed) and factor <= min(most, min(pictures[0].shape) / 24):
        left, _, kept = measure([without_grain(picture, factor) for picture in pictures])
        if kept < 0.6 * contrast:
            break
        if left < 0.1 * churned:
            return factor
        factor *= 2
    return 0


def edge_tolerance(background: Image, cell: float) -> Image:
    """How much each pixel changes when the picture trembles by half a pixel of the video."""
    return cast(Image, cv2.convertScaleAbs(edge_strength(background), alpha=0.3 / cell))


def _means(labels: NDArray[Any], values: Image, count: int) -> Floats:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, None, count), 1)


def edge_strength(picture: Image) -> Image:
    """The range of grey levels in each 3 x 3 neighbourhood."""
    return cast(Image, cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, SQUARE))


class _Resting(NamedTuple):
    always_stirring: float = 0.8
    """A spot is an object if something moves at its edge in this share of the pictures..."""
    often_stirring: float = 0.2
    """...or if a small blob touches it in this share, and the count says that an object is missing."""
    part: float = 0.25
    """Under this share of an object's area, a blob or a spot is at most a part of it."""
    least_scatter: float = 0.15
    """Objects of one kind differ at least this much in the logarithm of each measure."""
    deviations: float = 3.0
    """A spot that is farther than this from the moving objects, in any measure, is not one of them."""


RESTING = _Resting()


class Spots:
    """The spots of the objects' grey `level` in a background: objects that never leave their place, or debris.

    `stirring` is, for each spot, the share of `pictures` in which something moves at its edge, such as a leg.
    """

    def __init__(
        self, background: Image, allowed: Bools, level: float, threshold: float, dark: bool, pictures: Sequence[Image]
    ) -> None:
        self._flip: Callable[[Image], Image] = np.asarray if dark else np.invert  # so that objects are always dark
        self._background, self._threshold = self._flip(background), threshold
        ground = without_spots(self._background, min(background.shape) / 3, dark=True)
        self._all = cv2.subtract(ground, self._background) > threshold
        count, self._labels, self._boxes, _ = cv2.connectedComponentsWithStats(self._all.view(np.uint8))
        level = (level if dark else 255 - level) + 0.7 * threshold
        deep = np.bincount(self._labels[self._all & allowed & (self._background < level)], minlength=count)
        compact = self._boxes[:, 2:4].max(axis=1) < max(background.shape) / 2
        spots = np.flatnonzero((deep >= 4) & (deep > 0.2 * self._boxes[:, 4]) & compact)
        self._spots = spots[np.argsort(-deep[spots])][:200]
        self.areas = self._boxes[self._spots, 4]
        self.stirring = np.array([self._stirring(spot, pictures) for spot in self._spots])

    def _stirring(self, spot: int, pictures: Sequence[Image]) -> float:
        window, near, ground = self._surroundings(spot)
        limit = np.minimum(self._background[window][near], ground) - 1.5 * self._threshold
        moved = np.sum(np.array([self._flip(picture[window])[near] for picture in pictures]) < limit, axis=1)
        return float(np.mean(moved >= max(2, 0.02 * self._boxes[spot, 4])))

    def touching(self, blobs: Records, cell: int) -> Bools:
        """(spots, blobs): whether their boxes touch."""
        x, y, width, height, _ = self._boxes[self._spots].T[..., None] * cell
        across = (blobs["x2"] >= x - cell) & (blobs["x1"] <= x + width + cell)
        return np.asarray(across & (blobs["y2"] >= y - cell) & (blobs["y1"] <= y + height + cell))

    def owner(self, blobs: Records, cell: int) -> Ints:
        """For each blob, the index of a much larger spot that it touches, as a leg does its body; or -1."""
        owns = self.touching(blobs, cell) & (blobs["mass"] < RESTING.part * self.areas[:, None] * cell**2)
        return np.vstack([~owns.any(axis=0), owns]).argmax(axis=0) - 1  # type: ignore[no-any-return]

    def without(self, chosen: Ints) -> Image:
        """The background with the spots of these indices painted over in the grey of the ground round them."""
        cleared = self._background.copy()
        for spot in self._spots[chosen]:
            window, near, ground = self._surroundings(spot)
            cleared[window][near] = np.maximum(self._background[window][near], ground)
        return self._flip(cleared)

    def _surroundings(self, spot: int) -> tuple[Any, Bools, float]:
        x, y, width, height, _ = self._boxes[spot]
        window = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
        near = cv2.dilate((self._labels[window] == spot).view(np.uint8), SQUARE, iterations=2).view(np.bool_)
        rim = np.sort(self._background[window][near & ~self._all[window]])
        return window, near, float(rim[len(rim) * 7 // 10]) if len(rim) else 0.0


def without_spots(picture: Image, width: float, *, dark: bool) -> Image:
    """The picture without its dark (or light) features narrower than `width` pixels: a morphological closing."""
    factor = max(1, int(width / 24))
    size = (max(picture.shape[1] // factor, 1), max(picture.shape[0] // factor, 1))
    small, side = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST), int(width / factor) | 1
    operation, kernel = cv2.MORPH_CLOSE if dark else cv2.MORPH_OPEN, np.ones((side, side), np.uint8)
    ground = cv2.morphologyEx(cv2.medianBlur(small, 5), operation, kernel)
    if factor > 1:  # or the coarse picture would overshoot at every edge
        ground = (cv2.erode if dark else cv2.dilate)(ground, SQUARE)
    return cast(Image, cv2.resize(ground, picture.shape[::-1], interpolation=cv2.INTER_NEAREST))


def misfit(spots: Records, moving: Records) -> Floats:
    """For each of the `BLOB` records `spots`, its largest deviation from the `moving` ones, in standard deviations.

    The measures are area, length, width, contrast, and how well the blob fills its ellipse.
    """

    def measures(blobs: Records) -> Floats:
        mass, major, minor = blobs["mass"], blobs["major"], blobs["minor"]
        return np.log([np.sqrt(mass), major, minor, blobs["sum_strength"] / mass, (mass / (major * minor)) ** 2]).T

    known = measures(moving)
    middle = np.median(known, axis=0)
    scatter = np.maximum(1.48 * np.median(np.abs(known - middle), axis=0), RESTING.least_scatter)
    return np.asarray(np.abs((measures(spots) - middle) / scatter).max(axis=1))
