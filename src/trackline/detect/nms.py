"""Non-maximum suppression (NMS)."""

from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.types import Floats, Ints

Rows = TypeVar("Rows", bound=NDArray[Any])


def nms(rows: Rows, iou_threshold: float, *, by_class: bool = True) -> Rows:
    """Of (N, 6) detections, those that no stronger kept one overlaps by an IoU above `iou_threshold`, strongest first.

    With `by_class`, only detections of the same class compete. Scores must be positive.
    """
    if len(rows) < 2:
        return rows
    corner = rows[:, :2].astype(np.float64)
    # OpenCV keeps classes apart by shifting them, which is sound only for coordinates that are not negative.
    boxes: Any = np.hstack([corner - corner.min(), rows[:, 2:4] - corner])
    scores: Any = rows[:, 4].astype(np.float32)
    classes: Any = (rows[:, 5] if by_class else np.zeros(len(rows))).astype(np.int32)
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, 0.0, iou_threshold)
    return rows[np.asarray(kept, np.int64)]  # type: ignore[return-value]


def rotated_nms(boxes: Floats, scores: NDArray[Any], classes: NDArray[Any], iou_threshold: float) -> Ints:
    """The rows that NMS within each class keeps of (N, 5) oriented boxes (centre, size, radians), strongest first."""
    apart = 4 * np.abs(boxes[:, :4]).max(initial=0) * classes
    rectangles: Any = [
        ((x + far, y), (w, h), np.degrees(a)) for (x, y, w, h, a), far in zip(boxes.tolist(), apart.tolist())
    ]
    return np.asarray(cv2.dnn.NMSBoxesRotated(rectangles, scores.tolist(), 0.0, iou_threshold), np.int64)
