"""What kind of thing an input or output is: a video, picture, table, folder or live stream."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeGuard

from trackline.errors import InputError, require, unknown
from trackline.io.output import PathLike

_PICTURES = ".avif .bmp .heic .heif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp"
PICTURE_SUFFIXES = tuple(_PICTURES.split())
_VIDEOS = (
    ".264 .265 .3g2 .3gp .apng .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .m2t .m2ts .m2v .m4v .mjpeg "
    ".mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv .y4m"
)
VIDEO_SUFFIXES = frozenset(_VIDEOS.split())
TABLE_SUFFIXES = (".txt", ".csv", ".parquet", ".kitti", ".tsv", ".jsonl", ".pq", ".slp")
OTHER_TABLE_SUFFIXES = (".json", ".h5")
"""The extensions that are read when a file is named, but are too common to be taken from a folder."""
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".npy", ".npz", ".pkl", ".zip", ".gz", ".xml")
"""The extensions of table formats that are not read. The error names the format."""

SUFFIX_OF = {
    **{"mot": ".txt", "kitti": ".txt", "mots": ".txt", "kitti-mots": ".txt"},
    **{"csv": ".csv", "parquet": ".parquet", "jsonl": ".jsonl", "dlc": ".csv", "slp": ".slp", "sleap-analysis": ".h5"},
}
"""The formats that tracks are written in, and the extension that each gets in a folder."""
SLEAP_FORMATS = ("slp", "sleap-analysis")
FORMATS = {suffix: format for format, suffix in reversed(SUFFIX_OF.items())} | {".kitti": "kitti"}
"""The format that an extension picks: the first that has it."""
TEXT_FORMATS = tuple(format for format, suffix in SUFFIX_OF.items() if suffix in (".txt", ".csv", ".jsonl"))
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
"""The container that video is written in, by extension."""
STILL_SUFFIXES = tuple(suffix for suffix in PICTURE_SUFFIXES if suffix != ".pgm")
"""The extensions of the picture formats that are written."""

_LABEL = re.compile(rb"\d+(\.0*)?([ \t]+(-?0(\.\d*)?|1(\.0\d*)?|-?\d(\.\d*)?e-\d+)){4}(\s|$)", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def is_path(source: Any) -> TypeGuard[PathLike]:
    """Whether `source` is a name rather than data."""
    return isinstance(source, str | os.PathLike)


def paths_among(*values: Any) -> list[PathLike]:
    """The values that may name a file, which no output may then replace."""
    return [value for value in values if is_path(value)]


def names_file(value: Any, folder: PathLike = "") -> bool:
    """Whether a setting is text that names a file in `folder`, rather than a word such as a preset's name."""
    if not (isinstance(value, str) and "." in value):
        return False
    return os.path.isfile(Path(folder, split_model_name(value)[1]))  # noqa: PTH113 (never raises)


def split_model_name(name: PathLike) -> tuple[str, str]:
    """The two parts of ``LAYOUT:FILE.onnx``, the first with its colon. Any other name has an empty first part."""
    match = re.fullmatch(r"([a-z][a-z0-9-]+:)(.+\.onnx)", os.fspath(name), re.IGNORECASE)
    return (match[1], match[2]) if match and not os.path.exists(name) else ("", os.fspath(name))  # noqa: PTH110


def name_of(source: Any, otherwise: str) -> str:
    """What messages call an input that may be a file or data."""
    return str(source) if is_path(source) else otherwise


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
    if suffix in TABLE_SUFFIXES + OTHER_TABLE_SUFFIXES + UNREAD_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(1024)


def is_table(source: Any) -> bool:
    """Whether an input holds boxes rather than pixels."""
    if not is_path(source):
        return not hasattr(source, "is_still")
    path = Path(source)
    return path.suffix.lower() in TABLE_SUFFIXES or (path.is_file() and not is_footage(path)) or holds_only_labels(path)


def label_files(folder: Path) -> list[Path]:
    """The files that may be YOLO labels, by name."""
    return sorted(path for path in folder.glob("[!.]*.[tT][xX][tT]") if path.stem.lower() != "classes")


def is_label_folder(path: Path) -> bool:
    """Whether a folder holds YOLO labels: its first text file with content starts with a class and four fractions."""
    for label in label_files(path) if path.is_dir() else ():
        with label.open("rb") as file:
            if start := file.read(256).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n"):
                return _LABEL.match(start) is not None
    return False


def holds_only_labels(path: Path) -> bool:
    """Whether an input is a folder of YOLO labels. One that has the pictures too is a folder of pictures."""
    return is_label_folder(path) and not pictures_in(path)


def names_folder(out: PathLike | None, inputs: Sequence[PathLike], suffixes: Collection[str], *, spread: bool) -> bool:
    """Whether a command's output is a folder of files, rather than one file with one of these `suffixes`.

    `spread` says that the work was asked to be shared out, which only a batch can be.
    """
    if out is None:
        return False
    if Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep)):
        return True
    suffix = Path(out).suffix.lower()
    return suffix not in suffixes and (len(inputs) > 1 or Path(inputs[0]).is_dir() or (spread and not suffix))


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


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder, or in its ``img1`` (MOT's layout), with ``2.png`` before ``10.png``."""
    if (folder / "img1").is_dir():
        folder = folder / "img1"
    if not (pictures := pictures_in(folder)):
        raise InputError(f"{folder} holds no pictures: looked for {', '.join(PICTURE_SUFFIXES)}")
    return sorted(pictures, key=_natural_order)


def pictures_in(folder: Path) -> list[Path]:
    """The visible files that have a picture's extension, by name."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in PICTURE_SUFFIXES)


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def output_format(path: PathLike, format: str | None = None) -> str:
    """The format that `write_tracks` would use. Call it before long work, to refuse a wrong name early."""
    if format is not None and format not in SUFFIX_OF:
        raise unknown("format", format, SUFFIX_OF)
    if format is None and Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the extension picks the format, so end the name in one of {', '.join(FORMATS)}")
    format = format or FORMATS[Path(path).suffix.lower()]
    if format in SLEAP_FORMATS:
        require("sleap_io", "h5py", purpose=f"writing SLEAP's {SUFFIX_OF[format]}")
    return format
