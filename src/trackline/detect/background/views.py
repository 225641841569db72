"""Samples frames from a file or a stream, and groups them into views: stretches in which the camera is fixed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import cv2
import numpy as np

from trackline.detect.background.colour import chroma_of
from trackline.detect.background.initial import edge_strength, sort_pixels
from trackline.detect.background.stabilise import DIFFERENT, Stabiliser
from trackline.errors import InputError
from trackline.indexing import snap
from trackline.io.video import Frame, Video
from trackline.types import Float32s, Image, Size

SAMPLES = 32
_WIDEST_GAP = 64  # frames between a stream's samples
_MOST_PIXELS = 2_200_000  # in a sample
MOVING_CAMERA = (
    "the camera moves or the view keeps changing, and the motion detector needs a fixed camera: "
    "use a neural detector (--detector objects, or your own ONNX file), or pick a steady stretch with --start and --end"
)

_LEAST_VIEW = 1.0  # seconds
_HELD_PIXELS = 48_000_000  # a clip no larger than this is decoded once and held


@dataclass(frozen=True)
class Sample:
    """One frame, shrunk for calibration."""

    number: int
    picture: Image
    """(H, W) brightness."""
    chroma: Image
    """(H / 2, W / 2, 2) U and V."""

    @classmethod
    def of(cls, frame: Frame, cell: int) -> "Sample":
        """With one pixel for each `cell` x `cell` block of the frame's."""
        picture = shrink(frame.grey(), cell)
        return cls(frame.number, picture, chroma_of(frame, tuple((side + 1) // 2 for side in picture.shape)))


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
    """Runs of samples that show one scene, stabilised to one another. One or two misfits are passed over."""
    views, first = [], 0
    while first < len(samples):
        # The median has fewer objects in it than any one sample.
        opening = sort_pixels([sample.picture for sample in samples[first : first + 5]])
        view, stabiliser, last = [], Stabiliser(opening[len(opening) // 2], 6.0), first
        for index in range(first, len(samples)):
            if index > last + 3:
                break
            if (stabilised := stabiliser.stabilise(samples[index].picture)) is not None:
                view.append(
                    Sample(samples[index].number, stabilised, stabiliser.stabilise_colour(samples[index].chroma))
                )
                last = index
        if len(view) >= min(3, len(samples)):
            views.append(view)
        first = last + 1
    return views if [len(view) for view in views] == [len(samples)] or not _is_swarm(samples) else [list(samples)]


def _is_swarm(samples: Sequence[Sample]) -> bool:
    """Whether the samples show many small objects on a fixed, plain ground.

    Slow ones are in the median too, so their movement looks like the camera's. But the darkest or the brightest value
    of each pixel gives the bare ground: a picture that agrees with most of every sample, and has few of their edges.
    """
    pictures = np.array([shrink(sample.picture, 1 + (sample.picture.size > 500_000)) for sample in samples])
    for ground in (pictures.min(axis=0), pictures.max(axis=0)):
        covered = max(np.mean(cv2.absdiff(picture, ground) > 2 * DIFFERENT) for picture in pictures)
        edges = [np.count_nonzero(edge_strength(picture) > 2 * DIFFERENT) for picture in (ground, *pictures)]
        if covered < 0.25 and edges[0] < 0.4 * min(edges[1:]):
            return True
    return False


def find_slide(view: Sequence[Sample]) -> tuple[int, int, float] | None:
    """Two frames between which the ground has slid under the camera, and by how many of the samples' pixels.

    A microscope's stage may show only faint dust, which gives the stabiliser no landmark. So this cross-correlates
    the faint texture of the samples, without their distinct objects.
    """
    factor = max(1.0, max(view[0].picture.shape) / 128)

    def texture(sample: Sample) -> Float32s:
        small = cv2.resize(sample.picture, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        detail = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1) - cv2.medianBlur(small, 21)
        detail *= cv2.dilate((np.abs(detail) > DIFFERENT).view(np.uint8), np.ones((9, 9), np.uint8)) == 0
        return np.asarray(detail, np.float32)

    if min(view[0].picture.shape) < 32 * factor:
        return None
    first = texture(view[0])
    dy, dx = (side // 6 for side in first.shape)
    for before, sample in pairwise(view):
        if np.count_nonzero((later := texture(sample)) * first) < 0.3 * first.size:  # too little bare ground
            continue
        match = cv2.matchTemplate(later, first[dy:-dy, dx:-dx], cv2.TM_CCOEFF_NORMED)
        _, best, _, (x, y) = cv2.minMaxLoc(match)
        if best > max(0.4, match[dy, dx] + 0.2) and (shift := math.hypot(x - dx, y - dy)) > 2:
            return before.number, sample.number, shift * factor
    return None


class Reservoir:
    """Samples spread over all that a stream has shown so far."""

    def __init__(self, first_calibration: int) -> None:
        self.samples: list[Sample] = []
        self._seen, self._gap, self._due = 0, 1, first_calibration

    def add(self, frame: Frame, cell: int) -> bool:
        """Offer the next frame. Returns whether to calibrate again, which is due each time the stream's age doubles."""
        if self._seen % self._gap == 0:
            self.samples.append(Sample.of(frame, cell))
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


class SampledVideo:
    """Frames `start` to `end` of a video, and in `views` samples of each stretch in which the camera keeps its view."""

    def __init__(self, video: Video, start: int | None, end: int | None, cell: int) -> None:
        self._video, self._stretch, self._cell = video, (start, end), cell
        frames = video.frames(start, end)  # checks the stretch
        length = video.scan(end).length or 1
        self.start, self.end = start or 1, min(end or length, length)
        self._held: list[Frame] | None = None
        if (self.end - self.start + 1) * video.size[0] * video.size[1] <= _HELD_PIXELS:
            self._held = list(frames)
        samples = self._sample(self.start, self.end)
        # From a moving camera, samples that are close in time look alike too, but never for long.
        least = min(_LEAST_VIEW * float(video.rate), (self.end - self.start) / 3)
        self.views = [view for view in sort_into_views(samples) if view[-1].number - view[0].number >= least]
        if 2 * sum(len(view) for view in self.views) < len(samples):
            raise InputError(f"{video.path}: {MOVING_CAMERA}")

    def __iter__(self) -> Iterator[Frame]:
        return self._video.frames(*self._stretch) if self._held is None else iter(self._held)

    def take_view(self) -> list[Sample]:
        """Remove the first view and return it, sampled more closely if it is short."""
        view = self.views.pop(0)
        if len(view) < min(SAMPLES // 2, view[-1].number - view[0].number):
            return max([view, *sort_into_views(self._sample(view[0].number, view[-1].number))], key=len)
        return view

    def _sample(self, start: int, end: int) -> list[Sample]:
        if self._held is not None:
            return [Sample.of(self._held[number - self.start], self._cell) for number in spread_numbers(start, end)]
        frames = self._video.pick(spread_numbers(start, end, self._video.key_frames()))
        return [Sample.of(frame, self._cell) for frame in frames]
