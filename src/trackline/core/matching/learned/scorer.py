"""A three-layer network that takes its rows in batches."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import BATCH, dense_rows, store
from trackline.core.compiler.jit import inline_routine
from trackline.core.matching.learned.history import OPTIONS
from trackline.types import Float32s, Ints

CHUNK = 64


class Scorer(NamedTuple):
    """Callers fill up to `CHUNK` rows of `inputs` from row ``cursor[0]`` on, and then call `evaluate`."""

    first: Float32s
    second: Float32s
    third: Float32s
    inputs: Float32s
    """A ring. Training makes it long enough to keep a whole sequence."""
    origins: Ints
    """Beside each input: the caller's index for it, the track's serial and the detection's row."""
    options: Float32s
    """Beside each input: what the outputs weigh."""
    cursor: Ints
    work: Float32s
    """(2, CHUNK, width). The outputs are left in ``work[0]``."""


def new_scorer(weights: Mapping[str, Float32s], network: str, rows: int = CHUNK) -> Scorer:
    """The network whose layers are named `network` plus 0, 1 and 2, with room to keep so many rows."""
    first, second, third = (weights[f"{network}{depth}"] for depth in range(3))
    inputs, origins = np.zeros((rows + BATCH, len(first) - 1), np.float32), np.zeros((rows, 3), np.int64)
    width = max(layer.shape[1] for layer in (first, second, third))
    return Scorer(
        first,
        second,
        third,
        inputs,
        origins,
        np.zeros((rows, OPTIONS), np.float32),
        np.zeros(1, np.int64),
        np.zeros((2, CHUNK, width), np.float32),
    )


@inline_routine
def enqueue(scorer: Scorer, pending: int, index: int, serial: int, row: int) -> int:
    """Claim the place after the `pending` ones, and note whose it is."""
    place = scorer.cursor[0] + pending
    store(scorer.origins[place], 0, (index, serial, row))
    return int(place)


@inline_routine
def evaluate(scorer: Scorer, count: int) -> int:
    """Squash the pending rows and run them through the network. Returns where they began."""
    start = scorer.cursor[0]
    inputs, one = scorer.inputs[start:], np.float32(1.0)
    for row in range(count):
        for k in range(inputs.shape[1]):
            inputs[row, k] /= one + abs(inputs[row, k])
    dense_rows(scorer.first, inputs, scorer.work[0], count, 0.0)
    dense_rows(scorer.second, scorer.work[0], scorer.work[1], count, 0.0)
    dense_rows(scorer.third, scorer.work[1], scorer.work[0], count, -math.inf)
    scorer.cursor[0] = start + count if start + count + CHUNK <= len(scorer.origins) else 0
    return int(start)
