"""Turns what users pass to `update` into the arrays that the loop reads, or says what is wrong with it."""

from typing import Any

import numpy as np

from trackline.boxes import to_corners
from trackline.errors import InputError
from trackline.types import Float32s, Floats

_SHAPES = "(N, 4), (N, 5) or (N, 6) for x1, y1, x2, y2[, score[, class]], or (N, 2) for points"


def numbers(value: Any, name: str, dtype: type = np.float64) -> Any:
    """A C-contiguous array of anything array-like, including a tensor on a GPU or with a gradient."""
    try:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = (value.double() if hasattr(value, "double") else value).numpy()  # NumPy has no bfloat16
        return np.asarray(value, dtype, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_rows(detections: Any, scores: Any, classes: Any, box_format: str) -> tuple[Floats, bool]:
    """(N, 4 to 6) rows, and whether they are points, which have x and y twice."""
    if isinstance(detections, list) and len(detections) == 1 and hasattr(detections[0], "boxes"):
        detections = detections[0]  # Ultralytics returns a list, with a result per image
    detections = getattr(detections, "boxes", detections)
    if detections is None:
        raise InputError("detections is None: pass an empty list for a frame with no detections")
    if hasattr(detections, "xyxy"):
        if box_format != "xyxy":
            raise InputError(f"{type(detections).__name__} holds corners, so leave out box_format={box_format!r}")
        scores = _first(scores, getattr(detections, "confidence", None), getattr(detections, "conf", None))
        classes = _first(classes, getattr(detections, "class_id", None), getattr(detections, "cls", None))
        detections = detections.xyxy
    elif hasattr(detections, "columns"):
        detections, scores, classes = _by_name(detections, scores, classes, box_format)
    rows = numbers(detections, "detections")
    if rows.ndim in (1, 2) and len(rows) == 0:
        rows = np.zeros((0, 4))
    elif rows.ndim == 1:
        rows = rows[None]
    if rows.ndim != 2 or rows.shape[1] not in (2, 4, 5, 6):
        raise InputError(f"detections has shape {rows.shape}: it must be {_SHAPES}")
    points = rows.shape[1] == 2
    if points or scores is not None or classes is not None:
        rows = six_columns(np.tile(rows, 2) if points else rows)
        for column, name, values in ((4, "scores", scores), (5, "classes", classes)):
            if values is not None:
                values = numbers(values, name).ravel()
                if len(values) != len(rows):
                    raise InputError(f"{name} has {len(values)} values for {len(rows)} detections: give one each")
                rows[:, column] = values
    return rows, points


def _by_name(frame: Any, scores: Any, classes: Any, box_format: str) -> tuple[Any, Any, Any]:
    """A data frame's boxes, scores and classes. If its names say nothing, its columns count by position."""
    from trackline.io.tables.columns import name_roles

    shape, coordinates, roles = name_roles(names := tuple(frame.columns))
    # Beside x and y, a column with an unknown name may be a size.
    if not shape or (shape == "point" and 4 <= len(names) <= 6 and len(names) > 2 + len(roles)):
        return frame, scores, classes
    box = np.column_stack([numbers(frame[name], f"the column {name}") for name in coordinates])
    if shape == "corners" and box_format != "xyxy":
        raise InputError(f"the columns {', '.join(coordinates)} are corners, so leave out box_format={box_format!r}")
    if box_format == "xyxy" and shape in ("corner", "centre"):
        box = to_corners(box, centred=shape == "centre")
    if shape != "point" and set(names[:4]) == set(coordinates) and len(names) <= 6:
        unnamed = {role: name for role, name in zip(("score", "class"), names[4:]) if name not in roles.values()}
        roles = unnamed | roles
    score, label = (frame[roles[role]] if role in roles else None for role in ("score", "class"))
    return box, _first(scores, score), _first(classes, label)


def six_columns(rows: Floats) -> Floats:
    """A new (N, 6) array of (N, 4 to 6) rows, with a score of 1 and no class where those are missing."""
    full = np.empty((len(rows), 6))
    full[:, 4], full[:, 5], full[:, : rows.shape[1]] = 1.0, -1.0, rows
    return full


def as_embeddings(given: Any, count: int, width: int) -> Float32s:
    """(count, width) embeddings. A `width` of 0 accepts any."""
    embeddings: Float32s = numbers(given, "embeddings", np.float32)
    if count == 0 == embeddings.size:
        return embeddings.reshape(0, width)
    if embeddings.ndim != 2 or len(embeddings) != count or not embeddings.shape[1]:
        raise InputError(
            f"embeddings has shape {embeddings.shape} for {count} detections: give one row of values for each"
        )
    if width and embeddings.shape[1] != width:
        raise InputError(
            f"embeddings have {embeddings.shape[1]} values, but had {width} before: keep one model, or reset()"
        )
    return embeddings


as_looks = as_embeddings


def as_affine(camera_motion: Any) -> Floats:
    """The six numbers of a 2 x 3 affine map."""
    affine: Floats = numbers(camera_motion, "camera_motion")
    if affine.shape != (2, 3):
        raise InputError(f"camera_motion has shape {affine.shape}: it must be a 2 x 3 affine matrix")
    check_affines(affine[None])
    return affine.ravel()


def check_affines(affines: Floats) -> None:
    """Refuse (K, 2, 3) camera motions that no camera makes between two frames."""
    with np.errstate(all="ignore"):
        scale = np.abs(affines[:, 0, 0] * affines[:, 1, 1] - affines[:, 0, 1] * affines[:, 1, 0])
    sound = (np.abs(affines) < 1e9).all(axis=(1, 2)) & (scale > 1e-4) & (scale < 1e4)
    if not sound.all():
        raise InputError(
            f"camera_motion {affines[~sound][0].tolist()} is not finite or collapses the picture: "
            "for no motion give [[1, 0, 0], [0, 1, 0]]"
        )


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
