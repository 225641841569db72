"""The similar pairs of a true and a found box in one frame, listed in batches so that memory stays bounded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackline.core.arrays import Flags, Floats, Ints, Records
from trackline.core.assignment import NODE, PAIR, assign
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.geometry import area, box_at, intersection, iou
from trackline.core.jit import lean_kernel
from trackline.errors import InputError

OVERLAP, COVER, NEARNESS = range(3)
"""Similarities: IoU; the found box's share that is inside; 1 at the true box's centre, falling to 0 at its side."""

EPSILON = float(np.finfo(np.float64).eps)
MATCH = 0.5 - EPSILON
"""The least similarity of a match. TrackEval allows one machine epsilon."""

MAX_PAIRS_PER_FRAME = 2**23
_BATCH = 2**19


@dataclass(frozen=True)
class Pairs:
    """Pairs by rising true row, and so by frame."""

    true: Ints
    found: Ints
    similarity: Floats

    def take(self, keep: Flags) -> "Pairs":
        """The pairs picked by a mask."""
        picked = np.flatnonzero(keep)
        return Pairs(self.true[picked], self.found[picked], self.similarity[picked])


def list_pairs(
    true_frame: Ints, true_box: Floats, found_frame: Ints, found_box: Floats, measure: int
) -> Iterator[Pairs]:
    """Yield every pair with a positive similarity, whole frames at a time. Both sides are in frame order."""
    starts = np.flatnonzero(np.diff(true_frame, prepend=true_frame[:1] - 1))
    frames = true_frame[starts]
    first, stop = np.searchsorted(found_frame, frames), np.searchsorted(found_frame, frames, "right")
    spans = np.column_stack([starts, np.append(starts, len(true_frame))[1:], first, stop])
    space = np.empty(SPACE_PER_ITEM * ((stop - first).max(initial=0) + 1), np.int64)
    # Just counting the pairs of a vast pile would take minutes, so a part of each large frame is counted first.
    for place in np.flatnonzero((spans[:, 1] - starts) * (stop - first) > 64 * MAX_PAIRS_PER_FRAME):
        part = spans[place : place + 1].copy()
        part[0, 1] = starts[place] + 16 * MAX_PAIRS_PER_FRAME // (stop - first)[place]
        _within_limit(_list_frames(true_box, found_box, part, measure, np.empty(1, PAIR), space)[1], frames[place])
    room, done = _BATCH, 0
    while done < len(spans):
        pairs = np.empty(room + 1, PAIR)
        finished, count = _list_frames(true_box, found_box, spans[done:], measure, pairs, space)
        if finished:
            done, pairs = done + finished, pairs[:count]
            yield Pairs(pairs["row"].astype(np.int64), pairs["column"].astype(np.int64), pairs["gain"].copy())
        else:
            room = _within_limit(count, frames[done])


def _within_limit(count: int, frame: int) -> int:
    if count > MAX_PAIRS_PER_FRAME:
        raise InputError(
            f"frame {frame} has over {MAX_PAIRS_PER_FRAME:,} overlapping pairs of boxes, which is the limit: "
            "check the frame column and the boxes' layout"
        )
    return count


def as_problem(rows: Ints, columns: Ints, gain: Floats) -> tuple[Records, Records]:
    """The pairs and working space that `assign` takes. `rows` must not fall."""
    pairs = np.empty(len(rows), PAIR)
    pairs["row"], pairs["gain"] = rows - rows[:1], gain
    pairs["column"] = columns - (columns.min() if len(columns) else 0)
    return pairs, np.empty(max(pairs["row"].max(initial=0), pairs["column"].max(initial=0)) + 1, NODE)


def best_matches(rows: Ints, columns: Ints, gain: Floats) -> Flags:
    """Which pairs make up the one-to-one matching with the largest total gain."""
    pairs, nodes = as_problem(rows, columns, gain)
    assign(pairs, len(pairs), nodes)
    return pairs["chosen"].copy()


@lean_kernel
def _list_frames(
    true_box: Floats, found_box: Floats, spans: Ints, measure: int, pairs: Records, space: Ints
) -> tuple[int, int]:
    """Fill `pairs` with as many frames as fit. Returns their number, and that of the pairs (needed, if none fits)."""
    count = 0
    for frame in range(len(spans)):
        true_start, found_start, begin = spans[frame, 0], spans[frame, 2], count
        touching = find_overlaps(
            true_box[true_start : spans[frame, 1]], found_box[found_start : spans[frame, 3]], pairs[begin:], space
        )
        if begin + touching >= len(pairs):
            return frame, count if frame else touching
        for k in range(begin, begin + touching):
            row, column = true_start + pairs[k].row, found_start + pairs[k].column
            true, found = box_at(true_box, row), box_at(found_box, column)
            if measure == OVERLAP:
                similarity = iou(true, found)
            elif measure == COVER:
                similarity = intersection(true, found) / area(found)
            else:
                x, y = true[0] + true[2] - 2 * found[0], true[1] + true[3] - 2 * found[1]
                similarity = 1.0 - math.sqrt(x * x + y * y) / (true[2] - true[0])
            pair = pairs[count]
            pair.row, pair.column, pair.gain = row, column, similarity
            count += similarity > 0.0
    return len(spans), count
