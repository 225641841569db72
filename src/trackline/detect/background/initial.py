"""The initial background, from stabilised frames in which objects move or rest."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.detect.background.contrast import Contrast
from trackline.types import Bools, Floats, Image

_SQUARE = np.ones((3, 3), np.uint8)


def sort_pixels(pictures: Sequence[Image]) -> list[Image]:
    """Each pixel's values in rising order. Batcher's network on whole pictures is far quicker than `np.sort`."""
    ranks, spare = [picture.copy() for picture in pictures], np.empty_like(pictures[0])
    block = 1
    while block < len(ranks):
        step = block
        while step:
            for low in range(len(ranks) - step):
                paired = (low - step % block) % (2 * step) < step and low >= step % block
                if paired and low // (2 * block) == (low + step) // (2 * block):
                    np.minimum(ranks[low], ranks[low + step], out=spare)
                    np.maximum(ranks[low], ranks[low + step], out=ranks[low + step])
                    ranks[low], spare = spare, ranks[low]
            step //= 2
        block *= 2
    return ranks


def estimate_background(ranks: Sequence[Image], floor: float) -> Image:
    """The median picture, less the animals that rest in one place for most of the time.

    Such an animal differs from the darkest or the brightest value that its pixels ever have, and so does any passing
    one. Of two pictures that differ in a patch, the one with an edge along the patch's outline holds the object.
    """
    median = ranks[len(ranks) // 2]
    background = median.copy()
    span = ranks[-1] - ranks[0]
    if not len(strong := span[span > int(floor)]):
        return background
    contrast = float(np.percentile(strong[:: len(strong) // 5000 + 1], 90))
    for extreme in (ranks[0], ranks[-1]):
        patches = cast(Image, (cv2.absdiff(extreme, median) > int(max(floor, 0.25 * contrast))).view(np.uint8))
        count, labels = cv2.connectedComponents(patches)
        outline = np.flatnonzero(patches > cv2.erode(patches, _SQUARE))
        in_median, in_extreme = (
            np.bincount(labels.take(outline), _edges(picture).take(outline), count) for picture in (median, extreme)
        )
        # The object also differs from the ground round it, which mere texture does not.
        grown = cv2.dilate(patches, _SQUARE, iterations=2)
        rim, inside = np.flatnonzero(grown > patches), np.flatnonzero(patches)
        rim_labels = cv2.dilate(labels.astype(np.float32), _SQUARE, iterations=2).take(rim).astype(np.int64)
        ground = _means(rim_labels, median.take(rim), count)
        was, would_be = (_means(labels.take(inside), picture.take(inside), count) for picture in (median, extreme))
        resting = ((in_median > 1.5 * in_extreme) & (np.abs(would_be - ground) < np.abs(was - ground))).view(np.uint8)
        np.copyto(
            background, extreme, where=cv2.dilate(resting[labels.astype(np.intp)], _SQUARE, iterations=2).view(np.bool_)
        )
    return background


class Spots:
    """The distinct spots of the animals' own grey in a background: animals that never uncover the ground, or debris."""

    def __init__(self, background: Image, allowed: Bools, side: Contrast, dark: bool) -> None:
        self._flip: Callable[[Image], Image] = np.asarray if dark else np.invert  # so that animals are always dark
        self._background = self._flip(background)
        self._threshold = side.threshold
        self._all = cv2.subtract(_close(self._background), self._background) > side.threshold
        count, self._labels, self._boxes, _ = cv2.connectedComponentsWithStats(self._all.view(np.uint8))
        level = (side.level if dark else 255 - side.level) + 0.7 * side.threshold
        deep = np.bincount(self._labels[self._all & allowed & (self._background < level)], minlength=count)
        compact = self._boxes[:, 2:4].max(axis=1) < max(background.shape) / 3
        spots = np.flatnonzero((deep >= 4) & (deep > 0.2 * self._boxes[:, 4]) & compact)
        self._spots = spots[np.argsort(-deep[spots])][:200].tolist()

    def with_moving_edges(self, pictures: Sequence[Image]) -> list[int]:
        """The spots with movement at their edge in nearly every picture, such as the legs of a resting animal."""
        found = []
        for spot in self._spots:
            window, near, ground = self._surroundings(spot)
            limit = np.minimum(self._background[window][near], ground) - 1.5 * self._threshold
            stirring = np.sum(np.array([self._flip(picture[window])[near] for picture in pictures]) < limit, axis=1)
            if np.mean(stirring >= max(2, 0.02 * self._boxes[spot, 4])) >= 0.8:
                found.append(spot)
        return found

    def resembling(self, area: float, most: int) -> list[int]:
        """Up to `most` spots of about this area, the nearest first."""
        misfit = {spot: abs(math.log(self._boxes[spot, 4] / area)) for spot in self._spots}
        return sorted((spot for spot in misfit if misfit[spot] < 0.5), key=misfit.__getitem__)[:most]

    def without(self, spots: Sequence[int]) -> Image:
        """The background with these spots painted over in the grey of the ground round them."""
        cleared = self._background.copy()
        for spot in spots:
            window, near, ground = self._surroundings(spot)
            cleared[window][near] = np.maximum(self._background[window][near], ground)
        return self._flip(cleared)

    def _surroundings(self, spot: int) -> tuple[Any, Bools, float]:
        x, y, width, height, _ = self._boxes[spot]
        window = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
        near = cv2.dilate((self._labels[window] == spot).view(np.uint8), _SQUARE, iterations=2).view(np.bool_)
        rim = np.sort(self._background[window][near & ~self._all[window]])
        return window, near, float(rim[len(rim) * 7 // 10])


def find_dynamic(pictures: Sequence[Image], background: Image, threshold: float) -> Bools:
    """Where the scene itself keeps changing back and forth, like leaves or ripples."""
    flips, before = np.zeros_like(background), None
    for picture in pictures:
        changed = cv2.absdiff(picture, background) > threshold
        if before is not None:
            flips += changed ^ before
        before = changed
    often = flips > max(0.3 * len(pictures), 4)
    if not often.any():
        return often
    # A busy trail also has pixels that change often, but they are a small part of all that the traffic touches.
    count, labels = cv2.connectedComponents((flips > 0).view(np.uint8))
    touched, busy = (np.bincount(labels[where], minlength=count) for where in (flips > 0, often))
    return np.asarray((busy > 0.35 * touched)[labels.astype(np.intp)])


def edge_tolerance(background: Image, cell: float) -> Image:
    """How much each pixel changes when the picture trembles by half a pixel of the video."""
    return cast(Image, cv2.convertScaleAbs(_edges(background), alpha=0.3 / cell))


def _means(labels: NDArray[Any], values: Image, count: int) -> Floats:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, None, count), 1)


def _edges(picture: Image) -> Image:
    return cast(Image, cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _SQUARE))


def _close(picture: Image) -> Image:
    """The picture without its dark features narrower than a sixth of it."""
    factor = max(1, min(picture.shape) // 128)
    size = (picture.shape[1] // factor, picture.shape[0] // factor)
    small, side = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST), min(size) // 6 | 1
    closed = cv2.morphologyEx(cv2.medianBlur(small, 5), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    return cast(Image, cv2.resize(cv2.erode(closed, _SQUARE), picture.shape[::-1], interpolation=cv2.INTER_NEAREST))
