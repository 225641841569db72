"""Paint masks on a picture. Every pixel that a rectangle touches is replaced."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import clip, whole_pixels
from trackline.io.video import Frame
from trackline.types import Floats

import cv2  # isort: skip  (after io.video, which says how to install it)

Plane = NDArray[Any]

_MOSAIC_CELLS, _BLUR_CELLS = 6, 5
"""Along a mask's longer side, whatever its size."""
_LEAST_CELL = 4
"""Pixels."""
_FEATHER = 0.12


def paint(image: Plane, boxes: Floats, style: str = "solid") -> None:
    """Hide (N, 4) x1, y1, x2, y2 rectangles of an image or one of its planes, in place."""
    height, width = image.shape[:2]
    whole = clip(whole_pixels(boxes), (width, height)).astype(int)
    for x1, y1, x2, y2 in whole.tolist():
        if x2 > x1 and y2 > y1:
            STYLES[style](image, x1, y1, x2, y2)


def paint_frame(frame: Frame, boxes: Floats, style: str) -> None:
    """Hide upright rectangles on a video frame's own planes, so that the rest of it is not converted."""
    luma, *chroma = frame.planes()
    halved = whole_pixels(frame.stored_boxes(boxes) / 2)
    paint(luma, 2 * halved, style)
    for plane in chroma:
        paint(plane, halved, style)


def _solid(image: Plane, x1: int, y1: int, x2: int, y2: int) -> None:
    image[y1:y2, x1:x2] = 128 if image.dtype == np.uint8 else 512


def _mosaic(image: Plane, x1: int, y1: int, x2: int, y2: int) -> None:
    patch = image[y1:y2, x1:x2]
    patch[...] = _coarse(patch, _MOSAIC_CELLS, cv2.INTER_NEAREST)


def _blur(image: Plane, x1: int, y1: int, x2: int, y2: int) -> None:
    """Full strength over the rectangle, fading out beyond it."""
    feather = int(_FEATHER * min(x2 - x1, y2 - y1)) + 1
    left, top = max(x1 - feather, 0), max(y1 - feather, 0)
    patch = image[top : y2 + feather, left : x2 + feather]
    rows, columns = (
        np.interp(np.arange(start, start + length), (low - feather - 1, low, high - 1, high + feather), (0, 1, 1, 0))
        for start, length, low, high in ((top, len(patch), y1, y2), (left, patch.shape[1], x1, x2))
    )
    share = np.outer(rows, columns).astype(np.float32).reshape(patch.shape[:2] + (1,) * (patch.ndim - 2))
    patch[...] = share * _coarse(patch, _BLUR_CELLS, cv2.INTER_CUBIC) + (1 - share) * patch + 0.5


def _coarse(patch: Plane, cells: int, interpolation: int) -> Plane:
    """The patch made again from the means of a few cells."""
    height, width = patch.shape[:2]
    cell = max(max(width, height) / cells, _LEAST_CELL)
    means = cv2.resize(patch, (max(round(width / cell), 1), max(round(height / cell), 1)), interpolation=cv2.INTER_AREA)
    enlarged = cv2.resize(means, (width, height), interpolation=interpolation)
    return np.asarray(enlarged.clip(means.min(), means.max()).reshape(patch.shape))


STYLES: dict[str, Callable[[Plane, int, int, int, int], None]] = {"solid": _solid, "blur": _blur, "mosaic": _mosaic}
