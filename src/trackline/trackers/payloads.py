"""Keypoints, oriented boxes and masks: from a table's columns to the arrays that the loop reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel
from trackline.core.scene import MASK_SIDE, NO_PAYLOAD, Payload
from trackline.rle import Runs
from trackline.types import Floats, Ints

_MASKS_AT_ONCE = 5000  # parsing takes a hundred times the memory of the text


def payload_of(extra: Mapping[str, NDArray[Any]]) -> Payload:
    """The payload of columns that are named as in `Detections.extra`."""
    arrays = {name: np.require(extra[name], np.float64, ["C", "W"]) for name in ("keypoints", "obb") if name in extra}
    if "mask" in extra:
        arrays["masks"] = grids = np.zeros((len(extra["mask"]), MASK_SIDE, MASK_SIDE), np.uint8)
        for start in range(0, len(grids), _MASKS_AT_ONCE):
            part = slice(start, start + _MASKS_AT_ONCE)
            runs, heights = Runs.parse(extra["mask"][part]), np.maximum(extra["mask_size"][part, 0], 1).astype(np.int64)
            _shrink_masks(runs.start, runs.stop, runs.first, heights, runs.boxes(heights), grids[part])
    return NO_PAYLOAD._replace(**arrays) if arrays else NO_PAYLOAD


@lean_kernel
def _shrink_masks(start: Ints, stop: Ints, first: Ints, heights: Ints, boxes: Floats, grids: NDArray[np.uint8]) -> None:
    """Lay a grid over each mask's own box, and count how many of 2 x 2 points in each cell are inside the mask."""
    points = 2 * MASK_SIDE
    for mask in range(len(grids)):
        left, top, right, bottom = boxes[mask, 0], boxes[mask, 1], boxes[mask, 2], boxes[mask, 3]
        column_run, last = first[mask], first[mask + 1] - 1
        for across in range(points if column_run <= last else 0):
            column = int(left + (across + 0.5) * (right - left) / points) * heights[mask]
            while column_run < last and stop[column_run] <= column:
                column_run += 1
            run = column_run
            for down in range(points):
                pixel = column + int(top + (down + 0.5) * (bottom - top) / points)
                while run < last and stop[run] <= pixel:
                    run += 1
                grids[mask, down // 2, across // 2] += start[run] <= pixel < stop[run]
