"""The initial background, from stabilised frames in which objects move or rest."""

from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.types import Bools, Floats, Image

SQUARE = np.ones((3, 3), np.uint8)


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


def estimate_background(pictures: Sequence[Image], ranks: Sequence[Image], floor: float) -> Image:
    """The median picture, less the objects that rest in one place for most of the time.

    Such an object differs from the darkest or the brightest value that its pixels ever have, and so does any passing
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
        outline = np.flatnonzero(patches > cv2.erode(patches, SQUARE))
        in_median, in_extreme = (
            np.bincount(labels.take(outline), edge_strength(picture).take(outline), count)
            for picture in (median, extreme)
        )
        # The object also differs from the ground round it, which mere texture does not.
        grown = cv2.dilate(patches, SQUARE, iterations=2)
        rim, inside = np.flatnonzero(grown > patches), np.flatnonzero(patches)
        rim_labels = cv2.dilate(labels.astype(np.float32), SQUARE, iterations=2).take(rim).astype(np.int64)
        ground = _means(rim_labels, median.take(rim), count)
        was, would_be = (_means(labels.take(inside), picture.take(inside), count) for picture in (median, extreme))
        resting = ((in_median > 1.5 * in_extreme) & (np.abs(would_be - ground) < np.abs(was - ground))).view(np.uint8)
        np.copyto(
            background, extreme, where=cv2.dilate(resting[labels.astype(np.intp)], SQUARE, iterations=2).view(np.bool_)
        )
    _clear_busy_places(background, pictures, ranks, floor)
    return background


def _clear_busy_places(background: Image, pictures: Sequence[Image], ranks: Sequence[Image], floor: float) -> None:
    """Mend the `background` where one object after another stands, as at a counter or a feeder.

    There it is a blend of them, which no picture shows. The empty place is the sight that keeps coming back.
    """
    busy = (ranks[3 * len(ranks) // 4] - ranks[len(ranks) // 4] > 2 * floor).view(np.uint8)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(cv2.erode(busy, SQUARE), SQUARE, iterations=8))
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


def noise_floor(ranks: Sequence[Image]) -> tuple[float, float]:
    """A pixel's usual standard deviation over time, from its quartiles; and the largest difference that it makes."""
    low, high = (ranks[rank].ravel()[::37] for rank in (len(ranks) // 4, 3 * len(ranks) // 4))
    gaps = np.sort(high - low)
    noise = max(float(gaps[len(gaps) // 4 : 3 * len(gaps) // 4 + 1].mean()) / 1.35, 1.0)
    return noise, min(max(8.0, 4.5 * noise), 254.0)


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
    return cast(Image, cv2.convertScaleAbs(edge_strength(background), alpha=0.3 / cell))


def _means(labels: NDArray[Any], values: Image, count: int) -> Floats:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, None, count), 1)


def edge_strength(picture: Image) -> Image:
    """The range of grey levels in each 3 x 3 neighbourhood."""
    return cast(Image, cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, SQUARE))
