"""The pictures of an image folder, in the order people number them."""

import re
from pathlib import Path

from trackline.errors import InputError
from trackline.io.kinds import PICTURE_SUFFIXES


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder, or in its ``img1`` (MOT's layout), with ``2.png`` before ``10.png``."""
    if (folder / "img1").is_dir():
        folder = folder / "img1"
    if not (pictures := pictures_in(folder)):
        raise InputError(f"{folder} holds no pictures: looked for {', '.join(PICTURE_SUFFIXES)}")
    return sorted(pictures, key=_natural)


def pictures_in(folder: Path) -> list[Path]:
    """The visible files that have a picture's extension, by name."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in PICTURE_SUFFIXES)


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
