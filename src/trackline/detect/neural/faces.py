"""Faces, with YuNet (Wu, Peng and Yu, 2023)."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.boxes import areas
from trackline.detect.neural.layouts import STRIDES, Layout, Outputs, from_cells, grid_cells
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.onnx_detector import OnnxDetector
from trackline.detect.neural.preprocess import RAW_BGR, Pixels, in_colour
from trackline.detect.nms import nms
from trackline.detect.views import Span, Tiled, View, detect_in_view, is_due, score_in_crop
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.types import Float32s, Floats, Image, Size

_YUNET = Model(
    file="face_detection_yunet_2023mar.onnx",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    size=232_589,
    repository="opencv/face_detection_yunet",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)
# The published file declares a 640 x 640 input, though its layers take any size. These are that height and width in
# ONNX's encoding, and the free axes "h" and "w" that replace them.
_FIXED_AXES, _FREE_AXES = b"\x0a\x03\x08\x80\x05" * 2, b"\x0a\x03\x12\x01h\x0a\x03\x12\x01w"
_OUTPUTS = [f"{kind}_{stride}" for kind in ("cls", "obj", "bbox") for stride in STRIDES]

_DIM, _DARK, _MAX_GAIN = 128.0, 40.0, 8.0
"""A picture whose bright parts are under `_DIM` is brightened; under `_DARK` it is also searched in grey."""
_ZOOM, _TINY = 1.6, 24
"""Faces under `_TINY` pixels are also looked for in the picture enlarged by `_ZOOM`."""
_STILL_ZOOM = 2.0
"""A still is searched once more, mirrored and enlarged by this."""
_TURNED_SIDE, _TURNED_SCORE = 480, 0.7
"""Faces that are not upright are looked for in a picture of this longer side, and must score this much."""
_COSTLY_PERIOD = 0.4
"""Seconds between the enlarged and turned views of a video. Tracking covers the frames between."""
_CROP_VIEWS = ((40, 128, -1.0), (64, 160, 1.0))
"""The face's size in pixels, the crop's side, and -1 for a mirrored crop."""
_LARGE, _SURE = 80, 0.87
"""YuNet sees large faces in blur. A plain call verifies those over `_LARGE` pixels that score under `_SURE`."""


class FaceDetector:
    """Finds faces from about 24 pixels high up to the whole picture. Threads may share it.

    Parameters
    ----------
    model
        A YuNet file. By default the published one, from ``TRACKLINE_MODELS`` or the Hugging Face hub.
    min_score
        Weaker detections are dropped.
    threads
        CPU threads for one call; by default one per core.
    """

    class_names = ("face",)
    thread_safe = True

    def __init__(self, model: PathLike | None = None, *, min_score: float = 0.2, threads: int = 0) -> None:
        path = Path(model) if model else find_model("faces", _YUNET, recognise=lambda path: is_yunet(Network(path)))
        freed = path.read_bytes().replace(_FIXED_AXES, _FREE_AXES) if path.is_file() and _YUNET.is_at(path) else None
        network = Network(path, threads=threads, content=freed)
        if not is_yunet(network):
            raise InputError(f"{path} is not a YuNet model: pass it as the detector instead")
        self._tile = OnnxDetector(network, _YuNet(), self.class_names, min_score=min_score)
        self._min_score, tile = min_score, min(network.size or (768,))
        self._tiled = Tiled(
            detector=self._tile, tile=tile, seam=tile // 8, step=4, coarsest=min(tile, 360), nms_iou=0.3
        )
        self._enlarged = replace(
            self._tiled, detector=self._tiny, tile=int(tile / _ZOOM), seam=48, coarsest=sys.maxsize
        )

    def __call__(self, image: Image) -> Floats:
        """(N, 6) the upright faces in a BGR image."""
        rows = self._detect(image, all_views=False)
        for k in np.flatnonzero((_sizes(rows) > _LARGE) & (rows[:, 4] < _SURE)):
            rows[k, 4] = min(rows[k, 4], 1.5 * self.verify(image, rows[k]))
        return rows[rows[:, 4] >= self._min_score]

    def search(self, image: Image, span: Span = None) -> Floats:
        """As `Searcher.search`. It also finds faces of 16 to 24 pixels, and larger ones that are not upright."""
        rows = self._detect(image, all_views=is_due(span, _COSTLY_PERIOD))
        if span is None:
            mirrored = detect_in_view(self._tiled, image, View(0, -1), _STILL_ZOOM)
            rows = nms(np.vstack([rows, mirrored]), self._tiled.nms_iou, by_class=False)
        return rows

    def verify(self, image: Image, row: Floats) -> float:
        """The mean of the first score and those of two brightened crops. Hands and lamps seldom pass in all three."""
        size = _sizes(row[None])[0]
        again = [
            score_in_crop(self._tile, image, row, View(row[5], mirror, _brightened), pixels / size, side)
            for pixels, side, mirror in _CROP_VIEWS
        ]
        return float(min(again) if row[5] else np.mean([row[4], *again]))  # three turns give chance more tries

    def _detect(self, image: Image, *, all_views: bool) -> Floats:
        level = _bright_level(image)
        gain = _DIM / max(level, _DIM / _MAX_GAIN)
        lit = np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 1 else image
        found = [self._tiled(lit)]
        if all_views:
            found += [self._enlarged(lit), *(self._turned(lit, angle) for angle in (90, 180, 270))]
        if level < _DARK and min(image.shape[:2]) >= 2:
            found.append(self._tiled(_night_view(image)) * (2, 2, 2, 2, 1, 1))
        return nms(np.vstack(found), self._tiled.nms_iou, by_class=False) if len(found) > 1 else found[0]

    def _turned(self, image: Image, angle: int) -> Floats:
        scale = min(min(_TURNED_SIDE, self._tiled.tile) / max(image.shape[:2]), 1)
        rows = detect_in_view(self._tile, image, View(angle), scale)
        rows[:, 5] = angle
        return rows[rows[:, 4] >= _TURNED_SCORE]

    def _tiny(self, tile: Image) -> Floats:
        rows = detect_in_view(self._tile, tile, View(), _ZOOM)
        return rows[_sizes(rows) < _TINY]


def _brightened(crop: Image) -> Image:
    return np.asarray(
        cv2.convertScaleAbs(crop, alpha=min(220 / max(_bright_level(crop, 0.98), 1), _MAX_GAIN)), np.uint8
    )


def _sizes(rows: Floats) -> Floats:
    return np.sqrt(areas(rows))


def is_yunet(network: Network) -> bool:
    """Whether a network has YuNet's outputs."""
    return list(network.output_shapes)[: len(_OUTPUTS)] == _OUTPUTS


def _bright_level(image: NDArray[Any], quantile: float = 0.9) -> float:
    """A quantile of the picture's values, from a sample."""
    step = max(max(image.shape[:2]) // 32, 1)
    sample = image[::step, ::step].ravel()
    return float(np.partition(sample, place := int(len(sample) * quantile))[place])


def _night_view(image: Image) -> Image:
    """Half the size and no colour, which averages the noise away, with the shadows lifted."""
    grey = cv2.cvtColor(in_colour(image), cv2.COLOR_BGR2GRAY).astype(np.float32)
    lifted = cv2.sqrt(cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.convertScaleAbs(lifted, alpha=160 / max(_bright_level(lifted), 1.0)))


@dataclass(frozen=True, kw_only=True)
class _YuNet(Layout):
    """Per stride: class score, objectness, then offset and log size in strides."""

    pixels: Pixels = RAW_BGR
    nms_iou: float | None = 0.3

    def free_size(self, width: int, height: int) -> Size:
        return width + -width % 32, height + -height % 32

    def fit(self, image: Image, size: Size) -> tuple[Image, Float32s, Float32s]:
        padded = cv2.copyMakeBorder(image, 0, size[1] - len(image), 0, size[0] - image.shape[1], cv2.BORDER_CONSTANT)
        return np.asarray(padded, np.uint8), np.ones(4, np.float32), np.zeros(4, np.float32)

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        face, anything, raw = (np.concatenate(outputs[first : first + 3], axis=1)[0] for first in (0, 3, 6))
        squared = (face * anything)[:, 0]
        kept = np.flatnonzero(squared >= min_score**2)
        box = from_cells(raw[kept], grid_cells(size)[kept])
        rows = np.zeros((len(kept), 6), np.float32)
        rows[:, :2], rows[:, 2:4] = box[:, :2] - box[:, 2:] / 2, box[:, :2] + box[:, 2:] / 2
        rows[:, 4] = np.sqrt(squared[kept])
        return rows
