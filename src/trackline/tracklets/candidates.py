"""The search for pairs of tracklets that are worth scoring: near in space and time, or next in time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import OVERLAP
from trackline.errors import InputError
from trackline.indexing import expand
from trackline.metrics.pairs import MAX_PAIRS_PER_FRAME, list_pairs
from trackline.tracklets import sort_order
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
_MOST_COMPARED = 400
"""An end is compared with about this many others at most, the nearest in time, so that a pile costs linear time."""
_X, _Y, _VX, _VY, _SIZE, _LOG_HEIGHT, _TIME = range(7)
_BACKWARDS = [_VX, _VY, _TIME]


def nearby(
    tails: Endpoints,
    heads: Endpoints,
    horizon: float,
    lags: Floats,
    errors: Floats,
    kept: int = 4,
    also: tuple[Ints, Ints] | None = None,
) -> tuple[Ints, Ints]:
    """The `kept` likeliest heads for each tail, and the `kept` likeliest tails for each head.

    Distance is the least of three, in sizes: with the object at rest, at the tail's velocity and at the head's.

    Parameters
    ----------
    horizon
        The longest gap, in seconds.
    lags, errors
        How far from its predicted place, in sizes, an object usually is after each of two or more rising times.
    also
        Pairs to return in any case.

    Returns
    -------
    (K,) indices into `tails`, sorted, and (K,) into `heads`.
    """
    count = max(len(heads.time), 1)
    before, after = (np.column_stack([*ends[1:], ends.time]) for ends in (tails, heads))
    pairs = [_search(before, after, horizon, lags, errors, kept), *([also] if also else [])]
    before[:, _BACKWARDS] *= -1
    after[:, _BACKWARDS] *= -1
    pairs.append(_search(after, before, horizon, lags, errors, kept)[::-1])
    keys = np.sort(np.concatenate([[-1], *(tail * count + head for tail, head in pairs)]))
    return np.divmod(keys[1:][keys[1:] > keys[:-1]], count)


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
    a, b, among_themselves = sort_order(query_group), None, items is queries and item_group is query_group
    query_group, queries = query_group[a], queries.take(a, 0)
    if among_themselves:
        b, item_group, items = a, query_group, queries
    elif (item_group[1:] < item_group[:-1]).any():
        b = sort_order(item_group)
        item_group, items = item_group[b], items.take(b, 0)
    try:
        for pairs in list_pairs(query_group, queries, item_group, items, OVERLAP):
            yield a[pairs.true], pairs.found if b is None else b[pairs.found], pairs.similarity
    except InputError as error:  # its message takes the group for a frame
        raise InputError(
            f"over {MAX_PAIRS_PER_FRAME:,} pairs of boxes lie on one another at one time, which is "
            "the offline pass's limit: apply non-maximum suppression to the detections"
        ) from error


def _search(ends: Floats, others: Floats, horizon: float, lags: Floats, errors: Floats, kept: int) -> tuple[Ints, Ints]:
    """Pairs of each of the (T, 7) `ends` with its `kept` likeliest later `others`."""
    order = np.lexsort((others[:, _X], others[:, _TIME]))
    others = others.take(order, 0)
    times = np.concatenate([[-np.inf], others[:, _TIME], [np.inf]])
    starts = np.flatnonzero(times[1:] != times[:-1])
    moment = np.searchsorted(others[starts[:-1], _TIME], ends[:, _TIME], "right")
    costs, partners = np.full((len(ends), kept), np.inf), np.full((len(ends), kept), -1)
    _keep_best(ends, others, starts, moment, float(horizon), np.array([lags, errors], np.float64), costs, partners)
    end, place = np.nonzero(partners >= 0)
    return end, order[partners[end, place]]


@lean_kernel
def _keep_best(
    ends: Floats,
    others: Floats,
    starts: Ints,
    first: Ints,
    horizon: float,
    curve: Floats,
    costs: Floats,
    partners: Ints,
) -> None:
    """Fill each end's sorted short list, by cost = distance + usual error + gap / 10.

    `others` are sorted by time and then x, `starts` are where each of their times begins, and `first` is the first of
    those times after each end. `curve` holds the lags and the usual errors.
    """
    kept = costs.shape[1]
    for end in range(len(ends)):
        a, compared, lag = ends[end], 0, 0
        for moment in range(first[end], len(starts) - 1):
            gap = others[starts[moment], _TIME] - a[_TIME]
            while lag + 2 < curve.shape[1] and curve[0, lag + 1] < gap:
                lag += 1
            share = min(max((gap - curve[0, lag]) / (curve[0, lag + 1] - curve[0, lag]), 0.0), 1.0)
            error = curve[1, lag] + share * (curve[1, lag + 1] - curve[1, lag])
            reach = min(1.0 + _REACH * error, costs[end, kept - 1] - error - 0.1 * gap)
            if gap > horizon or reach <= 0.0 or compared > _MOST_COMPARED:
                break
            margin, moved = 1.5 * reach * a[_SIZE], gap * a[_VX]
            low, high = starts[moment], starts[moment + 1]
            while low < high:
                middle = (low + high) // 2
                if others[middle, _X] < a[_X] + min(moved, 0.0) - margin:
                    low = middle + 1
                else:
                    high = middle
            for other in range(low, starts[moment + 1]):
                b = others[other]
                dx, dy = b[_X] - a[_X], b[_Y] - a[_Y]
                if dx > max(moved, 0.0) + margin:
                    break
                square = min(
                    dx * dx + dy * dy,
                    (dx - gap * a[_VX]) ** 2 + (dy - gap * a[_VY]) ** 2,
                    (dx - gap * b[_VX]) ** 2 + (dy - gap * b[_VY]) ** 2,
                )
                square = square / (a[_SIZE] * b[_SIZE]) + (a[_LOG_HEIGHT] - b[_LOG_HEIGHT]) ** 2
                if square > reach * reach:
                    continue
                cost, place, compared = math.sqrt(square) + error + 0.1 * gap, kept, compared + 1
                while place and costs[end, place - 1] > cost:
                    if place < kept:
                        costs[end, place], partners[end, place] = costs[end, place - 1], partners[end, place - 1]
                    place -= 1
                if place < kept:
                    costs[end, place], partners[end, place] = cost, other
