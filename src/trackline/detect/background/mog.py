"""The background as a mixture of Gaussians per pixel (after Stauffer and Grimson, 1999), and what differs from it."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Bools, Float32s, Image

STRENGTH_AT_LIMIT = 32
"""The strength of a pixel that is just at the threshold. Strength is in proportion to the difference."""
NO_LIMIT = 255

_MODES = 3
_MEAN, _VARIANCE, _WEIGHT = 0, 1, 2
_DEVIATIONS = 3.5  # a pixel within this many of a background mode is background
_ESTABLISHED = 0.2  # the weight from which a mode is background
_MEMORY = 9.0  # seconds; a thing that stays put is background after a fifth of this
_UPDATES_PER_SECOND = 2.0  # times a second that each pixel learns

Limits = NDArray[np.int16]
"""(2, 256): per background grey level, how much darker and how much lighter an object must be; or `NO_LIMIT`."""


class MixtureOfGaussians:
    """Each pixel's modes, heaviest first, and the range of grey levels that the heaviest accounts for.

    `noise` is a pixel's standard deviation, and `slack` a difference per pixel that is background all the same.
    """

    def __init__(self, background: Image, noise: float, slack: Image, limits: Limits) -> None:
        self.background = background.copy()
        """The mean of each pixel's heaviest mode."""
        self.no_update_mask = np.zeros_like(background)
        """Nothing is learnt where this is not 0."""
        self.strength = np.zeros_like(background)
        """The result of `compare`."""
        self._limits, self._noise, self._turn = limits, noise, 0
        self._modes = np.zeros((_MODES, 3, *background.shape), np.float32)
        self._modes[0, _MEAN], self._modes[0, _WEIGHT] = background, 1.0
        self._modes[0, _VARIANCE] = cv2.LUT(slack, (noise**2 + (np.arange(256) / _DEVIATIONS) ** 2).astype(np.float32))
        darker, lighter = (np.maximum(cv2.LUT(background, side.astype(np.uint8)), slack) for side in limits)
        self._range = np.array([cv2.subtract(background, darker), cv2.add(background, lighter)], np.uint8)

    def add_modes(self, where: Bools, darkest: Image, brightest: Image) -> None:
        """Accept, at some pixels, everything between two grey levels as background."""
        low, high = darkest[where].astype(np.float32), brightest[where].astype(np.float32)
        self._modes[0, _WEIGHT][where] = 0.4
        for mode, share in ((1, 0.2), (2, 0.8)):
            self._modes[mode][:, where] = low + share * (high - low), ((high - low) / 10) ** 2, np.full_like(low, 0.3)

    def compare(self, picture: Image) -> Image:
        """Per pixel, 0 for background, else the strength of its difference. The array is reused."""
        cv2.inRange(picture, self._range[0], self._range[1], self.strength)
        cv2.bitwise_not(self.strength, self.strength)
        _compare(picture, self._range, self._modes, self.strength)
        return self.strength

    def learn(self, picture: Image, seconds: float) -> None:
        """Learn from a picture taken `seconds` after the last. Rows take turns, since backgrounds change slowly."""
        turns = min(max(round(1 / (_UPDATES_PER_SECOND * seconds)), 1), 128)
        self._turn = (self._turn + 1) % turns
        rate = min(turns * seconds / _MEMORY, 0.06)
        state = self._modes, self._range, self.background
        _learn(picture, self.no_update_mask, *state, self._limits, self._turn, turns, rate, self._noise**2)


@lean_kernel
def _compare(picture: Image, usual: Image, modes: Float32s, strength: Image) -> None:
    """Grade the pixels outside the heaviest mode's range. `strength` comes in as a mask of those."""
    for y in range(picture.shape[0]):
        for x in range(picture.shape[1] if any_set(strength[y]) else 0):
            if strength[y, x]:
                seen, mean = picture[y, x], modes[0, _MEAN, y, x]
                limit = abs(usual[0 if seen < usual[0, y, x] else 1, y, x] - mean)
                strength[y, x] = min(max(abs(seen - mean) / max(limit, 1.0), 1.0) * STRENGTH_AT_LIMIT, 255.0)
                for mode in range(1, _MODES):
                    reach = max(_DEVIATIONS * math.sqrt(modes[mode, _VARIANCE, y, x]), 0.7 * limit)
                    if modes[mode, _WEIGHT, y, x] > _ESTABLISHED and abs(seen - modes[mode, _MEAN, y, x]) < reach:
                        strength[y, x] = 0


@routine
def any_set(row: Image) -> bool:
    """Whether a row has a pixel that is not 0. It has no branches, so it runs in SIMD lanes."""
    anything = np.uint8(0)
    for x in range(len(row)):
        anything |= row[x]
    return bool(anything)


@lean_kernel
def _learn(
    picture: Image,
    no_update_mask: Image,
    modes: Float32s,
    usual: Image,
    background: Image,
    limits: Limits,
    first_row: int,
    step: int,
    rate: float,
    new_variance: float,
) -> None:
    for y in range(first_row, picture.shape[0], step):
        for x in range(picture.shape[1]):
            seen = picture[y, x]
            if no_update_mask[y, x] or (seen == background[y, x] and modes[0, _WEIGHT, y, x] > 0.97):
                continue
            level = background[y, x]
            _update_modes(modes, y, x, seen, 0.6 * min(limits[0, level], limits[1, level]), rate, new_variance)
            level = background[y, x] = int(modes[0, _MEAN, y, x] + 0.5)
            spread = int(_DEVIATIONS * math.sqrt(modes[0, _VARIANCE, y, x]))
            usual[0, y, x] = max(level - max(limits[0, level], spread), 0)
            usual[1, y, x] = min(level + max(limits[1, level], spread), 255)


@routine
def _update_modes(modes: Float32s, y: int, x: int, seen: float, reach: float, rate: float, new_variance: float) -> None:
    """Move the first mode that fits towards `seen`, or start one in place of the lightest; keep them sorted."""
    fit = -1
    for mode in range(_MODES):
        weight = modes[mode, _WEIGHT, y, x]
        if weight == 0.0:
            break
        miss = seen - modes[mode, _MEAN, y, x]
        weight = weight * (1.0 - rate) if weight > 1e-3 else 0.0
        if fit < 0 and miss * miss < max(reach * reach, 6.25 * modes[mode, _VARIANCE, y, x]):
            fit, weight = mode, weight + rate
            modes[mode, _MEAN, y, x] += rate / weight * miss
            modes[mode, _VARIANCE, y, x] += rate * (min(miss * miss, reach * reach) - modes[mode, _VARIANCE, y, x])
        modes[mode, _WEIGHT, y, x] = weight
    if fit < 0:
        fit = _MODES - 1
        modes[fit, _MEAN, y, x], modes[fit, _VARIANCE, y, x], modes[fit, _WEIGHT, y, x] = seen, new_variance, rate
    while fit > 0 and modes[fit, _WEIGHT, y, x] > modes[fit - 1, _WEIGHT, y, x]:
        for part in range(3):
            modes[fit, part, y, x], modes[fit - 1, part, y, x] = modes[fit - 1, part, y, x], modes[fit, part, y, x]
        fit -= 1
