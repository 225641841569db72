"""Write a video that differs from its source only in the pixels that were changed.

Sound, timestamps, rotation, pixel aspect, bit depth, range and colour tags are carried over. Nothing else is: the
output is built from nothing, so no tag, data stream, subtitle or cover picture can survive.
"""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from trackline.core.arrays import Image
from trackline.errors import InputError
from trackline.io.output import PathLike, atomic, check_output
from trackline.io.video import Video
from trackline.io.video_decode import open_file
from trackline.io.video_folder import PICTURE_SUFFIXES
from trackline.io.video_frame import EXACT, Frame, Orientation, as_420, planes_of
from trackline.io.video_sound import Sound
from trackline.tables import DEFAULT_FPS

log = logging.getLogger(__name__)

_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
_CLOCK = Fraction(1, 90_000)
_QUEUED_FRAMES = 3

# Without B-frames, each frame's duration is stored as given. `a53cc` would copy captions hidden in the pictures.
_H264 = {"preset": "veryfast", "crf": "18", "bf": "0", "a53cc": "0"}
_HEVC = {"preset": "ultrafast", "crf": "18", "a53cc": "0", "x265-params": "bframes=0:log-level=none:info=0"}


def check_video_output(path: PathLike, source: Video | None = None, *, overwrite: bool = True) -> None:
    """Refuse an output that `write_video` would refuse. Call it before any long work."""
    still = source is not None and source.is_still
    suffixes = [suffix for suffix in PICTURE_SUFFIXES if suffix != ".pgm"] if still else list(_FORMATS)
    check_output(path, [source.path, *source.pictures] if source else [], overwrite=overwrite)
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path} cannot hold a {'picture' if still else 'video'}: end it in {', '.join(suffixes)}")


@contextmanager
def write_video(
    path: PathLike, source: Video | None = None, *, fps: float | None = None, sound: bool = True, overwrite: bool = True
) -> Iterator["Writer"]:
    """Yield a `Writer`. The file appears when the block ends well, and never otherwise.

    Parameters
    ----------
    source
        The recording that the frames come from; a still gives a still. None for a camera or made-up frames.
    fps
        The nominal frame rate when there is no `source`.
    sound
        Whether to keep the source's sound.
    """
    check_video_output(path, source, overwrite=overwrite)
    with atomic(path) as temporary, ExitStack() as cleanup:
        if source is not None and source.is_still:
            sink: _Still | _Movie = _Still(temporary, Path(path).suffix)
        else:
            sink = _Movie(temporary, _FORMATS[Path(path).suffix.lower()], source, fps, sound, cleanup)
        with ThreadPoolExecutor(1, "trackline-write") as pool:  # innermost: it must stop before anything is closed
            writer = Writer(Path(path), sink, pool)
            yield writer
            writer._finish()


class Writer:
    """Takes frames in order, and encodes them on another thread."""

    def __init__(self, path: Path, sink: "_Still | _Movie", pool: ThreadPoolExecutor) -> None:
        self._path, self._sink, self._pool = path, sink, pool
        self._pending: deque[Future[None]] = deque()
        self._healthy = True
        self.count = 0
        """The frames taken so far."""

    def write(self, frame: Frame, image: Image | None = None) -> None:
        """Write `frame` with whatever was painted on its `planes`, or the upright BGR `image` in its place.

        Both belong to the writer afterwards: do not change or reuse them.
        """
        if image is not None and image.shape != (*frame.size[::-1], 3):
            raise ValueError(f"image has shape {image.shape}, but the frame needs {(*frame.size[::-1], 3)}")
        self._pending.append(self._pool.submit(self._add, frame, image))
        self.count += 1
        self._wait(_QUEUED_FRAMES)

    def _add(self, frame: Frame, image: Image | None) -> None:
        if self._healthy:  # FFmpeg's state after an error is not safe to use
            self._healthy = False
            self._sink.add(frame, image)
            self._healthy = True

    def _finish(self) -> None:
        if not self.count:
            raise InputError(f"there are no frames to write to {self._path}")
        self._wait(0)
        self._pending.append(self._pool.submit(self._sink.finish))
        self._wait(0)

    def _wait(self, queued: int) -> None:
        try:
            while len(self._pending) > queued:
                self._pending.popleft().result()
        except (av.FFmpegError, OSError) as error:
            raise OSError(f"writing {self._path} failed after {self.count} frames: {error.strerror}") from error


class _Still:
    """One upright picture, with no metadata."""

    def __init__(self, path: Path, suffix: str) -> None:
        self._path, self._suffix = path, suffix

    def add(self, frame: Frame, image: Image | None) -> None:
        if frame.native.format.components[0].bits > 8:
            log.warning("The picture is written with 8 bits a channel; its source has more.")
        encoded, self._bytes = cv2.imencode(self._suffix, frame.bgr() if image is None else image)
        if not encoded:
            raise InputError(f"the picture is too large for {self._suffix}: write it as .png")

    def finish(self) -> None:
        self._path.write_bytes(self._bytes.tobytes())


class _Movie:
    """H.264, or HEVC for more than 8 bits, with the source's sound. The first frame settles the format."""

    def __init__(
        self, path: Path, format: str, source: Video | None, fps: float | None, sound: bool, cleanup: ExitStack
    ) -> None:
        self._path, self._format, self._source, self._cleanup = path, format, source, cleanup
        self._rate = source.rate if source else Fraction(fps or DEFAULT_FPS).limit_denominator(1001)
        self._file = source.path if source and not source.pictures else None
        self._wants_sound = sound
        self._sound: Sound | None = None
        self._stream: Any = None
        self._durations: deque[int] = deque()
        self._last_pts: int | None = None

    def add(self, frame: Frame, image: Image | None) -> None:
        if self._stream is None:
            self._start(frame, from_image=image is not None)
        if image is None and frame.orientation != self._orientation:
            image = frame.bgr()
        picture = as_420(frame.native) if image is None else self._from_bgr(image)
        if picture.width % 2 or picture.height % 2:
            picture = _padded(picture)
        tick = self._stream.codec_context.time_base
        pts = frame.native.pts if self._source and frame.native.pts is not None else round(frame.time / tick)
        duration = frame.native.duration if self._source else 0
        if self._last_pts is not None:
            pts = max(pts, self._last_pts + 1)
        self._last_pts, self._last_number = pts, frame.number
        self._durations.append(duration or max(1, round(1 / (self._rate * tick))))
        self._end = (pts + self._durations[-1]) * tick
        picture.pts, picture.time_base, picture.pict_type = pts - round(self._shift / tick), tick, PictureType.NONE
        self._encode(picture)
        if self._sound:
            self._sound.copy(self._shift, self._end)

    def finish(self) -> None:
        self._encode(None)
        if self._sound and self._source:
            if self._last_number == self._source.length:
                self._sound.copy(self._shift, None)
            self._sound.finish()
        self._container.close()

    def _start(self, frame: Frame, *, from_image: bool) -> None:
        model = as_420(frame.native)
        deep = model.format.components[0].bits > 8
        tick = (self._source and frame.native.time_base) or _CLOCK
        options = {"movflags": "+faststart", "movie_timescale": str(tick.denominator)}
        self._container = av.open(
            f"file:{self._path.resolve()}", "w", self._format, options={} if self._format == "matroska" else options
        )
        self._cleanup.callback(self._abandon)
        self._stream = self._container.add_stream(
            "libx265" if deep else "libx264",
            self._rate,
            dict(_HEVC if deep else _H264),
            width=model.width + model.width % 2,
            height=model.height + model.height % 2,
            pix_fmt=model.format.name,
            time_base=tick,
        )
        codec = self._stream.codec_context
        codec.thread_type = "FRAME"
        for tag in _COLOUR_TAGS:
            setattr(codec, tag, getattr(model, tag))
        if deep and self._format != "matroska":
            codec.codec_tag = "hvc1"  # Apple's players refuse the default
        if self._source and self._source.pixel_aspect != 1:
            codec.sample_aspect_ratio = self._source.pixel_aspect
        self._orientation = frame.orientation
        if frame.orientation != Orientation():
            self._stream.set_display_matrix(frame.orientation.matrix)
        self._shift = self._clock_shift(frame, tick)
        if self._file and self._wants_sound:
            self._sound = Sound(self._file, self._container)
            self._cleanup.callback(self._sound.close)
        _announce(frame, from_image=from_image)

    def _clock_shift(self, first: Frame, tick: Fraction) -> Fraction:
        """The moment of the source's clock at which the output begins."""
        if self._source is None:
            return round(first.time / tick) * tick
        if self._file is None or first.number > 1:
            return (first.native.pts or 0) * tick
        with open_file(self._file) as container:
            if container.format.name.startswith(("mov", "matroska")):
                return Fraction(0)
            # A broadcast format's clock starts anywhere.
            return min(Fraction(container.start_time or 0, av.time_base), (first.native.pts or 0) * tick)

    def _from_bgr(self, image: Image) -> av.VideoFrame:
        stored, codec = np.ascontiguousarray(self._orientation.stored(image)), self._stream.codec_context
        picture = av.VideoFrame.from_numpy_buffer(stored, "bgr24")
        for tag in _COLOUR_TAGS:  # the conversion takes its matrix and range from these
            setattr(picture, tag, getattr(codec, tag))
        return picture.reformat(format=codec.pix_fmt, interpolation=EXACT, threads=1)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.popleft()
            self._container.mux(packet)

    def _abandon(self) -> None:
        try:
            self._container.close()
        except av.FFmpegError:
            log.debug("The unfinished output could not be closed.", exc_info=True)


def _announce(frame: Frame, *, from_image: bool) -> None:
    width, height = frame.size
    if width % 2 or height % 2:
        log.warning(
            "Players need even sides: the %d x %d picture is padded to %d x %d by repeating its edge.",
            *(width, height, width + width % 2, height + height % 2),
        )
    format = frame.native.format
    bits, kept_bits = format.components[0].bits, 8 if from_image else 10
    if bits > kept_bits:
        log.warning("The source has %d bits a channel; the output keeps %d bits of that detail.", bits, kept_bits)
    if format.name.startswith("yuv") and "420" not in format.name:
        log.info("Colour is converted from %s to 4:2:0, which common players need.", format.name)


def _padded(picture: av.VideoFrame) -> av.VideoFrame:
    padded = av.VideoFrame(picture.width + picture.width % 2, picture.height + picture.height % 2, picture.format.name)
    for tag in _COLOUR_TAGS:
        setattr(padded, tag, getattr(picture, tag))
    for source, target in zip(planes_of(picture), planes_of(padded)):
        target[:] = np.pad(source, [(0, new - old) for new, old in zip(target.shape, source.shape)], "edge")
    return padded
