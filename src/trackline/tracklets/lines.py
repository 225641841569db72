"""Position and velocity along tracklets: a weighted straight-line fit, and a finite difference."""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import kernel, routine
from trackline.tracklets.table import Tracklets
from trackline.types import Floats, Ints

_DENSE_ROWS = 12


class Window(NamedTuple):
    """Which rows a fit uses. A row `t` seconds away has its weight divided by ``(1 + (t / fade)**2) ** power``."""

    past: float
    future: float
    """The fade on each side, in seconds. 0 leaves that side out; else the nearest row there is always used."""
    power: int = 1
    """1 or 2."""
    cutoff: float = 3.0
    """Rows more than this many fades away are left out."""
    most_rows: int = 20
    """On each side."""
    stride: int = 1
    """Past the nearest 12 rows, use one row in so many, at that many times its weight."""
    ridge: float = 0.0
    """Seconds squared, added to the variance of the times to shrink the slope. With 0 the slope is shrunk by its own
    standard error instead, to ``slope**3 / (slope**2 + error**2)``."""


class Lines(NamedTuple):
    """Lines fitted around R rows, to C channels each."""

    level: Floats
    """(R, C) the line's value at the row's time."""
    slope: Floats
    """(R, C) change per second."""
    scatter: Floats
    """(R, C) root mean square distance of the fitted rows from the line."""
    support: Floats
    """(R,) the share of the slope that the ridge leaves, from 0 to 1."""
    rows: Ints
    """(R,) how many rows the window holds."""
    farthest: Ints
    """(R,) its last row in the future, or else its first in the past."""


def fit_lines(tracklets: Tracklets, time: Floats, values: Floats, weight: Floats, at: Ints, window: Window) -> Lines:
    """Fit straight lines by weighted least squares to the rows around each row of `at`, within its tracklet.

    For the velocity at the tracklets' ends, fit at `tracklets.last` with ``Window(past, 0)``, or at `tracklets.first`
    with ``Window(0, future)``.

    Parameters
    ----------
    time, values, weight
        (N,) seconds, (N, C) and (N,) positive weights, for every row of the table.
    at
        (R,) rows.
    """
    typed = Window(*(kind(value) for kind, value in zip(Window.__annotations__.values(), window)))
    return Lines(*_fit(tracklets.previous, tracklets.following, time, np.ascontiguousarray(values), weight, at, typed))


def finite_difference(time: Floats | Ints, values: Floats, early: Ints, late: Ints) -> Floats:
    """(K, C) change of (N, C) `values` per unit of time from the rows `early` to `late`; 0 where no time passes."""
    span = (time[late] - time[early])[:, None]
    return np.divide(values[late] - values[early], span, out=np.zeros((len(span), values.shape[1])), where=span > 0)


@kernel
def _fit(
    previous: Ints, following: Ints, time: Floats, values: Floats, weight: Floats, at: Ints, window: Window
) -> tuple[Floats, Floats, Floats, Floats, Ints, Ints]:
    """With weighted means over the window: slope = cov(t, x) / var(t), and level = mean(x) - slope * mean(t)."""
    shape = len(at), values.shape[1]
    level, slope, scatter, support = np.empty(shape), np.empty(shape), np.empty(shape), np.zeros(len(at))
    rows, farthest = np.zeros(len(at), np.int64), np.zeros(len(at), np.int64)
    sums = np.empty((3, shape[1]))
    for k in range(len(at)):
        row = at[k]
        sums.fill(0.0)
        total, sum_t, sum_tt, sum_ww, rows[k], farthest[k] = weight[row], 0.0, 0.0, weight[row] ** 2, 1, row
        for side in range(2):
            fade, other, count = window.future if side else window.past, following[row] if side else previous[row], 1
            while fade > 0 and other >= 0 and count <= window.most_rows:
                t = time[other] - time[row]
                if abs(t) > window.cutoff * fade and count > 1:
                    break
                count, farthest[k] = count + 1, other
                if count <= _DENSE_ROWS or count % window.stride == 0:
                    fading = 1.0 / (1.0 + (t / fade) ** 2)
                    w = weight[other] * fading * (fading if window.power == 2 else 1.0)
                    w *= window.stride if count > _DENSE_ROWS else 1
                    total, sum_t, sum_tt, sum_ww = total + w, sum_t + w * t, sum_tt + w * t * t, sum_ww + w * w
                    _accumulate(sums, values[other], values[row], w, t)
                other = following[other] if side else previous[other]
            rows[k] += count - 1
        mean_t = sum_t / total
        spread = sum_tt / total - mean_t * mean_t
        variance = spread + (window.ridge or 1e-9)
        support[k] = spread / variance
        per_weight, per_variance, freedom = 1.0 / total, 1.0 / variance, max(total * total / sum_ww - 2, 0.5)
        for c in range(shape[1]):
            mean = sums[0, c] * per_weight
            covariance = sums[1, c] * per_weight - mean * mean_t
            rate = covariance * per_variance
            residual = max(sums[2, c] * per_weight - mean * mean - rate * covariance, 0.0)
            if window.ridge == 0:
                rate *= rate * rate / (rate * rate + residual * per_variance / freedom + 1e-300)
            level[k, c], slope[k, c], scatter[k, c] = values[row, c] + mean - rate * mean_t, rate, np.sqrt(residual)
    return level, slope, scatter, support, rows, farthest


@routine
def _accumulate(sums: Floats, values: Floats, origin: Floats, weight: float, t: float) -> None:
    for c in range(len(values)):
        offset = values[c] - origin[c]
        sums[0, c] += weight * offset
        sums[1, c] += weight * t * offset
        sums[2, c] += weight * offset * offset
