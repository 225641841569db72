"""The search for pairs of tracklets that are worth scoring: near in space and time, or next in time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import OVERLAP
from trackline.errors import InputError
from trackline.indexing import expand
from trackline.metrics.pairs import MAX_PAIRS_PER_FRAME, list_pairs
from trackline.types import Floats, Ints


class Endpoints(NamedTuple):
    """The state of T tracklets, all at their tails or all at their heads."""

    time: Floats
    """(T,) seconds."""
    centre: Floats
    """(T, 2) pixels."""
    velocity: Floats
    """(T, 2) pixels per second."""
    size: Floats
    """(T,) the side in pixels of a square of the box's area. It must be positive."""
    log_height: Floats
    """(T,)"""


_REACH = 4.0
"""A candidate lies within one size and this many usual errors of its predicted place."""


def nearby(
    tails: Endpoints, heads: Endpoints, horizon: float, lags: Floats, errors: Floats, kept: int = 4
) -> tuple[Ints, Ints]:
    """The `kept` likeliest heads for each tail, and the `kept` likeliest tails for each head.

    Distance is the least of three, in sizes: with the object at rest, at the tail's velocity and at the head's.

    Parameters
    ----------
    horizon
        The longest gap, in seconds.
    lags, errors
        How far from its predicted place, in sizes, an object usually is after each of these rising times in seconds.

    Returns
    -------
    (K,) indices into `tails`, sorted, and (K,) into `heads`.
    """
    before, after = (np.column_stack([*ends[1:], ends.time]) for ends in (tails, heads))
    error = np.interp(horizon, lags, errors)
    areas = [_area(states, seconds, error) for states, seconds in ((before, horizon), (after, -horizon))]
    blocks = [(ends.time // horizon).astype(np.int64) for ends in (tails, heads)]
    costs = np.full((len(before) + len(after), kept), np.inf)
    partners = np.full(costs.shape, -1)
    for ahead in (0, 1):
        for earlier, later, _ in overlaps(areas[0], blocks[0] + ahead, areas[1], blocks[1]):
            gap = heads.time[later] - tails.time[earlier]
            timely = (gap > 0) & (gap <= horizon)
            expected = np.interp(gap[timely], lags, errors)
            _keep_best(before, after, earlier[timely], later[timely], expected, costs, partners)
    end, place = np.nonzero(partners >= 0)
    partner, count = partners[end, place], len(before)
    keys = np.sort(np.where(end < count, end * len(after) + partner, partner * len(after) + end - count))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys // len(after), keys % len(after)


def next_in_time(ends: Ints, starts: Ints, count: int) -> tuple[Ints, Ints]:
    """Each of `ends` with the first `count` of `starts` that are later, wherever they are: indices into the two."""
    order = np.argsort(starts, kind="stable")
    begin = np.searchsorted(starts[order], ends, "right")
    earlier, step = expand(np.minimum(len(starts) - begin, count))
    return earlier, order[begin[earlier] + step]


def overlaps(
    queries: Floats, query_group: Ints, items: Floats, item_group: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield batches of (query, item, IoU) for the (N, 4) boxes, in any order, that overlap and share a group."""
    a, b = np.argsort(query_group, kind="stable"), np.argsort(item_group, kind="stable")
    try:
        for pairs in list_pairs(query_group[a], queries.take(a, 0), item_group[b], items.take(b, 0), OVERLAP):
            yield a[pairs.true], b[pairs.found], pairs.similarity
    except InputError as error:  # its message takes the group for a frame
        raise InputError(
            f"over {MAX_PAIRS_PER_FRAME:,} pairs of boxes or of tracks' ends lie on one another at one time, which is "
            "the offline pass's limit: apply non-maximum suppression to the detections"
        ) from error


def _area(states: Floats, seconds: float, error: float) -> Floats:
    here, there = states[:, :2], states[:, :2] + states[:, 2:4] * seconds
    margin = states[:, 4:5] * (0.5 + _REACH * error) / 2
    return np.hstack([np.minimum(here, there) - margin, np.maximum(here, there) + margin])


@lean_kernel
def _keep_best(
    before: Floats, after: Floats, earlier: Ints, later: Ints, expected: Floats, costs: Floats, partners: Ints
) -> None:
    """Enter each pair in the sorted short lists of its tail and, after all the tails' lists, of its head."""
    for pair in range(len(earlier)):
        a, b = before[earlier[pair]], after[later[pair]]
        gap, dx, dy = b[6] - a[6], b[0] - a[0], b[1] - a[1]
        square = min(
            dx * dx + dy * dy,
            (dx - gap * a[2]) ** 2 + (dy - gap * a[3]) ** 2,
            (dx - gap * b[2]) ** 2 + (dy - gap * b[3]) ** 2,
        )
        distance = np.sqrt(square / (a[4] * b[4]) + (a[5] - b[5]) ** 2)
        if distance > 1.0 + _REACH * expected[pair]:
            continue
        cost = distance + expected[pair] + 0.1 * gap
        for end, partner in ((earlier[pair], later[pair]), (len(before) + later[pair], earlier[pair])):
            place = costs.shape[1]
            while place and costs[end, place - 1] > cost:
                if place < costs.shape[1]:
                    costs[end, place], partners[end, place] = costs[end, place - 1], partners[end, place - 1]
                place -= 1
            if place < costs.shape[1]:
                costs[end, place], partners[end, place] = cost, partner
