"""Faces, with YuNet (Wu, Peng and Yu, 2023)."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from trackline.boxes import areas
from trackline.detect.neural.layouts import STRIDES, Layout, Outputs, from_cells, grid_cells
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.onnx_detector import OnnxDetector
from trackline.detect.neural.preprocess import Pixels, in_colour, resize
from trackline.detect.nms import nms
from trackline.detect.views import (
    CALL_COST,
    DIM,
    EVERYWHERE,
    KEY_PERIOD,
    MAX_GAIN,
    Changed,
    Span,
    Tiled,
    View,
    bright_level,
    cut_out,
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

_TILE = 1088
"""Pixels. Larger tiles waste less on seams, and need more memory."""
_DARK = 3.2
"""A picture that needs more gain than this is also searched in grey."""
_DARK_PENALTY = 0.1
"""By how much verification may lower the score of a face that needs as much."""
_LIGHT_CELL, _LIGHT_WINDOW = 8, np.ones((5, 5), np.uint8)
"""The light at a place is the brightest grey level within this window of cells of so many pixels."""
_UNIT_GAIN = 31
_GAINS = np.rint(_UNIT_GAIN * DIM / np.arange(256).clip(DIM / MAX_GAIN, DIM)).astype(np.uint8)
"""By light, as multiples of `_UNIT_GAIN`."""
_HINT, _TINY, _ZOOM = 0.15, 24, 1.6
"""A find that scores `_HINT` and is under `_TINY` pixels gets a second look, enlarged by `_ZOOM`."""
_MOST_ZOOM, _SPOT_SCORE = 2.4, 0.7
"""A spot is enlarged to fill a crop, by at most the first. A face there must score the second: fingers score less."""
_CROP_PIXELS, _CROP_SIDE = 40, 96
_STILL_VIEWS = ((View(), 1.4), (View(0, -1), 2.0))
"""A still has no other frames, so it is also searched in these views, each enlarged so many times."""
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
_TILTS, _FAILED, _TILTED_HINT, _TILTED_SCORE = (40, -40), 0.5, 0.35, 0.8
"""A find over `_TILTED_HINT` whose crops score under `_FAILED` is shown tilted, and must then score `_TILTED_SCORE`."""
_EDGE = 0.05
"""A box that ends within this share of its size from the picture's edge is cut by it."""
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
    context = _CROP_SIDE / _CROP_PIXELS

    def __init__(self, model: PathLike | None = None, *, min_score: float = 0.2, threads: int = 0) -> None:
        path = Path(model) if model else find_model("faces", _YUNET, recognise=lambda path: is_yunet(Network(path)))
        freed = path.read_bytes().replace(_FIXED_AXES, _FREE_AXES) if path.is_file() and _YUNET.is_at(path) else None
        network = Network(path, threads=threads, content=freed)
        if not is_yunet(network):
            raise InputError(f"{path} is not a YuNet model: pass it as the detector instead")
        self._tile = OnnxDetector(network, _YuNet(), self.class_names, min_score=min(min_score, _HINT))
        self._min_score, tile = min_score, min(network.size or (_TILE,))
        self._tiled = Tiled(
            detector=self._tile,
            tile=tile,
            seam=min(tile // 8, 96),
            step=4,
            coarsest=min(tile, 360),
            nms_iou=0.3,
            stride=32,
        )
        self._one_scale = replace(self._tiled, coarsest=sys.maxsize)

    def __call__(self, image: Image) -> Floats:
        """(N, 6) the upright faces in a BGR image."""
        rows = self._merged([_upright(self._tiled, gain_for(image) > _DARK, image)])
        for k in np.flatnonzero((_sizes(rows) > _LARGE) & (rows[:, 4] < _SURE)):
            rows[k, 4] = min(rows[k, 4], 1.5 * self.verify(image, rows[k]))
        return rows[rows[:, 4] >= self._min_score]

    def search(self, image: Image, span: Span = None, changed: Changed = EVERYWHERE) -> Floats:
        """As `Searcher.search`. It also finds faces of 12 to 24 pixels, and larger ones that are not upright."""
        found, regions = [self.turned(image, span)], changed.regions
        if regions is not None and not len(regions):
            return found[0]
        for spot in changed.spots:
            zoom = np.clip(_CROP_SIDE / (spot[2:] - spot[:2]).max(), _ZOOM, _MOST_ZOOM)
            rows = detect_in_view(self._tile, image, View(), zoom, (spot[:2] + spot[2:]) / 2, _CROP_SIDE)
            found.append(rows[rows[:, 4] >= _SPOT_SCORE])
        is_dark = gain_for(image) > _DARK
        if regions is None:
            found.append(_upright(self._tiled, is_dark, image))
            if span is None:
                found += [detect_in_view(self._tiled, image, view, zoom) for view, zoom in _STILL_VIEWS]
            elif is_due(span, KEY_PERIOD):
                found += self._enlarged(image, found[-1])
        else:
            upright = partial(_upright, self._one_scale, is_dark)
            found += [detect_in_part(upright, image, part) for part in _whole_strides(regions, image).tolist()]
            if (regions[:, 2:] - regions[:, :2]).max() > _CROP_SIDE:
                scale = min(max(_COARSE_SCALE, _COARSE_SIDE / max(image.shape[:2])), 1)
                fits = scale * min(image.shape[:2]) <= self._tiled.coarsest
                coarse = upright if fits else partial(_upright, self._tiled, is_dark)
                found.append(detect_in_view(coarse, image, View(), scale))
        return self._merged(found)

    def turned(self, image: Image, span: Span = None) -> Floats:
        """The part of `search` that finds faces on their side or upside down. A video's frames take turns at it."""
        found = []
        for angle in (angle for angle in _TURNS if is_due(span, KEY_PERIOD, angle / 360)):
            view = View(angle)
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
        """The mean of the first score and those of brightened crops. Hands and lamps seldom pass in all.

        Those crops often fail on a face that is dark, tilted or cut by the picture's edge, so it gets a second chance.
        """
        crop, row = cut_out(image, row, self.context)
        score = self._score_in_crops(crop, row, _CROP_VIEWS, hopeless)
        return score if row[5] else max([score, *self._second_chances(crop, row, score)])

    def _second_chances(self, crop: Image, row: Floats, score: float) -> Iterator[float]:
        size, slack = _sizes(row[None])[0], _EDGE * (row[2:4] - row[:2])
        left, top, right, bottom = row[:4].clip(0).astype(int)
        if (face := crop[top:bottom, left:right]).size and gain_for(face) > _DARK:
            yield row[4] - _DARK_PENALTY
        if (row[:2] < slack).any() or (row[2:4] > crop.shape[1::-1] - slack).any():  # its mirror image completes it
            rim = max(crop.shape[:2]) // 2
            whole: Any = cv2.copyMakeBorder(crop, rim, rim, rim, rim, cv2.BORDER_REFLECT)
            yield self._score_in_crops(whole, row + np.array([rim] * 4 + [0, 0]), _CROP_VIEWS[::2], 0)
        for angle in _TILTS if score < _FAILED and row[4] > _TILTED_HINT and size >= _TINY else ():
            level = score_in_crop(self._tile, crop, row, View(angle, 1, _brightened), _CROP_PIXELS / size, _CROP_SIDE)
            if level >= _TILTED_SCORE:
                yield (row[4] + level) / 2

    def _score_in_crops(self, image: Image, row: Floats, views: Sequence[_CropView], hopeless: float) -> float:
        size, total, least = _sizes(row[None])[0], row[4], 1.0
        views = [view for view in views if size <= view.largest]
        for count, view in enumerate(views, 1):
            if count > 1 and view.pixels > size and total < hopeless * count:
                return 0.0 if row[5] else float(total / (len(views) + 1))
            shown = View(row[5], view.stretch, _brightened)
            score = score_in_crop(self._tile, image, row, shown, view.pixels / size, view.side)
            total, least = total + score, min(least, score)
        return float(least if row[5] else total / (len(views) + 1))  # three turns give chance more tries

    def _enlarged(self, image: Image, found: Floats) -> Iterator[Floats]:
        """The tiny faces, from a crop around each hint of one, or from the whole picture if that is less work."""
        hints = found[(_sizes(found) < _TINY) & (found[:, 4] < _SURE)]
        if len(hints) * (_CROP_SIDE**2 + CALL_COST) < _ZOOM**2 * len(image) * image.shape[1]:
            yield from (find_in_crop(self._tile, image, hint, View(), _ZOOM, _CROP_SIDE) for hint in hints)
        else:
            rows = detect_in_view(self._one_scale, image, View(), _ZOOM)
            yield rows[_sizes(rows) < _TINY]

    def _merged(self, found: list[Floats]) -> Floats:
        rows = np.vstack(found)
        return nms(rows[rows[:, 4] >= self._min_score], self._tiled.nms_iou, by_class=False)


def _upright(detector: Tiled, is_dark: bool, image: Image) -> Floats:
    rows = detector(image)
    if is_dark and min(image.shape[:2]) >= 2:
        return np.vstack([rows, detector(_night_view(image)) * (2, 2, 2, 2, 1, 1)])
    return rows


def _whole_strides(regions: Ints, image: Image) -> Ints:
    """The regions grown inside the picture to sides that the network takes as they are."""
    limit, size = np.array(image.shape[1::-1]), regions[:, 2:] - regions[:, :2]
    size = np.minimum(size + -size % 32, limit)
    start = ((regions[:, :2] + regions[:, 2:] - size) // 2).clip(0, limit - size)
    return np.hstack([start, start + size])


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


class _EvenLight(Pixels):
    """BGR values with each dim part brightened by itself. One gain would leave a dark face beside a lit one dark."""

    def batch(self, images: Sequence[Image]) -> Float32s:
        height, width = images[0].shape[:2]
        out = np.empty((len(images), 3, height, width), np.float32)
        for image, planes in zip(images, out):
            cells = cv2.resize(image, (width // _LIGHT_CELL, height // _LIGHT_CELL), interpolation=cv2.INTER_LINEAR)
            level = cv2.dilate(cv2.cvtColor(cells, cv2.COLOR_BGR2GRAY), _LIGHT_WINDOW)
            gain = cv2.resize(_GAINS[cv2.GaussianBlur(level, (0, 0), 2)], (width, height))
            for channel, plane in zip(cv2.split(image), planes):
                plane[:] = cv2.multiply(channel, gain, scale=1 / _UNIT_GAIN)
        return out


@dataclass(frozen=True, kw_only=True)
class _YuNet(Layout):
    """Per stride: class score, objectness, then offset and log size in strides."""

    pixels: Pixels = field(default_factory=_EvenLight)
    nms_iou: float | None = 0.3

    def free_size(self, width: int, height: int) -> Size:
        return width + -width % 32, height + -height % 32

    def fit(self, image: Image, size: Size) -> tuple[Image, Float32s, Float32s]:
        """Stretched to whole strides: YuNet knows a face that the picture's edge cuts, but not one beside padding."""
        width, height = self.free_size(image.shape[1], len(image))
        fitted: Any = resize(image, (width, height))
        if (width, height) != size:  # an export whose input has a fixed size
            fitted = cv2.copyMakeBorder(fitted, 0, size[1] - height, 0, size[0] - width, cv2.BORDER_CONSTANT)
        return fitted, np.array([width / image.shape[1], height / len(image)] * 2, np.float32), np.zeros(4, np.float32)

    def decode(self, outputs: Outputs, size: Size, min_score: float) -> Float32s:
        face, anything = np.concatenate(outputs[:6], axis=1).reshape(2, -1)
        kept = np.flatnonzero(face * anything >= min_score**2)
        rows = np.zeros((len(kept), 6), np.float32)
        if len(kept):
            box = from_cells(np.concatenate(outputs[6:9], axis=1)[0, kept], grid_cells(size)[kept])
            rows[:, :2], rows[:, 2:4] = box[:, :2] - box[:, 2:] / 2, box[:, :2] + box[:, 2:] / 2
            rows[:, 4] = np.sqrt(face[kept] * anything[kept])
        return rows
