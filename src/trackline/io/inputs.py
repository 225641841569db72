"""Turns what users pass to `update`, or what their detector returns, into arrays; or says what is wrong with it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline import rle
from trackline.boxes import check_keypoint_units, obb_hulls, pose_boxes, pose_size, to_corners
from trackline.errors import InputError
from trackline.io.results import Columns, columns_of, keypoints_of, numbers
from trackline.types import Float32s, Floats

ORIENTED = "cxcywhr"

_SHAPES = "(N, 4), (N, 5) or (N, 6) for x1, y1, x2, y2[, score[, class]], or (N, 2) for points"
_POSE_SIZE_RATE = 0.05  # the weight of the newest frame in the running size of a pose


class FrameRows(NamedTuple):
    """One frame's detections."""

    rows: Floats
    """(N, 4 to 6) boxes, scores and classes. An oriented box is given as its upright hull, x1, y1, x2, y2."""
    points: bool
    """Whether the rows are points, which have x and y twice."""
    extra: dict[str, NDArray[Any]]
    """Keypoints, oriented boxes and masks, as in `Detections.extra`. A frame with no rows has none."""


@dataclass
class FrameReader:
    """Reads the frames of one sequence."""

    box_format: str = "xyxy"
    class_names: list[str] = field(default_factory=list)
    """Classes that come as text are numbered by their place in this list, which grows."""
    pose_size: float = 0.0
    """The usual extent of a pose so far. It is the least side of a box that is made from keypoints."""

    def read(
        self, detections: Any, scores: Any = None, classes: Any = None, keypoints: Any = None, masks: Any = None
    ) -> FrameRows:
        """Read one frame. The arguments are those of `Tracker.update`."""
        given = {"scores": scores, "labels": classes, "keypoints": keypoints, "masks": masks}
        found = self._columns(detections) | {name: value for name, value in given.items() if value is not None}
        extra, boxes = _payloads(found), found.get("boxes")
        if "obb" in extra:
            has_area = (extra["obb"][:, 2:4] > 0).all(axis=1, keepdims=True)
            with np.errstate(invalid="ignore"):
                boxes = np.where(has_area, obb_hulls(extra["obb"]), np.nan)
        elif boxes is None:
            boxes = self._boxes_around(extra)
        rows = _as_matrix(boxes, (2, 4, 5, 6), _SHAPES)
        points, scores, labels = rows.shape[1] == 2, found.get("scores"), self._numbered(found.get("labels"))
        if points or scores is not None or labels is not None:
            rows = six_columns(np.tile(rows, 2) if points else rows)
            for column, name, values in ((4, "scores", scores), (5, "classes", labels)):
                if values is not None:
                    rows[:, column] = _one_each(numbers(values, name).ravel(), name, len(rows))
        for name, values in extra.items():
            _one_each(values, "masks" if name == "mask" else name, len(rows))
        if "keypoints" in extra:
            check_keypoint_units(extra["keypoints"], rows[:, :4])
        return FrameRows(rows, points, extra if len(rows) else {})

    def _columns(self, detections: Any) -> Columns:
        if (found := columns_of(detections)) is not None:
            if self.box_format not in ("xyxy", ORIENTED):
                kind = type(detections).__name__
                raise InputError(f"{kind} holds corners, so leave out box_format={self.box_format!r}")
            return found
        if self.box_format == ORIENTED and detections is not None:
            rows = _as_matrix(
                detections, (5, 6, 7), "(N, 5), (N, 6) or (N, 7) for cx, cy, w, h, angle[, score[, class]]"
            )
            return {"obb": rows[:, :5], **dict(zip(("scores", "labels"), rows[:, 5:].T))}
        if hasattr(detections, "columns"):
            return _by_name(detections, self.box_format)
        return {"boxes": detections}

    def _boxes_around(self, extra: dict[str, NDArray[Any]]) -> Floats:
        """Boxes for masks or keypoints that came without any."""
        if not extra:
            raise InputError("detections is None: pass an empty list for a frame with no detections")
        if self.box_format not in ("xyxy", ORIENTED):
            raise InputError(f"no boxes were given, so leave out box_format={self.box_format!r}")
        if "mask" in extra:
            return rle.Runs.parse(extra["mask"]).boxes(extra["mask_size"][:, 0])
        if (keypoints := extra["keypoints"]).shape[1] == 1:
            return keypoints[:, 0, :2]
        if size := pose_size(keypoints):
            self.pose_size += (_POSE_SIZE_RATE if self.pose_size else 1.0) * (size - self.pose_size)
        return pose_boxes(keypoints, self.pose_size)

    def _numbered(self, labels: Any) -> Any:
        if not (isinstance(labels, list | tuple) and labels and all(isinstance(label, str) for label in labels)):
            return labels
        if all(label.isdecimal() for label in labels):
            return labels
        self.class_names += [label for label in dict.fromkeys(labels) if label not in self.class_names]
        return [self.class_names.index(label) for label in labels]


def _as_matrix(detections: Any, widths: tuple[int, ...], wanted: str) -> Floats:
    rows: Floats = numbers(detections, "detections")
    if rows.ndim in (1, 2) and len(rows) == 0:
        return np.zeros((0, widths[1]))
    rows = rows[None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or rows.shape[1] not in widths:
        hint = ". Give poses as keypoints=, and masks as masks=" if rows.ndim == 3 else ""
        hint += f'. For oriented boxes, pass box_format="{ORIENTED}"' if rows.shape[1:] == (7,) else ""
        raise InputError(f"detections has shape {rows.shape}: it must be {wanted}{hint}")
    return rows


def _one_each(values: NDArray[Any], name: str, count: int) -> NDArray[Any]:
    if len(values) != count:
        raise InputError(f"{name} has {len(values)} values for {count} detections: give one each")
    return values


def _payloads(found: Columns) -> dict[str, NDArray[Any]]:
    extra = {}
    if found.get("keypoints") is not None:
        extra["keypoints"] = _as_keypoints(found["keypoints"])
    if found.get("obb") is not None:
        obb = numbers(found["obb"], "obb")
        if obb.size and obb.shape[1:] != (5,):
            raise InputError(f"obb has shape {obb.shape}: it must be (N, 5) for cx, cy, w, h and angle")
        extra["obb"] = obb.reshape(-1, 5)
    if found.get("masks") is not None:
        extra["mask"], extra["mask_size"] = _encoded(found["masks"])
    elif found.get("mask") is not None and found.get("mask_size") is not None:
        extra["mask"] = np.asarray(found["mask"], object)
        extra["mask_size"] = numbers(found["mask_size"], "mask_size", np.int64).reshape(-1, 2)
    return extra


def _as_keypoints(given: Any) -> Floats:
    """(N, K, 3) x, y and confidence. A point that is not finite, or has a confidence of 0, becomes NaN."""
    points = keypoints_of(given) if hasattr(given, "xy") else numbers(given, "keypoints")
    if points.ndim and not len(points):
        return np.zeros((0, 0, 3))
    if points.ndim != 3 or points.shape[2] not in (2, 3) or not points.shape[1]:
        raise InputError(f"keypoints has shape {points.shape}: it must be (N, K, 2), or (N, K, 3) with confidences")
    full = np.ones((*points.shape[:2], 3))
    full[:, :, : points.shape[2]] = points
    full[~np.isfinite(full[:, :, :2]).all(axis=2) | (full[:, :, 2] == 0)] = np.nan
    return full


def _encoded(masks: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The RLE text and the size of each mask. A pixel is inside if its value is over one half."""
    wanted = "masks must be (N, height, width), a picture of true and false for each detection"
    if not np.iterable(masks):
        raise InputError(wanted)
    texts, sizes = [], []
    for given in masks:
        mask = numbers(given, "masks", None)
        mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask  # torchvision's are (N, 1, height, width)
        if mask.ndim != 2 or mask.dtype.kind not in "biuf":
            raise InputError(f"{wanted}, but one is {mask.dtype} of shape {mask.shape}")
        texts += [*rle.encode([mask > 0.5 if mask.dtype.kind == "f" else mask])]
        sizes.append(mask.shape)
    return np.array(texts, object), np.array(sizes, np.int64).reshape(-1, 2)


def _by_name(frame: Any, box_format: str) -> Columns:
    """A data frame's boxes, scores and classes. If its names say nothing, its columns count by position."""
    from trackline.io.tables.columns import match_names

    shape, coordinates, roles = match_names(names := tuple(frame.columns))
    taken = [name for role, name in roles.items() if role != "sequence"]
    # Beside x and y, a column with an unknown name may be a size.
    if not shape or (shape == "point" and 4 <= len(names) <= 6 and len(names) > 2 + len(taken)):
        return {"boxes": frame}
    box = np.column_stack([numbers(frame[name], f"the column {name}") for name in coordinates])
    if shape == "corners" and box_format != "xyxy":
        raise InputError(f"the columns {', '.join(coordinates)} are corners, so leave out box_format={box_format!r}")
    if box_format == "xyxy" and shape in ("corner", "centre"):
        box = to_corners(box, centred=shape == "centre")
    if shape != "point" and set(names[:4]) == set(coordinates) and len(names) <= 6:
        unnamed = {role: name for role, name in zip(("score", "class"), names[4:]) if name not in taken}
        roles = unnamed | roles
    score, label = (frame[roles[role]] if role in roles else None for role in ("score", "class"))
    return {"boxes": box, "scores": score, "labels": label}


def six_columns(rows: Floats) -> Floats:
    """A new (N, 6) array of (N, 4 to 6) rows, with a score of 1 and no class where those are missing."""
    full = np.empty((len(rows), 6))
    full[:, 4], full[:, 5], full[:, : rows.shape[1]] = 1.0, -1.0, rows
    return full


def as_probabilities(scores: Floats, threshold: float = 0.0) -> Floats:
    """A whole sequence's scores, moved to between 0 and 1 if they are margins, logits or logarithms that need it.

    They do if over a tenth are negative, and three quarters are under `threshold`. Their order stays: the best becomes
    1, and all but a hundredth become at least 0.1. A negative threshold is on their own scale, and changes nothing.
    """
    known = scores[np.isfinite(scores)]
    if not len(known) or threshold < 0 or np.mean(known < 0) <= 0.1 or np.mean(known < threshold) <= 0.75:
        return scores
    best, low = np.quantile(known, [1, 0.01])
    return np.asarray(np.exp((scores - best) / max((best - low) / np.log(10), 1.0)))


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
