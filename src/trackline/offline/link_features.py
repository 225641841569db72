"""The link network's inputs for a pair of tracklets.

Each difference between their ends is divided by the same difference inside this sequence's own tracks, over the same
time. That is how one network serves dancers, cars and insects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from trackline.boxes import sizes
from trackline.core.compiler.dense import copy_into, log, store
from trackline.core.compiler.jit import lean_kernel
from trackline.core.geometry import box_at
from trackline.offline import endpoints as e
from trackline.offline.endpoints import EndFits, Pairs, compare_ends, endpoints, fit_ends
from trackline.offline.normalise import RowStats
from trackline.offline.scene import SceneStats
from trackline.offline.ways import describe_ways, index_boxes
from trackline.tracklets import Tracklets
from trackline.tracklets.candidates import nearby
from trackline.types import Bools, Float32s, Floats, Ints

_PLACE, _SHAPE, _OWN = (e.X, e.TOP, e.BOTTOM), (e.WIDTH, e.HEIGHT), (e.OWN_X, e.OWN_Y)
_COMPARISONS = np.array(
    [
        *product([e.MIDDLE], _PLACE, [e.MISS, e.OFFSET]),
        *product([e.LAST], _PLACE + _SHAPE, [e.OFFSET]),
        *product([e.SHORT, e.LONG], _PLACE, [e.MISS]),
        *product([e.SHORT, e.MIDDLE, e.LONG], _PLACE, [e.TURN]),
        *product([e.SHORT, e.MIDDLE, e.LONG, e.WHOLE], _SHAPE, [e.OFFSET]),
        *product([e.LONG, e.WHOLE], [e.X, e.BOTTOM, e.RELATIVE_HEIGHT], [e.OFFSET]),
        *product([e.SHORT], [e.RANK], [e.OFFSET]),
        *product([e.LAST, e.MIDDLE], [e.RANK, e.COVER], [e.OFFSET]),
        *product([e.LAST], [e.LEFT, e.RIGHT], [e.OFFSET]),
        *product([e.SHORT, e.MIDDLE], [e.LEFT, e.RIGHT], [e.MISS]),
        *product([e.LAST, e.WHOLE], _OWN, [e.OFFSET]),
        *product([e.SHORT, e.MIDDLE, e.LONG], _OWN, [e.MISS]),
        *product([e.MIDDLE], _OWN, [e.TURN]),
        *product([e.MIDDLE], _SHAPE, [e.MISS]),
        *product([e.WHOLE], [e.RANK], [e.OFFSET]),
        *product([e.SHORT, e.WHOLE], [e.SIZE], [e.OFFSET]),
    ]
)
_COLUMN = {tuple(comparison): column for column, comparison in enumerate(_COMPARISONS.tolist())}
_MISSED, _MOVED, _STEPPED, _RESIZED, _OWN_MISSED, _STATURE = (
    [_COLUMN[span, channel, way] for channel in channels]
    for span, channels, way in (
        (e.MIDDLE, (e.X, e.BOTTOM), e.MISS),
        (e.MIDDLE, (e.X, e.BOTTOM), e.OFFSET),
        (e.LAST, (e.X, e.BOTTOM), e.OFFSET),
        (e.LAST, _SHAPE, e.OFFSET),
        (e.MIDDLE, _OWN, e.MISS),
        (e.LONG, (e.RELATIVE_HEIGHT,), e.OFFSET),
    )
)
_LEFT, _RIGHT = (np.flatnonzero(_COMPARISONS[:, 1] == side) for side in (e.LEFT, e.RIGHT))
_SHOWN = [*sorted([*_MISSED, _MOVED[0], *_RESIZED]), *_OWN_MISSED, *_STATURE]
"""The usual differences that the network also sees for themselves."""

LINK_BLOCKS = (len(_COMPARISONS), len(_SHOWN), 45, 3, 30, 30)
"""The widths of the inputs' parts: differences, usual differences, the pair, the way between, the tail and the head."""

_LAGS = np.array([1, 2, 6, 20, 64, 200, 512])
"""The gaps, in frames, at which the usual differences are measured."""
_CURVE = np.unique(np.geomspace(1, _LAGS[-1], 19).round().astype(np.int64))
"""The gaps at which the candidate search is told the usual error."""
_SAMPLES = (40, 128)
"""From how many rows they are measured: one in 64, within these bounds."""
_PLACES = np.interp(np.log(np.maximum(np.arange(_LAGS[-1] + 1), 1)), np.log(_LAGS), np.arange(len(_LAGS)))
_BETWEEN_LAGS = np.maximum(1 - np.abs(_PLACES[:, None] - np.arange(len(_LAGS))), 0)
"""(frames + 1, lags) interpolates from `_LAGS` to every gap."""
_FEWEST = 8
_KEPT = 2
"""How many candidates each end proposes. More link no better."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The K candidate links of one round, sorted by tail."""

    tracklets: Tracklets
    tail: Ints
    head: Ints
    """The two rows that each link would join."""
    earlier: Ints
    later: Ints
    """The places of those rows among the round's tails and heads."""
    gap: Floats
    """Seconds."""
    original: Bools
    """Whether the tracker made the link itself."""
    describe: Callable[[slice], Float32s]
    """The network's (inputs, links) for some of the links."""


class LinkFeatures:
    """Finds and describes candidate links in one table, which is sorted by id and then frame.

    Parameters
    ----------
    ids
        (N,) the tracker's own ids.
    camera
        (moments, 2) how far the camera had shifted the picture by each of the frames that have rows.
    """

    def __init__(self, ids: Ints, stats: RowStats, camera: Floats) -> None:
        self.ids, self.stats, self._scene = ids, stats, SceneStats(ids, stats)
        self._channels = _channels(stats, camera)
        # The long spans discount crowded rows, so as to show the object as it was before an encounter.
        self._weights = (0.25 + 0.75 * stats.reported) / (1 + np.outer([0, 25], stats.crowding**2))
        self._shown = index_boxes(
            stats.frame[stats.reported], stats.box.compress(stats.reported, 0), self._scene.picture
        )
        self._same = np.append(ids[1:] == ids[:-1], False)
        logs = (_BETWEEN_LAGS @ np.log(self._usual_differences())).astype(np.float32)
        self._usual, self._usual_inputs = np.exp(logs), logs.take(_SHOWN, 1) / 2 + 1
        self._errors = np.minimum(np.hypot(*self._usual[:, _MISSED].T), np.hypot(*self._usual[:, _MOVED].T))

    def candidates(self, tracklets: Tracklets, horizon: float, left_out: Bools) -> Candidates:
        """The likeliest links of each end over at most `horizon` seconds. Rows that are `left_out` get none.

        The tracker's own links that are still open are always among them, however long, as rivals to the others.
        """
        free = (tracklets.previous < 0) & ~left_out
        last, first = tracklets.last[~left_out[tracklets.last]], np.flatnonzero(free)
        tails, heads = self._fit(tracklets, last, 1), self._fit(tracklets, first, -1)
        own = np.flatnonzero(self._same[last] & free.take(last + 1, mode="clip"))
        search = horizon, _CURVE / self.stats.rate, self._errors[_CURVE], _KEPT
        earlier, later = nearby(endpoints(tails), endpoints(heads), *search, (own, first.searchsorted(last[own] + 1)))
        rows, gap = np.array([last[earlier], first[later]]), heads.time[later] - tails.time[earlier]
        frames = np.minimum(np.maximum(np.rint(gap * self.stats.rate), 1), _LAGS[-1]).astype(np.int64)
        differences = compare_ends(tails, heads, earlier, later, _COMPARISONS)
        pairs = Pairs(earlier, later, frames, self._errors[frames], differences.take(_MISSED + _STEPPED, 1))
        columns = self._pair_inputs(tails, heads, pairs, rows, horizon)
        sides = self._end_inputs(tails, last, 1), self._end_inputs(heads, first, -1)

        def describe(part: slice) -> Float32s:
            some, row = (earlier[part], later[part], frames[part]), np.empty(sum(LINK_BLOCKS), np.float32)
            inputs = np.empty((len(row), len(some[0])), np.float32)
            _assemble(differences[part], self._usual, (self._usual_inputs, columns[part], *sides), some, row, inputs)
            return inputs

        original = self._same[rows[0]] & (rows[1] - rows[0] == 1)
        return Candidates(tracklets, rows[0], rows[1], earlier, later, gap, original, describe)

    def _fit(self, tracklets: Tracklets, rows: Ints, direction: int) -> EndFits:
        return fit_ends(self._channels, self._weights, self.stats.time, self.stats.rate, tracklets, rows, direction)

    def _end_inputs(self, ends: EndFits, rows: Ints, direction: int) -> Float32s:
        """The features of each tracklet end by itself. `direction` is 1 for tails and -1 for heads."""
        inputs = np.empty((len(rows), LINK_BLOCKS[-1]), np.float32)
        e.describe_ends(ends, self.stats.box, self._scene.picture, self._scene.log_size, direction, inputs)
        self._scene.describe_ends(rows, direction, inputs[:, e.END_INPUTS :])
        return inputs

    def _pair_inputs(self, tails: EndFits, heads: EndFits, pairs: Pairs, rows: Ints, horizon: float) -> Float32s:
        """The features of each link by itself, of its rivals, of the scene and of the way between its (2, K) rows."""
        inputs, scene = np.empty((rows.shape[1], sum(LINK_BLOCKS[2:4])), np.float32), self._scene
        e.describe_pairs(tails, heads, pairs, self.stats.box, self.ids, float(horizon), scene.lifetime, inputs)
        cost = inputs[:, e.MISSES] @ np.full(3, 1 / 3) + np.log(pairs.error)
        ends, place = np.array([pairs.earlier, len(tails.time) + pairs.later]), e.PAIR_INPUTS
        inputs[:, place : place + 4] = _rivalry(ends.ravel(), np.append(cost, cost)).reshape(2, 2, -1).T.reshape(-1, 4)
        inputs[:, place + 4], inputs[:, place + 5] = scene.across(rows)
        inputs[:, place + 6 : -3] = scene.overall
        describe_ways(rows, self.stats.frame, self.stats.box, self._shown, inputs)
        return inputs

    def _usual_differences(self) -> Floats:
        """(lags, comparisons) the upper quartile of each difference between two moments of one track."""
        same = self._same[:-1]
        tracks, rows = Tracklets.of_steps(same), np.flatnonzero(self.stats.reported)
        count = min(int(np.clip(len(rows) // 64, *_SAMPLES)), len(rows))
        rows = rows[np.linspace(0, len(rows) - 1, count).astype(np.int64)]
        place = np.append(0, np.cumsum(np.where(same, np.diff(self.stats.frame), 4 * _LAGS[-1])))
        partners = np.minimum(np.searchsorted(place, place[rows] + _LAGS[:, None]), len(place) - 1)
        found = np.abs(place[partners] - place[rows] - _LAGS[:, None]) <= _LAGS[:, None] // 2
        found[16 * self.stats.rate < _LAGS] = False
        lag_of, sample = np.nonzero(found)
        ends = self._fit(tracks, rows, 1), self._fit(tracks, partners[found], -1)
        differences = compare_ends(*ends, sample.copy(), np.arange(len(sample)), _COMPARISONS)
        _, channel, way = _COMPARISONS.T
        drifts = (channel < e.WIDTH) & (way != e.TURN)
        usual, last = [], np.full(len(_COMPARISONS), 0.05)
        for index, (lag, doublings) in enumerate(zip(_LAGS, np.diff(np.log2(_LAGS), prepend=-1))):
            if len(part := differences[lag_of == index]) >= _FEWEST:
                last = np.maximum(np.sort(part, axis=0)[3 * len(part) // 4], last * (lag > 1))
            else:
                last = last * np.where(drifts, 2.0, 1.1) ** doublings
            usual.append(last + 0.01 + 0.02 * drifts * lag / self.stats.rate)
        return np.array(usual)


def _channels(stats: RowStats, camera: Floats) -> Floats:
    """(N, channel) what the lines are fitted to. Positions are from the first box, so that single precision will do."""
    channels, origin = np.empty((len(stats.box), 16)), stats.box[0, :2]
    bottom = stats.box[:, 3] - camera[stats.moment, 1]
    perspective = _height_at(bottom, stats.box[:, 3] - stats.box[:, 1])
    shifts = camera + origin, stats.common_shift + origin
    rest = stats.rank, stats.crowding, stats.cover, stats.reported, stats.belief
    _fill_channels(stats.box, stats.moment, shifts, np.log(sizes(stats.box)), perspective, rest, channels)
    return channels


@lean_kernel
def _fill_channels(
    box: Floats,
    moment: Ints,
    shifts: tuple[Floats, Floats],
    log_size: Floats,
    perspective: Floats,
    rest: tuple[Floats, Floats, Floats, Bools, Floats],
    channels: Floats,
) -> None:
    for row in range(len(box)):
        (x1, y1, x2, y2), width, height = box_at(box, row), log_size[row, 0], log_size[row, 1]
        x, y, common = shifts[0][moment[row], 0], shifts[0][moment[row], 1], shifts[1][moment[row]]
        places = (x1 + x2) / 2 - x, x1 - x, x2 - x, y1 - y, y2 - y, (x1 + x2) / 2 - common[0], (y1 + y2) / 2 - common[1]
        shape = width, height, (width + height) / 2, height - perspective[row]
        store(channels[row], 0, places + shape + (rest[0][row], rest[1][row], rest[2][row], rest[3][row], rest[4][row]))


@lean_kernel
def _assemble(
    differences: Float32s,
    usual: Float32s,
    blocks: tuple[Float32s, ...],
    links: tuple[Ints, Ints, Ints],
    row: Float32s,
    inputs: Float32s,
) -> None:
    """Put each link's `LINK_BLOCKS` into a column of `inputs`. `links` holds their tails, heads and gaps in frames."""
    for k in range(len(differences)):
        at, own, scale = differences.shape[1], differences[k], usual[links[2][k]]
        for column in range(at):
            row[column] = log(np.float32(1.0) + own[column] / scale[column])
        for side in range(len(_LEFT)):  # which side is which must not matter
            left, right = row[_LEFT[side]], row[_RIGHT[side]]
            row[_LEFT[side]], row[_RIGHT[side]] = min(left, right), max(left, right)
        for block in range(4):
            values = blocks[block][(links[2][k], k, links[0][k], links[1][k])[block]]
            copy_into(values, row, at)
            at += len(values)
        for column in range(at):
            inputs[column, k] = row[column]


def _rivalry(end: Ints, cost: Floats) -> Floats:
    """For each link, its cost above the cheapest link from the same end, and the log count of links about as cheap."""
    least = np.full(end.max(initial=0) + 1, np.inf)
    np.minimum.at(least, end, cost)
    excess = cost - least[end]
    return np.array([np.minimum(excess, 3), np.log(np.bincount(end, np.exp(-2 * excess))[end])])


def _height_at(bottom: Floats, height: Floats) -> Floats:
    """The log height that perspective gives an average object with this bottom edge."""
    offset = bottom - bottom.mean()
    slope = (offset * height).sum() / (offset**2 + 1e-4 * height**2).sum()
    expected: Floats = np.log(np.maximum(height.mean() + slope * offset, 0.2 * height.mean()))
    return expected
