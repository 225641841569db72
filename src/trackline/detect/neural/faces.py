"""Faces, with YuNet (Wu, Peng and Yu, 2023)."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.boxes import areas, centres
from trackline.detect.neural.layouts import STRIDES, Layout, Outputs, from_cells, grid_cells
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.onnx_detector import OnnxDetector
from trackline.detect.neural.preprocess import RAW_BGR, Pixels, in_colour, resize
from trackline.detect.nms import nms
from trackline.detect.tiling import Tiled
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
"""A picture whose bright parts are under `_DIM` is brightened; under `_DARK` it gets a second look."""
_ZOOM, _TINY = 1.6, 24
_TURNED_SIDE, _TURNED_SCORE = 480, 0.7
_LARGE, _SURE, _AFAR = 80, 0.87, 32
"""A face over `_LARGE` pixels that scores under `_SURE` is looked at again, shrunk to `_AFAR` pixels."""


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

    def __init__(self, model: PathLike | None = None, *, min_score: float = 0.2, threads: int = 0) -> None:
        path = Path(model) if model else find_model("faces", _YUNET, recognise=lambda path: is_yunet(Network(path)))
        freed = path.read_bytes().replace(_FIXED_AXES, _FREE_AXES) if path.is_file() and _YUNET.is_at(path) else None
        network = Network(path, threads=threads, content=freed)
        if not is_yunet(network):
            raise InputError(f"{path} is not a YuNet model: pass it as the detector instead")
        self._tile = OnnxDetector(network, _YuNet(), self.class_names, min_score=min_score)
        self._min_score, tile = min_score, min(network.size or (768,))
        self._tiled = Tiled(look=self._tile, tile=tile, seam=tile // 8, step=4, coarsest=min(tile, 360), overlap=0.3)
        self._enlarged = replace(self._tiled, look=self._tiny, tile=int(tile / _ZOOM), seam=48, coarsest=sys.maxsize)

    def __call__(self, image: Image, *, closely: bool = False) -> Floats:
        """Looking `closely` also finds faces of 16 to 24 pixels, and larger ones that are not upright. It is slower."""
        level = _bright_level(image)
        gain = _DIM / max(level, _DIM / _MAX_GAIN)
        lit = np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 1 else image
        found = [self._look(lit, _LARGE)]
        if closely:
            found += [self._enlarged(lit), *self._turned(lit)]
        if level < _DARK and min(image.shape[:2]) >= 2:
            found.append(self._look(_night_view(image), _LARGE / 2) * (2, 2, 2, 2, 1, 1))
        return nms(np.vstack(found), self._tiled.overlap) if len(found) > 1 else found[0]

    def _turned(self, image: Image) -> Iterator[Floats]:
        """The faces that lie on their side or upside down, found in a small picture turned three times."""
        shrink = max(max(image.shape[:2]) / min(_TURNED_SIDE, self._tiled.tile), 1)
        small = resize(image, (max(int(image.shape[1] / shrink), 1), max(int(image.shape[0] / shrink), 1)))
        scale = (image.shape[1] / small.shape[1], image.shape[0] / small.shape[0]) * 2 + (1, 1)
        for turns in (1, 2, 3):
            turned = np.ascontiguousarray(np.rot90(small, turns))
            rows, (height, width) = self._tile(turned), turned.shape[:2]
            rows = rows[rows[:, 4] >= _TURNED_SCORE]
            for _ in range(turns):
                rows[:, :4] = np.column_stack([height - rows[:, 3], rows[:, 0], height - rows[:, 1], rows[:, 2]])
                height, width = width, height
            yield rows * scale

    def _tiny(self, tile: Image) -> Floats:
        rows: Floats = self._tile(np.asarray(cv2.resize(tile, None, fx=_ZOOM, fy=_ZOOM))) / np.array(
            [_ZOOM] * 4 + [1, 1]
        )
        return rows[_sizes(rows) < _TINY]

    def _look(self, image: Image, large: float) -> Floats:
        """YuNet sees large faces in blur. Unlike real ones, they are gone when the spot is looked at from afar."""
        rows = self._tiled(image)
        sizes = _sizes(rows)
        for k in np.flatnonzero((sizes > large) & (rows[:, 4] < _SURE)):
            again = self._tiled(_from_afar(image, (rows[k, :2] + rows[k, 2:4]) / 2, sizes[k]))
            offset = np.abs(centres(again[:, :4]) - 1.5 * _AFAR).max(axis=1)
            same = (_sizes(again) > 0.6 * _AFAR) & (offset < 0.35 * _AFAR)
            rows[k, 4] = min(rows[k, 4], 2 * again[same, 4].max(initial=0))
        return rows[rows[:, 4] >= self._min_score]


def _from_afar(image: Image, centre: Floats, size: float) -> Image:
    """The spot around an object, mirrored, and shrunk until the object is `_AFAR` pixels and a third of it."""
    left, top = np.maximum(centre - 1.5 * size, 0).astype(int)
    right, bottom = (centre + 1.5 * size + 1).astype(int)
    spot, scale = image[top:bottom, left:right], _AFAR / size
    small = resize(spot, (int(spot.shape[1] * scale) + 1, int(spot.shape[0] * scale) + 1))
    x, y = (centre - (left, top)) * scale
    mirror = np.array([[-1, 0, 1.5 * _AFAR + x], [0, 1, 1.5 * _AFAR - y]])
    return np.asarray(cv2.warpAffine(small, mirror, (3 * _AFAR, 3 * _AFAR)), np.uint8)


def _sizes(rows: Floats) -> Floats:
    return np.sqrt(areas(rows))


def is_yunet(network: Network) -> bool:
    """Whether a network has YuNet's outputs."""
    return list(network.output_shapes)[: len(_OUTPUTS)] == _OUTPUTS


def _bright_level(image: NDArray[Any]) -> float:
    """The value that a tenth of the picture exceeds."""
    step = max(max(image.shape[:2]) // 32, 1)
    sample = image[::step, ::step].ravel()
    return float(np.partition(sample, place := len(sample) * 9 // 10)[place])


def _night_view(image: Image) -> Image:
    """Half the size and no colour, which averages the noise away, with the shadows lifted."""
    grey = cv2.cvtColor(in_colour(image), cv2.COLOR_BGR2GRAY).astype(np.float32)
    lifted = cv2.sqrt(cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.convertScaleAbs(lifted, alpha=160 / max(_bright_level(lifted), 1.0)))


@dataclass(frozen=True, kw_only=True)
class _YuNet(Layout):
    """Per stride: class score, objectness, then offset and log size in strides."""

    pixels: Pixels = RAW_BGR
    overlap: float | None = 0.3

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
