"""The background as a mixture of Gaussians per pixel (after Stauffer and Grimson, 1999), and what differs from it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import inline_routine, lean_kernel, routine
from trackline.types import Bools, Float32s, Image

STRENGTH_AT_LIMIT = 32
"""The strength of a pixel that is just at the threshold. Strength is in proportion to the difference."""
NO_LIMIT = 255

_F = np.float32  # Numba would widen a sum with a plain number to 64 bits, which halves the SIMD lanes
_MODES = 3
_MEAN, _VARIANCE, _WEIGHT = 0, 1, 2
_DEVIATIONS = 3.5  # a pixel within this many of a background mode is background
_ESTABLISHED = 0.2  # the weight from which a mode is background
_MEMORY = 9.0  # seconds; a thing that stays put is background after a fifth of this
_UPDATES_PER_SECOND = 2.0  # times a second that each pixel learns
_NEW_LEVEL, _OTHER_MODE, _FITTED = 1, 2, 4  # what learning found at a pixel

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
        self._level_limits = np.array([cv2.LUT(background, side.astype(np.uint8)) for side in limits], np.uint8)
        darker, lighter = np.maximum(self._level_limits, slack)
        self._range = np.array([cv2.subtract(background, darker), cv2.add(background, lighter)], np.uint8)
        self._todo = np.zeros(background.shape[1], np.uint8)

    def add_modes(self, where: Bools, darkest: Image, brightest: Image) -> None:
        """Accept, at some pixels, everything between two grey levels as background."""
        low, high = darkest[where].astype(np.float32), brightest[where].astype(np.float32)
        self._modes[0, _WEIGHT][where] = 0.4
        for mode, share in ((1, 0.2), (2, 0.8)):
            self._modes[mode][:, where] = low + share * (high - low), ((high - low) / 10) ** 2, np.full_like(low, 0.3)

    def compare(self, picture: Image) -> Image:
        """Per pixel, 0 for background, else the strength of its difference. The array is reused."""
        _compare(picture, self._range, self._modes, self.strength)
        return self.strength

    def learn(self, picture: Image, seconds: float) -> None:
        """Learn from a picture taken `seconds` after the last. Rows take turns, since backgrounds change slowly."""
        turns = min(max(round(1 / (_UPDATES_PER_SECOND * seconds)), 1), 128)
        self._turn = (self._turn + 1) % turns
        rate = min(turns * seconds / _MEMORY, 0.06)
        state = self._modes, self._range, self._level_limits, self.background, self._todo
        _learn(picture, self.no_update_mask, *state, self._limits, self._turn, turns, rate, self._noise**2)


@lean_kernel
def _compare(picture: Image, usual: Image, modes: Float32s, strength: Image) -> None:
    """Grade the pixels outside the heaviest mode's range."""
    for y in range(picture.shape[0]):
        row, lows, highs, outside, anything = picture[y], usual[0, y], usual[1, y], strength[y], False
        for x in range(len(row)):
            differs = (row[x] < lows[x]) | (row[x] > highs[x])
            outside[x], anything = differs, anything | differs
        x = next_set(outside, 0) if anything else len(row)
        while x < len(row):
            seen, mean = row[x], modes[0, _MEAN, y, x]
            limit = abs((lows[x] if seen < lows[x] else highs[x]) - mean)
            outside[x] = min(max(abs(seen - mean) / max(limit, 1.0), 1.0) * STRENGTH_AT_LIMIT, 255.0)
            for mode in range(1, _MODES):
                if modes[mode, _WEIGHT, y, x] <= _ESTABLISHED:
                    break
                reach = max(_DEVIATIONS * math.sqrt(modes[mode, _VARIANCE, y, x]), 0.7 * limit)
                if abs(seen - modes[mode, _MEAN, y, x]) < reach:
                    outside[x] = 0
            x = next_set(outside, x + 1)


@routine
def next_set(row: Image, x: int) -> int:
    """The first place from `x` on at which a row is not 0, or else its length."""
    while x + 8 <= len(row) and not row[x : x + 8].view(np.uint64)[0]:
        x += 8
    while x < len(row) and not row[x]:
        x += 1
    return x


@routine
def any_set(row: Image) -> bool:
    """Whether a row has a pixel that is not 0. It has no branches, so it runs in SIMD lanes."""
    anything = False
    for x in range(len(row)):
        anything |= row[x] != 0
    return anything


@lean_kernel
def _learn(
    picture: Image,
    no_update_mask: Image,
    modes: Float32s,
    usual: Image,
    level_limits: Image,
    background: Image,
    todo: Image,
    limits: Limits,
    first_row: int,
    step: int,
    rate: float,
    new_variance: float,
) -> None:
    for y in range(first_row, picture.shape[0], step):
        darker, lighter, levels = level_limits[0, y], level_limits[1, y], background[y]
        _learn_heaviest(picture[y], no_update_mask[y], levels, darker, lighter, modes, usual, y, np.float32(rate), todo)
        x = next_set(todo, 0)
        while x < len(todo):
            if todo[x] == _OTHER_MODE:
                _update_modes(modes, y, x, picture[y, x], 0.6 * min(darker[x], lighter[x]), rate, new_variance)
            level = levels[x] = int(modes[0, _MEAN, y, x] + 0.5)
            darker[x], lighter[x] = limits[0, level], limits[1, level]
            usual[0, y, x], usual[1, y, x] = _range(level, darker[x], lighter[x], modes[0, _VARIANCE, y, x])
            x = next_set(todo, x + 1)


@routine
def _learn_heaviest(
    row: Image,
    sheltered: Image,
    levels: Image,
    darker: Image,
    lighter: Image,
    modes: Float32s,
    usual: Image,
    y: int,
    rate: Any,
    todo: Image,
) -> None:
    """`_update_modes` for the pixels of a row that fit their heaviest mode, which is nearly all, in SIMD lanes.

    Sets `todo` to `_OTHER_MODE` where a pixel does not fit, and to `_NEW_LEVEL` where its rounded mean has changed.
    """
    means, variances, weights = modes[0, _MEAN, y], modes[0, _VARIANCE, y], modes[0, _WEIGHT, y]
    seconds, thirds, lows, highs = modes[1, _WEIGHT, y], modes[2, _WEIGHT, y], usual[0, y], usual[1, y]
    for x in range(len(row)):
        learns = (sheltered[x] == 0) & ((row[x] != levels[x]) | (weights[x] <= _F(0.97)))
        miss, reach = _F(row[x]) - means[x], _F(0.6) * _F(min(darker[x], lighter[x]))
        fits = learns & (miss * miss < max(reach * reach, _F(6.25) * variances[x]))
        share = rate * _F(fits)
        weights[x] += share * (_F(1.0) - weights[x])
        means[x] += share / weights[x] * miss
        variances[x] += share * (min(miss * miss, reach * reach) - variances[x])
        moved = fits & (np.int32(means[x] + _F(0.5)) != np.int32(levels[x]))
        todo[x] = _NEW_LEVEL * moved | _OTHER_MODE * (learns & ~fits) | _FITTED * fits
    for x in range(len(row)):
        share = rate * _F(todo[x] >= _FITTED)
        seconds[x] *= (_F(1.0) - share) * _F(seconds[x] > _F(1e-3))
        thirds[x] *= (_F(1.0) - share) * _F(thirds[x] > _F(1e-3))
    for x in range(len(row)):
        low, high = _range(levels[x], darker[x], lighter[x], variances[x])
        lows[x], highs[x], todo[x] = low, high, todo[x] & (_FITTED - 1)


@inline_routine
def _range(level: int, darker: int, lighter: int, variance: Any) -> tuple[Any, Any]:
    """The least and the greatest grey level that a mode accounts for."""
    spread = np.floor(_F(_DEVIATIONS) * np.sqrt(variance))
    low, high = _F(level) - max(_F(darker), spread), _F(level) + max(_F(lighter), spread)
    return np.int32(max(low, _F(0.0))), np.int32(min(high, _F(255.0)))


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
