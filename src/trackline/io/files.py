"""Reading and writing detections, tracks and camera motion."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from trackline.core.arrays import Floats, Ints
from trackline.errors import InputError, unknown
from trackline.io.columns import KITTI_COLUMNS, Layout, find_layout
from trackline.io.dataset import footage_above
from trackline.io.frames import class_labels, to_frame, to_sheet
from trackline.io.output import PathLike, atomic
from trackline.io.rows import detections_of, tracks_of
from trackline.io.text import write_csv
from trackline.tables import Detections, Footage, Tracks

T = TypeVar("T", bound=Detections)

FORMATS = {".txt": "mot", ".kitti": "kitti", ".csv": "csv", ".parquet": "parquet", ".jsonl": "jsonl"}
"""The format that each extension is written in."""

_KITTI_UNKNOWN = {"alpha": -10, "x_3d": -1000, "y_3d": -1000, "z_3d": -1000, "rotation_y": -10}


def read_detections(source: Any, *, fps: float | None = None) -> Detections:
    """Read detections, in their input order.

    Parameters
    ----------
    source
        A MOT, KITTI, CSV or Parquet file; a pandas or Polars frame or a mapping of columns, named as in a CSV file;
        or an array with MOT's columns.
    fps
        Frames a second. It overrides a time column and the ``seqinfo.ini`` above the file's ``det`` folder.
    """
    table = source if isinstance(source, Detections) else detections_of(*_open(source), timed=fps is None)
    return _at_rate(table, fps)


def read_tracks(source: Any, *, fps: float | None = None) -> Tracks:
    """Read tracks or ground truth, in frame order. Takes what `read_detections` takes, with an id column.

    Rows with no position or a negative id are left out.
    """
    if isinstance(source, Detections) and not isinstance(source, Tracks):
        raise InputError("these are detections, with no ids: track them first")
    table = source if isinstance(source, Tracks) else tracks_of(*_open(source), timed=fps is None)
    return _at_rate(table, fps)


def read_truth(source: Any) -> Tracks:
    """`read_tracks`, but keeping the regions to ignore, which have no id."""
    return read_tracks(source) if isinstance(source, Detections) else tracks_of(*_open(source), keep_regions=True)


def read_camera_motion(source: Any) -> tuple[Ints, Floats]:
    """Read rows of frame, a11, a12, tx, a21, a22, ty: the picture's motion from the previous frame into that one.

    Returns the frames in rising order, and their (K, 2, 3) matrices.
    """
    sheet = to_sheet(source)
    if not len(sheet):
        return np.zeros(0, np.int64), np.zeros((0, 2, 3))
    if sheet.cells.width != 7:
        raise sheet.error(0, f"{sheet.cells.width} columns, where camera motion has frame, a11, a12, tx, a21, a22, ty")
    by_name = [name for part in ("frame", "a11", "a12", "tx", "a21", "a22", "ty") if (name := sheet.find(part))]
    names = by_name if len(by_name) == 7 else sheet.cells.columns
    frames = sheet.integers(names[0])
    sheet.refuse(frames < 1, names[0], "frames count from 1, so add 1 to every frame")
    order = np.argsort(frames, kind="stable")
    sheet.refuse(np.isin(np.arange(len(frames)), order[1:][np.diff(frames[order]) == 0]), names[0], "it is repeated")
    motion = np.column_stack([sheet.numbers(name) for name in names[1:]]).reshape(-1, 2, 3)
    scale = motion[:, 0, 0] * motion[:, 1, 1] - motion[:, 0, 1] * motion[:, 1, 0]
    sheet.refuse((scale < 0.01) | (scale > 100), names[0], "no camera moves like this; no motion is 1,0,0,0,1,0")
    return frames[order], motion[order]


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format that `write_tracks` would use. Call it before long work, to refuse a wrong name early."""
    if format is not None and format not in FORMATS.values():
        raise unknown("format", format, FORMATS.values())
    if format is None and Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the extension picks the format, so end the name in one of {', '.join(FORMATS)}")
    return format or FORMATS[Path(path).suffix.lower()]


def write_tracks(tracks: Detections, path: PathLike, *, format: str | None = None) -> None:
    """Write tracks, or detections, whole or not at all.

    The extension picks the format unless `format` does: "mot" (.txt), "kitti", "csv", "parquet" or "jsonl".
    The last three hold every column. MOT has no room for time, class, source or the user's columns.
    """
    format = output_format(path, format)
    if format in ("mot", "kitti"):
        frame = _as_mot(tracks) if format == "mot" else _as_kitti(tracks)
        write_csv(frame, path, separator="," if format == "mot" else " ", header=False)
    elif format == "csv":
        write_csv(_rounded(to_frame(tracks)), path)
    else:
        with atomic(path) as temporary, temporary.open("wb") as file:
            frame = to_frame(tracks)
            frame.write_parquet(file) if format == "parquet" else _rounded(frame).write_ndjson(file)


def _open(source: Any) -> tuple[Layout, Footage]:
    layout = find_layout(to_sheet(source))
    return layout, footage_above(Path(source)) if isinstance(source, str | os.PathLike) else Footage()


def _at_rate(table: T, fps: float | None) -> T:
    if fps is None:
        return table
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number of frames a second, not {fps}")
    footage = replace(table.footage, fps=fps, times=None)
    return replace(table, footage=footage, time=footage.time_of(table.frame))


def _rounded(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep six decimals, or more of small coordinates: enough for any input, and short of floating-point dust."""
    coordinates = [name for name in ("x", "y", "w", "h", "x1", "y1", "x2", "y2") if name in frame.columns[:10]]
    coordinates = [name for name in coordinates if frame[name].dtype == pl.Float64]
    largest = float(np.nan_to_num(np.abs(frame[coordinates[0]].to_numpy())).max(initial=0))
    decimals = min(max(6, 8 - math.floor(math.log10(largest or 1))), 20)
    others = [name for name in ("time", "score") if name in frame.columns and frame[name].dtype == pl.Float64]
    return frame.with_columns(pl.col(coordinates).round(decimals), pl.col(others).round(6))


def _ids(table: Detections) -> Ints:
    return table.id if isinstance(table, Tracks) else np.full(len(table), -1)


def _as_mot(table: Detections) -> pl.DataFrame:
    x1, y1, x2, y2 = table.box.T
    columns = {"frame": table.frame, "id": _ids(table), "x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1}
    unspecified = np.full(len(table), -1, np.int8)  # TrackEval refuses a class above 1 in the eighth column
    return _rounded(pl.DataFrame(columns | {"score": table.score} | dict.fromkeys("abc", unspecified)))


def _as_kitti(table: Detections) -> pl.DataFrame:
    label = class_labels(table).str.replace_all(r'[\s"]+', "_").fill_null("Misc")
    known = {"frame": table.frame - 1, "id": _ids(table), "class": label, "score": table.score}
    known |= dict(zip(("x1", "y1", "x2", "y2"), table.box.T))
    for name in set(KITTI_COLUMNS) - known.keys():
        default, given = _KITTI_UNKNOWN.get(name, -1), table.extra.get(name)
        usable = given is not None and given.dtype.kind in "if"
        known[name] = np.nan_to_num(table[name], nan=default) if usable else np.full(len(table), default)
    return _rounded(pl.DataFrame({name: known[name] for name in KITTI_COLUMNS}))
