"""Random access to a video file: its index of frames, chosen frames, and a sample of its picture sizes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from trackline.io.video.damage import is_cut_short
from trackline.io.video.decode import (
    ANY_TAGS,
    MAX_PIXELS,
    PIXEL_LIMIT,
    DamageError,
    decode,
    intact_packets,
    is_reordered_avi,
    open_stream,
    packets_from,
)
from trackline.types import Ints, Size

_BYTE_STREAMS = ("mpegts", "mpeg", "h264", "hevc")  # readable from any byte, though their clocks may start again
_PROBES = (0.15, 0.3, 0.5, 0.7, 0.85, 0.97)


@dataclass(frozen=True)
class Index:
    """Every frame's timestamp, learnt without decoding."""

    pts: Ints
    keys: Ints
    """The key frames' places in `pts`."""


def read_index(path: Path, first_pts: int) -> Index | None:
    """The file's index, or None where its packets cannot be trusted to be its frames, one for one."""
    with open_stream(path) as (container, stream):
        format = container.format.name
        if not format.startswith(("mov", "matroska", "avi", "mpegts")) or is_reordered_avi(stream):
            return None
        pts, keys = [], []
        try:
            for packet in intact_packets(path, stream, container.demux(stream)):
                if packet.is_corrupt and format != "mpegts":
                    return None
                if packet.size and not packet.is_discard:
                    pts.append(packet.pts)
                    if packet.is_keyframe:
                        keys.append(packet.pts)
        except (av.FFmpegError, DamageError):
            return None
    if not pts or None in pts or is_cut_short(path):
        return None
    ordered = np.unique(np.array(pts, np.int64))
    if len(ordered) < len(pts) or ordered[0] != first_pts:
        return None
    if format == "mpegts" and not _is_one_frame_each(path, ordered):
        return None
    return Index(ordered, np.union1d([0], np.searchsorted(ordered, np.array(keys, np.int64))))


def _is_one_frame_each(path: Path, pts: Ints) -> bool:
    """Whether a transport stream's packets are its frames, one for one. Lost packets or single fields break that."""
    steps = np.diff(pts)
    if len(steps) and np.ptp(steps) > steps.min() // 8:
        return False
    try:
        return bool([native.pts for native in islice(decode(path, threaded=False), 3)] == pts[:3].tolist())
    except DamageError:
        return False


def seek_frames(path: Path, index: Index, places: Ints, *, threaded: bool = True) -> Iterator[av.VideoFrame]:
    """The frames at ascending `places` of the index. Stops early if the file does not seek as its index says."""
    groups, firsts = np.unique(np.searchsorted(index.keys, places, "right") - 1, return_index=True)
    with open_stream(path, threaded=threaded and not np.isin(places, index.keys).all()) as (container, stream):
        try:
            for group, part in zip(groups, np.split(places, firsts[1:])):
                packets = packets_from(container, stream, int(index.pts[index.keys[group]]))
                wanted = index.pts[part].tolist()
                for native in _decode_only(packets, stream, set(wanted)):
                    if native.pts != wanted.pop(0) or native.is_corrupt:
                        return
                    yield native
                if wanted:
                    return
        except av.FFmpegError:
            return


def _decode_only(packets: Iterable[Any], stream: av.VideoStream, wanted: set[int]) -> Iterator[av.VideoFrame]:
    unsent = set(wanted)
    for packet in packets:
        stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        unsent.discard(packet.pts or 0)
        frames = stream.decode(packet)
        if packet.size and not unsent:
            frames += stream.decode(None)
        yield from (native for native in frames if native.pts in wanted)
        if not unsent:
            return


def sample_sizes(path: Path, container: InputContainer, stream: av.VideoStream) -> dict[Size, Fraction]:
    """The stored picture sizes found at six places in a video, each with its pixel aspect ratio.

    Calls, broadcasts and joined recordings change size part way, and their headers give only the first size.
    """
    sizes, seen = {}, set()

    def note(codec: Any) -> None:
        if 0 < codec.width * codec.height <= MAX_PIXELS:
            sizes[codec.width, codec.height] = codec.sample_aspect_ratio or Fraction(1)

    format, packets = container.format.name, (packet for packet in container.demux(stream) if packet.size)
    if format in _BYTE_STREAMS:
        for share in _PROBES:
            options = {
                "skip_initial_bytes": str(int(share * path.stat().st_size)),
                "fpsprobesize": "0",
                **PIXEL_LIMIT,
            }
            with suppress(av.FFmpegError), av.open(container.name, "r", format, options, **ANY_TAGS) as part:
                for other in part.streams.video:
                    if other.id == stream.id and other.codec_context:
                        note(other.codec_context)
    elif format.startswith(("mov", "matroska", "flv")):
        with suppress(av.FFmpegError, StopIteration):
            seen.add(next(packets).pos)
            for packet in _sample_key_packets(container, stream):
                if packet.pos not in seen:
                    seen.add(packet.pos)
                    stream.codec_context.flush_buffers()
                    stream.decode(packet)
                    note(stream.codec_context)
    return sizes


def _sample_key_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[Any]:
    if not container.duration:  # a browser's recording has no length and no index
        keys = (packet for packet in container.demux(stream) if packet.is_keyframe)
        yield from (packet for count, packet in enumerate(keys) if count < 8 or count.bit_count() <= 2)
        return
    for share in _PROBES:
        container.seek((container.start_time or 0) + int(share * container.duration))
        yield from islice((packet for packet in container.demux(stream) if packet.is_keyframe), 1)
