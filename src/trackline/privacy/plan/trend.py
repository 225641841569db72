"""Straight-line fits to the boxes around each row of a track."""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.types import Floats, Ints

_MOST_ROWS = 20


class Trend(NamedTuple):
    """Per row and edge, (N, 4) each."""

    box: Floats
    velocity: Floats
    """Pixels per second, shrunk towards zero where it is no larger than its own error."""
    scatter: Floats
    """The root mean square distance of the fitted rows from the line."""


def fit_trend(track: Ints, time: Floats, box: Floats, weight: Floats, *, past: float, future: float) -> Trend:
    """Fit each row and its track's neighbours, whose weights fade over `past` and `future` seconds.

    Rows are sorted by track, then time.
    """
    return Trend(*_fit(track, time, np.ascontiguousarray(box), weight, float(past), float(future)))


@kernel
def _fit(
    track: Ints, time: Floats, box: Floats, weight: Floats, past: float, future: float
) -> tuple[Floats, Floats, Floats]:
    fitted, velocity, scatter = np.empty(box.shape), np.empty(box.shape), np.empty(box.shape)
    sums = np.empty((3, 4))
    for row in range(len(box)):
        sums.fill(0.0)
        total, total_t, total_tt, total_ww = weight[row], 0.0, 0.0, weight[row] ** 2
        for step in (-1, 1):
            fade, other = past if step < 0 else future, row + step
            while fade > 0 and 0 <= other < len(box) and track[other] == track[row]:
                t = time[other] - time[row]
                if abs(other - row) > _MOST_ROWS or (abs(t) > 3 * fade and other != row + step):
                    break
                w = weight[other] / (1 + (t / fade) ** 2)
                total, total_t, total_tt, total_ww = total + w, total_t + w * t, total_tt + w * t * t, total_ww + w * w
                for edge in range(4):
                    offset = box[other, edge] - box[row, edge]
                    sums[0, edge] += w * offset
                    sums[1, edge] += w * offset * t
                    sums[2, edge] += w * offset * offset
                other += step
        mean_t, count = total_t / total, total * total / total_ww
        variance_t = total_tt / total - mean_t * mean_t + 1e-9
        for edge in range(4):
            mean = sums[0, edge] / total
            slope = (sums[1, edge] / total - mean * mean_t) / variance_t
            residual = max(sums[2, edge] / total - mean * mean - slope * slope * variance_t, 0.0)
            error = residual / variance_t / max(count - 2, 0.5)
            slope *= slope * slope / (slope * slope + error + 1e-300)
            fitted[row, edge] = box[row, edge] + mean - slope * mean_t
            velocity[row, edge], scatter[row, edge] = slope, np.sqrt(residual)
    return fitted, velocity, scatter
