"""Calibration from a few frames of one view: the background, and the contrast and size of the objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trackline.detect.background.components import ArenaMap, BlobFinder
from trackline.detect.background.contrast import Contrast, choose_polarity, limits_of, measure_contrast
from trackline.detect.background.initial import Spots, edge_tolerance, estimate_background, find_dynamic, sort_pixels
from trackline.detect.background.mog import NO_LIMIT, Limits, MixtureOfGaussians
from trackline.detect.background.settings import MotionSettings
from trackline.detect.background.sizes import Sizes, measure_sizes
from trackline.detect.background.views import shrink
from trackline.types import Bools, Image, Records

_EXAMINED = 12  # pictures in which animals are measured
_SIDES = ("dark", "light")


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` finds. Its pictures have one pixel for each `cell` x `cell` block of the video's."""

    cell: int
    background: Image
    noise: float
    limits: Limits
    polarity: str
    threshold: float
    dynamic: Bools
    darkest: Image
    brightest: Image
    sizes: Sizes

    def mixture(self) -> MixtureOfGaussians:
        """A background model that starts from these findings."""
        mixture = MixtureOfGaussians(
            self.background, self.noise, edge_tolerance(self.background, self.cell), self.limits
        )
        mixture.add_modes(self.dynamic, self.darkest, self.brightest)
        return mixture

    def coarsened(self) -> "Calibration":
        """The same at the coarsest cell that still shows a typical object's shape and the smallest one at all."""
        sizes, factor = self.sizes, 1
        widest = min(math.sqrt(sizes.mean_area / 100), math.sqrt(sizes.smallest / 25), sizes.minor)
        while sizes.measured and 2 * factor * self.cell <= min(widest, min(self.background.shape) * self.cell / 48):
            factor *= 2
        background, darkest, brightest = (
            shrink(each, factor) for each in (self.background, self.darkest, self.brightest)
        )
        dynamic = shrink(self.dynamic.view(np.uint8) * 255, factor) > 0
        cell = self.cell * factor
        return replace(self, cell=cell, background=background, dynamic=dynamic, darkest=darkest, brightest=brightest)


def calibrate(
    pictures: Sequence[Image],
    arenas: ArenaMap,
    cell: int,
    settings: MotionSettings,
    count: int | None,
    empty: Image | None,
) -> Calibration:
    """Calibrate on stabilised `pictures`, in order of time. `empty` is the user's picture of the background."""
    ranks, examined = sort_pixels(pictures), pictures[:: math.ceil(len(pictures) / _EXAMINED)]
    noise = _noise(ranks)
    floor = min(max(8.0, 4.5 * noise), settings.threshold or 254)
    background = estimate_background(ranks, floor) if empty is None else empty
    least = np.maximum(edge_tolerance(background, cell / 2), int(floor))
    least[arenas < 0] = 255
    sides = {name: measure_contrast(examined, background, least, floor, name == "dark") for name in _SIDES}
    sides = {name: replace(side, threshold=settings.threshold or side.threshold) for name, side in sides.items()}
    dynamic = find_dynamic(pictures, background, max(sides.values(), key=lambda side: side.contrast).threshold)
    finder = BlobFinder(np.where(dynamic, np.int16(-1), arenas), cell, 2.5 * cell * cell)

    def examine(polarity: str, background: Image) -> tuple[Calibration, list[Records]]:
        used = _used(sides, polarity)
        rows = [limits_of(used[name], floor) if name in used else np.full(256, NO_LIMIT) for name in _SIDES]
        limits = np.array(rows, np.int16)
        mixture = MixtureOfGaussians(background, noise, edge_tolerance(background, cell), limits)
        blobs = [finder.find(mixture.compare(picture), picture, background).copy() for picture in examined]
        sizes = measure_sizes(blobs, background.shape, cell, count, settings.body_size)
        threshold = min(side.threshold for side in used.values())
        return Calibration(
            cell, background, noise, limits, polarity, threshold, dynamic, ranks[0], ranks[-1], sizes
        ), blobs

    polarity: str = settings.polarity
    if polarity == "auto":
        polarity = choose_polarity([examine(name, background)[1] for name in _SIDES], list(sides.values()))
    calibration, blobs = examine(polarity, background)
    for name, side in _used(sides, polarity).items():
        if empty is None and side.contrast and len(pictures) >= 4:
            spots = Spots(
                calibration.background, arenas >= 0 if count else (arenas >= 0) & ~dynamic, side, name == "dark"
            )
            hiding = spots.with_moving_edges(examined) or spots.resembling(
                calibration.sizes.mean_area / cell**2, _short(blobs, calibration, count)
            )
            if hiding:
                calibration, blobs = examine(polarity, spots.without(hiding))
    return calibration


def _used(sides: dict[str, Contrast], polarity: str) -> dict[str, Contrast]:
    return {name: side for name, side in sides.items() if polarity in (name, "both")}


def _short(blobs: Sequence[Records], calibration: Calibration, count: int | None) -> int:
    """How many of `count` animals no picture has room for, if every blob holds at least one."""
    found = max(
        int(
            np.maximum(
                np.round(each["mass"] / calibration.sizes.mean_area), each["mass"] > 0.3 * calibration.sizes.smallest
            ).sum()
        )
        for each in blobs
    )
    return max((count or 0) - found, 0)


def _noise(ranks: Sequence[Image]) -> float:
    """The usual standard deviation of a pixel over time, from its quartiles."""
    low, high = (ranks[rank].ravel()[::37] for rank in (len(ranks) // 4, 3 * len(ranks) // 4))
    gaps = np.sort(high - low)
    return max(float(gaps[len(gaps) // 4 : 3 * len(gaps) // 4 + 1].mean()) / 1.35, 1.0)
