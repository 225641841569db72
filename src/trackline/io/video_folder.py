"""Which files are footage, and the pictures of an image folder in the order people number them."""

import re
from pathlib import Path

from trackline.errors import InputError

PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_VIDEOS = (
    ".3gp .264 .asf .avi .dav .dv .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg "
    ".mts .mxf .ogv .ts .vob .webm .wmv .y4m"
)
VIDEO_SUFFIXES = frozenset(_VIDEOS.split())


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder, or in its ``img1`` (MOT's layout), with ``2.png`` before ``10.png``."""
    if (folder / "img1").is_dir():
        folder = folder / "img1"
    pictures = [
        path for path in folder.iterdir() if path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".")
    ]
    if not pictures:
        raise InputError(f"{folder} holds no pictures: looked for {', '.join(PICTURE_SUFFIXES)}")
    return sorted(pictures, key=_natural)


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
