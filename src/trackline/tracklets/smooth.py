"""Smoothing splines and running means along the tracks of a table that is sorted by id and then time."""

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.core.compiler.simd import lanes, quad, read, write
from trackline.types import Box, Float32s, Floats, Ints


def spline_changes(ids: Ints, time: Floats, values: Floats, weight: Floats, stiffness: Box) -> Float32s:
    """(4, N) how smoothing would change each column of the (N, 4) `values`, which has its own `stiffness`.

    The smooth curve x of each id minimises sum(weight * (x - values)**2) + stiffness * integral(x''**2). Time must
    rise strictly, and weights must be positive.
    """
    changes = np.empty((4, len(ids)), np.float32)
    _solve_spline(ids, time, values, weight, stiffness, np.empty((3 * len(ids), 4)), changes)
    return changes


def running_means(ids: Ints, values: Float32s, weight: Floats, *reaches: int, out: Float32s | None = None) -> Float32s:
    """(reaches x C, N) weighted means of (C, N) `values`, over the rows of the same id at most so many rows away."""
    out = np.empty((len(reaches) * len(values), len(ids)), np.float32) if out is None else out
    scratch = np.empty((1 + len(reaches), len(ids) + 2 * min(max(reaches), len(ids)) + 1))
    _window_means(ids, np.ascontiguousarray(values, np.float32), weight, np.array(reaches), scratch, out)
    return out


@lean_kernel
def _solve_spline(
    ids: Ints, time: Floats, values: Floats, weight: Floats, stiffness: Box, factors: Floats, changes: Float32s
) -> None:
    """The normal equations have five diagonals, which one LDL' sweep solves. `factors` keeps it for the way back."""
    zero = main = next_main = first = value = next_value = quad((0.0, 0.0, 0.0, 0.0))
    for k in range(len(ids)):
        a, c, cost = 0.0, 0.0, zero
        if k + 2 < len(ids) and ids[k] == ids[k + 2]:
            a, c = 1.0 / (time[k + 1] - time[k]), 1.0 / (time[k + 2] - time[k + 1])
            cost = quad(stiffness) * (2.0 / (time[k + 2] - time[k]))
        b = -a - c
        inverse, value = 1.0 / (main + (cost * (a * a) + weight[k])), value + read(values, k) * weight[k]
        first, second = first + cost * (a * b), cost * (a * c)
        near, far = first * inverse, second * inverse
        write(factors, 3 * k, value * inverse)
        write(factors, 3 * k + 1, near)
        write(factors, 3 * k + 2, far)
        main, next_main = next_main + cost * (b * b) - near * first, cost * (c * c) - far * second
        first, value, next_value = cost * (b * c) - near * second, next_value - near * value, zero - far * value
    value = next_value = zero
    for k in range(len(ids) - 1, -1, -1):
        curve = read(factors, 3 * k) - read(factors, 3 * k + 2) * next_value - read(factors, 3 * k + 1) * value
        value, next_value = curve, value
        changes[0, k], changes[1, k], changes[2, k], changes[3, k] = lanes(curve - read(values, k))


@lean_kernel
def _window_means(ids: Ints, values: Float32s, weight: Floats, reaches: Ints, scratch: Floats, means: Float32s) -> None:
    """Differences of running sums, which are padded so that no window is cut. Column -1 is that of the weights."""
    sums, start, widest = scratch[0], 0, 0
    for place in range(len(reaches)):
        widest = max(widest, reaches[place])
    for stop in range(1, len(ids) + 1):
        if stop < len(ids) and ids[stop] == ids[start]:
            continue
        count, padding = stop - start, min(widest, stop - start)
        for row in range(padding + 1):
            sums[row] = 0.0
        for column in range(-1, len(values)):
            total, running, weights, own = 0.0, sums[padding + 1 :], weight[start:], values[column, start:]
            for row in range(count):
                total = running[row] = total + (weights[row] if column < 0 else weights[row] * own[row])
            for row in range(count, count + padding):
                running[row] = total
            for place in range(len(reaches)):
                reach, scale = min(reaches[place], padding), scratch[1 + place]
                low, high, out = sums[padding - reach :], running[reach:], means[place * len(values) + column, start:]
                for row in range(count):
                    if column < 0:
                        scale[row] = 1.0 / (high[row] - low[row])
                    else:
                        out[row] = (high[row] - low[row]) * scale[row]
        start = stop
