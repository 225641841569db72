"""Position and velocity along tracklets: a weighted straight-line fit, and a finite difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import lean_kernel
from trackline.core.compiler.simd import at_most, lanes, quad, read, write
from trackline.tracklets import Tracklets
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
    """Lines fitted around R rows, to C channels each. From `fit_windows`, each array has a second axis of windows."""

    level: Floats
    """(R, C) the line's value at the row's time."""
    slope: Floats
    """(R, C) change per second."""
    residual: Floats
    """(R, C) mean square distance of the fitted rows from the line."""
    support: Floats
    """(R,) the share of the slope that the ridge leaves, from 0 to 1."""
    rows: Ints
    """(R,) how many rows the window holds."""
    farthest: Ints
    """(R,) its last row in the future, or else its first in the past."""

    @property
    def scatter(self) -> Floats:
        """The root of `residual`."""
        return np.sqrt(self.residual)


def fit_lines(tracklets: Tracklets, time: Floats, values: Floats, weight: Floats, at: Ints, window: Window) -> Lines:
    """Fit straight lines by weighted least squares to the rows around each row of `at`, within its tracklet.

    For the velocity at the tracklets' ends, fit at `tracklets.last` with ``Window(past, 0)``, or at `tracklets.first`
    with ``Window(0, future)``.

    Parameters
    ----------
    time, values, weight
        (N,) seconds, (N, C) and (N,) positive weights, for every row of the table. C is a multiple of 4.
    at
        (R,) rows.
    """
    return Lines._make(part[:, 0] for part in fit_windows(tracklets, time, values, [weight], at, [window], np.float64))


def fit_windows(
    tracklets: Tracklets,
    time: Floats,
    values: Floats,
    weights: Sequence[Floats],
    at: Ints,
    windows: Sequence[Window],
    dtype: DTypeLike,
) -> Lines:
    """`fit_lines` for several windows, each with its own weights. Levels and slopes are stored as `dtype`."""
    shape, quads = (len(at), len(windows), values.shape[1]), values.shape[1] // 4
    lines = Lines._make([*np.empty((3, *shape), dtype), np.empty(shape[:2]), *np.empty((2, *shape[:2]), np.int64)])
    values = np.ascontiguousarray(values, np.float64).reshape(len(values) * quads, 4)
    links, sums = (tracklets.previous, tracklets.following), np.empty((3 * quads, 4))
    _fit(links, time, values, tuple(weights), at, np.array(windows, np.float64), sums, lines)
    return lines


def finite_difference(time: Floats | Ints, values: Floats, early: Ints, late: Ints) -> Floats:
    """(K, C) change of (N, C) `values` per unit of time from the rows `early` to `late`; 0 where no time passes."""
    span = (time[late] - time[early])[:, None]
    return np.divide(values[late] - values[early], span, out=np.zeros((len(span), values.shape[1])), where=span > 0)


@lean_kernel
def _fit(
    links: tuple[Ints, Ints],
    time: Floats,
    values: Floats,
    weights: tuple[Floats, ...],
    at: Ints,
    windows: Floats,
    sums: Floats,
    lines: Lines,
) -> None:
    """With weighted means over the window: slope = cov(t, x) / var(t), and level = mean(x) - slope * mean(t).

    `values` has the channels four to a row. So has `sums`, for those of x, t x and x x.
    """
    quads, zero = len(sums) // 3, quad((0.0, 0.0, 0.0, 0.0))
    for k in range(len(at) * len(windows)):
        fit, span = k // len(windows), k % len(windows)
        row, weight, window = at[fit], weights[span], windows[span]
        power, cutoff, most_rows, stride, ridge = window[2], window[3], window[4], window[5], window[6]
        for q in range(len(sums)):
            write(sums, q, zero)
        total, sum_t, sum_tt, sum_ww, rows, farthest = weight[row], 0.0, 0.0, weight[row] * weight[row], 1, row
        for side in range(2):
            fade, step = window[side], links[side]
            other, count, due = step[row], 1, 2
            while fade > 0 and other >= 0 and count <= most_rows:
                t = time[other] - time[row]
                if abs(t) > cutoff * fade and count > 1:
                    break
                count, farthest = count + 1, other
                if count == due:
                    due += 1 if count < _DENSE_ROWS else int(stride) - count % int(stride)
                    fading = fade * fade / (fade * fade + t * t)
                    w = weight[other] * fading * (fading if power == 2 else 1.0)
                    w *= stride if count > _DENSE_ROWS else 1.0
                    total, sum_t, sum_tt, sum_ww = total + w, sum_t + w * t, sum_tt + w * t * t, sum_ww + w * w
                    for q in range(quads):
                        offset = read(values, other * quads + q) - read(values, row * quads + q)
                        write(sums, 3 * q, read(sums, 3 * q) + offset * w)
                        write(sums, 3 * q + 1, read(sums, 3 * q + 1) + offset * (w * t))
                        write(sums, 3 * q + 2, read(sums, 3 * q + 2) + offset * offset * w)
                other = step[other]
            rows += count - 1
        per_weight, mean_t = 1.0 / total, sum_t / total
        spread = sum_tt * per_weight - mean_t * mean_t
        per_variance = 1.0 / (spread + (ridge if ridge else 1e-9))
        lines.support[fit, span], lines.rows[fit, span] = spread * per_variance, rows
        lines.farthest[fit, span] = farthest
        for q in range(quads):
            mean = read(sums, 3 * q) * per_weight
            covariance = read(sums, 3 * q + 1) * per_weight - mean * mean_t
            rate = covariance * per_variance
            residual = zero - at_most(mean * mean + rate * covariance - read(sums, 3 * q + 2) * per_weight, 0.0)
            if ridge == 0:
                error = residual * (per_variance / max(total * total / sum_ww - 2, 0.5))
                rate = rate * rate * rate / (rate * rate + error + 1e-300)
            store(lines.level[fit, span], 4 * q, lanes(read(values, row * quads + q) + mean - rate * mean_t))
            store(lines.slope[fit, span], 4 * q, lanes(rate))
            store(lines.residual[fit, span], 4 * q, lanes(residual))
