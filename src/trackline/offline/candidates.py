"""The pairs of pieces that are near enough to be worth scoring."""

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.offline.ends import BOTTOM, HEIGHT, LAST, MIDDLE, TOP, Ends, X
from trackline.offline.overlaps import overlaps
from trackline.types import Floats, Ints

_KEPT = 4
_REACH = 4.0  # usual errors


def find_candidates(tails: Ends, heads: Ends, horizon: float, lags: Floats, errors: Floats) -> tuple[Ints, Ints]:
    """For each tail the likeliest heads within `horizon` seconds, and for each head the likeliest tails, by tail.

    `errors` is how far from its predicted place, in sizes, an object usually is after each of `lags` seconds.
    """
    before, after = _states(tails), _states(heads)
    error = np.interp(horizon, lags, errors)
    areas = [_area(states, seconds, error) for states, seconds in ((before, horizon), (after, -horizon))]
    blocks = [(ends.time // horizon).astype(np.int64) for ends in (tails, heads)]
    costs = np.full((len(before) + len(after), _KEPT), np.inf)
    partners = np.full(costs.shape, -1)
    for ahead in (0, 1):
        for earlier, later, _ in overlaps(areas[0], blocks[0] + ahead, areas[1], blocks[1]):
            gap = heads.time[later] - tails.time[earlier]
            timely = (gap > 0) & (gap <= horizon)
            expected = np.interp(gap[timely], lags, errors)
            _keep_best(before, after, earlier[timely], later[timely], expected, costs, partners)
    end, place = np.nonzero(partners >= 0)
    partner, count = partners[end, place], len(before)
    keys = np.sort(np.where(end < count, end * len(after) + partner, partner * len(after) + end - count))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys // len(after), keys % len(after)


def _states(ends: Ends) -> Floats:
    """(E, 7) x, y, their velocities, size, log height and time."""
    level, slope = ends.level[:, LAST], ends.slope[:, MIDDLE]
    motion = [(part[:, X], (part[:, TOP] + part[:, BOTTOM]) / 2) for part in (level, slope)]
    return np.column_stack([*motion[0], *motion[1], ends.size, level[:, HEIGHT], ends.time])


def _area(states: Floats, seconds: float, error: float) -> Floats:
    here, there = states[:, :2], states[:, :2] + states[:, 2:4] * seconds
    margin = states[:, 4:5] * (0.5 + _REACH * error) / 2
    return np.hstack([np.minimum(here, there) - margin, np.maximum(here, there) + margin])


@lean_kernel
def _keep_best(
    before: Floats, after: Floats, earlier: Ints, later: Ints, expected: Floats, costs: Floats, partners: Ints
) -> None:
    """Enter each pair in the sorted short lists of its tail and, after all the tails' lists, of its head."""
    for pair in range(len(earlier)):
        a, b = before[earlier[pair]], after[later[pair]]
        gap, dx, dy = b[6] - a[6], b[0] - a[0], b[1] - a[1]
        square = min(
            dx * dx + dy * dy,
            (dx - gap * a[2]) ** 2 + (dy - gap * a[3]) ** 2,
            (dx - gap * b[2]) ** 2 + (dy - gap * b[3]) ** 2,
        )
        distance = np.sqrt(square / (a[4] * b[4]) + (a[5] - b[5]) ** 2)
        if distance > 1.0 + _REACH * expected[pair]:
            continue
        cost = distance + expected[pair] + 0.1 * gap
        for end, partner in ((earlier[pair], later[pair]), (len(before) + later[pair], earlier[pair])):
            place = _KEPT
            while place and costs[end, place - 1] > cost:
                if place < _KEPT:
                    costs[end, place], partners[end, place] = costs[end, place - 1], partners[end, place - 1]
                place -= 1
            if place < _KEPT:
                costs[end, place], partners[end, place] = cost, partner
