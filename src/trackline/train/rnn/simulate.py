"""Simulated trajectories, and what a detector makes of them: noise, misses and clutter.

Arrays are (frames, trajectories, ...). A state is centre x, centre y, log width and log height. Each trajectory
starts as a unit square at the origin, with a detection.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from trackline.errors import InputError
from trackline.indexing import rows_by
from trackline.io.output import PathLike
from trackline.io.tables.dataset import find_sequences
from trackline.io.tables.files import read_tracks
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.types import Bools, Floats

_SPAN = 0.2  # seconds over which a velocity is taken, so that an annotator's jitter does not pass for motion
_STILL = 0.003
_BROADEN = 0.25  # variance added to what was measured, since the next video will differ


_DARTING, _POINTS = 0.2, 0.1  # shares of small quick objects, and of the points among them, whose size is fixed
_NOISE = np.array([0.05, 0.025, 0.09, 0.045])  # a usual detector's, in box sizes
_CLUTTER = 0.4  # the share of births
_DEPARTURES, _OCCLUSIONS, _TURNS = 0.25, 0.4, 0.5  # per second


@dataclass(frozen=True, eq=False)
class MotionStatistics:
    """A Gaussian over the logarithms of eight numbers per trajectory, and the frame rates in use.

    For centre x, centre y, width and height, four are the magnitude of the mean velocity, and four the standard
    deviation of the velocity about that mean. All are in box sizes per second.
    """

    mean: Floats
    covariance: Floats
    rates: Floats


GENERAL = MotionStatistics(
    mean=np.log([0.7, 0.05, 0.04, 0.04, 0.6, 0.1, 0.15, 0.08]),
    covariance=0.6 * np.eye(8) + 0.6,
    rates=np.array([5.0, 7, 10, 10, 15, 15, 20, 25, 30, 30, 30, 60]),
)
"""Set by hand around a walking person, and wide enough for anything from standing to dancing."""


def measure_motion(source: PathLike) -> MotionStatistics:
    """The statistics of a ground truth file, or of all in a data set folder."""
    files = [sequence.truth for sequence in find_sequences(source)] if Path(source).is_dir() else [Path(source)]
    described: list[Floats] = []
    rates = []
    for truth in (read_tracks(file) for file in files if file):
        rates.append(truth.footage.fps or DEFAULT_FPS)
        described += _describe(truth.take((truth.score != 0) & (truth.box[:, 2:] > truth.box[:, :2]).all(1)), rates[-1])
    if len(described) < 2:
        raise InputError(
            f"{source} has fewer than two annotated trajectories of boxes that last long enough to measure: "
            "give a ground truth file, or a folder of sequences with gt/gt.txt"
        )
    logs = np.log(np.array(described) + _STILL)
    return MotionStatistics(logs.mean(0), np.cov(logs.T) + _BROADEN * np.eye(8), np.array(rates))


def _describe(truth: Tracks, fps: float) -> Iterator[Floats]:
    lag = max(round(_SPAN * fps), 1)
    centres, sizes = truth.centre, truth.box[:, 2:] - truth.box[:, :2]
    for rows in rows_by(truth.id).values():
        if len(rows) > lag + 1:
            early, late = rows[:-lag], rows[lag:]
            change = np.hstack([(centres[late] - centres[early]) / sizes[early], np.log(sizes[late] / sizes[early])])
            velocity = change * fps / np.maximum(truth.frame[late] - truth.frame[early], 1)[:, None]
            yield np.concatenate([np.abs(velocity.mean(0)), velocity.std(0)])


@dataclass(frozen=True, eq=False)
class Trajectories:
    """A batch of simulated objects and false alarms."""

    fps: Floats
    """(trajectories,)."""
    frames: Floats
    """Frame intervals since the step before: more than one where frames were dropped."""
    truth: Floats
    """States. They carry on after a departure, so that every frame can teach motion."""
    measured: Floats
    """States, as the detector would report them."""
    visible: Bools
    """Where an object that is still there would be detected."""
    detected: Bools
    confidence: Floats
    """A detection's score, from 0 at the lowest that is kept to 1."""
    exists: Bools
    """False after a departure, and throughout for clutter."""


def simulate(statistics: MotionStatistics, rng: Generator, length: int, count: int) -> Trajectories:
    """Sample so many trajectories of this length."""
    fps = rng.choice(statistics.rates, count)
    dropping = rng.random(count) < 0.1
    frames = np.where(dropping, rng.geometric(0.7, (length, count)), 1.0)
    seconds, kind = frames / fps, rng.random(count)
    truth = _move(statistics, rng, seconds, fps, kind < _DARTING)
    visible = _occlude(rng, seconds)
    error = _errors(rng, visible)
    truth[:, kind < _POINTS, 2:] = error[:, kind < _POINTS, 2:] = 0.0
    error[..., :2] *= np.exp(truth[..., 2:])

    clutter, time = rng.random(count) < _CLUTTER, np.cumsum(seconds, 0) - seconds[0]
    flicker = np.where(rng.random(count) < 0.4, 0.0, np.minimum(rng.lognormal(1.3, 1.0, count), 20) / fps)
    there = time <= np.where(clutter, flicker, rng.exponential(1 / _DEPARTURES, count))
    detected = visible & there & ~(clutter & (rng.random((length, count)) < 0.3) & (time > 0))
    confidence = _scores(rng, clutter, visible)
    return Trajectories(fps, frames, truth, truth + error, visible, detected, confidence, there & ~clutter)


def _move(statistics: MotionStatistics, rng: Generator, seconds: Floats, fps: Floats, darting: Bools) -> Floats:
    """A mean velocity that now and then turns, and a wander about it."""
    length, count = seconds.shape
    sample = np.exp(rng.multivariate_normal(statistics.mean, statistics.covariance, count, method="cholesky"))
    mean, wander = sample[:, :4] * rng.choice([-1, 1], (count, 3))[:, [0, 1, 2, 2]], sample[:, 4:]
    speed = (fps * rng.uniform(0.0, 0.6, count))[darting, None]
    mean[darting, :2] = speed * rng.standard_normal((len(speed), 2)) * 0.7
    wander[darting, :2] = speed * rng.lognormal(-2.0, 1.2, (len(speed), 1))
    limit = fps[:, None] * [1.0, 1.0, 0.15, 0.15]
    wander = np.minimum(wander, limit / 2)
    keep = np.exp(-seconds / rng.lognormal(-1.0, 0.9, count))
    drift = _correlated(rng.standard_normal((length, count, 4)), keep[..., None]) * wander

    turned = rng.random((length, count)) < _TURNS * rng.random(count) ** 2 * seconds * (1 + 4 * darting)
    factors = np.where(darting, np.exp(2j * np.pi * rng.random((length, count))), rng.normal(0, 0.8, (length, count)))
    heading = (mean[:, 0] + 1j * mean[:, 1]) * np.cumprod(np.where(turned, factors, 1), 0)
    drift += np.stack(np.broadcast_arrays(heading.real, heading.imag, mean[:, 2], mean[:, 3]), -1)
    steps = np.clip(drift, -limit, limit) * seconds[..., None]
    steps[0] = 0.0
    size = np.clip(np.cumsum(steps[..., 2:], 0), -2.0, 2.0)
    return np.concatenate([np.cumsum(steps[..., :2] * np.exp(size), 0), size], -1)


def _occlude(rng: Generator, seconds: Floats) -> Bools:
    """Single misses, and occlusions that last."""
    count, time = seconds.shape[1], np.cumsum(seconds, 0)
    begins = rng.random(seconds.shape) < _OCCLUSIONS * rng.exponential(1.0, count) * seconds
    begins[0] = False
    ends = np.maximum.accumulate(np.where(begins, time + rng.lognormal(-1.0, 0.9, seconds.shape), 0.0))
    visible: Bools = (time > ends) & (rng.random(seconds.shape) > 0.25 * rng.random(count) ** 2)
    visible[0] = True
    return visible


def _errors(rng: Generator, visible: Bools) -> Floats:
    """Detector noise: correlated from frame to frame, with heavy tails, and worse next to a miss."""
    length, count = visible.shape
    level = _NOISE * rng.lognormal(-0.1, 0.5, (count, 1)) * rng.lognormal(0.0, 0.3, (count, 4))
    level[rng.random(count) < 0.1] *= 0.1
    noise = _correlated(rng.standard_normal((length, count, 4)), np.tile(0.8 * rng.random((count, 1)), (length, 1, 1)))
    burst = rng.lognormal(0.0, 0.3, (length, count)) * np.where(rng.random((length, count)) < 0.03, 3.0, 1.0)
    errors: Floats = noise * level * (burst * np.where(_beside_miss(visible), 1.5, 1.0))[..., None]
    return np.clip(errors, -1.0, 1.0)


def _scores(rng: Generator, clutter: Bools, visible: Bools) -> Floats:
    """Detection scores. Clutter scores less; some detectors are less sure of everything, and some give no scores."""
    count = len(clutter)
    level = np.where(clutter, rng.normal(-0.3, 1.2, count), rng.normal(2.5, 1.5, count))
    level -= rng.uniform(1.0, 6.0, count) * (rng.random(count) < 0.1)
    wobble = _correlated(rng.standard_normal(visible.shape), np.full(visible.shape, 0.6))
    scores = 1.0 / (1.0 + np.exp(-(level + wobble - 0.7 * (_beside_miss(visible) & ~clutter))))
    return np.where(rng.random(count) < 0.1, 1.0, scores)


def _beside_miss(visible: Bools) -> Bools:
    padded = np.pad(visible, ((1, 1), (0, 0)), constant_values=True)
    return ~(padded[:-2] & padded[2:])


def _correlated(noise: Floats, keep: Floats) -> Floats:
    """Make white noise, in place, a first-order autoregression of the same variance."""
    noise[1:] *= np.sqrt(1.0 - keep[1:] ** 2)
    for frame in range(1, len(noise)):
        noise[frame] += keep[frame] * noise[frame - 1]
    return noise
