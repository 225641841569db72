"""Takes the detector's jitter out of finished tracks."""

import numpy as np

from trackline.core.arrays import Floats, Ints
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
