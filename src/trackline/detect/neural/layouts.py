"""The tensor layouts of the usual detector families: what each wants as input, and how its outputs become boxes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trackline.detect.neural.preprocess import UNIT_RGB, Pixels, fitted, letterbox, resize
from trackline.types import Float32s, Image, Ints, Size

Outputs = list[NDArray[Any]]
STRIDES = (8, 16, 32)
MIN_SCORE = 0.1
"""Low, because trackers use weak detections to keep tracks alive."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The conventions of one family of detectors."""

    pixels: Pixels = UNIT_RGB
    fill: int = 114
    """The grey level of the padding."""
    nms_iou: float | None = 0.7
    """The IoU above which the weaker of two boxes is dropped; None if the model leaves no duplicates."""
    classes: slice | None = None
    """The columns that hold class scores, in a row that also holds landmarks or mask coefficients."""
    stretched: bool = False
    """Whether the picture is stretched to the input's size, instead of letterboxed."""
    centred: bool = True
    """Whether the padding is on both sides, instead of below and to the right."""
    size: Size = (640, 640)
    """The size that the model was trained at. It matters only if the input's size is free."""
    stride: int = 32
    """The sides of a free input must be multiples of this."""
    oriented: bool = False
    """Whether a row ends with its box's angle."""
    keypoint_shape: tuple[int, int] | None = None
    """(K, 2 or 3), if a row ends with K keypoints."""
    masks: int | None = None
    """The place of the masks among the outputs. For YOLO they are prototypes, and a row ends with their weights."""
    floor: ClassVar[float] = MIN_SCORE

    def free_size(self, width: int, height: int) -> Size:
        """The input size for a picture, if the model leaves it free."""
        if self.stretched:
            return self.size
        width, height = fitted((width, height), self.size)
        return width + -width % self.stride, height + -height % self.stride

    def fit(self, image: Image, size: Size) -> tuple[Image, Float32s, Float32s]:
        """The picture at `size`, with the scale and shift that `letterbox` describes."""
        if not self.stretched:
            return letterbox(image, size, fill=self.fill, centred=self.centred)
        scale = np.array([size[0] / image.shape[1], size[1] / image.shape[0]] * 2, np.float32)
        return resize(image, size), scale, np.zeros(4, np.float32)

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        """The detections that score at least `min_score`, in the pixels of an input of `size`.

        A row is x1, y1, x2, y2, score and class. A seventh column, if any, is its place in the model's output.
        """
        raise NotImplementedError

    def payloads(self, outputs: Outputs, places: Ints) -> dict[str, NDArray[Any]]:
        """For the detections at `places`: "obb" or "keypoints" in the input's pixels, or (N, h, w) "mask_logits"."""
        if not (self.oriented or self.keypoint_shape or self.masks):
            return {}
        rows = self._table(outputs)[places].astype(np.float64)
        if self.oriented:
            return {"obb": rows[:, [0, 1, 2, 3, -1]]}
        if self.keypoint_shape:
            count, width = self.keypoint_shape
            keypoints = np.ones((len(rows), count, 3))
            keypoints[..., :width] = rows[:, -count * width :].reshape(-1, count, width)
            return {"keypoints": keypoints}
        prototypes = outputs[self.masks or 0][0].astype(np.float32, copy=False)
        return {"mask_logits": np.tensordot(rows[:, -len(prototypes) :].astype(np.float32), prototypes, 1)}

    def _table(self, outputs: Outputs) -> NDArray[Any]:
        """The model's output with a row for each candidate."""
        return np.asarray(outputs[0][0])


class Yolo5(Layout):
    """(1, N, 5 + classes): centre, size, objectness, class scores. YOLOv5, v6, v7, and YOLOX with its decoding."""

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        likely = np.flatnonzero(outputs[0][0, :, 4] >= min_score)
        rows = outputs[0][0, likely].astype(np.float32)
        scores = rows[:, self.classes or slice(5, None)] * rows[:, 4:5]
        found = _best_class(self._boxes(rows[:, :4], likely, size), scores, min_score)
        found[:, 6] = likely[found[:, 6].astype(np.int64)]
        return found

    def _boxes(self, raw: Float32s, places: Ints, size: Size) -> Float32s:
        return raw


class YoloX(Yolo5):
    """As `Yolo5`, but a centre is an offset from its cell and a size is a logarithm, both in strides."""

    def _boxes(self, raw: Float32s, places: Ints, size: Size) -> Float32s:
        return from_cells(raw, grid_cells(size)[places])


class Yolo8(Layout):
    """(1, 4 + classes, N): centre, size, class scores. YOLOv8, v9, 11 and 12."""

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        rows = self._table(outputs)
        return _best_class(rows[:, :4], rows[:, self.classes or slice(4, None)], min_score)

    def _table(self, outputs: Outputs) -> NDArray[Any]:
        return np.asarray(outputs[0][0].T)


@dataclass(frozen=True, kw_only=True)
class EndToEnd(Layout):
    """(1, N, 6): x1, y1, x2, y2, score, class. YOLOv10, YOLO26, and exports that include NMS.

    An oriented box has its centre and size in place of the corners.
    """

    nms_iou: float | None = None

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        return _numbered(outputs[0][0, :, :6], min_score)


@dataclass(frozen=True, kw_only=True)
class UltralyticsDetr(Layout):
    """(1, N, 6): centre and size as shares of the picture, score, class. Older exports have a score for each class."""

    nms_iou: float | None = None
    stretched: bool = True

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        rows = outputs[0][0]
        found = _best_class(rows[:, :4] * (size * 2), rows[:, self.classes or slice(4, 5)], min_score)
        if self.classes is None:
            found[:, 5] = rows[found[:, 6].astype(np.int64), 5]
        return found


@dataclass(frozen=True, kw_only=True)
class Detr(Layout):
    """`logits` (1, N, classes) and `pred_boxes` (1, N, 4): centre and size as fractions of the picture."""

    order: tuple[int, int] = (0, 1)
    """The places of the logits and the boxes among the outputs."""
    softmax: bool = True
    """DETR's scores are a softmax whose last class is "nothing". Its successors use a sigmoid per class."""
    nms_iou: float | None = None
    stretched: bool = True

    def free_size(self, width: int, height: int) -> Size:
        if not self.softmax:
            return self.size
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

    def payloads(self, outputs: Outputs, places: Ints) -> dict[str, NDArray[Any]]:
        return {"mask_logits": outputs[self.masks][0, places].astype(np.float32)} if self.masks else {}


@dataclass(frozen=True, kw_only=True)
class FasterRcnn(Layout):
    """`boxes` (N, 4) as corners, `labels` (N,) and `scores` (N,), as torchvision's detectors give them.

    The authors' exports of RT-DETR and D-FINE give the same, for a stretched picture.
    """

    order: tuple[int, int, int] = (0, 1, 2)
    """The places of the boxes, labels and scores among the outputs."""
    nms_iou: float | None = None
    keypoints: int | None = None
    """The place of the (N, K, 3) keypoints."""
    fill: int = 0
    centred: bool = False

    def free_size(self, width: int, height: int) -> Size:
        return self.size if self.stretched else (width, height)  # torchvision resizes for itself

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        boxes, labels, scores = (outputs[place] for place in self.order)
        return _numbered(np.column_stack([boxes.reshape(-1, 4), scores.ravel(), labels.ravel()]), min_score)

    def payloads(self, outputs: Outputs, places: Ints) -> dict[str, NDArray[Any]]:
        if self.keypoints:
            return {"keypoints": outputs[self.keypoints][places].astype(np.float64)}
        if self.masks is None:
            return {}
        masks = outputs[self.masks]  # probabilities, (N, 1, h, w) or (1, N, h, w)
        return {"mask_logits": masks.reshape(-1, *masks.shape[2:])[places].astype(np.float32) - 0.5}


@dataclass(frozen=True, kw_only=True)
class FastestDet(Layout):
    """(1, 5 + classes, rows, columns): objectness, offset before tanh, size before sigmoid, class scores."""

    pixels: Pixels = Pixels(rgb=False)  # noqa: RUF009
    nms_iou: float | None = 0.45
    floor = 0.5  # its score is a geometric mean, which is high even for clutter
    stretched: bool = True

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        planes = outputs[0][0].astype(np.float32)
        down, across = np.nonzero(planes[0] ** 0.6 >= min_score)
        rows = planes[:, down, across].T
        centres = (np.column_stack([across, down]) + np.tanh(rows[:, 1:3])) / planes.shape[:0:-1]
        boxes = np.hstack([centres, 0.5 + 0.5 * np.tanh(rows[:, 3:5] / 2)]) * (size * 2)
        return _best_class(boxes, rows[:, :1] ** 0.6 * rows[:, 5:] ** 0.4, min_score)


@lru_cache(maxsize=256)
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


def _numbered(rows: NDArray[Any], min_score: float) -> Float32s:
    kept = np.flatnonzero(rows[:, 4] >= min_score)
    return np.column_stack([rows[kept], kept]).astype(np.float32)


def _best_class(boxes: NDArray[Any], scores: NDArray[Any], min_score: float) -> Float32s:
    best = scores.max(axis=1)
    kept = np.flatnonzero(best >= min_score)
    centre, half = boxes[kept, :2].astype(np.float32), boxes[kept, 2:].astype(np.float32) / 2
    columns = [centre - half, centre + half, best[kept], scores[kept].argmax(axis=1), kept]
    return np.column_stack(columns).astype(np.float32)
