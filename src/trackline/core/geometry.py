"""Boxes inside kernels, as tuples of x1, y1, x2, y2."""

import math

from trackline.core.compiler.jit import routine
from trackline.types import Affine, Box, Floats, OrientedBox


@routine
def box_at(boxes: Floats, row: int) -> Box:
    """One row of an (N, 4) array."""
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@routine
def area(box: Box) -> float:
    """Width times height."""
    return (box[2] - box[0]) * (box[3] - box[1])


@routine
def intersection(a: Box, b: Box) -> float:
    """The area that two boxes share."""
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0.0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)


@routine
def iou(a: Box, b: Box) -> float:
    """Intersection over union; 0 for boxes with no area."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared) if shared > 0.0 else 0.0


@routine
def xyxy_to_cxcywh(box: Box) -> Box:
    """x1, y1, x2, y2 as centre x, centre y, width, height."""
    return 0.5 * (box[0] + box[2]), 0.5 * (box[1] + box[3]), box[2] - box[0], box[3] - box[1]


@routine
def cxcywh_to_xyxy(x: float, y: float, width: float, height: float) -> Box:
    """Centre and size as x1, y1, x2, y2."""
    return x - 0.5 * width, y - 0.5 * height, x + 0.5 * width, y + 0.5 * height


@routine
def enclosing_box(a: Box, b: Box) -> Box:
    """The smallest box that holds both."""
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@routine
def moved(affine: Affine, x: float, y: float) -> tuple[float, float]:
    """Where an affine map sends a point."""
    return affine[0] * x + affine[1] * y + affine[2], affine[3] * x + affine[4] * y + affine[5]


@routine
def affine_scale(affine: Affine) -> float:
    """How much an affine map scales lengths."""
    return math.sqrt(abs(affine[0] * affine[4] - affine[1] * affine[3]))


@routine
def warped(affine: Affine, box: Box) -> Box:
    """A box after camera motion: its centre moves and its size scales, but it does not turn."""
    x, y, width, height = xyxy_to_cxcywh(box)
    x, y = moved(affine, x, y)
    return cxcywh_to_xyxy(x, y, width * affine_scale(affine), height * affine_scale(affine))


@routine
def distance(a: Box, b: Box) -> float:
    """(|Δx1| + |Δx2|) / (sum of widths) + 2 (|Δy1| + |Δy2|) / (sum of heights). It is 0 for equal boxes."""
    across = (abs(a[0] - b[0]) + abs(a[2] - b[2])) / (a[2] - a[0] + b[2] - b[0])
    return across + 2.0 * (abs(a[1] - b[1]) + abs(a[3] - b[3])) / (a[3] - a[1] + b[3] - b[1])


@routine
def rotated_iou(a: OrientedBox, b: OrientedBox) -> float:
    """The exact IoU of two oriented boxes.

    In the axes of `a`, clamping the outline of `b` into `a` gives a curve whose area, ∮ x dy, is the intersection.
    """
    cos, sin, turn = math.cos(a[4]), math.sin(a[4]), b[4] - a[4]
    x, y = cos * (b[0] - a[0]) + sin * (b[1] - a[1]), cos * (b[1] - a[1]) - sin * (b[0] - a[0])
    cos, sin = math.cos(turn), math.sin(turn)
    ux, uy, vx, vy = b[2] * cos, b[2] * sin, -b[3] * sin, b[3] * cos
    x, y, shared = x - 0.5 * (ux + vx), y - 0.5 * (uy + vy), 0.0
    for dx, dy in ((ux, uy), (vx, vy), (-ux, -uy), (-vx, -vy)):
        y1, y2 = _clamp(y, 0.5 * a[3]), _clamp(y + dy, 0.5 * a[3])
        if y1 != y2:
            shared += (y2 - y1) * _mean_clamp(x + (y1 - y) / dy * dx, x + (y2 - y) / dy * dx, 0.5 * a[2])
        x, y = x + dx, y + dy
    return max(shared, 0.0) / (a[2] * a[3] + b[2] * b[3] - shared)


@routine
def _clamp(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@routine
def _mean_clamp(start: float, stop: float, bound: float) -> float:
    """The mean of `_clamp` from `start` to `stop`."""
    first, last = _clamp(start, bound), _clamp(stop, bound)
    if abs(stop - start) < 1e-6 * bound:
        return 0.5 * (first + last)
    return (last * (stop - 0.5 * last) - first * (start - 0.5 * first)) / (stop - start)
