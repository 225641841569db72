"""Gating and assignment for whole tables, from Python."""

import numpy as np

from trackline.core.arrays import Floats, Ints, Records
from trackline.core.assignment import NODE, PAIR, assign
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.geometry import box_at, iou
from trackline.core.jit import lean_kernel


def overlapping_pairs(frame_a: Ints, a: Floats, frame_b: Ints, b: Floats) -> Records:
    """Every `row` of `a` and `column` of `b` that touch in the same frame, with their IoU as `gain`.

    Both sets must be sorted by frame. The pairs come by rising row.
    """
    frames = np.intersect1d(frame_a, frame_b)
    spans = np.column_stack(
        [np.searchsorted(f, frames, side) for f in (frame_a, frame_b) for side in ("left", "right")]
    )
    space = np.empty(SPACE_PER_ITEM * (np.max(spans[:, 3] - spans[:, 2], initial=0) + 1), np.int64)
    a, b, room = np.array(a, np.float64, order="C"), np.array(b, np.float64, order="C"), 4 * len(a) + 1
    while (count := _fill(spans, a, b, pairs := np.empty(room, PAIR), space)) >= room:
        room = count + 1
    return pairs[:count]


def best_pairs(pairs: Records) -> Records:
    """The one-to-one subset with the largest total gain. Each row's pairs must be adjacent."""
    pairs = pairs.copy()
    assign(pairs, len(pairs), np.empty(max(pairs["row"].max(initial=0), pairs["column"].max(initial=0)) + 1, NODE))
    chosen: Records = pairs[pairs["chosen"]]
    return chosen


@lean_kernel
def _fill(spans: Ints, a: Floats, b: Floats, pairs: Records, space: Ints) -> int:
    count = 0
    for span in spans:
        first = min(count, len(pairs) - 1)
        count += find_overlaps(a[span[0] : span[1]], b[span[2] : span[3]], pairs[first:], space)
        for k in range(first, count if count < len(pairs) else first):
            pair = pairs[k]
            pair.row, pair.column = pair.row + span[0], pair.column + span[2]
            pair.gain = iou(box_at(a, pair.row), box_at(b, pair.column))
    return count
