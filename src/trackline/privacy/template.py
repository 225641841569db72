"""Template tracking of one object: the shift by normalised cross-correlation, then size and angle by Lucas-Kanade."""

import math

import numpy as np

from trackline.core.compiler.jit import kernel, routine, simd_routine
from trackline.types import Float32s, Floats, Image

_SIDE = 32
"""The template's width and height. It shows the object with some of its surroundings, such as hair and neck."""
_RIM = 6
"""Template pixels on each side of the object itself."""
_CONTEXT, _WIDE_CONTEXT = 1.6, 8.0
"""Object sizes across the template, and across the coarse one that shows how far the camera has jumped."""
_NEAR, _FAR = 4, 18
"""Template pixels from the expected place that are searched first, and at most: nine tenths of the object's size."""
_GOOD_MATCH = 0.85
"""A match this good ends the search."""
_PENALTY = 0.08
"""A match that is `_FAR` from the expected place counts this much less."""
_MOST_CHANGE = 0.05
"""Of the size's logarithm, and of the angle in radians, in one frame."""
_DAMPING = 600.0
"""Of that change, times the mismatch. A poor match says little about size and angle."""
_LEARNING = 0.25
"""The share of the template that each frame replaces."""
_DARK = 45.0
"""A mean grey level, of the object and of its surroundings. Black hair in good light is not darkness."""

_MIDDLE = (_SIDE - 1) / 2
_TAPER = np.exp(-((np.arange(_SIDE) - _MIDDLE) ** 2) / (2 * (0.3 * _SIDE) ** 2))
_FIRST, _LAST, _TEMPLATE, _SURROUNDINGS, _FOUND = range(5)
"""The patches that are kept of an object. Each has a mean of 0 and a deviation of 1."""
_X, _Y, _WIDTH, _HEIGHT, _ANGLE, _SPEED_X, _SPEED_Y, _LIGHT = range(8)
"""The numbers of its state. `_LIGHT` is the mean grey level of its surroundings."""


class Template:
    """An object that is followed from its (4,) `box` in a contiguous grey picture."""

    def __init__(self, grey: Image, box: Floats) -> None:
        self._state = np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2], np.zeros(4)])
        self._patches = np.empty((5, _SIDE * _SIDE), np.float32)
        _remember(grey, self._state, self._patches)
        self._patches[[_FIRST, _TEMPLATE]] = self._patches[_LAST]
        self.match = 1.0
        """Correlation with the recent frames."""
        self.match_with_first = 1.0
        """Correlation of the object itself with its first frame."""
        self.match_with_last = 1.0
        """Correlation of the object itself with the frame before."""
        self.dark = False
        self.box = tuple(box.tolist())
        """The bounding box of the first box, moved, scaled and turned with the object."""
        self.has_left = False
        """Whether that is outside the picture."""

    @property
    def is_lost(self) -> bool:
        """Whether the last frame held no fair match. Noise lowers every match in the dark."""
        return self.match < 0.2 if self.dark else self.match < 0.45 or self.match_with_last < 0.3

    def step(self, grey: Image) -> None:
        """Move to the best match in the next frame, if there is a fair one."""
        self.match, self.match_with_first, self.match_with_last, self.dark = _step(grey, self._state, self._patches)
        x, y, width, height, angle = self._state[:5].tolist()
        cos, sin = abs(math.cos(angle)) / 2, abs(math.sin(angle)) / 2
        across, down = cos * width + sin * height, sin * width + cos * height
        self.box = x - across, y - down, x + across, y + down
        self.has_left = not (-across < x < grey.shape[1] + across and -down < y < len(grey) + down)


@kernel
def _step(grey: Image, state: Floats, patches: Float32s) -> tuple[float, float, float, bool]:
    """`Template.step`. It searches near the expected place, then far from it, then where the surroundings went."""
    reach = _SIDE + 2 * _FAR
    pixels, sums = np.empty((2, reach * reach), np.float32), np.empty((3, reach + 1, reach + 1))
    found, template = patches[_FOUND], patches[_TEMPLATE]
    match, x, y, jumped = -2.0, 0.0, 0.0, False
    for attempt in range(3):
        at_x, at_y = state[_X] + state[_SPEED_X], state[_Y] + state[_SPEED_Y]
        if attempt == 2:
            at_x, at_y = state[_X], state[_Y]
            at_x, at_y, _ = _search(grey, state, at_x, at_y, _WIDE_CONTEXT, _FAR, patches[_SURROUNDINGS], pixels, sums)
        radius = _FAR if attempt else _NEAR
        at_x, at_y, is_peak = _search(grey, state, at_x, at_y, _CONTEXT, radius, template, pixels, sums)
        _cut(grey, state, at_x, at_y, _CONTEXT, _SIDE, found)
        score = _correlation(found, template, 0)
        if attempt < 2 or score > match + 0.05:
            match, x, y, jumped = score, at_x, at_y, attempt == 2
        if match >= _GOOD_MATCH and (is_peak or attempt):
            break
    if (x, y) != (at_x, at_y):
        _cut(grey, state, x, y, _CONTEXT, _SIDE, found)
    if jumped:
        state[_X], state[_Y], state[_SPEED_X], state[_SPEED_Y] = x, y, 0.0, 0.0
    dark = max(_standardise(found), state[_LIGHT]) < _DARK
    first, last = _correlation(found, patches[_FIRST], _RIM), _correlation(found, patches[_LAST], _RIM)
    if match > 0.3:
        state[_SPEED_X] = 0.7 * state[_SPEED_X] + 0.15 * (x - state[_X])
        state[_SPEED_Y] = 0.7 * state[_SPEED_Y] + 0.15 * (y - state[_Y])
        state[_X], state[_Y] = x, y
        _refine(state, found, template, match, sums[0])
        _remember(grey, state, patches)
        for k in range(len(template)):
            template[k] += _LEARNING * (patches[_LAST, k] - template[k])
    return match, first, last, dark


@kernel
def _remember(grey: Image, state: Floats, patches: Float32s) -> None:
    """Take the object's last patch and its surroundings from this frame."""
    for kind, context in ((_LAST, _CONTEXT), (_SURROUNDINGS, _WIDE_CONTEXT)):
        _cut(grey, state, state[_X], state[_Y], context, _SIDE, patches[kind])
        state[_LIGHT] = _standardise(patches[kind])


@routine
def _axes(state: Floats, context: float) -> tuple[float, float, float, float]:
    """The x and y in the picture of one template pixel to the right, and of one down."""
    cos, sin = math.cos(state[_ANGLE]) * context / _SIDE, math.sin(state[_ANGLE]) * context / _SIDE
    return cos * state[_WIDTH], sin * state[_WIDTH], -sin * state[_HEIGHT], cos * state[_HEIGHT]


@simd_routine
def _cut(grey: Image, state: Floats, x: float, y: float, context: float, side: int, out: Float32s) -> None:
    """Fill `out` with `side` rows of `side` template pixels around a point. Large pixels average four samples."""
    right_x, right_y, down_x, down_y = _axes(state, context)
    taps = 2 if max(state[_WIDTH], state[_HEIGHT]) * context > 2 * _SIDE else 1
    last_y, last_x = grey.shape[0] - 1, grey.shape[1] - 1
    out[: side * side] = 0
    for tap in range(taps * taps):
        for row in range(side):
            across, down = (tap % taps + 0.5) / taps - side / 2, row + (tap // taps + 0.5) / taps - side / 2
            start_x, start_y = x - 0.5 + across * right_x + down * down_x, y - 0.5 + across * right_y + down * down_y
            for column in range(side):
                u = max(0.0, min(start_x + column * right_x, last_x))
                v = max(0.0, min(start_y + column * right_y, last_y))
                left, top = np.uint32(u), np.uint32(v)
                right, bottom = np.uint32(min(left + 1, last_x)), np.uint32(min(top + 1, last_y))
                upper = (left + 1 - u) * grey[top, left] + (u - left) * grey[top, right]
                lower = (left + 1 - u) * grey[bottom, left] + (u - left) * grey[bottom, right]
                out[np.uint32(row * side + column)] += (upper + (v - top) * (lower - upper)) * (1 / taps**2)


@routine
def _search(
    grey: Image,
    state: Floats,
    x: float,
    y: float,
    context: float,
    radius: int,
    template: Float32s,
    pixels: Float32s,
    sums: Floats,
) -> tuple[float, float, bool]:
    """The best place for the template within `radius` of a point, and whether that is clear of the search's border."""
    window, strip, scores, side = pixels[0], pixels[1], sums[2], _SIDE + 2 * radius
    _cut(grey, state, x, y, context, side, window)
    _standardise(window[: side * side])
    for power in range(2):  # summed-area tables of the values and their squares
        sums[power, 0] = 0
        for row in range(side):
            sums[power, row + 1, 0] = running = 0.0
            for column in range(side):
                value = window[row * side + column]
                running += value * value if power else value
                sums[power, row + 1, column + 1] = sums[power, row, column + 1] + running
    energy, best_x, best_y = _dot(template, template), 0, 0
    for left in range(2 * radius + 1):
        for row in range(side):  # a strip as wide as the template holds each of its windows in one piece
            line, source = strip[row * _SIDE :], window[row * side + left :]
            for column in range(_SIDE):
                line[column] = source[column]
        for top in range(2 * radius + 1):
            spread = max(_block(sums[1], left, top) - _block(sums[0], left, top) ** 2 / _SIDE**2, 1e-2)
            distance = math.sqrt((left - radius) ** 2 + (top - radius) ** 2)
            score = _dot(template, strip[top * _SIDE :]) / math.sqrt(spread * energy + 1e-9)
            scores[top, left] = score - _PENALTY * distance / _FAR
            if scores[top, left] > scores[best_y, best_x]:
                best_x, best_y = left, top
    across, down, top_score = float(best_x - radius), float(best_y - radius), scores[best_y, best_x]
    if is_inside_x := 0 < best_x < 2 * radius:
        across += _peak(scores[best_y, best_x - 1], top_score, scores[best_y, best_x + 1])
    if is_inside_y := 0 < best_y < 2 * radius:
        down += _peak(scores[best_y - 1, best_x], top_score, scores[best_y + 1, best_x])
    right_x, right_y, down_x, down_y = _axes(state, context)
    return x + across * right_x + down * down_x, y + across * right_y + down * down_y, is_inside_x and is_inside_y


@routine
def _block(table: Floats, left: int, top: int) -> float:
    return float(
        table[top + _SIDE, left + _SIDE] - table[top, left + _SIDE] - table[top + _SIDE, left] + table[top, left]
    )


@routine
def _peak(before: float, top: float, after: float) -> float:
    """The offset of the top of a parabola through a score and its neighbours."""
    return (after - before) / (2 * (2 * top - before - after) + 1e-9)


@simd_routine
def _dot(a: Float32s, b: Float32s) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return float(total)


@simd_routine
def _standardise(patch: Float32s) -> float:
    """Give a patch a mean of 0 and, unless it is flat, a deviation of 1. Returns the mean that it had."""
    mean = 0.0
    for k in range(len(patch)):
        mean += patch[k] / len(patch)
    for k in range(len(patch)):
        patch[k] -= mean
    scale = 1 / (math.sqrt(_dot(patch, patch) / len(patch)) + 0.05)
    for k in range(len(patch)):
        patch[k] *= scale
    return mean


@simd_routine
def _correlation(a: Float32s, b: Float32s, rim: int) -> float:
    """Of two patches without their `rim`. It falls to 0 where either is flat."""
    count, sum_a, sum_b, aa, bb, ab = (_SIDE - 2 * rim) ** 2, 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(rim, _SIDE - rim):
        for k in range(row * _SIDE + rim, (row + 1) * _SIDE - rim):
            one, other = float(a[k]), float(b[k])
            sum_a, sum_b, aa, bb, ab = sum_a + one, sum_b + other, aa + one * one, bb + other * other, ab + one * other
    deviation_a = math.sqrt(max(aa - sum_a**2 / count, 0) / count) + 0.05
    deviation_b = math.sqrt(max(bb - sum_b**2 / count, 0) / count) + 0.05
    return (ab - sum_a * sum_b / count) / (count * deviation_a * deviation_b)


@routine
def _refine(state: Floats, patch: Float32s, template: Float32s, match: float, system: Floats) -> None:
    """Change the size and angle by one damped Gauss-Newton step that maps `patch` to the template.

    The unknowns are the shift, the log size and the angle. `system` is room for their (4, 5) normal equations.
    """
    aspect, terms = state[_WIDTH] / state[_HEIGHT], system[4]
    system[:4, :5] = 0
    for row in range(1, _SIDE - 1):
        for column in range(1, _SIDE - 1):
            k, weight = row * _SIDE + column, _TAPER[row] * _TAPER[column]
            dx = (_slope(patch, k, 1, _SIDE) + _slope(template, k, 1, _SIDE)) * weight / 2
            dy = (_slope(patch, k, _SIDE, 1) + _slope(template, k, _SIDE, 1)) * weight / 2
            x, y = column - _MIDDLE, row - _MIDDLE
            terms[0], terms[1], terms[2], terms[3] = dx, dy, dx * x + dy * y, dy * x * aspect - dx * y / aspect
            terms[4] = (template[k] - patch[k]) * weight
            for i in range(4):
                for j in range(5):
                    system[i, j] += terms[i] * terms[j]
    for i in range(4):  # Gauss-Jordan elimination
        system[i, i] += 1e-3 + (i >= 2) * _DAMPING * (1 - match)
        for other in range(4):
            factor = (other != i) * system[other, i] / system[i, i]
            for j in range(5):
                system[other, j] -= factor * system[i, j]
    growth = math.exp(min(max(system[2, 4] / system[2, 2], -_MOST_CHANGE), _MOST_CHANGE) * match**2)
    state[_WIDTH], state[_HEIGHT] = state[_WIDTH] * growth, state[_HEIGHT] * growth
    state[_ANGLE] += min(max(system[3, 4] / system[3, 3], -_MOST_CHANGE), _MOST_CHANGE) * match**2


@routine
def _slope(patch: Float32s, k: int, along: int, beside: int) -> float:
    """Sobel's gradient at a pixel, in the direction of the pixel `along` places after it."""
    ahead = patch[k + along - beside] + 2 * patch[k + along] + patch[k + along + beside]
    return float(ahead - patch[k - along - beside] - 2 * patch[k - along] - patch[k - along + beside]) / 8
