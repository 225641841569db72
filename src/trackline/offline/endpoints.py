"""Line fits at the ends of tracklets, over five spans of time, and the link inputs that follow from them.

Stored weights depend on the order of those inputs.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import log, store
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.core.geometry import area, box_at, intersection
from trackline.tracklets import Tracklets
from trackline.tracklets.candidates import Endpoints
from trackline.tracklets.lines import Window, fit_windows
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

END_INPUTS, PAIR_INPUTS = 23, 30
MISSES = slice(19, 22)
"""The pair inputs that say how far the link is from the tail's course, from the head's, and from standing still."""

_FADES = ((0.1, 1.5), (0.4, 3.5), (1.5, 9.0), (6.0, 30.0))
"""The fade of each span after LAST: so many seconds, and at least so many frames."""


class EndFits(NamedTuple):
    """Straight lines fitted to the rows nearest each of E ends. The first six fields are `Lines`, by span."""

    level: Float32s
    slope: Float32s
    residual: Float32s
    support: Floats
    rows: Ints
    farthest: Ints
    time: Floats
    size: Floats
    """(E,) the side of a square of the box's area."""


class Pairs(NamedTuple):
    """K candidate links."""

    earlier: Ints
    later: Ints
    """Their places among the tails and the heads."""
    frames: Ints
    """The gap."""
    error: Float32s
    """How far from its predicted place an object usually is after that gap, in sizes."""
    plain: Float32s
    """(K, 4) x and y of the miss at constant velocity, and of the step, in sizes."""


def fit_ends(
    channels: Floats, weights: Floats, time: Floats, rate: float, tracklets: Tracklets, at: Ints, direction: int
) -> EndFits:
    """Fit the rows up to (`direction` 1) or from (-1) each row of `at`.

    `channels` is (N, channel), and `weights` is (2, N): each row's weight in the short spans, and in the long ones.
    """
    windows = [Window(0, 0, ridge=math.inf)]
    for span, (seconds, frames) in enumerate(_FADES, SHORT):
        fade = max(seconds, frames / rate)
        past, future = (fade, 0)[::direction]
        cutoff, ridge = (3.0, (0.1 * fade) ** 2) if span < WHOLE else (1.5, math.inf)
        windows.append(Window(past, future, 2, cutoff, 10**6, 1 if span < LONG else 4 * (span - 2), ridge))
    by_span = [weights[int(span >= LONG)] for span in range(len(windows))]
    lines = fit_windows(tracklets, time, channels, by_span, at, windows, np.float32)
    return EndFits._make([*lines, time[at], np.exp(lines.level[:, SHORT, SIZE], dtype=np.float64)])


def endpoints(ends: EndFits) -> Endpoints:
    """The ends as the candidate search takes them."""
    place = np.array([ends.level[:, LAST, : BOTTOM + 1], ends.slope[:, MIDDLE, : BOTTOM + 1]], np.float64)
    place[..., 1] = (place[..., TOP] + place[..., BOTTOM]) / 2
    return Endpoints(
        ends.time, place[0, :, :2], place[1, :, :2], ends.size, ends.level[:, LAST, HEIGHT].astype(np.float64)
    )


def compare_ends(tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, comparisons: Ints) -> Float32s:
    """(K, C) absolute differences between K pairs of ends, for C rows of (span, channel, way). Lengths are in sizes."""
    result, factors = np.empty((len(earlier), len(comparisons)), np.float32), np.zeros((WHOLE + 1, 3, 3), np.float32)
    factors[:, OFFSET, 0] = factors[:, MISS, 0] = 1
    _compare(tails, heads, earlier, later, comparisons.astype(np.uint8), factors, result)
    return result


@lean_kernel
def _compare(
    tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, comparisons: Ints, factors: Float32s, out: Float32s
) -> None:
    """Each way is a sum of the change of level and the two slopes, with the `factors` of its span."""
    for pair in range(len(earlier)):
        a, b = np.uint64(earlier[pair]), np.uint64(later[pair])
        gap, per_size = heads.time[b] - tails.time[a], np.float32(2.0 / (tails.size[a] + heads.size[b]))
        for span in range(WHOLE + 1):
            early, late = tails.support[a, span], heads.support[b, span]
            factors[span, MISS, 1] = factors[span, MISS, 2] = -gap / max(early + late, 1.0)
            factors[span, TURN, 1], factors[span, TURN, 2] = late, -early
        start, stop, before, after, row = tails.level[a], heads.level[b], tails.slope[a], heads.slope[b], out[pair]
        for column in range(len(comparisons)):
            span, channel, way = comparisons[column, 0], comparisons[column, 1], comparisons[column, 2]
            value = factors[span, way, 0] * (stop[span, channel] - start[span, channel])
            value += factors[span, way, 1] * before[span, channel] + factors[span, way, 2] * after[span, channel]
            row[column] = abs(value) * (per_size if channel < WIDTH else np.float32(1.0))


@lean_kernel
def describe_ends(ends: EndFits, box: Floats, picture: Floats, log_size: float, direction: int, out: Float32s) -> None:
    """Write each end's `END_INPUTS`: its speed, its way out of the picture, and how well and steadily it was seen."""
    for k in range(len(out)):
        level, variance, per_size = ends.level[k], ends.residual[k, MIDDLE], 1.0 / ends.size[k]
        last, short, middle, long, whole = level[LAST], level[SHORT], level[MIDDLE], level[LONG], level[WHOLE]
        velocity, quick = _centre(ends.slope[k, MIDDLE], per_size), _centre(ends.slope[k, SHORT], per_size)
        nearest, leaving = 2.0, -math.inf
        for side in range(4):
            room = abs(box[ends.farthest[k, LAST], side] - picture[side]) * per_size
            outward = velocity[side % 2] * direction * (1 if side > 1 else -1)
            nearest, leaving = min(nearest, room), max(leaving, outward / (1 + 4 * room))
        inputs = (
            math.log(ends.rows[k, WHOLE]) / 3,
            _log1p(_length(*velocity)),
            _log1p(4 * nearest),
            _tanh(leaving),
            last[RANK],
            long[RANK],
            last[CROWDING],
            middle[CROWDING],
            short[COVER],
            last[REPORTED],
            whole[REPORTED],
            _tanh(2.0 * (last[WIDTH] - whole[WIDTH] + last[HEIGHT] - whole[HEIGHT])),
            _log1p(30 * abs(short[X] - middle[X]) * per_size),
            _log1p(30 * abs(short[BOTTOM] - middle[BOTTOM]) * per_size),
            _tanh(3.0 * (last[WIDTH] - long[WIDTH])),
            _tanh(3.0 * (last[RANK] - middle[RANK])),
            _log1p(30 * math.sqrt(variance[X]) * per_size),
            _log1p(30 * math.sqrt(variance[BOTTOM]) * per_size),
            _log1p(15.0 * (math.sqrt(variance[WIDTH]) + math.sqrt(variance[HEIGHT]))),
            min(max(-math.log(per_size) - log_size, -2.0), 2.0),
            _log1p(_length(*quick)),
            _tanh(3.0 * (last[HEIGHT] - long[HEIGHT])),
            long[BELIEF],
        )
        store(out[k], 0, inputs)


@lean_kernel
def describe_pairs(
    tails: EndFits, heads: EndFits, pairs: Pairs, box: Floats, ids: Ints, horizon: float, lifetime: float, out: Float32s
) -> None:
    """Write each link's `PAIR_INPUTS`: the gap, the overlap, the tracker's opinion and the motion across the gap."""
    for k in range(len(out)):
        a, b, error, plain = pairs.earlier[k], pairs.later[k], pairs.error[k], pairs.plain[k]
        before, after, gap = tails.farthest[a], heads.farthest[b], heads.time[b] - tails.time[a]
        first, second = box_at(box, before[LAST]), box_at(box, after[LAST])
        common, one, other = intersection(first, second), area(first), area(second)
        at = store(out[k], 0, (math.log(gap) / 2, math.log(pairs.frames[k]) / 2, pairs.frames[k] == 1))
        out[k, at] = 4 * common / (one + other) - 1
        # Trackers often swap back by themselves, so their opinion of the rows far from the link counts too.
        for span in range(WHOLE + 1):
            out[k, at + 1 + span] = ids[before[span]] == ids[after[span]]
        tail, head, past, future = ids[before[LAST]], ids[after[LAST]], ids[before[LONG]], ids[after[LONG]]

        # The step, and the ways that the two ends would go in the gap, in usual errors.
        scale = 2.0 / (tails.size[a] + heads.size[b]) / error
        start, stop = _centre(tails.level[a, LAST], scale), _centre(heads.level[b, LAST], scale)
        x, y = stop[0] - start[0], stop[1] - start[1]
        px, py = _centre(tails.slope[a, SHORT], gap * scale)
        qx, qy = _centre(heads.slope[b, SHORT], gap * scale)
        ux, uy = _centre(tails.slope[a, MIDDLE], gap * scale)
        vx, vy = _centre(heads.slope[b, MIDDLE], gap * scale)
        mx, my = (ux + vx) / 2, (uy + vy) / 2
        per_way = 1 / (_length(mx, my) + 0.1)
        inputs = (
            (tail == head) & (after[LAST] - before[LAST] == 1),
            past == tail,
            future == head,
            (past == head) | (future == tail),
            _log1p(4 * _length(plain[0], plain[1])),
            _log1p(4 * _length(plain[2], plain[3])),
            math.log(horizon) / 2,
            lifetime / 2,
            _log1p(_length(x - px, y - py)),
            _log1p(_length(x - qx, y - qy)),
            _log1p(_length(x - ux, y - uy)),
            _log1p(_length(x - vx, y - vy)),
            _log1p(_length(x, y)),
            math.asinh(((x - mx) * mx + (y - my) * my) * per_way) / 2,
            _log1p(abs((y - my) * mx - (x - mx) * my) * per_way),
            _cosine(ux, uy, x, y),
            _cosine(vx, vy, x, y),
            _cosine(px, py, qx, qy),
            _log1p(_length(x, y) * error / gap) / 2,
            common / min(one, other),
            (other * other - one * one) / (other * other + one * one),
        )
        store(out[k], at + WHOLE + 2, inputs)


@routine
def _centre(values: Float32s, scale: float) -> tuple[float, float]:
    """The box centre's x and y in one level or slope, times `scale`."""
    return values[X] * scale, (values[TOP] + values[BOTTOM]) / 2 * scale


@routine
def _length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@routine
def _cosine(ax: float, ay: float, bx: float, by: float) -> float:
    """Of the angle between two vectors, shrunk towards 0 where they are short."""
    return (ax * bx + ay * by) / (_length(ax, ay) * _length(bx, by) + 0.1)


@routine
def _log1p(x: float) -> float:
    """Quicker than the C library's, as is `_tanh`, and exact enough."""
    return 1.0 * log(np.float32(1.0 + x))  # type: ignore[return-value]


@routine
def _tanh(x: float) -> float:
    return 1.0 - 2.0 / (1.0 + math.exp(2.0 * x))
