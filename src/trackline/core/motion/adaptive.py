"""A bank of Kalman filters, from nearly still to accelerating, blended by how well each has been predicting.

It serves the purpose of an interacting-multiple-model filter at a fraction of the cost. The models never mix their
states, and each one's covariance serves all four coordinates, in units of the measurement's variance. Weights come
from recent errors rather than likelihoods, so the detector's noise need not be known. Time is in seconds.
"""

from typing import NamedTuple

import numpy as np

from trackline.core.arrays import Affine, Box, Floats, Record, Records, layout
from trackline.core.geometry import centred, cornered, moved, zoom
from trackline.core.jit import routine
from trackline.core.scene import box_of, set_box

MODEL = layout(f8="velocity_noise acceleration_noise start_velocity start_acceleration drag lost_drag")
"""Variances added per second and at birth; and the rates, per second, at which the highest derivative fades, and at
which acceleration and growth fade while the track is unseen."""

MODELS = (
    (0.5, 0.0, 50.0, 0.0, 0.0, 45.0),  # steady, and slow to believe in motion
    (8.0, 0.0, 2300.0, 0.0, 0.0, 11.0),  # steady
    (1e7, 0.0, 3e4, 0.0, 12.0, 16.0),  # darting
    (0.0, 1e5, 3e4, 7e3, 0.05, 3.0),  # accelerating
)
_COUNT = len(MODELS)
REFERENCE = 1
"""The model whose covariance says how uncertainty grows."""
BLEND = _COUNT
"""The place, after the models, of their blend. Its `error` is relative to the reference model's variance."""

_ESTIMATE = layout(f8="x v a error weight")
_COVARIANCE = layout(f8="xx xv xa vv va aa")
_TRACK_MEMORY = 0.1  # the weight of the newest error in a track's running mean
_SCENE_MEMORY = 0.003  # and in the mean over all tracks, which a new track starts from
_FIRST_ERRORS = (4e-3, 3e-3, 3e-3, 4e-3, 2e-3)
_LEAST_ERROR, _MOST_ERROR = 1e-6, 0.1
_LEAP = 0.15  # box sizes


class Adaptive(NamedTuple):
    """A `Motion` that follows acceleration and sharp turns, and is as calm as constant velocity when that suits."""

    models: Records
    per_track_estimate: Records
    """(tracks, 4, models + 1) for centre x and y, width and height. Errors are squares of shares of the size."""
    per_track_covariance: Records
    """(tracks, models)."""
    memory: Floats
    """(4, models + 1) the usual errors in this scene."""

    def start(self, track: Record, fps: float) -> None:
        box = centred(box_of(track))
        for m in range(_COUNT):
            model, p = self.models[m], self.per_track_covariance[track.slot, m]
            p.xx, p.vv, p.aa = 1.0, model.start_velocity, model.start_acceleration
            p.xv = p.xa = p.va = 0.0
        for axis in range(4):
            for m in range(_COUNT + 1):
                estimate = self.per_track_estimate[track.slot, axis, m]
                estimate.x, estimate.error = box[axis], self.memory[axis, m]
                estimate.v = estimate.a = 0.0
                estimate.weight = 1.0 / _COUNT
        track.vx = track.vy = track.vw = track.vh = 0.0

    def predict(self, track: Record, frames: float, fps: float) -> None:
        t, estimates = frames / fps, self.per_track_estimate[track.slot]
        for m in range(_COUNT):
            model, p = self.models[m], self.per_track_covariance[track.slot, m]
            lost = 1.0 / (1.0 + model.lost_drag * t) if track.misses else 1.0
            fade = 1.0 / (1.0 + model.drag * t)
            keep_v, keep_a = (1.0, fade * lost) if model.acceleration_noise else (fade, 0.0)
            _spread(p, model, t, keep_v, keep_a)
            for axis in range(4):
                estimate = estimates[axis, m]
                v, a = estimate.v * (keep_v * lost if axis >= 2 else keep_v), estimate.a * keep_a
                estimate.x, estimate.v, estimate.a = estimate.x + t * (v + 0.5 * t * a), v + t * a, a
        _, _, width, height = _publish(estimates, track)
        growth = 1.0 + self.per_track_covariance[track.slot, REFERENCE].xx
        across, down = growth * width * width, growth * height * height
        track.var_x, track.var_y = across * estimates[0, BLEND].error, down * estimates[1, BLEND].error
        track.var_w, track.var_h = across * estimates[2, BLEND].error, down * estimates[3, BLEND].error

    def warp(self, track: Record, affine: Affine) -> None:
        estimates, scale = self.per_track_estimate[track.slot], zoom(affine)
        turn = (affine[0], affine[1], 0.0, affine[3], affine[4], 0.0)
        for m in range(_COUNT + 1):
            x, y = estimates[0, m], estimates[1, m]
            x.x, y.x = moved(affine, x.x, y.x)
            x.v, y.v = moved(turn, x.v, y.v)
            x.a, y.a = moved(turn, x.a, y.a)
            estimates[2, m].x *= scale
            estimates[3, m].x *= scale

    def correct(self, track: Record, box: Box, fps: float) -> None:
        estimates, covariances = self.per_track_estimate[track.slot], self.per_track_covariance[track.slot]
        seen = centred(box)
        rate = _TRACK_MEMORY if track.hits > 1 else 0.0  # before a velocity is known, all models err alike
        if track.hits == 1:  # a long first step shows that the object is faster than any model expected
            leap = max(abs(seen[0] - estimates[0, 0].x) / seen[2], abs(seen[1] - estimates[1, 0].x) / seen[3])
            extra, per_second = (leap / _LEAP) ** 4, 1.0 / max(track.unseen, 1e-6)
            for m in range(_COUNT):
                p = covariances[m]
                p.xx, p.xv, p.vv = p.xx + extra, p.xv + extra * per_second, p.vv + extra * per_second**2
        for axis in range(4):
            unit = 1.0 / (seen[2 + (axis & 1)] * seen[2 + (axis & 1)] * (1 + track.misses))
            for m in range(_COUNT + 1):
                estimate = estimates[axis, m]
                miss = seen[axis] - estimate.x
                error = miss * miss * unit
                if m == BLEND:
                    error *= (1 + track.misses) / (1.0 + covariances[REFERENCE].xx)
                else:
                    p = covariances[m]
                    miss *= 1.0 / (p.xx + track.noise)
                    estimate.x += p.xx * miss
                    estimate.v += p.xv * miss
                    estimate.a += p.xa * miss
                estimate.error += rate * (min(error, _MOST_ERROR) + _LEAST_ERROR - estimate.error)
                self.memory[axis, m] += _SCENE_MEMORY * (estimate.error - self.memory[axis, m])
            _weigh(estimates, axis)
        for m in range(_COUNT):
            p = covariances[m]
            weight = 1.0 / (p.xx + track.noise)
            rest = weight * track.noise
            p.vv, p.va, p.aa = p.vv - p.xv * p.xv * weight, p.va - p.xv * p.xa * weight, p.aa - p.xa * p.xa * weight
            p.xx, p.xv, p.xa = p.xx * rest, p.xv * rest, p.xa * rest
        _publish(estimates, track)


def adaptive_filter() -> Adaptive:
    """The bank, with no tracks."""
    estimates, covariances = np.zeros((0, 4, _COUNT + 1), _ESTIMATE), np.zeros((0, _COUNT), _COVARIANCE)
    return Adaptive(np.array(list(MODELS), MODEL), estimates, covariances, np.tile(_FIRST_ERRORS, (4, 1)))


@routine
def _spread(p: Record, model: Record, t: float, keep_v: float, keep_a: float) -> None:
    """P ← F P Fᵀ + Q, where F first fades velocity and acceleration, and Q is a random kick to each at mid-step."""
    xv, xa, va = p.xv * keep_v, p.xa * keep_a, p.va * keep_v * keep_a
    vv, aa = p.vv * keep_v * keep_v, p.aa * keep_a * keep_a
    h, kick_v, kick_a = 0.5 * t * t, model.velocity_noise * t, model.acceleration_noise * t
    aa += 0.5 * kick_a
    vv += 0.5 * kick_v
    x_x, x_v, x_a = p.xx + t * xv + h * xa, xv + t * vv + h * va, xa + t * va + h * aa
    p.xx, p.xv, p.xa = x_x + t * x_v + h * x_a, x_v + t * x_a, x_a
    p.vv, p.va, p.aa = vv + t * (2.0 * va + t * aa) + 0.5 * kick_v, va + t * aa, aa + 0.5 * kick_a


@routine
def _weigh(estimates: Records, axis: int) -> None:
    """Weights fall as the fourth power of the mean squared error."""
    total = 0.0
    for m in range(_COUNT):
        estimate = estimates[axis, m]
        square = estimate.error * estimate.error
        estimate.weight = 1.0 / (square * square)
        total += estimate.weight
    share = 1.0 / total
    for m in range(_COUNT):
        estimates[axis, m].weight *= share


@routine
def _publish(estimates: Records, track: Record) -> Box:
    """Blend the models into the track's box and velocity, and return the box as centre and size."""
    for axis in range(4):
        x = v = 0.0
        for m in range(_COUNT):
            estimate = estimates[axis, m]
            x, v = x + estimate.weight * estimate.x, v + estimate.weight * estimate.v
        estimates[axis, BLEND].x, estimates[axis, BLEND].v = x, v
    x, y, width, height = estimates[0, BLEND], estimates[1, BLEND], estimates[2, BLEND], estimates[3, BLEND]
    track.vx, track.vy, track.vw, track.vh = x.v, y.v, width.v, height.v
    least_width, least_height = 0.25 * (track.last_x2 - track.last_x1), 0.25 * (track.last_y2 - track.last_y1)
    box = x.x, y.x, max(width.x, least_width), max(height.x, least_height)
    set_box(track, cornered(box[0], box[1], box[2], box[3]))
    return box
