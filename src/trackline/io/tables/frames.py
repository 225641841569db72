"""Data frames and arrays: a `Sheet` from any table, and a Polars frame from `Detections` or `Tracks`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.io.kinds import PICTURE_SUFFIXES, UNREAD_SUFFIXES, VIDEO_SUFFIXES, is_path
from trackline.io.tables.sheet import Sheet
from trackline.io.tables.text import read_delimited
from trackline.tables import Detections, Source, Tracks

SOURCE_NAMES = [source.name.lower() for source in Source]


def to_sheet(source: Any) -> Sheet:
    """Open a text, Parquet or JSON lines file, a pandas or Polars frame, a mapping of columns, or an array."""
    if is_path(source):
        return _read_file(Path(source))
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Sheet("the table", source.lazy().collect())
    try:
        return _from_memory(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"this {type(source).__name__} is not a table ({error}): give a path, a data frame, "
            "or an array whose rows are frame, id, x, y, w, h and optionally score"
        ) from error


def to_frame(table: Detections) -> pl.DataFrame:
    """The columns frame, time, id, x, y, w, h, score, class, source and row, then the user's own.

    x, y is a box's top left corner; points have no w and h. Time and class are left out where they are unknown.
    """
    columns: dict[str, Any] = {"frame": table.frame}
    if table.footage.fps or table.footage.times is not None or (table.time != table.footage.time_of(table.frame)).any():
        columns["time"] = table.time
    if isinstance(table, Tracks):
        columns["id"] = table.id
    columns |= {"x": table.box[:, 0], "y": table.box[:, 1]}
    if not table.points:
        with np.errstate(invalid="ignore"):
            columns |= {"w": table.box[:, 2] - table.box[:, 0], "h": table.box[:, 3] - table.box[:, 1]}
    columns["score"] = table.score
    if table.class_names or (table.class_id >= 0).any():
        columns["class"] = class_labels(table) if table.class_names else table.class_id
    if isinstance(table, Tracks):
        columns |= {"source": pl.Series(SOURCE_NAMES).gather(table.source), "row": table.row}
    for name, values in table.extra.items():
        while name in columns:
            name = f"input_{name}"
        columns[name] = _to_series(name, values)
    return pl.DataFrame(columns)


def class_labels(table: Detections) -> pl.Series:
    """Each row's class as text: its name, else its number, else null."""
    ids, index = np.unique(table.class_id, return_inverse=True)
    names = table.class_names
    labels = [None if id < 0 else names[id] if id < len(names) else str(id) for id in ids]
    return pl.Series("class", labels, pl.String).gather(index)


def _read_file(path: Path) -> Sheet:
    if path.is_dir():
        raise InputError(f"{path} is a folder: give a file")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in PICTURE_SUFFIXES:
        raise InputError(f"{path} is a video or picture, where a table belongs: trackline track makes one from it")
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read: save the table as CSV or Parquet")
    if suffix not in (".parquet", ".pq", ".jsonl") or (suffix == ".jsonl" and not path.stat().st_size):
        return read_delimited(path)
    try:
        with path.open("rb") as file:
            cells = pl.read_ndjson(file, infer_schema_length=None) if suffix == ".jsonl" else pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged or not a {suffix} file: {str(error).splitlines()[0]}") from error
    return Sheet(str(path), cells)


def _from_memory(source: Any) -> Sheet:
    if hasattr(source, "reset_index") and hasattr(source, "columns"):  # pandas, whose own conversion needs pyarrow
        if levels := [name for name in source.index.names if name is not None and name not in source.columns]:
            source = source.reset_index(levels)
        if not all(isinstance(name, int) for name in source.columns):
            return Sheet("the table", pl.DataFrame([_from_pandas(str(name), cells) for name, cells in source.items()]))
    elif isinstance(source, Mapping):
        return Sheet("the table", pl.DataFrame([_to_series(str(name), cells) for name, cells in source.items()]))
    elif isinstance(source, list) and source and isinstance(source[0], Mapping):
        return Sheet("the table", pl.DataFrame(source, infer_schema_length=None))
    elif isinstance(source, np.ndarray) and source.dtype.names:
        return Sheet("the table", pl.DataFrame(source))
    array = np.asarray(source, np.float64)
    if array.size and array.ndim != 2:
        raise ValueError(f"its shape is {array.shape}")
    columns = {f"column {place + 1}": column for place, column in enumerate(array.T if array.size else ())}
    return Sheet("the array", pl.DataFrame(columns), named=False)


def _from_pandas(name: str, cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype != object:
        return _to_series(name, cells.to_numpy())
    return _to_series(name, cells.to_numpy(dtype=object, na_value=None))


def _to_series(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "O":
        cells = cells.tolist()
    elif isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        cells = cells if np.datetime_data(cells.dtype)[0] in ("ms", "ns") else cells.astype(f"{cells.dtype.kind}8[us]")
    series = pl.Series("", cells, strict=False, nan_to_null=True)
    if series.dtype == pl.Object:  # no file format holds Python objects
        series = pl.Series("", [None if cell is None else str(cell) for cell in cells], pl.String)
    return series.alias(name)
