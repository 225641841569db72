"""Damage that FFmpeg passes over in silence: a file that is cut short, or one with a hole in it.

Frame counts in headers are often wrong in healthy files, so the damage is found from the container's own chunks.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_MATROSKA = b"\x1a\x45\xdf\xa3"
_SEGMENT, _CLUSTER, _CUES = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\x1c\x53\xbb\x6b"
_MOST_ZEROS = {"mpegts": 408, "h264": 4096, "hevc": 4096, "mjpeg": 150_000}
_MOST_ZEROS |= dict.fromkeys(("mpeg", "ogg", "asf"), 70_000)
"""By format, a run of zero bytes that is longer than a healthy file holds, and so must be a hole."""
_BLOCK = 1 << 20


class HoleFinder:
    """Follows the chunks of a file as it is decoded, to find where they stop making sense.

    A demuxer skips such a place and goes on from the next frame that it recognises, so frames are lost unnoticed.
    """

    def __init__(self, file: BinaryIO, format: str) -> None:
        walks = {"avi": _avi_chunks, "matroska,webm": _matroska_elements, "flv": _flv_tags}
        self._chunks = walks[format](file) if format in walks else _blocks(file, _MOST_ZEROS.get(format))
        self._offset, self._sound = 0.0, True

    def has_hole_before(self, offset: float = math.inf) -> bool:
        """Whether there is a hole before this byte of the file; by default, anywhere."""
        while self._sound and self._offset < offset:
            self._offset, self._sound = next(self._chunks, (math.inf, True))
        return not self._sound and self._offset < offset


def is_cut_short(path: Path) -> bool:
    """True for an MP4, QuickTime, AVI, Matroska or MPEG-TS file that ends inside a chunk."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(3 * 192)
        if head[:4] == b"RIFF":
            return _riff_end(file) > size + 1  # the last chunk's padding byte is optional in practice
        if head[:4] == _MATROSKA:
            return _matroska_end(file) > size
        for start, packet in ((0, 188), (4, 192)):  # MPEG-TS, and the camcorders' form of it
            if head[start::packet][:3] == b"GGG":
                return size % packet != 0
        return head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free") and _mp4_end(file, size) > size


def _mp4_end(file: BinaryIO, size: int) -> int:
    end = 0
    while end + 8 <= size:
        file.seek(end)
        head = file.read(16)
        length = int.from_bytes(head[:4])
        if length == 1:
            length = int.from_bytes(head[8:])
        # Phones append trailers that are no boxes at all.
        if length < 8 or (end + length > size and head[4:8] not in (b"mdat", b"moof", b"moov")):
            break
        end += length
    return end


def _riff_end(file: BinaryIO) -> int:
    end = 0
    while True:
        file.seek(end)
        head = file.read(8)
        length = int.from_bytes(head[4:], "little")
        if head[:4] != b"RIFF" or length in (0, 0xFFFFFFFF):  # written to a pipe: the length was never filled in
            return end
        end += 8 + length + length % 2


def _matroska_end(file: BinaryIO) -> int:
    end: float = 0
    for _element in ("header", "segment"):
        _, start, length = _matroska_element(file, int(end))
        if (end := start + length) == math.inf:
            return 0
    return int(end)


def _matroska_element(file: BinaryIO, offset: int) -> tuple[bytes, int, float]:
    """An EBML element's id (empty if it is invalid), where its content starts, and its length (inf if unknown)."""
    file.seek(offset)
    head = file.read(12).ljust(12, b"\0")
    id_width = min(9 - head[0].bit_length(), 5)
    width = 9 - head[id_width].bit_length()
    if id_width > 4 or width > 8:
        return b"", offset, math.inf
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[id_width : id_width + width]) & unknown
    return head[:id_width], offset + id_width + width, math.inf if length == unknown else length


# Each walk yields the offset of every chunk, and whether a valid chunk starts there.


def _matroska_elements(file: BinaryIO) -> Iterator[tuple[int, bool]]:
    offset, end, has_frames = 0, float(file.seek(0, 2)), False
    while offset + 12 <= end:
        name, start, length = _matroska_element(file, offset)
        if name == _CUES and has_frames:  # the index, after the last frame
            return
        is_parent = name in (_SEGMENT, _CLUSTER)
        yield offset, is_parent or length < math.inf
        end, has_frames = min(end, start + length) if name == _SEGMENT else end, has_frames or name == _CLUSTER
        offset = start if is_parent else start + int(length)


def _avi_chunks(file: BinaryIO) -> Iterator[tuple[int, bool]]:
    offset, size = 0, file.seek(0, 2)
    while offset + 8 <= size:
        file.seek(offset)
        head = file.read(8)
        yield offset, head[:4].replace(b" ", b"").isalnum()
        length = int.from_bytes(head[4:], "little")
        offset += 12 if head[:4] in (b"RIFF", b"LIST") else 8 + length + length % 2


def _flv_tags(file: BinaryIO) -> Iterator[tuple[int, bool]]:
    offset, size = 13, file.seek(0, 2)
    while offset + 11 <= size:
        file.seek(offset)
        head = file.read(4)
        yield offset, head[0] != 0
        offset += 15 + int.from_bytes(head[1:])


def _blocks(file: BinaryIO, most_zeros: int | None) -> Iterator[tuple[int, bool]]:
    for offset in range(0, file.seek(0, 2) if most_zeros else 0, _BLOCK):
        file.seek(offset)
        place = file.read(_BLOCK + (most_zeros or 0)).find(bytes(most_zeros or 0))
        yield offset + max(place, 0), place < 0
