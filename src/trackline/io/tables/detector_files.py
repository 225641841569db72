"""What detectors save: JSON, including COCO's, and folders of YOLO labels. Both go by picture, not by frame."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl

from trackline import rle
from trackline.errors import InputError
from trackline.io.kinds import PICTURE_SUFFIXES, label_files
from trackline.io.tables.sheet import Sheet, key
from trackline.io.tables.text import read_text
from trackline.tables import Footage, Skeleton
from trackline.types import Floats, Ints, Size

_log = logging.getLogger(__name__)

_YOLO_ROW = "class, centre x, centre y, width and height, then optionally the confidence and a track id"


def number_pictures(origin: str, names: Sequence[Any], pictures: Sequence[Path] = ()) -> Ints:
    """The frame of each named picture: its place among `pictures`, from 1, or else the number that ends its name."""
    stems = {name: _stem(name) for name in dict.fromkeys(names)}
    places = {picture.stem: place for place, picture in enumerate(pictures, 1)}
    if places and places.keys() >= set(bare := [PurePosixPath(stem).name for stem in stems.values()]):
        frames = {name: places[stem] for name, stem in zip(stems, bare)}
    else:
        frames, first_of = {}, dict[str, Any]()
        for name, stem in stems.items():
            if not (found := re.fullmatch(r"(|.*\D)(\d{1,15})", stem)):
                raise InputError(f"{origin}: {name!r} does not end in a frame number: give its pictures as the video")
            frames[name] = int(found[2])
            first_of.setdefault(found[1], name)
        if len(first_of) > 1:
            first, second, *_ = first_of.values()
            raise InputError(f"{origin} mixes several sequences ({first!r} and {second!r}): give one at a time")
    return np.array([frames[name] for name in names], np.int64)


def read_json(path: Path, pictures: Sequence[Path] = ()) -> Sheet:
    """Read COCO's results or annotations, a list of rows, a row per line, or an object of columns."""
    text = read_text(path).rstrip()
    first_line = text.lstrip().partition("\n")[0]
    by_line = re.fullmatch(r"\{.*\}\s*", first_line) and (path.suffix.lower() == ".jsonl" or "\n" in text.lstrip())
    if by_line and "image_id" not in first_line:
        # Polars is quicker. Where it fails, Python's reader takes NaN, or names the bad line.
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, RuntimeError):
            return Sheet(str(path), pl.read_ndjson(text.encode(), infer_schema_length=None))
    try:
        content = json.loads("[" + re.sub(r"\}(?=\s*\n\s*\{)", "},", text) + "]" if by_line or not text else text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, is not JSON ({error.msg}): correct or remove it") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a table") from error
    try:
        whole = content if isinstance(content, dict) and "annotations" in content else {"annotations": content}
        if isinstance(rows := whole["annotations"], dict):
            # pandas writes a column as an object whose keys are the row labels.
            lists = {name: list(cells.values() if isinstance(cells, dict) else cells) for name, cells in rows.items()}
            return Sheet.of(str(path), lists)
        names = dict.fromkeys(name for row in rows for name in row.keys())  # noqa: SIM118 (a row may be no dict)
        columns = {name: [row.get(name) for row in rows] for name in names}
        if "imageid" in map(key, names) and not {"frame", "frame_id"} & names.keys():
            return _coco(str(path), columns, whole, pictures)
        return Sheet.of(str(path), columns, named=bool(rows))
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} is not COCO's JSON, a list of rows or an object of columns ({error!r})") from error


def read_labels(folder: Path, size: Size | None, pictures: Sequence[Path] = ()) -> Sheet:
    """Read a folder with a file of YOLO labels per frame. They are fractions of the picture's `size`."""
    files, rows, counts = label_files(folder), [], []
    for path in files:
        lines = read_text(path).split("\n")
        found = [_label(line, path, number) for number, line in enumerate(lines, 1) if line.strip()]
        rows += found
        counts.append(len(found))
    frames = number_pictures(str(folder), [path.stem for path in files], pictures)
    order = np.argsort(np.repeat(frames, counts), kind="stable")
    values = np.array(rows).reshape(-1, 7)[order]
    if (np.nan_to_num(values[:, 5]) % 1 == 0).all() and np.isnan(values[:, 6]).all():  # ids, with no confidence
        values[:, 5:] = values[:, [6, 5]]
    if size is None:
        _log.warning(
            "%s: positions stay fractions of the picture. For pixels, give the video as the input and this folder "
            "with --detections (video= in Python).",
            folder,
        )
    columns = {"frame": np.repeat(frames, counts)[order], "class": _class_names(folder, values[:, 0])}
    columns |= zip(("cx", "cy", "w", "h"), (values[:, 1:5] * np.tile(size or (1, 1), 2)).T)
    columns |= {name: column for name, column in zip(("score", "id"), values[:, 5:].T) if not np.isnan(column).all()}
    return Sheet.of(str(folder), columns, first_frame=_first_frame(frames), footage=Footage(size=size))


def _stem(name: Any) -> str:
    path = PurePosixPath(str(int(name) if isinstance(name, float) and name.is_integer() else name).replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in PICTURE_SUFFIXES else path)


def _first_frame(frames: Ints) -> int | None:
    """0 if there is a picture 0, even one with no detection; else None, for unknown."""
    return 0 if 0 in frames else None


def _coco(origin: str, given: dict[str, list[Any]], whole: dict[str, Any], pictures: Sequence[Path]) -> Sheet:
    spelling = {key(name): name for name in given}

    def pop(name: str) -> list[Any]:
        return given.pop(spelling[key(name)]) if key(name) in spelling else []

    images = {image["id"]: image for image in whole.get("images", ())}
    if len({each.get("video_id") for each in (*images.values(), *whole["annotations"])} - {None}) > 1:
        raise InputError(f"{origin} mixes several sequences (see video_id): give one at a time")
    ids = pop("image_id")
    if None in ids:
        raise InputError(f"{origin}, row {ids.index(None)}: image_id is missing")
    names = dict(zip(ids, pop("file_name") or ids))
    names |= {id: image.get("frame_id", image.get("file_name", id)) for id, image in images.items()}
    frames = number_pictures(origin, list(names.values()), pictures)
    frame_of = dict(zip(names, frames))
    columns: dict[str, Any] = {"frame": np.array([frame_of[id] for id in ids])}
    if boxes := pop("bbox"):
        columns |= zip("xywh", _numbers(origin, "bbox", boxes, 4).T)
    categories = {each["id"]: each for each in whole.get("categories", ())}
    if classes := pop("category_id"):
        columns["class"] = [categories[id]["name"] for id in classes] if categories else classes
    skeleton = None
    if any(points := pop("keypoints")):
        width = max(len(row or ()) for row in points)
        keypoints = _numbers(origin, "keypoints", [row or [0] * width for row in points], width).reshape(
            len(ids), -1, 3
        )
        keypoints[keypoints[:, :, 2] <= 0] = np.nan
        keypoints[:, :, 2] = np.minimum(keypoints[:, :, 2], 1)  # annotations have 1 for hidden and 2 for visible
        columns["keypoints"] = keypoints
        for each in categories.values():
            if len(each.get("keypoints", ())) == width // 3:
                edges = tuple(
                    (a - 1, b - 1) for a, b in each.get("skeleton", ()) if 0 < min(a, b) <= max(a, b) <= width // 3
                )
                skeleton = Skeleton(tuple(each["keypoints"]), edges)
    masks = pop("segmentation")
    if any(isinstance(mask, dict) for mask in masks):
        masks = [mask if isinstance(mask, dict) else {"counts": "", "size": (0, 0)} for mask in masks]
        counts = [mask["counts"] for mask in masks]
        columns["mask"] = [each if isinstance(each, str) else rle.text_of(np.array(each, np.int64)) for each in counts]
        columns["mask_height"], columns["mask_width"] = np.array([mask["size"] for mask in masks], np.int64).T
    elif any(masks):
        _log.warning("%s: outlines are left out, and their boxes are read. Masks must be run-length encoded.", origin)
    pop("id")  # it numbers the annotations, not the objects
    return Sheet.of(origin, given | columns, first_frame=_first_frame(frames), skeleton=skeleton)


def _numbers(origin: str, name: str, rows: list[Any], width: int) -> Floats:
    for place, row in enumerate(rows):
        try:
            is_whole = len([float(cell) for cell in row]) == width and isinstance(row, list)
        except (TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise InputError(f"{origin}, row {place}: {name} is {str(row)[:60]}: a list of {width} numbers is needed")
    return np.array(rows, np.float64)


def _label(line: str, path: Path, number: int) -> list[float]:
    try:
        values = [float(cell) for cell in line.split()]
    except ValueError:
        values = []
    if not 5 <= len(values) <= 7:
        other = " Outlines, keypoints and oriented boxes are not read from labels." if len(values) > 7 else ""
        raise InputError(f"{path}, line {number}: a YOLO label is {_YOLO_ROW}.{other}")
    if not all(-1 <= value <= 2 for value in values[1:5]):
        raise InputError(f"{path}, line {number}: a YOLO label is {_YOLO_ROW}, and its box is in fractions from 0 to 1")
    return values + [np.nan] * (7 - len(values))


def _class_names(folder: Path, classes: Floats) -> Any:
    """Each row's class name from ``classes.txt``, if that lists them all; else the class numbers."""
    names = read_text(folder / "classes.txt").strip().split("\n") if (folder / "classes.txt").is_file() else []
    return (
        np.array(names, object)[classes.astype(int)] if np.isin(classes, range(len(names))).all() and names else classes
    )
