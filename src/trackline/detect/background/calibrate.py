"""What a few pictures of one view reveal: the empty scene, and how the animals look in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trackline.detect.background.components import ArenaMap, BlobFinder
from trackline.detect.background.contrast import Side, choose_polarity, limits_of, measure_side
from trackline.detect.background.initial import Spots, edge_slack, find_restless, remove_resting, sort_pixels
from trackline.detect.background.mog import NO_LIMIT, Limits, Mixture
from trackline.detect.background.settings import MotionSettings
from trackline.detect.background.sizes import Sizes, measure_sizes
from trackline.detect.background.views import shrink
from trackline.types import Bools, Image, Records

_EXAMINED = 12  # pictures in which animals are measured
_SIDES = ("dark", "light")


@dataclass(frozen=True)
class Scene:
    """A survey's findings. Its pictures have one pixel for each `cell` x `cell` of the video's."""

    cell: int
    backdrop: Image
    noise: float
    limits: Limits
    polarity: str
    threshold: float
    restless: Bools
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
        cell = self.cell * factor
        return replace(self, cell=cell, backdrop=backdrop, restless=restless, darkest=darkest, brightest=brightest)


def survey(
    pictures: Sequence[Image],
    arenas: ArenaMap,
    cell: int,
    settings: MotionSettings,
    count: int | None,
    empty: Image | None,
) -> Scene:
    """Study steadied `pictures`, in order of time. `empty` is the user's picture of the empty scene, steadied too."""
    ranks, examined = sort_pixels(pictures), pictures[:: math.ceil(len(pictures) / _EXAMINED)]
    noise = _noise(ranks)
    floor = min(max(8.0, 4.5 * noise), settings.threshold or 254)
    backdrop = remove_resting(ranks, floor) if empty is None else empty
    least = np.maximum(edge_slack(backdrop, cell / 2), int(floor))
    least[arenas < 0] = 255
    sides = {name: measure_side(examined, backdrop, least, floor, name == "dark") for name in _SIDES}
    sides = {name: replace(side, threshold=settings.threshold or side.threshold) for name, side in sides.items()}
    restless = find_restless(pictures, backdrop, max(sides.values(), key=lambda side: side.contrast).threshold)
    finder = BlobFinder(np.where(restless, np.int16(-1), arenas), cell, 2.5 * cell * cell)

    def examine(polarity: str, backdrop: Image) -> tuple[Scene, list[Records]]:
        used = _used(sides, polarity)
        rows = [limits_of(used[name], floor) if name in used else np.full(256, NO_LIMIT) for name in _SIDES]
        limits = np.array(rows, np.int16)
        mixture = Mixture(backdrop, noise, edge_slack(backdrop, cell), limits)
        blobs = [finder.find(mixture.compare(picture), picture, backdrop).copy() for picture in examined]
        sizes = measure_sizes(blobs, backdrop.shape, cell, count, settings.body_size)
        threshold = min(side.threshold for side in used.values())
        return Scene(cell, backdrop, noise, limits, polarity, threshold, restless, ranks[0], ranks[-1], sizes), blobs

    polarity: str = settings.polarity
    if polarity == "auto":
        polarity = choose_polarity([examine(name, backdrop)[1] for name in _SIDES], list(sides.values()))
    scene, blobs = examine(polarity, backdrop)
    for name, side in _used(sides, polarity).items():
        if empty is None and side.contrast and len(pictures) >= 4:
            spots = Spots(scene.backdrop, arenas >= 0 if count else (arenas >= 0) & ~restless, side, name == "dark")
            hiding = spots.fidgeting(examined) or spots.resembling(
                scene.sizes.usual / cell**2, _short(blobs, scene, count)
            )
            if hiding:
                scene, blobs = examine(polarity, spots.without(hiding))
    return scene


def _used(sides: dict[str, Side], polarity: str) -> dict[str, Side]:
    return {name: side for name, side in sides.items() if polarity in (name, "both")}


def _short(blobs: Sequence[Records], scene: Scene, count: int | None) -> int:
    """How many of `count` animals no picture has room for, if every blob holds at least one."""
    found = max(
        int(np.maximum(np.round(each["mass"] / scene.sizes.usual), each["mass"] > 0.3 * scene.sizes.smallest).sum())
        for each in blobs
    )
    return max((count or 0) - found, 0)


def _noise(ranks: Sequence[Image]) -> float:
    """The usual standard deviation of a pixel over time, from its quartiles."""
    low, high = (ranks[rank].ravel()[::37] for rank in (len(ranks) // 4, 3 * len(ranks) // 4))
    gaps = np.sort(high - low)
    return max(float(gaps[len(gaps) // 4 : 3 * len(gaps) // 4 + 1].mean()) / 1.35, 1.0)
