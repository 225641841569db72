"""How the objects differ from the background: darker or lighter and by how much, or else in colour.

A difference in chroma is written into the grey picture as a difference in brightness. Everything after that step,
from the threshold to the learning of the background, then needs only one channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.detect.background.initial import Quartiles, edge_tolerance, estimate_background, noise_floor
from trackline.detect.background.sampling import resized
from trackline.types import Bools, Image, Records

_CUT = 0.35  # the threshold, as a share of the objects' contrast
_FALLS_APART = 1.2  # times as many components
_BLIND_THRESHOLD = 25.0  # when no object was seen
_GAIN = 2.0  # grey levels for each level of chroma, whose range is much narrower
_WORTHWHILE = 0.1  # colour is used if it adds this share to the foreground that brightness finds, in two pictures


@dataclass(frozen=True)
class Contrast:
    """How the objects darker, or lighter, than the background differ from it."""

    contrast: float
    level: float
    """Their grey level."""
    threshold: float


def measure_contrast(pictures: Sequence[Image], background: Image, least: Image, floor: float, dark: bool) -> Contrast:
    """Measure the differences above `least`, per pixel. `floor` is the largest difference that noise makes."""
    contrasts, levels, differences, histograms = [], [], [], []
    for picture in pictures:
        high, low = (background, picture) if dark else (picture, background)
        difference = np.maximum(high, low) - low
        pixels = np.flatnonzero(difference > least)
        if len(pixels) >= 6:
            values = difference.take(pixels)
            # Weighing by the square lets the objects outvote wide, faint patches.
            energy = np.cumsum(np.bincount(values) * np.arange(int(values.max()) + 1) ** 2)
            contrasts.append(int(np.searchsorted(energy, 0.55 * energy[-1])))
            levels.append(np.mean(picture.take(pixels[values >= contrasts[-1]])))
            differences.append(difference)
            histograms.append(np.bincount(values, minlength=256))
    if not contrasts or max(contrasts) < 2 * floor:
        return Contrast(0.0, 128.0, max(floor, _BLIND_THRESHOLD))
    # Pictures with no object in them say nothing.
    clear = np.flatnonzero(np.array(contrasts) >= max(0.5 * np.percentile(contrasts, 85), 2 * floor))
    contrast = float(np.median(np.take(contrasts, clear)))
    level = float(np.median(np.take(levels, clear)))
    cut = _clear_of_shadows(np.sum(np.take(histograms, clear, axis=0), axis=0), contrast)
    if cut > _CUT:
        # Objects stay whole without their shadows. If they fall apart, what is faint is a paler part of them.
        limits = (limits_of(Contrast(contrast, level, share * contrast), floor)[background] for share in (_CUT, cut))
        whole, cut_up = (sum(_count_components(differences[index] > limit) for index in clear) for limit in limits)
        cut = _CUT if cut_up > _FALLS_APART * whole else cut
    return Contrast(contrast, level, max(floor, cut * contrast))


def _count_components(foreground: Bools) -> int:
    """The number of connected components that are not tiny beside the largest."""
    areas = cv2.connectedComponentsWithStats(foreground.view(np.uint8))[2][1:, 4]
    return int(np.count_nonzero(areas > 0.1 * areas.max(initial=0)))


def _clear_of_shadows(histogram: NDArray[Any], contrast: float) -> float:
    """The share of `contrast` to cut at: the usual one, or above a fainter population such as shadows."""
    shares = np.arange(0.25, 0.85, 0.05)
    totals = np.interp(np.stack([shares - 0.05, shares + 0.05]) * contrast, np.arange(256), np.cumsum(histogram))
    density = totals[1] - totals[0]
    peak = 1 + int(np.argmax(density[1:8]))
    valley = peak + int(np.argmin(density[peak:]))
    if density[peak] < max(2.5 * density[valley], density[peak - 1]):
        return _CUT
    return float(shares[peak + np.argmax(density[peak:] <= 1.5 * density[valley])])


def limits_of(side: Contrast, floor: float) -> NDArray[Any]:
    """The threshold at each background level: lower where the background is closer to the objects' own grey."""
    if not side.contrast:
        return np.full(256, round(side.threshold))
    room = np.abs(np.arange(256) - side.level) / side.contrast
    return np.asarray(np.maximum(side.threshold * np.clip(room, 0.5, 1.0), floor)).round()


def choose_polarity(blobs: Sequence[Sequence[Records]], sides: Sequence[Contrast]) -> str:
    """The side with more to show; both if the other also has solid bodies, not just glints and afterimages."""
    biggest = [
        np.array([found["mass"].max(initial=0.0) for found in pictures]) * side.contrast
        for pictures, side in zip(blobs, sides)
    ]
    dark, light = (float(np.percentile(masses, 65)) or 1e-3 * masses.max() for masses in biggest)
    weaker, stronger = sorted(side.contrast for side in sides)
    if min(dark, light) >= 0.3 * max(dark, light) and weaker >= 0.4 * stronger:
        return "both"
    return "dark" if dark > light else "light"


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
