"""How objects move, as a Gaussian that simulated trajectories are sampled from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.io.tables.dataset import find_sequences
from trackline.io.tables.files import read_tracks
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.types import Floats

_SPAN = 0.2  # seconds over which a velocity is taken, so that an annotator's jitter does not pass for motion
_STILL = 0.003
_BROADEN = 0.25  # variance added to what was measured, since the next video will differ


@dataclass(frozen=True, eq=False)
class Statistics:
    """A Gaussian over the logarithms of eight numbers per trajectory, and the frame rates in use.

    For centre x, centre y, width and height, four are the magnitude of the mean velocity, and four the standard
    deviation of the velocity about that mean. All are in box sizes per second.
    """

    mean: Floats
    covariance: Floats
    rates: Floats


GENERAL = Statistics(
    mean=np.log([0.7, 0.05, 0.04, 0.04, 0.6, 0.1, 0.15, 0.08]),
    covariance=0.6 * np.eye(8) + 0.6,
    rates=np.array([5.0, 7, 10, 10, 15, 15, 20, 25, 30, 30, 30, 60]),
)
"""Set by hand around a walking person, and wide enough for anything from standing to dancing."""


def measure(source: PathLike) -> Statistics:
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
    return Statistics(logs.mean(0), np.cov(logs.T) + _BROADEN * np.eye(8), np.array(rates))


def _describe(truth: Tracks, fps: float) -> Iterator[Floats]:
    lag, order = max(round(_SPAN * fps), 1), np.lexsort((truth.frame, truth.id))
    centres, sizes = truth.centre, truth.box[:, 2:] - truth.box[:, :2]
    for rows in np.split(order, np.flatnonzero(np.diff(truth.id[order])) + 1):
        if len(rows) > lag + 1:
            early, late = rows[:-lag], rows[lag:]
            change = np.hstack([(centres[late] - centres[early]) / sizes[early], np.log(sizes[late] / sizes[early])])
            velocity = change * fps / np.maximum(truth.frame[late] - truth.frame[early], 1)[:, None]
            yield np.concatenate([np.abs(velocity.mean(0)), velocity.std(0)])
