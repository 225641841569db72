"""A bank of Kalman filters, from nearly still to accelerating, blended by how well each has been predicting.

It serves the purpose of an interacting-multiple-model filter at a fraction of the cost. The models never mix their
states, and each one's covariance serves all four coordinates, in units of the measurement's variance. Weights fall as
the fourth power of recent mean squared errors, so the detector's noise need not be known. Time is in seconds.
"""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.compiler.simd import Quad, at_most, lanes, quad, read, write
from trackline.core.geometry import affine_scale, cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.scene import box_of, set_box
from trackline.types import Affine, Box, Floats, Record


class _Models(NamedTuple):
    """Each constant for the four models: steady and slow to believe in motion, steady, darting, and accelerating."""

    accelerates: Box = (0.0, 0.0, 0.0, 1.0)
    """1 for a model that has an acceleration."""
    velocity_noise: Box = (0.5, 8.0, 1e7, 0.0)
    acceleration_noise: Box = (0.0, 0.0, 0.0, 1e5)
    """Variances added per second."""
    start_velocity: Box = (50.0, 2300.0, 3e4, 3e4)
    start_acceleration: Box = (0.0, 0.0, 0.0, 7e3)
    """Variances at birth."""
    velocity_drag: Box = (0.0, 0.0, 12.0, 0.0)
    acceleration_drag: Box = (0.0, 0.0, 0.0, 0.05)
    """The rates, per second, at which they fade."""
    lost_drag: Box = (45.0, 11.0, 16.0, 3.0)
    """The rate at which acceleration and growth fade while the track is unseen."""


_MODELS = _Models()
_COUNT = 4
_REFERENCE = 1  # the model whose covariance says how uncertainty grows
_BLEND = _COUNT  # the place, after the models, of their blend
_X, _V, _A, _ERROR, _WEIGHT = range(0, 5 * (_COUNT + 1), _COUNT + 1)
_ROWS = _WEIGHT + _COUNT
_XX, _XV, _XA, _VV, _VA, _AA = range(6)

_TRACK_MEMORY = 0.1  # the weight of the newest error in a track's running mean
_SCENE_MEMORY = 0.003  # and in the mean over all tracks, which a new track starts from
_FIRST_ERRORS = (4e-3, 3e-3, 3e-3, 4e-3, 2e-3)
_LEAST_ERROR, _MOST_ERROR = 1e-6, 0.1
_LAZY, _LAZY_AFTER = 0.3, 0.2
"""The models of a lost track move on in steps of this share of its time unseen, less so many seconds. It saves time."""
_LEAP, _REBOUND = 0.15, 0.7  # box sizes
_SURPRISE = 9.0  # variances


class Adaptive(NamedTuple):
    """A `Motion` that follows acceleration and sharp turns, and is as calm as constant velocity when that suits."""

    per_track: Floats
    """(tracks, rows, 4) for centre x and y, width and height: each model's value, velocity, acceleration, error and
    weight. Errors are mean squares, in shares of the size; the blend's is relative to the reference's variance."""
    per_track_covariance: Floats
    """(tracks, 6, models) the upper triangle of each model's covariance of value, velocity and acceleration."""
    per_track_behind: Floats
    """(tracks,) seconds by which the models of a lost track have yet to be moved on."""
    memory: Floats
    """(models + 1, 4) the usual errors in this scene."""

    def start(self, track: Record, fps: float) -> None:
        rows, box, zero = self.per_track[track.slot], quad(xyxy_to_cxcywh(box_of(track))), quad((0.0, 0.0, 0.0, 0.0))
        for m in range(_COUNT + 1):
            write(rows, _X + m, box)
            write(rows, _V + m, zero)
            write(rows, _A + m, zero)
            write(rows, _ERROR + m, read(self.memory, m))
        for m in range(_COUNT):
            write(rows, _WEIGHT + m, zero + 1.0 / _COUNT)
        vv, aa = quad(_MODELS.start_velocity), quad(_MODELS.start_acceleration)
        _set_covariance(self.per_track_covariance[track.slot], zero + 1.0, zero, zero, vv, zero, aa)
        track.vx = track.vy = track.vw = track.vh = self.per_track_behind[track.slot] = 0.0

    def predict(self, track: Record, frames: float, fps: float) -> None:
        t = frames / fps
        self.per_track_behind[track.slot] += t
        if self.per_track_behind[track.slot] > _LAZY * (track.unseen - _LAZY_AFTER) or track.misses == 0:
            _advance(self, track)
        else:
            set_box(track, lanes(quad(box_of(track)) + t * quad((track.vx, track.vy, track.vx, track.vy))))

    def warp(self, track: Record, affine: Affine) -> None:
        rows, shift = self.per_track[track.slot], quad((affine[2], affine[5], 0.0, 0.0))
        if (affine[0], affine[1], affine[3], affine[4]) == (1.0, 0.0, 0.0, 1.0):
            for row in range(_V):
                write(rows, row, read(rows, row) + shift)
            return
        scale = affine_scale(affine)
        straight, crossed = quad((affine[0], affine[4], scale, scale)), quad((affine[1], affine[3], 0.0, 0.0))
        for row in range(_ERROR):
            value = read(rows, row)
            x, y, _, _ = lanes(value)
            write(rows, row, straight * value + crossed * quad((y, x, 0.0, 0.0)) + shift * (1.0 if row < _V else 0.0))

    def correct(self, track: Record, box: Box, fps: float) -> None:
        if self.per_track_behind[track.slot]:
            _advance(self, track)
        rows, p = self.per_track[track.slot], self.per_track_covariance[track.slot]
        x, y, width, height = xyxy_to_cxcywh(box)
        seen, unit = quad((x, y, width, height)), 1.0 / quad((width, height, width, height))
        rate, extra, per_second = _TRACK_MEMORY, 0.0, 1.0 / max(track.unseen, 1e-6)
        across, down, _, _ = lanes((seen - read(rows, _X + _BLEND)) * unit)
        step_x, step_y, _, _ = lanes(quad((track.vx, track.vy, 0.0, 0.0)) * unit * track.unseen)
        surprise, step = across * across + down * down, step_x * step_x + step_y * step_y
        # A long first step shows that the object is faster than expected, and a fast one far off course has rebounded.
        # All models err alike then, and take the new step as the velocity.
        rebounded = (track.misses == 0) & (surprise > max(0.5 * step, _REBOUND**2)) & (step > 0.25 * _REBOUND**2)
        if (track.hits == 1) | (rebounded & (surprise > _SURPRISE * track.var_x / (width * width))):
            rate, extra = 0.0 if track.hits == 1 else rate, (surprise / _LEAP**2) ** 2
        total, growth = 0.0 * seen, 1.0 + p[_XX, _REFERENCE]
        _update_covariance(p, extra, per_second)
        for m in range(_COUNT + 1):
            miss, error = seen - read(rows, _X + m), read(rows, _ERROR + m)
            square = miss * miss * unit * unit * (1.0 / (growth if m == _BLEND else 1.0 + track.misses))
            error = error + rate * (at_most(square, _MOST_ERROR) + _LEAST_ERROR - error)
            write(rows, _ERROR + m, error)
            write(self.memory, m, (1.0 - _SCENE_MEMORY) * read(self.memory, m) + _SCENE_MEMORY * error)
            if m == _BLEND:
                break
            weight = 1.0 / (error * error * error * error)
            write(rows, _WEIGHT + m, weight)
            total = total + weight
            write(rows, _X + m, read(rows, _X + m) + p[_XX, m] * miss)
            write(rows, _V + m, read(rows, _V + m) + p[_XV, m] * miss)
            write(rows, _A + m, read(rows, _A + m) + p[_XA, m] * miss)
        share = 1.0 / total
        for m in range(_COUNT):
            write(rows, _WEIGHT + m, share * read(rows, _WEIGHT + m))
        _publish(rows, track)


def adaptive_filter() -> Adaptive:
    """The bank, with no tracks."""
    errors = np.repeat(_FIRST_ERRORS, 4).reshape(-1, 4)
    return Adaptive(np.zeros((0, _ROWS, 4)), np.zeros((0, 6, _COUNT)), np.zeros(0), errors)


@routine
def _advance(bank: Adaptive, track: Record) -> None:
    """The Kalman prediction of every model, over the time that the track is behind."""
    t, rows, p = bank.per_track_behind[track.slot], bank.per_track[track.slot], bank.per_track_covariance[track.slot]
    bank.per_track_behind[track.slot] = 0.0
    lost = 1.0 / (1.0 + quad(_MODELS.lost_drag) * (t if track.misses else 0.0))
    keep_v = 1.0 / (1.0 + quad(_MODELS.velocity_drag) * t)
    keep_a = quad(_MODELS.accelerates) / (1.0 + quad(_MODELS.acceleration_drag) * t) * lost
    _predict_covariance(p, t, keep_v, keep_a)
    for m in range(_COUNT):
        v = read(rows, _V + m) * quad((1.0, 1.0, lanes(lost)[m], lanes(lost)[m])) * lanes(keep_v)[m]
        a = read(rows, _A + m) * lanes(keep_a)[m]
        write(rows, _X + m, read(rows, _X + m) + t * (v + 0.5 * t * a))
        write(rows, _V + m, v + t * a)
        write(rows, _A + m, a)
    size, growth = _publish(rows, track), 1.0 + p[_XX, _REFERENCE]
    track.var_x, track.var_y, track.var_w, track.var_h = lanes(growth * size * size * read(rows, _ERROR + _BLEND))


@routine
def _predict_covariance(p: Floats, t: float, keep_v: Quad, keep_a: Quad) -> None:
    """P ← F P Fᵀ + Q, where F first fades velocity and acceleration, and Q is a random kick to each at mid-step."""
    xv, xa, va = read(p, _XV) * keep_v, read(p, _XA) * keep_a, read(p, _VA) * keep_v * keep_a
    h, half_v, half_a = 0.5 * t * t, 0.5 * t * quad(_MODELS.velocity_noise), 0.5 * t * quad(_MODELS.acceleration_noise)
    vv, aa = read(p, _VV) * keep_v * keep_v + half_v, read(p, _AA) * keep_a * keep_a + half_a
    x_x, x_v, x_a = read(p, _XX) + t * xv + h * xa, xv + t * vv + h * va, xa + t * va + h * aa
    v_v = vv + t * (2.0 * va + t * aa) + half_v
    _set_covariance(p, x_x + t * x_v + h * x_a, x_v + t * x_a, x_a, v_v, va + t * aa, aa + half_a)


@routine
def _update_covariance(p: Floats, extra: float, per_second: float) -> None:
    """P ← (I - K H) P, whose first row is then the Kalman gain K. The last step first gets an `extra` variance."""
    xx, xv, xa = read(p, _XX) + extra, read(p, _XV) + extra * per_second, read(p, _XA)
    gain = 1.0 / (xx + 1.0)
    vv = read(p, _VV) + (extra * per_second * per_second - xv * xv * gain)
    va, aa = read(p, _VA) - xv * xa * gain, read(p, _AA) - xa * xa * gain
    _set_covariance(p, xx * gain, xv * gain, xa * gain, vv, va, aa)


@routine
def _set_covariance(p: Floats, xx: Quad, xv: Quad, xa: Quad, vv: Quad, va: Quad, aa: Quad) -> None:
    write(p, _XX, xx)
    write(p, _XV, xv)
    write(p, _XA, xa)
    write(p, _VV, vv)
    write(p, _VA, va)
    write(p, _AA, aa)


@routine
def _publish(rows: Floats, track: Record) -> Quad:
    """Blend the models into the track's box and velocity, and return the size that goes with each coordinate."""
    value = velocity = quad((0.0, 0.0, 0.0, 0.0))
    for m in range(_COUNT):
        weight = read(rows, _WEIGHT + m)
        value, velocity = value + weight * read(rows, _X + m), velocity + weight * read(rows, _V + m)
    write(rows, _X + _BLEND, value)
    track.vx, track.vy, track.vw, track.vh = lanes(velocity)
    x, y, width, height = lanes(value)
    width = max(width, 0.25 * (track.last_x2 - track.last_x1))
    height = max(height, 0.25 * (track.last_y2 - track.last_y1))
    set_box(track, cxcywh_to_xyxy(x, y, width, height))
    return quad((width, height, width, height))
