"""A bootstrap particle filter on a box's centre, whose motion may turn abruptly.

Between turns the model is the constant-velocity one of `trackline.core.motion.kalman`, with the frame as its time unit.
The size is not sampled: it is a running mean of the detections'.

Noise is read from a pool of normal draws, at places that the tracker's own generator picks. The particles' loops
then run in SIMD lanes, and the generator's whole state is one integer.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine, simd_routine
from trackline.core.geometry import affine_scale, cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.scene import box_of, set_box
from trackline.types import Affine, Box, Float32s, Ints, Record, Records, layout, record

X, Y, VX, VY, WEIGHT = range(5)
"""The rows of a cloud. Positions are pixels from the centre of the track's box, so single precision is enough."""
FARTHEST = np.float32(50.0)
"""Larger squared distances count as this one, so that a likelihood is never zero."""

_MODEL = layout(f8="jitter agility turns")
_START_SPEED = 0.5  # sizes per frame
_TURN_SPEED = 0.25  # the deviation of the logarithm of a turn's change in speed
_SIZE_GAIN = 0.5
_POOL = 8192
_MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # Park and Miller's generator
_ONE, _ZERO = np.float32(1.0), np.float32(0.0)
_HALVINGS = 10
_FRACTION = np.float32(0.5 / 2**_HALVINGS)
_LEAST_WEIGHT = np.float32(1e-15)  # keeps products clear of the slow subnormal numbers


class Particles(NamedTuple):
    """A `Motion` that keeps a weighted cloud of positions and velocities per track."""

    model: Records
    per_track_cloud: Float32s
    """(tracks, 5, particles)."""
    spare: Float32s
    """Scratch for one cloud."""
    memory_seed: Ints
    memory_pool: Float32s

    def start(self, track: Record, fps: float) -> None:
        cloud, pool, box = self.per_track_cloud[track.slot], self.memory_pool, xyxy_to_cxcywh(box_of(track))
        for row in range(WEIGHT + 1):
            for k in range(cloud.shape[1]):
                cloud[row, k] = 1.0 / cloud.shape[1] if row == WEIGHT else 0.0
        for axis in range(2):
            _add(cloud[X + axis], pool[_place(self) :], self.model[0].jitter * box[2 + axis])
            _add(cloud[VX + axis], pool[_place(self) :], _START_SPEED * box[2 + axis])
        track.vx = track.vy = track.vw = track.vh = 0.0

    def predict(self, track: Record, frames: float, fps: float) -> None:
        model, cloud, pool = self.model[0], self.per_track_cloud[track.slot], self.memory_pool
        box = xyxy_to_cxcywh(box_of(track))
        _turn(cloud, pool[_place(self) :], 1.0 - (1.0 - model.turns) ** frames, _uniform(self))
        for axis in range(2):
            kick = model.agility * box[2 + axis] * math.sqrt(frames)
            _add(cloud[X + axis], cloud[VX + axis], frames)
            _add(cloud[X + axis], pool[_place(self) :], 0.5 * kick)
            _add(cloud[VX + axis], pool[_place(self) :], kick)
        _write_track(cloud, track, box, fps)
        track.var_w, track.var_h = (model.jitter * box[2]) ** 2, (model.jitter * box[3]) ** 2
        track.var_x = track.var_w + _mean_square(cloud[X], cloud[WEIGHT])
        track.var_y = track.var_h + _mean_square(cloud[Y], cloud[WEIGHT])

    def warp(self, track: Record, affine: Affine) -> None:
        cloud, square = self.per_track_cloud[track.slot], affine_scale(affine) ** 2
        for row in (X, VX):
            for k in range(cloud.shape[1]):
                x, y = cloud[row, k], cloud[row + 1, k]
                cloud[row, k], cloud[row + 1, k] = affine[0] * x + affine[1] * y, affine[3] * x + affine[4] * y
        track.var_w, track.var_h = track.var_w * square, track.var_h * square

    def correct(self, track: Record, box: Box, fps: float) -> None:
        cloud, weights = self.per_track_cloud[track.slot], self.spare[WEIGHT]
        share = np.float32(1.0 / likelihood(cloud, track, box, weights))
        for k in range(len(weights)):
            cloud[WEIGHT, k] = max(weights[k] * share, _LEAST_WEIGHT)
        (x, y, width, height), seen = xyxy_to_cxcywh(box_of(track)), xyxy_to_cxcywh(box)
        size = width + _SIZE_GAIN * (seen[2] - width), height + _SIZE_GAIN * (seen[3] - height)
        _write_track(cloud, track, (x, y, size[0], size[1]), fps)
        if _mean(cloud[WEIGHT], cloud[WEIGHT]) * len(weights) > 2.0:  # under half the particles are effective
            _resample(cloud, self.spare, _uniform(self))


def particle_filter(count: int, *, jitter: float, agility: float, turns: float, seed: int) -> Particles:
    """A filter with `count` particles per track.

    `jitter` and `agility` are the deviations of a detection and of a frame's change in velocity, as shares of the
    size. `turns` is the probability per frame of a turn to any heading.
    """
    rng = np.random.default_rng(seed)
    pool = rng.standard_normal(_POOL + 3 * count)
    return Particles(
        record(_MODEL, jitter=jitter, agility=agility, turns=turns),
        np.zeros((0, WEIGHT + 1, count), np.float32),
        np.zeros((WEIGHT + 1, count), np.float32),
        memory_seed=rng.integers(1, _MODULUS, 1),
        memory_pool=((pool - pool.mean()) / pool.std()).astype(np.float32),
    )


@simd_routine
def likelihood(cloud: Float32s, track: Record, box: Box, terms: Float32s) -> float:
    """Σ wᵢ exp(-dᵢ²/2), with dᵢ a particle's distance from the box's centre in deviations of a detection.

    The terms of the sum are left in `terms`.
    """
    seen, centre, total = xyxy_to_cxcywh(box), xyxy_to_cxcywh(box_of(track)), _ZERO
    x, y = np.float32(seen[0] - centre[0]), np.float32(seen[1] - centre[1])
    across, down = np.float32(1.0 / math.sqrt(track.var_w)), np.float32(1.0 / math.sqrt(track.var_h))
    xs, ys, weights = cloud[X], cloud[Y], cloud[WEIGHT]
    for k in range(len(terms)):
        dx, dy = (xs[k] - x) * across, (ys[k] - y) * down
        value = _ONE - _FRACTION * min(dx * dx + dy * dy, FARTHEST)
        for _ in range(_HALVINGS):  # exp(-t) as (1 - t/n)ⁿ, since the C library's takes one number at a time
            value *= value
        terms[k] = value * weights[k]
        total += value * weights[k]
    return float(total)


@routine
def _uniform(part: Particles) -> float:
    part.memory_seed[0] = part.memory_seed[0] * _MULTIPLIER % _MODULUS
    return float(part.memory_seed[0] / _MODULUS)


@routine
def _place(part: Particles) -> int:
    """A random place in the pool, with at least three draws per particle after it."""
    return int(_uniform(part) * _POOL)


@simd_routine
def _add(values: Float32s, terms: Float32s, factor: float) -> None:
    single = np.float32(factor)
    for k in range(len(values)):
        values[k] += single * terms[k]


@simd_routine
def _mean(values: Float32s, weights: Float32s) -> float:
    total = _ZERO
    for k in range(len(values)):
        total += weights[k] * values[k]
    return float(total)


@simd_routine
def _mean_square(values: Float32s, weights: Float32s) -> float:
    total = _ZERO
    for k in range(len(values)):
        total += weights[k] * values[k] * values[k]
    return float(total)


@routine
def _turn(cloud: Float32s, normals: Float32s, share: float, offset: float) -> None:
    """Give a share of the particles, evenly spaced, a random heading at about their speed."""
    for turn in range(int(share * cloud.shape[1] + offset)):
        k = min(int((turn + 1.0 - offset) / share), cloud.shape[1] - 1)
        x, y = normals[3 * turn], normals[3 * turn + 1]
        speed = math.sqrt(float(cloud[VX, k]) ** 2 + float(cloud[VY, k]) ** 2)
        scale = speed * math.exp(_TURN_SPEED * (normals[3 * turn + 2] - 0.5 * _TURN_SPEED)) / math.sqrt(x * x + y * y)
        cloud[VX, k], cloud[VY, k] = scale * x, scale * y


@routine
def _resample(cloud: Float32s, spare: Float32s, offset: float) -> None:
    """Systematic resampling."""
    count, source, reached = cloud.shape[1], 0, float(cloud[WEIGHT, 0])
    for k in range(count):
        while reached * count < k + offset and source < count - 1:
            source += 1
            reached += cloud[WEIGHT, source]
        for row in range(WEIGHT):
            spare[row, k] = cloud[row, source]
        spare[WEIGHT, k] = 1.0 / count
    for row in range(WEIGHT + 1):
        for k in range(count):
            cloud[row, k] = spare[row, k]


@routine
def _write_track(cloud: Float32s, track: Record, box: Box, fps: float) -> None:
    """Move a centred box to the cloud's mean, and make it the track's."""
    x, y = _mean(cloud[X], cloud[WEIGHT]), _mean(cloud[Y], cloud[WEIGHT])
    for k in range(cloud.shape[1]):
        cloud[X, k] -= np.float32(x)
        cloud[Y, k] -= np.float32(y)
    set_box(track, cxcywh_to_xyxy(box[0] + x, box[1] + y, box[2], box[3]))
    track.vx, track.vy = _mean(cloud[VX], cloud[WEIGHT]) * fps, _mean(cloud[VY], cloud[WEIGHT]) * fps
