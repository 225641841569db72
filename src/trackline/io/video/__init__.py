"""Read a video file, an image folder or a still picture as upright frames with their true times."""

from array import array
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trackline.checks import Fps, FrameNumber, check_stretch, checked
from trackline.errors import InputError, require
from trackline.indexing import snap
from trackline.io.kinds import TABLE_SUFFIXES, list_pictures
from trackline.io.output import PathLike
from trackline.tables import Footage
from trackline.types import Floats, Size

require("av", "cv2")

import av  # noqa: E402

import trackline.io.video.decode as decode  # noqa: E402
from trackline.io.video.frame import Frame, Orientation, brightened, fit, square_size, warn_if_shrunk  # noqa: E402
from trackline.io.video.seek import Index, read_index, sample_sizes, seek_frames  # noqa: E402
from trackline.io.video.stills import list_pages, read_pages  # noqa: E402

__all__ = ["Frame", "LargerFrameError", "Orientation", "Video", "fit"]

T = TypeVar("T")

_BATCH_PIXELS = 4_000_000
_TRANSPARENT_CODECS = ("apng", "gif", "png", "prores", "qtrle")  # elsewhere, an alpha channel is mostly unused padding


class LargerFrameError(Exception):
    """A frame is larger than any that was found in advance. `video` is the same recording at a size that holds it."""

    def __init__(self, video: "Video") -> None:
        self.video = video


class Video:
    """A video file, a folder of pictures or one still. It holds no file open, and can be read many times.

    Parameters
    ----------
    path
        The file or folder. A MOT sequence folder stands for its ``img1``.
    fps
        The frame rate of a folder of pictures; else that of its ``seqinfo.ini``, else 30. A video's own is kept.

    Attributes
    ----------
    size
        Upright width and height in pixels, of every frame. If the recording changes size, this holds all its sizes.
    is_still
        Whether it is one picture file. That has several frames if it is a TIFF with several pages.
    expected_length
        The number of frames that the header claims, for progress bars only.
    length
        The true number of frames, once something has reached the end.
    footage
        Frame rate and size. A finished `frames` or `scan` adds the length and times, up to the last frame read.
    """

    @checked
    def __init__(self, path: PathLike, *, fps: Fps | None = None) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise InputError(f"{self.path} does not exist")
        if self.path.suffix.lower() in TABLE_SUFFIXES and self.path.is_file():
            raise InputError(f"{self.path} is a table, where a video belongs: name the video first")
        self.pictures = list_pictures(self.path) if self.path.is_dir() else []
        first_file = self.pictures[0] if self.pictures else self.path
        self._pages, self._codec, self.pixel_aspect = list_pages(first_file), "", Fraction(1)
        self.is_still = not self.pictures and bool(self._pages)
        self._aspects: dict[Size, Fraction] = {}
        if not self._pages:
            with decode.open_stream(first_file) as (container, stream):
                self.is_still = not self.pictures and decode.is_picture(container)
                self.rate, self._codec = decode.frame_rate(stream), stream.codec_context.name
                self.pixel_aspect = Fraction(str(stream.sample_aspect_ratio or 1))
                claimed = stream.frames or round((container.duration or 0) / av.time_base * self.rate)
                self.expected_length = claimed or None
                if not (self.pictures or self.is_still):
                    self._aspects = sample_sizes(self.path, container, stream)
        if self.is_still:
            self.pictures = [self.path] * (len(self._pages) or 1)
        self.length = len(self.pictures) or None
        if self.pictures:
            self.rate = decode.exact_rate(fps or _folder_fps(first_file.parent))
            self.expected_length = self.length
        first = next(read_pages(first_file, self._pages))[0] if self._pages else _first_frame(first_file)
        self.orientation, self._first_pts = Orientation.of(first), first.pts or 0
        self._aspects[first.width, first.height] = self.pixel_aspect
        stored, self.pixel_aspect = _canvas(self._aspects)
        self.size: Size = self.orientation.turn(stored)
        self._tick, self._has_warned = first.time_base or Fraction(1), False
        files = [str(file.absolute()) for file in (self.pictures if self.path.is_dir() else [])]
        record = {"filename": files or str(self.path.absolute())}
        self.footage = Footage(fps=float(self.rate), size=self.size, length=self.length, video_record=record)
        self._gain = 1
        if first.format.name.startswith("gray16"):
            some = np.linspace(1, len(self.pictures) or 1, 5).astype(np.int64)
            self._gain = _gain_for(frame.native for frame in self.pick(some.tolist()))

    @checked
    def frames(self, start: FrameNumber | None = None, end: FrameNumber | None = None) -> Generator[Frame, None, None]:
        """Frames `start` to `end` (from 1, both included), decoded a little ahead on another thread.

        Raises `InputError`, with the number of frames read, on reaching a cut or damaged part.
        """
        start = 1 if start is None else start
        check_stretch(start, end)
        batch = int(np.clip(_BATCH_PIXELS // (self.size[0] * self.size[1]), 1, 16))
        return read_ahead(self._read(start, end), batch=batch)

    def pick(self, numbers: Iterable[int], *, threaded: bool = True) -> Generator[Frame, None, None]:
        """Just these frames, in ascending order, by seeking where possible. Those past the end are left out.

        If not `threaded`, they are decoded on the calling thread alone. Several such readers, of runs that begin at key
        frames, share the cores better than one decoder's own threads do.
        """
        wanted = np.unique(np.fromiter(numbers, np.int64))
        wanted = wanted[wanted >= 1]
        if self.pictures:
            yield from self._picture_frames(wanted[wanted <= len(self.pictures)].tolist())
            return
        if self._index is not None:
            wanted = wanted[wanted <= len(self._index.pts)]
            for native in seek_frames(self.path, self._index, wanted - 1, threaded=threaded):
                yield self._frame(int(wanted[0]), native)
                wanted = wanted[1:]
        if len(wanted):
            left = set(wanted.tolist())
            yield from (frame for frame in islice(self._decode(), max(left)) if frame.number in left)

    def sample(self, count: int) -> Iterator[Frame]:
        """About `count` frames spread evenly over the whole recording, in order.

        A key frame, which costs one decode, stands in for any frame within half a step of it.
        """
        length = self.length or (len(self._index.pts) if self._index else self.scan().length or 1)
        count = max(1, min(count, length))
        places = ((np.arange(count) + 0.5) * length / count).astype(np.int64)
        if not self.pictures and self._index is not None:
            places = snap(places, self._index.keys, length // (2 * count))
        return self.pick((places + 1).tolist())

    def key_frames(self) -> list[int]:
        """The numbers of the frames that `pick` gets with a single decode each; just frame 1 if that is unknown."""
        if self.pictures:
            return list(range(1, len(self.pictures) + 1))
        return (self._index.keys + 1).tolist() if self._index else [1]

    def scan(self, end: int | None = None) -> Footage:
        """`footage` with the true length and times. Most files need no decoding for it; the others stop at `end`."""
        if self.pictures:
            self._learn(np.arange(len(self.pictures)) / float(self.rate), whole=True)
        elif self._index is not None:
            self._learn(self._seconds(self._index.pts), whole=True)
        elif self.footage.times is None or len(self.footage.times) != self.length:
            deque(self._read(1, end), maxlen=0)
        return self.footage

    def whole_frames(self, start: int | None = None, end: int | None = None) -> Generator[Frame, None, None]:
        """`frames`, for a copy that shrinks none. At a `LargerFrameError`, start the copy again from its `video`."""
        for frame in self.frames(start, end):
            if frame.is_shrunk and (larger := self.holding(frame)).size != self.size:
                raise LargerFrameError(larger)
            yield frame

    def points_to(self, frame: Frame) -> tuple[Floats, Floats]:
        """The (2,) scale and shift that take this video's coordinates to a frame of it at another size."""
        own = (frame.original or frame).on_canvas(self.size, float(self.pixel_aspect))
        (old_scale, old_shift), (scale, shift) = own.shown_to_frame(), frame.shown_to_frame()
        return scale / old_scale, shift - old_shift * scale / old_scale

    def holding(self, frame: Frame) -> "Video":
        """The same recording at a size that also holds this frame as it was recorded."""
        video, recorded = copy(self), frame.original or frame
        size = recorded.native.width, recorded.native.height
        video._aspects = {size: Fraction(recorded.pixel_aspect).limit_denominator(1000)} | self._aspects
        stored, video.pixel_aspect = _canvas(video._aspects)
        video.size = self.orientation.turn(stored)
        video.footage = replace(self.footage, size=video.size)
        return video

    def check_reaches(self, frame: int, what: str) -> None:
        """Refuse a table, such as "the tracks", whose last `frame` is past the end, if the end is known by now."""
        if self.length is not None and frame > self.length:
            raise InputError(
                f"{what} reach frame {frame}, but {self.path} has {self.length} frames: "
                "give the video that they were made from"
            )

    @cached_property
    def _index(self) -> Index | None:
        return read_index(self.path, self._first_pts)

    def _read(self, start: int, end: int | None) -> Generator[Frame, None, None]:
        if self.pictures:
            skipped = np.arange(min(start - 1, len(self.pictures))) / float(self.rate)
            frames = self._picture_frames(range(start, len(self.pictures) + 1))
        else:
            skipped, frames = np.empty(0), self._decode()
            if start > 1 and (index := self._index) is not None:
                key = int(index.keys[index.keys < start][-1])
                if next(seek_frames(self.path, index, np.array([key])), None):
                    skipped, frames = self._seconds(index.pts[:key]), self._decode(key + 1, int(index.pts[key]))
        times = array("d", skipped)
        with closing(frames):
            for frame in frames:
                times.append(frame.time)
                if frame.number >= start:
                    yield frame
                if frame.number == end:
                    break
        if len(times) < start:
            raise InputError(f"start is frame {start}, but {self.path} has only {len(times)} frames")
        self._learn(np.array(times), whole=len(times) != end)

    def _learn(self, times: np.ndarray, *, whole: bool) -> None:
        self.footage = replace(self.footage, length=len(times), times=times)
        if whole:
            self.length = len(times)

    def _decode(self, start: int = 1, first_pts: int | None = None) -> Generator[Frame, None, None]:
        read = start - 1
        try:
            for read, native in enumerate(decode.decode(self.path, first_pts=first_pts), start):
                yield self._frame(read, native)
        except decode.DamageError as damage:
            raise _damaged(self.path, damage, read) from damage

    def _frame(self, number: int, native: av.VideoFrame) -> Frame:
        aspect = self._aspects.get((native.width, native.height), self.pixel_aspect)
        frame = Frame(
            number, self._seconds(native.pts or 0), brightened(native, self._gain), self.orientation, float(aspect)
        )
        if self._codec in _TRANSPARENT_CODECS:
            frame = frame.without_transparency()
        frame = frame.on_canvas(self.size, float(self.pixel_aspect))
        self._has_warned = self._has_warned or warn_if_shrunk(frame, self.path)
        return frame

    def _seconds(self, pts: Any) -> Any:
        return (pts - self._first_pts) * self._tick.numerator / self._tick.denominator

    def _picture_frames(self, numbers: Sequence[int]) -> Generator[Frame, None, None]:
        if self.is_still and self._pages:
            pictures = read_pages(self.path, (self._pages[number - 1] for number in numbers))
        else:
            pictures = (_read_picture(self.pictures[number - 1], number - 1) for number in numbers)
        for number, (native, profile) in zip(numbers, pictures):
            native.pts, native.duration, native.time_base = number - 1, 1, 1 / self.rate
            time, aspect = (number - 1) / float(self.rate), float(self.pixel_aspect)
            frame = Frame(
                number, time, brightened(native, self._gain), Orientation.of(native), aspect, icc_profile=profile
            )
            if frame.size != self.size:
                name = f"page {number} of {self.path}" if self.is_still else self.pictures[number - 1]
                raise InputError(
                    f"{name} is {frame.size[0]} x {frame.size[1]} pixels, but the first is {self.size[0]} x "
                    f"{self.size[1]}: the pictures of a sequence must have one size, so give each one by itself"
                )
            # Many programs leave the fourth byte of a 32-bit BMP at zero, and viewers ignore it.
            yield frame if self._codec == "bmp" else frame.without_transparency()


def _canvas(aspects: dict[Size, Fraction]) -> tuple[Size, Fraction]:
    """The least stored size that holds each of these sizes without shrinking it, and its pixel aspect ratio."""
    if len(set(aspects.values())) == 1:
        return (max(width for width, _ in aspects), max(height for _, height in aspects)), max(aspects.values())
    square = (square_size(size, float(aspect)) for size, aspect in aspects.items())
    return _canvas(dict.fromkeys(square, Fraction(1)))


def _gain_for(pictures: Iterable[av.VideoFrame]) -> int:
    """The power of two that fills 16 bits. Scientific cameras store 10 to 14 unscaled, which would look black."""
    peak = max(np.percentile(picture.to_ndarray(format="gray16le"), 99.99) for picture in pictures)
    return 1 << 16 - max(int(peak).bit_length(), 8)


def _read_picture(path: Path, read: int) -> tuple[av.VideoFrame, bytes]:
    """A file that holds one picture, and its colour profile. `read` counts the frames before it, for errors."""
    if len(pages := list_pages(path)) > 1:
        raise InputError(f"{path} has {len(pages)} pages, so it is no single frame of a folder: give it by itself")
    if pages:
        return next(read_pages(path, pages))
    native = _first_frame(path, read)
    return native, bytes(native.side_data.get("ICC_PROFILE") or b"")


def _first_frame(path: Path, read: int = 0) -> av.VideoFrame:
    try:
        return next(decode.decode(path, threaded=False))
    except (decode.DamageError, StopIteration) as damage:
        raise _damaged(path, damage, read) from damage


def _damaged(path: Path, damage: Exception, read: int) -> InputError:
    return InputError(
        f"{path} is cut short or damaged ({str(damage) or 'it has no frames'}): {read} frames were read; "
        "use a complete copy, or re-encode what is left of it"
    )


def _folder_fps(folder: Path) -> float | None:
    from trackline.io.tables.dataset import Sequence  # loads Polars, which reading a video file does not need

    folder = folder.absolute()
    return Sequence(folder.parent if folder.name == "img1" else folder).footage.fps


def read_ahead(items: Generator[T, None, None], *, batch: int = 1) -> Generator[T, None, None]:
    """Run a generator on another thread, at most two batches ahead of its reader. Errors reach the reader."""
    with closing(items):
        pool = ThreadPoolExecutor(1, "trackline-read")
        try:
            pending = deque(pool.submit(list, islice(items, batch)) for _ in range(2))
            while ready := pending.popleft().result():
                pending.append(pool.submit(list, islice(items, batch)))
                yield from ready
        finally:
            pool.shutdown(cancel_futures=True)
