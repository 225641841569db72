"""The tensor layouts of the usual detector families: what each wants as input, and how its outputs become boxes."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trackline.detect.neural.preprocess import RAW_BGR, UNIT_RGB, Pixels, letterbox, resize
from trackline.types import Float32s, Image, Size

Outputs = list[NDArray[Any]]
STRIDES = (8, 16, 32)
MIN_SCORE = 0.1
"""Low, because trackers use weak detections to keep tracks alive."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A family's conventions. `decode` gives (N, 6) rows in the pixels of the network's input."""

    pixels: Pixels = UNIT_RGB
    fill: int = 114
    """The grey level of the padding."""
    overlap: float | None = 0.7
    """The IoU above which the weaker of two boxes is dropped; None if the model leaves no duplicates."""
    classes: slice | None = None
    """The columns that hold class scores, in a row that also holds landmarks or mask coefficients."""
    floor: ClassVar[float] = MIN_SCORE
    stretched: ClassVar[bool] = False
    centred: ClassVar[bool] = True

    def free_size(self, width: int, height: int) -> Size:
        """The input size for a picture, if the model leaves it free."""
        ratio = 640 / max(width, height)
        return -(-max(round(width * ratio), 1) // 32) * 32, -(-max(round(height * ratio), 1) // 32) * 32

    def fit(self, image: Image, size: Size) -> tuple[Image, Float32s, Float32s]:
        """The picture at `size`, with the scale and shift that `letterbox` describes."""
        if not self.stretched:
            return letterbox(image, size, fill=self.fill, centred=self.centred)
        scale = np.array([size[0] / image.shape[1], size[1] / image.shape[0]] * 2, np.float32)
        return resize(image, size), scale, np.zeros(4, np.float32)

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        """The rows that score at least `min_score`, for an input of `size`."""
        raise NotImplementedError


class Yolo5(Layout):
    """(1, N, 5 + classes): centre, size, objectness, class scores. YOLOv5, v6 and v7."""

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        rows = outputs[0][0]
        rows = rows[rows[:, 4] >= min_score]
        return _best_class(rows[:, :4], rows[:, self.classes or slice(5, None)] * rows[:, 4:5], min_score)


@dataclass(frozen=True, kw_only=True)
class YoloX(Yolo5):
    """As `Yolo5`, but a centre is an offset from its cell and a size is a logarithm, both in strides."""

    pixels: Pixels = RAW_BGR
    centred = False

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        likely = outputs[0][0, :, 4] >= min_score
        rows = outputs[0][0, likely].astype(np.float32)
        rows[:, :4] = from_cells(rows[:, :4], grid_cells(size)[likely])
        return super().decode([rows[None]], size, min_score)


class Yolo8(Layout):
    """(1, 4 + classes, N): centre, size, class scores. YOLOv8, v9, 11 and 12."""

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        columns = outputs[0][0]
        return _best_class(columns[:4].T, columns[self.classes or slice(4, None)].T, min_score)


@dataclass(frozen=True, kw_only=True)
class EndToEnd(Layout):
    """(1, N, 6): x1, y1, x2, y2, score, class. YOLOv10, YOLO26, and exports that include suppression."""

    overlap: float | None = None

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        rows = outputs[0][0, :, :6]
        return np.asarray(rows[rows[:, 4] >= min_score], np.float32)


@dataclass(frozen=True, kw_only=True)
class Detr(Layout):
    """`logits` (1, N, classes) and `pred_boxes` (1, N, 4): centre and size as fractions of the picture."""

    order: tuple[int, int] = (0, 1)
    """The places of the logits and the boxes among the outputs."""
    softmax: bool = True
    """DETR's scores are a softmax whose last class is "nothing". Its successors use a sigmoid per class."""
    overlap: float | None = None
    stretched = True

    def free_size(self, width: int, height: int) -> Size:
        if not self.softmax:
            return 640, 640
        ratio = min(800 / min(width, height), 1333 / max(width, height))
        return max(round(width * ratio), 32), max(round(height * ratio), 32)

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        logits, boxes = (outputs[place][0].astype(np.float32) for place in self.order)
        if self.softmax:
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]
        else:
            scores = 0.5 + 0.5 * np.tanh(logits / 2)
        return _best_class(boxes * (size * 2), scores, min_score)


@dataclass(frozen=True, kw_only=True)
class FasterRcnn(Layout):
    """`boxes` (N, 4) as corners, `labels` (N,) and `scores` (N,), as torchvision's detectors give them."""

    order: tuple[int, int, int] = (0, 1, 2)
    """The places of the boxes, labels and scores among the outputs."""
    overlap: float | None = None
    fill: int = 0
    centred = False

    def free_size(self, width: int, height: int) -> Size:
        return width, height  # the model resizes for itself

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        boxes, labels, scores = (outputs[place] for place in self.order)
        rows = np.column_stack([boxes.reshape(-1, 4), scores.ravel(), labels.ravel()]).astype(np.float32)
        return np.asarray(rows[rows[:, 4] >= min_score])


@dataclass(frozen=True, kw_only=True)
class FastestDet(Layout):
    """(1, 5 + classes, rows, columns): objectness, offset before tanh, size before sigmoid, class scores."""

    pixels: Pixels = Pixels(rgb=False)  # noqa: RUF009
    overlap: float | None = 0.45
    floor = 0.5  # its score is a geometric mean, which is high even for clutter
    stretched = True

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        planes = outputs[0][0].astype(np.float32)
        down, across = np.nonzero(planes[0] ** 0.6 >= min_score)
        rows = planes[:, down, across].T
        centres = (np.column_stack([across, down]) + np.tanh(rows[:, 1:3])) / planes.shape[:0:-1]
        boxes = np.hstack([centres, 0.5 + 0.5 * np.tanh(rows[:, 3:5] / 2)]) * (size * 2)
        return _best_class(boxes, rows[:, :1] ** 0.6 * rows[:, 5:] ** 0.4, min_score)


@cache
def grid_cells(size: Size) -> Float32s:
    """(N, 3) column, row and stride of each cell of the three usual strides, in row order."""
    levels = []
    for stride in STRIDES:
        row, column = np.mgrid[: size[1] // stride, : size[0] // stride]
        levels.append(np.column_stack([column.ravel(), row.ravel(), np.full(row.size, stride)]))
    return np.vstack(levels).astype(np.float32)


def from_cells(raw: Float32s, cells: Float32s) -> Float32s:
    """Centres and sizes in pixels, from offsets and log sizes in strides at the given `grid_cells`."""
    return np.asarray(np.hstack([raw[:, :2] + cells[:, :2], np.exp(raw[:, 2:4])]) * cells[:, 2:], np.float32)


def _best_class(boxes: NDArray[Any], scores: NDArray[Any], min_score: float) -> Float32s:
    best = scores.max(axis=1)
    kept = np.flatnonzero(best >= min_score)
    centre, half = boxes[kept, :2].astype(np.float32), boxes[kept, 2:].astype(np.float32) / 2
    return np.column_stack([centre - half, centre + half, best[kept], scores[kept].argmax(axis=1)]).astype(np.float32)
