"""Contrast in colour, for objects that are about as bright as their background.

A difference in chroma is written into the grey picture as a difference in brightness. Everything after that step,
from the threshold to the learning of the background, then needs only one channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.detect.background.initial import edge_tolerance, estimate_background, noise_floor, sort_pixels
from trackline.io.video.frame import Frame, as_420, planes_of
from trackline.types import Image

_GAIN = 2.0  # grey levels for each level of chroma, whose range is much narrower
_WORTHWHILE = 0.1  # colour is used if it adds this share to the foreground that brightness finds, in two pictures


def chroma_of(frame: Frame, shape: tuple[int, ...]) -> Image:
    """A frame's upright U and V planes as one (H, W, 2) picture, where `shape` starts with H and W."""
    planes = planes_of(as_420(frame.native))[1:]
    chroma = cv2.merge([plane if plane.itemsize == 1 else (plane >> 2).astype(np.uint8) for plane in planes])
    return _resized(frame.orientation.upright(chroma), shape)


@dataclass(frozen=True)
class ColourContrast:
    """The chroma of the empty scene."""

    background: Image
    """(H, W, 2) U and V."""
    tolerance: Image
    """(H, W) the distance in U plus V that noise and trembling explain."""
    dark: bool
    """Whether a difference in colour is shown as darker than the background, or as lighter."""

    @classmethod
    def of(cls, chromas: Sequence[Image], dark: bool) -> "ColourContrast":
        """Estimate it from stabilised samples."""
        planes, tolerance = [], np.zeros(chromas[0].shape[:2], np.uint8)
        for plane in (0, 1):
            pictures = [np.ascontiguousarray(chroma[..., plane]) for chroma in chromas]
            ranks = sort_pixels(pictures)
            floor = noise_floor(ranks)[1]
            planes.append(estimate_background(pictures, ranks, floor))
            tolerance = np.maximum(tolerance, np.maximum(edge_tolerance(planes[-1], 1), int(floor)))
        return cls(np.dstack(planes), tolerance, dark)

    def within(self, shape: tuple[int, ...]) -> "ColourContrast":
        """The same, no finer than a picture of this shape."""
        if shape[0] >= self.background.shape[0]:
            return self
        return replace(self, background=_resized(self.background, shape), tolerance=_resized(self.tolerance, shape))

    def contrast(self, chroma: Image, shape: tuple[int, ...]) -> Image:
        """A picture of `shape`: how far each pixel's colour is from the background's, in grey levels."""
        chroma = _resized(chroma, self.background.shape)
        drift = np.median(chroma[::8, ::8].astype(np.int16) - self.background[::8, ::8], axis=(0, 1))  # white balance
        u, v = cv2.split(cv2.absdiff(chroma, cv2.add(self.background, (*drift.tolist(), 0, 0))))
        return _resized(cv2.convertScaleAbs(cv2.subtract(cv2.add(u, v), self.tolerance), alpha=_GAIN), shape)

    def apply(self, picture: Image, chroma: Image, background: Image) -> Image:
        """The grey `picture`, changed wherever it differs from the grey `background` more in colour than it shows."""
        contrast = self.contrast(chroma, picture.shape)
        shown = (cv2.subtract if self.dark else cv2.add)(background, contrast)
        return cast(Image, np.where(contrast > cv2.absdiff(picture, background), shown, picture))

    def is_needed(self, pairs: Sequence[tuple[Image, Image]], background: Image, limits: NDArray[np.int16]) -> bool:
        """Whether, in these pairs of picture and chroma, colour finds much that the grey `limits` miss."""
        darker, lighter = (cv2.LUT(background, side.astype(np.uint8)) for side in limits)
        low, high, threshold = (
            cv2.subtract(background, darker),
            cv2.add(background, lighter),
            np.minimum(darker, lighter),
        )
        helped = 0
        for picture, chroma in pairs:
            foreground = ((picture < low) | (picture > high)).view(np.uint8)
            halo = cv2.dilate(foreground, np.ones((5, 5), np.uint8))  # codecs smear chroma over a few pixels
            missed = np.count_nonzero((self.contrast(chroma, picture.shape) > threshold) > halo)
            helped += int(missed > _WORTHWHILE * np.count_nonzero(foreground) + 10)
        return helped >= 2


def _resized(picture: NDArray[Any], shape: tuple[int, ...]) -> Image:
    method = cv2.INTER_AREA if shape[0] < picture.shape[0] else cv2.INTER_LINEAR
    return cast(Image, cv2.resize(picture, (shape[1], shape[0]), interpolation=method))
