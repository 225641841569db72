"""Carry a file's sound into the video being written, in step with the pictures."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from trackline.errors import InputError
from trackline.io.video.decode import open_file

log = logging.getLogger(__name__)

_PLAYS_IN_MP4 = ("aac", "ac3", "alac", "eac3", "flac", "mp3", "opus")
_PLAIN = ("pcm_s16le", "pcm_s24le", "pcm_s16be", "pcm_s24be", "pcm_f32le")
_COPIED = {
    "mp4": _PLAYS_IN_MP4,
    "mov": ("aac", "ac3", "alac", "eac3", "mp3", *_PLAIN),
    "matroska": (*_PLAYS_IN_MP4, *_PLAIN, "dts", "mp2", "vorbis"),
}
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)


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
        kept = [self._input.streams[index] for index in (*self._copies, *self._encoders)]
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
            if not shift or start >= shift:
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
