"""A transparent layer to draw on, and its alpha blending into a picture. Other pixels stay unchanged."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.io.video import Frame
from trackline.types import Floats, Image, Ints, Size

Ink = tuple[float, float, float, float]
"""Premultiplied BGRA: blue, green and red, each multiplied by the opacity, then the opacity; all 0 to 255."""

_FRACTION_BITS = 4
_FAR = 30_000  # OpenCV's fixed-point drawing overflows not far beyond this
_FONT = cv2.FONT_HERSHEY_DUPLEX
_LUMA_WEIGHTS = {1: (0.0722, 0.2126), 9: (0.0593, 0.2627)}  # blue and red, by FFmpeg's number for BT.709 and BT.2020
_BT601 = (0.114, 0.299)
_PALETTE = "ff5a5f 1fa2ff ffb000 12c98a b569ff ff7a21 00c8d7 ff5fc1 8ccf1f 6c7bff d9a066 e03997 3aa981 4f8fc0 b5a818"
PALETTE = f"{_PALETTE} 9b7bc4 d9603b".split()
"""The colours of ids 1, 2, 3 and so on, as hexadecimal RGB. They are the same in every video and page."""


def hex_colour(id: int) -> str:
    """The colour of a track, for a page."""
    return f"#{PALETTE[(id - 1) % len(PALETTE)]}"


@lru_cache(maxsize=4096)
def bgr_colour(id: int) -> tuple[int, int, int]:
    """The colour of a track, for OpenCV."""
    red, green, blue = bytes.fromhex(hex_colour(id)[1:])
    return blue, green, red


def ink(bgr: tuple[int, int, int], opacity: float = 1.0) -> Ink:
    """A colour at an opacity from 0 to 1."""
    return bgr[0] * opacity, bgr[1] * opacity, bgr[2] * opacity, 255 * opacity


def fixed(points: Floats) -> NDArray[np.int32]:
    """Picture coordinates in the form that `Layer.lines` takes."""
    return ((np.clip(points, -_FAR, _FAR) - 0.5) * (1 << _FRACTION_BITS)).astype(np.int32)


class Layer:
    """Smooth lines and text over an upright picture of `size`."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._pixels = np.zeros((size[1], size[0], 4), np.uint8)

    def lines(self, paths: list[NDArray[np.int32]], colour: Ink, width: int, *, closed: bool = False) -> None:
        """Draw paths of `fixed` points."""
        cv2.polylines(self._pixels, paths, closed, colour, width, cv2.LINE_AA, _FRACTION_BITS)

    def fill(self, outline: NDArray[np.int32], colour: Ink) -> None:
        """Fill a convex outline of `fixed` points."""
        cv2.fillConvexPoly(self._pixels, outline, colour, cv2.LINE_AA, _FRACTION_BITS)

    def tag(self, text: str, x: float, y: float, height: float, colour: Ink, *, centred: bool = False) -> None:
        """White text on a coloured plate whose bottom left (or middle) is at x, y, moved to stay in the picture."""
        plate = _plate(text, round(height), colour)
        height, width = plate.shape[:2]
        left = int(max(0, min(x - centred * width / 2, self.size[0] - width)))
        top = int(max(0, min(y, self.size[1]) - height))
        place = self._pixels[top : top + height, left : left + width]
        place[:] = plate[: place.shape[0], : place.shape[1]]

    def tag_width(self, text: str, height: float) -> int:
        """The width of a `tag`."""
        return int(_plate(text, round(height), (0, 0, 0, 0)).shape[1])

    def dots(self, x: Ints, y: Ints, colour: Ink) -> None:
        """Set single pixels."""
        inside = (x < self.size[0]) & (y < self.size[1])
        self._pixels.view(np.uint32)[y[inside], x[inside], 0] = np.array(colour).astype(np.uint8).view(np.uint32)

    def blend_into(self, picture: Frame | Image) -> None:
        """Blend the drawing into a frame's planes or a BGR image, and clear it."""
        if isinstance(picture, Frame):
            self._blend_into_planes(picture)
        else:
            rows, columns, drawn = _drawn(self._pixels)
            _blend(picture, rows, columns, drawn[:, :3], drawn[:, 3:])
        self._pixels.fill(0)

    def _blend_into_planes(self, frame: Frame) -> None:
        luma, *chroma = frame.planes()
        to_yuv = _yuv_matrix(frame, deep=luma.dtype == np.uint16)
        stored = frame.orientation.stored(self._pixels)
        rows, columns, drawn = _drawn(stored)
        _blend(luma, rows, columns, drawn @ to_yuv[0], drawn[:, 3])
        rows, columns, drawn = _drawn(cv2.resize(stored, chroma[0].shape[::-1], interpolation=cv2.INTER_LINEAR))
        for plane, weights in zip(chroma, to_yuv[1:]):
            _blend(plane, rows, columns, drawn @ weights, drawn[:, 3])


@lru_cache(maxsize=4096)
def _plate(text: str, height: int, colour: Ink) -> Image:
    scale, weight = height / 34, max(1, round(height / 22))
    (text_width, text_height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    margin = round(height / 4)
    letters = np.zeros((height, text_width + 2 * margin), np.uint8)
    cv2.putText(letters, text, (margin, (height + text_height) // 2 - 1), _FONT, scale, 255, weight, cv2.LINE_AA)
    return np.asarray(colour + letters[..., None] * (1 - np.array(colour) / 255), np.uint8)


def _drawn(pixels: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    """The places and (N, 4) values, from 0 to 255, of the pixels that hold ink."""
    packed = pixels.view(np.uint32).ravel()
    places = np.flatnonzero(packed != 0)
    rows, columns = np.divmod(places, pixels.shape[1])
    return rows, columns, packed[places].view(np.uint8).reshape(-1, 4).astype(np.float32)


def _blend(target: NDArray[Any], rows: Any, columns: Any, colour: NDArray[Any], opacity: NDArray[Any]) -> None:
    mixed = target[rows, columns] * (1 - opacity / 255) + colour + 0.5
    target[rows, columns] = np.clip(mixed, 0, 255 if target.dtype == np.uint8 else 1023)


def _yuv_matrix(frame: Frame, *, deep: bool) -> NDArray[np.float32]:
    """(3, 4): from `Ink` to Y, U and V, each multiplied by the opacity."""
    blue, red = _LUMA_WEIGHTS.get(frame.native.colorspace, _BT601)
    luma = np.array([blue, 1 - blue - red, red])
    floor, luma_span, chroma_span = (0, 255, 255) if frame.native.color_range == 2 else (16, 219, 224)
    matrix = [
        [*luma * luma_span, floor],
        [*((1, 0, 0) - luma) / (2 - 2 * blue) * chroma_span, 128],
        [*((0, 0, 1) - luma) / (2 - 2 * red) * chroma_span, 128],
    ]
    return np.array(matrix, np.float32) * np.float32((4 if deep else 1) / 255)
