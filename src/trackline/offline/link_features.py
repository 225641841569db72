"""The link network's inputs for a pair of tracklets.

Each difference between their ends is divided by the same difference inside this sequence's own tracks, over the same
time. That is how one network serves dancers, cars and insects.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import areas, share_inside, shared_areas
from trackline.offline import endpoints as e
from trackline.offline.endpoints import EndFits, centre_of, compare_ends, endpoints, fit_ends
from trackline.offline.normalise import RowStats
from trackline.offline.scene import SceneStats
from trackline.tracklets.candidates import nearby, overlaps
from trackline.tracklets.table import Tracklets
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
_SAMPLES = (64, 256)
"""From how many rows they are measured: one in 40, within these bounds."""
_FEWEST = 8
_STOPS = np.array([[0.25], [0.5], [0.75]])


class LinkFeatures:
    """Finds and describes candidate links in one table, which is sorted by id and then frame.

    Parameters
    ----------
    ids
        (N,) the tracker's own ids.
    camera
        (N, 2) how far the camera had shifted the picture by each row's frame.
    """

    def __init__(self, ids: Ints, stats: RowStats, camera: Floats) -> None:
        self.ids, self.stats, self._scene = ids, stats, SceneStats(ids, stats)
        x1, y1, x2, y2 = (stats.box - np.tile(camera, 2)).T
        own = (stats.box[:, :2] + stats.box[:, 2:]) / 2 - stats.common_shift[stats.moment]
        width, height = np.log(x2 - x1), np.log(y2 - y1)
        shape = [width, height, (width + height) / 2, height - _height_at(y2, y2 - y1)]
        rest = [stats.rank, stats.crowding, stats.cover, stats.reported, stats.belief]
        self._channels = np.array([(x1 + x2) / 2, x1, x2, y1, y2, *own.T, *shape, *rest]).T.copy()
        # The long spans discount crowded rows, so as to show the object as it was before an encounter.
        self._weights = (0.25 + 0.75 * stats.reported) / (1 + np.outer([0, 25], stats.crowding**2))
        shown = stats.by_frame[stats.reported[stats.by_frame]]
        self._shown_frame, self._shown_box = stats.frame[shown], stats.box.take(shown, 0)
        self._shown_area = areas(self._shown_box)
        usual = self._usual_differences(np.diff(ids) == 0)
        self._usual = _for_every_lag(usual)
        self._errors = np.minimum(np.hypot(*self._usual[:, _MISSED].T), np.hypot(*self._usual[:, _MOVED].T))

    def candidates(
        self, tracklets: Tracklets, horizon: float, left_out: Bools
    ) -> tuple[Ints, Ints, Callable[[slice], Float32s]]:
        """The (K,) earlier and later tracklets of the links over at most `horizon` seconds that are worth scoring.

        With them comes a function that gives the network's inputs for a slice of the links. Tracklets whose
        rows are `left_out` get none.
        """
        tails, heads = self._fit(tracklets, tracklets.last, 1), self._fit(tracklets, tracklets.first, -1)
        before, after = endpoints(tails), endpoints(heads)
        earlier, later = nearby(before, after, horizon, _CURVE / self.stats.rate, self._errors[_CURVE])
        own = np.flatnonzero(self._own_links(tracklets, horizon))
        keys = np.append(
            earlier * len(tracklets) + later, own * len(tracklets) + tracklets.number[tracklets.last[own] + 1]
        )
        keys.sort(kind="stable")
        earlier, later = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(tracklets))
        rows = np.array([tracklets.last[earlier], tracklets.first[later]])
        wanted = ~left_out[rows].any(axis=0)
        earlier, later, rows = earlier[wanted], later[wanted], rows.compress(wanted, 1)
        sides = self._sides(tails, tracklets.last, 1), self._sides(heads, tracklets.first, -1)
        between, columns = self._between(rows), self._pair_columns(tails, heads, earlier, later, rows, horizon)

        def describe(part: slice) -> Float32s:
            differences = compare_ends(tails, heads, earlier[part], later[part], _COMPARISONS)
            usual = self._usual[self._frames(rows[:, part])]
            relative = np.log(1 + differences / usual)
            left, right = relative[:, _LEFT], relative[:, _RIGHT]  # which side is which must not matter
            relative[:, _LEFT], relative[:, _RIGHT] = np.minimum(left, right), np.maximum(left, right)
            ends = sides[0].take(earlier[part], 0), sides[1].take(later[part], 0)
            return np.hstack([relative, np.log(usual[:, _SHOWN]) / 2 + 1, columns[:, part].T, between[part], *ends])

        return earlier, later, describe

    def _own_links(self, tracklets: Tracklets, horizon: float) -> Bools:
        """Which tracklets the tracker continued with a head that is still free. Those links are always scored."""
        last, time = tracklets.last, self.stats.time
        after = np.minimum(last + 1, len(time) - 1)
        timely = (after > last) & (time[after] - time[last] <= horizon)
        return np.asarray(timely & (self.ids[after] == self.ids[last]) & (tracklets.previous[after] < 0))

    def _fit(self, tracklets: Tracklets, rows: Ints, direction: int) -> EndFits:
        return fit_ends(self._channels, self._weights, self.stats.time, self.stats.rate, tracklets, rows, direction)

    def _frames(self, rows: Ints) -> Ints:
        """The gap between (2, K) rows in frames, as an index into the usual differences."""
        gap = self.stats.time[rows[1]] - self.stats.time[rows[0]]
        return np.asarray(np.clip(np.rint(gap * self.stats.rate), 1, _LAGS[-1]), np.int64)

    def _sides(self, ends: EndFits, rows: Ints, direction: int) -> Float32s:
        """The features of each tracklet end by itself. `direction` is 1 for tails and -1 for heads."""
        last, short, middle, long, whole = ends.level.transpose(0, 2, 1)
        velocity = centre_of(ends.slope[e.MIDDLE]).T * (direction / ends.size)
        room = np.abs(self.stats.box[rows] - self._scene.picture).T.copy() / ends.size
        columns = [
            np.log(ends.rows) / 3,
            np.log1p(np.hypot(*velocity)),
            np.log1p(4 * np.minimum(room.min(axis=0), 2)),
            np.tanh(np.max(np.vstack([-velocity, velocity]) / (1 + 4 * room), axis=0)),
            *(last[e.RANK], long[e.RANK], last[e.CROWDING], middle[e.CROWDING], short[e.COVER]),
            *(last[e.REPORTED], whole[e.REPORTED]),
            np.tanh(2 * (last[e.WIDTH] - whole[e.WIDTH] + last[e.HEIGHT] - whole[e.HEIGHT])),
            *(np.log1p(30 * np.abs(short[axis] - middle[axis]) / ends.size) for axis in (e.X, e.BOTTOM)),
            np.tanh(3 * (last[e.WIDTH] - long[e.WIDTH])),
            np.tanh(3 * (last[e.RANK] - middle[e.RANK])),
            *(np.log1p(30 * ends.scatter[:, axis] / ends.size) for axis in (e.X, e.BOTTOM)),
            np.log1p(15 * (ends.scatter[:, e.WIDTH] + ends.scatter[:, e.HEIGHT])),
            np.clip(np.log(ends.size) - self._scene.log_size, -2, 2),
            np.log1p(np.hypot(*centre_of(ends.slope[e.SHORT]).T) / ends.size),
            np.tanh(3 * (last[e.HEIGHT] - long[e.HEIGHT])),
            long[e.BELIEF],
            *self._scene.at_ends(rows, direction),
        ]
        return np.array(columns, np.float32).T.copy()

    def _pair_columns(
        self, tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, rows: Ints, horizon: float
    ) -> Float32s:
        """(columns, K) the gap, the overlap, the tracker's opinion, the motion, the rivals and the scene."""
        gap, frames = heads.time[later] - tails.time[earlier], self._frames(rows)
        a, b = self.stats.box.take(rows, 0)
        common, area = shared_areas(a, b), (areas(a), areas(b))
        # Trackers often swap back by themselves, so their opinion of the rows far from the link counts too.
        before, after = self.ids[tails.farthest].take(earlier, 1), self.ids[heads.farthest].take(later, 1)
        same = before == after

        plain = compare_ends(tails, heads, earlier, later, _COMPARISONS[_MISSED + _STEPPED]).T

        # Vectors are complex numbers here, in sizes.
        size, error = (tails.size[earlier] + heads.size[later]) / 2, self._errors[frames]
        step = (_vectors(heads.level[e.LAST])[later] - _vectors(tails.level[e.LAST])[earlier]) / size
        short, middle = (
            np.array([_vectors(tails.slope[span])[earlier], _vectors(heads.slope[span])[later]]) * (gap / size)
            for span in (e.SHORT, e.MIDDLE)
        )
        mean = middle.mean(axis=0)
        miss = (step - mean) * mean.conj() / (np.abs(mean) + 0.1 * error) / error  # along and across the motion
        misses = np.log1p(np.abs([*(step - short), *(step - middle), step]) / error)
        cost = misses[2:].sum(axis=0) / 3 + np.log(error)
        columns = [
            *(np.log(gap) / 2, np.log(frames) / 2, frames == 1, 4 * common / (area[0] + area[1]) - 1),
            *same,
            same[e.LAST] & (rows[1] - rows[0] == 1),
            *(before[e.LONG] == before[e.LAST], after[e.LONG] == after[e.LAST]),
            (before[e.LONG] == after[e.LAST]) | (after[e.LONG] == before[e.LAST]),
            *(np.log1p(4 * np.hypot(*plain[:2])), np.log1p(4 * np.hypot(*plain[2:]))),
            *(np.log(horizon) / 2, self._scene.lifetime / 2),
            *misses,
            *(np.arcsinh(miss.real) / 2, np.log1p(np.abs(miss.imag))),
            *(_cosine(middle[0], step, error), _cosine(middle[1], step, error), _cosine(short[0], short[1], error)),
            np.log1p(np.abs(step) / gap) / 2,
            *(common / np.minimum(*area), np.tanh(np.log(area[1] / area[0]))),
            *(column for side in (earlier, later) for column in _rivalry(side, cost)),
            *self._scene.across(rows),
            *self._scene.overall,
        ]
        result = np.empty((len(columns), len(gap)), np.float32)
        for place, column in enumerate(columns):
            result[place] = column
        return result

    def _between(self, rows: Ints) -> Float32s:
        """(K, 3) features of the boxes on the straight path across each gap: whether they hide or match the object."""
        apart = np.flatnonzero(np.diff(self.stats.frame[rows], axis=0)[0] > 1)
        (first, last), (before, after) = self.stats.frame[rows[:, apart]], self.stats.box.take(rows[:, apart], 0)
        when = np.clip(np.rint(first + _STOPS * (last - first)), first + 1, last - 1).astype(np.int64).ravel()
        where = (before + _STOPS[..., None] * (after - before)).reshape(-1, 4)
        hidden, fit, area = np.zeros(len(when)), np.zeros(len(when)), areas(where)
        for stop, row, iou in overlaps(where, when, self._shown_box, self._shown_frame):
            np.maximum.at(hidden, stop, share_inside(iou, area[stop], self._shown_area[row]))
            np.maximum.at(fit, stop, iou)
        cover, match = hidden.reshape(len(_STOPS), -1), fit.reshape(len(_STOPS), -1)
        result = np.zeros((rows.shape[1], 3), np.float32)
        result[apart] = np.column_stack([cover.mean(axis=0), cover.min(axis=0), match.mean(axis=0)])
        return result

    def _usual_differences(self, same: Bools) -> Floats:
        """(lags, comparisons) the upper quartile of each difference between two moments of one track."""
        tracks, rows = Tracklets.of_steps(same), np.flatnonzero(self.stats.reported)
        count = min(int(np.clip(len(rows) // 40, *_SAMPLES)), len(rows))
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


def _for_every_lag(usual: Floats) -> Float32s:
    """(frames, comparisons) from (lags, comparisons), by a power law between each two lags."""
    place = np.interp(np.log(np.maximum(np.arange(_LAGS[-1] + 1), 1)), np.log(_LAGS), np.arange(len(_LAGS)))
    shares = np.maximum(1 - np.abs(place[:, None] - np.arange(len(_LAGS))), 0)
    return np.asarray(np.exp((shares @ np.log(usual)).astype(np.float32)))


def _vectors(values: Floats) -> NDArray[np.complex128]:
    """The centre's x + iy in (E, channel) levels or slopes."""
    return centre_of(values).view(np.complex128)[:, 0]


def _cosine(a: NDArray[np.complex128], b: NDArray[np.complex128], error: Float32s) -> Floats:
    """The cosine of the angle between vectors, shrunk towards 0 where they are short beside the usual error."""
    return np.asarray((a * b.conj()).real / (np.abs(a * b) + 0.1 * error**2))


def _rivalry(end: Ints, cost: Floats) -> tuple[Floats, Floats]:
    """For each link, its cost above the cheapest link from the same end, and the log count of links about as cheap."""
    least = np.full(end.max(initial=0) + 1, np.inf)
    np.minimum.at(least, end, cost)
    excess = cost - least[end]
    return np.minimum(excess, 3), np.log(np.bincount(end, np.exp(-2 * excess))[end])


def _height_at(bottom: Floats, height: Floats) -> Floats:
    """The log height that perspective gives an average object with this bottom edge."""
    offset = bottom - bottom.mean()
    slope = (offset @ height) / (offset @ offset + 1e-4 * (height @ height))
    expected: Floats = np.log(np.maximum(height.mean() + slope * offset, 0.2 * height.mean()))
    return expected
