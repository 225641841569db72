"""Objects that rest for the whole video, and so are part of the median picture: finding them, and painting them out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import cv2
import numpy as np

from trackline.detect.background.contrast import Contrast
from trackline.detect.background.initial import SQUARE
from trackline.types import Bools, Floats, Image, Ints, Records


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
    """The distinct spots of the objects' own grey in a background: objects that never uncover the ground, or debris.

    `stirring` is, for each spot, the share of `pictures` in which something moves at its edge, such as a leg.
    """

    def __init__(
        self, background: Image, allowed: Bools, side: Contrast, dark: bool, pictures: Sequence[Image]
    ) -> None:
        self._flip: Callable[[Image], Image] = np.asarray if dark else np.invert  # so that objects are always dark
        self._background, self._threshold = self._flip(background), side.threshold
        ground = without_spots(self._background, min(background.shape) / 3, dark=True)
        self._all = cv2.subtract(ground, self._background) > side.threshold
        count, self._labels, self._boxes, _ = cv2.connectedComponentsWithStats(self._all.view(np.uint8))
        level = (side.level if dark else 255 - side.level) + 0.7 * side.threshold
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
