"""Positions and speeds in real units for a stream, where the future is unknown."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackline.ground import KM_PER_H, read_ground
from trackline.regions import anchor_points
from trackline.tables import Tracks
from trackline.types import Floats

_SECONDS = 1.0


class LiveUnits:
    """Each track's present speed: the slope of a line through its positions of the last second.

    `ground`, `scale` and `unit` are as for `measure`.
    """

    def __init__(self, *, ground: Any = None, scale: float | None = None, unit: str = "mm") -> None:
        self._ground, self._scale = read_ground(ground), scale or 1.0
        self.unit = self._ground.unit if self._ground else unit if scale else "px"
        self._ids, self._rows = np.empty(0, np.int64), np.empty((0, 3))

    def add(self, tracks: Tracks, time: float) -> Tracks:
        """One frame's tracks with the extra columns of `add_units`. A speed is NaN for a track's first half second."""
        ground = self._ground
        points = ground.to_world(anchor_points(tracks.box, ground.anchor)) if ground else tracks.centre / self._scale
        speed = self._speeds(tracks, points, time)
        columns = {f"x_{self.unit}": points[:, 0], f"y_{self.unit}": points[:, 1], f"speed_{self.unit}_per_s": speed}
        more = {"speed_km_per_h": KM_PER_H * speed} if self.unit == "m" else {}
        return replace(tracks, extra=tracks.extra | {name: each.round(9) for name, each in (columns | more).items()})

    def _speeds(self, tracks: Tracks, points: Floats, time: float) -> Floats:
        times = self._rows[:, 0]
        kept = times >= min(time - _SECONDS, times.max(initial=-np.inf))  # at a low rate, the frame before stays
        self._ids = np.append(self._ids[kept], tracks.id)
        self._rows = np.vstack([self._rows[kept], np.column_stack([np.full(len(points), time), points])])
        index = np.unique(self._ids, return_inverse=True)[1]
        count = np.bincount(index)
        t, x, y = (column - (np.bincount(index, column) / count)[index] for column in self._rows.T)
        spread = np.bincount(index, t * t)
        spread = np.where(spread > count * (_SECONDS / 2) ** 2 / 12, spread, np.nan)
        speeds = np.hypot(np.bincount(index, t * x), np.bincount(index, t * y)) / spread
        return np.asarray(speeds[index[len(index) - len(tracks) :]])
