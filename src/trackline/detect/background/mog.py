"""The background as a mixture of Gaussians per pixel (after Stauffer and Grimson, 1999), and what differs from it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import inline_routine, lean_kernel, routine
from trackline.types import Bools, Float32s, Image, Ints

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
_NEW_LEVEL, _OTHER_MODE = 1, 2  # what is left to do at a pixel, once its heaviest mode has learnt
_BLOCK = 32  # flags that are tested at once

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
        """Per pixel of the picture last compared, 0 for background, else the strength of its difference."""
        self._foreground, self._found = np.empty(background.size + 1, np.int64), 0
        self._limits, self._noise, self._turn = limits, noise, 0
        self._modes = np.zeros((_MODES, 3, *background.shape), np.float32)
        self._modes[0, _MEAN], self._modes[0, _WEIGHT] = background, 1.0
        self._modes[0, _VARIANCE] = cv2.LUT(slack, (noise**2 + (np.arange(256) / _DEVIATIONS) ** 2).astype(np.float32))
        self._level_limits = np.array([cv2.LUT(background, side.astype(np.uint8)) for side in limits], np.uint8)
        darker, lighter = np.maximum(self._level_limits, slack)
        self._range = np.array([cv2.subtract(background, darker), cv2.add(background, lighter)], np.uint8)
        row = -(-background.shape[1] // _BLOCK) * _BLOCK
        self._flags, self._places, self._rates = np.zeros(row, np.uint8), np.zeros(row + 1, np.int64), np.zeros(row, _F)

    def add_modes(self, where: Bools, darkest: Image, brightest: Image) -> None:
        """Accept, at some pixels, everything between two grey levels as background."""
        low, high = darkest[where].astype(np.float32), brightest[where].astype(np.float32)
        self._modes[0, _WEIGHT][where] = 0.4
        for mode, share in ((1, 0.2), (2, 0.8)):
            self._modes[mode][:, where] = low + share * (high - low), ((high - low) / 10) ** 2, np.full_like(low, 0.3)

    def compare(self, picture: Image) -> Ints:
        """Set `strength`, and return the flat indices at which it is not 0. The array is reused."""
        state = self._range, self._modes, self.strength, self._foreground, self._flags, self._places
        self._found = _compare(picture, *state, self._found)
        return self._foreground[: self._found]

    def learn(self, picture: Image, seconds: float) -> None:
        """Learn from a picture taken `seconds` after the last. Rows take turns, since backgrounds change slowly."""
        turns = min(max(round(1 / (_UPDATES_PER_SECOND * seconds)), 1), 128)
        self._turn = (self._turn + 1) % turns
        rate = min(turns * seconds / _MEMORY, 0.06)
        state = self._modes, self._range, self._level_limits, self.background, self._flags, self._places, self._rates
        _learn(picture, self.no_update_mask, *state, self._limits, self._turn, turns, rate, self._noise**2)


@lean_kernel
def _compare(
    picture: Image,
    usual: Image,
    modes: Float32s,
    strength: Image,
    foreground: Ints,
    flags: Image,
    places: Ints,
    old: int,
) -> int:
    """Grade and list the pixels outside the heaviest mode's range, in place of the `old` ones. Returns their number."""
    pixels, count = strength.reshape(strength.size), 0
    for index in range(old):
        pixels[foreground[index]] = 0
    for y in range(picture.shape[0]):
        row, lows, highs = picture[y], usual[0, y], usual[1, y]
        for x in range(len(row)):
            flags[x] = (row[x] < lows[x]) | (row[x] > highs[x])
        for index in range(_list_set(flags, places)):
            x = places[index]
            seen, mean, explained = row[x], modes[0, _MEAN, y, x], False
            limit = abs((lows[x] if seen < lows[x] else highs[x]) - mean)
            for mode in range(1, _MODES):
                if modes[mode, _WEIGHT, y, x] <= _ESTABLISHED:
                    break
                reach = max(_DEVIATIONS * math.sqrt(modes[mode, _VARIANCE, y, x]), 0.7 * limit)
                explained |= abs(seen - modes[mode, _MEAN, y, x]) < reach
            if not explained:
                strength[y, x] = min(max(abs(seen - mean) / max(limit, 1.0), 1.0) * STRENGTH_AT_LIMIT, 255.0)
                foreground[count], count = y * len(row) + x, count + 1
    return count


@routine
def _list_set(flags: Image, places: Ints) -> int:
    """Write the places at which `flags`, a whole number of blocks, is not 0. Returns their number."""
    words, count = flags.view(np.uint64), 0
    for block in range(len(flags) // _BLOCK):
        if words[4 * block] | words[4 * block + 1] | words[4 * block + 2] | words[4 * block + 3]:
            for x in range(_BLOCK * block, _BLOCK * block + _BLOCK):
                places[count] = x
                count += flags[x] != 0
    return count


@lean_kernel
def _learn(
    picture: Image,
    no_update_mask: Image,
    modes: Float32s,
    usual: Image,
    level_limits: Image,
    background: Image,
    todo: Image,
    places: Ints,
    rates: Float32s,
    limits: Limits,
    first_row: int,
    step: int,
    rate: float,
    new_variance: float,
) -> None:
    """Nearly all pixels fit their heaviest mode, so that is tried a row at a time, in loops that run in SIMD lanes."""
    for y in range(first_row, picture.shape[0], step):
        row, sheltered, levels = picture[y], no_update_mask[y], background[y]
        darker, lighter, lows, highs = level_limits[0, y], level_limits[1, y], usual[0, y], usual[1, y]
        means, variances, weights = modes[0, _MEAN, y], modes[0, _VARIANCE, y], modes[0, _WEIGHT, y]
        rivalled = False
        for x in range(len(row)):
            rates[x] = _F(rate) * _F((sheltered[x] == 0) & ((row[x] != levels[x]) | (weights[x] <= _F(0.97))))
            rivalled |= weights[x] < _F(0.999)
        for mode in range(_MODES if rivalled else 1):
            _fade(modes[mode, _WEIGHT, y], rates)
        for x in range(len(row)):
            reach = _reach(darker[x], lighter[x])
            fits, means[x], variances[x], weights[x] = _fit(row[x], means[x], variances[x], weights[x], reach, rates[x])
            moved = np.int32(means[x] + _F(0.5)) != np.int32(levels[x])
            todo[x] = _NEW_LEVEL * moved | _OTHER_MODE * ((rates[x] > _F(0.0)) & ~fits)
        for index in range(_list_set(todo, places)):
            x = places[index]
            if todo[x] == _OTHER_MODE:
                _fit_others(modes[:, :, y, x], row[x], _reach(darker[x], lighter[x]), rates[x], new_variance)
            levels[x] = int(means[x] + 0.5)
            darker[x], lighter[x] = limits[0, levels[x]], limits[1, levels[x]]
        for x in range(len(row)):
            lows[x], highs[x] = _range(levels[x], darker[x], lighter[x], variances[x])


@routine
def _fade(weights: Float32s, rates: Float32s) -> None:
    for x in range(len(weights)):
        weights[x] *= (_F(1.0) - rates[x]) * _F(weights[x] > _F(1e-3))


@inline_routine
def _reach(darker: int, lighter: int) -> Any:
    """The difference from a mode's mean that fits it, however small its variance."""
    return _F(0.6) * min(_F(darker), _F(lighter))


@inline_routine
def _fit(seen: int, mean: Any, variance: Any, weight: Any, reach: Any, rate: Any) -> tuple[bool, Any, Any, Any]:
    """Whether `seen` fits a mode; and that mode's mean, variance and weight, which move towards it if so."""
    miss = _F(seen) - mean
    fits = miss * miss < max(reach * reach, _F(6.25) * variance)
    share = rate * _F(fits)
    mean += share / (weight + share) * miss
    return fits, mean, variance + share * (min(miss * miss, reach * reach) - variance), weight + share


@inline_routine
def _range(level: int, darker: int, lighter: int, variance: Any) -> tuple[Any, Any]:
    """The least and the greatest grey level that a mode accounts for."""
    spread = np.floor(_F(_DEVIATIONS) * np.sqrt(variance))
    low, high = _F(level) - max(_F(darker), spread), _F(level) + max(_F(lighter), spread)
    return np.int32(max(low, _F(0.0))), np.int32(min(high, _F(255.0)))


@routine
def _fit_others(modes: Float32s, seen: int, reach: Any, rate: Any, new_variance: float) -> None:
    """Fit the first of a pixel's lighter `modes` that can, or start one in place of the lightest; keep them sorted."""
    fits, place = False, 0
    while not fits and place + 1 < _MODES and modes[place + 1, _WEIGHT] > 0.0:
        place += 1
        mode = modes[place]
        fits, mode[0], mode[1], mode[2] = _fit(seen, mode[_MEAN], mode[_VARIANCE], mode[_WEIGHT], reach, rate)
    if not fits:
        place = _MODES - 1
        modes[place, _MEAN], modes[place, _VARIANCE], modes[place, _WEIGHT] = seen, new_variance, rate
    while place > 0 and modes[place, _WEIGHT] > modes[place - 1, _WEIGHT]:
        for part in range(3):
            modes[place, part], modes[place - 1, part] = modes[place - 1, part], modes[place, part]
        place -= 1
