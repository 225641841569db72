"""What a sequence's tracks say about its scene: where tracks begin and end, and how steady their number is."""

import numpy as np

from trackline.boxes import areas, bounds
from trackline.indexing import quantile
from trackline.offline.normalise import RowStats
from trackline.types import Float32s, Ints

_CELLS = 12
"""The picture is divided into so many cells along each side."""
_SOLID = 8
"""A track counts in full from so many reported rows."""


class SceneStats:
    """Statistics of the tracker's own tracks, in a table that is sorted by id and then frame.

    Attributes
    ----------
    overall
        (9,) numbers that describe the whole sequence, each of about unit size.
    """

    def __init__(self, ids: Ints, stats: RowStats) -> None:
        self._stats, self.picture = stats, bounds(stats.box)
        same, steps = np.diff(ids) == 0, np.diff(stats.frame)
        self._first, self._last = np.append(True, ~same), np.append(~same, True)
        track = np.cumsum(self._first) - 1
        lengths = np.bincount(track)
        solid = np.minimum(np.bincount(track, stats.reported) / _SOLID, 1)[track]

        x, y = (
            ((stats.box[:, axis] + stats.box[:, axis + 2] - 2 * low) * (_CELLS / 2 / (high - low))).astype(np.int64)
            for axis, (low, high) in enumerate(self.picture.reshape(2, 2).T)
        )
        self._cell = cell = np.minimum(x, _CELLS - 1) * _CELLS + np.minimum(y, _CELLS - 1)
        times = np.empty(len(stats.frames))
        times[stats.moment] = stats.time
        start, stop = times[0], times[-1]
        self._log_margins = np.log(np.minimum([times - start, stop - times], 4) + 0.1) / 2
        pauses = np.flatnonzero(same & (np.diff(stats.time) > 0.25) & (steps > 2))
        events = (
            np.flatnonzero(self._last & (stats.time < stop - 0.2)),
            np.flatnonzero(self._first & (stats.time > start + 0.2)),
            np.union1d(pauses, pauses + 1),
        )
        self._events = np.zeros((len(events), len(ids)), np.float32)
        for weights, rows in zip(self._events, events):
            weights[rows] = solid[rows]
        self._totals = np.array([np.bincount(cell[rows], solid[rows], _CELLS**2) for rows in events])
        entries = np.flatnonzero(self._first | (cell != np.roll(cell, 1)))
        visits = np.bincount(cell[entries], solid[entries], _CELLS**2) + 1
        self._per_visit, self._log_visits = 2 / np.sqrt(visits), np.log(visits) / 3

        counts = np.bincount(stats.moment, stats.reported)
        self._full = max(quantile(counts, 0.9), 1.0)
        self._present = np.append(0, np.cumsum(counts))
        self._counts, self._per_count = counts, 2 / (counts + 1)
        ends = np.union1d(*events[:2])
        inner = (np.abs(stats.box[ends] - self.picture) / np.sqrt(areas(stats.box[ends]))[:, None]).min(axis=1) > 0.5
        missed = np.minimum(steps[same & (steps > 1)] - 1, 2 * stats.rate)
        seconds = len(ids) / stats.rate
        self.lifetime = float(np.log(min(np.average(lengths, weights=lengths) / stats.rate, 60.0)))
        self.log_size = float(np.log(areas(stats.box[:: 1 + len(ids) // 2000])).mean() / 2)
        self.overall = np.array(
            [
                np.log(self._full) / 2 - 1,
                np.log(counts.std() / np.sqrt(self._full) + 0.05),
                np.log((solid[ends[inner]].sum() + 0.5) / seconds) / 2 + 1.5,
                np.log((solid[ends[~inner]].sum() + 0.5) / seconds) / 2 + 1.5,
                np.log(missed.sum() / len(ids) + 0.003) / 2 + 1.5,
                np.log(len(missed) / len(ids) + 0.001) / 2 + 2,
                self.log_size + np.log(self._full / areas(self.picture[None])[0]) / 2 + 1.5,
                np.log(solid[self._first].sum() / self._full + 0.1),
                stats.has_belief,
            ]
        )

    def describe_ends(self, rows: Ints, direction: int, out: Float32s) -> None:
        """Write (E, 7) how natural it is for a track to end (`direction` 1) or begin (-1) at these rows."""
        cell, moment, is_tail = self._cell[rows], self._stats.moment[rows], int(direction > 0)
        others = np.maximum(self._totals.take(cell, 1) - self._events.take(rows, 1), 0)
        out[:, :3] = (np.sqrt(others) * self._per_visit[cell]).T
        out[:, 3], out[:, 4] = self._log_visits[cell], (self._first, self._last)[is_tail][rows]
        out[:, 5] = self._log_margins[is_tail][moment]
        out[:, 6] = np.minimum((np.bincount(moment)[moment] - 1) * self._per_count[moment], 2)

    def across(self, rows: Ints) -> Float32s:
        """(2, K) whether an object is missing from the count in each gap. `rows` is (2, K)."""
        first, last = self._stats.moment[rows]
        frames = self._stats.frames[last] - self._stats.frames[first] - 1
        around = (self._counts[first] + self._counts[last]) / 2
        inside = np.where(frames > 0, (self._present[last] - self._present[first + 1]) / np.maximum(frames, 1), around)
        return np.tanh(np.array([(around - inside) / 2, (self._full - around) / self._full**0.5], np.float32))
