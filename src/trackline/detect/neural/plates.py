"""Licence plates, with HyperLPR's detector."""

from pathlib import Path

import cv2
import numpy as np

from trackline.boxes import to_corners
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import UNIT_RGB, in_colour, letterbox
from trackline.detect.nms import nms
from trackline.detect.views import (
    EVERYWHERE,
    Changed,
    Span,
    Tiled,
    View,
    detect_in_view,
    is_due,
    score_in_crop,
    transform_rows,
)
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.types import Floats, Image

_FOLDER = "https://github.com/szad670401/HyperLPR/raw/58ad4ef736fec5289e8c8cb842e066e70c4672c3/resource/models/onnx"
_MODELS = [
    Model(file=file, sha256=sha256, size=size, address=f"{_FOLDER}/{file}")
    for file, sha256, size in (
        ("y5fu_320x_sim.onnx", "2a985dc63a5cc947ec36d18503d6fc0fd54525b9dba17f2fe29a71e86b44456d", 2_343_161),
        ("y5fu_640x_sim.onnx", "0306de937471b87f56eb3f5620815e7e7058f8ab7428e0734fc64627cc4d716c", 3_930_791),
    )
]


def _blue(image: Image) -> Image:
    """The negative, tinted blue. The model knows China's white-on-blue plates best, and this makes others look so."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return np.asarray(
        cv2.merge([cv2.convertScaleAbs(grey, alpha=-gain, beta=255) for gain in (0.33, 0.75, 1.0)]), np.uint8
    )


_VIEWS = ((View(), 1.0), (View(-27, 1.0, _blue), 0.7), (View(0, 0.7, _blue), 1.0), (View(27, 1.0, _blue), 0.7))
"""Each with its scale. The model expects plates three times as wide as high, so one view squeezes Europe's."""
_CYCLE = 0.16
"""Seconds in which a video is shown in each of the views."""
_ENLARGED, _ENLARGED_PERIOD = (View(0, 0.7, _blue), 2.0), 1.0
"""A costly view for small and faint plates, and the seconds between its uses."""
_CROP_VIEWS = ((View(), 90), (View(0, 0.8, _blue), 90), (View(0, 1.0, _blue), 60))
"""Each with the plate's width in pixels."""
_ASPECT = 3.0
_MOST_PENALTY = 0.2
"""By how much verification may lower a score. The model sometimes fails on a crop of a plain plate."""


class PlateDetector:
    """Finds licence plates. Threads may share it.

    Parameters
    ----------
    model
        A HyperLPR detector file. By default the one in ``TRACKLINE_MODELS``; its makers publish none on the hub.
    min_score
        Weaker detections are dropped.
    threads
        CPU threads for one call; by default one per core.
    """

    class_names = ("plate",)
    thread_safe = True
    context = 8.0

    def __init__(self, model: PathLike | None = None, *, min_score: float = 0.1, threads: int = 0) -> None:
        path = Path(model) if model else find_model("plates", *_MODELS, recognise=lambda path: _fits(Network(path)))
        network = Network(path, threads=threads)
        if not _fits(network):
            raise InputError(f"{path} is not a HyperLPR plate model: pass it as the detector instead")
        self._network, self._min_score, self._side = network, min_score, min(network.size or (320,))
        self._tiled = Tiled(
            detector=self._detect, tile=self._side, seam=self._side // 4, step=2, coarsest=self._side, nms_iou=0.3
        )

    def __call__(self, image: Image) -> Floats:
        """(N, 6) the level plates in a BGR image."""
        return self._tiled(in_colour(image))[:, :6]

    def search(self, image: Image, span: Span = None, changed: Changed = EVERYWHERE) -> Floats:
        """As `Searcher.search`. It also finds plates that are tilted by up to 45 degrees, or under coloured light."""
        due = [view for k, view in enumerate(_VIEWS) if is_due(span, _CYCLE, k / len(_VIEWS))] or [_VIEWS[0]]
        due += [_ENLARGED] if is_due(span, _ENLARGED_PERIOD) else []
        rows = np.vstack([detect_in_view(self._tiled, in_colour(image), view, scale) for view, scale in due])
        along = rows[:, 8:10] - rows[:, 6:8] + rows[:, 10:12] - rows[:, 12:14]
        rows[:, 5] = np.degrees(np.arctan2(along[:, 1], along[:, 0])).round() % 360
        return nms(rows[:, :6], self._tiled.nms_iou, by_class=False)

    def verify(self, image: Image, row: Floats, hopeless: float = 0.0) -> float:
        """The mean of the first score and the best of three levelled crops."""
        width, image = View(row[5]).own_size(row, _ASPECT)[0], in_colour(image)
        again = max(
            score_in_crop(self._detect, image, row, view._replace(angle=row[5]), pixels / width, self._side)
            for view, pixels in _CROP_VIEWS
        )
        return float(max((row[4] + again) / 2, row[4] - _MOST_PENALTY))

    def _detect(self, tile: Image) -> Floats:
        """(N, 14) detections, with the four corners clockwise from the top left."""
        fitted, scale, shift = letterbox(tile, (self._side, self._side), fill=0)
        # A row is centre, size, objectness, four corners, then the scores of one-line and two-line plates.
        raw = self._network(UNIT_RGB.batch([fitted]))[0][0]
        raw = raw[raw[:, 4] * np.maximum(raw[:, 13], raw[:, 14]) >= self._min_score].astype(np.float64)
        score = raw[:, 4] * raw[:, 13:].max(axis=1)
        rows = np.column_stack([to_corners(raw, centred=True), score, np.zeros(len(raw)), raw[:, 5:13]])
        return transform_rows(nms(rows, 0.5), np.diag(1 / scale[:2]), np.asarray(-shift[:2] / scale[:2], float))


def _fits(network: Network) -> bool:
    """Whether a network has the plate models' one output."""
    return list(network.output_shapes) == ["output"] and network.output_shapes["output"][-1:] == (15,)
