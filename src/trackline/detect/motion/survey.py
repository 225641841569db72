"""What a few pictures of one view reveal: the empty scene, and how the animals look in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.core.arrays import Flags, Image, Records
from trackline.detect.motion.backdrop import edge_slack, find_restless, remove_fidgeting, remove_resting, sort_pixels
from trackline.detect.motion.blobs import ArenaMap, BlobFinder
from trackline.detect.motion.mixture import NO_LIMIT, Limits, Mixture
from trackline.detect.motion.settings import MotionSettings
from trackline.detect.motion.sizes import Sizes, measure_sizes
from trackline.detect.motion.views import shrink

_EXAMINED = 12  # pictures in which animals are measured
_CUT = 0.35  # the threshold, as a share of the animals' contrast
_BLIND_THRESHOLD = 25.0  # when no animal was seen


@dataclass(frozen=True)
class Side:
    """How the animals darker, or lighter, than the background differ from it."""

    contrast: float
    level: float
    """Their grey level."""
    threshold: float


@dataclass(frozen=True)
class Scene:
    """A survey's findings. Its pictures have one pixel for each `cell` x `cell` of the video's."""

    cell: int
    backdrop: Image
    noise: float
    limits: Limits
    polarity: str
    threshold: float
    restless: Flags
    darkest: Image
    brightest: Image
    sizes: Sizes

    def mixture(self) -> Mixture:
        """A background model that starts from these findings."""
        mixture = Mixture(self.backdrop, self.noise, edge_slack(self.backdrop, self.cell), self.limits)
        mixture.add_modes(self.restless, self.darkest, self.brightest)
        return mixture

    def coarsened(self) -> "Scene":
        """The scene at the coarsest cell that still shows the usual animal's shape and the smallest one at all."""
        sizes, factor = self.sizes, 1
        widest = min(math.sqrt(sizes.usual / 100), math.sqrt(sizes.smallest / 25), sizes.minor)
        while sizes.measured and 2 * factor * self.cell <= min(widest, min(self.backdrop.shape) * self.cell / 48):
            factor *= 2
        backdrop, darkest, brightest = (shrink(each, factor) for each in (self.backdrop, self.darkest, self.brightest))
        restless = shrink(self.restless.view(np.uint8) * 255, factor) > 0
        pictures = {"backdrop": backdrop, "restless": restless, "darkest": darkest, "brightest": brightest}
        return replace(self, cell=self.cell * factor, **pictures)


def survey(
    pictures: Sequence[Image],
    arenas: ArenaMap,
    cell: int,
    settings: MotionSettings,
    count: int | None,
    empty: Image | None,
) -> Scene:
    """Study steadied `pictures`, in order of time. `empty` is the user's picture of the empty scene, steadied too."""
    ranks = sort_pixels(pictures)
    examined = pictures[:: math.ceil(len(pictures) / _EXAMINED)]
    noise = _noise(ranks)
    floor = max(8.0, 4.5 * noise)
    backdrop = remove_resting(ranks, floor) if empty is None else empty
    least = np.where(arenas >= 0, np.maximum(edge_slack(backdrop, cell), min(int(floor), 255)), 255).astype(np.uint8)
    sides = [_measure_side(examined, backdrop, least, floor, sign) for sign in (-1, 1)]
    if settings.threshold is not None:
        sides = [replace(side, threshold=settings.threshold) for side in sides]
        floor = min(floor, settings.threshold)

    def scene_for(polarity: str, backdrop: Image, restless: Flags) -> tuple[Scene, list[Records]]:
        wanted = (polarity != "light", polarity != "dark")
        limits = np.array(
            [_limits(side, floor) if used else np.full(256, NO_LIMIT) for side, used in zip(sides, wanted)]
        )
        threshold = min(side.threshold for side, used in zip(sides, wanted) if used)
        guess = measure_sizes([], backdrop.shape, cell, None, settings.body_size)
        scene = Scene(cell, backdrop, noise, limits.astype(np.int16), polarity, threshold, restless, ranks[0], ranks[-1], guess)  # fmt: skip
        mixture, finder = scene.mixture(), BlobFinder(arenas, cell, 2.5 * cell * cell)
        return scene, [finder.find(mixture.compare(picture), picture, backdrop).copy() for picture in examined]

    strongest = max(sides, key=lambda side: side.contrast)
    restless = find_restless(pictures, backdrop, strongest.threshold)
    polarity = settings.polarity
    if polarity == "auto":
        polarity = _choose_polarity([scene_for(side, backdrop, restless)[1] for side in ("dark", "light")], sides)
    if empty is None and len(pictures) >= 4:
        for name, side in zip(("dark", "light"), sides):
            if polarity in (name, "both") and side.contrast:
                cleared = remove_fidgeting(backdrop, examined, side.threshold, side.level, name == "dark")
                backdrop = cleared if count else np.where(restless, backdrop, cleared)
    scene, blobs = scene_for(polarity, backdrop, restless)
    return replace(scene, sizes=measure_sizes(blobs, backdrop.shape, cell, count, settings.body_size))


def _noise(ranks: Sequence[Image]) -> float:
    """The usual standard deviation of a pixel over time, from its quartiles."""
    low, high = (ranks[rank].ravel()[::37] for rank in (len(ranks) // 4, 3 * len(ranks) // 4))
    gaps = np.sort(high - low)
    return max(float(gaps[len(gaps) // 4 : 3 * len(gaps) // 4 + 1].mean()) / 1.35, 1.0)


def _measure_side(pictures: Sequence[Image], backdrop: Image, least: Image, floor: float, sign: int) -> Side:
    contrasts, levels, differences = [], [], []
    for picture in pictures:
        high, low = (picture, backdrop) if sign > 0 else (backdrop, picture)
        difference = np.maximum(high, low) - low
        pixels = np.flatnonzero(difference > least)
        if len(pixels) >= 6:
            values = difference.take(pixels)
            # Weighing by the square lets the animals outvote wide, faint patches.
            energy = np.cumsum(np.bincount(values) * np.arange(int(values.max()) + 1) ** 2)
            contrasts.append(int(np.searchsorted(energy, 0.55 * energy[-1])))
            levels.append(np.mean(picture.take(pixels[values >= contrasts[-1]])))
            differences.append(np.bincount(values, minlength=256))
    if not contrasts or max(contrasts) < 1.8 * floor:
        return Side(0.0, 128.0, max(floor, _BLIND_THRESHOLD))
    # Pictures with no animal in them say nothing.
    clear = np.flatnonzero(np.array(contrasts) >= max(0.5 * np.percentile(contrasts, 85), 1.8 * floor))
    contrast = float(np.median(np.take(contrasts, clear)))
    cut = _clear_of_shadows(np.sum(np.take(differences, clear, axis=0), axis=0), contrast)
    return Side(contrast, float(np.median(np.take(levels, clear))), max(floor, cut * contrast))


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


def _limits(side: Side, floor: float) -> NDArray[Any]:
    """The threshold at each background level: lower where the background is closer to the animals' own grey."""
    if not side.contrast:
        return np.full(256, round(side.threshold))
    room = np.abs(np.arange(256) - side.level) / side.contrast
    return np.round(np.maximum(side.threshold * np.clip(room, 0.45, 1.0), floor))


def _choose_polarity(blobs: Sequence[Sequence[Records]], sides: Sequence[Side]) -> str:
    """The side with more to show; both if the other also has solid bodies, not just glints and afterimages."""
    biggest = [
        np.array([found["mass"].max(initial=0.0) for found in pictures]) * side.contrast
        for pictures, side in zip(blobs, sides)
    ]
    dark, light = (float(np.percentile(masses, 65)) or 1e-3 * masses.max() for masses in biggest)
    if min(dark, light) >= 0.3 * max(dark, light):
        return "both"
    return "dark" if dark > light else "light"
