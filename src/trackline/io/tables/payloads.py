"""Keypoints, oriented boxes and masks in a table's columns, and the upright boxes that they give."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline import rle
from trackline.boxes import obb_hulls, pose_boxes, pose_size
from trackline.errors import InputError
from trackline.io.tables.sheet import Sheet, key
from trackline.tables import MASK_SIZE_COLUMNS, OBB_COLUMNS, Skeleton
from trackline.types import Floats


@dataclass
class Payloads:
    """What a table holds beside boxes."""

    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Entries for `Detections.extra`."""
    columns: list[str] = field(default_factory=list)
    """The columns that they came from."""
    skeleton: Skeleton | None = None
    mask_boxes: Floats | None = None

    def boxes(self) -> Floats:
        """(N, 4) boxes for a table that has none: around its oriented boxes, else its masks, else its keypoints."""
        if "obb" in self.arrays:
            return obb_hulls(self.arrays["obb"])
        if self.mask_boxes is not None:
            return self.mask_boxes
        return pose_boxes(self.arrays["keypoints"], pose_size(self.arrays["keypoints"]))


def read_payloads(sheet: Sheet, *, has_boxes: bool) -> Payloads:
    """Read the payloads that a sheet has, in columns as trackline writes them, or as one column of arrays each."""
    payloads = Payloads()
    _read_keypoints(sheet, payloads, has_boxes)
    if len(names := _find_all(sheet, OBB_COLUMNS)):
        payloads.arrays["obb"] = np.column_stack([sheet.numbers(name, optional=True) for name in names])
        payloads.columns += names
    elif (obb := _arrays(sheet, "obb")) is not None and obb.shape[1:] == (5,):
        payloads.arrays["obb"] = obb.astype(np.float64)
        payloads.columns.append("obb")
    _read_masks(sheet, payloads)
    return payloads


def _find_all(sheet: Sheet, names: tuple[str, ...]) -> list[str]:
    found = [name for wanted in names if (name := sheet.find(key(wanted)))]
    return found if len(found) == len(names) else []


def _arrays(sheet: Sheet, name: str) -> NDArray[Any] | None:
    """A column whose cells are arrays of numbers, or nested lists of one shape, as one array."""
    if name not in sheet.cells.columns or sheet.cells[name].dtype not in (pl.List, pl.Array) or not len(sheet):
        return None
    column = sheet.cells[name]
    try:
        array = column.to_numpy(writable=True) if column.dtype == pl.Array else np.array(column.to_list(), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{sheet.origin}: every row of {name} must hold numbers, in the same shape") from None
    return array if array.dtype.kind in "biuf" else None


def _read_keypoints(sheet: Sheet, payloads: Payloads, has_boxes: bool) -> None:
    """Read the columns NAME.x, NAME.y and NAME.score into `payloads`. In a table with boxes, all three are needed."""
    parts: dict[str, dict[str, str]] = {}
    for column in sheet.cells.columns:
        if found := re.fullmatch(r"(.+)\.(x|y|score)", column, re.IGNORECASE):
            parts.setdefault(found[1], {})[found[2].lower()] = column
    parts = {name: own for name, own in parts.items() if {"x", "y"} <= own.keys() and ("score" in own or not has_boxes)}
    if parts:
        points = np.full((len(sheet), len(parts), 3), np.nan)
        for place, own in enumerate(parts.values()):
            for axis, column in own.items():
                points[:, place, ("x", "y", "score").index(axis)] = sheet.numbers(column, optional=True)
                payloads.columns.append(column)
        payloads.skeleton = sheet.skeleton or Skeleton(tuple(parts))
    elif (given := _arrays(sheet, "keypoints")) is not None and given.ndim == 3 and given.shape[2] in (2, 3):
        points = np.full((*given.shape[:2], 3), np.nan)
        points[:, :, : given.shape[2]] = given
        payloads.columns.append("keypoints")
        payloads.skeleton = sheet.skeleton
    else:
        return
    points[np.isnan(points[:, :, 2]), 2] = 1.0
    points[~np.isfinite(points).all(axis=2)] = np.nan
    payloads.arrays["keypoints"] = points


def _read_masks(sheet: Sheet, payloads: Payloads) -> None:
    name, size_columns, size = sheet.find("mask"), _find_all(sheet, MASK_SIZE_COLUMNS), _arrays(sheet, "mask_size")
    if name is None:
        return
    if (pictures := _arrays(sheet, name)) is not None and pictures.ndim == 3:
        texts, size = rle.encode(pictures), np.tile(pictures.shape[1:], (len(sheet), 1))
    elif size_columns:
        texts = sheet.text(name).to_numpy()
        size = np.column_stack([sheet.integers(column, empty=0) for column in size_columns])
    elif size is not None and size.shape[1:] == (2,):
        texts, size, size_columns = sheet.text(name).to_numpy(), size.astype(np.int64), ["mask_size"]
    else:
        return
    runs = rle.Runs.parse(texts)
    wrong = (texts != "") & ((runs.pixels != size.prod(axis=1)) | (size <= 0).any(axis=1))
    sheet.refuse(wrong, name, "COCO's run-length text for a picture of this height and width is needed")
    payloads.arrays |= {"mask": texts, "mask_size": size}
    payloads.columns += [name, *size_columns]
    payloads.mask_boxes = runs.boxes(size[:, 0])
    payloads.mask_boxes[(texts != "") & (runs.areas() == 0)] = 0  # an empty mask is still a row
