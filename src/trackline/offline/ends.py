"""The state of an object at the end of a piece of track, and how two such ends differ."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.types import Float32s, Floats, Ints

X, LEFT, RIGHT, TOP, BOTTOM, WIDTH, HEIGHT, STATURE, RANK, CROWDING, COVER, REPORTED = range(12)
"""The channels that describe a row. WIDTH, HEIGHT and STATURE are logarithms."""

LAST, SHORT, MIDDLE, LONG, WHOLE = range(5)
"""How much of the piece an estimate draws on."""

OFFSET, MISS, TURN = range(3)
"""Ways to compare two ends: as they stand, after moving at their mean velocity, and by their velocities."""

_CHANNELS, _SPANS = 12, 5
_DENSE_ROWS, _STRIDE = 12, 4
_SECONDS = (0.0, 0.1, 0.4, 1.5, 6.0)
_FRAMES = (0.01, 1.5, 3.5, 9.0, 30.0)


class Ends(NamedTuple):
    """Straight lines fitted to the rows nearest each of E ends."""

    time: Floats
    level: Floats
    """(E, span, channel) value at the end."""
    slope: Floats
    """(E, span, channel) change per second, shrunk towards 0 where there are few rows."""
    support: Floats
    """(E, span) how little the slope was shrunk, from 0 to 1."""
    rows: Floats
    """How many rows the longest span holds."""
    farthest: Ints
    """(E, span) the last row that each span reaches."""
    size: Floats


def describe_ends(channels: Floats, time: Floats, rate: float, neighbour: Ints, ends: Ints) -> Ends:
    """Fit the rows reached from each row of `ends` by following `neighbour` until it is -1."""
    spans = np.maximum(_SECONDS, np.divide(_FRAMES, rate))
    level, slope, support, rows, farthest = _fit_lines(channels, time, neighbour, ends, spans)
    size = np.exp(level[:, SHORT, WIDTH] / 2 + level[:, SHORT, HEIGHT] / 2)
    return Ends(time[ends], level, slope, support, rows, farthest, size)


@kernel
def _fit_lines(
    channels: Floats, time: Floats, neighbour: Ints, ends: Ints, spans: Floats
) -> tuple[Floats, Floats, Floats, Floats, Ints]:
    level, slope = np.zeros((len(ends), _SPANS, _CHANNELS)), np.zeros((len(ends), _SPANS, _CHANNELS))
    support, rows = np.zeros((len(ends), _SPANS)), np.zeros(len(ends))
    farthest = np.zeros((len(ends), _SPANS), np.int64)
    for end in range(len(ends)):
        for span in range(_SPANS):
            row, total, first, second, count = ends[end], 0.0, 0.0, 0.0, 0
            while row >= 0:
                t = time[row] - time[ends[end]]
                if abs(t) > spans[span] * (3.0 if span < WHOLE else 1.5) and (count > 1 or span == LAST):
                    break
                count, farthest[end, span] = count + 1, row
                sampled = span >= LONG and count > _DENSE_ROWS
                if sampled and count % _STRIDE:
                    row = neighbour[row]
                    continue
                weight = (0.25 + 0.75 * channels[row, REPORTED]) * (_STRIDE if sampled else 1)
                crowding = channels[row, CROWDING] if span >= LONG else 0.0  # look at the object before the encounter
                weight /= (1.0 + (t / spans[span]) ** 2) ** 2 * (1.0 + 25.0 * crowding**2)
                total, first, second = total + weight, first + weight * t, second + weight * t * t
                for channel in range(_CHANNELS):
                    level[end, span, channel] += weight * channels[row, channel]
                    slope[end, span, channel] += weight * t * channels[row, channel]
                row = neighbour[row]
            middle = first / total
            spread = second / total - middle * middle
            ridge = (0.1 * spans[span]) ** 2 if span < WHOLE else math.inf
            support[end, span], rows[end] = spread / (spread + ridge), count
            for channel in range(_CHANNELS):
                mean = level[end, span, channel] / total
                slope[end, span, channel] = (slope[end, span, channel] / total - middle * mean) / (spread + ridge)
                level[end, span, channel] = mean - slope[end, span, channel] * middle
    return level, slope, support, rows, farthest


@kernel
def compare_ends(tails: Ends, heads: Ends, earlier: Ints, later: Ints, comparisons: Ints) -> Float32s:
    """(K, C) absolute differences between K pairs of ends, for C rows of (span, channel, way). Lengths are in sizes."""
    result = np.empty((len(earlier), len(comparisons)), np.float32)
    for pair in range(len(earlier)):
        a, b = earlier[pair], later[pair]
        gap, per_size = heads.time[b] - tails.time[a], 2.0 / (tails.size[a] + heads.size[b])
        for column in range(len(comparisons)):
            span, channel, way = comparisons[column, 0], comparisons[column, 1], comparisons[column, 2]
            value = heads.level[b, span, channel] - tails.level[a, span, channel]
            before, after = tails.slope[a, span, channel], heads.slope[b, span, channel]
            if way == MISS:
                value -= gap * (before + after) / max(tails.support[a, span] + heads.support[b, span], 1.0)
            elif way == TURN:
                value = before * heads.support[b, span] - after * tails.support[a, span]
            result[pair, column] = abs(value) * (per_size if channel <= BOTTOM else 1.0)
    return result
