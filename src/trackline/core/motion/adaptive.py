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
from trackline.types import Affine, Box, Floats, Record, Records, layout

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
_REFERENCE = 1  # the model whose covariance says how uncertainty grows
_BLEND = _COUNT  # the place, after the models, of their blend
_X, _V, _A, _ERROR, _WEIGHT = range(0, 5 * (_COUNT + 1), _COUNT + 1)
_ROWS = _WEIGHT + _COUNT

_COVARIANCE = layout(f8="xx xv xa vv va aa")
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

    models: Records
    per_track: Floats
    """(tracks, rows, 4) for centre x and y, width and height: each model's value, velocity, acceleration, error and
    weight. Errors are mean squares, in shares of the size; the blend's is relative to the reference's variance."""
    per_track_covariance: Records
    """(tracks, models)."""
    per_track_behind: Floats
    """(tracks,) seconds by which the models of a lost track have yet to be moved on."""
    memory: Floats
    """(models + 1, 4) the usual errors in this scene."""

    def start(self, track: Record, fps: float) -> None:
        rows, box = self.per_track[track.slot], quad(xyxy_to_cxcywh(box_of(track)))
        for m in range(_COUNT + 1):
            write(rows, _X + m, box)
            write(rows, _V + m, 0.0 * box)
            write(rows, _A + m, 0.0 * box)
            write(rows, _ERROR + m, read(self.memory, m))
        for m in range(_COUNT):
            model, p = self.models[m], self.per_track_covariance[track.slot, m]
            p.xx, p.vv, p.aa = 1.0, model.start_velocity, model.start_acceleration
            p.xv = p.xa = p.va = 0.0
            write(rows, _WEIGHT + m, 0.0 * box + 1.0 / _COUNT)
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
        rows, covariances = self.per_track[track.slot], self.per_track_covariance[track.slot]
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
        total, growth = 0.0 * seen, 1.0 + covariances[_REFERENCE].xx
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
            p = covariances[m]
            xx, xv, xa = p.xx + extra, p.xv + extra * per_second, p.xa
            gain = 1.0 / (xx + 1.0)
            write(rows, _X + m, read(rows, _X + m) + xx * gain * miss)
            write(rows, _V + m, read(rows, _V + m) + xv * gain * miss)
            write(rows, _A + m, read(rows, _A + m) + xa * gain * miss)
            p.vv += extra * per_second * per_second - xv * xv * gain
            p.va, p.aa = p.va - xv * xa * gain, p.aa - xa * xa * gain
            p.xx, p.xv, p.xa = xx * gain, xv * gain, xa * gain
        share = 1.0 / total
        for m in range(_COUNT):
            write(rows, _WEIGHT + m, share * read(rows, _WEIGHT + m))
        _publish(rows, track)


def adaptive_filter() -> Adaptive:
    """The bank, with no tracks."""
    models, errors = np.array(list(MODELS), MODEL), np.repeat(_FIRST_ERRORS, 4).reshape(-1, 4)
    return Adaptive(models, np.zeros((0, _ROWS, 4)), np.zeros((0, _COUNT), _COVARIANCE), np.zeros(0), errors)


@routine
def _advance(bank: Adaptive, track: Record) -> None:
    """The Kalman prediction of every model, over the time that the track is behind."""
    t, rows = bank.per_track_behind[track.slot], bank.per_track[track.slot]
    bank.per_track_behind[track.slot] = 0.0
    for m in range(_COUNT):
        model = bank.models[m]
        fade = 1.0 / (1.0 + model.drag * t) if model.drag else 1.0
        lost = 1.0 / (1.0 + model.lost_drag * t) if track.misses else 1.0
        keep_v, keep_a = (1.0, fade * lost) if model.acceleration_noise else (fade, 0.0)
        _spread(bank.per_track_covariance[track.slot, m], model, t, keep_v, keep_a)
        v, a = read(rows, _V + m) * quad((1.0, 1.0, lost, lost)) * keep_v, read(rows, _A + m) * keep_a
        write(rows, _X + m, read(rows, _X + m) + t * (v + 0.5 * t * a))
        write(rows, _V + m, v + t * a)
        write(rows, _A + m, a)
    size, growth = _publish(rows, track), 1.0 + bank.per_track_covariance[track.slot, _REFERENCE].xx
    track.var_x, track.var_y, track.var_w, track.var_h = lanes(growth * size * size * read(rows, _ERROR + _BLEND))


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
