"""Opens any file, data frame or array as a `Sheet`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trackline.errors import InputError
from trackline.forks import check_polars_works
from trackline.io.kinds import PICTURE_SUFFIXES, UNREAD_SUFFIXES, VIDEO_SUFFIXES, is_label_folder, is_path
from trackline.io.tables.dataset import Sequence
from trackline.io.tables.detector_files import read_json, read_labels
from trackline.io.tables.pose import read_deeplabcut_csv, read_hdf5
from trackline.io.tables.sheet import Sheet
from trackline.io.tables.text import read_delimited, read_text
from trackline.tables import SOURCE_NAMES as SOURCE_NAMES
from trackline.tables import class_labels as class_labels
from trackline.tables import to_series


def to_sheet(source: Any, video: Any = None) -> Sheet:
    """Open a file, a folder of YOLO labels, a pandas or Polars frame, a mapping of columns, or an array.

    `video` is the `Video` that the table describes, for formats that need its size or its pictures' names.
    """
    check_polars_works()
    if is_path(source):
        return _read_file(Path(source), video)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return Sheet("the table", source.lazy().collect())
    try:
        return _from_memory(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"this {type(source).__name__} is not a table ({error}): give a path, a data frame, "
            "or an array whose rows are frame, id, x, y, w, h and optionally score"
        ) from error


def _read_file(path: Path, video: Any) -> Sheet:
    pictures = video.pictures if video else ()
    if is_label_folder(path):
        return read_labels(path, video.size if video else Sequence(path.absolute().parent).footage.size, pictures)
    if path.is_dir():
        raise InputError(f"{path} is a folder, and not one of YOLO labels: give a file")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in PICTURE_SUFFIXES:
        raise InputError(f"{path} is a video or picture, where a table belongs: trackline track makes one from it")
    if suffix in (".json", ".jsonl"):
        return read_json(path, pictures)
    if suffix in (".slp", ".h5"):
        return read_hdf5(path)
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read: save the table as CSV or Parquet")
    if suffix not in (".parquet", ".pq"):
        text = read_text(path)
        poses = read_deeplabcut_csv(str(path), text)
        return read_delimited(path, text) if poses is None else poses
    try:
        with path.open("rb") as file:
            return Sheet(str(path), pl.read_parquet(file))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged or not a {suffix} file: {str(error).splitlines()[0]}") from error


def _from_memory(source: Any) -> Sheet:
    if hasattr(source, "reset_index") and hasattr(source, "columns"):  # pandas, whose own conversion needs pyarrow
        if levels := [name for name in source.index.names if name is not None and name not in source.columns]:
            source = source.reset_index(levels)
        if not all(isinstance(name, int) for name in source.columns):
            return Sheet("the table", pl.DataFrame([_from_pandas(str(name), cells) for name, cells in source.items()]))
    elif isinstance(source, Mapping):
        return Sheet("the table", pl.DataFrame([to_series(str(name), cells) for name, cells in source.items()]))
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
        return to_series(name, cells.to_numpy())
    return to_series(name, cells.to_numpy(dtype=object, na_value=None))
