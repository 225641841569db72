"""Tables as the bytes of each output format."""

import io
import math
from dataclasses import replace
from typing import IO, TypeVar

import numpy as np
import polars as pl

from trackline import rle
from trackline.errors import InputError
from trackline.forks import check_polars_works
from trackline.io.kinds import SLEAP_FORMATS, output_format
from trackline.io.tables.columns import KITTI_COLUMNS, MOTS_COLUMNS
from trackline.io.tables.pose import dump_deeplabcut
from trackline.io.tables.rows import classes_named
from trackline.io.tables.text import dump_csv
from trackline.tables import Detections, class_labels, ids_of
from trackline.types import Ints

MOTS_CLASSES = {"car": 1, "pedestrian": 2}
_COORDINATES = ("x", "y", "w", "h", "x1", "y1", "x2", "y2")
_KITTI_UNKNOWN = {"alpha": -10, "x_3d": -1000, "y_3d": -1000, "z_3d": -1000, "rotation_y": -10}

T = TypeVar("T", bound=Detections)


def with_benchmark_classes(table: T) -> T:
    """The table with the class "person" named "Pedestrian". To KITTI, a "Person" sits, and is not scored."""
    if classes_named(table, "pedestrian") or ("truncated" in table.extra and "Person" in table.class_names):
        return table
    names = tuple("Pedestrian" if name.lower() == "person" else name for name in table.class_names)
    return replace(table, class_names=names)


def mots_classes(table: Detections) -> Ints:
    """Each row's class as MOTS numbers it. Numbers stay as they are, and other names become -1."""
    if not table.class_names:
        return table.class_id
    numbers = [MOTS_CLASSES.get(name.lower(), -1) for name in with_benchmark_classes(table).class_names]
    return np.array([*numbers, -1])[np.minimum(table.class_id, len(numbers))]


def dump_tracks(table: Detections, file: IO[bytes], format: str) -> None:
    """Write to an open file."""
    check_polars_works()
    if format == "mot":
        dump_csv(_as_mot(table), file, header=False)
    elif format == "kitti":
        dump_csv(_as_kitti(table), file, separator=" ", header=False)
    elif format == "csv":
        dump_csv(_rounded(table.to_polars()), file)
    elif format in ("mots", "kitti-mots"):
        from_zero = format == "kitti-mots" or table.footage.first_frame == 0
        _as_mots(table, from_zero).write_csv(file, separator=" ", include_header=False, quote_style="never")
    elif format == "dlc":
        dump_deeplabcut(table, file)
    elif format in SLEAP_FORMATS:
        raise InputError(f"{format} is not text: name a file with -o")
    else:  # Polars' own errors for a full disk are not OSError, so Python does the writing
        buffer = io.BytesIO()
        if format == "jsonl":
            _rounded(table.to_polars()).write_ndjson(buffer)
        else:
            table.to_polars().write_parquet(buffer)
        file.write(buffer.getbuffer())


def encode_tracks(table: Detections, format: str) -> bytes:
    """What `write_tracks` would write, for a stream."""
    buffer = io.BytesIO()
    dump_tracks(table, buffer, output_format("", format))
    return buffer.getvalue()


def _rounded(frame: pl.DataFrame) -> pl.DataFrame:
    """Keep six decimals, or more of small coordinates: enough for any input, and short of floating-point dust."""
    coordinates: list[str] = [name for name in _COORDINATES if name in frame.columns[:10]]
    coordinates = [name for name in coordinates if frame[name].dtype == pl.Float64]
    largest = float(np.nan_to_num(np.abs(frame[coordinates[0]].to_numpy())).max(initial=0))
    decimals = min(max(6, 8 - math.floor(math.log10(largest or 1))), 20)
    coordinates += ["cx", "cy"] if "row" in frame.columns and frame.columns[-2:] == ["cx", "cy"] else []
    others = [name for name in ("time", "score") if name in frame.columns and frame[name].dtype == pl.Float64]
    return frame.with_columns(pl.col(coordinates).round(decimals), pl.col(others).round(6))


def _as_mot(table: Detections) -> pl.DataFrame:
    x1, y1, x2, y2 = table.box.T
    columns = {"frame": table.frame, "id": ids_of(table), "x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1}
    unspecified = np.full(len(table), -1, np.int8)  # TrackEval refuses a class above 1 in the eighth column
    return _rounded(pl.DataFrame(columns | {"score": table.score} | dict.fromkeys("abc", unspecified)))


def _as_kitti(table: Detections) -> pl.DataFrame:
    label = class_labels(with_benchmark_classes(table)).str.replace_all(r'[\s"]+', "_").fill_null("Misc")
    known = {"frame": table.frame - 1, "id": ids_of(table), "class": label, "score": table.score}
    known |= dict(zip(("x1", "y1", "x2", "y2"), table.box.T))
    for name in set(KITTI_COLUMNS) - known.keys():
        default, given = _KITTI_UNKNOWN.get(name, -1), table.extra.get(name)
        usable = given is not None and given.dtype.kind in "if"
        known[name] = np.nan_to_num(table[name], nan=default) if usable else np.full(len(table), default)
    return _rounded(pl.DataFrame({name: known[name] for name in KITTI_COLUMNS}))


def _as_mots(table: Detections, from_zero: bool) -> pl.DataFrame:
    """The rows that have a mask. MOTS allows no overlaps, so a shared pixel goes to the higher score."""
    if table.masks is None and len(table):
        raise InputError("MOTS files hold masks, and these tracks have none: write MOT's .txt or a .csv")
    if table.masks is None:
        return pl.DataFrame(schema=MOTS_COLUMNS)
    rows = np.flatnonzero([isinstance(text, str) and text != "" for text in table.masks])
    rows = rows[np.lexsort((-table.score[rows], table.frame[rows]))]
    frames = np.split(table.masks[rows], np.flatnonzero(np.diff(table.frame[rows])) + 1)
    masks = np.concatenate(list(map(rle.without_overlaps, frames)))
    columns = (table.frame - from_zero, ids_of(table), mots_classes(table), *table["mask_size"].astype(np.int64).T)
    cells = pl.DataFrame(dict(zip(MOTS_COLUMNS, (column[rows] for column in columns))))
    return cells.with_columns(mask=pl.Series(masks.tolist(), dtype=pl.String)).filter(pl.col("mask") != "")
