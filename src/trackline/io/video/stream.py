"""Frames from a camera or a stream: always the newest, with their true times, across broken connections."""

from __future__ import annotations

import logging
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from trackline.errors import InputError, require
from trackline.io.kinds import public_name

require("av", "cv2")

import av  # noqa: E402

from trackline.io.video import Frame, Orientation  # noqa: E402
from trackline.io.video.decode import ANY_TAGS, MAX_PIXELS  # noqa: E402

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp", "srt")

_FRESH = 0.05  # seconds that a frame may wait and still be worked on when a newer one is there
_STALE = 0.2  # seconds of waiting packets, beyond which decoding skips to the next key frame
_MAX_PACKETS = 2000
_OPEN_TIMEOUT, _READ_TIMEOUT = 10.0, 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_CLOCK_JUMP = 20.0  # seconds by which stamps may outrun arrival, as in a playlist's segments
_DRIFT = 1e-3  # by which a camera's clock may run slow
_TICK = 1e-4  # seconds: the least step, so that time always rises
_UNSTAMPED = ("mpjpeg", "mjpeg", "h264", "hevc", "jpeg_pipe")  # FFmpeg makes up 25 frames a second for these
_SIZELESS = ("rtsp", "hls", "dash")
_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "rtsp_flags": "prefer_tcp"}

_log = logging.getLogger(__name__)


class _Packet(NamedTuple):
    data: av.Packet[Any] | None
    """None drains the decoder at the end of a recording."""
    decoder: Any
    arrived: float
    stamped: bool


class Stream:
    """A camera or stream. One thread only receives packets, so that none waits unseen in a socket.

    Frames are numbered as received, so dropped ones leave gaps. Times are seconds since the first frame and include
    any outage. A URL of a finished recording is read to its end, and loses no frame.
    """

    def __init__(self, source: str | int, stop: threading.Event | None = None) -> None:
        self.name, self._source, self._stop = public_name(source), str(source).strip(), stop or threading.Event()
        self.received = self.delivered = 0
        self.rate: float | None = None
        self._packets: deque[_Packet] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._skipped, self._recorded = 0, False
        self._decoder: Any = None
        self._broken: str | None = "an unexpected error"
        self._clock = StreamClock()

    def frames(self) -> Generator[Frame, None, None]:
        """Connect, and yield frames until `stop` is set."""
        try:
            container = self._open()
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot open {self.name} ({_cause(error)}): check that it is on and reachable") from None
        # Fragmented MP4 claims its first fragment's duration even when it is live, but then it has no size.
        self._recorded = bool(container.duration) and ((container.size or 0) > 0 or container.format.name in _SIZELESS)
        receiver = threading.Thread(target=self._receive, args=(container,), name="trackline-receive", daemon=True)
        receiver.start()
        try:
            yield from self._decoded()
        finally:
            self._closed.set()
            receiver.join(_FRESH * 10)

    def _decoded(self) -> Iterator[Frame]:
        size = None
        while not self._stop.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: self._packets, 0.1):
                    continue
                packet, newest = self._packets.popleft(), not self._packets
                self.received, self._skipped = self.received + self._skipped, 0
                self._changed.notify()
            for native in _decode(packet):
                self.received += 1
                seconds = self._clock.read(native.time if packet.stamped else None, packet.arrived, packet.decoder)
                if self._recorded or newest or time.monotonic() - packet.arrived < _FRESH:
                    size = size or (native.width, native.height)
                    self.delivered += 1
                    yield Frame(self.received, seconds, native.reformat(*size), Orientation.of(native))
            if packet.data is None:
                if self._broken:
                    raise InputError(f"{self.name} broke off after {self.received} frames ({self._broken})")
                return

    def _open(self) -> Any:
        address, format, options = _device(self._source) or (self._source, None, _OPTIONS)
        if format is None and address.partition(":")[0].lower() not in SCHEMES:
            raise InputError(f"{self.name} is not a kind of stream that is read: use {', '.join(SCHEMES)}")
        timeout = (_OPEN_TIMEOUT, _READ_TIMEOUT)
        container = av.open(address, format=format, options=options, timeout=timeout, **ANY_TAGS)
        if not any(stream.codec_context for stream in container.streams.video):
            container.close()
            raise OSError(0, "it sends no video")
        return container

    def _receive(self, container: Any) -> None:
        try:
            while container is not None:
                cause = self._pass_on(container)
                if self._recorded or self._closed.is_set():
                    self._broken = cause
                    return
                _log.warning("Lost %s (%s). Reconnecting.", self.name, cause or "it ended")
                container = self._reconnect()
        finally:
            self._put(_Packet(None, self._decoder, time.monotonic(), True))

    def _pass_on(self, container: Any) -> str | None:
        """Queue the packets of one connection. Returns what broke it, if anything did."""
        try:
            with container:
                stream = next(stream for stream in container.streams.video if stream.codec_context)
                decoder = self._decoder = stream.codec_context
                decoder.options = {"max_pixels": str(MAX_PIXELS)}
                decoder.thread_type = "SLICE"  # each frame thread would hold one frame back
                self.rate = self.rate or float(stream.guessed_rate or 0) or None
                for data in container.demux(stream):
                    if self._closed.is_set():
                        break
                    if data.size:
                        self._put(_Packet(data, decoder, time.monotonic(), container.format.name not in _UNSTAMPED))
        except (av.FFmpegError, OSError) as error:
            return _cause(error)
        return None

    def _put(self, packet: _Packet) -> None:
        with self._changed:
            waiting = self._packets
            while self._recorded and len(waiting) > 16 and not self._closed.is_set():
                self._changed.wait(0.1)
            if waiting and not self._recorded:
                restarts = packet.data is not None and packet.data.is_keyframe
                if (restarts and packet.arrived - waiting[0].arrived > _STALE) or len(waiting) > _MAX_PACKETS:
                    self._skipped += len(waiting)
                    waiting.clear()
            waiting.append(packet)
            self._changed.notify()

    def _reconnect(self) -> Any:
        pause = _FIRST_PAUSE
        while not self._closed.wait(pause):
            try:
                container = self._open()
            except (av.FFmpegError, OSError):
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                _log.info("Connected to %s again.", self.name)
                return container
        return None


class StreamClock:
    """Follows the sender's stamps, which are free of the network's jitter, and bridges their breaks by arrival."""

    def __init__(self) -> None:
        self._seconds, self._origin, self._arrived = -_TICK, math.inf, 0.0
        self._stamp: float | None = None
        self._connection: object = None

    def read(self, stamp: float | None, arrived: float, connection: object) -> float:
        """Seconds since the first frame. Stamps compare only within one connection."""
        seconds, waited = arrived - self._origin, arrived - self._arrived
        if stamp is not None and self._stamp is not None and connection is self._connection:
            step = stamp - self._stamp
            seconds = self._seconds + step if 0 < step < waited + _CLOCK_JUMP else seconds
        self._seconds = max(seconds, self._seconds + _TICK)
        # The promptest frame says when the stream began: one that a stall held up says nothing.
        self._origin = min(self._origin + _DRIFT * waited, arrived - self._seconds)
        self._stamp, self._arrived, self._connection = stamp, arrived, connection
        return self._seconds


def _decode(packet: _Packet) -> list[av.VideoFrame]:
    try:
        return packet.decoder.decode(packet.data)  # type: ignore[no-any-return]
    except av.FFmpegError:  # a lost packet, or a start between key frames: the next key frame mends it
        return []


def _device(source: str) -> tuple[str, str, dict[str, str]] | None:
    """FFmpeg's name, driver and options for a local camera."""
    if source.startswith("/dev/"):
        return source, "v4l2", {}
    if not source.isdecimal():
        return None
    if sys.platform == "darwin":
        return f"{source}:none", "avfoundation", {"framerate": "30"}
    return (source, "vfwcap", {}) if sys.platform == "win32" else (f"/dev/video{int(source)}", "v4l2", {})


def _cause(error: Any) -> str:
    """The error without the address, which FFmpeg's own message includes."""
    return "no answer" if isinstance(error, av.ExitError) else str(error.strerror)
