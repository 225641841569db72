"""An appearance descriptor that needs no model: colour histograms of horizontal stripes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.core.embeddings import blend, unit_scale
from trackline.types import Float32s, Floats, Image

_STRIPES, _LEVELS, _HUES = 4, 6, 3
_BINS = _LEVELS * _HUES * _HUES
WIDTH = _STRIPES * _BINS
_ROWS, _COLUMNS, _MARGIN = 32, 14, 3
"""Samples down and across a box, and beside it on each side."""


def describe_colours(image: Image, boxes: ArrayLike) -> Float32s:
    """(N, 216) unit vectors for the (N, 4) boxes of a BGR or grey image; zeros for a box with no pixels.

    Each of four stripes has a soft histogram over brightness and two opponent colours. The middle of the box counts
    most, and colours also found just beside it count least, so the background matters little. The values are square
    roots less their mean, which spreads cosine distances over about the range that trained embeddings have.
    """
    corners = np.array(boxes, np.float64, order="C").reshape(-1, 4)
    pixels = np.ascontiguousarray(image, np.uint8).reshape(*image.shape[:2], -1)
    pixels.flags.writeable = False  # of this view alone: one type of array means one compilation
    out = np.zeros((len(corners), WIDTH), np.float32)
    _describe(pixels, corners, out, np.empty(WIDTH, np.float32), np.empty((4, _COLUMNS + 2 * _MARGIN), np.float32))
    return out


@lean_kernel
def _describe(pixels: Image, boxes: Floats, out: Float32s, beside: Float32s, samples: Float32s) -> None:
    for row in range(len(boxes)):
        left, top = boxes[row, 0], boxes[row, 1]
        width, height = boxes[row, 2] - left, boxes[row, 3] - top
        if not (0.0 < width < math.inf and 0.0 < height < math.inf):
            continue
        for place in range(WIDTH):
            beside[place] = 0.0
        for down in range(_ROWS):
            y = top + height * (down + 0.5) / _ROWS
            if not 0.0 <= y < pixels.shape[0]:
                continue
            _sample(pixels[int(y)], left, width, samples)
            stripe = min(max((down + 0.5) * _STRIPES / _ROWS - 0.5, 0.0), _STRIPES - 1.0001)
            _vote(out[row], stripe, samples, _MARGIN, _MARGIN + _COLUMNS)
            _vote(beside, stripe, samples, 0, _MARGIN)
            _vote(beside, stripe, samples, _MARGIN + _COLUMNS, _COLUMNS + 2 * _MARGIN)
        _finish(out[row], beside)


@routine
def _sample(line: Image, left: float, width: float, samples: Float32s) -> None:
    """For points along one line of pixels, fill in the weight and the position among the bins of each colour axis."""
    step = int(line.shape[1] >= 3)
    for k in range(_COLUMNS + 2 * _MARGIN):
        offset = 2.0 * (k - _MARGIN + 0.5) / _COLUMNS - 1.0
        x = left + width * (offset + 1.0) / 2.0
        visible = 0.0 <= x < len(line)
        column = int(x) if visible else 0
        samples[0, k] = visible * (1.0 if abs(offset) > 1.0 else (1.0 - offset * offset) ** 2)
        samples[1, k], samples[2, k], samples[3, k] = line[column, 0], line[column, step], line[column, 2 * step]
    for k in range(_COLUMNS + 2 * _MARGIN):
        blue, green, red = samples[1, k], samples[2, k], samples[3, k]
        light = (blue + green + red) * (1.0 / 3.0)
        # Dividing by brightness removes shading; the constant keeps the noise of dark pixels from becoming colour.
        gain = 1.0 / (0.15 * (light + 40.0))
        samples[1, k] = min(max(1.25 * math.sqrt(light * (1.0 / 255.0)) - 0.2, 0.0), 0.9999) * (_LEVELS - 1)
        samples[2, k], samples[3, k] = _hue((red - green) * gain), _hue(((red + green) / 2.0 - blue) * gain)


@routine
def _vote(histogram: Float32s, stripe: float, samples: Float32s, start: int, stop: int) -> None:
    """Share each sample's weight between the two nearest bins along every axis."""
    for k in range(start, stop):
        level, first, second = samples[1, k], samples[2, k], samples[3, k]
        base = int(stripe) * _BINS + (int(level) * _HUES + int(first)) * _HUES + int(second)
        for corner in range(16):
            a, b, c, d = corner >> 3, corner >> 2 & 1, corner >> 1 & 1, corner & 1
            share = _share(stripe, a) * _share(level, b) * _share(first, c) * _share(second, d)
            histogram[np.uint64(base + a * _BINS + (b * _HUES + c) * _HUES + d)] += samples[0, k] * share


@routine
def _hue(opposition: float) -> float:
    """A position among the hue bins. It changes fastest near grey, where most clothes and coats are."""
    return (0.5 + 0.5 * opposition / math.sqrt(1.0 + opposition * opposition)) * (_HUES - 1)


@routine
def _share(position: float, upper: int) -> float:
    fraction = position - int(position)
    return fraction if upper else 1.0 - fraction


@routine
def _finish(inside: Float32s, beside: Float32s) -> None:
    """In each stripe discount the background, take the roots of the shares and centre them; then give unit length."""
    for start in range(0, WIDTH, _BINS):
        inner, outer, kept, total = 1e-12, 1e-12, 1e-12, 0.0
        for place in range(start, start + _BINS):
            inner += inside[place]
            outer += beside[place]
        for place in range(start, start + _BINS):
            own = inside[place] / inner
            inside[place] = own * own / (own + beside[place] / outer + 1e-9)
            kept += inside[place]
        for place in range(start, start + _BINS):
            inside[place] = math.sqrt(inside[place] / kept)
            total += inside[place]
        for place in range(start, start + _BINS):
            inside[place] -= total / _BINS
    blend(inside, unit_scale(inside), inside, 0.0)
