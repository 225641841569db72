"""The compiled parts of `measure`: smoothing and the search for neighbours."""

import math

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.types import Floats, Ints


@kernel
def local_linear(track: Ints, time: Floats, position: Floats, reach: Floats) -> Floats:
    """(N, 2) positions smoothed by local linear regression, which leaves steady motion as it is, even at the ends.

    A row of the same track that lies u times ``reach[row]`` seconds away has the weight (1 - u²)². NaN stays NaN.
    """
    smoothed = position.copy()
    for row in range(len(time)):
        first = row
        while first > 0 and track[first - 1] == track[row] and time[row] - time[first - 1] < reach[row]:
            first -= 1
        total = sum_t = sum_tt = sum_x = sum_y = sum_tx = sum_ty = 0.0
        for other in range(first, len(time)):
            t, x, y = (
                time[other] - time[row],
                position[other, 0] - position[row, 0],
                position[other, 1] - position[row, 1],
            )
            if track[other] != track[row] or not t < reach[row]:
                break
            if math.isfinite(x + y):
                weight = (1 - (t / reach[row]) ** 2) ** 2
                total, sum_t, sum_tt = total + weight, sum_t + weight * t, sum_tt + weight * t * t
                sum_x, sum_y = sum_x + weight * x, sum_y + weight * y
                sum_tx, sum_ty = sum_tx + weight * t * x, sum_ty + weight * t * y
        if sum_tt > 0:
            determinant = total * sum_tt - sum_t * sum_t
            smoothed[row, 0] += (sum_tt * sum_x - sum_t * sum_tx) / determinant
            smoothed[row, 1] += (sum_tt * sum_y - sum_t * sum_ty) / determinant
    return smoothed


@kernel
def find_neighbours(order: Ints, group: Ints, position: Floats, radius: Floats) -> tuple[Ints, Floats, Ints]:
    """Per row, the nearest row of its group (or -1) and its distance; and (M, 2) pairs of rows whose radii overlap.

    `order` lists the rows by group and then by x, so the search stops once x alone is too far (a plane sweep).
    """
    nearest, least, pairs = np.full(len(group), -1), np.full(len(group), np.nan), [(0, 0)]
    for place in range(len(order)):
        row, best = order[place], np.inf
        for step in (-1, 1):
            for beside in range(place + step, -1 if step < 0 else len(order), step):
                other = order[beside]
                across = abs(position[other, 0] - position[row, 0])
                if group[other] != group[row] or across > max(best, 2 * radius[row]):
                    break
                distance = math.sqrt(across**2 + (position[other, 1] - position[row, 1]) ** 2)
                if distance < best:
                    nearest[row], least[row], best = other, distance, distance
                if distance < radius[row] + radius[other] and (radius[row], row) > (radius[other], other):
                    pairs.append((min(row, other), max(row, other)))
    found = np.empty((len(pairs) - 1, 2), np.int64)
    for index in range(len(found)):
        found[index, 0], found[index, 1] = pairs[index + 1]
    return nearest, least, found
