"""Pictures as networks want them: sized, scaled and channels first."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trackline.types import Float32s, Image, Size

Triple = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class Pixels:
    """How a network wants pixel values: (value - mean) / deviation, with values from 0 to 255."""

    rgb: bool = True
    mean: Triple = (0.0, 0.0, 0.0)
    deviation: Triple = (255.0, 255.0, 255.0)

    def batch(self, images: Sequence[Image]) -> Float32s:
        """BGR images of one size as a (batch, 3, height, width) array."""
        out = np.empty((len(images), 3, *images[0].shape[:2]), np.float32)
        for image, planes in zip(images, out):
            channels = cv2.split(image)
            for plane, channel, mean, deviation in zip(
                planes, channels[:: -1 if self.rgb else 1], self.mean, self.deviation
            ):
                plane[:] = channel  # in place, since NumPy is slow to convert as it computes
                if mean:
                    plane -= np.float32(mean)
                if deviation != 1:
                    plane *= np.float32(1 / deviation)
        return out


UNIT_RGB = Pixels()
RAW_BGR = Pixels(rgb=False, deviation=(1.0, 1.0, 1.0))
IMAGENET = Pixels(mean=(123.675, 116.28, 103.53), deviation=(58.395, 57.12, 57.375))


def in_colour(image: Image) -> Image:
    """A grey, BGR or BGRA image as BGR."""
    if image.ndim == 2 or image.shape[2] == 1:
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), np.uint8)
    return image[:, :, :3]


def resize(image: Image, size: Size) -> Image:
    """The image at (width, height). Shrinking by more than half averages, so that fine detail does not alias."""
    if size == (image.shape[1], image.shape[0]):
        return image
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = np.asarray(cv2.resize(image, half, interpolation=cv2.INTER_LINEAR), np.uint8)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), np.uint8)


def fitted(picture: Size, room: Size) -> Size:
    """The largest size with the picture's shape that fits in `room`."""
    ratio = min(room[0] / picture[0], room[1] / picture[1])
    return max(round(picture[0] * ratio), 1), max(round(picture[1] * ratio), 1)


def letterbox(image: Image, size: Size, *, fill: int = 114, centred: bool = True) -> tuple[Image, Float32s, Float32s]:
    """Fit an image into (width, height) without stretching it, padding with the grey level `fill`.

    Returns the padded image, `scale` and `shift`: a box in it is ``(box - shift) / scale`` in the original.
    """
    height, width = image.shape[:2]
    inner = fitted((width, height), size)
    spare = size[0] - inner[0], size[1] - inner[1]
    left, top = (spare[0] // 2, spare[1] // 2) if centred else (0, 0)
    padded = cv2.copyMakeBorder(
        resize(image, inner), top, spare[1] - top, left, spare[0] - left, cv2.BORDER_CONSTANT, value=(fill,) * 3
    )
    scale = np.array([inner[0] / width, inner[1] / height] * 2, np.float32)
    return np.asarray(padded, np.uint8), scale, np.array([left, top] * 2, np.float32)
