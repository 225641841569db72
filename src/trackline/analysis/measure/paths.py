"""Trajectories: the rows of each track in frame order, with the step from each row to the next."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline.boxes import sizes
from trackline.errors import InputError
from trackline.ground import Ground
from trackline.indexing import groups, runs
from trackline.regions import PATIENCE_ROWS, anchor_points
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats, Ints

log = logging.getLogger(__name__)

_SPEED_NOISE = 0.01
"""Body lengths a second: the noise that smoothing aims to leave in a speed."""
_MOST_SMOOTHING = 1.5
"""Seconds to each side."""
_NOISE_FLOOR = 3.5
_REST_WINDOW = 0.5
"""Seconds. Jitter looks like motion between two frames, but adds up to no displacement over this long."""


class Paths:
    """Per-row arrays in the table's units and seconds. A row with no step into it has a step of zero.

    Attributes
    ----------
    table
        The tracks, sorted by id and frame.
    first, last
        The first and last row of each track.
    track
        The index of each row's track.
    follows
        Whether a row continues the track of the row before.
    located, stepped
        Whether a row has a position, and whether the row before it in its track has one too.
    stride
        Frames between rows: more than 1 if only every nth frame was tracked.
    """

    def __init__(self, tracks: Tracks, patience: float = 0.0) -> None:
        self.patience, self._order = patience, np.lexsort((tracks.frame, tracks.id))
        self.table = table = tracks.take(self._order)
        self.position = table.centre
        self.follows = np.diff(table.id, prepend=table.id[:1] - 1) == 0
        self.first, self.last = groups(self.follows)
        self.track = np.cumsum(~self.follows) - 1
        self.located = np.isfinite(self.position[:, 0])
        self.stepped = self.follows & self.located & np.roll(self.located, 1)
        self.step = self._change(self.position)
        self.step[~self.stepped] = 0
        self.distance = np.hypot(self.step[:, 0], self.step[:, 1])
        self.seconds, frames = self._change(table.time), self._change(table.frame)
        self.stride = int(np.gcd.reduce(frames)) if self.follows.sum() > 1 else 1
        self.skipped: Ints = np.where(frames > self.stride, frames - 1, 0)
        """Frames with no row between each row and the one before."""
        self.speed = self.distance / np.where(self.stepped & (self.seconds > 0), self.seconds, np.nan)

    @cached_property
    def frame_order(self) -> Ints:
        """The rows by frame, and within a frame in the order of the tracks that were given."""
        return np.lexsort((self._order, self.table.frame))

    @cached_property
    def displacement(self) -> Floats:
        """Per track, (x, y) from its first position to its last."""
        rows = np.where(self.located, np.arange(len(self.track)), np.nan)
        first, last = (np.nan_to_num(end.reduceat(rows, self.first)).astype(np.int64) for end in (np.fmin, np.fmax))
        return np.asarray(self.position[last] - self.position[first])

    @cached_property
    def unbroken(self) -> Bools:
        """Whether a row continues its track with no frame missing before it."""
        return np.asarray(self.follows & (self.skipped == 0))

    @cached_property
    def observed(self) -> Bools:
        """Whether the step into a row was seen: no frame is missing, and neither of its ends is filled in."""
        seen = (self.table.source != Source.FILLED) & self.located
        return np.asarray(self.unbroken & seen & np.roll(seen, 1))

    @cached_property
    def seen_seconds(self) -> Floats:
        """Per track, the seconds from its first to its last row that is not filled in."""
        time = np.where((self.table.source == Source.FILLED) | ~self.located, np.nan, self.table.time)
        return np.asarray(np.nan_to_num(np.fmax.reduceat(time, self.first) - np.fmin.reduceat(time, self.first)))

    @cached_property
    def interval(self) -> float:
        """The usual seconds between rows."""
        steady = self.seconds[self.unbroken & (self.seconds > 0)]
        return float(np.median(steady)) if len(steady) else self.stride / (self.table.footage.fps or DEFAULT_FPS)

    @cached_property
    def row_seconds(self) -> Floats:
        """The seconds that each row stands for. The rows before and after a gap share it, if within `patience`."""
        bridged = (self.skipped > 0) & (self.seconds <= max(self.patience, PATIENCE_ROWS * self.interval))
        half = np.where(bridged, (self.seconds - self.interval) / 2, 0)
        own = np.where(np.roll(self.unbroken, -1), np.roll(self.seconds, -1), self.interval)
        return np.asarray(own + half + np.roll(half, -1))

    @cached_property
    def body(self) -> Floats:
        """Per row, the body length: the mean longer side of its track's boxes. For points, 3 times `long_step`."""
        longer = np.where(self.located, np.maximum(*sizes(self.table.box).T), 0)
        mean = self.total(longer) / np.maximum(self.total(self.located), 1)
        return np.asarray(np.where(mean > 0, mean, 3 * self.long_step or 1.0)[self.track])

    @cached_property
    def long_step(self) -> float:
        """The 95th percentile of the length of observed steps, in pixels."""
        return float(np.percentile(self.distance[self.observed], 95)) if self.observed.any() else 0.0

    def in_input_order(self, values: Floats) -> Floats:
        """Per-row `values` in the order of the tracks that were given."""
        ordered = np.empty_like(values)
        ordered[self._order] = values
        return ordered

    def total(self, values: NDArray[Any]) -> Floats:
        """The sum over each track."""
        return np.bincount(self.track, values, len(self.first)).astype(np.float64)

    def resting(self, limit: Floats | float) -> Bools:
        """Whether each observed step is slower than `limit` px/s, or is part of half a second that is so on average."""
        resting = self.speed < limit
        steps = round(_REST_WINDOW / self.interval)
        if 1 < steps < len(resting):
            spans = [pl.Series(axis) for axis in self.position.T]
            reach = np.hypot(
                *((axis.rolling_max(steps + 1) - axis.rolling_min(steps + 1)).to_numpy() for axis in spans)
            )
            still = (reach < limit * steps * self.interval) & (self.track == np.roll(self.track, steps))
            ends = np.concatenate([[0], np.cumsum(still), np.full(steps - 1, still.sum())])
            resting |= ends[steps:] > ends[:-steps]
        return np.asarray(resting & self.observed)

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """Each stretch of a track that is missing, predicted or filled, with the rows `before` and `after` it."""
        frame, after = self.table.frame, np.flatnonzero(self.skipped)
        parts = [("missing", frame[after - 1] + 1, frame[after] - 1, after - 1, after)]
        for source in (Source.PREDICTED, Source.FILLED):
            first, last = runs(self.table.source == source, self.unbroken)
            around = first - self.follows[first], last + np.roll(self.follows, -1)[last]
            parts.append((source.name.lower(), frame[first], frame[last], *around))
        tables = [
            pl.DataFrame(
                {"id": self.table.id[a], "first_frame": first, "last_frame": last, "before": a, "after": b}
            ).with_columns(frames=pl.col("last_frame") - pl.col("first_frame") + 1, kind=pl.lit(kind))
            for kind, first, last, a, b in parts
        ]
        return pl.concat(tables).sort("id", "first_frame")

    def _change(self, values: NDArray[Any]) -> NDArray[Any]:
        change = np.diff(values, axis=0, prepend=values[:1])
        change[self.first] = 0
        return change


def on_plane(paths: Paths, ground: Ground | None, *, smooth: bool) -> Paths:
    """The same rows on the ground (or in the picture), as squares of their body length, and smoothed if so chosen."""
    table, position = paths.table, paths.position
    length = sizes(table.box).max(axis=1)
    if ground is not None:
        feet = anchor_points(table.box, ground.anchor)
        position = ground.to_world(feet)
        length = length * np.linalg.norm(ground.to_world(feet + (1, 0)) - position, axis=1)
        if (lost := int(np.isnan(position[:, 0]).sum())) == len(table) > 0:
            raise InputError("every track lies beyond the ground's horizon: check the places in [ground]")
        if lost:
            log.warning("%d of %d rows lie at or beyond the horizon, and have no position.", lost, len(table))
    half = np.nan_to_num(length)[:, None] / 2
    mapped = Paths(replace(table, box=np.hstack([position - half, position + half])), paths.patience)
    return _smoothed(mapped) if smooth and len(table) else mapped


def _smoothed(paths: Paths) -> Paths:
    """Each track smoothed just enough to bring the noise of its speed down to `_SPEED_NOISE`.

    Jitter of deviation σ gives second differences of deviation σ√6. Smoothed over ±h seconds, with a row every dt, it
    gives a speed of deviation σ √(15 dt / 7 h³). Steps within `_NOISE_FLOOR` such deviations count as none.
    """  # noqa: RUF002
    from trackline.analysis.measure.kernels import local_linear

    table, interval = paths.table, paths.interval
    bend = np.linalg.norm(paths.step - np.roll(paths.step, 1, axis=0), axis=1)
    bends = pl.DataFrame(
        {"track": paths.track, "bend": np.where(paths.observed & np.roll(paths.observed, 1), bend, np.nan)},
        nan_to_null=True,
    )
    typical = pl.col("bend").median().over("track").fill_null(pl.col("bend").median()).fill_null(0)
    jitter = bends.select(typical).to_series().to_numpy() / np.sqrt(12 * np.log(2))  # Rayleigh's median
    gain = np.sqrt(15 * interval / 7)
    reach = np.clip((jitter * gain / (_SPEED_NOISE * paths.body)) ** (2 / 3), 1e-9, _MOST_SMOOTHING)
    shift = local_linear(paths.track, table.time, paths.position, reach) - paths.position
    smoothed = Paths(replace(table, box=table.box + np.tile(shift, 2)), paths.patience)
    if interval < _MOST_SMOOTHING / 2:
        still = smoothed.speed < _NOISE_FLOOR * jitter * gain / np.maximum(reach, interval) ** 1.5
        smoothed.step[still] = smoothed.distance[still] = smoothed.speed[still] = 0
    return smoothed
