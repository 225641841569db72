"""Arithmetic on whole (N, 4) columns of x1, y1, x2, y2. Kernels use `trackline.core.geometry`, a box at a time."""

import numpy as np

from trackline.errors import InputError
from trackline.types import Floats, Size

OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])
"""The direction in which each edge of a box moves when it grows."""
_FRACTION, _PIXELS = 1.5, 10.0  # the most that a fraction of the picture reaches, and the least that pixels do
_DOUBTFUL = 0.2  # a keypoint with less than this share of its pose's best confidence does not shape the box


def to_corners(sized: Floats, *, centred: bool) -> Floats:
    """Boxes from rows of x, y, width and height, where x, y is the top left corner or else the centre."""
    start = sized[:, :2] - sized[:, 2:4] / 2 if centred else sized[:, :2]
    return np.hstack([start, start + sized[:, 2:4]])


def centres(box: Floats) -> Floats:
    """(N, 2) x, y of each box's centre."""
    return (box[:, :2] + box[:, 2:]) / 2


def as_points(box: Floats) -> Floats:
    """Boxes shrunk to their centres."""
    return np.tile(centres(box), 2)


def sizes(box: Floats) -> Floats:
    """(N, 2) width, height."""
    return box[:, 2:] - box[:, :2]


def extents(box: Floats) -> Floats:
    """(N, 4) width, height, width, height: the scale of each of a box's four coordinates."""
    return np.tile(sizes(box), 2)


def areas(box: Floats) -> Floats:
    """Each box's own area."""
    return (box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1])


def shared_areas(a: Floats, b: Floats) -> Floats:
    """The area that each box of `a` has in common with the same row of `b`."""
    sides = np.maximum(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0)
    return np.asarray(sides[:, 0] * sides[:, 1])


def ious(a: Floats, b: Floats) -> Floats:
    """(N,) intersection over union of the same pairs as `shared_areas`; 0 for boxes with no area."""
    shared = shared_areas(a, b)
    return np.asarray(np.divide(shared, areas(a) + areas(b) - shared, out=np.zeros(len(shared)), where=shared > 0))


def share_inside(iou: Floats, area: Floats, other_area: Floats) -> Floats:
    """The share of a box that lies inside another, from their IoU and areas."""
    return iou / (1 + iou) * (1 + other_area / area)


def grow(box: Floats, margin: Floats | float) -> Floats:
    """Move each edge outwards by `margin` times the box's width or height."""
    return np.asarray(box + OUTWARD * margin * extents(box))


def padded(box: Floats, padding: Floats | float) -> Floats:
    """Boxes made wider and taller by `padding` pixels."""
    return np.asarray(box + padding * (OUTWARD / 2))


def whole_pixels(box: Floats) -> Floats:
    """Boxes grown to hold every pixel that they touch."""
    return np.asarray(np.ceil(box * OUTWARD) * OUTWARD + 0.0)  # adding zero turns -0 into 0


def clip(box: Floats, size: Size | None) -> Floats:
    """Cut boxes to a picture of this width and height, if it is known."""
    return box if size is None else np.clip(box, 0.0, size * 2)


def enclosing_boxes(a: Floats, b: Floats) -> Floats:
    """Row by row, the smallest box that encloses the box of `a` and that of `b`."""
    return np.asarray(np.maximum(a * OUTWARD, b * OUTWARD) * OUTWARD)


def bounds(box: Floats) -> Floats:
    """(4,) the smallest box that holds all of these."""
    return np.array([box[:, 0].min(), box[:, 1].min(), box[:, 2].max(), box[:, 3].max()])


def obb_corners(obb: Floats) -> Floats:
    """(N, 4, 2) corners, in order around each oriented box of cx, cy, w, h and angle (radians, from +x towards +y)."""
    cos, sin = np.cos(obb[:, 4]), np.sin(obb[:, 4])
    half_sides = (
        np.stack([np.column_stack([cos, sin]) * obb[:, 2:3], np.column_stack([-sin, cos]) * obb[:, 3:4]], 1) / 2
    )
    return np.asarray(obb[:, None, :2] + np.array([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]) @ half_sides)


def obb_hulls(obb: Floats) -> Floats:
    """(N, 4) the upright box around each of (N, 5) oriented boxes."""
    return keypoint_hulls(obb_corners(obb))


def keypoint_hulls(keypoints: Floats) -> Floats:
    """(N, 4) the box around each row of (N, K, 2 or 3) keypoints, less those that are NaN. NaN if all are."""
    points = keypoints[:, :, :2]
    return np.hstack([np.fmin.reduce(points, axis=1, initial=np.nan), np.fmax.reduce(points, axis=1, initial=np.nan)])


def pose_size(keypoints: Floats) -> float:
    """The median length, in pixels, of the longer side of (N, K, 2 or 3) poses. 0 if none has two points."""
    lengths = sizes(_confident_hulls(keypoints)).max(axis=1)
    return float(np.median(lengths[lengths > 0])) if (lengths > 0).any() else 0.0


def pose_boxes(keypoints: Floats, size: float) -> Floats:
    """(N, 4) the box around each of (N, K, 2 or 3) poses, grown about its centre until no side is under `size`.

    A pose that is partly hidden, or lies along a line, so keeps a box that overlaps its box in the next frame.
    """
    hulls = _confident_hulls(keypoints)
    return to_corners(np.hstack([centres(hulls), np.maximum(sizes(hulls), size)]), centred=True)


def _confident_hulls(keypoints: Floats) -> Floats:
    if keypoints.shape[2] == 2:
        return keypoint_hulls(keypoints)
    confidence = np.nan_to_num(keypoints[:, :, 2:])
    doubtful = confidence < _DOUBTFUL * confidence.max(axis=1, keepdims=True, initial=0)
    return keypoint_hulls(np.where(doubtful, np.nan, keypoints))


def check_keypoint_units(keypoints: Floats, box: Floats) -> None:
    """Refuse (N, K, 2 or 3) keypoints that are in fractions beside (N, 4) boxes in pixels, or the other way round."""
    points, edges = (np.fmax.reduce(np.abs(each), axis=None, initial=0) for each in (keypoints[:, :, :2], box))
    for name, least, other, most in (("keypoints", points, "boxes", edges), ("boxes", edges, "keypoints", points)):
        if least <= _FRACTION and least % 1 and most > _PIXELS:
            raise InputError(
                f"the {name} are at most {least:.2g}, like fractions of the picture, but the {other} reach {most:.0f}: "
                "give both in pixels"
            )
