"""Faces, with YuNet (Wu, Peng and Yu, 2023)."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from trackline.boxes import areas
from trackline.detect.neural.layouts import STRIDES, Layout, Outputs, from_cells, grid_cells
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.onnx_detector import OnnxDetector
from trackline.detect.neural.preprocess import RAW_BGR, Pixels, in_colour
from trackline.detect.nms import nms
from trackline.detect.views import (
    CALL_COST,
    KEY_PERIOD,
    MAX_GAIN,
    Span,
    Tiled,
    View,
    bright_level,
    detect_in_part,
    detect_in_view,
    find_in_crop,
    gain_for,
    is_due,
    score_in_crop,
)
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.types import Float32s, Floats, Image, Ints, Size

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

_DARK = 3.2
"""A picture that needs more gain than this is also searched in grey."""
_HINT, _TINY, _ZOOM = 0.15, 24, 1.6
"""A find that scores `_HINT` and is under `_TINY` pixels gets a second look, enlarged by `_ZOOM`."""
_CROP_PIXELS, _CROP_SIDE = 40, 96
_STILL_ZOOM = 2.0
"""A still is searched once more, mirrored and enlarged by this."""
_COARSE_SCALE, _COARSE_SIDE = 0.25, 192
"""A long region may cut a large face, so the whole picture is also searched at this scale, or else this longer side."""
_TURNS = (90, 180, 270)
_TURNED_SCALE, _TURNED_SIDE = 0.5, 320
"""Turned views have this scale. Three in four of a video's are cut down to this longer side."""
_TURNED_HINT, _TURNED_SCORE = 0.5, 0.7
"""A face that is not upright must score the first there, and the second in a crop."""


class _CropView(NamedTuple):
    pixels: int
    """The size at which the face is shown."""
    side: int
    stretch: float = 1.0
    largest: float = math.inf
    """A face of more pixels would lose too much in this view."""


_CROP_VIEWS = (_CropView(40, 96, -1.0), _CropView(28, 64, largest=70), _CropView(64, 128))
"""Lanterns and signs fail in the small one, and blur in the large one."""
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
        self._tile = OnnxDetector(network, _YuNet(), self.class_names, min_score=min(min_score, _HINT))
        self._min_score, tile = min_score, min(network.size or (768,))
        self._tiled = Tiled(
            detector=self._tile, tile=tile, seam=tile // 8, step=4, coarsest=min(tile, 360), nms_iou=0.3
        )

    def __call__(self, image: Image) -> Floats:
        """(N, 6) the upright faces in a BGR image."""
        rows = self._merged([self._upright(image, gain_for(image))])
        for k in np.flatnonzero((_sizes(rows) > _LARGE) & (rows[:, 4] < _SURE)):
            rows[k, 4] = min(rows[k, 4], 1.5 * self.verify(image, rows[k]))
        return rows[rows[:, 4] >= self._min_score]

    def search(self, image: Image, span: Span = None, regions: Ints | None = None) -> Floats:
        """As `Searcher.search`. It also finds faces of 12 to 24 pixels, and larger ones that are not upright."""
        found = [self.turned(image, span)]
        if regions is not None and not len(regions):
            return found[0]
        gain = gain_for(image)
        upright = partial(self._upright, gain=gain)
        if regions is None:
            found.append(upright(image))
            if is_due(span, KEY_PERIOD):
                found += self._enlarged(image, View(0, 1, partial(_lit, gain=gain)), found[-1])
        else:
            found += [detect_in_part(upright, image, part) for part in regions.tolist()]
            if (regions[:, 2:] - regions[:, :2]).max() > _CROP_SIDE:
                scale = min(max(_COARSE_SCALE, _COARSE_SIDE / max(image.shape[:2])), 1)
                found.append(detect_in_view(upright, image, View(), scale))
        if span is None:
            found.append(detect_in_view(self._tiled, image, View(0, -1), _STILL_ZOOM))
        return self._merged(found)

    def turned(self, image: Image, span: Span = None) -> Floats:
        """The part of `search` that finds faces on their side or upside down. A video's frames take turns at it."""
        found = []
        for angle in (angle for angle in _TURNS if is_due(span, KEY_PERIOD, angle / 360)):
            view = View(angle, 1, partial(_lit, gain=gain_for(image)))
            fine = is_due(span, 4 * KEY_PERIOD, angle / 360 / 4)
            scale = min(_TURNED_SCALE, 1 if fine else _TURNED_SIDE / max(image.shape[:2]))
            hints = detect_in_view(self._tiled, image, view, scale)
            hints = hints[hints[:, 4] >= _TURNED_HINT]
            for hint, size in zip(hints, _sizes(hints)):
                rows = np.vstack([hint, find_in_crop(self._tile, image, hint, view, _CROP_PIXELS / size, _CROP_SIDE)])
                rows[:, 5] = angle
                found.append(rows[rows[:, 4] >= _TURNED_SCORE])
        return self._merged(found) if found else np.zeros((0, 6))

    def verify(self, image: Image, row: Floats, hopeless: float = 0.0) -> float:
        """The mean of the first score and those of three brightened crops. Hands and lamps seldom pass in all."""
        size, total, least = _sizes(row[None])[0], row[4], 1.0
        views = [view for view in _CROP_VIEWS if size <= view.largest]
        for count, view in enumerate(views, 1):
            if count > 1 and view.pixels > size and total < hopeless * count:
                return 0.0 if row[5] else float(total / (len(views) + 1))
            shown = View(row[5], view.stretch, _brightened)
            score = score_in_crop(self._tile, image, row, shown, view.pixels / size, view.side)
            total, least = total + score, min(least, score)
        return float(least if row[5] else total / (len(views) + 1))  # three turns give chance more tries

    def _upright(self, image: Image, gain: float) -> Floats:
        rows = self._tiled(_lit(image, gain))
        if gain > _DARK and min(image.shape[:2]) >= 2:
            return np.vstack([rows, self._tiled(_night_view(image)) * (2, 2, 2, 2, 1, 1)])
        return rows

    def _enlarged(self, image: Image, view: View, found: Floats) -> Iterator[Floats]:
        """The tiny faces, from a crop around each hint of one, or from the whole picture if that is less work."""
        hints = found[(_sizes(found) < _TINY) & (found[:, 4] < _SURE)]
        if len(hints) * (_CROP_SIDE**2 + CALL_COST) < _ZOOM**2 * len(image) * image.shape[1]:
            yield from (find_in_crop(self._tile, image, hint, view, _ZOOM, _CROP_SIDE) for hint in hints)
        else:
            rows = detect_in_view(replace(self._tiled, coarsest=sys.maxsize), image, view, _ZOOM)
            yield rows[_sizes(rows) < _TINY]

    def _merged(self, found: list[Floats]) -> Floats:
        rows = np.vstack(found)
        return nms(rows[rows[:, 4] >= self._min_score], self._tiled.nms_iou, by_class=False)


def _lit(image: Image, gain: float) -> Image:
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 1 else image


def _brightened(crop: Image) -> Image:
    return np.asarray(cv2.convertScaleAbs(crop, alpha=min(220 / max(bright_level(crop, 0.98), 1), MAX_GAIN)), np.uint8)


def _sizes(rows: Floats) -> Floats:
    return np.sqrt(areas(rows))


def is_yunet(network: Network) -> bool:
    """Whether a network has YuNet's outputs."""
    return list(network.output_shapes)[: len(_OUTPUTS)] == _OUTPUTS


def _night_view(image: Image) -> Image:
    """Half the size and no colour, which averages the noise away, with the shadows lifted."""
    grey = cv2.cvtColor(in_colour(image), cv2.COLOR_BGR2GRAY).astype(np.float32)
    lifted = cv2.sqrt(cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.convertScaleAbs(lifted, alpha=160 / max(bright_level(lifted), 1.0)))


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
