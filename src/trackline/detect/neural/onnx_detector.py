"""A detector in an ONNX file."""

import numpy as np

from trackline.detect.neural.infer_layout import infer_layout
from trackline.detect.neural.layouts import Layout
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import in_colour
from trackline.detect.nms import nms
from trackline.types import Bools, Float32s, Image


class OnnxDetector:
    """Runs a network on a BGR image; returns (N, 6) x1, y1, x2, y2, score, class. Threads may share it.

    Parameters
    ----------
    layout, class_names
        Recognised from the network unless `layout` is given.
    min_score
        Weaker detections are dropped. By default the layout's floor.
    """

    thread_safe = True

    def __init__(
        self,
        network: Network,
        layout: Layout | None = None,
        class_names: tuple[str, ...] = (),
        *,
        min_score: float | None = None,
    ) -> None:
        self.network = network
        self.layout, self.class_names = (layout, class_names) if layout else infer_layout(network)
        self.min_score = self.layout.floor if min_score is None else min_score

    def __call__(self, image: Image) -> Float32s:
        size = self.network.size or self.layout.free_size(image.shape[1], image.shape[0])
        fitted, scale, shift = self.layout.fit(in_colour(image), size)
        rows = self.layout.decode(self.network(self.layout.pixels.batch([fitted])), size, self.min_score)
        rows[:, :4] = (rows[:, :4] - shift) / scale
        rows = rows[np.isfinite(rows).all(axis=1) & _in_view(rows, image)]
        return nms(rows, self.layout.overlap) if self.layout.overlap else rows


def _in_view(rows: Float32s, image: Image) -> Bools:
    """Whether each box has some area inside the picture. Boxes stay whole: a cut one would drag its track's centre."""
    height, width = image.shape[:2]
    return np.asarray((np.minimum(rows[:, 2:4], (width, height)) > np.maximum(rows[:, :2], 0)).all(axis=1))
