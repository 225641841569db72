"""The constant-velocity Kalman filter on boxes.

With diagonal noise the usual 8 x 8 filter falls apart into four independent 2 x 2 filters, one per coordinate, with
the same numbers. Camera rotation would couple x and y; that covariance is dropped.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.geometry import affine_scale, cxcywh_to_xyxy, moved, xyxy_to_cxcywh
from trackline.core.scene import box_of, last_box, set_box
from trackline.types import Affine, Box, Record, Records, layout, record

AREA_ASPECT, ASPECT_HEIGHT, WIDTH_HEIGHT = range(3)
"""What the two coordinates after the centre are."""

_AXIS = layout(f8="x v xx xv vv")
_NOISE = layout(f8="start_x start_v step_x step_v measure", i8="unit")
_FORM = layout(i8="coordinates", flags="re_update")
_ONE, _WIDTH, _HEIGHT = range(3)
_TINY = 1e-30


class Kalman(NamedTuple):
    """A `Motion` whose time unit is the frame, as in the papers that use it."""

    form: Records
    noise: Records
    """Per coordinate: variances at birth, per step and of a measurement, in squares of `unit`."""
    per_track: Records
    """(tracks, 4) each coordinate's value, velocity and covariance."""
    per_track_saved: Records
    """The same, as it stood at the last detection. Only OC-SORT's re-update uses it."""

    def start(self, track: Record, fps: float) -> None:
        box = xyxy_to_cxcywh(box_of(track))
        values = _measure(self.form[0].coordinates, box)
        for k in range(4):
            axis, noise = self.per_track[track.slot, k], self.noise[k]
            unit = _unit(noise, box)
            axis.x, axis.v, axis.xx, axis.xv, axis.vv = values[k], 0.0, noise.start_x * unit, 0.0, noise.start_v * unit
            self.per_track_saved[track.slot, k] = axis
        track.vx = track.vy = track.vw = track.vh = 0.0

    def predict(self, track: Record, frames: float, fps: float) -> None:
        coordinates, axes = self.form[0].coordinates, self.per_track[track.slot]
        if track.misses and coordinates != AREA_ASPECT:  # a lost box keeps its size
            axes[3].v = 0.0
            if coordinates == WIDTH_HEIGHT:
                axes[2].v = 0.0
        _kalman_predict(axes, self.noise, xyxy_to_cxcywh(box_of(track)), frames)
        box = _write_track(coordinates, axes, track, fps)
        track.var_x = axes[0].xx + self.noise[0].measure * _unit(self.noise[0], box)
        track.var_y = axes[1].xx + self.noise[1].measure * _unit(self.noise[1], box)
        track.var_w = axes[2].xx + self.noise[2].measure * _unit(self.noise[2], box)
        track.var_h = axes[3].xx + self.noise[3].measure * _unit(self.noise[3], box)

    def warp(self, track: Record, affine: Affine) -> None:
        scale, coordinates = affine_scale(affine), self.form[0].coordinates
        scales = _measure(coordinates, (scale, scale, scale, scale))
        for saved in range(1 + self.form[0].re_update):
            axes = self.per_track_saved[track.slot] if saved else self.per_track[track.slot]
            x, y = axes[0], axes[1]
            x.x, y.x = moved(affine, x.x, y.x)
            x.v, y.v = affine[0] * x.v + affine[1] * y.v, affine[3] * x.v + affine[4] * y.v
            for k in range(4):
                axis, square = axes[k], scales[k] * scales[k]
                axis.xx, axis.xv, axis.vv = axis.xx * square, axis.xv * square, axis.vv * square
                if k >= 2:
                    axis.x, axis.v = axis.x * scales[k], axis.v * scales[k]

    def correct(self, track: Record, box: Box, fps: float) -> None:
        form, axes, saved = self.form[0], self.per_track[track.slot], self.per_track_saved[track.slot]
        size, seen, before = xyxy_to_cxcywh(box_of(track)), xyxy_to_cxcywh(box), xyxy_to_cxcywh(last_box(track))
        gap = track.misses if form.re_update else 0
        for k in range(4 if gap else 0):
            axes[k] = saved[k]
        for remaining in range(gap, -1, -1):
            if gap:
                _kalman_predict(axes, self.noise, size, 1.0)
            values = _measure(form.coordinates, _between(seen, before, remaining / (gap + 1)))
            for k in range(4):
                _kalman_update(axes[k], values[k], self.noise[k].measure * _unit(self.noise[k], size))
        for k in range(4 if form.re_update else 0):
            saved[k] = axes[k]
        _write_track(form.coordinates, axes, track, fps)


def sort_filter(*, re_update: bool = False) -> Kalman:
    """SORT's filter on centre, area and aspect. `re_update` is OC-SORT's ORU: it filters a gap again, as a line."""
    centre = (10, 1e4, 1, 1e-2, 1, _ONE)
    return _filter(AREA_ASPECT, [centre, centre, (10, 1e4, 1, 1e-4, 10, _ONE), (10, 0, 1, 0, 10, _ONE)], re_update)


def deepsort_filter() -> Kalman:
    """DeepSORT's filter on centre, aspect and height, which ByteTrack also uses."""
    length = (*np.square([1 / 10, 1 / 16, 1 / 20, 1 / 160, 1 / 20]), _HEIGHT)
    return _filter(ASPECT_HEIGHT, [length, length, (*np.square([1e-2, 1e-5, 1e-2, 1e-5, 1e-1]), _ONE), length])


def xywh_filter(deviations: tuple[float, ...] = (1 / 10, 1 / 16, 1 / 20, 1 / 160, 1 / 20)) -> Kalman:
    """A filter on centre, width and height; by default BoT-SORT's.

    `deviations` are shares of the box's size: position and velocity at birth, the same per step, and measurement.
    """
    return _filter(WIDTH_HEIGHT, [(*np.square(deviations), unit) for unit in (_WIDTH, _HEIGHT, _WIDTH, _HEIGHT)])


def _filter(coordinates: int, noise: list[tuple[float, ...]], re_update: bool = False) -> Kalman:
    form = record(_FORM, coordinates=coordinates, re_update=re_update)
    return Kalman(form, np.array(noise, _NOISE), np.zeros((0, 4), _AXIS), np.zeros((0, 4), _AXIS))


@routine
def _unit(noise: Record, box: Box) -> float:
    length = 1.0 if noise.unit == _ONE else box[2] if noise.unit == _WIDTH else box[3]
    return length * length


@routine
def _between(a: Box, b: Box, share: float) -> Box:
    rest = 1.0 - share
    return (
        rest * a[0] + share * b[0],
        rest * a[1] + share * b[1],
        rest * a[2] + share * b[2],
        rest * a[3] + share * b[3],
    )


@routine
def _measure(coordinates: int, box: Box) -> Box:
    """The filter's coordinates of a centred box."""
    x, y, width, height = box
    if coordinates == AREA_ASPECT:
        return x, y, width * height, width / height
    return x, y, width / height if coordinates == ASPECT_HEIGHT else width, height


@routine
def _kalman_predict(axes: Records, noises: Records, box: Box, frames: float) -> None:
    """x ← F x and P ← F P Fᵀ + Q for each coordinate, with F = [[1, frames], [0, 1]]."""
    for k in range(4):
        axis, noise = axes[k], noises[k]
        if k >= 2 and axis.x + frames * axis.v <= 0.0:
            axis.v = 0.0
        unit = frames * _unit(noise, box)
        axis.x += frames * axis.v
        axis.xx += frames * (2.0 * axis.xv + frames * axis.vv) + noise.step_x * unit
        axis.xv += frames * axis.vv
        axis.vv += noise.step_v * unit


@routine
def _kalman_update(axis: Record, measured: float, variance: float) -> None:
    """x ← x + K (z - H x) and P ← (I - K H) P for one coordinate, with H = [1, 0] and K = P Hᵀ / (H P Hᵀ + R)."""
    weight = 1.0 / (axis.xx + variance)
    gain_x, gain_v, innovation = axis.xx * weight, axis.xv * weight, measured - axis.x
    axis.x, axis.v = axis.x + gain_x * innovation, axis.v + gain_v * innovation
    axis.vv -= gain_v * axis.xv
    axis.xx, axis.xv = axis.xx * (1.0 - gain_x), axis.xv * (1.0 - gain_x)


@routine
def _write_track(coordinates: int, axes: Records, track: Record, fps: float) -> Box:
    """Set the track's box and velocity from the filter, and return the box as centre and size."""
    width, height, vw, vh = max(axes[2].x, _TINY), max(axes[3].x, _TINY), axes[2].v, axes[3].v
    if coordinates == AREA_ASPECT:
        aspect, height = height, math.sqrt(width / height)
        width = aspect * height
        vh = 0.5 * vw / width
        vw = aspect * vh
    elif coordinates == ASPECT_HEIGHT:
        width, vw = width * height, vw * height + width * vh
    set_box(track, cxcywh_to_xyxy(axes[0].x, axes[1].x, width, height))
    track.vx, track.vy, track.vw, track.vh = axes[0].v * fps, axes[1].v * fps, vw * fps, vh * fps
    return axes[0].x, axes[1].x, width, height
