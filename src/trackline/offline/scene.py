"""What a sequence's tracks say about its scene: where tracks begin and end, and how steady their number is."""

import numpy as np

from trackline.boxes import areas, bounds, centres
from trackline.offline.normalise import RowStats
from trackline.types import Float32s, Floats, Ints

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

        place = (centres(stats.box) - self.picture[:2]) * (_CELLS / (self.picture[2:] - self.picture[:2]))
        x, y = np.minimum(place.astype(np.int64), _CELLS - 1).T
        self._cell = cell = x * _CELLS + y
        self._since, self._until = stats.time - stats.time.min(), stats.time.max() - stats.time
        paused = np.append(same & (np.diff(stats.time) > 0.25) & (steps > 2), False)
        events = self._last & (self._until > 0.2), self._first & (self._since > 0.2), paused | np.roll(paused, 1)
        self._events = [solid * event for event in events]
        self._totals = [np.bincount(cell, event, _CELLS**2) for event in self._events]
        self._visits = np.bincount(cell, solid * (self._first | (cell != np.roll(cell, 1))), _CELLS**2)

        counts = np.bincount(stats.moment, stats.reported)
        self._full = max(float(np.quantile(counts, 0.9)), 1.0)
        self._present = np.append(0, np.cumsum(counts))
        self._counts = counts
        ends = np.flatnonzero(events[0] | events[1])
        inner = (np.abs(stats.box[ends] - self.picture) / np.sqrt(areas(stats.box[ends]))[:, None]).min(axis=1) > 0.5
        missed = np.minimum(steps[same] - 1, 2 * stats.rate)
        seconds = len(ids) / stats.rate
        self.lifetime = float(np.log(min(np.average(lengths, weights=lengths) / stats.rate, 60.0)))
        self.log_size = float(np.log(areas(stats.box[:: 1 + len(ids) // 2000])).mean() / 2)
        self.overall = np.array(
            [
                np.log(self._full) / 2 - 1,
                np.log(counts.std() / np.sqrt(self._full) + 0.05),
                np.log((solid[ends] @ inner + 0.5) / seconds) / 2 + 1.5,
                np.log((solid[ends] @ ~inner + 0.5) / seconds) / 2 + 1.5,
                np.log(missed.sum() / len(ids) + 0.003) / 2 + 1.5,
                np.log((missed > 0).sum() / len(ids) + 0.001) / 2 + 2,
                self.log_size + np.log(self._full / areas(self.picture[None])[0]) / 2 + 1.5,
                np.log(solid[self._first].sum() / self._full + 0.1),
                stats.has_belief,
            ]
        )

    def at_ends(self, rows: Ints, direction: int) -> list[Floats]:
        """Columns that tell how natural it is for a track to end (`direction` 1) or begin (-1) at these rows."""
        cell, moment = self._cell[rows], self._stats.moment[rows]
        shares = [
            np.sqrt(np.maximum(total[cell] - event[rows], 0) / (self._visits[cell] + 1)) * 2
            for total, event in zip(self._totals, self._events)
        ]
        together = np.bincount(moment)[moment] - 1
        return [
            *shares,
            np.log1p(self._visits[cell]) / 3,
            (self._last if direction > 0 else self._first)[rows] * 1.0,
            np.log(np.minimum((self._until if direction > 0 else self._since)[rows], 4) + 0.1) / 2,
            np.minimum(together / (self._counts[moment] + 1), 1) * 2,
        ]

    def across(self, rows: Ints) -> list[Floats | Float32s]:
        """Columns that tell whether an object is missing from the count in each gap. `rows` is (2, K)."""
        first, last = self._stats.moment[rows]
        frames = np.diff(self._stats.frame[rows], axis=0)[0] - 1
        around = (self._counts[first] + self._counts[last]) / 2
        inside = np.where(frames > 0, (self._present[last] - self._present[first + 1]) / np.maximum(frames, 1), around)
        return [np.tanh((around - inside) / 2), np.tanh((self._full - around) / np.sqrt(self._full))]
