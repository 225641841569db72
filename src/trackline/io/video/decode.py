"""Decode one file with FFmpeg, in order and with rising timestamps."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from trackline.cpus import usable_cores
from trackline.errors import InputError
from trackline.io.video.damage import HoleFinder, is_cut_short
from trackline.tables import DEFAULT_FPS

ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
"""Keywords that let `av.open` take a file whose tags are not UTF-8. PyAV 19 needs none, and refuses this one."""

MAX_PIXELS = 1 << 27
"""The largest picture that is read: 134 million pixels, four times 8K video."""

_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")
_THREADED_PIXELS = 200_000
_THREADED_BIT_RATE = 3_000_000  # a small picture with much grain is slow to decode too
PIXEL_LIMIT: dict[str, Any] = {"max_pixels": str(MAX_PIXELS)}


class DamageError(Exception):
    """Decoding cannot go on. The reader, which has counted the frames, turns this into an `InputError`."""


def too_large(path: Path) -> InputError:
    """The error for a picture past `MAX_PIXELS`."""
    return InputError(
        f"{path} is damaged, or its pictures are over the limit of {MAX_PIXELS // 10**6} million pixels: "
        "0 frames were read; check the file, or scale it down"
    )


def open_file(path: Path) -> InputContainer:
    """Open a local file, whatever its name: FFmpeg would read ``a:b`` as a protocol and ``%d`` as a pattern."""
    try:
        options = {"pattern_type": "none", **PIXEL_LIMIT}
        return cast(InputContainer, av.open(f"file:{path.resolve()}", options=options, **ANY_TAGS))
    except av.FFmpegError as error:
        cause = "it is cut short" if not isinstance(error, OSError) and is_cut_short(path) else error.strerror
        raise InputError(f"{path} cannot be read as a video or picture ({cause}): 0 frames were read") from error


@contextmanager
def open_stream(path: Path, *, threaded: bool = False) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The file and its main picture stream, ready to decode. Cover pictures never count."""
    with open_file(path) as container:
        streams = [
            stream
            for stream in container.streams.video
            if stream.codec_context is not None
            and stream.codec_context.name not in _TEXT_CODECS
            and not stream.disposition & Disposition.attached_pic
        ]
        if not streams and is_cut_short(path):
            raise InputError(f"{path} is cut short: 0 frames were read; use a complete copy")
        if not streams:
            raise InputError(f"{path} holds no video that can be decoded: give a video, a picture or an image folder")
        stream = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        pixels = stream.codec_context.width * stream.codec_context.height
        if not 0 < pixels <= MAX_PIXELS:
            raise too_large(path)
        # JPEG's decoder fills the rest of a cut picture with grey unless told to stop.
        strict = is_picture(container) and stream.codec_context.name == "mjpeg"
        stream.codec_context.options = {**PIXEL_LIMIT, **({"err_detect": "explode"} if strict else {})}
        stream.codec_context.thread_type = "AUTO"
        heavy = pixels > _THREADED_PIXELS or (stream.codec_context.bit_rate or 0) > _THREADED_BIT_RATE
        cores = usable_cores() if threaded and heavy else 1
        stream.codec_context.thread_count = min(cores + (cores > 1), 4)  # a frame's thread often waits for another's
        yield container, stream


def is_picture(container: InputContainer) -> bool:
    """Whether the file is in a format for still pictures."""
    if container.name.lower().endswith((".mjpeg", ".mjpg")):
        return False
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def frame_rate(stream: av.VideoStream) -> Fraction:
    """The mean frame rate where the file states it, else FFmpeg's guess."""
    rates = (stream.average_rate, stream.guessed_rate)
    # AVI counts the empty slots of skipped frames, and raw streams claim 25 frames a second whatever they hold.
    if stream.container.format.name in ("avi", "h264", "hevc"):
        rates = rates[::-1]
    return next((Fraction(rate.numerator, rate.denominator) for rate in rates if rate), Fraction(DEFAULT_FPS))


def exact_rate(fps: float | None) -> Fraction:
    """A frame rate as the fraction it stands for: 30000/1001, or 1/3600. None is 30."""
    if fps is not None and not 1e-6 <= fps <= 1e6:
        raise InputError(f"fps must be from a millionth to a million frames a second, not {fps}")
    rate = Fraction(fps or DEFAULT_FPS)
    return rate.limit_denominator(1001) if rate >= 1 else 1 / (1 / rate).limit_denominator(1001)


def decode(path: Path, *, threaded: bool = True, first_pts: int | None = None) -> Iterator[av.VideoFrame]:
    """Every frame in order (from `first_pts`, a key frame's timestamp), each with a timestamp and a duration."""
    with open_stream(path, threaded=threaded) as (container, stream):
        time_base = stream.time_base or Fraction(1, 90_000)
        step, second = max(1, round(1 / (frame_rate(stream) * time_base))), round(1 / time_base)
        packets = container.demux(stream) if first_pts is None else packets_from(container, stream, first_pts)
        last, shift, reordered_avi = None, 0, is_reordered_avi(stream)
        for native in _intact_frames(container, intact_packets(path, stream, packets)):
            stamp = native.dts if reordered_avi else native.best_effort_timestamp
            if first_pts is not None and stamp is not None and stamp < first_pts:
                continue
            if last is None:
                last = stamp or 0
            elif stamp is None:
                last += step
            else:
                if stamp + shift < last - second:  # recordings were joined, and the clock starts again
                    shift = last + step - stamp
                last = stamp + shift if stamp + shift > last else last + max(1, step // 2)
            native.pts, native.time_base, native.duration = last, time_base, native.duration or step
            yield native
    if is_cut_short(path):
        raise DamageError("the file ends early")


def is_reordered_avi(stream: av.VideoStream) -> bool:
    """Whether this is an AVI file with B-frames. AVI stores no display times, so FFmpeg has to guess theirs."""
    return stream.container.format.name == "avi" and bool(stream.codec_context.has_b_frames)


def packets_from(container: InputContainer, stream: av.VideoStream, key_pts: int) -> Iterator[Any]:
    """The packets from the key frame with this timestamp on."""
    codec = stream.codec_context
    if codec.name == "h264" and "444" in (codec.pix_fmt or "") and not codec.is_open:
        # Old versions of x264 wrote 4:4:4 wrongly. The decoder allows for that once the first frame has named one.
        stream.decode(next(container.demux(stream)))
        stream.decode(None)
    if container.format.name != "mpegts":
        container.seek(key_pts, stream=stream)
        return container.demux(stream)
    container.seek(key_pts - 90_000, stream=stream)  # it lands on any packet, by decoding time: so, a second early
    return dropwhile(lambda packet: packet.pts != key_pts, container.demux(stream))


def _intact_frames(container: InputContainer, packets: Iterable[Any]) -> Iterator[av.VideoFrame]:
    started = False
    try:
        for packet in packets:
            started = started or packet.is_keyframe
            # A transport stream also flags the harmless seam between two recordings.
            if started and packet.is_corrupt and container.format.name != "mpegts":
                raise DamageError("a frame is incomplete")
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if started:
                    raise
                continue  # a recording may begin between two key frames
            for native in frames:
                assert isinstance(native, av.VideoFrame)
                if native.is_corrupt:
                    raise DamageError("a frame cannot be decoded")
                yield native
    except av.FFmpegError as error:
        raise DamageError(error.strerror) from error


def intact_packets(path: Path, stream: av.VideoStream, packets: Iterable[Any]) -> Iterator[Any]:
    """The stream's packets. Raises `DamageError` at a hole in the file, after the packet that drains the decoder."""
    format = stream.container.format.name
    with path.open("rb") as file:
        holes: HoleFinder | None = HoleFinder(file, format)
        for packet in packets:
            if holes and holes.has_hole_before((packet.pos or 0) if packet.size else math.inf):
                if format == "avi" and _has_all_frames(path):
                    holes = None  # some cameras pad their AVI files in ways that the format does not allow
                else:
                    drain: Any = av.Packet()
                    drain.stream = stream
                    yield drain
                    raise DamageError("a part of it is blank or garbled")
            yield packet


def _has_all_frames(path: Path) -> bool:
    with open_stream(path) as (container, stream):
        return max((packet.dts or 0 for packet in container.demux(stream)), default=0) + 1 >= stream.frames
