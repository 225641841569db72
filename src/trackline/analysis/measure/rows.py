"""What is measured for each row of a recording's tracks: speed, rest, events and neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from trackline.analysis.measure.paths import Paths, on_plane
from trackline.errors import InputError
from trackline.ground import KM_PER_H, Ground
from trackline.regions import PATIENCE, Line, Region
from trackline.tables import DEFAULT_FPS, Tracks, class_labels
from trackline.types import Bools, Floats, Ints

_REST_BODIES_PER_SECOND = 0.15


@dataclass(frozen=True)
class Rules:
    """How to measure. The fields are the arguments of `measure`, and one from the video."""

    scale: float | None = None
    unit: str = "mm"
    ground: Ground | None = None
    zones: tuple[Region, ...] = ()
    lines: tuple[Line, ...] = ()
    smooth: bool | None = None
    rest_speed: float | None = None
    contact_distance: float | None = None
    bin_size: float | None = None
    patience: float = PATIENCE
    stretch: float = 1.0
    """The width of a pixel over its height."""

    def __post_init__(self) -> None:
        if self.ground and self.scale:
            raise InputError(
                "there is both a scale and a [ground]: the ground has its own unit, so leave out the scale"
            )


def speed_columns(prefix: str, speed: Floats, unit: str) -> dict[str, Any]:
    """Speeds under their column name, and in km/h too if the unit is ``m_per_s``."""
    more = {f"{prefix}speed_km_per_h": KM_PER_H * speed} if unit == "m_per_s" else {}
    return {f"{prefix}speed_{unit}": speed} | more


def is_timed(tracks: Tracks) -> bool:
    """Whether the tracks' times are known, rather than assumed."""
    return bool(tracks.footage.fps) or tracks.footage.times is not None


class RowValues:
    """The values from which `Measurements` makes its tables. Each is worked out when first used.

    Attributes
    ----------
    paths, motion
        The same rows in the picture, and as they are measured: on the ground and smoothed, if so chosen.
    scale
        Units of `motion` per reported `unit`.
    tick
        Seconds of the table's time column per reported `time_unit`, which is a second or a frame.
    """

    def __init__(self, tracks: Tracks, rules: Rules) -> None:
        self.rules, self.paths, self.timed = rules, Paths(tracks, rules.patience), is_timed(tracks)
        self.scale = rules.scale or 1.0
        self.unit = rules.ground.unit if rules.ground else rules.unit if rules.scale else "px"
        self.tick = 1.0 if self.timed else 1 / DEFAULT_FPS
        self.time_unit = "s" if self.timed else "frames"
        self.speed_unit = f"{self.unit}_per_{'s' if self.timed else 'frame'}"
        smooth = rules.ground is not None if rules.smooth is None else rules.smooth
        square = self.paths
        if rules.stretch != 1:
            square = Paths(replace(square.table, box=square.table.box * (2 * (rules.stretch, 1))), rules.patience)
        self.motion = on_plane(square, rules.ground, smooth=smooth) if smooth or rules.ground else square

    @cached_property
    def speed(self) -> Floats:
        """Per row of `paths`, the speed of the step into it, in `speed_unit`."""
        return np.asarray(self.motion.speed / self.scale * self.tick)

    def position_columns(self) -> dict[str, Any]:
        """Per row of `paths`, x and y under their column names."""
        return {f"{axis}_{self.unit}": values / self.scale for axis, values in zip("xy", self.motion.position.T)}

    @cached_property
    def _resting(self) -> Bools:
        motion = self.motion
        if self.rules.rest_speed is None:
            return motion.resting(_REST_BODIES_PER_SECOND * motion.body / max(1.0, 10 * motion.interval))
        return motion.resting(self.rules.rest_speed * self.scale / self.tick)

    @cached_property
    def _inside(self) -> dict[str, Bools]:
        """For each zone, the rows that belong to a visit."""
        if not self.rules.zones:
            return {}
        first, last, zones = self._visits
        changes = np.zeros((len(self.rules.zones), len(self.paths.table) + 1), np.int8)
        np.add.at(changes, (zones, first), 1)
        np.add.at(changes, (zones, last + 1), -1)
        return {zone.name: steps.cumsum()[:-1] > 0 for zone, steps in zip(self.rules.zones, changes)}

    @cached_property
    def _events(self) -> pl.DataFrame:
        """`events`, with each one's `row` of `paths`, the `index` of its place (zones first) and its `way`."""
        from trackline.analysis.events import KINDS, Events

        rules, order = self.rules, self.paths.frame_order
        events = Events(rules.zones, rules.lines, patience=rules.patience)
        found = np.concatenate([events.records(self.paths.table.take(order), self.paths.stride), events.last_records()])
        found = found[np.lexsort((found["place"], found["kind"], found["id"], found["frame"]))]
        rows, index, way = order[found["row"]], found["place"], found["way"]
        names = [None, *(place.name for place in events.places)]
        ways = [None] * 2 * (len(rules.zones) + 1) + [name for line in rules.lines for name in line.directions]
        who = self._who(rows)
        if "class" in who:
            labelled = Tracks.of(
                rows, np.zeros((len(rows), 4)), class_id=found["class_id"], class_names=self.paths.table.class_names
            )
            who["class"] = class_labels(labelled)
        columns = {
            "place": pl.Series(names, dtype=pl.String).gather(index + 1),
            "direction": pl.Series(ways, dtype=pl.String).gather(2 * index + 2 + way),
        }
        kinds = {"event": pl.Series(KINDS).gather(found["kind"])}
        return data_frame(
            self._when(rows), kinds, who, columns, {"row": rows, "index": index.copy(), "way": way.copy()}
        )

    @cached_property
    def _visits(self) -> tuple[Ints, Ints, Ints]:
        """The first row, last row and zone of each visit."""
        entries, exits = (self._events.filter(event=kind).sort("index", "row") for kind in ("enter", "exit"))
        return entries["row"].to_numpy(), (exits["row"] + exits["way"] - 1).to_numpy(), entries["index"].to_numpy()

    @cached_property
    def _neighbours(self) -> tuple[Ints, Floats, Ints]:
        """Per row, the nearest row (or -1) and its distance; and (N, 2) pairs of rows in contact."""
        from trackline.analysis.measure.kernels import find_neighbours

        motion, contact = self.motion, self.rules.contact_distance
        arena = (
            self._labels["arena"].rank("dense").fill_null(0).to_numpy()[motion.track] if "arena" in self._labels else 0
        )
        group = np.unique(motion.table.frame, return_inverse=True)[1] * (np.max(arena, initial=0) + 1) + arena
        reach = motion.body / 2 if contact is None else np.full(len(group), contact * self.scale / 2)
        order = np.lexsort((motion.position[:, 0], group))
        return find_neighbours(order[motion.located[order]], group.astype(np.int64), motion.position, reach)

    @cached_property
    def _labels(self) -> dict[str, pl.Series]:
        """Each track's commonest class, and its arena."""
        paths, table = self.paths, self.paths.table
        labels = {}
        if (table.class_id >= 0).any():
            votes = pl.DataFrame({"track": paths.track, "class": class_labels(table)})
            commonest = pl.col("class").drop_nulls().mode().sort().first()
            labels["class"] = votes.group_by("track", maintain_order=True).agg(commonest)["class"]
        if "arena" in table.extra:
            labels["arena"] = pl.Series(table.extra["arena"][paths.first].tolist(), strict=False)
        return labels

    def _who(self, rows: Ints) -> dict[str, Any]:
        track = self.paths.track[rows]
        return {"id": self.paths.table.id[rows]} | {name: labels.gather(track) for name, labels in self._labels.items()}

    def _when(self, rows: Ints) -> dict[str, Any]:
        table = self.paths.table
        return {"frame": table.frame[rows]} | ({"time_s": table.time[rows]} if self.timed else {})


def data_frame(*parts: dict[str, Any]) -> pl.DataFrame:
    """A Polars frame of all these columns, with null for NaN."""
    return pl.DataFrame({name: values for part in parts for name, values in part.items()}, nan_to_null=True)
