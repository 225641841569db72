"""The state of an object at the end of a tracklet, and how two such ends differ."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.tracklets.candidates import Endpoints
from trackline.tracklets.lines import Window, fit_lines
from trackline.tracklets.table import Tracklets
from trackline.types import Float32s, Floats, Ints

X, LEFT, RIGHT, TOP, BOTTOM, WIDTH, HEIGHT, RELATIVE_HEIGHT, RANK, CROWDING, COVER, REPORTED = range(12)
"""The channels that describe a row. WIDTH, HEIGHT and RELATIVE_HEIGHT are logarithms."""

LAST, SHORT, MIDDLE, LONG, WHOLE = range(5)
"""How much of the tracklet an estimate draws on."""

OFFSET, MISS, TURN = range(3)
"""Ways to compare two ends: as they stand, after moving at their mean velocity, and by their velocities."""

_STRIDE = 4
_SECONDS = (0.0, 0.1, 0.4, 1.5, 6.0)
_FRAMES = (0.01, 1.5, 3.5, 9.0, 30.0)


class EndFits(NamedTuple):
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


def fit_ends(
    channels: Floats, weights: Floats, time: Floats, rate: float, tracklets: Tracklets, at: Ints, direction: int
) -> EndFits:
    """Fit lines over each span to the tails (`direction` 1) or heads (-1) at these rows."""
    fits = []
    for span, fade in enumerate(np.maximum(_SECONDS, np.divide(_FRAMES, rate))):
        past, future = (fade * (span > LAST), 0)[::direction]
        ridge = (0.1 * fade) ** 2 if span < WHOLE else math.inf
        window = Window(past, future, 2, 3.0 if span < WHOLE else 1.5, 10**6, _STRIDE if span >= LONG else 1, ridge)
        fits.append(fit_lines(tracklets, time, channels, weights[int(span >= LONG)], at, window))
    level, slope, _, support, rows, farthest = (np.stack(part, axis=1) for part in zip(*fits))
    size = np.exp(level[:, SHORT, WIDTH] / 2 + level[:, SHORT, HEIGHT] / 2)
    return EndFits(time[at], level, slope, support, rows[:, WHOLE] * 1.0, farthest, size)


def endpoints(ends: EndFits) -> Endpoints:
    """The ends as the candidate search takes them."""
    level, slope = ends.level[:, LAST], ends.slope[:, MIDDLE]
    centre, velocity = (np.column_stack([part[:, X], (part[:, TOP] + part[:, BOTTOM]) / 2]) for part in (level, slope))
    return Endpoints(ends.time, centre, velocity, ends.size, level[:, HEIGHT])


@kernel
def compare_ends(tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, comparisons: Ints) -> Float32s:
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
