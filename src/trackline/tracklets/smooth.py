"""Smooth curves and running means along tracks."""

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.types import Float32s, Floats, Ints


@kernel
def spline(ids: Ints, time: Floats, values: Floats, weight: Floats, stiffness: float) -> Floats:
    """Per column, the curve x that minimises sum(weight * (x - values)**2) + stiffness * integral(x''**2) by id.

    Rows are sorted by id and then by strictly rising time, and weights are positive. The normal equations have five
    diagonals, which one LDL' sweep solves.
    """
    size, columns = values.shape
    main, first, second = np.zeros(size + 2), np.zeros(size + 2), np.zeros(size + 2)
    curve = np.zeros((size + 2, columns))
    for k in range(size):
        main[k] += weight[k]
        if k + 2 < size and ids[k] == ids[k + 2]:
            a, c = 1.0 / (time[k + 1] - time[k]), 1.0 / (time[k + 2] - time[k + 1])
            b, cost = -a - c, 2.0 * stiffness / (time[k + 2] - time[k])
            main[k] += cost * a * a
            main[k + 1] += cost * b * b
            main[k + 2] += cost * c * c
            first[k] += cost * a * b
            first[k + 1] += cost * b * c
            second[k] += cost * a * c
        inverse = 1.0 / main[k]
        near, far = first[k] * inverse, second[k] * inverse
        main[k + 1] -= near * first[k]
        first[k + 1] -= near * second[k]
        main[k + 2] -= far * second[k]
        first[k], second[k] = near, far
        for column in range(columns):
            value = curve[k, column] + weight[k] * values[k, column]
            curve[k, column] = value * inverse
            curve[k + 1, column] -= near * value
            curve[k + 2, column] -= far * value
    for k in range(size - 1, -1, -1):
        for column in range(columns):
            curve[k, column] -= first[k] * curve[k + 1, column] + second[k] * curve[k + 2, column]
    return curve[:size]


@kernel
def running_mean(ids: Ints, values: Float32s, weight: Floats, reach: int) -> Float32s:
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
