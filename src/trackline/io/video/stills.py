"""Still pictures: the formats that FFmpeg does not read whole (HEIC, AVIF, multi-page TIFF), and writing any."""

import logging
import warnings
from base64 import b64encode
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from trackline.errors import InputError, require
from trackline.io.output import PathLike, atomic
from trackline.io.video.decode import MAX_PIXELS, too_large
from trackline.io.video.frame import Frame, flattened
from trackline.types import Image

_log = logging.getLogger(__name__)

warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF", module="PIL.TiffImagePlugin")  # an error follows it

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"mif1", b"msf1", b"avif", b"avis")
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101  # a TIFF tag, and its bits for pages that only go with another page
_JPEG = ("JPEG", {"quality": 95})
_TIFF = ("TIFF", {"compression": "tiff_lzw"})
_HEIF = ("HEIF", {"quality": 80})
_FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    **dict.fromkeys((".jfif", ".jpeg", ".jpg"), _JPEG),
    **dict.fromkeys((".tif", ".tiff"), _TIFF),
    **dict.fromkeys((".heic", ".heif"), _HEIF),
    ".avif": ("AVIF", {"quality": 90, "speed": 8}),
    ".bmp": ("BMP", {}),
    ".png": ("PNG", {"compress_level": 1}),
    ".ppm": ("PPM", {}),
    ".webp": ("WEBP", {"lossless": True, "method": 0}),
}
_OPAQUE_FORMATS = ("BMP", "JPEG", "PPM")
_JPEG_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 88]


def list_pages(path: Path) -> list[int]:
    """The pages, from 0, of a HEIC, AVIF or multi-page TIFF file. Empty for any other file, which FFmpeg reads."""
    if (opener := _opener(path)) is None:
        return []
    if opener.format != "TIFF":
        with _opened(path) as picture:  # a HEIC's other images are a burst or previews, and an AVIF's are its frames
            return list(range(picture.n_frames)) if opener.format == "AVIF" else [picture.tell()]
    try:
        opener(path).close()
    except (OSError, SyntaxError, ValueError):  # FFmpeg reads kinds of TIFF that Pillow does not
        if cv2.imcount(str(path)) <= 1:
            return []
    with _opened(path) as picture:
        pages = []
        for page in range(picture.n_frames):
            picture.seek(page)
            if not picture.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                pages.append(page)
    return [] if pages == [0] else pages


def read_pages(path: Path, pages: Iterable[int]) -> Generator[tuple[av.VideoFrame, bytes], None, None]:
    """Each of these `list_pages` as an upright picture, with its ICC colour profile."""
    from PIL import ImageOps

    with _opened(path) as picture:
        for page in pages:
            picture.seek(page)
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large(path)
            if picture.mode in ("F", "I"):
                raise InputError(f"{path} has signed or 32-bit pixels, whose range is unknown: save it with 8 or 16")
            upright = ImageOps.exif_transpose(picture)
            if upright.mode.startswith("I;16"):
                native = av.VideoFrame.from_ndarray(np.asarray(upright).astype(np.uint16), "gray16le")
            else:
                mode = "RGBA" if upright.has_transparency_data else "L" if upright.mode in ("1", "L") else "RGB"
                formats = {"RGBA": "rgba", "L": "gray", "RGB": "rgb24"}
                native = av.VideoFrame.from_ndarray(np.asarray(upright.convert(mode)), formats[mode])
            yield native, picture.info.get("icc_profile") or b""


def _opener(path: Path) -> Any:
    """Pillow's class for a HEIC, AVIF or TIFF file, by its content, since phones and apps often misname them."""
    try:
        with path.open("rb") as file:
            head = file.read(32)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}): 0 frames were read") from error
    if not (head[:4] in _TIFF_STARTS or (head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS)):
        return None
    require("av", "PIL", "pillow_heif")
    from PIL import AvifImagePlugin, TiffImagePlugin
    from pillow_heif import HeifImageFile

    if head[:4] in _TIFF_STARTS:
        return TiffImagePlugin.TiffImageFile
    return AvifImagePlugin.AvifImageFile if b"avif" in head or b"avis" in head else HeifImageFile


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _opener(path)(path) as picture:
            yield picture
    except InputError:
        raise
    except Exception as error:  # Pillow's and libheif's errors share no narrower base
        cause = str(error).strip()
        raise InputError(f"{path} is cut short or damaged ({cause}): 0 frames were read; use a whole copy") from error


class StillWriter:
    """Writes one upright picture, or the pages of a TIFF, with transparency and no metadata but the colour profile."""

    def __init__(self, path: Path, suffix: str) -> None:
        require("av", "PIL", "pillow_heif")
        self._path, self._suffix = path, suffix
        self._format, self._options = _FORMATS[suffix.lower()]
        self._pages = 0

    def add(self, frame: Frame, image: Image | None) -> None:
        """Write a frame, or an upright BGR `image` in its place."""
        from PIL import Image as Pillow
        from PIL import TiffImagePlugin
        from pillow_heif import from_pillow

        if frame.native.format.components[0].bits > 8 and not self._pages:
            _log.warning("The picture is written with 8 bits a channel; its source has more.")
        image = frame.bgr() if image is None else image
        pixels = image[..., ::-1]
        if frame.transparent is not None and self._format not in _OPAQUE_FORMATS:
            pixels = _with_transparency(frame, image)[..., [2, 1, 0, 3]]
        picture, options = Pillow.fromarray(np.ascontiguousarray(pixels)), dict(self._options)
        if frame.icc_profile[16:20] == b"RGB ":
            options["icc_profile"] = frame.icc_profile
        try:
            if self._format == "HEIF":
                from_pillow(picture).save(self._path, **options)
            elif self._format == "TIFF":
                if not self._pages:
                    self._tiff = TiffImagePlugin.AppendingTiffWriter(self._path.open("w+b"))
                picture.save(self._tiff, "TIFF", **options)
                self._tiff.newFrame()
            else:
                picture.save(self._path, self._format, **options)
        except (OSError, ValueError, RuntimeError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"the picture cannot be written as {self._suffix} ({error}): write it as .png") from error
        self._pages += 1

    def finish(self) -> None:
        """Close the file."""
        if hasattr(self, "_tiff"):
            self._tiff.f.close()


def _with_transparency(frame: Frame, image: Image) -> Image:
    """BGRA: opaque where `image` differs from the frame, else the source's pixels, less any colour hidden in them."""
    assert frame.transparent is not None
    pixels = frame.orientation.upright(frame.transparent).copy()
    pixels[pixels[..., 3] == 0] = 0
    painted = (image != frame.orientation.upright(flattened(frame.transparent))).any(axis=2)
    pixels[painted, :3], pixels[painted, 3] = image[painted], 255
    return pixels


def write_picture(path: PathLike, image: Image) -> None:
    """Write a BGR image whole or not at all, as the PNG or JPEG that its name calls for."""
    with atomic(path) as temporary:
        temporary.write_bytes(_encode(image, Path(path).suffix.lower()))


def data_url(image: Image) -> str:
    """A BGR image as the source of an ``img`` element."""
    return f"data:image/jpeg;base64,{b64encode(_encode(image, '.jpg')).decode()}"


def _encode(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, image, [] if suffix == ".png" else _JPEG_QUALITY)[1].tobytes()
