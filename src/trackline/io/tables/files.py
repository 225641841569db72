"""Reading and writing detections, tracks and camera motion: from any file, data frame or array."""

import logging
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from trackline.checks import Fps, checked
from trackline.errors import InputError, require
from trackline.forks import check_polars_works
from trackline.io.kinds import (
    PICTURE_SUFFIXES,
    SLEAP_FORMATS,
    UNREAD_SUFFIXES,
    VIDEO_SUFFIXES,
    is_label_folder,
    is_path,
    output_format,
)
from trackline.io.output import PathLike, atomic
from trackline.io.tables.columns import Layout, find_layout
from trackline.io.tables.dataset import Sequence, footage_above
from trackline.io.tables.detector_files import read_json, read_labels
from trackline.io.tables.pose import read_deeplabcut_csv, read_hdf5, write_sleap
from trackline.io.tables.rows import detections_of, tracks_of
from trackline.io.tables.sheet import Sheet, key
from trackline.io.tables.text import read_delimited, read_text
from trackline.io.tables.writers import dump_tracks
from trackline.tables import Detections, Footage, Tracks, to_series
from trackline.types import Floats, Ints

_log = logging.getLogger(__name__)

_COUNTED_FROM_0 = ("frameidx", "frameindex", "particle")  # the last is trackpy's

T = TypeVar("T", bound=Detections)


@checked
def read_detections(source: Any, *, fps: Fps | None = None, video: Any = None) -> Detections:
    """Read detections, in their input order.

    Parameters
    ----------
    source
        A MOT, KITTI, VisDrone, MOTS, CSV, Parquet, JSON, SLEAP or DeepLabCut file; a folder of YOLO labels; a pandas
        or Polars frame or a mapping of columns, named as in a CSV file; or an array with MOT's columns.
        If its frames count from 0, they get 1 added.
    fps
        Frames a second. It overrides a time column and the ``seqinfo.ini`` above the file's ``det`` folder.
    video
        The video or folder of pictures that was detected on. It turns YOLO's fractions into pixels, and pictures'
        names into frames.
    """
    if isinstance(source, Tracks):
        source = Detections(**{column.name: getattr(source, column.name) for column in fields(Detections)})
    table = source if isinstance(source, Detections) else detections_of(*_open(source, video), timed=fps is None)
    return _at_rate(table, fps)


@checked
def read_tracks(source: Any, *, fps: Fps | None = None, video: Any = None) -> Tracks:
    """Read tracks or ground truth, in frame order. Rows with no position or a negative id are left out.

    Parameters
    ----------
    source
        Any file or table that `read_detections` takes. It must have ids.
    fps, video
        As for `read_detections`.
    """
    if isinstance(source, Detections) and not isinstance(source, Tracks):
        raise InputError("these are detections, with no ids: track them first")
    table = source if isinstance(source, Tracks) else tracks_of(*_open(source, video), timed=fps is None)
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
    sheet.refuse(frames < 0, names[0], "frames count from 0 or 1")
    frames += frames.min() == 0
    order = np.argsort(frames, kind="stable")
    sheet.refuse(np.isin(np.arange(len(frames)), order[1:][np.diff(frames[order]) == 0]), names[0], "it is repeated")
    motion = np.column_stack([sheet.numbers(name) for name in names[1:]]).reshape(-1, 2, 3)
    scale = motion[:, 0, 0] * motion[:, 1, 1] - motion[:, 0, 1] * motion[:, 1, 0]
    sheet.refuse((scale < 0.01) | (scale > 100), names[0], "no camera moves like this; no motion is 1,0,0,0,1,0")
    return frames[order], motion[order]


@checked
def write_tracks(tracks: Detections, path: PathLike, *, format: str | None = None) -> None:
    """Write tracks, or detections, whole or not at all.

    Parameters
    ----------
    tracks
        `Tracks` or `Detections`.
    path
        The file. Its extension picks the format, unless `format` does.
    format
        "csv", "parquet" and "jsonl" hold every column. "mot" (.txt) and "kitti" hold boxes, and "mots" and
        "kitti-mots" masks. "slp", "sleap-analysis" (.h5) and "dlc" hold keypoints, or else centres.
    """
    format = output_format(path, format)
    if not isinstance(tracks, Detections):
        raise InputError(f"tracks must be Tracks or Detections, not {type(tracks).__name__}: read_tracks converts one")
    with atomic(path) as temporary:
        try:
            if format in SLEAP_FORMATS:
                write_sleap(tracks, temporary, analysis=format != "slp")
            else:
                with temporary.open("wb") as file:
                    dump_tracks(tracks, file, format)
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    if format == "kitti" and len(tracks) and not tracks.class_names:
        _log.warning("%s: KITTI's scorer counts only the classes Car and Pedestrian, and these have no names", path)


def _open(source: Any, video: Any = None) -> tuple[Layout, Footage]:
    if is_path(video):
        require("av")
        from trackline.io.video import Video

        video = Video(video)
    elif video is not None and not hasattr(video, "pictures"):
        raise InputError(f"video must be a path or a Video, not this {type(video).__name__}")
    layout = find_layout(to_sheet(source, video))
    sheet = layout.sheet
    if sheet.first_frame is None:
        layout = replace(layout, first_frame=_first_frame(layout, video))
    return layout, sheet.footage or (footage_above(Path(source)) if is_path(source) else Footage())


def _first_frame(layout: Layout, video: Any) -> int | None:
    """The number of the first frame in a table whose format does not fix it: 0, 1, or None if nothing shows which.

    With no video, frame numbers pass through to the output, so a wrong choice would harm nothing.
    """
    sheet, roles = layout.sheet, layout.roles
    frame = sheet.integers(roles["frame"])
    if (frame == 0).any():
        _log.info("%s counts frames from 0. Its frame 0 is frame 1 from here on.", sheet.origin)
        return 0
    if "row" in roles or (video is not None and frame.max(initial=0) == video.expected_length):
        return 1
    if video is None or not len(frame) or frame.min() <= 1:
        return None
    if "time" in roles:
        seconds = sheet.numbers(roles["time"], optional=True) / (1000 if key(roles["time"]) == "timems" else 1)
        lag = frame - seconds * float(video.rate)
        if (np.abs(lag - 1) < 0.25).all():
            return 1
        sign = "its times" if (np.abs(lag) < 0.25).all() else None
    else:
        sign = next((f"its column {name}" for name in roles.values() if key(name) in _COUNTED_FROM_0), None)
    if sign:
        _log.warning("%s has no frame 0 or 1, but to judge by %s it counts from 0: 1 is added.", sheet.origin, sign)
        return 0
    _log.info("%s has no frame 0 or 1, and is taken to count from 1. If it counts from 0, add 1.", sheet.origin)
    return None


def _at_rate(table: T, fps: float | None) -> T:
    if fps is None:
        return table
    footage = replace(table.footage, fps=fps, times=None)
    return replace(table, footage=footage, time=footage.time_of(table.frame))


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
        return Sheet.of("the table", source)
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
