"""Line fits at the ends of tracklets, over five spans of time, and the differences between two such ends."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.tracklets.candidates import Endpoints
from trackline.tracklets.lines import Window, fit_lines
from trackline.tracklets.table import Tracklets
from trackline.types import Float32s, Floats, Ints

X, LEFT, RIGHT, TOP, BOTTOM, OWN_X, OWN_Y = range(7)
"""The channels of a row that are positions, in pixels. OWN_X and OWN_Y are its centre less the common motion."""
WIDTH, HEIGHT, SIZE, RELATIVE_HEIGHT = range(7, 11)
"""The channels that are logarithms. RELATIVE_HEIGHT is the height over what perspective gives an average object."""
RANK, CROWDING, COVER, REPORTED, BELIEF = range(11, 16)
"""The channels that come from `RowStats`. With 16 in all, the fit runs in whole SIMD registers."""

LAST, SHORT, MIDDLE, LONG, WHOLE = range(5)
"""The spans: how much of the tracklet a fit uses. LAST is the end row alone, and WHOLE fits no slope."""

OFFSET, MISS, TURN = range(3)
"""Ways to compare two ends: as they stand, after moving at their mean velocity, and by their velocities."""

_FADES = ((0.1, 1.5), (0.4, 3.5), (1.5, 9.0), (6.0, 30.0))
"""The fade of each span after LAST: so many seconds, and at least so many frames."""


class EndFits(NamedTuple):
    """Straight lines fitted to the rows nearest each of E ends."""

    time: Floats
    level: Floats
    """(span, E, channel) value at the end."""
    slope: Floats
    """(span, E, channel) change per second, shrunk towards 0 where there are few rows."""
    scatter: Floats
    """(E, channel) root mean square distance from the line over the MIDDLE span."""
    support: Floats
    """(span, E) how little the slope was shrunk, from 0 to 1."""
    rows: Ints
    """(E,) how many rows the longest span holds."""
    farthest: Ints
    """(span, E) the last row that each span reaches."""
    size: Floats
    """(E,) the side of a square of the box's area."""


def fit_ends(
    channels: Floats, weights: Floats, time: Floats, rate: float, tracklets: Tracklets, at: Ints, direction: int
) -> EndFits:
    """Fit the rows up to (`direction` 1) or from (-1) each row of `at`.

    `channels` is (N, channel), and `weights` is (2, N): each row's weight in the short spans, and in the long ones.
    """
    level, slope = np.zeros((2, WHOLE + 1, len(at), channels.shape[1]))
    support, farthest = np.zeros(level.shape[:2]), np.tile(at, (WHOLE + 1, 1))
    level[LAST] = channels.take(at, 0)
    for span, (seconds, frames) in enumerate(_FADES, SHORT):
        fade = max(seconds, frames / rate)
        past, future = (fade, 0)[::direction]
        cutoff, ridge = (3.0, (0.1 * fade) ** 2) if span < WHOLE else (1.5, math.inf)
        window = Window(
            past, future, 2, cutoff, most_rows=10**6, stride=1 if span < LONG else 4 * (span - 2), ridge=ridge
        )
        lines = fit_lines(tracklets, time, channels, weights[int(span >= LONG)], at, window)
        level[span], slope[span], support[span], farthest[span] = (
            lines.level,
            lines.slope,
            lines.support,
            lines.farthest,
        )
        if span == MIDDLE:
            scatter = lines.scatter
    size = np.exp(level[SHORT, :, SIZE])
    return EndFits(time[at], level, slope, scatter, support, lines.rows, farthest, size)


def centre_of(values: Floats) -> Floats:
    """(E, 2) the box centre's x and y in (E, channel) levels or slopes."""
    return np.column_stack([values[:, X], (values[:, TOP] + values[:, BOTTOM]) / 2])


def endpoints(ends: EndFits) -> Endpoints:
    """The ends as the candidate search takes them."""
    last = ends.level[LAST]
    return Endpoints(ends.time, centre_of(last), centre_of(ends.slope[MIDDLE]), ends.size, last[:, HEIGHT])


@kernel
def compare_ends(tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, comparisons: Ints) -> Float32s:
    """(K, C) absolute differences between K pairs of ends, for C rows of (span, channel, way). Lengths are in sizes."""
    result = np.empty((len(earlier), len(comparisons)), np.float32)
    for pair in range(len(earlier)):
        a, b = earlier[pair], later[pair]
        gap, per_size = heads.time[b] - tails.time[a], 2.0 / (tails.size[a] + heads.size[b])
        for column in range(len(comparisons)):
            span, channel, way = comparisons[column, 0], comparisons[column, 1], comparisons[column, 2]
            value = heads.level[span, b, channel] - tails.level[span, a, channel]
            before, after = tails.slope[span, a, channel], heads.slope[span, b, channel]
            if way == MISS:
                value -= gap * (before + after) / max(tails.support[span, a] + heads.support[span, b], 1.0)
            elif way == TURN:
                value = before * heads.support[span, b] - after * tails.support[span, a]
            result[pair, column] = abs(value) * (per_size if channel < WIDTH else 1.0)
    return result
