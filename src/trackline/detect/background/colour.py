"""Contrast in colour, for objects that are about as bright as their background.

A difference in chroma is written into the grey picture as a difference in brightness. Everything after that step,
from the threshold to the learning of the background, then needs only one channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.detect.background.initial import Quartiles, edge_tolerance, estimate_background, noise_floor
from trackline.detect.background.sampling import resized
from trackline.types import Image

_GAIN = 2.0  # grey levels for each level of chroma, whose range is much narrower
_WORTHWHILE = 0.1  # colour is used if it adds this share to the foreground that brightness finds, in two pictures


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
            ranks = Quartiles.of(pictures)
            floor = noise_floor(ranks)[1]
            planes.append(estimate_background(pictures, ranks, floor))
            tolerance = np.maximum(tolerance, np.maximum(edge_tolerance(planes[-1], 1), int(floor)))
        return cls(np.dstack(planes), tolerance, dark)

    def within(self, shape: tuple[int, ...]) -> "ColourContrast":
        """The same, no finer than a picture of this shape."""
        if shape[0] >= self.background.shape[0]:
            return self
        return replace(self, background=resized(self.background, shape), tolerance=resized(self.tolerance, shape))

    def contrast(self, chroma: Image, shape: tuple[int, ...]) -> Image:
        """A picture of `shape`: how far each pixel's colour is from the background's, in grey levels."""
        chroma = resized(chroma, self.background.shape)
        change = cv2.subtract(chroma[::8, ::8], self.background[::8, ::8], dtype=cv2.CV_16S).reshape(-1, 2).T.copy()
        change.partition(middle := change.shape[1] // 2)
        drift = change[:, middle]  # of the white balance
        u, v = cv2.split(cv2.absdiff(chroma, cv2.add(self.background, (*drift.tolist(), 0, 0))))
        return resized(cv2.convertScaleAbs(cv2.subtract(cv2.add(u, v), self.tolerance), alpha=_GAIN), shape)

    def apply(self, picture: Image, chroma: Image, background: Image) -> Image:
        """The grey `picture`, changed wherever it differs from the grey `background` more in colour than it shows."""
        contrast = self.contrast(chroma, picture.shape)
        shown = (cv2.subtract if self.dark else cv2.add)(background, contrast)
        return cast(Image, cv2.copyTo(shown, cv2.subtract(contrast, cv2.absdiff(picture, background)), picture.copy()))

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
