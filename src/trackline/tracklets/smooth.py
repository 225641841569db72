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


def running_means(ids: Ints, values: Float32s, weight: Floats, *reaches: int) -> Float32s:
    """(reaches x C, N) weighted means of (C, N) `values`, over the rows of the same id at most so many rows away."""
    means, sums = (
        np.empty((len(reaches) * len(values), len(ids)), np.float32),
        np.empty((len(ids) + 1, len(values) + 1)),
    )
    _window_means(ids, np.ascontiguousarray(values, np.float32), weight, np.array(reaches), sums, means)
    return means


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
def _window_means(ids: Ints, values: Float32s, weight: Floats, reaches: Ints, sums: Floats, means: Float32s) -> None:
    """Differences of the running `sums`, whose last column is that of the weights."""
    columns, start = len(values), 0
    for column in range(columns + 1):
        total = sums[0, column] = 0.0
        for row in range(len(ids)):
            total += weight[row] * values[column, row] if column < columns else weight[row]
            sums[row + 1, column] = total
    for stop in range(1, len(ids) + 1):
        if stop < len(ids) and ids[stop] == ids[start]:
            continue
        for place in range(len(reaches)):
            out = means[place * columns :]
            for row in range(start, stop):
                low, high = sums[max(row - reaches[place], start)], sums[min(row + reaches[place] + 1, stop)]
                per_weight = 1.0 / (high[columns] - low[columns])
                for column in range(columns):
                    out[column, np.uint64(row)] = (high[column] - low[column]) * per_weight
        start = stop
