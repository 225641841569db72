"""Acts on the row network's outputs: which rows stay, and where their boxes go."""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.indexing import quantile
from trackline.offline.row_features import FilledTracks
from trackline.types import Bools, Float32s, Floats, Ints


class _Limits(NamedTuple):
    """In units of merit: a row's expected IoU with its object, as a share of this sequence's median."""

    end: float = 0.65
    """From this a row at the end of a track is worth keeping."""
    reported: float = 0.53
    """The same for a row that the tracker reported, unless its track is a flash of one or two."""
    track: float = 0.9
    """A track needs this much merit above those, summed over its rows."""
    gap: float = 0.5
    """From this mean a gap is worth filling."""
    steady: float = 2.0
    """A track with this many seconds of reported rows is measured against its own mean, if that is lower."""


_LIMITS = _Limits()


def changed_boxes(rows: FilledTracks, change: Float32s) -> Floats:
    """(N, 4) the boxes after a (4, N) change to x, y, width and height, in sizes. Points stay points."""
    box = rows.tracks.box.copy()
    for axis, size in enumerate(rows.size):
        low, high, shift = box[:, axis], box[:, axis + 2], change[axis] * size
        growth = 0 if rows.tracks.points else np.maximum(change[axis + 2] * size, -0.7 * (high - low)) / 2
        low += shift - growth
        high += shift + growth
    return box


def real_stretches(rows: FilledTracks, merit: Floats) -> Bools:
    """The rows in the run of each track that is most surely real, if any is. It begins and ends with a detection.

    Only one second of reported rows can go at either end: whether a longer track is false is for the user to decide.
    """
    ids, detected, reported = rows.tracks.id, ~rows.filled, rows.scores[2] > 0
    counts = np.bincount(ids, reported)
    gain = merit - np.where(reported & (counts[ids] > 2), _LIMITS.reported, _LIMITS.end)
    confident = reported & (rows.scores[1] >= 0.49)  # from the median score up: a ball's boxes are poor, but real
    gain[confident] = np.maximum(gain[confident], _LIMITS.track / rows.rate)
    past = np.cumsum(reported) - (np.cumsum(counts) - counts)[ids]
    inner = (past > round(rows.rate)) & (counts[ids] - past >= round(rows.rate))
    gain = np.where(inner, 10 * rows.rate, np.where(detected, gain, np.maximum(gain, 0)))
    _mark_best_stretches(ids, gain, detected, _LIMITS.track, keep := np.zeros(len(ids), np.bool_))
    return keep


def likely_gaps(rows: FilledTracks, merit: Floats) -> Bools:
    """The detected rows, and the filled ones of each gap in which the object was probably where they say."""
    gap = np.cumsum(~rows.filled)
    keep: Bools = ~rows.filled | (np.bincount(gap, (merit - _LIMITS.gap) * rows.filled)[gap] > 0)
    return keep


def merit_of(rows: FilledTracks, expected: Floats) -> Floats:
    """Each row's expected IoU, as a share of what is usual here: small or noisy boxes are no less real."""
    ids, reported = rows.tracks.id, rows.scores[2]
    usual = quantile(expected[~rows.filled][:: 1 + len(expected) // 4000], 0.5)
    counts = np.bincount(ids, reported)
    own = np.minimum(np.bincount(ids, expected * reported) / np.maximum(counts, 1), usual)
    merit: Floats = expected / np.where(counts >= _LIMITS.steady * round(rows.rate), own, usual)[ids]
    return merit


@lean_kernel
def _mark_best_stretches(ids: Ints, gain: Floats, detected: Bools, least: float, keep: Bools) -> None:
    """Kadane's scan for each id's run with the largest total gain, if that is over `least`."""
    start, total, best, first, last = 0, 0.0, least, 0, -1
    for row in range(len(ids)):
        if total <= 0.0 and detected[row]:
            start, total = row, 0.0
        if total > 0.0 or detected[row]:
            total += gain[row]
        if total > best and detected[row]:
            best, first, last = total, start, row
        if row + 1 == len(ids) or ids[row + 1] != ids[row]:
            for kept in range(first, last + 1):
                keep[kept] = True
            total, best, last = 0.0, least, -1
