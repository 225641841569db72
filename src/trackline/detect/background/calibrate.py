"""Calibration from a few frames of one view: the background, and the contrast and size of the objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from trackline.detect.background import MotionSettings
from trackline.detect.background.components import ArenaMap, BlobFinder, Morphology
from trackline.detect.background.contrast import ColourContrast, Contrast, choose_polarity, limits_of, measure_contrast
from trackline.detect.background.initial import (
    RESTING,
    SQUARE,
    Quartiles,
    Spots,
    edge_tolerance,
    estimate_background,
    find_dynamic,
    find_restless_grain,
    misfit,
    noise_floor,
    without_grain,
    without_spots,
)
from trackline.detect.background.mog import NO_LIMIT, Limits, MixtureOfGaussians
from trackline.detect.background.sampling import LEAST_AREA, LEAST_BODY, Sample, shrink
from trackline.detect.background.sizes import Sizes, choose_morphology, measure_sizes
from trackline.types import Bools, Image, Ints, Records

_EXAMINED = 12  # pictures in which objects are measured
_AS_IT_IS = Morphology()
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
    morphology: Morphology
    colour: ColourContrast | None = None
    """Given if brightness is not enough."""
    grainy: bool = False
    """Whether pictures go through `without_grain`."""

    def working_picture(self, picture: Image, cell: int) -> Image:
        """A picture, whose pixels are `cell` of the video's wide, as this calibration's are."""
        return (without_grain if self.grainy else shrink)(picture, self.cell // cell)

    def finder(self, arenas: ArenaMap) -> BlobFinder:
        """What finds the blobs in this calibration's pictures."""
        return BlobFinder(arenas, self.cell, max(0.2 * self.sizes.smallest, 2.5 * self.cell**2), self.morphology)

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
        widest = min(math.sqrt(sizes.mean_area / LEAST_AREA), math.sqrt(sizes.smallest / 25), sizes.minor)
        widest *= sizes.measured and not self.grainy
        while 2 * factor * self.cell <= min(widest, min(self.background.shape) * self.cell / 48):
            factor *= 2
        background, darkest, brightest = (
            shrink(each, factor) for each in (self.background, self.darkest, self.brightest)
        )
        dynamic = shrink(self.dynamic.view(np.uint8) * 255, factor) > 0
        pictures = {"background": background, "dynamic": dynamic, "darkest": darkest, "brightest": brightest}
        colour = self.colour and self.colour.within(background.shape)
        return replace(self, cell=self.cell * factor, colour=colour, **pictures)  # type: ignore[arg-type]


def calibrate(
    samples: Sequence[Sample],
    arenas: ArenaMap,
    cell: int,
    settings: MotionSettings,
    counts: Sequence[int],
    empty: Image | None,
) -> Calibration:
    """Calibrate on the stabilised `samples` of one view.

    Parameters
    ----------
    arenas, cell
        (H, W) the arena of each pixel of a sample, and the side of that pixel in the video's pixels.
    counts
        The number of objects: one for each arena, or one in all, or none if it is unknown.
    empty
        (H, W) the user's picture of the background, stabilised too.
    """
    most = (settings.body_size or math.inf) / (2 * LEAST_BODY * cell)
    if grain := find_restless_grain([sample.picture for sample in samples], most):
        samples = [replace(sample, picture=without_grain(sample.picture, grain)) for sample in samples]
        height, width = samples[0].picture.shape
        arenas, cell = arenas[grain // 2 :: grain, grain // 2 :: grain][:height, :width], cell * grain
        empty = None if empty is None else without_grain(empty, grain)
    study = _Study([sample.picture for sample in samples], arenas, cell, settings, counts, empty)
    found, colour = study.found, None
    pairs = [(samples[index].picture, samples[index].chroma) for index in study.busy]
    if (
        len(samples) >= 4
        and not grain
        and any(cv2.absdiff(chroma, samples[0].chroma).max() > study.floor for _, chroma in pairs)
    ):
        chosen = found.polarity != "both" and (found.sizes.measured or settings.polarity != "auto")
        dark = found.polarity == "dark" if chosen else bool(found.background.mean() > 128)
        colour = ColourContrast.of([sample.chroma for sample in samples[:: len(samples) // 17 + 1]], dark)
        if colour.is_needed(pairs, found.background, found.limits):
            pictures = [colour.apply(sample.picture, sample.chroma, found.background) for sample in samples]
            study = _Study(pictures, arenas, cell, settings, counts, empty)
        else:
            colour = None
    if empty is None and len(samples) >= 4:
        study.uncover_resting()
    return replace(study.found, colour=colour, grainy=grain > 0)


class _Study:
    """Calibration from grey pictures. `found` is the result so far; `blobs` are those of the `busy` pictures."""

    def __init__(
        self,
        pictures: Sequence[Image],
        arenas: ArenaMap,
        cell: int,
        settings: MotionSettings,
        counts: Sequence[int],
        empty: Image | None,
    ) -> None:
        self._arenas, self._cell, self._counts, self._length = arenas, cell, counts, settings.body_size
        ranks = Quartiles.of(pictures)
        self._extremes, (self._noise, floor) = (ranks.least, ranks.most), noise_floor(ranks)
        self.floor = floor = min(floor, settings.threshold or floor)
        background = estimate_background(pictures, ranks, floor) if empty is None else empty
        least = np.maximum(edge_tolerance(background, cell / 2), int(floor))
        least[arenas < 0] = 255
        busy = np.arange(len(pictures)) if counts else _busy(pictures, background, least)
        self.busy = busy[:: math.ceil(len(busy) / _EXAMINED)]
        self._spread = pictures[:: math.ceil(len(pictures) / _EXAMINED)]
        self._pictures = [pictures[index] for index in self.busy]
        sides = {name: measure_contrast(self._pictures, background, least, floor, name == "dark") for name in _SIDES}
        self._sides = {
            name: replace(side, threshold=settings.threshold or side.threshold) for name, side in sides.items()
        }
        strongest = max(self._sides.values(), key=lambda side: side.contrast)
        self._dynamic = find_dynamic(pictures, background, strongest.threshold)
        self._polarity: str = settings.polarity
        if self._polarity == "auto":
            blobs = [self._find(self._pictures, background, self._limits(name)) for name in _SIDES]
            self._polarity = choose_polarity(blobs, list(self._sides.values()))
        self._examine(background)

    def _used(self, polarity: str) -> dict[str, Contrast]:
        return {name: side for name, side in self._sides.items() if polarity in (name, "both")}

    def _limits(self, polarity: str) -> Limits:
        used = self._used(polarity)
        rows = [limits_of(used[name], self.floor) if name in used else np.full(256, NO_LIMIT) for name in _SIDES]
        return np.array(rows, np.int16)

    def _find(
        self, pictures: Sequence[Image], background: Image, limits: Limits, morphology: Morphology = _AS_IT_IS
    ) -> list[Records]:
        mixture = MixtureOfGaussians(background, self._noise, edge_tolerance(background, self._cell), limits)
        finder = BlobFinder(
            np.where(self._dynamic, np.int16(-1), self._arenas), self._cell, 2.5 * self._cell**2, morphology
        )
        blobs, self._shapes = [], []
        for picture in pictures:
            blobs.append(finder.find(picture, mixture).copy())
            self._shapes += finder.largest_shapes(blobs[-1])
        return blobs

    def _examine(self, background: Image) -> None:
        limits, shape, count = self._limits(self._polarity), background.shape, sum(self._counts) or None
        self.blobs = self._find(self._pictures, background, limits)
        sizes = measure_sizes(self.blobs, shape, self._cell, count, self._length)
        morphology = choose_morphology(self._shapes, sizes, shape, self._cell)
        if any(morphology):
            self.blobs = self._find(self._pictures, background, limits, morphology)
            sizes = measure_sizes(self.blobs, shape, self._cell, count, self._length)
        threshold = min(side.threshold for side in self._used(self._polarity).values())
        found = self._cell, background, self._noise, limits, self._polarity, threshold, self._dynamic
        self.found = Calibration(*found, *self._extremes, sizes, morphology)

    def uncover_resting(self) -> None:
        """Paint objects that never leave their place out of the background."""
        inside = self._arenas >= 0
        for name, side in self._used(self._polarity).items():
            if not side.contrast:
                continue
            allowed = inside if self._counts else inside & ~self._dynamic
            spots = Spots(self.found.background, allowed, side.level, side.threshold, name == "dark", self._spread)
            # A small mark stirs too if the camera trembles. It counts only as the still core of a larger object.
            least = RESTING.part * self.found.sizes.mean_area
            covered = [spots.touching(blobs[blobs["mass"] > least], self._cell).any(axis=1) for blobs in self.blobs]
            sized = (spots.areas * self._cell**2 > least) | (np.mean(covered, axis=0) >= RESTING.always_stirring)
            chosen = np.flatnonzero(sized & (spots.stirring >= RESTING.always_stirring))
            # A blob at the edge of a much larger spot may be a leg, so it does not count as an object here.
            owners = [spots.owner(blobs, self._cell) for blobs in self.blobs]
            free = [blobs[owner < 0] for blobs, owner in zip(self.blobs, owners)]
            if (missing := self._missing(free).sum() - len(chosen)) > 0:
                touches = np.concatenate([np.setdiff1d(owner, [-1, *chosen]) for owner in owners])
                limbed, often = np.unique(touches, return_counts=True)
                best = np.argsort(-often)[:missing]
                chosen = np.append(chosen, limbed[best][often[best] >= RESTING.often_stirring * len(owners)])
            if len(chosen):
                self._examine(spots.without(chosen))
            if self._missing(self.blobs).any():
                self._uncover_lookalikes(name)

    def _uncover_lookalikes(self, polarity: str) -> None:
        """Make up the count with the resting spots most like the moving objects, first in arenas that lack one."""
        found, moving, missing = self.found, np.concatenate(self.blobs), self._missing(self.blobs)
        moving = moving[np.abs(np.log(moving["mass"] / found.sizes.mean_area)) < math.log(2)]
        if not len(moving):
            return
        ground = without_spots(found.background, 8 * found.sizes.minor / self._cell + 3, dark=polarity == "dark")
        [spots] = self._find([found.background], ground, self._limits(polarity), found.morphology)
        deviation, background = misfit(spots, moving), found.background.copy()
        occupied = np.isin(spots["arena"], moving["arena"])
        for index in np.lexsort((deviation, occupied)):
            spot, group = spots[index], spots["arena"][index] if len(missing) > 1 else 0
            if deviation[index] < RESTING.deviations and missing[group]:
                x1, y1, x2, y2 = (int(spot[name]) // self._cell for name in ("x1", "y1", "x2", "y2"))
                window = np.s_[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1]
                near = cv2.dilate((cv2.absdiff(ground[window], background[window]) > self.floor).view(np.uint8), SQUARE)
                np.copyto(background[window], ground[window], where=near > 0)
                missing[group] -= 1
        if (background != found.background).any():
            self._examine(background)

    def _missing(self, pictures: Sequence[Records]) -> Ints:
        """For each of the counts, how many objects these blobs have no room for, even in the better pictures."""
        sizes, groups = self.found.sizes, len(self._counts)
        if not groups:
            return np.zeros(0, np.int64)
        seen = [
            np.bincount(
                blobs["arena"] * (groups > 1),
                np.maximum(np.round(blobs["mass"] / sizes.largest), blobs["mass"] > 0.4 * sizes.smallest),
                groups,
            )
            for blobs in pictures
        ]
        return np.maximum(self._counts - np.percentile(seen, 60, axis=0, method="lower").astype(np.int64), 0)  # type: ignore[no-any-return]


def _busy(pictures: Sequence[Image], background: Image, least: Image) -> Ints:
    """The indices of the pictures that show something. Between two cars, a road shows only specks."""
    changed = ((cv2.absdiff(picture[::2, ::2], background[::2, ::2]) > least[::2, ::2]) for picture in pictures)
    areas = np.array([np.count_nonzero(mask) for mask in changed])
    return np.flatnonzero(areas >= 0.2 * np.percentile(areas, 85))
