"""How much of each box its neighbours cover. A covered box shows a mixture of looks."""

import numpy as np

from trackline.core.arrays import Floats, Ints, Records
from trackline.core.assignment import PAIR
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.geometry import area, box_at, intersection
from trackline.core.jit import lean_kernel


def covered_share(frame: Ints, box: Floats) -> Floats:
    """For each of the (N, 4) finite boxes, the largest share of it that one other box of its frame covers."""
    order = np.argsort(frame, kind="stable")
    bounds = np.append(np.flatnonzero(np.diff(frame[order], prepend=-1)), len(frame))
    space = np.empty(SPACE_PER_ITEM * (np.diff(bounds).max(initial=0) + 1), np.int64)
    boxes, shares, room = box[order], np.zeros(len(frame)), 1024
    while room:
        room = 2 * _measure(boxes, bounds, shares, np.empty(room, PAIR), space)
    shares[order] = shares.copy()
    return shares


@lean_kernel
def _measure(boxes: Floats, bounds: Ints, shares: Floats, pairs: Records, space: Ints) -> int:
    """Returns 0, or the number of pairs that did not fit."""
    for step in range(len(bounds) - 1):
        present, share = boxes[bounds[step] : bounds[step + 1]], shares[bounds[step] : bounds[step + 1]]
        count = find_overlaps(present, present, pairs, space)
        if count >= len(pairs):
            return count
        for k in range(count):
            row, column = pairs[k].row, pairs[k].column
            shared = intersection(box_at(present, row), box_at(present, column))
            if row != column and shared > 0.0:
                share[row] = max(share[row], shared / area(box_at(present, row)))
    return 0
