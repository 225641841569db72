"""How large the objects are, from the blobs in a few pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trackline.detect.background.components import Morphology
from trackline.types import Floats, Image, Records

ZOOMS = (0.4, 3.0)
"""How far perspective may shrink and enlarge a body."""

_OFTEN = 0.25  # of the blobs
_LARGE = 0.22  # of the picture's shorter side


@dataclass(frozen=True)
class Sizes:
    """The objects' typical sizes. A mass is an area in the video's pixels, in which faint pixels count less."""

    measured: bool
    """Whether any object was seen, or the user gave a size. If not, the rest is a guess."""
    mean_area: float
    smallest: float
    largest: float
    """The mass of the largest single object."""
    major: float
    minor: float
    """A quarter of a usual body's length and width."""
    strength: float
    """A usual body's mean difference from the background, in thresholds."""
    middle: float = 0.0
    perspective: float = 0.0
    """The sizes hold at the row `middle`, and lengths grow by this share with each row below it."""


def measure_sizes(
    pictures: Sequence[Records], shape: tuple[int, ...], cell: int, count: int | None, length: float | None
) -> Sizes:
    """Sizes from each picture's blobs, the number of objects if known, and the user's body length if given."""
    seen = [blobs[np.argsort(-blobs["mass"])] for blobs in pictures if len(blobs)]
    seen = [blobs for blobs in seen if blobs["mass"][0] >= 6 * cell * cell]
    if not seen:
        major = (length or 0.04 * max(shape) * cell + 4) / 4
        mass = 2 * math.pi * major * major
        return Sizes(length is not None, mass, mass if length else 16.0 * cell * cell, mass, major, major / 2, 1.5)
    middle, perspective = _perspective(seen) if (count or 4) > 3 else (0.0, 0.0)
    for found in seen:
        zoom = np.clip(1 + perspective * (found["y"] - middle), *ZOOMS)
        for name, power in (("major", 1), ("minor", 1), ("mass", 2), ("sum_strength", 2)):
            found[name] /= zoom**power
        found[:] = found[np.argsort(-found["mass"])]
    # Every picture has one vote, so that a hand in one of them cannot outweigh the objects in the rest.
    blobs = np.concatenate(seen)
    votes = np.concatenate([found["mass"] / found["mass"].sum() for found in seen])
    margin = np.min([blobs["x1"], blobs["y1"], shape[1] * cell - blobs["x2"], shape[0] * cell - blobs["y2"]], axis=0)
    votes[margin < cell] *= 0.1  # the picture's edge may cut these
    usual = _weighted_quantile(blobs["mass"], votes, 0.4)
    alike = np.abs(np.log(blobs["mass"] / usual)) < 0.4
    major, minor = (float(np.median(blobs[axis][alike])) for axis in ("major", "minor"))
    strength = float(np.median(blobs["sum_strength"][alike] / blobs["mass"][alike]))

    objects = [_plausible(found, strength)[:count] for found in seen]
    numbers = np.array([len(masses) for masses in objects])
    number = max(int(np.percentile(numbers, 50 if count is None else 75, method="lower")), 1)
    smallest = float(np.median([masses[number - 1] for masses in objects if len(masses) >= number] or usual))
    # Pictures with the most blobs have the fewest objects touching.
    large = np.array([np.count_nonzero(masses > 0.3 * usual) for masses in objects])
    apart = [masses[len(masses) // 12] for masses, n in zip(objects, large) if n >= max(np.percentile(large, 70), 1)]
    largest = max(float(np.median(apart or usual)), usual)
    if length is not None:
        zoom = length / (4 * major)
        aspect = min(minor / zoom, minor) / major if zoom < 1 else minor / major
        major, minor = length / 4, min(aspect, 1.0) * length / 4
        usual = smallest = largest = usual * zoom * zoom
    smallest = min(max(smallest, usual / (1000 if count else 100)), usual)
    return Sizes(True, usual, smallest, largest, major, minor, strength, middle, perspective)


def choose_morphology(masks: Sequence[Image], sizes: Sizes, shape: tuple[int, ...], cell: int) -> Morphology:
    """How to clean the foreground, given the `masks` of some large blobs. Most footage needs no cleaning.

    Holes, such as a car's windows, show that objects are partly the colour of the ground, and so may fall apart.
    So may very large objects, which span all kinds of ground.
    A tail or tether holds little of the area, but stretches the ellipse and drags its centre; legs and wings do not.
    """
    masks = [mask for mask in masks if np.count_nonzero(mask) * cell * cell > 0.5 * sizes.mean_area]
    if not masks:
        return Morphology()
    radius = float(np.median([cv2.distanceTransform(mask, cv2.DIST_L2, 3).max() for mask in masks]))
    width, holed, stretched = int(min(0.5 * radius, 0.4 * math.sqrt(sizes.smallest) / cell)) | 1, [], []
    for mask in masks:
        holed.append(np.count_nonzero(cv2.connectedComponents(1 - mask)[1] > 1) > 0.05 * np.count_nonzero(mask))
        whole, core = map(cv2.moments, (mask, cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((width, width)))))
        spreads = [(each["mu20"] + each["mu02"]) / max(each["m00"], 1) for each in (whole, core)]
        stretched.append(core["m00"] > 0.5 * whole["m00"] and spreads[0] > 2 * spreads[1])
    if np.mean(stretched) >= _OFTEN > np.mean(holed):
        return Morphology(opening=width * cell)
    side = math.sqrt(sizes.mean_area)
    return Morphology(closing=0.15 * side if np.mean(holed) >= _OFTEN or side > _LARGE * min(shape) * cell else 0)


def _perspective(pictures: Sequence[Records]) -> tuple[float, float]:
    """The middle row and the growth per row, if blobs are plainly larger lower down, as under a slanting camera."""
    blobs = np.concatenate([found[found["mass"] > 0.08 * found["mass"][0]][:30] for found in pictures])
    if len(blobs) < max(30, 3 * len(pictures)):
        return 0.0, 0.0
    rows, sides = blobs["y"], np.sqrt(blobs["mass"])
    down, growth = rows[:, None] - rows, sides[:, None] - sides
    pairs = down > 0.5 * rows.std()
    if not pairs.any() or np.mean(growth[pairs] > 0) < 0.72:
        return 0.0, 0.0
    return float(np.median(rows)), float(np.median(growth[pairs] / down[pairs]) / np.median(sides))


def _plausible(blobs: Records, strength: float) -> Floats:
    """The masses of the blobs, sorted, that are neither faint nor crumbs beside a much larger one."""
    blobs = blobs[blobs["sum_strength"] / blobs["mass"] > 1 + 0.35 * (strength - 1)][:300]
    distance = np.hypot(blobs["x"][:, None] - blobs["x"], blobs["y"][:, None] - blobs["y"])
    crumb = ((distance < 4 * blobs["major"]) & (blobs["mass"][:, None] < 0.3 * blobs["mass"])).any(axis=1)
    return np.array(blobs["mass"][~crumb])


def _weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])
