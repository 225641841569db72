"""What a track remembers of its oriented box, keypoints and mask, and how far a detection's are from those.

Remembered places are relative to the track's last box, so they follow the camera with it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.geometry import area, box_at, rotated_iou, xyxy_to_cxcywh
from trackline.core.scene import Payload, Scene, box_of, last_box
from trackline.types import Box, Floats, Record, Records, layout

ANGLE, LENGTH, WIDTH, ROTATED_IOU, KEYPOINT_PLACE, KEYPOINT_POSE, MASK_IOU, MASK_OUTLINE = range(8)
"""The residuals of a pair, each 0 for a perfect match.

ANGLE: radians. LENGTH, WIDTH: |ln(ratio)|. KEYPOINT_PLACE: the keypoints' mean distance from their prediction, in box
sizes. KEYPOINT_POSE: the same, after their common shift is removed. ROTATED_IOU, MASK_IOU: of the predicted shape and
the detected one, through `_iou_residual`. MASK_OUTLINE: the same, with both masks stretched to one box.
"""

SHAPE = layout(f8="length width angle spin vx vy", i8="obb_hits pose_hits mask_hits")
"""spin: radians per second. vx, vy: the keypoints' velocity, in pixels per second."""

_ANGLE_GAIN, _SPIN_GAIN, _SIZE_GAIN, _VELOCITY_GAIN = 0.7, 0.25, 0.15, 0.5
"""The weight of the newest detection in each running estimate."""
_COASTING = 8.0  # missed frames after which a lost track has half its spin and its keypoints' velocity
_FADE = 0.5  # what is left of a keypoint's confidence after each detection that lacks it


class Shapes(NamedTuple):
    """Each track's shapes. The arrays of a kind that is not in use have no columns."""

    per_track_shape: Records
    per_track_keypoints: Floats
    """(tracks, K, 3) x and y from the centre of the last box, and confidence, which is 0 for a point never seen."""
    per_track_mask: NDArray[np.uint8]
    """(tracks, side, side) the last mask, as in `Payload.masks`."""


@inline_routine
def compare_shapes(shapes: Shapes, scene: Scene, track: Record, column: int, residuals: Floats) -> None:
    """Set the residuals between a track and a detection. Those of a shape that either lacks are NaN."""
    payload, row, box = scene.payload, scene.detections[column].row, box_at(scene.boxes, column)
    shape = shapes.per_track_shape[track.slot]
    for kind in range(len(residuals)):
        residuals[kind] = math.nan
    if len(payload.obb) and shape.obb_hits and _is_box(payload.obb[row]):
        angle, (x, y, _, _) = shape.angle + shape.spin * _coasted(track), xyxy_to_cxcywh(box_of(track))
        length, width, turn = _aligned(shape, angle, payload.obb[row])
        residuals[ANGLE] = abs(turn)
        residuals[LENGTH], residuals[WIDTH] = abs(math.log(length / shape.length)), abs(math.log(width / shape.width))
        seen = payload.obb[row, 0], payload.obb[row, 1], length, width, angle + turn
        residuals[ROTATED_IOU] = _iou_residual(rotated_iou((x, y, shape.length, shape.width, angle), seen))
    if len(payload.keypoints) and shape.pose_hits:
        known, points = shapes.per_track_keypoints[track.slot], payload.keypoints[row]
        residuals[KEYPOINT_PLACE] = pose_distance(shapes, track, points, _coasted(track))
        dx, dy, shared = _keypoint_shift(known, points)
        if shared > 1:
            residuals[KEYPOINT_POSE] = _spread(known, points, dx, dy) / math.sqrt(area(last_box(track)))
    if len(payload.masks) and shape.mask_hits:
        known, mask = shapes.per_track_mask[track.slot], payload.masks[row]
        residuals[MASK_IOU] = _iou_residual(mask_iou(known, box_of(track), mask, box))
        residuals[MASK_OUTLINE] = _iou_residual(mask_iou(known, box, mask, box))


@inline_routine
def remember_shapes(shapes: Shapes, scene: Scene, track: Record) -> None:
    """Update a track's shapes with those of its match. Its last box must still be the one before."""
    payload, row, shape = scene.payload, scene.detections[track.match].row, shapes.per_track_shape[track.slot]
    if track.hits == 0:
        shape.obb_hits = shape.pose_hits = shape.mask_hits = 0
    if len(payload.obb) and _is_box(payload.obb[row]):
        _remember_obb(shape, track, payload.obb[row])
    if len(payload.keypoints):
        box = box_at(scene.boxes, track.match)
        _remember_keypoints(shape, track, shapes.per_track_keypoints[track.slot], payload.keypoints[row], box)
    if len(payload.masks):
        known, mask, filled = shapes.per_track_mask[track.slot], payload.masks[row], 0
        for down in range(len(mask)):
            for across in range(len(mask)):
                known[down, across] = mask[down, across]
                filled += mask[down, across]
        shape.mask_hits = shape.mask_hits + 1 if filled else 0


@inline_routine
def pose_distance(shapes: Shapes, track: Record, points: Floats, seconds: float) -> float:
    """The mean distance, in box sizes, of `points` from a track's keypoints `seconds` on. NaN if none is shared."""
    shape, (x, y, _, _) = shapes.per_track_shape[track.slot], xyxy_to_cxcywh(last_box(track))
    spread = _spread(shapes.per_track_keypoints[track.slot], points, x + shape.vx * seconds, y + shape.vy * seconds)
    return spread / math.sqrt(area(last_box(track)))


@inline_routine
def has_shapes(scene: Scene) -> bool:
    """Whether this frame's detections have oriented boxes, keypoints or masks."""
    return len(scene.payload.obb) + len(scene.payload.keypoints) + len(scene.payload.masks) > 0


@routine
def shape_overlap(payload: Payload, row: int, box: Box, other_row: int, other_box: Box) -> float:
    """How far two detections of one frame have the same shape, from 0 to 1: an IoU, or 1 - distance / box size."""
    overlap = 1.0
    if len(payload.obb):
        a, b = payload.obb[row], payload.obb[other_row]
        overlap = rotated_iou((a[0], a[1], a[2], a[3], a[4]), (b[0], b[1], b[2], b[3], b[4]))
    elif len(payload.masks):
        overlap = mask_iou(payload.masks[row], box, payload.masks[other_row], other_box)
    elif len(payload.keypoints):
        spread = _spread(payload.keypoints[row], payload.keypoints[other_row], 0.0, 0.0)
        overlap = 1.0 - spread / math.sqrt(area(box))
    return 1.0 if math.isnan(overlap) else max(overlap, 0.0)


@routine
def mask_iou(a: NDArray[np.uint8], box_a: Box, b: NDArray[np.uint8], box_b: Box) -> float:
    """Σ min / Σ max of two `Payload.masks` laid over their boxes, sampled at the cells of `b`. NaN if `b` is empty."""
    side, shared, sum_a, sum_b = len(b), 0, 0, 0
    step_x, step_y = (box_b[2] - box_b[0]) / (box_a[2] - box_a[0]), (box_b[3] - box_b[1]) / (box_a[3] - box_a[1])
    left = side * (box_b[0] - box_a[0]) / (box_a[2] - box_a[0]) + 0.5 * step_x
    top = side * (box_b[1] - box_a[1]) / (box_a[3] - box_a[1]) + 0.5 * step_y
    for down in range(side):
        for across in range(side):
            x, y = left + across * step_x, top + down * step_y
            if (x >= 0.0) & (x < side) & (y >= 0.0) & (y < side):
                shared += min(a[int(y), int(x)], b[down, across])
            sum_a, sum_b = sum_a + a[down, across], sum_b + b[down, across]
    return min(shared / (sum_a / (step_x * step_y) + sum_b - shared), 1.0) if sum_b else math.nan


@routine
def _iou_residual(overlap: float) -> float:
    """0 at an IoU of 1, about 1 - IoU near it, and 4 at an IoU of 0."""
    return (1.0 - overlap) / (overlap + 0.25)


@routine
def _is_box(obb: Floats) -> bool:
    return bool((obb[2] > 0.0) & (obb[3] > 0.0) & (abs(obb[0]) + abs(obb[1]) + obb[2] + obb[3] + abs(obb[4]) < 1e15))


@routine
def _coasted(track: Record) -> float:
    """The seconds over which to extrapolate a track's rates."""
    return float(track.unseen / (1.0 + track.misses / _COASTING))


@routine
def _aligned(shape: Record, angle: float, obb: Floats) -> tuple[float, float, float]:
    """A box's length, width and turn from `angle`, in the form that is nearest to a track's.

    Half a turn leaves a box the same, and so does a quarter turn with its sides swapped.
    """
    turn = obb[4] - angle
    turn -= math.pi * math.floor(turn / math.pi + 0.5)
    other = turn - math.copysign(0.5 * math.pi, turn)
    own, seen = math.log(shape.length / shape.width), math.log(obb[2] / obb[3])
    if other * other + (seen + own) ** 2 < turn * turn + (seen - own) ** 2:
        return obb[3], obb[2], other
    return obb[2], obb[3], turn


@routine
def _remember_obb(shape: Record, track: Record, obb: Floats) -> None:
    """An alpha-beta filter on the angle, and running means of the sides."""
    if shape.obb_hits == 0:
        shape.length, shape.width, shape.angle, shape.spin = obb[2], obb[3], obb[4], 0.0
    else:
        angle, newest = shape.angle + shape.spin * _coasted(track), 1.0 / (shape.obb_hits + 1)
        length, width, turn = _aligned(shape, angle, obb)
        shape.angle = angle + (1.0 if track.misses or shape.obb_hits == 1 else _ANGLE_GAIN) * turn
        shape.spin += max(_SPIN_GAIN, newest) * turn / max(track.unseen, 1e-6)
        shape.length += max(_SIZE_GAIN, newest) * (length - shape.length)
        shape.width += max(_SIZE_GAIN, newest) * (width - shape.width)
    shape.obb_hits += 1


@routine
def _remember_keypoints(shape: Record, track: Record, known: Floats, points: Floats, box: Box) -> None:
    """Take the points that were seen, and move the others along with them."""
    (x, y, _, _), (last_x, last_y, _, _) = xyxy_to_cxcywh(box), xyxy_to_cxcywh(last_box(track))
    for k in range(0 if shape.pose_hits else len(known)):
        known[k, 0] = known[k, 1] = known[k, 2] = shape.vx = shape.vy = 0.0
    dx, dy, shared = _keypoint_shift(known, points)
    if shared:
        gain = max(_VELOCITY_GAIN, 1.0 / shape.pose_hits)
        shape.vx += gain * ((dx - last_x) / max(track.unseen, 1e-6) - shape.vx)
        shape.vy += gain * ((dy - last_y) / max(track.unseen, 1e-6) - shape.vy)
    for k in range(len(known)):
        confidence = _confidence(points, k)
        if confidence > 0.0:
            known[k, 0], known[k, 1], known[k, 2] = points[k, 0] - x, points[k, 1] - y, confidence
        elif shared:
            known[k, 0], known[k, 1], known[k, 2] = known[k, 0] + dx - x, known[k, 1] + dy - y, _FADE * known[k, 2]
    shape.pose_hits += 1


@routine
def _confidence(points: Floats, k: int) -> float:
    """From 0 for a missing point to 1, which is also that of a point with no confidence."""
    if not abs(points[k, 0]) + abs(points[k, 1]) < 1e15:
        return 0.0
    return 1.0 if math.isnan(points[k, 2]) else min(max(points[k, 2], 0.0), 1.0)


@routine
def _keypoint_shift(known: Floats, points: Floats) -> tuple[float, float, int]:
    """The weighted mean of ``points - known``, and how many points both have."""
    dx, dy, total, shared = 0.0, 0.0, 1e-300, 0
    for k in range(len(known)):
        weight = _confidence(known, k) * _confidence(points, k)
        if weight > 0.0:
            dx, dy = dx + weight * (points[k, 0] - known[k, 0]), dy + weight * (points[k, 1] - known[k, 1])
            total, shared = total + weight, shared + 1
    return dx / total, dy / total, shared


@routine
def _spread(known: Floats, points: Floats, x: float, y: float) -> float:
    """The weighted mean distance of `points` from the track's known keypoints, when those are centred on x, y."""
    distance = total = 0.0
    for k in range(len(known)):
        weight = _confidence(known, k) * _confidence(points, k)
        if weight > 0.0:
            dx, dy = points[k, 0] - known[k, 0] - x, points[k, 1] - known[k, 1] - y
            distance, total = distance + weight * math.sqrt(dx * dx + dy * dy), total + weight
    return distance / total
