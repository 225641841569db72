"""Distance, speed, heading, rest, time in zones and line crossings, with the units in the column names."""

import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from trackline.analysis.measure.paths import Paths, find_crossings
from trackline.analysis.measure.switch_candidates import find_doubts
from trackline.checks import Amount, Fps, Scale, check_unit, checked
from trackline.errors import InputError
from trackline.io.output import PathLike, check_outputs, check_suffix
from trackline.io.tables.files import read_tracks
from trackline.io.tables.frames import SOURCE_NAMES, class_labels
from trackline.io.tables.text import dump_csv, write_csv
from trackline.regions import Line, Lines, Region, Zones, read_lines, read_regions
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats

if TYPE_CHECKING:
    from trackline.io.video import Video

log = logging.getLogger(__name__)

_REST_BODIES_PER_SECOND = 0.15


@checked
def measure(
    tracks: Any,
    *,
    video: "PathLike | Video | None" = None,
    scale: Scale | None = None,
    unit: str = "mm",
    fps: Fps | None = None,
    zones: Zones = (),
    lines: Lines = (),
    rest_speed: Amount | None = None,
) -> "Measurements":
    """Measure the centres of `tracks`, a table or file.

    Parameters
    ----------
    video
        The tracked video, which gives the times if the tracks have none.
    scale
        Pixels per `unit`. Without it, lengths are in pixels.
    fps
        Frames captured a second; it overrides the table's times. With no rate at all, durations are in frames.
    zones, lines
        Places in pixels, as in a settings file: ``{"nest": {"circle": [320, 180, 80]}}``.
    rest_speed
        The speed, in the result's units, under which a track is at rest. The default is 0.15 body lengths a
        second, or per ten frames where those take longer.
    """
    check_unit(unit)
    table = read_tracks(tracks, fps=fps)
    if video is not None:
        from trackline.io.video import Video

        table = _with_video(table, video if isinstance(video, Video) else Video(video))
    measurements = Measurements(table, scale, unit, read_regions(zones), read_lines(lines), rest_speed)
    if not measurements.timed:
        log.warning("The tracks have no times, so durations are in frames. For seconds, give --fps or --video.")
    width, height = table.footage.size or (np.inf, np.inf)
    for zone in measurements.zones:
        if (zone.outline.min(axis=0) >= (width, height)).any():
            log.warning("The zone %s lies outside the picture, which is %d x %d pixels.", zone.name, width, height)
    return measurements


class Measurements:
    """Polars tables, each worked out when first used: `tracks`, `frames`, `crossings`, `gaps` and `doubts`."""

    def __init__(
        self,
        tracks: Tracks,
        scale: float | None,
        unit: str,
        zones: Sequence[Region],
        lines: Sequence[Line],
        rest_speed: float | None,
    ) -> None:
        self.paths, self.zones, self.lines = Paths(tracks), zones, lines
        self.scale, self.unit = (scale, unit) if scale else (1.0, "px")
        self.timed = _is_timed(tracks)
        self.tick = 1.0 if self.timed else 1 / DEFAULT_FPS
        """Seconds of the table's time column per reported unit of time, which is a second or a frame."""
        self.time_unit = "s" if self.timed else "frames"
        self.speed_unit = f"{self.unit}_per_{'s' if self.timed else 'frame'}"
        self._rest_speed = rest_speed

    @cached_property
    def speed(self) -> Floats:
        """Per row of `paths`, the speed of the step into it, in `speed_unit`."""
        return np.asarray(self.paths.speed / self.scale * self.tick)

    @cached_property
    def frames(self) -> pl.DataFrame:
        """A row per track and frame. Steps are from the track's previous row, and empty in its first."""
        paths, table = self.paths, self.paths.table
        columns: dict[str, Any] = {"frame": table.frame, **({"time_s": table.time} if self.timed else {})}
        columns |= {
            "id": table.id,
            f"x_{self.unit}": paths.position[:, 0] / self.scale,
            f"y_{self.unit}": paths.position[:, 1] / self.scale,
            f"distance_{self.unit}": np.where(paths.follows, paths.distance / self.scale, np.nan),
            f"speed_{self.speed_unit}": self.speed,
            "heading_deg": np.where(self._resting, np.nan, _heading(paths.step)),
            "resting": pl.Series(self._resting).set(pl.Series(~paths.observed), None),
            "source": pl.Series(SOURCE_NAMES).gather(table.source),
        }
        columns |= {f"in_{name}": inside for name, inside in self._inside.items()}
        return pl.DataFrame(columns, nan_to_null=True).sort("frame", "id")

    @cached_property
    def tracks(self) -> pl.DataFrame:
        """A row per track."""
        paths, table, time = self.paths, self.paths.table, self.time_unit
        first, last = paths.first, paths.last
        distance, span = paths.total(paths.distance) / self.scale, (table.time[last] - table.time[first]) / self.tick
        net = (paths.position[last] - paths.position[first]) / self.scale
        fastest = np.full(len(first), np.nan)
        np.fmax.at(fastest, paths.track, self.speed)
        columns: dict[str, Any] = {"id": table.id[first], **self._labels()}
        columns |= {
            "first_frame": table.frame[first],
            "last_frame": table.frame[last],
            "unseen_frames": paths.total(paths.skipped + (table.source != Source.DETECTED)).astype(np.int64),
            f"duration_{time}": span + paths.row_seconds[last] / self.tick,
            f"distance_{self.unit}": distance,
            f"moving_distance_{self.unit}": paths.total(paths.distance * ~self._resting) / self.scale,
            f"displacement_{self.unit}": np.hypot(net[:, 0], net[:, 1]),
            "heading_deg": _heading(net),
            f"mean_speed_{self.speed_unit}": distance
            * self.tick
            / np.where(paths.seen_seconds, paths.seen_seconds, np.nan),
            f"max_speed_{self.speed_unit}": fastest,
            f"rest_{time}": paths.total(paths.seconds * self._resting) / self.tick,
        }
        for name, inside in self._inside.items():
            columns[f"time_in_{name}_{time}"] = paths.total(paths.row_seconds * inside) / self.tick
        for line, (rows, way) in zip(self.lines, self._crossed):
            for index, direction in enumerate(line.directions):
                count = np.bincount(paths.track[rows[way == index]], minlength=len(first))
                columns[f"crossings_{line.name}_{direction}"] = count
        return pl.DataFrame(columns, nan_to_null=True)

    @cached_property
    def crossings(self) -> pl.DataFrame:
        """A row per crossing of a line, in time order."""
        rows = np.concatenate([np.empty(0, np.int64), *(rows for rows, _ in self._crossed)])
        names = [
            (line.name, line.directions[way]) for line, (_, ways) in zip(self.lines, self._crossed) for way in ways
        ]
        named = pl.DataFrame(names, {"line": pl.String, "direction": pl.String}, orient="row")
        return self._when(rows).with_columns(pl.Series("id", self.paths.table.id[rows]), *named).sort("frame", "id")

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """A row per stretch of frames in which a track is missing, predicted or filled."""
        return self.paths.gaps.drop("before", "after")

    @cached_property
    def doubts(self) -> pl.DataFrame:
        """A row per moment worth checking by eye, the most doubtful first."""
        found = find_doubts(self.paths)
        described = found.select("kind", "id", "other_id", "first_frame", "last_frame", "doubt")
        return self._when(found["row"].to_numpy()).with_columns(*described)

    def write(self, wanted: Mapping[str, Path | None], inputs: Iterable[Path] = ()) -> None:
        """Write each named table to its path as CSV. `tracks` goes to stdout if it has none."""
        paths = {name: path for name, path in wanted.items() if path is not None}
        check_outputs(paths.values(), inputs)
        for path in paths.values():
            check_suffix(path, "measurements", [".csv"])
        if "crossings" in paths and not self.lines:
            raise InputError("there are no lines to cross: give --config a file with a [lines.NAME] table")
        rounded = cs.float().round_sig_figs(9)
        for name, path in paths.items():
            write_csv(getattr(self, name).with_columns(rounded), path)
        if "tracks" not in paths:
            dump_csv(self.tracks.with_columns(rounded), sys.stdout.buffer)

    @cached_property
    def _resting(self) -> Bools:
        if self._rest_speed is None:
            return self.paths.resting(_REST_BODIES_PER_SECOND * self.paths.body / max(1.0, 10 * self.paths.interval))
        return self.paths.resting(self._rest_speed * self.scale / self.tick)

    @cached_property
    def _inside(self) -> dict[str, Bools]:
        return {zone.name: zone.contains(self.paths.position) for zone in self.zones}

    @cached_property
    def _crossed(self) -> list[tuple[Any, Any]]:
        return [find_crossings(self.paths, line) for line in self.lines]

    def _when(self, rows: Any) -> pl.DataFrame:
        table = self.paths.table
        return pl.DataFrame({"frame": table.frame[rows], **({"time_s": table.time[rows]} if self.timed else {})})

    def _labels(self) -> dict[str, Any]:
        """Each track's commonest class, and its arena."""
        paths, table = self.paths, self.paths.table
        labels: dict[str, Any] = {}
        if (table.class_id >= 0).any():
            votes = pl.DataFrame({"track": paths.track, "class": class_labels(table)})
            commonest = pl.col("class").drop_nulls().mode().sort().first()
            labels["class"] = votes.group_by("track", maintain_order=True).agg(commonest)["class"]
        if "arena" in table.extra:
            labels["arena"] = table.extra["arena"][paths.first].tolist()
        return labels


def add_units(tracks: Tracks, *, scale: float, unit: str = "mm") -> Tracks:
    """`tracks` with each centre in real units, as extra columns such as ``x_mm`` and ``y_mm``, and its speed."""
    measured = Measurements(tracks, scale, unit, (), (), None)
    speed = measured.paths.in_input_order(measured.speed)
    x, y = tracks.centre.T / scale
    return replace(tracks, extra=tracks.extra | {f"x_{unit}": x, f"y_{unit}": y, f"speed_{measured.speed_unit}": speed})


def _is_timed(tracks: Tracks) -> bool:
    """Whether the tracks' times are known, rather than assumed."""
    return bool(tracks.footage.fps) or tracks.footage.times is not None


def _with_video(tracks: Tracks, video: "Video") -> Tracks:
    """The tracks with the video's picture size, and its times if they have none."""
    footage = video.scan(last := int(tracks.frame.max(initial=1)))
    video.check_reaches(last, "the tracks")
    if _is_timed(tracks):
        return replace(tracks, footage=replace(tracks.footage, size=video.size))
    return replace(tracks, footage=footage, time=footage.time_of(tracks.frame))


def _heading(step: Floats) -> Floats:
    """Degrees anticlockwise from the right, as seen on the screen; NaN for no step."""
    return np.where(step.any(axis=1), np.degrees(np.arctan2(-step[:, 1], step[:, 0])) % 360, np.nan)
