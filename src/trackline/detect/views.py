"""Test-time augmentation and tiling: show a detector other views of a picture, and map its boxes back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.boxes import ious
from trackline.detect.neural.preprocess import resize
from trackline.detect.nms import nms
from trackline.types import Floats, Image, Ints

Span = tuple[float, float] | None
"""The seconds at which a frame of a video begins and ends; None for a single picture."""

KEY_PERIOD = 0.4
"""Seconds between the key frames of a video, which are searched whole and in the costly views."""
CALL_COST = 20_000
"""A call of a small detector costs as much as this many more pixels."""
DIM, MAX_GAIN = 128.0, 8.0
"""A picture whose bright parts are under `DIM` is brightened, up to so many times."""
_SAME_IOU = 0.3
_SHARPEST = 200
"""Pixels. Verification shows no object at more than half this size."""
_CUT = 2.0
"""Pixels. A box that ends this near a seam is taken to be part of something larger."""


class Changed(NamedTuple):
    """Where a frame differs from those that were searched before it, as (N, 4) x1, y1, x2, y2."""

    regions: Ints | None = None
    """None for the whole picture."""
    spots: Ints = np.zeros((0, 4), np.int64)
    """Small things that have just appeared. They may be gone by the next key frame."""


EVERYWHERE = Changed()


@runtime_checkable
class Searcher(Protocol):
    """A detector that can search in many views, and check what it found."""

    context: float
    """`verify` looks at no more than a square of this many times the object's longer side."""

    def search(self, image: Image, span: Span = None, changed: Changed = EVERYWHERE) -> Floats:
        """(N, 6) x1, y1, x2, y2, score, and the `View.angle` that makes the object level.

        The costly views are spread over a video's frames. What has not `changed` may be skipped.
        """

    def verify(self, image: Image, row: Floats, hopeless: float = 0.0) -> float:
        """The score of one row of `search`, when the detector is run again on crops around it.

        It may stop early once the mean score is under `hopeless`.
        """


class View(NamedTuple):
    """One way to show a picture to a detector."""

    angle: float = 0.0
    """Degrees by which the picture is turned, anticlockwise."""
    stretch: float = 1.0
    """Its width is then multiplied by this. A negative number also mirrors it."""
    colours: Callable[[Image], Image] | None = None

    def matrix(self, scale: float) -> Floats:
        """The (2, 2) linear map from the picture to the view, enlarged `scale` times."""
        cos, sin = (round(part(math.radians(self.angle)), 12) for part in (math.cos, math.sin))
        return np.asarray(scale * np.array([[self.stretch * cos, self.stretch * sin], [-sin, cos]]))

    def own_size(self, box: Floats, aspect: float) -> Floats:
        """(2,) width and height of an object that is level in this view, from its bounding box in the picture.

        `aspect` is its usual width over its height. It is needed only for a slanted view.
        """
        cos, sin = np.abs(View(self.angle).matrix(1.0)[0])
        size = box[2:4] - box[:2]
        if cos * sin == 0:
            return size if cos else size[::-1]
        return np.asarray(np.array([aspect, 1.0]) * size.sum() / ((aspect + 1) * (cos + sin)))


def detect_in_view(
    detector: Callable[[Image], Any],
    image: Image,
    view: View,
    scale: float = 1.0,
    around: Floats | None = None,
    side: int = 0,
) -> Floats:
    """(N, 6) detections in a view of a BGR image. Each box bounds what was found, in the image's own pixels.

    Parameters
    ----------
    scale
        The view's pixels for each pixel of the image.
    around, side
        Show only a square of `side` view pixels around this (2,) point. The square slides to stay inside the picture,
        because detectors know a picture's edge, but not a black band beside it.
    """
    matrix, size = view.matrix(scale), np.array(image.shape[1::-1], float)
    outline = transform_boxes(np.array([[0, 0, *size]]), matrix, np.zeros(2))[0]
    corner, extent = outline[:2], outline[2:] - outline[:2]
    if around is not None:
        extent = np.minimum(extent, side)
        corner = np.clip(matrix @ around - extent / 2, corner, np.maximum(outline[2:] - extent, corner))
    inverse = np.linalg.inv(matrix).astype(np.float64)
    shown = _warp(image, inverse, inverse @ corner, np.maximum(extent.round(), 1).astype(int))
    return transform_rows(detector(view.colours(shown) if view.colours else shown), inverse, inverse @ corner)


def detect_in_part(detector: Callable[[Image], Any], image: Image, part: Sequence[int]) -> Floats:
    """The detections in a rectangle of an image, less those that the rectangle cuts off from the rest of it."""
    left, top, right, bottom = part
    if not len(rows := as_table(detector(image[top:bottom, left:right]))):
        return rows
    rows[:, :4] += (left, top, left, top)
    rows[:, 6::2] += left
    rows[:, 7::2] += top
    cut = ((left > 0) & (rows[:, 0] < left + _CUT)) | ((right < image.shape[1]) & (rows[:, 2] > right - _CUT))
    cut |= ((top > 0) & (rows[:, 1] < top + _CUT)) | ((bottom < len(image)) & (rows[:, 3] > bottom - _CUT))
    return np.asarray(rows[~cut])


def find_in_crop(
    detector: Callable[[Image], Any], image: Image, box: Floats, view: View, scale: float, side: int
) -> Floats:
    """The detections of the object in `box` when it is shown alone, as `detect_in_view` does."""
    rows = detect_in_view(detector, image, view, scale, (box[:2] + box[2:4]) / 2, side)
    return np.asarray(rows[ious(rows[:, :4], box[None, :4]) > _SAME_IOU])


def score_in_crop(
    detector: Callable[[Image], Any], image: Image, box: Floats, view: View, scale: float, side: int
) -> float:
    """The best score of `find_in_crop`, or 0."""
    return float(find_in_crop(detector, image, box, view, scale, side)[:, 4].max(initial=0))


def cut_out(image: Image, row: Floats, context: float) -> tuple[Image, Floats]:
    """A copy of all that `Searcher.verify` needs of a picture, and the row in that copy's pixels."""
    x1, y1, x2, y2 = row[:4].tolist()
    longer, (height, width) = max(x2 - x1, y2 - y1, 1), image.shape[:2]
    side = int(context * longer) + 6
    left, top = (
        max(min(int(ends - side) // 2, limit - side), 0) for ends, limit in ((x1 + x2, width), (y1 + y2, height))
    )
    part, shrink = image[top : top + side, left : left + side], 2 ** max(math.ceil(math.log2(longer / _SHARPEST)), 0)
    size = max(part.shape[1] // shrink, 1), max(len(part) // shrink, 1)
    box = (row[:4] - (left, top, left, top)) * (size * 2) / (part.shape[1::-1] * 2)
    return resize(part, size).copy(), np.append(box, row[4:])


def is_due(span: Span, period: float, phase: float = 0.0) -> bool:
    """Whether a frame gets a view that comes once in `period` seconds, `phase` periods late. The first gets all."""
    return span is None or span[0] == 0 or len({math.ceil(time / period - phase - 1e-6) for time in span}) == 2


def bright_level(image: NDArray[Any], quantile: float = 0.9) -> float:
    """A quantile of the picture's values, from a sample."""
    step = max(max(image.shape[:2]) // 32, 1)
    sample = image[::step, ::step].ravel()
    return float(np.partition(sample, place := int(len(sample) * quantile))[place])


def gain_for(image: Image) -> float:
    """What brings a dim picture to good light: from 1 to `MAX_GAIN`."""
    return DIM / min(max(bright_level(image), DIM / MAX_GAIN), DIM)


def as_table(found: Any) -> Floats:
    """A new (N, 6 or more) array of a detector's result, which may be an empty list."""
    rows = np.array(found, np.float64)
    return rows if rows.ndim == 2 else rows.reshape(-1, 6)


def transform_rows(found: Any, matrix: Floats, shift: Floats) -> Floats:
    """Detections with their points mapped to ``matrix @ point + shift``.

    Columns after the sixth are the x, y of the object's corners. They give a tighter box than the box's own corners.
    """
    rows = as_table(found)
    if len(rows) and rows.shape[1] == 6:
        rows[:, :4] = transform_boxes(rows, matrix, shift)
    elif len(rows):
        corners = rows[:, 6:].reshape(len(rows), -1, 2) @ matrix.T + shift
        rows[:, :2], rows[:, 2:4], rows[:, 6:] = (
            corners.min(axis=1),
            corners.max(axis=1),
            corners.reshape(len(rows), -1),
        )
    return rows


def transform_boxes(box: Floats, matrix: Floats, shift: Floats) -> Floats:
    """(N, 4) the bounding boxes of boxes whose points are mapped to ``matrix @ point + shift``."""
    centre, half = (box[:, :2] + box[:, 2:4]) / 2 @ matrix.T + shift, (box[:, 2:4] - box[:, :2]) / 2 @ np.abs(matrix.T)
    return np.concatenate([centre - half, centre + half], axis=1)


def _warp(image: Image, matrix: Floats, shift: Floats, size: Any) -> Image:
    """The picture of this width and height whose point p shows the image's ``matrix @ p + shift``, without aliasing."""
    needed = transform_boxes(np.array([[0, 0, *size]], float), matrix, shift)[0]
    limit = np.array(image.shape[1::-1])
    start = np.clip(needed[:2].astype(int) - 1, 0, limit - 1)
    stop = np.clip(needed[2:].astype(int) + 2, start + 1, limit)
    part, shrunk = image[start[1] : stop[1], start[0] : stop[0]], np.ones(2)
    if (pitch := np.hypot(*matrix).min()) > 2:
        width, height = np.maximum((stop - start) / pitch, 1).astype(int).tolist()
        part, shrunk = resize(part, (width, height)), (width, height) / (stop - start)
    linear = shrunk[:, None] * matrix
    offset = shrunk * (shift - start) + linear.sum(axis=1) / 2 - 0.5  # OpenCV counts from the first pixel's centre
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(part, np.column_stack([linear, offset]), size.tolist(), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(warped, np.uint8)


@dataclass(frozen=True, kw_only=True)
class Tiled:
    """A detector that is run on tiles of a picture at full size, and then at ever smaller scales."""

    detector: Callable[[Image], Any]
    """The detector for one tile."""
    tile: int
    """The longest side of a tile, in pixels."""
    seam: int
    """Pixels that neighbouring tiles share. Anything larger may be cut, and is left to the next scale."""
    step: float
    """How many times smaller each scale is than the one before."""
    coarsest: int
    """The last scale is the first whose longer side is at most this."""
    nms_iou: float
    """The IoU above which the weaker of two boxes is dropped."""
    stride: int = 1
    """Tiles grow to a multiple of this, as far as the picture allows."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(getattr(self.detector, "class_names", ()))

    def __call__(self, image: Image) -> Floats:
        height, width = image.shape[:2]
        found = [*self._tiles(image)]
        while (side := max(image.shape[:2])) > self.coarsest:
            shrink = min(self.step, max(side / self.coarsest, self.step / 2))
            image = resize(image, (max(int(image.shape[1] / shrink), 1), max(int(image.shape[0] / shrink), 1)))
            scale = np.diag([width / image.shape[1], height / image.shape[0]])
            found += [transform_rows(rows, scale, np.zeros(2)) for rows in self._tiles(image)]
        return found[0] if len(found) == 1 else nms(np.vstack(found), self.nms_iou)

    def _tiles(self, image: Image) -> Iterator[Floats]:
        height, width = image.shape[:2]
        if max(height, width) <= self.tile:
            yield as_table(self.detector(image))
            return
        for top, bottom in self._spans(height):
            for left, right in self._spans(width):
                yield detect_in_part(self.detector, image, (left, top, right, bottom))

    def _spans(self, length: int) -> list[tuple[int, int]]:
        """The fewest equal stretches of at most `tile` pixels that cover `length` and share `seam`."""
        count = max(-(-(length - self.seam) // (self.tile - self.seam)), 1)
        size = -(-(length + (count - 1) * self.seam) // count)
        size = min(size + -size % self.stride, length)
        return [(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]
