"""Smooth curves and running means along tracks."""

import numpy as np

from trackline.core.arrays import Floats, Ints, Singles
from trackline.core.jit import kernel


@kernel
def spline(ids: Ints, time: Floats, values: Floats, weight: Floats, stiffness: float) -> Floats:
    """The curve x that minimises sum(weight * (x - values)**2) + stiffness * integral(x''**2) along each id.

    Rows are sorted by id and then by strictly rising time, and weights are positive. The normal equations have five
    diagonals, which one LDL' sweep solves.
    """
    size = len(values)
    main, first, second, curve = np.zeros(size + 2), np.zeros(size + 2), np.zeros(size + 2), np.zeros(size + 2)
    for k in range(size):
        main[k] += weight[k]
        curve[k] += weight[k] * values[k]
        if k + 2 < size and ids[k] == ids[k + 2]:
            a, c = 1.0 / (time[k + 1] - time[k]), 1.0 / (time[k + 2] - time[k + 1])
            b, cost = -a - c, 2.0 * stiffness / (time[k + 2] - time[k])
            main[k] += cost * a * a
            main[k + 1] += cost * b * b
            main[k + 2] += cost * c * c
            first[k] += cost * a * b
            first[k + 1] += cost * b * c
            second[k] += cost * a * c
        near, far = first[k] / main[k], second[k] / main[k]
        main[k + 1] -= near * first[k]
        first[k + 1] -= near * second[k]
        main[k + 2] -= far * second[k]
        curve[k + 1] -= near * curve[k]
        curve[k + 2] -= far * curve[k]
    for k in range(size - 1, -1, -1):
        curve[k] = (curve[k] - first[k] * curve[k + 1] - second[k] * curve[k + 2]) / main[k]
    return curve[:size]


@kernel
def running_mean(ids: Ints, values: Singles, weight: Floats, reach: int) -> Singles:
    """The weighted mean of each column of `values` over the rows of the same id that are at most `reach` rows away."""
    means, sums, total = np.empty(values.shape, np.float32), np.zeros(values.shape[1]), 0.0
    low = high = 0
    for row in range(len(values)):
        while high < len(values) and high <= row + reach and ids[high] == ids[row]:
            for column in range(len(sums)):
                sums[column] += weight[high] * values[high, column]
            total, high = total + weight[high], high + 1
        while low < row - reach or ids[low] != ids[row]:
            for column in range(len(sums)):
                sums[column] -= weight[low] * values[low, column]
            total, low = total - weight[low], low + 1
        for column in range(len(sums)):
            means[row, column] = sums[column] / total
    return means
