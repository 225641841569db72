"""Gating and assignment for whole tables, from Python."""

import math

import numpy as np

from trackline.core.assignment import NODE, PAIR, assign
from trackline.core.compiler.jit import lean_kernel
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.geometry import area, box_at, intersection, iou
from trackline.types import Bools, Floats, Ints, Records

TOUCH, OVERLAP, COVER, NEARNESS = range(4)
"""Measures of similarity. TOUCH: IoU, and pairs where it is 0 are kept. OVERLAP: IoU. COVER: the share of the second
box that is inside the first. NEARNESS: 1 at the first box's centre, falling to 0 at its side."""


def overlapping_pairs(frame_a: Ints, a: Floats, frame_b: Ints, b: Floats) -> Records:
    """Every `row` of `a` and `column` of `b` that touch in the same frame, with their IoU as `gain`.

    Both sets must be sorted by frame. The pairs come by rising row.
    """
    spans, space = frame_spans(frame_a, frame_b)
    a, b, room = np.array(a, np.float64, order="C"), np.array(b, np.float64, order="C"), 4 * len(a) + 1
    while True:
        pairs = np.empty(room, PAIR)
        finished, count = list_frames(a, b, spans, TOUCH, pairs, space)
        if finished == len(spans):
            return pairs[:count]
        room = 4 * max(room, count)


def frame_spans(frame_a: Ints, frame_b: Ints) -> tuple[Ints, Ints]:
    """For each frame of the first sorted set, where its rows start and stop in both; and working space for gating."""
    changes = np.ones(len(frame_a) + 1, np.bool_)
    changes[1:-1] = frame_a[1:] != frame_a[:-1]
    edges = changes.nonzero()[0]
    spans, frames = np.empty((len(edges) - 1, 4), np.int64), frame_a[edges[:-1]]
    spans[:, 0], spans[:, 1] = edges[:-1], edges[1:]
    spans[:, 2], spans[:, 3] = frame_b.searchsorted(frames), frame_b.searchsorted(frames, "right")
    return spans, np.empty(SPACE_PER_ITEM * ((spans[:, 3] - spans[:, 2]).max(initial=0) + 1), np.int64)


def best_pairs(pairs: Records) -> Records:
    """The records that `best_matches` picks."""
    chosen: Records = pairs[best_matches(pairs["row"], pairs["column"], pairs["gain"])]
    return chosen


def as_problem(rows: Ints, columns: Ints, gain: Floats) -> tuple[Records, Records]:
    """The pairs and working space that `assign` takes. Each row's pairs must be adjacent."""
    pairs = np.empty(len(rows), PAIR)
    pairs["row"], pairs["gain"] = rows - (rows.min() if len(rows) else 0), gain
    pairs["column"] = columns - (columns.min() if len(columns) else 0)
    return pairs, np.empty(max(pairs["row"].max(initial=0), pairs["column"].max(initial=0)) + 1, NODE)


def best_matches(rows: Ints, columns: Ints, gain: Floats) -> Bools:
    """Which pairs make up the one-to-one matching with the largest total gain."""
    pairs, nodes = as_problem(rows, columns, gain)
    assign(pairs, len(pairs), nodes)
    return pairs["chosen"].copy()


@lean_kernel
def list_frames(a: Floats, b: Floats, spans: Ints, measure: int, pairs: Records, space: Ints) -> tuple[int, int]:
    """Fill `pairs` with as many frames as fit. Returns their number, and that of the pairs (needed, if none fits)."""
    count = 0
    for frame in range(len(spans)):
        a_start, b_start, begin = spans[frame, 0], spans[frame, 2], count
        touching = find_overlaps(a[a_start : spans[frame, 1]], b[b_start : spans[frame, 3]], pairs[begin:], space)
        if begin + touching >= len(pairs):
            return frame, count if frame else touching
        for k in range(begin, begin + touching):
            row, column = a_start + pairs[k].row, b_start + pairs[k].column
            first, second = box_at(a, row), box_at(b, column)
            if measure <= OVERLAP:
                similarity = iou(first, second)
            elif measure == COVER:
                similarity = intersection(first, second) / area(second)
            else:
                x, y = first[0] + first[2] - 2 * second[0], first[1] + first[3] - 2 * second[1]
                similarity = 1.0 - math.sqrt(x * x + y * y) / (first[2] - first[0])
            pair = pairs[count]
            pair.row, pair.column, pair.gain = row, column, similarity
            count += similarity > 0.0 or measure == TOUCH
    return len(spans), count
