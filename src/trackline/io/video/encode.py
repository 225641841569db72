"""Encode frames into a video file, with the timing, geometry, colour and sound of their source."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType

from trackline.cpus import usable_cores
from trackline.errors import InputError
from trackline.io.video import Video
from trackline.io.video.decode import exact_rate, open_file, open_stream
from trackline.io.video.frame import COLOUR_TAGS, EXACT, Frame, Orientation, as_420, planes_of
from trackline.types import Image

log = logging.getLogger(__name__)

_MOVIE_CLOCK = Fraction(1, 600)  # the coarsest that lengths are commonly stated in
_MAX_THREADS = 8  # each holds several frames
_CLOCK = Fraction(1, 90_000)

# Without B-frames, each frame's duration is stored as given. `a53cc` would copy captions hidden in the pictures.
_H264 = {"preset": "superfast", "crf": "18", "bf": "0", "a53cc": "0", "x264-params": "mbtree=1:rc-lookahead=8"}
_HEVC = {"preset": "ultrafast", "crf": "18", "a53cc": "0"}

_PLAYS_IN_MP4 = ("aac", "ac3", "alac", "eac3", "flac", "mp3", "opus")
_PLAIN = ("pcm_s16le", "pcm_s24le", "pcm_s16be", "pcm_s24be", "pcm_f32le")
_COPIED = {
    "mp4": _PLAYS_IN_MP4,
    "mov": ("aac", "ac3", "alac", "eac3", "mp3", *_PLAIN),
    "matroska": (*_PLAYS_IN_MP4, *_PLAIN, "dts", "mp2", "vorbis"),
}
_PRIMING = 2112  # the most samples that encoders put before the sound starts, and decoders need
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)


class Encoder:
    """H.264, or HEVC for more than 8 bits, with the source's sound. The first frame settles the format."""

    def __init__(
        self, path: Path, format: str, source: Video | None, fps: float | None, sound: bool, cleanup: ExitStack
    ) -> None:
        self._path, self._format, self._source, self._cleanup = path, format, source, cleanup
        self._rate = source.rate if source else exact_rate(fps)
        self._file = source.path if source and not source.pictures else None
        self._wants_sound = sound
        self._sound: Sound | None = None
        self._stream: Any = None
        self._durations: deque[int] = deque()
        self._last_pts: int | None = None

    def add(self, frame: Frame, image: Image | None) -> None:
        """Encode a frame, or an upright BGR `image` in its place, and the sound up to its end."""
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
        end = (pts + self._durations[-1]) * tick
        picture.pts, picture.time_base, picture.pict_type = pts - round(self._shift / tick), tick, PictureType.NONE
        self._encode(picture)
        if self._sound:
            self._sound.copy(self._shift, end)

    def finish(self) -> None:
        """Flush the encoders and close the file."""
        whole = self._source is not None and self._last_number == self._source.length
        if whole and self._durations and (duration := self._stated_last_duration()):
            self._durations[-1] = duration
        self._encode(None)
        if self._sound:
            if whole:
                self._sound.copy(self._shift, None)
            self._sound.finish()
        self._container.close()

    def _start(self, frame: Frame, *, from_image: bool) -> None:
        model = as_420(frame.native)
        deep = model.format.components[0].bits > 8
        tick: Any = (self._source and frame.native.time_base) or _CLOCK
        options = {"movflags": "+faststart", "movie_timescale": str(tick.denominator)}
        self._container = av.open(
            f"file:{self._path.resolve()}", "w", self._format, options={} if self._format == "matroska" else options
        )
        self._cleanup.callback(self._abandon)
        self._stream = self._container.add_stream(
            "libx265" if deep else "libx264",
            self._rate,
            _hevc_options(frame.native) if deep else dict(_H264),
            width=model.width + model.width % 2,
            height=model.height + model.height % 2,
            pix_fmt=model.format.name,
            time_base=tick,
        )
        codec = self._stream.codec_context
        codec.thread_type, codec.thread_count = "FRAME", encoder_threads()
        for tag in COLOUR_TAGS:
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
        _warn_of_changes(frame, from_image=from_image)

    def _clock_shift(self, first: Frame, tick: Fraction) -> Fraction:
        """The time in the source, in seconds, that becomes time 0 in the output."""
        if self._source is None:
            return round(first.time / tick) * tick
        if self._file is None or first.number > 1:
            return (first.native.pts or 0) * tick
        with open_file(self._file) as container:
            if container.format.name.startswith(("mov", "matroska")):
                return Fraction(0)
            # A broadcast format's clock starts anywhere.
            return min(Fraction(container.start_time or 0, av.time_base), (first.native.pts or 0) * tick)

    def _stated_last_duration(self) -> int | None:
        """The last frame's duration in ticks, if an MP4 or QuickTime file states one that differs from the usual."""
        if self._file is None or self._last_pts is None:
            return None
        with open_stream(self._file) as (container, stream):
            duration = (stream.start_time or 0) + (stream.duration or 0) - self._last_pts
            stated = container.format.name.startswith("mov") and 0 < duration <= 4 * self._durations[-1]
        rounding = _MOVIE_CLOCK / self._stream.codec_context.time_base
        return duration if stated and abs(duration - self._durations[-1]) > rounding else None

    def _from_bgr(self, image: Image) -> av.VideoFrame:
        stored, codec = np.ascontiguousarray(self._orientation.stored(image)), self._stream.codec_context
        picture = av.VideoFrame.from_numpy_buffer(stored, "bgr24")
        for tag in COLOUR_TAGS:  # the conversion takes its matrix and range from these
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


def encoder_threads() -> int:
    """Half as many again as there are cores, as x264 would choose, up to a limit."""
    return min(usable_cores() * 3 // 2, _MAX_THREADS)


def _hevc_options(native: av.VideoFrame) -> dict[str, str]:
    """The x265 options, with the frame's HDR10 metadata (mastering display and light levels) if it has any."""
    settings = ["bframes=0", "log-level=none", "info=0", f"pools={min(usable_cores(), _MAX_THREADS)}"]
    if display := native.side_data.get("MASTERING_DISPLAY_METADATA"):
        # AVMasteringDisplayMetadata: x and y of red, green, blue and white, then least and most light, as fractions.
        top, bottom = np.frombuffer(bytes(display), np.int32)[:20].reshape(-1, 2).T
        values = np.round(top / np.maximum(bottom, 1) * ([50_000] * 8 + [10_000] * 2)).astype(np.int64)
        settings.append("master-display=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if light := native.side_data.get("CONTENT_LIGHT_LEVEL"):
        settings.append("max-cll={},{}".format(*np.frombuffer(bytes(light), np.uint32)))
    return _HEVC | {"x265-params": ":".join(settings)}


def _warn_of_changes(frame: Frame, *, from_image: bool) -> None:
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
    for tag in COLOUR_TAGS:
        setattr(padded, tag, getattr(picture, tag))
    for source, target in zip(planes_of(picture), planes_of(padded)):
        target[:] = np.pad(source, [(0, new - old) for new, old in zip(target.shape, source.shape)], "edge")
    return padded


class Sound:
    """Every sound track of `source`: copied bit for bit where the output's format plays it, else encoded as AAC."""

    def __init__(self, source: Path, output: OutputContainer) -> None:
        self._source, self._input, self._output = source, open_file(source), output
        self._copies: dict[int, Any] = {}
        self._encoders: dict[int, Any] = {}
        self._last_dts: dict[int, int] = {}
        for stream in self._input.streams.audio:
            if stream.codec_context is None or not stream.codec_context.sample_rate:
                log.warning("A sound track of %s is in an unknown format, and is left out.", source)
            elif stream.codec_context.codec.canonical_name in _COPIED[output.format.name]:
                self._copies[stream.index] = output.add_stream_from_template(stream)
            else:
                log.info("The sound is converted from %s to AAC.", stream.codec_context.codec.canonical_name)
                rate = stream.codec_context.sample_rate if stream.codec_context.sample_rate in _AAC_RATES else 48_000
                layout = {1: "mono", 6: "5.1"}.get(stream.codec_context.channels, "stereo")
                self._encoders[stream.index] = output.add_stream("aac", rate, layout=layout)
        kept = tuple(self._input.streams[index] for index in (*self._copies, *self._encoders))
        self._packets = self._input.demux(kept) if kept else iter(())
        self._waiting: av.Packet[Any] | None = None

    def copy(self, shift: Fraction, until: Fraction | None) -> None:
        """Write the sound up to `until` on the source's clock (None: all of it), moved `shift` seconds earlier."""
        while packet := self._waiting or self._next():
            assert packet.pts is not None and packet.time_base is not None
            start = packet.pts * packet.time_base
            self._waiting = packet if until is not None and start >= until else None
            if self._waiting:
                return
            if start >= shift if shift else _is_heard(packet):
                self._write(packet, shift)

    def finish(self) -> None:
        """Flush the encoders."""
        for encoder in self._encoders.values():
            self._mux(encoder.encode(None))

    def close(self) -> None:
        """Let go of the source."""
        self._input.close()

    def _next(self) -> av.Packet[Any] | None:
        return next((packet for packet in self._packets if packet.size and packet.pts is not None), None)

    def _write(self, packet: Any, shift: Fraction) -> None:
        index = packet.stream.index
        packet.pts = packet.dts = packet.pts - round(shift / packet.time_base)
        if index in self._copies:
            packet.stream = self._copies[index]
            self._mux([packet])
            return
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            raise InputError(f"the sound of {self._source} is damaged: leave the sound out, or repair it") from error
        for frame in frames:
            self._mux(self._encoders[index].encode(frame))

    def _mux(self, packets: Iterable[Any]) -> None:
        for packet in packets:
            index = packet.stream.index
            if index in self._last_dts and packet.dts <= self._last_dts[index]:  # muxers refuse a clock that stalls
                packet.pts = packet.dts = self._last_dts[index] + 1
            self._last_dts[index] = packet.dts
            self._output.mux(packet)


def _is_heard(packet: Any) -> bool:
    """False for sound that is still in a trimmed file, but that its edit list keeps from being played."""
    end = (packet.pts + (packet.duration or 0)) * packet.time_base
    if packet.pts < 0:
        return bool(end * packet.stream.codec_context.sample_rate > -_PRIMING)
    return not packet.is_discard
