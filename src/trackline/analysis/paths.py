"""Tracks laid end to end, each in frame order, with the step that led to every row."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline.indexing import runs
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats, Ints

_REST_WINDOW = 0.5
"""Seconds. A detector's jitter looks like motion between two frames, but goes nowhere over this long."""


class Paths:
    """Per-row arrays in pixels and seconds. A track's first row has a step of zero.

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
    stride
        Frames between rows: more than 1 if only every nth frame was tracked.
    """

    def __init__(self, tracks: Tracks) -> None:
        self._order = np.lexsort((tracks.frame, tracks.id))
        self.table = table = tracks.take(self._order)
        self.position = table.centre
        self.follows = np.diff(table.id, prepend=table.id[:1] - 1) == 0
        self.first, self.last = runs(np.ones(len(table), np.bool_), self.follows)
        self.track = np.cumsum(~self.follows) - 1
        self.step = self._change(self.position)
        self.distance = np.hypot(self.step[:, 0], self.step[:, 1])
        self.seconds, frames = self._change(table.time), self._change(table.frame)
        self.stride = int(np.gcd.reduce(frames)) if self.follows.sum() > 1 else 1
        self.skipped: Ints = np.where(frames > self.stride, frames - 1, 0)
        """Frames with no row between each row and the one before."""
        self.speed = np.divide(self.distance, self.seconds, out=np.full(len(table), np.nan), where=self.seconds > 0)

    @cached_property
    def unbroken(self) -> Bools:
        """Whether a row follows straight on from the one before."""
        return np.asarray(self.follows & (self.skipped == 0))

    @cached_property
    def observed(self) -> Bools:
        """Whether a row's step was seen, rather than drawn across a gap."""
        seen = self.table.source != Source.FILLED
        return np.asarray(self.unbroken & seen & np.roll(seen, 1))

    @cached_property
    def followed_for(self) -> Floats:
        """Per track, the seconds from its first sighting to its last. A known count holds its place outside them."""
        time = np.where(self.table.source == Source.FILLED, np.nan, self.table.time)
        return np.asarray(np.nan_to_num(np.fmax.reduceat(time, self.first) - np.fmin.reduceat(time, self.first)))

    @cached_property
    def interval(self) -> float:
        """The usual seconds between rows."""
        steady = self.seconds[self.unbroken & (self.seconds > 0)]
        return float(np.median(steady)) if len(steady) else self.stride / (self.table.footage.fps or DEFAULT_FPS)

    @cached_property
    def shown_for(self) -> Floats:
        """The seconds that each row stands for."""
        return np.where(np.roll(self.unbroken, -1), np.roll(self.seconds, -1), self.interval)

    @cached_property
    def body(self) -> Floats:
        """Per row, its track's mean longer side. Points, which have none, get three brisk steps."""
        sides = self.table.box[:, 2:] - self.table.box[:, :2]
        mean = self.total(np.maximum(sides[:, 0], sides[:, 1])) / (self.last - self.first + 1)
        return np.asarray(np.where(mean > 0, mean, 3 * self.brisk_step or 1.0)[self.track])

    @cached_property
    def brisk_step(self) -> float:
        """The distance that 95% of observed steps stay within."""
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
        """Whether each observed step is under `limit` px/s, or lies in half a second that covers as little ground."""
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
