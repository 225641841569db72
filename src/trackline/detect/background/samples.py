"""A stretch of a file, sampled and sorted into views before it is watched. Nothing here needs Numba."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trackline.detect.background.views import SAMPLES, Sample, shrink, sort_into_views, spread_numbers
from trackline.errors import InputError
from trackline.io.video import Video
from trackline.types import Image

MOVING_CAMERA = (
    "the camera moves or the view keeps changing, and the motion detector needs a fixed camera: "
    "use a neural detector (--detector objects, or your own ONNX file), or pick a steady stretch with --start and --end"
)

_HELD_PIXELS = 48_000_000  # a clip no larger than this is decoded once and held


class Picture(NamedTuple):
    """One frame's brightness, at full size."""

    number: int
    time: float
    grey: Image


class Recording:
    """Frames `start` to `end` of a video, and in `views` samples of each stretch in which the camera keeps its view."""

    def __init__(self, video: Video, start: int | None, end: int | None, cell: int) -> None:
        self._video, self._stretch, self._cell = video, (start, end), cell
        frames = video.frames(start, end)  # checks the stretch
        length = video.scan(end).length or 1
        self.start, self.end = start or 1, min(end or length, length)
        self._held: list[Picture] | None = None
        if (self.end - self.start + 1) * video.size[0] * video.size[1] <= _HELD_PIXELS:
            self._held = [Picture(frame.number, frame.time, np.array(frame.grey())) for frame in frames]
        samples = self._sample(self.start, self.end)
        self.views = sort_into_views(samples)
        if 2 * sum(len(view) for view in self.views) < len(samples):
            raise InputError(f"{video.path}: {MOVING_CAMERA}")

    def __iter__(self) -> Iterator[Picture]:
        if self._held is not None:
            return iter(self._held)
        return (Picture(frame.number, frame.time, frame.grey()) for frame in self._video.frames(*self._stretch))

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
