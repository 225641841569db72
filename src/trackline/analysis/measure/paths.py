"""Trajectories: the rows of each track in frame order, with the step from each row to the next."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline.indexing import runs
from trackline.regions import Line
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats, Ints

_CLEARANCE = 0.25
"""Body lengths that an animal must get past the line, so that one sitting on it does not cross at every jitter."""
_REST_WINDOW = 0.5
"""Seconds. Jitter looks like motion between two frames, but adds up to no displacement over this long."""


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
        """Whether a row continues its track with no frame missing before it."""
        return np.asarray(self.follows & (self.skipped == 0))

    @cached_property
    def observed(self) -> Bools:
        """Whether the step into a row was seen: no frame is missing, and neither of its ends is filled in."""
        seen = self.table.source != Source.FILLED
        return np.asarray(self.unbroken & seen & np.roll(seen, 1))

    @cached_property
    def seen_seconds(self) -> Floats:
        """Per track, the seconds from its first to its last row that is not filled in."""
        time = np.where(self.table.source == Source.FILLED, np.nan, self.table.time)
        return np.asarray(np.nan_to_num(np.fmax.reduceat(time, self.first) - np.fmin.reduceat(time, self.first)))

    @cached_property
    def interval(self) -> float:
        """The usual seconds between rows."""
        steady = self.seconds[self.unbroken & (self.seconds > 0)]
        return float(np.median(steady)) if len(steady) else self.stride / (self.table.footage.fps or DEFAULT_FPS)

    @cached_property
    def row_seconds(self) -> Floats:
        """Per row, the seconds until the next row, or `interval` where none follows directly."""
        return np.where(np.roll(self.unbroken, -1), np.roll(self.seconds, -1), self.interval)

    @cached_property
    def body(self) -> Floats:
        """Per row, the body length: the mean longer side of its track's boxes. For points, 3 times `long_step`."""
        sides = self.table.box[:, 2:] - self.table.box[:, :2]
        mean = self.total(np.maximum(sides[:, 0], sides[:, 1])) / (self.last - self.first + 1)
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


def find_crossings(paths: Paths, line: Line) -> tuple[Ints, Ints]:
    """The first row past the line of each crossing, and the index of its direction in `line.directions`."""
    along = np.subtract(line.end, line.start)
    length = np.hypot(*along)
    offset = paths.position - line.start
    progress, side = offset @ along / length**2, offset @ (-along[1], along[0]) / length
    right = side > 0
    clear = np.abs(side) > _CLEARANCE * paths.body
    for ends in (paths.first, paths.last):  # a bee that vanishes just inside the entrance has still gone in
        clear[ends] = side[ends] != 0
    rows = np.flatnonzero(clear)
    before, after = rows[:-1], rows[1:]
    after = after[(paths.track[before] == paths.track[after]) & (right[before] != right[after])]
    flips = np.flatnonzero(right[1:] != right[:-1]) + 1
    past = flips[np.searchsorted(flips, after, "right") - 1]
    share = side[past - 1] / (side[past - 1] - side[past])
    met = progress[past - 1] + share * (progress[past] - progress[past - 1])
    past = past[(met >= 0) & (met <= 1)]
    return past, np.where(right[past], 0, 1)
