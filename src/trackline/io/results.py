"""One frame's result from Ultralytics, supervision, torchvision or Transformers, as plain columns.

Results are recognised by their fields, so none of these libraries is imported.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trackline.errors import InputError
from trackline.types import Bools, Floats

Columns = dict[str, Any]
"""Some of: boxes (N, 4) as corners, obb (N, 5), scores, labels, keypoints, masks, and mask with mask_size for RLE."""


def numbers(value: Any, name: str, dtype: type | None = np.float64) -> Any:
    """A C-contiguous array of anything array-like, including a tensor on a GPU or with a gradient."""
    try:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = (value.float() if "bfloat" in str(getattr(value, "dtype", "")) else value).numpy()  # not in NumPy
        return np.asarray(value, dtype, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def columns_of(result: Any) -> Columns | None:
    """The columns of a library's result; None for anything else."""
    if isinstance(result, list) and result and (isinstance(result[0], Mapping) or hasattr(result[0], "boxes")):
        if isinstance(result[0], Mapping) and "box" in result[0]:
            return _from_pipeline(result)
        if len(result) > 1:
            raise InputError(f"detections holds the results of {len(result)} pictures: pass them one at a time")
        result = result[0]
    if isinstance(result, Mapping):
        if "boxes" not in result and "obb" not in result and "keypoints" not in result:
            raise InputError(f"detections is a dictionary with no 'boxes': it has {', '.join(map(repr, result))}")
        return dict(result)
    if hasattr(result, "boxes"):
        return _from_ultralytics(result)
    if hasattr(result, "xywhr"):
        return {"obb": result.xywhr, "scores": result.conf, "labels": result.cls}
    if hasattr(result, "xyxy"):
        data = getattr(result, "data", None)
        corners = data.get("xyxyxyxy") if isinstance(data, Mapping) else None
        return {
            "boxes": result.xyxy,
            "obb": None if corners is None else _obb_of_corners(numbers(corners, "xyxyxyxy").reshape(-1, 4, 2)),
            "scores": _field(result, "confidence", "conf"),
            "labels": _field(result, "class_id", "cls"),
            "masks": _field(result, "mask"),
        }
    if hasattr(result, "xy") and hasattr(result, "class_id"):
        return {"keypoints": result, "scores": _field(result, "detection_confidence"), "labels": result.class_id}
    return None


def keypoints_of(result: Any) -> Floats:
    """(N, K, 3) from the keypoints of Ultralytics or supervision, which put a missing point at 0, 0."""
    places, confidence = numbers(result.xy, "keypoints"), _field(result, "keypoint_confidence", "conf", "confidence")
    if not places.size:
        return np.zeros((0, 0, 3))
    points = np.dstack([places, np.ones(places.shape[:2]) if confidence is None else numbers(confidence, "confidence")])
    points[(places == 0).all(axis=2)] = np.nan
    return points


def _from_ultralytics(result: Any) -> Columns:
    found = _field(result, "boxes", "obb")
    if found is None:
        raise InputError(
            "this result has no boxes: use a model that detects, segments, or finds poses or oriented boxes"
        )
    columns = columns_of(found) or {"boxes": found}
    if (masks := _field(result, "masks")) is not None:
        columns["masks"] = _unpadded(masks.data, *masks.orig_shape)
    return columns | {"keypoints": _field(result, "keypoints")}


def _from_pipeline(objects: Sequence[Mapping[str, Any]]) -> Columns:
    """The columns of a result of Transformers' object-detection pipeline, which has a dictionary per object."""
    try:
        return {
            "boxes": [[found["box"][edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for found in objects],
            "scores": [found["score"] for found in objects],
            "labels": [found["label"] for found in objects],
        }
    except (KeyError, TypeError, IndexError):
        raise InputError("each detection must have a score, a label, and a box of xmin, ymin, xmax and ymax") from None


def _unpadded(masks: Any, height: int, width: int) -> Iterator[Bools]:
    """Masks at the size of the model's input, which is the picture scaled and padded evenly, at the picture's size."""
    masks = numbers(masks, "masks", None)
    scale = min(masks.shape[1] / height, masks.shape[2] / width)
    rows, columns = (
        (padded - round(scale * side)) // 2 + ((np.arange(side) + 0.5) * round(scale * side) / side).astype(int)
        for side, padded in zip((height, width), masks.shape[1:])
    )
    for mask in masks:
        inside, whole = mask > 0.5, np.zeros((height, width), np.bool_)
        down, across = np.flatnonzero(inside.any(axis=1)[rows]), np.flatnonzero(inside.any(axis=0)[columns])
        if len(down) and len(across):
            part = slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)
            whole[part] = inside[rows[part[0]]][:, columns[part[1]]]
        yield whole


def _obb_of_corners(corners: Floats) -> Floats:
    """(N, 5) cx, cy, w, h and angle of (N, 4, 2) corners that go round each box."""
    along, across = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    angle = np.arctan2(along[:, 1], along[:, 0])
    return np.column_stack([corners.mean(axis=1), np.hypot(*along.T), np.hypot(*across.T), angle])


def _field(result: Any, *names: str) -> Any:
    """The first of these attributes that is there and not None."""
    return next((value for name in names if (value := getattr(result, name, None)) is not None), None)
