"""The empty scene, from steadied pictures in which animals move, rest or fidget."""

from collections.abc import Sequence
from typing import Any, cast

import cv2
import numpy as np

from trackline.core.arrays import Flags, Image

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


def remove_resting(ranks: Sequence[Image], floor: float) -> Image:
    """The median picture, less the animals that rest in one place for most of the time.

    Such an animal differs from the darkest or the brightest value that its pixels ever have, and so does any passing
    one. Of two pictures that differ in a patch, the one with an edge along the patch's outline holds the object.
    """
    median = ranks[len(ranks) // 2]
    backdrop = median.copy()
    for extreme in (ranks[0], ranks[-1]):
        difference = cv2.absdiff(extreme, median)
        strong = difference[difference > floor]
        if not len(strong):
            continue
        level = max(floor, 0.3 * float(np.percentile(strong[:: len(strong) // 5000 + 1], 90)))
        patches = cast(Image, (difference > level).view(np.uint8))
        count, labels = cv2.connectedComponents(patches)
        outline = np.flatnonzero(patches > cv2.erode(patches, _SQUARE))
        in_median, in_extreme = (
            np.bincount(labels.take(outline), _edges(picture).take(outline), count) for picture in (median, extreme)
        )
        resting = (in_median > 1.5 * in_extreme).view(np.uint8).take(labels)
        np.copyto(backdrop, extreme, where=cv2.dilate(resting, _SQUARE, iterations=2).view(np.bool_))
    return backdrop


def remove_fidgeting(backdrop: Image, pictures: Sequence[Image], threshold: float, level: float, dark: bool) -> Image:
    """The backdrop, less the parts of animals that shift about but never uncover the ground beneath them.

    Such a part is a spot of the animals' grey `level` that has something stirring at its edge in nearly every picture.
    The ground is guessed from its surroundings.
    """
    flip: Any = (lambda picture: picture) if dark else cv2.bitwise_not
    backdrop, level = flip(backdrop), level if dark else 255 - level
    ground = _close(backdrop)
    spots = cv2.subtract(ground, backdrop) > threshold
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(spots.view(np.uint8))
    cleared = backdrop.copy()
    deep = np.bincount(labels[spots & (backdrop < level + 0.7 * threshold)], minlength=count)
    candidates = np.flatnonzero(
        (deep >= 4) & (deep > 0.2 * boxes[:, 4]) & (boxes[:, 2:4].max(axis=1) < max(spots.shape) / 3)
    )
    for spot in candidates[np.argsort(-deep[candidates])][:300]:
        x, y, width, height, _ = boxes[spot]
        window = np.s_[max(y - 3, 0) : y + height + 3, max(x - 3, 0) : x + width + 3]
        near = cv2.dilate((labels[window] == spot).view(np.uint8), _SQUARE, iterations=2).view(np.bool_)
        stirring = np.array([flip(picture[window])[near] for picture in pictures]) < backdrop[window][near] - threshold
        if np.mean(stirring.sum(axis=1) >= max(2, 0.02 * boxes[spot, 4])) >= 0.8:
            rim = backdrop[window][near & ~spots[window]]
            cleared[window][near] = np.maximum(backdrop[window][near], np.percentile(rim, 70))
    return cast(Image, flip(cleared))


def find_restless(pictures: Sequence[Image], backdrop: Image, threshold: float) -> Flags:
    """Where the scene itself keeps changing back and forth, like leaves or ripples."""
    flips, before = np.zeros_like(backdrop), None
    for picture in pictures:
        changed = cv2.absdiff(picture, backdrop) > threshold
        if before is not None:
            flips += changed ^ before
        before = changed
    often = flips > max(0.3 * len(pictures), 4)
    if not often.any():
        return often
    # A busy trail also has pixels that change often, but they are a small part of all that the traffic touches.
    count, labels = cv2.connectedComponents((flips > 0).view(np.uint8))
    touched, busy = (np.bincount(labels[where], minlength=count) for where in (flips > 0, often))
    return cast(Flags, (busy > 0.35 * touched).take(labels))


def edge_slack(backdrop: Image, cell: int) -> Image:
    """How much each pixel changes when the picture trembles by half a pixel of the video."""
    return cast(Image, cv2.convertScaleAbs(_edges(backdrop), alpha=0.3 / cell))


def _edges(picture: Image) -> Image:
    return cast(Image, cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _SQUARE))


def _close(picture: Image) -> Image:
    """The picture without its dark features narrower than a sixth of it."""
    factor = max(1, min(picture.shape) // 128)
    size = (picture.shape[1] // factor, picture.shape[0] // factor)
    small, side = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST), min(size) // 6 | 1
    closed = cv2.morphologyEx(cv2.medianBlur(small, 5), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    return cast(Image, cv2.resize(cv2.erode(closed, _SQUARE), picture.shape[::-1], interpolation=cv2.INTER_NEAREST))
