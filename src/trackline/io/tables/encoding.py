"""Tables as the bytes of each output format."""

import io
import math
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from trackline.errors import InputError, unknown
from trackline.io.kinds import FORMATS
from trackline.io.output import PathLike
from trackline.io.tables.columns import KITTI_COLUMNS
from trackline.io.tables.text import dump_csv
from trackline.tables import Detections, Tracks, class_labels
from trackline.types import Ints

_KITTI_UNKNOWN = {"alpha": -10, "x_3d": -1000, "y_3d": -1000, "z_3d": -1000, "rotation_y": -10}


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format that `write_tracks` would use. Call it before long work, to refuse a wrong name early."""
    if format is not None and format not in FORMATS.values():
        raise unknown("format", format, FORMATS.values())
    if format is None and Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the extension picks the format, so end the name in one of {', '.join(FORMATS)}")
    return format or FORMATS[Path(path).suffix.lower()]


def dump_tracks(table: Detections, file: IO[bytes], format: str, *, header: bool = True) -> None:
    """Write to an open file. Only CSV has a `header`."""
    if format == "mot":
        dump_csv(_as_mot(table), file, header=False)
    elif format == "kitti":
        dump_csv(_as_kitti(table), file, separator=" ", header=False)
    elif format == "csv":
        dump_csv(_rounded(table.to_polars()), file, header=header)
    elif format == "jsonl":
        _rounded(table.to_polars()).write_ndjson(file)
    else:
        table.to_polars().write_parquet(file)


def encode_tracks(table: Detections, format: str, header: bool = True) -> bytes:
    """What `write_tracks` would write, for a stream."""
    buffer = io.BytesIO()
    dump_tracks(table, buffer, output_format("", format), header=header)
    return buffer.getvalue()


def _rounded(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep six decimals, or more of small coordinates: enough for any input, and short of floating-point dust."""
    coordinates = [name for name in ("x", "y", "w", "h", "x1", "y1", "x2", "y2") if name in frame.columns[:10]]
    coordinates = [name for name in coordinates if frame[name].dtype == pl.Float64]
    largest = float(np.nan_to_num(np.abs(frame[coordinates[0]].to_numpy())).max(initial=0))
    decimals = min(max(6, 8 - math.floor(math.log10(largest or 1))), 20)
    coordinates += ["cx", "cy"] if "row" in frame.columns and frame.columns[-2:] == ["cx", "cy"] else []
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
