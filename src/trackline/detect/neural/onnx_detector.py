"""A detector in an ONNX file."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline import rle
from trackline.boxes import obb_hulls
from trackline.detect.found import FrameDetections
from trackline.detect.neural.layouts import Layout, Outputs
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import fitted, in_colour
from trackline.detect.nms import nms, rotated_nms
from trackline.types import Bools, Float32s, Image, Size

_SAME_BOX = 0.999
"""Models without NMS rank pairs of a box and a class, so they may give one box twice. This IoU leaves the better."""


class OnnxDetector:
    """Runs a network on a BGR image; returns (N, 6) x1, y1, x2, y2, score, class. Threads may share it.

    Parameters
    ----------
    layout, class_names
        As `infer_layout` gives them.
    min_score
        Weaker detections are dropped. By default the layout's floor.
    """

    thread_safe = True

    def __init__(
        self, network: Network, layout: Layout, class_names: tuple[str, ...] = (), *, min_score: float | None = None
    ) -> None:
        self.network, self.layout, self.class_names = network, layout, class_names
        self.min_score = layout.floor if min_score is None else min_score

    def __call__(self, image: Image) -> Float32s:
        return self._detect(image)[0][:, :6]

    def reduced_size(self, picture: Size) -> Size:
        """The size to which a picture may be shrunk beforehand with no loss. Masks are drawn at full size."""
        size = self.network.size or self.layout.free_size(*picture)
        size = size if self.layout.stretched else fitted(picture, size)
        return size if self.layout.masks is None and size[0] <= picture[0] and size[1] <= picture[1] else picture

    def with_payloads(self, image: Image) -> FrameDetections:
        """The detections with the keypoints, masks or oriented boxes that the model gives."""
        rows, outputs, size, scale, shift = self._detect(image)
        found, (height, width) = FrameDetections(rows[:, :6].astype(np.float64)), image.shape[:2]
        if rows.shape[1] == 6 or not (extra := self.layout.payloads(outputs, rows[:, 6].astype(np.int64))):
            return found
        logits = extra.pop("mask_logits", None)
        moved = FrameDetections(found.rows, extra=extra).transformed(1 / scale, -shift / scale, (width, height))
        found.extra.update(moved.extra)
        if logits is not None:
            cells = np.divide(logits.shape[:0:-1], size)
            found.extra["mask"] = rle.encode(_masks(logits, rows, scale * cells, shift * cells, (width, height)))
            found.extra["mask_size"] = np.tile((height, width), (len(rows), 1))
        return found

    def _detect(self, image: Image) -> tuple[Float32s, Outputs, Size, Float32s, Float32s]:
        """`Layout.decode`'s rows after NMS, in image pixels; the outputs; and the input's size, scale and shift."""
        layout = self.layout
        size = self.network.size or layout.free_size(image.shape[1], image.shape[0])
        sized, scale, shift = layout.fit(in_colour(image), size)
        outputs = self.network(layout.pixels.batch([sized]))
        rows = layout.decode(outputs, size, self.min_score)
        rows = rows[np.isfinite(rows).all(axis=1)]
        if layout.oriented:
            obb = layout.payloads(outputs, rows[:, 6].astype(np.int64))["obb"]
            rows[:, :4] = obb_hulls(obb)
            rows = rows[rotated_nms(obb, rows[:, 4], rows[:, 5], layout.nms_iou)] if layout.nms_iou else rows
        rows[:, :4] = (rows[:, :4] - shift) / scale
        rows = rows[_in_view(rows, image)]
        if not layout.nms_iou:
            rows = nms(rows, _SAME_BOX, by_class=False)
        elif not layout.oriented:
            rows = nms(rows, layout.nms_iou)
        return rows, outputs, size, scale[:2], shift[:2]


def _masks(
    logits: NDArray[Any], boxes: Float32s, scale: NDArray[Any], shift: NDArray[Any], size: Size
) -> Iterator[Bools]:
    """Each of the (N, h, w) `logits` as a mask of `size`, cut to its box. A pixel is at ``point * scale + shift``."""
    for cells, box in zip(logits, boxes):
        left, top, right, bottom = np.rint(box[:4].clip(0, size * 2)).astype(np.int64).tolist()
        mask = np.zeros(size[::-1], bool, "F")
        if right > left and bottom > top:
            x, y = (np.add((left, top), 0.5) * scale + shift - 0.5).tolist()
            affine, flags = np.array([[scale[0], 0, x], [0, scale[1], y]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            part = cv2.warpAffine(cells, affine, (right - left, bottom - top), None, flags, cv2.BORDER_REPLICATE)
            mask[top:bottom, left:right] = part > 0
        yield mask


def _in_view(rows: Float32s, image: Image) -> Bools:
    """Whether each box has some area inside the picture. Boxes stay whole: a cut one would drag its track's centre."""
    height, width = image.shape[:2]
    return np.asarray((np.minimum(rows[:, 2:4], (width, height)) > np.maximum(rows[:, :2], 0)).all(axis=1))
