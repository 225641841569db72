"""Camera motion without pixels: the shift that the detections share, relative to the tracks' predictions."""

import math

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, distance, xyxy_to_cxcywh
from trackline.core.scene import box_of
from trackline.types import Floats, Record, Records

_MEMORY = 0.04  # the weight of the newest frame in the running variance of the shift
_NEAR = 1.5
_SETTLED = 3  # hits before a track's prediction is trusted
_NEGLIGIBLE = 0.2  # of a track's own deviation


@routine
def common_shift(state: Record, tracks: Records, boxes: Floats, pairs: Records) -> tuple[float, float]:
    """The posterior mean of the shift, given each settled track's offset to its nearest candidate.

    Its prior variance is the running covariance between different tracks' offsets. For a fixed camera that is near
    zero, and so is the shift.
    """
    along_x = along_y = (0.0, 0.0, 0.0, 0.0)
    least, nearest, voters = _NEAR, -1, 0
    for k in range(state.pairs):
        track = tracks[pairs[k].row]
        if track.misses or track.hits < _SETTLED:
            continue
        apart = distance(box_of(track), box_at(boxes, pairs[k].column))
        nearest, least = pairs[k].column if apart < least else nearest, min(apart, least)
        if k + 1 == state.pairs or pairs[k + 1].row != pairs[k].row:
            if nearest >= 0:
                seen, guess = xyxy_to_cxcywh(box_at(boxes, nearest)), xyxy_to_cxcywh(box_of(track))
                along_x = _vote(along_x, seen[0] - guess[0], track.var_x, state.shift_variance_x)
                along_y = _vote(along_y, seen[1] - guess[1], track.var_y, state.shift_variance_y)
                voters += 1
            least, nearest = _NEAR, -1
    if voters < 2:
        return 0.0, 0.0
    x, state.shift_variance_x = _estimate(along_x, state.shift_variance_x)
    y, state.shift_variance_y = _estimate(along_y, state.shift_variance_y)
    return (x, y) if x * x * along_x[0] + y * y * along_y[0] > _NEGLIGIBLE**2 * voters else (0.0, 0.0)


Sums = tuple[float, float, float, float]
"""Of the weights, their squares, the weighted offsets and their squares."""


@routine
def _vote(sums: Sums, offset: float, variance: float, shake: float) -> Sums:
    weight, bound = 1.0 / variance, 3.0 * math.sqrt(variance + max(shake, 0.0))
    term = weight * min(max(offset, -bound), bound)
    return sums[0] + weight, sums[1] + weight * weight, sums[2] + term, sums[3] + term * term


@routine
def _estimate(sums: Sums, shake: float) -> tuple[float, float]:
    """The shift along one axis, and the new running variance."""
    weights, squared_weights, total, squares = sums
    shared = (total * total - squares) / max(weights * weights - squared_weights, 0.1 * squared_weights)
    shake += _MEMORY * (shared - shake)
    prior = max(shake, 0.0)
    return total * prior / (weights * prior + 1.0), shake
