"""Samples frames from a file or a stream, and groups them into views: stretches in which the camera is fixed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np

from trackline.detect.background.initial import sort_pixels
from trackline.detect.background.stabilise import Stabiliser
from trackline.errors import InputError
from trackline.indexing import snap
from trackline.io.video import Video
from trackline.types import Image, Size

SAMPLES = 32
_WIDEST_GAP = 64  # frames between a stream's samples
_MOST_PIXELS = 2_200_000  # in a sample


@dataclass(frozen=True)
class Sample:
    """One frame's brightness, shrunk for calibration."""

    number: int
    picture: Image


def sample_cell(size: Size, body_size: float | None) -> int:
    """The factor by which samples are shrunk: as small as memory allows, since the objects may be tiny."""
    cell = 1
    while size[0] * size[1] > _MOST_PIXELS * cell * cell * (1 if cell == 1 else 2):
        cell *= 2
    while cell > 1 and body_size is not None and body_size < 6 * cell:
        cell //= 2
    return cell


def shrink(picture: Image, cell: int) -> Image:
    """A contiguous picture with the mean of each `cell` x `cell` block, where `cell` is a power of two."""
    if cell == 1:
        return np.array(picture, order="C")
    while cell > 1:  # OpenCV has a quick path for halving
        height, width = picture.shape[0] // 2, picture.shape[1] // 2
        halved = cv2.resize(picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        picture, cell = cast(Image, halved), cell // 2
    return picture


def spread_numbers(start: int, end: int, keys: Sequence[int] = ()) -> list[int]:
    """The frames to sample. A key frame, which is quick to reach, stands in for those near it."""
    numbers = np.unique(np.linspace(start, end, SAMPLES).round().astype(np.int64))
    near = np.array([key for key in keys if start <= key <= end])
    if len(near) > 1:
        numbers[1:-1] = snap(numbers[1:-1], near, (end - start) / SAMPLES / 2)
    return np.unique(numbers).tolist()  # type: ignore[no-any-return]


def sort_into_views(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Runs of samples that show one calibration, stabilised to one another. One or two misfits are passed over."""
    views, first = [], 0
    while first < len(samples):
        # The median has fewer animals in it than any one sample.
        opening = sort_pixels([sample.picture for sample in samples[first : first + 5]])
        view, stabiliser, last = [], Stabiliser(opening[len(opening) // 2], 6.0), first
        for index in range(first, len(samples)):
            if index > last + 3:
                break
            if (stabilised := stabiliser.stabilise(samples[index].picture)) is not None:
                view.append(Sample(samples[index].number, stabilised))
                last = index
        if len(view) >= min(3, len(samples)):
            views.append(view)
        first = last + 1
    return views


class Reservoir:
    """Samples spread over all that a stream has shown so far."""

    def __init__(self, first_calibration: int) -> None:
        self.samples: list[Sample] = []
        self._seen, self._gap, self._due = 0, 1, first_calibration

    def add(self, number: int, grey: Image, cell: int) -> bool:
        """Offer the next frame. Returns whether to calibrate again, which is due each time the stream's age doubles."""
        if self._seen % self._gap == 0:
            self.samples.append(Sample(number, shrink(grey, cell)))
        if len(self.samples) > SAMPLES and self._gap < _WIDEST_GAP:
            self.samples, self._gap = self.samples[::2], 2 * self._gap
        del self.samples[:-SAMPLES]
        self._seen += 1
        if self._seen < self._due:
            return False
        self._due += min(self._seen, SAMPLES * _WIDEST_GAP // 2)
        return True

    @property
    def full(self) -> bool:
        """Whether the samples span as long as they ever will."""
        return self._seen >= SAMPLES * _WIDEST_GAP


MOVING_CAMERA = (
    "the camera moves or the view keeps changing, and the motion detector needs a fixed camera: "
    "use a neural detector (--detector objects, or your own ONNX file), or pick a steady stretch with --start and --end"
)

_HELD_PIXELS = 48_000_000  # a clip no larger than this is decoded once and held


class GreyFrame(NamedTuple):
    """One frame's brightness, at full size."""

    number: int
    time: float
    grey: Image


class SampledVideo:
    """Frames `start` to `end` of a video, and in `views` samples of each stretch in which the camera keeps its view."""

    def __init__(self, video: Video, start: int | None, end: int | None, cell: int) -> None:
        self._video, self._stretch, self._cell = video, (start, end), cell
        frames = video.frames(start, end)  # checks the stretch
        length = video.scan(end).length or 1
        self.start, self.end = start or 1, min(end or length, length)
        self._held: list[GreyFrame] | None = None
        if (self.end - self.start + 1) * video.size[0] * video.size[1] <= _HELD_PIXELS:
            self._held = [GreyFrame(frame.number, frame.time, np.array(frame.grey())) for frame in frames]
        samples = self._sample(self.start, self.end)
        self.views = sort_into_views(samples)
        if 2 * sum(len(view) for view in self.views) < len(samples):
            raise InputError(f"{video.path}: {MOVING_CAMERA}")

    def __iter__(self) -> Iterator[GreyFrame]:
        if self._held is not None:
            return iter(self._held)
        return (GreyFrame(frame.number, frame.time, frame.grey()) for frame in self._video.frames(*self._stretch))

    def take_view(self) -> list[Sample]:
        """Remove the first view and return it, sampled more closely if it is short."""
        view = self.views.pop(0)
        if len(view) < min(SAMPLES // 2, view[-1].number - view[0].number):
            return max([view, *sort_into_views(self._sample(view[0].number, view[-1].number))], key=len)
        return view

    def _sample(self, start: int, end: int) -> list[Sample]:
        if self._held is not None:
            held = (self._held[number - self.start] for number in spread_numbers(start, end))
            return [Sample(picture.number, shrink(picture.grey, self._cell)) for picture in held]
        frames = self._video.pick(spread_numbers(start, end, self._video.key_frames()))
        return [Sample(frame.number, shrink(frame.grey(), self._cell)) for frame in frames]
