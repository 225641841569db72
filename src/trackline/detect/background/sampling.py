"""Frames for calibration, from across a file or from all that a stream has shown. It loads no compiled code."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, pairwise
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.checks import check_stretch
from trackline.cpus import usable_cores
from trackline.indexing import snap
from trackline.io.video import Frame, Video, read_ahead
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
_LEAST_RUN = 32  # frames, or so, that one core decodes between two seeks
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
    as far as the objects seem to allow, if that fits. With enough key frames, the cores decode runs of frames in turn.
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
        firsts = keys[(keys > self.start) & (keys <= self.end)]
        firsts = firsts[np.diff(firsts // _LEAST_RUN, prepend=self.start // _LEAST_RUN) > 0]
        self._runs = [range(*ends) for ends in pairwise([self.start, *firsts.tolist(), self.end + 1])]
        self._readers = max(min(usable_cores(), 4, len(self._runs) // 2), 1)
        shares = [self._runs[first :: self._readers] for first in range(self._readers)]
        with ThreadPoolExecutor(self._readers, "trackline-sample") as pool:
            parts = list(pool.map(lambda runs: self._sample(runs, wanted.tolist()), shares))
        self.samples = sorted((sample for samples, _ in parts for sample in samples), key=lambda each: each.number)
        self._held = [held for _, held in parts] if self._held_cell else []
        video.footage = replace(whole, length=self.end, times=None if whole.times is None else whole.times[: self.end])

    def frames(self, cell: int) -> Generator[Frame | HeldFrame, None, None]:
        """All the frames, for a reader that needs only their brightness at this `cell`; or whole, if it is 0."""
        held, self._held = self._held if self._held_cell <= cell else [], []
        # Each reader works two runs ahead.
        room = _HELD_BYTES * cell**2 // (max(map(len, self._runs)) * math.prod(self._video.size))
        readers = min(self._readers, (room - 1) // 2)
        with ExitStack() as cleanup:
            if held:
                turns = [iter(runs) for runs in held]
            elif readers > 1:
                shares = (self._hold(self._runs[first::readers], cell) for first in range(readers))
                turns = [cleanup.enter_context(closing(read_ahead(share))) for share in shares]
            else:
                yield from self._video.frames(*self._stretch)
                return
            for runs in islice(cycle(turns), len(self._runs)):
                yield from next(runs).replay()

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

    def _sample(self, runs: list[range], wanted: list[int]) -> tuple[list[Sample], list["_HeldFrames"]]:
        """One reader's share of the samples; and its runs, held."""
        samples, held, size, count = [], [], 0, 0
        wanted, share = [n for n in wanted if any(n in run for run in runs)], _HELD_BYTES / (self.end - self.start + 1)
        firsts, slack = {run.start for run in runs}, 0.05 * sum(map(len, runs))
        alone = self._readers > 1
        frames = self._video.pick(chain(*runs), threaded=False) if alone else self._video.frames(*self._stretch)
        with closing(frames):
            while (cell := self._held_cell) and (frame := next(frames, None)):
                if sampled := frame.number in wanted:
                    samples.append(Sample.of(frame, self._cell))
                held += [_HeldFrames()] if frame.number in firsts else []
                picture = shrink(samples[-1].picture, cell // self._cell) if sampled else _brightness(frame, cell)
                cost = held[-1].add(HeldFrame(frame.number, frame.time, picture, cell))
                size, count = size + (0 if sampled and cell == self._cell else cost), count + 1
                # Give up as soon as it seems that they will not fit. A key frame may cost more than its share.
                if size > share * (count + slack) + 2 * picture.size:
                    self._held_cell = 0
        return samples + self._pick(wanted[len(samples) :], threaded=not alone), held if self._held_cell else []

    def _hold(self, runs: list[range], cell: int) -> Generator["_HeldFrames", None, None]:
        with closing(self._video.pick(chain(*runs), threaded=False)) as frames:
            for run in runs:
                held = _HeldFrames()
                for frame in islice(frames, len(run)):
                    held.add(HeldFrame(frame.number, frame.time, _brightness(frame, cell), cell))
                yield held

    def _pick(self, numbers: Sequence[int], *, threaded: bool = True) -> list[Sample]:
        frames = self._video.pick(numbers, threaded=threaded) if numbers else ()
        return [Sample.of(frame, self._cell) for frame in frames]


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
        self._entries: deque[HeldFrame | tuple[int, float, Any, Any]] = deque()
        self._last: Any = None

    def add(self, frame: HeldFrame) -> int:
        """Hold the next frame. Returns the bytes that it takes."""
        before, self._last = self._last, _words_of(frame.picture)
        if before is not None:
            changed = before != self._last
            if (cost := 400 + (4 + before.itemsize) * int(np.count_nonzero(changed))) < before.nbytes / 4:
                places = np.flatnonzero(changed).astype(np.int32)
                self._entries.append((frame.number, frame.time, places, self._last.take(places)))
                return int(cost)
        self._entries.append(frame)
        return frame.picture.size

    def replay(self) -> Iterator[HeldFrame]:
        """The frames, which are let go. Each may be painted over by the next."""
        self._last = words = None
        while self._entries:
            if isinstance(entry := self._entries.popleft(), HeldFrame):
                frame, words = entry, None
            else:
                picture = frame.picture.copy() if words is None else frame.picture  # a whole one may be a sample's
                frame, words = HeldFrame(*entry[:2], picture, frame.cell), _words_of(picture)
                words.put(*entry[2:])
            yield frame


def _words_of(picture: Image) -> NDArray[Any]:
    return picture.reshape(-1).view(f"u{math.gcd(picture.size, 8)}")
