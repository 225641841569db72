"""`measure`: from tracks to tables of distance, speed, rest, zones, lines and neighbours."""

import logging
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import polars.selectors as cs

from trackline.analysis.measure.rows import Rules, is_timed, speed_columns
from trackline.analysis.measure.tables import TABLES, Measurements
from trackline.checks import Amount, Fps, Positive, Scale, Seconds, check_unit, checked
from trackline.errors import InputError
from trackline.forks import check_polars_works
from trackline.ground import read_ground
from trackline.io.kinds import is_path
from trackline.io.output import PathLike, check_outputs, check_suffix
from trackline.io.tables.dataset import list_tables
from trackline.io.tables.files import read_tracks
from trackline.io.tables.text import dump_csv, write_csv
from trackline.regions import Lines, Zones, anchor_points, read_lines, read_regions, warn_of_stray_places, with_anchors
from trackline.tables import Tracks
from trackline.types import Floats

if TYPE_CHECKING:
    from trackline.io.video import Video

log = logging.getLogger(__name__)
_LIVE_SECONDS = 1.0


@checked
def measure(
    tracks: Any,
    *,
    video: "PathLike | Video | None" = None,
    scale: Scale | None = None,
    unit: str = "mm",
    ground: Any = None,
    fps: Fps | None = None,
    zones: Zones = (),
    lines: Lines = (),
    smooth: bool | None = None,
    rest_speed: Amount | None = None,
    contact_distance: Positive | None = None,
    bin_size: Positive | None = None,
    patience: Seconds = Rules.patience,
) -> "Measurements | Experiment":
    """Measure a table or file of tracks. A list of files, or a folder, gives the same tables with a `file` column.

    Parameters
    ----------
    tracks
        `Tracks`, anything that `read_tracks` takes, a list of files or a folder.
    video
        The tracked video, which gives the times if the tracks have none.
    scale, unit
        Pixels per unit, and its name. With neither this nor `ground`, lengths are in pixels.
    ground
        Four or more places in the picture and on the ground, as in a settings file. Positions are then those of the
        boxes' bottom edges on the ground, in its unit.
    fps
        Frames captured a second; it overrides the table's times. With no rate at all, durations are in frames.
    zones, lines
        Places in pixels, as in a settings file: ``{"nest": {"circle": [320, 180, 80]}}``.
    smooth
        Whether to smooth each track as much as its jitter calls for. By default only with `ground`.
    rest_speed
        The speed, in the result's units, under which a track is at rest. The default is 0.15 body lengths a
        second, or per ten frames where those take longer.
    contact_distance
        Two tracks are in contact while they are nearer than this, in the result's unit. The default is a body length.
    bin_size
        The length of a time bin in seconds (default 60), or in frames if there are no times (default 1,800).
    patience
        Seconds for which a track may be unseen and still count as in its zone, or as crossing a line meanwhile.
    """
    check_polars_works()
    check_unit(unit)
    if (plane := read_ground(ground)) is not None:
        log.info(plane.describe())
    anchor = plane.anchor if plane else "centre"
    places = with_anchors(read_regions(zones), anchor), with_anchors(read_lines(lines), anchor)
    rules = Rules(scale, unit, plane, *places, smooth, rest_speed, contact_distance, bin_size, patience)
    if (files := _files(tracks)) is None:
        measured: Measurements | Experiment = _measure_one(read_tracks(tracks, fps=fps), video, rules)
    elif video is not None:
        raise InputError("one video cannot give the times of several track files: leave it out, or give --fps")
    else:
        measured = Experiment({name: _measure_one(read_tracks(file, fps=fps), None, rules) for name, file in files})
    if not measured.timed:
        log.warning("The tracks have no times, so durations are in frames. For seconds, give --fps or --video.")
    return measured


class Experiment:
    """The measurements of several files. It has each table of `Measurements`, for all of them, with a `file` column."""

    def __init__(self, files: Mapping[str, Measurements]) -> None:
        self.files = dict(files)
        known = {name: each.timed for name, each in files.items() if len(each.paths.table)}
        self.timed, self.rules = any(known.values()), next(iter(files.values())).rules
        for name in (name for name, timed in known.items() if timed != self.timed):
            raise InputError(f"{name} has no times, but other files have: give --fps")
        for name in files.keys() - known.keys():
            log.warning("%s has no tracks, so it has no rows in the tables.", name)
        self._filled = {name: files[name] for name in known} or self.files

    def __getattr__(self, table: str) -> pl.DataFrame:
        if table not in TABLES:
            raise AttributeError(f"there is no table {table!r}: choose from {', '.join(TABLES)}")
        parts: list[pl.DataFrame] = [
            getattr(each, table).select(pl.repeat(name, pl.len()).alias("file"), pl.all())
            for name, each in self._filled.items()
        ]
        return pl.concat(parts, how="diagonal_relaxed")


def write_tables(
    measured: Measurements | Experiment, wanted: Mapping[str, Path | None], inputs: Iterable[Path]
) -> None:
    """Write each named table to its path as CSV. `tracks` goes to stdout if it has none."""
    paths, rules = {name: path for name, path in wanted.items() if path is not None}, measured.rules
    check_outputs(paths.values(), inputs)
    for name, path in paths.items():
        check_suffix(path, "measurements", [".csv"])
        if name in ("crossings", "counts") and not (rules.lines or (name == "counts" and rules.zones)):
            raise InputError("there are no lines to cross: give --config a file with a [lines.NAME] table")
        if name in ("visits", "occupancy") and not rules.zones:
            raise InputError("there are no zones to visit: give --config a file with a [zones.NAME] table")
    rounded = cs.float().round_sig_figs(9)
    tables = {name: getattr(measured, name).with_columns(rounded) for name in {"tracks": None} | paths}
    for name, path in paths.items():
        write_csv(tables[name], path)
    if "tracks" not in paths:
        dump_csv(tables["tracks"], sys.stdout.buffer)


def add_units(tracks: Tracks, *, scale: float | None = None, unit: str = "mm", ground: Any = None) -> Tracks:
    """`tracks` with each position in real units, as extra columns such as ``x_mm`` and ``y_mm``, and its speed."""
    measured = Measurements(tracks, Rules(scale, unit, read_ground(ground)))
    columns = measured.position_columns() | speed_columns("", measured.speed, measured.speed_unit)
    return replace(
        tracks, extra=tracks.extra | {name: measured.paths.in_input_order(v).round(9) for name, v in columns.items()}
    )


def track_files_in(paths: Iterable[PathLike]) -> list[Path]:
    """The files among these paths, and the tables in the folders among them."""
    files = []
    for path in map(Path, paths):
        found = list_tables(path) if path.is_dir() else []
        if path.is_dir() and not found:
            raise InputError(f"{path} holds no track files: give the folder that trackline track wrote")
        files += found or [path]
    return list(dict.fromkeys(files))


def _files(tracks: Any) -> list[tuple[str, Path]] | None:
    """The name and path of each of several files, or None for a single table. Paths serve where names repeat."""
    if is_path(tracks) and Path(tracks).is_dir():
        tracks = [tracks]
    if not (isinstance(tracks, list | tuple) and tracks and all(map(is_path, tracks))):
        return None
    files = track_files_in(tracks)
    distinct = len({file.name for file in files}) == len(files)
    return [(file.name if distinct else file.as_posix(), file) for file in files]


def _measure_one(table: Tracks, video: "PathLike | Video | None", rules: Rules) -> Measurements:
    if video is not None:
        from trackline.io.video import Video

        table = with_video(table, video := video if isinstance(video, Video) else Video(video))
        if video.pixel_aspect != 1 and rules.ground is None:
            stretch = float(video.pixel_aspect) ** (-1 if video.orientation.transpose else 1)
            log.info("The video's pixels are not square, so x is multiplied by %.3g, as a player shows it.", stretch)
            rules = replace(rules, stretch=stretch)
    warn_of_stray_places((*rules.zones, *rules.lines), table.footage.size, table.box)
    return Measurements(table, rules)


def with_video(tracks: Tracks, video: "Video") -> Tracks:
    """The tracks with the video's picture size, and its times if they have none."""
    footage = video.scan(last := int(tracks.frame.max(initial=1)))
    video.check_reaches(last, "the tracks")
    if is_timed(tracks):
        return replace(tracks, footage=replace(tracks.footage, size=video.size))
    return replace(tracks, footage=footage, time=footage.time_of(tracks.frame))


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
        columns = {f"x_{self.unit}": points[:, 0], f"y_{self.unit}": points[:, 1]}
        columns |= speed_columns("", self._speeds(tracks, points, time), f"{self.unit}_per_s")
        return replace(tracks, extra=tracks.extra | {name: each.round(9) for name, each in columns.items()})

    def _speeds(self, tracks: Tracks, points: Floats, time: float) -> Floats:
        times = self._rows[:, 0]
        kept = times >= min(time - _LIVE_SECONDS, times.max(initial=-np.inf))  # at a low rate, the frame before stays
        self._ids = np.append(self._ids[kept], tracks.id)
        self._rows = np.vstack([self._rows[kept], np.column_stack([np.full(len(points), time), points])])
        index = np.unique(self._ids, return_inverse=True)[1]
        count = np.bincount(index)
        t, x, y = (column - (np.bincount(index, column) / count)[index] for column in self._rows.T)
        spread = np.bincount(index, t * t)
        spread = np.where(spread > count * (_LIVE_SECONDS / 2) ** 2 / 12, spread, np.nan)
        speeds = np.hypot(np.bincount(index, t * x), np.bincount(index, t * y)) / spread
        return np.asarray(speeds[index[len(index) - len(tracks) :]])
