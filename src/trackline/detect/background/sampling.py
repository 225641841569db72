"""Frames for calibration, from across a file or from all that a stream has shown. It loads no compiled code."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.checks import check_stretch
from trackline.cpus import usable_cores
from trackline.indexing import snap
from trackline.io.video import Frame, Video
from trackline.io.video.frame import as_420, planes_of
from trackline.types import Image, Ints, Size

SAMPLES = 32
LEAST_AREA = 100
"""The least area of a usual body that still shows its shape, in a working picture's pixels."""
LEAST_BODY = 6
"""The least length of a body, in a sample's pixels."""

_WIDEST_GAP = 64  # frames between a stream's samples
_MOST_PIXELS = 2_200_000  # in a sample
_HELD_BYTES = 100_000_000  # a clip whose shrunk brightness fits in these is decoded only once
_MOST_SAVING = 16  # times smaller than the frames that their differences may be hoped to be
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
        picture = _brightness(frame, cell)
        return cls(frame.number, picture, chroma_of(frame, tuple((side + 1) // 2 for side in picture.shape)))


class HeldFrame(NamedTuple):
    """All that is kept of a frame: its brightness, with one pixel for each `cell` x `cell` block."""

    number: int
    time: float
    picture: Image
    cell: int


def _brightness(frame: Frame, cell: int) -> Image:
    return shrink(frame.grey(), cell) if cell > 1 else frame.grey().copy()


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
    """Frames `start` to `end` of a video, and `samples` from across them.

    Where key frames are few, reaching the samples means decoding most frames. Their brightness is then held, shrunk
    as far as the objects seem to allow, if that fits.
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
        self._held_cell = self._cell_to_hold(keys, total - len(wanted)) if decoded > _CHEAP_SEEKING * total else 0
        # With enough key frames, each core decodes its own runs of frames.
        firsts, cores = np.unique(np.append(self.start, groups[groups > self.start])), min(usable_cores(), 4)
        firsts = firsts[:: len(firsts) // (4 * cores) + 1] if len(firsts) >= 2 * cores > 2 else firsts[:1]
        runs = [range(*ends) for ends in pairwise([*firsts.tolist(), self.end + 1])]
        with ThreadPoolExecutor(cores, "trackline-sample") as pool:
            parts = list(pool.map(lambda run: self._sample(run, [n for n in wanted.tolist() if n in run]), runs))
        self.samples = [sample for samples, _ in parts for sample in samples]
        self._held = [held for _, held in parts] if self._held_cell else []
        video.footage = replace(whole, length=self.end, times=None if whole.times is None else whole.times[: self.end])

    def frames(self, cell: int) -> Iterator[Frame | HeldFrame]:
        """All the frames, for a reader that needs only their brightness at this `cell`; or whole, if it is 0."""
        held, self._held = self._held, []
        if held and self._held_cell <= cell:
            return chain(*(part.replay() for part in held))
        return self._video.frames(*self._stretch)

    def between(self, start: int, end: int) -> list[Sample]:
        """Samples from a part of the frames."""
        return self._pick(_spread_numbers(start, end, self._video.key_frames()))

    def _cell_to_hold(self, keys: Ints, unsampled: int) -> int:
        """The finest cell at which all frames would fit, or else the coarsest that the objects seem to allow."""
        cell, size = self._cell, unsampled * math.prod(self._video.size)
        if size <= _HELD_BYTES * cell**2:
            return cell
        keys = keys[(keys >= self.start) & (keys <= self.end)]
        pictures = [_brightness(frame, self._cell) for frame in self._video.pick(keys[:: len(keys) // 5 + 1].tolist())]
        area = max((_changed_area(*pair) for pair in pairwise(pictures)), default=4 * LEAST_AREA) * cell**2
        while size > _HELD_BYTES * cell**2 and area >= LEAST_AREA * (2 * cell) ** 2:
            cell *= 2
        return cell if size <= _MOST_SAVING * _HELD_BYTES * cell**2 else 0

    def _sample(self, run: range, wanted: list[int]) -> tuple[list[Sample], "_HeldFrames"]:
        samples, held, total = [], _HeldFrames(), self.end - self.start + 1
        read = self._video.frames if len(run) == total else self._video.run
        with closing(read(run[0], run[-1])) as frames:
            while (cell := self._held_cell) and (frame := next(frames, None)):
                if sampled := frame.number in wanted:
                    samples.append(Sample.of(frame, self._cell))
                picture = shrink(samples[-1].picture, cell // self._cell) if sampled else _brightness(frame, cell)
                held.add(HeldFrame(frame.number, frame.time, picture, cell), free=sampled and cell == self._cell)
                # Give up as soon as it seems that they will not fit. A key frame may cost more than its share.
                if held.bytes > _HELD_BYTES * (frame.number - run.start + 0.05 * len(run)) / total + 2 * picture.size:
                    self._held_cell = 0
        return samples + self._pick(wanted[len(samples) :]), held if self._held_cell else _HeldFrames()

    def _pick(self, numbers: Sequence[int]) -> list[Sample]:
        return [Sample.of(frame, self._cell) for frame in self._video.pick(numbers)] if numbers else []


def _spread_numbers(start: int, end: int, keys: Sequence[int]) -> list[int]:
    """The frames to sample. A key frame, which is quick to reach, stands in for those near it."""
    numbers = np.unique(np.linspace(start, end, SAMPLES).round().astype(np.int64))
    near = np.array([key for key in keys if start <= key <= end])
    if len(near) > 1:
        numbers[1:-1] = snap(numbers[1:-1], near, (end - start) / SAMPLES / 2)
    return np.unique(numbers).tolist()  # type: ignore[no-any-return]


def _changed_area(one: Image, other: Image) -> float:
    """The area of a usual patch in which two pictures differ strongly: a guess at an object's, before calibration."""
    change = cv2.absdiff(one, other)
    areas = np.sort(cv2.connectedComponentsWithStats((change > change.max() // 4).view(np.uint8))[2][1:, 4])
    return float(areas[np.searchsorted(np.cumsum(areas), areas.sum() / 2)]) if len(areas) else 0.0


class _HeldFrames:
    """Frames in memory. One that is much like the last is held as the words in which it differs."""

    def __init__(self) -> None:
        self.bytes = 0
        self._entries: deque[HeldFrame | tuple[int, float, Any, Any]] = deque()
        self._last: Any = None

    def add(self, frame: HeldFrame, *, free: bool) -> None:
        """Hold the next frame. It is `free` if its picture is in memory anyway."""
        before, self._last = self._last, _words_of(frame.picture)
        if before is not None and not free:
            changed = before != self._last
            if (cost := 400 + (4 + before.itemsize) * int(np.count_nonzero(changed))) < before.nbytes / 4:
                places = np.flatnonzero(changed).astype(np.int32)
                self._entries.append((frame.number, frame.time, places, self._last.take(places)))
                self.bytes += cost
                return
        self._entries.append(frame)
        self.bytes += 0 if free else frame.picture.size

    def replay(self) -> Iterator[HeldFrame]:
        """The frames, which are let go."""
        while self._entries:
            if isinstance(entry := self._entries.popleft(), HeldFrame):
                frame = entry
            else:
                frame = HeldFrame(*entry[:2], frame.picture.copy(), frame.cell)
                _words_of(frame.picture).put(*entry[2:])
            yield frame


def _words_of(picture: Image) -> NDArray[Any]:
    return picture.reshape(-1).view(f"u{math.gcd(picture.size, 8)}")
