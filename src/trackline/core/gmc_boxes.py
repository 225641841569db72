"""Camera motion without pixels: the shift that the detections share, relative to the tracks' predictions."""

import math

from trackline.core.compiler.jit import routine
from trackline.core.compiler.simd import absolute, none_above, quad
from trackline.core.geometry import box_at, distance, xyxy_to_cxcywh
from trackline.core.scene import box_of
from trackline.types import Box, Floats, Record, Records

_MEMORY = 0.02  # the weight of the newest frame in the running variance of the shift
_NEAR = 1.5
_SETTLED = 3  # hits before a track's prediction is trusted
_NEGLIGIBLE = 0.45  # of a track's own deviation
_LEAST_NOISE = 0.01  # box sizes
_STEADY = 1.3  # how many times the squared mean offset is taken from the variance
_LEFT_SHARE, _MOST_LEFT = 0.3, 0.15  # of a shift; box sizes
_SAMPLE, _MOST_VOTERS = 12, 32  # tracks that vote on a jump, and on the common shift
_PROPOSERS, _MAX_PROPOSALS = 3, 64  # the tracks whose detections suggest jumps, and the most that are tried
_TOLERANCE, _MAX_JUMP = 0.3, 10.0  # box sizes


@routine
def find_jump(state: Record, tracks: Records, boxes: Floats) -> tuple[float, float]:
    """A sudden move of the camera, of up to `_MAX_JUMP` box sizes, found by consensus as in RANSAC; or (0, 0).

    It is sought only when under a third of the settled tracks find a detection at their prediction, and most detections
    lie on no track. It is accepted if it brings most of those tracks onto one. Of equally good jumps, as on a regular
    grid, the shortest wins.
    """
    voters, stayed = _consensus(state, tracks, boxes, 0.0, 0.0, _SAMPLE // 3 + 1)
    if 3 * stayed > voters or voters < (2 if len(boxes) < 4 else 3) or _mostly_expected(state, tracks, boxes):
        return 0.0, 0.0
    needed = max(0.6 * voters, 1.5 * stayed + 1.0, min(voters, 3) - 0.5)
    best = (needed, -math.inf, 0.0, 0.0)  # inliers, minus the squared length, dx, dy
    proposers = proposals = 0
    for track in tracks[: state.tracks]:
        if proposers == _PROPOSERS:
            break
        if not _is_settled(track):
            continue
        proposers += 1
        x, y, width, height = xyxy_to_cxcywh(box_of(track))
        for column in range(len(boxes)):
            seen = xyxy_to_cxcywh(box_at(boxes, column))
            dx, dy = seen[0] - x, seen[1] - y
            near = dx * dx + dy * dy < _MAX_JUMP**2 * width * height
            if near and _is_at(track, box_at(boxes, column), dx, dy) and proposals < _MAX_PROPOSALS:
                proposals += 1
                found = (1.0 * _consensus(state, tracks, boxes, dx, dy, _SAMPLE)[1], -dx * dx - dy * dy, dx, dy)
                best = found if found > best else best
    return best[2], best[3]


@routine
def _consensus(state: Record, tracks: Records, boxes: Floats, dx: float, dy: float, enough: int) -> tuple[int, int]:
    """Of a sample of the settled tracks: how many were asked, and how many this shift puts on a detection."""
    voters = inliers = 0
    for track in tracks[: state.tracks]:
        if voters == _SAMPLE or inliers == enough:
            break
        if not _is_settled(track):
            continue
        voters += 1
        for column in range(len(boxes)):
            if _is_at(track, box_at(boxes, column), dx, dy):
                inliers += 1
                break
    return voters, inliers


@routine
def _mostly_expected(state: Record, tracks: Records, boxes: Floats) -> bool:
    """Whether half of a sample of the detections are centred on a track, though it be lost or of another size."""
    sample, expected = min(len(boxes), _SAMPLE), 0
    for k in range(sample):
        x, y, width, height = xyxy_to_cxcywh(box_at(boxes, k * len(boxes) // sample))
        for track in tracks[: state.tracks]:
            centre = xyxy_to_cxcywh(box_of(track))
            if (abs(centre[0] - x) < _TOLERANCE * width) & (abs(centre[1] - y) < _TOLERANCE * height):
                expected += 1
                break
    return 2 * expected >= sample


@routine
def _is_settled(track: Record) -> bool:
    """Whether a track's prediction is good enough to tell of the camera."""
    return bool(track.misses == 0 and track.hits >= _SETTLED)


@routine
def _is_at(track: Record, box: Box, dx: float, dy: float) -> bool:
    """Whether every edge of a box is within `_TOLERANCE` of that of the track's shifted prediction."""
    across, down = _TOLERANCE * (track.x2 - track.x1), _TOLERANCE * (track.y2 - track.y1)
    offsets = absolute(quad(box) - quad(box_of(track)) - quad((dx, dy, dx, dy)))
    return none_above(offsets, quad((across, down, across, down)))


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
        if not _is_settled(track):
            continue
        apart = distance(box_of(track), box_at(boxes, pairs[k].column))
        nearest, least = pairs[k].column if apart < least else nearest, min(apart, least)
        if k + 1 == state.pairs or pairs[k + 1].row != pairs[k].row:
            if nearest >= 0:
                seen, guess = xyxy_to_cxcywh(box_at(boxes, nearest)), xyxy_to_cxcywh(box_of(track))
                # A box that changes size, as at the picture's edge, says little about the camera.
                noise_x = track.var_x + (_LEAST_NOISE * guess[2]) ** 2 + (seen[2] - guess[2]) ** 2
                noise_y = track.var_y + (_LEAST_NOISE * guess[3]) ** 2 + (seen[3] - guess[3]) ** 2
                along_x = _vote(along_x, seen[0] - guess[0], noise_x, state.shift_variance_x)
                along_y = _vote(along_y, seen[1] - guess[1], noise_y, state.shift_variance_y)
                voters += 1
                if voters == _MOST_VOTERS:
                    break
            least, nearest = _NEAR, -1
    if voters < 2:
        return 0.0, 0.0
    x, state.shift_variance_x, state.shift_mean_x = _estimate(along_x, state.shift_variance_x, state.shift_mean_x)
    y, state.shift_variance_y, state.shift_mean_y = _estimate(along_y, state.shift_variance_y, state.shift_mean_y)
    return (x, y) if x * x * along_x[0] + y * y * along_y[0] > _NEGLIGIBLE**2 * voters else (0.0, 0.0)


@routine
def share_of_shift(track: Record, dx: float, dy: float) -> float:
    """How much of a shift a track takes: all if it is lost, and else most.

    From the rest its filter learns a change of speed that all objects share, as when a belt stops. With no rest, its
    velocity would go unchecked and drift.
    """
    length = abs(dx) / (track.x2 - track.x1) + abs(dy) / (track.y2 - track.y1)
    return 1.0 if track.misses else 1.0 - min(_LEFT_SHARE, _MOST_LEFT / length)


Sums = tuple[float, float, float, float]
"""Of the weights, their squares, the weighted offsets and their squares."""


@routine
def _vote(sums: Sums, offset: float, variance: float, shift_variance: float) -> Sums:
    weight, bound = 1.0 / variance, 3.0 * math.sqrt(variance + max(shift_variance, 0.0))
    term = weight * min(max(offset, -bound), bound)
    return sums[0] + weight, sums[1] + weight * weight, sums[2] + term, sums[3] + term * term


@routine
def _estimate(sums: Sums, variance: float, mean: float) -> tuple[float, float, float]:
    """The shift along one axis, and the new running variance and mean of the shared offset.

    An offset that stays the same is no camera shake but a steady motion, as of a conveyor. The filters learn that.
    """
    weights, squared_weights, total, squares = sums
    shared = (total * total - squares) / max(weights * weights - squared_weights, 0.1 * squared_weights)
    variance, mean = variance + _MEMORY * (shared - variance), mean + _MEMORY * (total / weights - mean)
    prior = max(variance - _STEADY * mean * mean, 0.0)
    return total * prior / (weights * prior + 1.0), variance, mean
