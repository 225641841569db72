"""Frames for calibration, from across a file or from all that a stream has shown. It loads no compiled code."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.checks import check_stretch
from trackline.cpus import usable_cores
from trackline.indexing import snap
from trackline.io.video import Frame, Video
from trackline.io.video.frame import PLANAR_8_BIT, as_420, planes_of
from trackline.types import Image, Size

SAMPLES = 32
LEAST_BODY = 6
"""The least length of a body, in a sample's pixels."""

_WIDEST_GAP = 64  # frames between a stream's samples
_MOST_PIXELS = 2_200_000  # in a sample
_HELD_BYTES = 80_000_000  # a clip that fits in these is decoded only once
_CHEAP_SEEKING = 0.1  # the share of a file's frames that may be decoded twice, to reach the samples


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
        picture = shrink(frame.grey(), cell) if cell > 1 else frame.grey().copy()
        return cls(frame.number, picture, chroma_of(frame, tuple((side + 1) // 2 for side in picture.shape)))


def sample_cell(size: Size, body_size: float | None) -> int:
    """The factor by which samples are shrunk: as small as memory allows, since the objects may be tiny."""
    cell = 1
    while size[0] * size[1] > _MOST_PIXELS * cell * cell * (1 if cell == 1 else 2):
        cell *= 2
    while cell > 1 and body_size is not None and body_size < LEAST_BODY * cell:
        cell //= 2
    return cell


def shrink(picture: Image, cell: int) -> Image:
    """A contiguous picture with the mean of each `cell` x `cell` block, where `cell` is a power of two."""
    if cell == 1:
        return np.ascontiguousarray(picture)
    while cell > 1:  # OpenCV has a quick path for halving
        height, width = picture.shape[0] // 2, picture.shape[1] // 2
        halved = cv2.resize(picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        picture, cell = cast(Image, halved), cell // 2
    return picture


def chroma_of(frame: Frame, shape: tuple[int, ...]) -> Image:
    """A frame's upright U and V planes as one (H, W, 2) picture, where `shape` starts with H and W."""
    planes = planes_of(as_420(frame.native))[1:]
    planes = [plane if plane.itemsize == 1 else (plane >> 2).astype(np.uint8) for plane in planes]
    return cast(Image, cv2.merge([resized(frame.orientation.upright(plane), shape) for plane in planes]))


def resized(picture: NDArray[Any], shape: tuple[int, ...]) -> Image:
    """The picture with the height and width that `shape` starts with."""
    if picture.shape[:2] == shape[:2]:
        return picture
    method = cv2.INTER_AREA if shape[0] < picture.shape[0] else cv2.INTER_LINEAR
    return cast(Image, cv2.resize(picture, (shape[1], shape[0]), interpolation=method))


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
    """Frames `start` to `end` of a video, to be iterated once, and `samples` from across them.

    Where key frames are few, reaching the samples means decoding most frames. They are then held, if they fit.
    """

    def __init__(self, video: Video, start: int | None, end: int | None, cell: int) -> None:
        self._video, self._stretch, self._cell = video, (start, end), cell
        check_stretch(start or 1, end)
        whole = video.scan(end)
        if (start or 1) > (length := whole.length or 1):
            next(video.frames(start, end))  # raises
        self.start, self.end = start or 1, min(end or length, length)
        keys, total = np.array(video.key_frames()), self.end - self.start + 1
        wanted = np.array(_spread_numbers(self.start, self.end, keys.tolist()))
        groups = keys[np.searchsorted(keys, wanted, "right") - 1]
        decoded = (wanted - groups + 1)[np.append(np.diff(groups) > 0, True)].sum()
        self._holding = decoded > _CHEAP_SEEKING * total and 8 * video.size[0] * video.size[1] < _HELD_BYTES
        # With enough key frames, each core decodes its own runs of frames.
        firsts, cores = np.unique(np.append(self.start, groups[groups > self.start])), min(usable_cores(), 4)
        firsts = firsts[:: len(firsts) // (4 * cores) + 1] if len(firsts) >= 2 * cores > 2 else firsts[:1]
        runs = [range(*ends) for ends in pairwise([*firsts.tolist(), self.end + 1])]
        with ThreadPoolExecutor(cores, "trackline-sample") as pool:
            parts = list(pool.map(lambda run: self._sample(run, [n for n in wanted.tolist() if n in run]), runs))
        self.samples = [sample for samples, _ in parts for sample in samples]
        self._held = [held for _, held in parts] if self._holding else []
        if self._held:
            video.footage = replace(
                whole, length=self.end, times=None if whole.times is None else whole.times[: self.end]
            )

    def __iter__(self) -> Iterator[Frame]:
        return chain(*(held.replay() for held in self._held)) if self._held else self._video.frames(*self._stretch)

    def between(self, start: int, end: int) -> list[Sample]:
        """Samples from a part of the frames."""
        return self._pick(_spread_numbers(start, end, self._video.key_frames()))

    def _sample(self, run: range, wanted: list[int]) -> tuple[list[Sample], "_HeldFrames"]:
        samples, held, total = [], _HeldFrames(), self.end - self.start + 1
        read = self._video.frames if len(run) == total else self._video.run
        with closing(read(run[0], run[-1])) as frames:
            while self._holding and (frame := next(frames, None)):
                if frame.number in wanted:
                    samples.append(Sample.of(frame, self._cell))
                held.add(frame)
                # Give up as soon as it seems that they will not fit. A key frame may cost more than its share.
                if held.bytes > _HELD_BYTES * (frame.number - run.start + 0.05 * len(run)) / total + 2 * held.largest:
                    self._holding = False
        return samples + self._pick(wanted[len(samples) :]), held if self._holding else _HeldFrames()

    def _pick(self, numbers: Sequence[int]) -> list[Sample]:
        return [Sample.of(frame, self._cell) for frame in self._video.pick(numbers)] if numbers else []


def _spread_numbers(start: int, end: int, keys: Sequence[int]) -> list[int]:
    """The frames to sample. A key frame, which is quick to reach, stands in for those near it."""
    numbers = np.unique(np.linspace(start, end, SAMPLES).round().astype(np.int64))
    near = np.array([key for key in keys if start <= key <= end])
    if len(near) > 1:
        numbers[1:-1] = snap(numbers[1:-1], near, (end - start) / SAMPLES / 2)
    return np.unique(numbers).tolist()  # type: ignore[no-any-return]


class _HeldFrames:
    """Frames in memory. One that is much like the last is held as the 8-byte words in which it differs."""

    def __init__(self) -> None:
        self.bytes = self.largest = 0
        self._entries: deque[Frame | tuple[int, float, list[Any]]] = deque()
        self._words: list[NDArray[np.uint64]] = []

    def add(self, frame: Frame) -> None:
        before, self._words = self._words, _words_of(frame)
        size = sum(plane.buffer_size for plane in frame.native.planes)
        if before and [plane.shape for plane in before] == [plane.shape for plane in self._words]:
            changed = [np.flatnonzero(old != new) for old, new in zip(before, self._words)]
            if (cost := 800 + 12 * sum(map(len, changed))) < size / 2:
                changes = [(at.astype(np.int32), new.take(at)) for at, new in zip(changed, self._words)]
                self._entries.append((frame.number, frame.time, changes))
                self.bytes += cost
                return
        self._entries.append(frame)
        self.bytes, self.largest = self.bytes + size, max(self.largest, size)

    def replay(self) -> Iterator[Frame]:
        """The frames, which are let go. Each is painted over by the next."""
        words: list[NDArray[np.uint64]] = []
        self._words = []
        while self._entries:
            if isinstance(entry := self._entries.popleft(), Frame):
                frame, words = entry, []
            else:
                if not words:
                    frame.native.make_writable()
                    words = _words_of(frame)
                frame.number, frame.time, changes = entry
                for plane, (at, values) in zip(words, changes):
                    plane[np.divmod(at, plane.shape[1])] = values
            yield frame


def _words_of(frame: Frame) -> list[NDArray[np.uint64]]:
    """The rows of a plain 8-bit YUV frame's planes, as words. Empty for any other frame."""
    planes: Any = frame.native.planes
    plain = frame.native.format.name in PLANAR_8_BIT
    if not plain or frame.original or any(plane.line_size <= 0 or plane.line_size % 8 for plane in planes):
        return []
    return [np.frombuffer(plane, np.uint64).reshape(plane.height, -1)[:, : (plane.width + 7) // 8] for plane in planes]
