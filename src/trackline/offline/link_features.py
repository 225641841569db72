"""What the link network is told about a pair of tracklets.

Each difference between their ends is measured against the same difference inside this sequence's own tracks, over the
same stretch of time. That is how one network serves dancers, cars and insects.
"""

from functools import cached_property
from itertools import product

import numpy as np

from trackline.boxes import areas, bounds, share_inside, shared_areas
from trackline.offline import endpoints as e
from trackline.offline.endpoints import EndFits, compare_ends, fit_ends
from trackline.offline.normalise import RowStats
from trackline.tracklets.candidates import overlaps
from trackline.tracklets.table import Tracklets
from trackline.types import Bools, Float32s, Floats, Ints

_PLACE, _SHAPE = (e.X, e.TOP, e.BOTTOM), (e.WIDTH, e.HEIGHT)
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
    ]
)
_COLUMN = {tuple(comparison): column for column, comparison in enumerate(_COMPARISONS.tolist())}
_MISSED, _MOVED, _STEPPED, _RESIZED = (
    [_COLUMN[span, channel, way] for channel in channels]
    for span, channels, way in (
        (e.MIDDLE, (e.X, e.BOTTOM), e.MISS),
        (e.MIDDLE, (e.X, e.BOTTOM), e.OFFSET),
        (e.LAST, (e.X, e.BOTTOM), e.OFFSET),
        (e.LAST, _SHAPE, e.OFFSET),
    )
)
_LEFT, _RIGHT = (np.flatnonzero(_COMPARISONS[:, 1] == side) for side in (e.LEFT, e.RIGHT))
_SHOWN = sorted([*_MISSED, _MOVED[0], *_RESIZED])  # the usual differences that the network also sees for themselves
LINK_FEATURES = len(_COMPARISONS) + len(_SHOWN) + 2 * 16 + 20

_LAGS = 2 ** np.arange(10)  # frames
_STOPS = np.array([[0.25], [0.5], [0.75]])
_SAMPLES, _FEWEST = 300, 8


class LinkFeatures:
    """Describes the ends of tracklets, and pairs of them, in one table that is sorted by id and then frame."""

    def __init__(self, ids: Ints, stats: RowStats, camera: Floats) -> None:
        self.ids, self.stats = ids, stats
        x1, y1, x2, y2 = (stats.box - np.tile(camera, 2)).T
        height = np.log(y2 - y1)
        relative_height = height - _height_at(y2, y2 - y1)
        geometry = [(x1 + x2) / 2, x1, x2, y1, y2, np.log(x2 - x1), height, relative_height]
        self.channels = np.array([*geometry, stats.rank, stats.crowding, stats.cover, stats.reported]).T.copy()
        self._weights = (0.25 + 0.75 * stats.reported) / (1 + np.outer([0, 25], stats.crowding**2))
        self.picture = bounds(stats.box)
        shown = np.flatnonzero(stats.reported)
        shown = shown[np.argsort(stats.frame[shown], kind="stable")]
        self._shown_frame, self._shown_box = stats.frame[shown], stats.box[shown]
        self._shown_area = areas(self._shown_box)
        self.lags = _LAGS / stats.rate
        same = np.diff(ids) == 0
        self.usual = self._usual_differences(same)
        self.errors = np.minimum(np.hypot(*self.usual[:, _MISSED].T), np.hypot(*self.usual[:, _MOVED].T)).astype(float)
        lengths = np.diff(np.flatnonzero(np.concatenate([[True], ~same, [True]])))
        self.lifetime = np.log(min(np.average(lengths, weights=lengths) / stats.rate, 60.0))

    def ends(self, tracklets: Tracklets, rows: Ints, direction: int) -> EndFits:
        """The tails (`direction` 1) or heads (-1) that the tracklets would have at these rows."""
        return fit_ends(self.channels, self._weights, self.stats.time, self.stats.rate, tracklets, rows, direction)

    def sides(self, ends: EndFits, rows: Ints, direction: int) -> Float32s:
        """(E, 16) what can be said of each end alone. `direction` is 1 for tails and -1 for heads."""
        box, slope = self.stats.box[rows], ends.slope[:, e.MIDDLE] * direction
        velocity = np.array([slope[:, e.X], (slope[:, e.TOP] + slope[:, e.BOTTOM]) / 2]) / ends.size
        room = np.abs(box - self.picture).T.copy() / ends.size
        outward = np.vstack([-velocity, velocity])
        unrest = ends.level[:, e.SHORT] - ends.level[:, e.MIDDLE]
        columns = [
            np.log(ends.rows) / 3,
            np.log1p(np.hypot(*velocity)),
            np.log1p(4 * np.minimum(room.min(axis=0), 2)),
            np.tanh(np.max(outward / (1 + 4 * room), axis=0)),
            *ends.level[:, [e.LAST, e.LONG], e.RANK].T,
            *ends.level[:, [e.LAST, e.MIDDLE], e.CROWDING].T,
            ends.level[:, e.SHORT, e.COVER],
            *ends.level[:, [e.LAST, e.WHOLE], e.REPORTED].T,
            np.tanh(2 * (ends.level[:, e.LAST] - ends.level[:, e.WHOLE])[:, [e.WIDTH, e.HEIGHT]].sum(axis=1)),
            np.log1p(30 * np.abs(unrest[:, e.X]) / ends.size),
            np.log1p(30 * np.abs(unrest[:, e.BOTTOM]) / ends.size),
            np.tanh(3 * (ends.level[:, e.LAST] - ends.level[:, e.LONG])[:, e.WIDTH]),
            np.tanh(3 * (ends.level[:, e.LAST] - ends.level[:, e.MIDDLE])[:, e.RANK]),
        ]
        return np.array(columns, np.float32).T.copy()

    def pairs(self, tails: EndFits, heads: EndFits, earlier: Ints, later: Ints, rows: Ints, horizon: float) -> Float32s:
        """What can be said of each pair of ends together. `rows` is (2, K): the row of each tail and of each head."""
        gap = heads.time[later] - tails.time[earlier]
        frames = np.clip(np.rint(gap * self.stats.rate), 1, _LAGS[-1]).astype(np.int64)
        usual = self._by_frame[frames]
        differences = compare_ends(tails, heads, earlier, later, _COMPARISONS)
        a, b = self.stats.box.take(rows, 0)
        common = shared_areas(a, b)
        # Trackers often swap back by themselves, so their opinion of the rows far from the link counts too.
        before, after = self.ids[tails.farthest[earlier].T], self.ids[heads.farthest[later].T]
        same = before == after
        columns = [
            np.log(gap) / 2,
            np.log(frames) / 2,
            frames == 1,
            4 * common / (areas(a) + areas(b)) - 1,
            *same,
            same[e.LAST] & (rows[1] - rows[0] == 1),
            before[e.LONG] == before[e.LAST],
            after[e.LONG] == after[e.LAST],
            (before[e.LONG] == after[e.LAST]) | (after[e.LONG] == before[e.LAST]),
            np.log1p(4 * np.hypot(*differences[:, _MISSED].T)),
            np.log1p(4 * np.hypot(*differences[:, _STEPPED].T)),
            np.full(len(gap), np.log(horizon) / 2),
            np.full(len(gap), self.lifetime / 2),
        ]
        relative = np.log(1 + differences / usual)
        left, right = relative[:, _LEFT], relative[:, _RIGHT]  # which side is which must not matter
        relative[:, _LEFT], relative[:, _RIGHT] = np.minimum(left, right), np.maximum(left, right)
        parts = [relative, np.log(usual[:, _SHOWN]) / 2 + 1, np.transpose(columns)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def between(self, rows: Ints) -> Float32s:
        """(K, 3) what lies on the straight way across each gap: how well it hides an object, or could be it."""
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

    @cached_property
    def _by_frame(self) -> Float32s:
        place = np.log2(np.maximum(np.arange(_LAGS[-1] + 1), 1))
        low = np.minimum(place.astype(np.int64), len(_LAGS) - 2)
        share = (place - low)[:, None].astype(np.float32)
        table: Float32s = self.usual[low] * (1 - share) + self.usual[low + 1] * share
        return table

    def _usual_differences(self, same: Bools) -> Float32s:
        """(lags, comparisons) the upper quartile of each difference between two moments of one track."""
        tracks = Tracklets.of_steps(same)
        rows = np.flatnonzero(self.stats.reported)
        rows = rows[np.linspace(0, len(rows) - 1, min(_SAMPLES, len(rows))).astype(np.int64)]
        tails = self.ends(tracks, rows, 1)
        place = np.append(0, np.cumsum(np.where(same, np.diff(self.stats.frame), 4 * _LAGS[-1])))
        _, channel, way = _COMPARISONS.T
        drifts = (channel <= e.BOTTOM) & (way != e.TURN)
        usual, last = [], np.full(len(_COMPARISONS), 0.05)
        for lag in _LAGS:
            partners = np.minimum(np.searchsorted(place, place[rows] + lag), len(place) - 1)
            found = np.flatnonzero(np.abs(place[partners] - place[rows] - lag) <= lag // 2)
            if len(found) >= _FEWEST:
                heads = self.ends(tracks, partners[found], -1)
                differences = compare_ends(tails, heads, found, np.arange(len(found)), _COMPARISONS)
                last = np.maximum(np.sort(differences, axis=0)[3 * len(found) // 4], last * (lag > 1))
            else:
                last = last * np.where(drifts, 2.0, 1.1)
            usual.append(last + 0.01 + 0.02 * drifts * lag / self.stats.rate)
        return np.array(usual, np.float32)


def _height_at(bottom: Floats, height: Floats) -> Floats:
    """The log height that perspective gives an average object with this bottom edge."""
    offset = bottom - bottom.mean()
    slope = (offset @ height) / (offset @ offset + 1e-4 * (height @ height))
    expected: Floats = np.log(np.maximum(height.mean() + slope * offset, 0.2 * height.mean()))
    return expected
