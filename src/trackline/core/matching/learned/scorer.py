"""A three-layer network that takes its rows in batches."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import BATCH, copy_into, dense, dense_rows, squash, store
from trackline.core.compiler.jit import inline_routine
from trackline.core.compiler.simd import aligned
from trackline.core.matching.learned.history import OPTIONS
from trackline.core.matching.learned.scene_model import SCENE_FEATURES
from trackline.types import Float32s, Ints

CHUNK = 64


class Scorer(NamedTuple):
    """Callers fill up to `CHUNK` rows of `inputs` from row ``cursor[0]`` on, and then call `evaluate`."""

    context: Float32s
    """The first layer's rows for the scene's features, which all inputs share, and its bias."""
    first: Float32s
    """Its other rows. The bias here is the output of `context`."""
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
    own = len(first) - 1 - SCENE_FEATURES
    inputs, origins = np.zeros((rows + BATCH, len(first) - 1), np.float32), np.zeros((rows, 3), np.int64)
    width = max(layer.shape[1] for layer in (first, second, third))
    options, work = np.zeros((rows, OPTIONS), np.float32), np.zeros((2, CHUNK, width), np.float32)
    layers = map(aligned, (first[own:], first[: own + 1], second, third))
    return Scorer._make([*layers, aligned(inputs), origins, options, np.zeros(1, np.int64), aligned(work)])


@inline_routine
def enqueue(scorer: Scorer, pending: int, index: int, serial: int, row: int) -> int:
    """Claim the place after the `pending` ones, and note whose it is."""
    place = scorer.cursor[0] + pending
    store(scorer.origins[place], 0, (index, serial, row))
    return int(place)


@inline_routine
def evaluate(scorer: Scorer, count: int, summary: Float32s) -> int:
    """Squash the pending rows, end each with the scene's `summary`, and run the network. Returns where they began."""
    start, own = scorer.cursor[0], len(scorer.first) - 1
    inputs = scorer.inputs[start:]
    for row in range(count):
        squash(inputs[row], own)
        copy_into(summary, inputs[row], own)
    if count:
        dense(scorer.context, summary, scorer.first[own], -math.inf)
    dense_rows(scorer.first, inputs, scorer.work[0], count, 0.0)
    dense_rows(scorer.second, scorer.work[0], scorer.work[1], count, 0.0)
    dense_rows(scorer.third, scorer.work[1], scorer.work[0], count, -math.inf)
    scorer.cursor[0] = start + count if start + count + CHUNK <= len(scorer.origins) else 0
    return int(start)
