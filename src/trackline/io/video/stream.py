"""Frames from a camera or a stream: never far behind, with their true times, across broken connections."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from trackline.errors import InputError, require
from trackline.io.kinds import public_name

require("av", "cv2")

import av  # noqa: E402

from trackline.io.video.connect import PLAYLISTS, READ_TIMEOUT, cannot_open, cause_of, connect  # noqa: E402
from trackline.io.video.decode import MAX_PIXELS, is_picture  # noqa: E402
from trackline.io.video.frame import Frame, Orientation, warn_if_shrunk  # noqa: E402

_FRESH = 0.05  # seconds that a frame may be overdue and still be delivered when the next one is due too
_STALE = 0.2  # seconds overdue, beyond which decoding skips to the last key frame that is due
_PLAYLIST_SLACK = 1.0  # seconds by which a playlist's frames are due later: they are seconds old on arrival anyway
_CATCH_UP = 0.9  # after a burst, other streams' frames fall due at this share of their spacing, to end the delay
_MAX_PACKETS = 2000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0  # seconds between attempts to reconnect
_CLOCK_JUMP = 20.0  # seconds by which timestamps may outrun arrival, as in a playlist's segments
_DRIFT = 1e-3  # the share by which a camera's clock may run slow
_TICK = 1e-4  # seconds: the least step, so that time always rises
_UNSTAMPED = ("mpjpeg", "mjpeg", "h264", "hevc", "jpeg_pipe")  # FFmpeg makes up 25 frames a second for these

_log = logging.getLogger(__name__)


class _Packet(NamedTuple):
    data: av.Packet[Any] | None
    """None drains the decoder at the end of a recording."""
    decoder: Any
    arrived: float
    due: float
    """When a player would show it. Frames that arrive together are due one after another; a recording's never are."""
    stamped: bool


class Stream:
    """A camera or stream. One thread only receives packets, so that none waits unseen in a socket.

    Frames are dropped only when the reader is slower than the stream. They are numbered as received, so dropped ones
    leave gaps. Times are seconds since the first frame and include any outage. A URL of a finished recording is read
    to its end, and loses no frame.
    """

    def __init__(self, source: str | int, stop: threading.Event | None = None) -> None:
        self.name, self._source, self._stop = public_name(source), str(source).strip(), stop or threading.Event()
        self.received = self.delivered = 0
        self.rate: float | None = None
        self._packets: deque[_Packet] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._skipped, self._recorded, self._finished = 0, False, False
        self._decoder: Any = None
        self._first_packet: object = None
        self._broken: str | None = "an unexpected error"
        self._clock = StreamClock()

    def frames(self) -> Generator[Frame, None, None]:
        """Connect, and yield frames until `stop` is set. All have the size of the first, by `Frame.on_canvas`."""
        try:
            self._dialled, container = time.monotonic(), connect(self._source)
        except (av.FFmpegError, OSError) as error:
            raise cannot_open(self._source, error) from None
        self._recorded = _is_recording(container)
        receiver = threading.Thread(target=self._receive, args=(container,), name="trackline-receive", daemon=True)
        receiver.start()
        try:
            canvas, has_warned = None, False
            for frame in self._decoded():
                canvas = canvas or (frame.size, frame.pixel_aspect)
                frame = frame.on_canvas(*canvas)
                has_warned = has_warned or warn_if_shrunk(frame, self.name)
                self.delivered += 1
                yield frame
        finally:
            self._closed.set()
            if receiver is not threading.current_thread():  # the garbage collector may close this from any thread
                receiver.join(_FRESH * 10)

    def _decoded(self) -> Iterator[Frame]:
        while not self._stop.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: self._packets, 0.1):
                    continue
                self._skip_stale()
                packet = self._packets.popleft()
                has_successor = bool(self._packets) and self._packets[0].due <= time.monotonic()
                self.received, self._skipped = self.received + self._skipped, 0
                self._changed.notify()
            for native in _decode(packet):
                self.received += 1
                seconds = self._clock.read(native.time if packet.stamped else None, packet.arrived, packet.decoder)
                if not has_successor or time.monotonic() - packet.due < _FRESH:
                    aspect = float(packet.decoder.sample_aspect_ratio or 1)
                    yield Frame(self.received, seconds, native, Orientation.of(native), aspect)
            if packet.data is None:
                if self._broken:
                    raise InputError(f"{self.name} broke off after {self.received} frames ({self._broken})")
                return

    def _skip_stale(self) -> None:
        """If the reader is far behind, drop the packets before the last key frame that is due, without decoding."""
        now, waiting = time.monotonic(), self._packets
        if now - waiting[0].due > _STALE:
            due = enumerate(takewhile(lambda packet: packet.due <= now, waiting))
            stale = max((place for place, packet in due if packet.data and packet.data.is_keyframe), default=0)
            self._skipped += stale
            for _ in range(stale):
                waiting.popleft()

    def _receive(self, container: Any) -> None:
        try:
            while container is not None:
                cause = self._pass_on(container)
                if self._recorded or self._finished or self._closed.is_set():
                    self._broken = cause
                    return
                _log.warning("Lost %s (%s). Reconnecting.", self.name, cause or "it ended")
                container = self._reconnect()
            self._broken = None
        finally:
            self._put(_Packet(None, self._decoder, time.monotonic(), math.inf, True))

    def _pass_on(self, container: Any) -> str | None:
        """Queue the packets of one connection. Returns what broke it, if anything did."""
        stamped, is_playlist = container.format.name not in _UNSTAMPED, container.format.name in PLAYLISTS
        pace, slack = (1.0, _PLAYLIST_SLACK) if is_playlist else (_CATCH_UP, 0.0)
        played, due = 0.0, math.inf if self._recorded else 0.0
        first = last = cause = None
        try:
            with container:
                stream = next(stream for stream in container.streams.video if stream.codec_context)
                decoder = stream.codec_context
                decoder.options = {"max_pixels": str(MAX_PIXELS)}
                decoder.thread_type = "SLICE"  # each frame thread would hold one frame back
                self.rate = self.rate or float(stream.guessed_rate or 0) or None
                for data in self._demux(container, stream):
                    if first is None and (first := (data.pts, bytes(data))) == self._first_packet:
                        self._finished = True
                        return None
                    stamp = float(data.dts * data.time_base) if stamped and data.dts is not None else None
                    step = stamp - last if stamp is not None and last is not None else 0.0
                    step, last, now = step if 0 < step < _CLOCK_JUMP else 0.0, stamp, time.monotonic()
                    played, due, self._decoder = played + step, max(now + slack, due + pace * step), decoder
                    self._put(_Packet(data, decoder, now, due, stamped))
        except (av.FFmpegError, OSError) as error:
            cause = cause_of(error)
        # A file of unstated size comes faster than it plays. If the next connection starts the same way, it is one.
        may_be_file = self._source.lower().startswith("http") and played > 2 * (time.monotonic() - self._dialled)
        self._first_packet = first if may_be_file else None
        return cause

    def _demux(self, container: Any, stream: Any) -> Iterator[Any]:
        """The stream's packets. It retries while a camera answers "try again", as those of macOS do between frames."""
        latest = time.monotonic()
        while not self._closed.is_set():
            try:
                for data in takewhile(lambda _: not self._closed.is_set(), container.demux(stream)):
                    if data.size:
                        yield data
                        latest = time.monotonic()
                return
            except av.BlockingIOError:
                if time.monotonic() - latest > READ_TIMEOUT:
                    raise
                time.sleep(0.002)

    def _put(self, packet: _Packet) -> None:
        with self._changed:
            waiting, most = self._packets, 16 if self._recorded else _MAX_PACKETS
            while len(waiting) > most and not self._closed.is_set():
                if waiting[0].due < time.monotonic() - _STALE and packet.data is not None:  # the reader has stalled
                    self._skipped += len(waiting)
                    waiting.clear()
                else:
                    self._changed.wait(0.1)
            waiting.append(packet)
            self._changed.notify()

    def _reconnect(self) -> Any:
        """The next connection; None if the stream has been closed, or has ended and become a recording."""
        pause = _FIRST_PAUSE
        while not self._closed.wait(pause):
            try:
                self._dialled, container = time.monotonic(), connect(self._source, again=True)
            except (av.FFmpegError, OSError):
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            if _is_recording(container):
                container.close()
                break
            _log.info("Connected to %s again.", self.name)
            return container
        return None


def _is_recording(container: Any) -> bool:
    """Whether an address holds a finished file. A single picture is a camera's snapshot, to be fetched again."""
    if container.format.name in ("rtsp", *PLAYLISTS):
        return bool(container.duration)
    size = container.size or 0
    is_made_up = size in (2**31 - 1, 2**32 - 1) or size >= 2**40  # some cameras state the largest size they can
    return size > 0 and not (is_made_up or container.format.name == "mpjpeg" or is_picture(container))


class StreamClock:
    """Times frames by the sender's timestamps, which have no network jitter, and by arrival where those break."""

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
        # The frame with the least delay gives the best estimate of when the stream began.
        self._origin = min(self._origin + _DRIFT * waited, arrived - self._seconds)
        self._stamp, self._arrived, self._connection = stamp, arrived, connection
        return self._seconds


def _decode(packet: _Packet) -> list[av.VideoFrame]:
    try:
        return packet.decoder.decode(packet.data)  # type: ignore[no-any-return]
    except av.FFmpegError:  # a lost packet, or a start between key frames: the next key frame mends it
        return []
