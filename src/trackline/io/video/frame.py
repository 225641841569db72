"""One decoded picture, and its views: upright colour, upright grey, or the stored planes."""

from __future__ import annotations

import logging
import threading
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from trackline.types import Floats, Image, Size

_log = logging.getLogger(__name__)

EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""FFmpeg's quick conversions round down: there and back, they darken a picture by two levels."""

COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
PLANAR_8_BIT = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray")
_PLANES_420 = ("yuv420p", "yuvj420p", "yuv420p10le")


class _Converter(threading.local):
    """One for each thread. It keeps its tables from frame to frame."""

    def __init__(self) -> None:
        self.reformat = VideoReformatter().reformat


_converter = _Converter()


def fit(size: Size, longest: int) -> Size:
    """`size` shrunk, keeping its shape, until no side is over `longest`."""
    scale = min(1.0, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def square_size(size: Size, pixel_aspect: float) -> Size:
    """A stored size, stretched along one side until its pixels are square."""
    aspect = min(max(pixel_aspect, 0.25), 4)
    return round(size[0] * max(aspect, 1)), round(size[1] / min(aspect, 1))


@dataclass(frozen=True)
class Orientation:
    """What turns a stored picture upright: transpose it, then mirror it. These are EXIF's eight orientations."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, native: av.VideoFrame) -> Orientation:
        """Read a decoded frame's display matrix, to the nearest quarter turn."""
        matrix = native.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    @property
    def matrix(self) -> list[int]:
        """FFmpeg's display matrix: x' = a x + c y and y' = b x + d y, in fixed point."""
        x, y = (-(1 << 16) if flip else 1 << 16 for flip in (self.flip_x, self.flip_y))
        a, b, c, d = (0, y, x, 0) if self.transpose else (x, 0, 0, y)
        return [a, b, 0, c, d, 0, 0, 0, 1 << 30]

    def turn(self, size: Size) -> Size:
        """The upright size of a stored one, and the reverse."""
        return (size[1], size[0]) if self.transpose else size

    def upright(self, image: NDArray[Any]) -> NDArray[Any]:
        """A stored image as it is meant to be seen."""
        return self._flip(cv2.transpose(image) if self.transpose else image)

    def stored(self, image: NDArray[Any]) -> NDArray[Any]:
        """An upright image as it is stored."""
        return cv2.transpose(self._flip(image)) if self.transpose else self._flip(image)

    def _flip(self, image: NDArray[Any]) -> NDArray[Any]:
        if not (self.flip_x or self.flip_y):
            return image
        return cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))


@dataclass(eq=False)
class Frame:
    """One picture of a video, image folder, still or stream."""

    number: int
    """From 1."""
    time: float
    """Seconds since the first frame."""
    native: av.VideoFrame
    """The picture as decoded."""
    orientation: Orientation = field(default_factory=Orientation)
    pixel_aspect: float = 1.0
    """The width of a stored pixel over its height."""
    original: Frame | None = None
    """The frame as decoded, if it had another size than its video and `native` is a resized copy."""
    transparent: Image | None = None
    """The stored (H, W, 4) BGRA picture, if it has transparent pixels. `native` then shows it on white."""
    icc_profile: bytes = b""
    """A still picture's colour profile."""

    @classmethod
    def from_bgr(cls, image: Image, number: int, time: float) -> Frame:
        """A frame that holds a copy of an upright (H, W, 3) BGR image."""
        return cls(number, time, av.VideoFrame.from_ndarray(image, format="bgr24"))

    @property
    def size(self) -> Size:
        """Upright width and height in pixels."""
        return self.orientation.turn((self.native.width, self.native.height))

    def bgr(self, size: Size | None = None) -> Image:
        """A new upright (H, W, 3) BGR image.

        Given a `size` (width, height), even its own, it is scaled by a route three times as quick and a level darker.
        """
        width, height = self.orientation.turn(size or self.size)
        method: Any = "AREA" if size else EXACT
        converted = _converter.reformat(self.native, width, height, "bgr24", interpolation=method, threads=1)
        image = converted.to_ndarray()
        return self.orientation.upright(image.copy() if converted is self.native else np.ascontiguousarray(image))

    def shown(self, size: Size | None = None) -> Image:
        """A new upright BGR image of the picture as it was recorded, at `shown_size` unless given another."""
        return (self.original or self).bgr(size or self.shown_size)

    def shown_to_frame(self) -> tuple[Floats, Floats]:
        """The (2,) scale and (2,) shift that take a point of `shown` to this frame: ``point * scale + shift``."""
        bars = np.zeros(2)
        if self.original:
            stored = self.original._bars((self.native.width, self.native.height), self.pixel_aspect)
            bars += self.orientation.turn(stored)
        return (self.size - 2 * bars) / self.shown_size, bars

    @property
    def shown_size(self) -> Size:
        """The upright size that it was recorded in, with square pixels."""
        source = self.original or self
        return self.orientation.turn(square_size((source.native.width, source.native.height), source.pixel_aspect))

    @property
    def is_shrunk(self) -> bool:
        """Whether `on_canvas` had to make it smaller."""
        return self.original is not None and bool(self.shown_to_frame()[0].max() <= 0.98)

    def on_canvas(self, size: Size, pixel_aspect: float) -> Frame:
        """The frame at another upright `size`, as large as fits without changing its shape, between black bars."""
        if size == self.size:
            return self
        width, height = self.orientation.turn(size)
        left, top = self._bars((width, height), pixel_aspect)
        native = as_420(self.native).reformat(width - 2 * left, height - 2 * top, interpolation="BICUBIC", threads=1)
        if left or top:
            inner, native = native, av.VideoFrame(width, height, native.format.name)
            for name in (*COLOUR_TAGS, "pts", "duration"):
                setattr(native, name, getattr(inner, name))
            native.time_base = inner.time_base or Fraction(1)
            unit = 1 << native.format.components[0].bits - 8
            is_full_range = native.color_range == ColorRange.JPEG or native.format.name.startswith("yuvj")
            blacks = (0 if is_full_range else 16, 128, 128)
            for source, target, black, step in zip(planes_of(inner), planes_of(native), blacks, (1, 2, 2)):
                target[:] = black * unit
                target[top // step :, left // step :][: len(source), : source.shape[1]] = source
        return replace(self, native=native, pixel_aspect=pixel_aspect, original=self, transparent=None)

    def _bars(self, canvas: Size, pixel_aspect: float) -> Size:
        """The width and height of the bars on each side, in stored pixels. They are even, as 4:2:0 colour needs."""
        width, height = self.native.width * self.pixel_aspect / pixel_aspect, self.native.height
        scale = min(canvas[0] / width, canvas[1] / height)
        return int((canvas[0] - width * scale) / 4) * 2, int((canvas[1] - height * scale) / 4) * 2

    def without_transparency(self) -> Frame:
        """The frame as it looks on white. Dropping the alpha channel instead would uncover what it hides."""
        format = self.native.format
        if not (format.has_palette or any(component.is_alpha for component in format.components)):
            return self
        bgra: Any = self.native.to_ndarray(format="bgra")
        if bgra[..., 3].min() == 255:
            return self
        native = _retimed(av.VideoFrame.from_ndarray(flattened(bgra), "bgr24"), self.native)
        return replace(self, native=native, transparent=bgra)

    def grey(self, size: Size | None = None) -> Image:
        """The upright (H, W) brightness, scaled to `size` if given. Never write to it.

        For most video this is the decoder's own luma plane: nothing is copied, its rows may be padded (so it need
        not be contiguous), and its values are as stored, commonly 16 to 235.
        """
        native = self.native
        if (name := native.format.name) not in PLANAR_8_BIT and not (
            name.startswith(("yuv", "nv")) and native.format.components[0].bits == 8
        ):
            native = native.reformat(format="gray", threads=1)
        luma = _view(native.planes[0], np.uint8)
        if size is not None and size != self.size:
            luma = cv2.resize(luma, self.orientation.turn(size), interpolation=cv2.INTER_AREA)
        return self.orientation.upright(luma)

    def planes(self) -> list[NDArray[Any]]:
        """Writable Y, U and V planes of the stored picture, for painting without a round trip through BGR.

        They are 4:2:0 (U and V have half the width and height, rounded up), and uint8, or uint16 holding 10 bits.
        Any other format is converted first. Place boxes on them with `stored_boxes`.
        """
        self.native = as_420(self.native)
        self.native.make_writable()
        return planes_of(self.native)

    def stored_boxes(self, boxes: Floats) -> Floats:
        """Upright (N, 4) x1, y1, x2, y2 boxes in the coordinates of the stored picture's Y plane."""
        stored, (width, height) = np.array(boxes, np.float64).reshape(-1, 4), self.size
        if self.orientation.flip_x:
            stored[:, [0, 2]] = width - stored[:, [2, 0]]
        if self.orientation.flip_y:
            stored[:, [1, 3]] = height - stored[:, [3, 1]]
        return stored[:, [1, 0, 3, 2]] if self.orientation.transpose else stored


def warn_if_shrunk(frame: Frame, name: object) -> bool:
    """Say so, and return True, if `Frame.on_canvas` had to make this frame smaller."""
    if frame.original is None or not frame.is_shrunk:
        return False
    _log.warning(
        "%s changes to %d x %d at frame %d. Neural detectors see such frames whole, and a file's copy keeps them "
        "whole, but coordinates refer to them shrunk to fit %d x %d.",
        *(name, *frame.original.size, frame.number, *frame.size),
    )
    return True


def brightened(native: av.VideoFrame, gain: int) -> av.VideoFrame:
    """A 16-bit grey picture times `gain`, up to white. Any other is left as it is."""
    if gain == 1 or not native.format.name.startswith("gray16"):
        return native
    levels: Any = native.to_ndarray()
    return _retimed(av.VideoFrame.from_ndarray(np.minimum(levels, 0xFFFF // gain) * gain, "gray16le"), native)


def _retimed(native: av.VideoFrame, like: av.VideoFrame) -> av.VideoFrame:
    native.pts, native.duration, native.time_base = like.pts, like.duration, like.time_base or Fraction(1)
    return native


def flattened(bgra: Image) -> Image:
    """A BGRA image as it looks on a white page, in BGR."""
    alpha = bgra[..., 3:].astype(np.uint16)
    return np.asarray((bgra[..., :3] * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def as_420(native: av.VideoFrame) -> av.VideoFrame:
    """The frame as planar 4:2:0 of 8 or 10 bits: what players accept. YUV keeps its range and matrix."""
    if native.format.name in _PLANES_420:
        return native
    target = "yuv420p10le" if native.format.components[0].bits > 8 else "yuv420p"
    if native.format.is_rgb or native.format.has_palette or len(native.format.components) < 3:
        return native.reformat(
            format=target,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=EXACT,
            threads=1,
        )
    return native.reformat(format=target, interpolation=EXACT, threads=1)


def planes_of(native: av.VideoFrame) -> list[NDArray[Any]]:
    """Views of a planar frame's planes."""
    dtype = np.uint16 if native.format.components[0].bits > 8 else np.uint8
    return [_view(plane, dtype) for plane in native.planes]


def _view(plane: Any, dtype: type[np.generic]) -> NDArray[Any]:
    rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
    return rows[::-1] if plane.line_size < 0 else rows
