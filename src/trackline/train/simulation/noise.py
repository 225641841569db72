"""The random processes that the simulations are made of."""

import numpy as np
from numpy.random import Generator

from trackline.types import Floats


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number between `low` and `high` whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, shape: tuple[int, ...], frames: float) -> Floats:
    """An Ornstein-Uhlenbeck process of unit variance along the first axis, with a time constant of `frames`."""
    return _low_pass(rng.standard_normal(shape), frames, np.sqrt(1 - np.exp(-2 / frames)))


def glide(rng: Generator, shape: tuple[int, ...], frames: float) -> Floats:
    """Like `wander`, but filtered once more, so that its velocity is continuous too."""
    return 1.4 * _low_pass(0.9 * wander(rng, shape, frames), frames, 1 - np.exp(-1 / frames))


def bursts(rng: Generator, shape: tuple[int, ...], rate: float, frames: float) -> Floats:
    """Pulses that begin with probability `rate` a frame, have a mean height of 1, and fade over `frames`."""
    return _low_pass((rng.random(shape) < rate) * rng.gamma(3, 1 / 3, shape), frames, 1.0)


def camera_path(rng: Generator, length: int, fps: float, size: float) -> tuple[Floats, Floats]:
    """Per frame, a moving camera's (length, 1) zoom and (length, 2) shift in pixels, for objects of this `size`.

    It is a random mix of panning, trembling, sudden jerks and zooming.
    """
    pans, trembles, jerks, zooms = rng.random(4) < [0.55, 0.4, 0.3, 0.3]
    axes = np.array([1.0, rng.uniform(0.1, 1)])
    seconds = log_uniform(rng, 0.7, 5)
    shift = pans * size * log_uniform(rng, 0.3, 5) * seconds * glide(rng, (length, 2), seconds * fps)
    shift += trembles * size * log_uniform(rng, 0.03, 0.5) * glide(rng, (length, 2), log_uniform(rng, 0.02, 0.2) * fps)
    jumps = (rng.random((length, 1)) < 0.25 / fps) * rng.normal(0, size * log_uniform(rng, 0.5, 3), (length, 2))
    shift += jerks * np.cumsum(jumps, 0)
    zoom = np.exp(zooms * rng.uniform(0.05, 0.4) * glide(rng, (length, 1), log_uniform(rng, 0.7, 4) * fps))
    return zoom, shift * axes


def unit(angle: Floats) -> Floats:
    """Unit vectors, in a new last axis. An angle of 0 points along the second coordinate."""
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


def _low_pass(values: Floats, frames: float, gain: float) -> Floats:
    """y[0] = x[0] and y[t] = exp(-1 / frames) y[t - 1] + gain x[t], in place, by doubling the lag."""
    keep, lag = np.exp(-1 / frames), 1
    values[1:] *= gain
    while lag < len(values) and keep**lag > 1e-3:
        values[lag:] += keep**lag * values[:-lag]
        lag *= 2
    return values
