"""Single pictures, as files and as text in a page."""

from base64 import b64encode
from pathlib import Path

import cv2

from trackline.io.output import PathLike, atomic
from trackline.types import Image

_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 88]


def write_picture(path: PathLike, image: Image) -> None:
    """Write a BGR image whole or not at all, as the PNG or JPEG that its name calls for."""
    with atomic(path) as temporary:
        temporary.write_bytes(_encode(image, Path(path).suffix.lower()))


def data_url(image: Image) -> str:
    """A BGR image as the source of an ``img`` element."""
    return f"data:image/jpeg;base64,{b64encode(_encode(image, '.jpg')).decode()}"


def _encode(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, image, [] if suffix == ".png" else _QUALITY)[1].tobytes()
