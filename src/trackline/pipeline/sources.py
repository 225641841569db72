"""What kind of thing an input is."""

import os
import re
from pathlib import Path
from typing import Any

from trackline.io.video_folder import PICTURE_SUFFIXES, VIDEO_SUFFIXES

_DATA = ".txt .csv .tsv .kitti .jsonl .json .parquet .pq .xlsx .xls .ods .npy .npz .pkl .h5 .zip .gz"

_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def is_path(source: Any) -> bool:
    """Whether `source` is a name rather than data."""
    return isinstance(source, str | os.PathLike)


def is_live(source: Any) -> bool:
    """Whether `source` is a camera or the address of a stream."""
    if not is_path(source):
        return type(source) is int
    name = os.fspath(source)
    return bool(re.fullmatch(r"/dev/video\d+", name)) or (
        (name.isdecimal() or _URL.match(name.strip()) is not None) and not os.path.exists(name)  # noqa: PTH110
    )


def is_footage(path: Path) -> bool:
    """Whether a file is to be read as a video or picture: by its extension, or else if it is not text."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in PICTURE_SUFFIXES:
        return True
    if suffix in _DATA.split() or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(1024)


def public_name(source: Any) -> str:
    """A camera or address for messages: only scheme, host and port, since a password may be in any other part."""
    name = str(source).strip()
    if not _URL.match(name):
        return f"camera {name}"
    scheme, rest = re.split(r":/+", name, maxsplit=1)
    authority, *tail = re.split(r"[/?#]", rest, maxsplit=1)
    host = authority.rpartition("@")[2]
    # An unescaped password may hold any of these marks, and then what looks like the host is part of it.
    sure = not any("@" in part for part in tail) and re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", host)
    return f"{scheme}://{host if sure else '...'}"
