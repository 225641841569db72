"""Boxes inside kernels, as tuples of x1, y1, x2, y2."""

from trackline.core.arrays import Box, Floats
from trackline.core.jit import routine


@routine
def box_at(boxes: Floats, row: int) -> Box:
    """One row of an (N, 4) array."""
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@routine
def area(box: Box) -> float:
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
