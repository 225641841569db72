"""`Measurements`: the tables of one recording, with the units in the column names."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from trackline.analysis.measure.rows import RowValues, data_frame, speed_columns
from trackline.analysis.measure.switch_candidates import find_doubts
from trackline.indexing import groups, runs
from trackline.tables import SOURCE_NAMES, Source
from trackline.types import Floats, Ints

TABLES = (
    *("tracks", "frames", "bins", "counts", "crossings", "visits", "occupancy", "events"),
    *("rests", "neighbours", "contacts", "group", "gaps", "doubts"),
)

_BIN_SECONDS = 60.0
_MOST_EMPTY = 1_000_000
"""Frames and bins with no track get a row too, unless there are more than this."""


class Measurements(RowValues):
    """Polars tables, each worked out when first used. `TABLES` lists them."""

    @cached_property
    def tracks(self) -> pl.DataFrame:
        """A row per track."""
        motion, table, time = self.motion, self.paths.table, self.time_unit
        first, last = motion.first, motion.last
        distance, span = motion.total(motion.distance) / self.scale, (table.time[last] - table.time[first]) / self.tick
        net, fastest = motion.displacement / self.scale, np.full(len(first), np.nan)
        np.fmax.at(fastest, motion.track, self.speed)
        columns = {
            "first_frame": table.frame[first],
            "last_frame": table.frame[last],
            "unseen_frames": motion.total(motion.skipped + (table.source != Source.DETECTED)).astype(np.int64),
            f"duration_{time}": span + motion.interval / self.tick,
            f"distance_{self.unit}": distance,
            f"moving_distance_{self.unit}": motion.total(motion.distance * ~self._resting) / self.scale,
            f"displacement_{self.unit}": np.hypot(net[:, 0], net[:, 1]),
            "heading_deg": self._heading(net),
            **speed_columns("mean_", _ratio(distance * self.tick, motion.seen_seconds), self.speed_unit),
            **speed_columns("max_", fastest, self.speed_unit),
            f"rest_{time}": motion.total(motion.seconds * self._resting) / self.tick,
        }
        columns |= self._place_totals(motion.track, len(first))
        for index, zone in enumerate(self.rules.zones):
            entries = self._rows_of("enter", index)
            entered = np.full(len(first), np.nan)
            np.fmin.at(entered, motion.track[entries], table.time[entries])
            columns[f"visits_{zone.name}"] = np.bincount(motion.track[entries], minlength=len(first))
            columns[f"latency_{zone.name}_{time}"] = (entered - table.time[first]) / self.tick
        return data_frame(self._who(first), columns)

    @cached_property
    def frames(self) -> pl.DataFrame:
        """A row per track and frame. Steps are from the track's previous row, and empty in its first."""
        motion, table, rows = self.motion, self.paths.table, np.arange(len(self.paths.table))
        columns = self.position_columns() | {
            f"distance_{self.unit}": np.where(motion.stepped, motion.distance / self.scale, np.nan),
            **speed_columns("", self.speed, self.speed_unit),
            "heading_deg": np.where(self._resting, np.nan, self._heading(motion.step)),
        }
        if {"heading", "angle"} <= table.extra.keys() and table["heading"].dtype.kind == "f":
            columns["facing_deg"] = -table["heading"] % 360
        columns["resting"] = pl.Series(self._resting).set(pl.Series(~motion.observed), None)
        columns["source"] = pl.Series(SOURCE_NAMES).gather(table.source)
        columns |= {f"in_{name}": inside for name, inside in self._inside.items()}
        return data_frame(self._when(rows), self._who(rows), columns).sort("frame", "id")

    @cached_property
    def bins(self) -> pl.DataFrame:
        """A row per track and time bin. A step belongs to the bin in which it ends."""
        motion, bins = self.motion, self._bin(self.paths.table.time)
        first, last = groups(motion.follows & (bins == np.roll(bins, 1)))
        part = np.repeat(np.arange(len(first)), last - first + 1)
        present, distance, moving, resting = (
            np.bincount(part, values, len(first))
            for values in (
                motion.row_seconds,
                motion.distance,
                *(motion.seconds * on for on in (motion.stepped, self._resting)),
            )
        )
        columns = {
            f"present_{self.time_unit}": present / self.tick,
            f"distance_{self.unit}": distance / self.scale,
            **speed_columns("mean_", _ratio(distance / self.scale * self.tick, moving), self.speed_unit),
            f"rest_{self.time_unit}": resting / self.tick,
        }
        return data_frame(self._who(first), self._bin_edges(bins[first]), columns, self._place_totals(part, len(first)))

    @cached_property
    def events(self) -> pl.DataFrame:
        """A row per event, in time order: the same that `Events` gives frame by frame."""
        return self._events.drop("row", "index", "way")

    @cached_property
    def crossings(self) -> pl.DataFrame:
        """A row per crossing of a line, in time order."""
        return self.events.filter(event="crossing").drop("event").rename({"place": "line"})

    @cached_property
    def counts(self) -> pl.DataFrame:
        """A row per time bin, place, direction and class, zeros included. A zone's directions are enter and exit."""
        ways = [(zone.name, way) for zone in self.rules.zones for way in ("enter", "exit")]
        ways += [(line.name, way) for line in self.rules.lines for way in line.directions]
        found, time = self._events.filter(pl.col("index") >= 0), self.paths.table.time
        found = found.with_columns(
            direction=pl.coalesce("direction", "event"), bin=self._bin(time[found["row"].to_numpy()])
        )
        bins = _filled_range(self._bin(time), 1)
        grid = data_frame({"bin": bins}, self._bin_edges(bins))
        grid = grid.join(pl.DataFrame(ways, {"place": pl.String, "direction": pl.String}, orient="row"), how="cross")
        return self._tally(grid, found.with_columns(count=1), ["bin", "place", "direction"]).drop("bin")

    @cached_property
    def visits(self) -> pl.DataFrame:
        """A row per visit to a zone. The latency is the time from the track's start to the entry."""
        first, last, zones = self._visits
        since = (
            self.paths.table.time[first] - self.paths.table.time[self.paths.first[self.paths.track[first]]]
        ) / self.tick
        names = pl.Series([zone.name for zone in self.rules.zones], dtype=pl.String).gather(zones)
        columns = {
            f"latency_{self.time_unit}": since,
            f"duration_{self.time_unit}": _sums(self.paths.row_seconds, first, last) / self.tick,
            f"distance_{self.unit}": _sums(self.motion.distance, first + 1, last) / self.scale,
        }
        table = data_frame(self._who(first), {"zone": names, "visit": first}, self._span(first, last), columns)
        return table.with_columns(pl.col("visit").rank("ordinal").over("id", "zone")).sort("id", "first_frame", "zone")

    @cached_property
    def occupancy(self) -> pl.DataFrame:
        """A row per frame, zone and class: how many tracks are on a visit, including those that are hidden."""
        (first, last, zones), table = self._visits, self.paths.table
        frames = _filled_range(table.frame, self.paths.stride)
        when: dict[str, Any] = {"frame": frames}
        if self.timed and len(table):
            known, rows = np.unique(table.frame, return_index=True)
            when["time_s"] = np.interp(frames, known, table.time[rows])
        names = pl.Series("zone", [zone.name for zone in self.rules.zones], pl.String)
        steps = np.append(np.searchsorted(frames, table.frame[first]), np.searchsorted(frames, table.frame[last]) + 1)
        changes = data_frame(
            self._who(np.tile(first, 2)),
            {"zone": names.gather(np.tile(zones, 2)), "step": steps, "count": np.repeat([1, -1], len(first))},
        )
        grid = data_frame(when, {"step": np.arange(len(frames))}).join(names.to_frame(), how="cross")
        found = self._tally(grid, changes, ["step", "zone"]).drop("step")
        return found.with_columns(pl.col("count").cum_sum().over(name for name in ("zone", "class") if name in found))

    @cached_property
    def rests(self) -> pl.DataFrame:
        """A row per bout of rest, with where it began. The bouts add up to each track's time at rest."""
        first, last = runs(self._resting, self.motion.unbroken)
        columns = {f"duration_{self.time_unit}": _sums(self.motion.seconds, first, last) / self.tick}
        place = {name: values[first] for name, values in self.position_columns().items()}
        return data_frame(self._who(first), self._span(first - 1, last), columns, place)

    @cached_property
    def neighbours(self) -> pl.DataFrame:
        """A row per track and frame, with the nearest other track in its arena."""
        rows, (nearest, distance, _) = np.arange(len(self.paths.table)), self._neighbours
        other = pl.Series(self.paths.table.id[nearest]).set(pl.Series(nearest < 0), None)
        columns = {"nearest_id": other, f"nearest_distance_{self.unit}": distance / self.scale}
        return data_frame(self._when(rows), self._who(rows), columns).sort("frame", "id")

    @cached_property
    def contacts(self) -> pl.DataFrame:
        """A row per unbroken stretch in which two tracks are within the contact distance."""
        motion, pairs = self.motion, self._neighbours[2]
        one, other = pairs[np.lexsort((pairs[:, 0], motion.track[pairs[:, 1]], motion.track[pairs[:, 0]]))].T
        joined = (np.diff(one, prepend=-2) == 1) & (np.diff(other, prepend=-2) == 1)
        first, last = groups(joined & motion.unbroken[one] & motion.unbroken[other])
        apart = np.linalg.norm(motion.position[one] - motion.position[other], axis=1) / self.scale
        columns = {
            f"duration_{self.time_unit}": (np.subtract(*motion.table.time[one[[last, first]]]) + motion.interval)
            / self.tick,
            f"least_distance_{self.unit}": np.minimum.reduceat(apart, first),
        }
        second = {f"other_{name}": values for name, values in self._who(other[first]).items() if name != "arena"}
        found = data_frame(self._who(one[first]), second, self._span(one[first], one[last]), columns)
        return found.sort("first_frame", "id", "other_id")

    @cached_property
    def group(self) -> pl.DataFrame:
        """A row per frame, arena and class. Polarisation is the length of the mean unit vector of those that move."""
        motion, rows = self.motion, np.arange(len(self.paths.table))
        moves = motion.observed & ~self._resting & (motion.distance > 0)
        x, y = (_ratio(axis, motion.distance * moves) for axis in motion.step.T)
        columns = {"x": x, "y": y, "nearest": self._neighbours[1] / self.scale, "speed": self.speed}
        keys = self._when(rows) | {name: values for name, values in self._who(rows).items() if name != "id"}
        mean_direction = (pl.col("x").mean() ** 2 + pl.col("y").mean() ** 2).sqrt()
        summary = {
            "count": pl.len(),
            f"mean_speed_{self.speed_unit}": pl.col("speed").mean(),
            f"mean_nearest_distance_{self.unit}": pl.col("nearest").mean(),
            "polarisation": pl.when(pl.col("x").count() > 1).then(mean_direction),
        }
        return data_frame(keys, columns).group_by(list(keys)).agg(**summary).sort(list(keys))

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """A row per stretch of frames in which a track is missing, predicted or filled."""
        found = self.paths.gaps
        return data_frame(self._who(found["before"].to_numpy()), found.drop("id", "before", "after").to_dict())

    @cached_property
    def doubts(self) -> pl.DataFrame:
        """A row per moment worth checking by eye, the most doubtful first, with the `edit` that would mend it."""
        found = find_doubts(self.paths)
        rows, rest = found["row"].to_numpy(), found.select("other_id", "first_frame", "last_frame", "doubt", "edit")
        return data_frame(self._when(rows), {"kind": found["kind"]}, self._who(rows), rest.to_dict())

    def _rows_of(self, event: str, place: int, way: int = 0) -> Ints:
        return self._events.filter(event=event, index=place, way=way)["row"].to_numpy()

    def _place_totals(self, part: Ints, parts: int) -> dict[str, Any]:
        """The time in each zone and the crossings of each line, summed over the rows of each `part`."""
        totals: dict[str, Any] = {}
        for name, inside in self._inside.items():
            totals[f"time_in_{name}_{self.time_unit}"] = (
                np.bincount(part, self.paths.row_seconds * inside, parts) / self.tick
            )
        for index, line in enumerate(self.rules.lines, len(self.rules.zones)):
            for way, direction in enumerate(line.directions):
                rows = self._rows_of("crossing", index, way)
                totals[f"crossings_{line.name}_{direction}"] = np.bincount(part[rows], minlength=parts)
        return totals

    def _tally(self, grid: pl.DataFrame, found: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        """Each row of `grid`, once for each class, with the sum of the `count` of the `found` rows with its keys."""
        if "class" in found.columns:
            found, keys = found.with_columns(pl.col("class").fill_null("")), [*keys, "class"]
            classes = pl.concat([self._labels["class"].fill_null(""), found["class"]]).unique().sort()
            grid = grid.join(classes.to_frame(), how="cross")
        sums = found.group_by(keys).agg(pl.col("count").sum().cast(pl.Int64))
        joined = grid.with_row_index("order").join(sums, keys, "left").sort("order").drop("order")
        return joined.with_columns(pl.col("count").fill_null(0))

    def _bin(self, time: Floats) -> Ints:
        return np.floor(time / (self._bin_size * self.tick) + 1e-9).astype(np.int64)

    @property
    def _bin_size(self) -> float:
        return self.rules.bin_size or _BIN_SECONDS / self.tick

    def _bin_edges(self, bins: Ints) -> dict[str, Any]:
        return {
            f"bin_{edge}_{self.time_unit}": (bins + add) * self._bin_size for add, edge in enumerate(("start", "end"))
        }

    def _span(self, first: Ints, last: Ints) -> dict[str, Any]:
        table = self.paths.table
        start = {"start_s": table.time[first]} if self.timed else {}
        return {"first_frame": table.frame[first], "last_frame": table.frame[last]} | start

    def _heading(self, step: Floats) -> Floats:
        """Degrees from the x axis: anticlockwise on the screen, or towards the ground's y axis. NaN for no step."""
        up = step[:, 1] if self.rules.ground else -step[:, 1]
        return np.where(step.any(axis=1), np.degrees(np.arctan2(up, step[:, 0])) % 360, np.nan)


def _ratio(top: Floats, bottom: Any) -> Floats:
    return np.asarray(top / np.where(bottom, bottom, np.nan))


def _sums(values: Floats, first: Ints, last: Ints) -> Floats:
    """The sum of each stretch of rows, both ends included."""
    running = np.append(0, np.cumsum(values))
    return np.asarray(running[last + 1] - running[first])


def _filled_range(values: Ints, step: int) -> Ints:
    """Every `step`-th number from the least value to the greatest, and the values themselves."""
    present = np.unique(values)
    if not len(present) or (present[-1] - present[0]) // step > len(present) + _MOST_EMPTY:
        return present
    return np.union1d(present, np.arange(present[0], present[-1], step))
