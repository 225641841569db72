"""Whether a video file is shorter than its container says.

FFmpeg ends a cut file as quietly as a whole one, and frame counts in headers are often wrong in healthy files.
The byte lengths of the container's outermost chunks are not.
"""

from pathlib import Path
from typing import BinaryIO


def is_cut_short(path: Path) -> bool:
    """True for an MP4, QuickTime, AVI, Matroska or MPEG-TS file that ends inside a chunk."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(3 * 192)
        if head[:4] == b"RIFF":
            return _riff_end(file) > size + 1  # the last chunk's padding byte is optional in practice
        if head[:4] == b"\x1a\x45\xdf\xa3":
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
    end = 0
    for _element in ("header", "segment"):
        file.seek(end + 4)
        head = file.read(8)
        width = 9 - head[0].bit_length() if head else 9
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[:width]) & unknown
        if width > 8 or length == unknown:
            return 0
        end += 4 + width + length
    return end
