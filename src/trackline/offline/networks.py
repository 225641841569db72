"""The offline pass's two small networks: one scores links, and one scores rows."""

import numpy as np

from trackline.io.archive import Header
from trackline.io.output import PathLike
from trackline.io.weights import SHIPPED, Shapes, Weights, layer_shapes, load_weights
from trackline.offline.link_features import LINK_FEATURES
from trackline.offline.relink import Candidates
from trackline.offline.row_features import ROW_FEATURES, ROW_OUTPUTS, FilledTracks
from trackline.types import Float32s, Floats

MODEL = "refinement"
SIZES = {"link": (LINK_FEATURES, 1), "row": (ROW_FEATURES, ROW_OUTPUTS)}
"""Each network's numbers of inputs and outputs."""

_BATCH = 4096


def read_weights(path: PathLike | None) -> Weights:
    """The weights in a file from ``trackline train refinement``, or the shipped ones."""
    return load_weights(SHIPPED / f"{MODEL}.npz" if path is None else path, MODEL, _shapes)[1]


def score_links(weights: Weights, candidates: Candidates) -> Floats:
    """The log odds of each link, as if it had no rival."""
    batches = (candidates.describe(slice(start, start + _BATCH)) for start in range(0, len(candidates.tail), _BATCH))
    return np.concatenate([_run(weights, "link", inputs)[:, 0] for inputs in batches], dtype=np.float64)


def score_rows(weights: Weights, rows: FilledTracks) -> Float32s:
    """(N, `ROW_OUTPUTS`) the row network's outputs."""
    return np.concatenate([_run(weights, "row", inputs) for inputs in rows.batches()])


def _run(weights: Weights, network: str, values: Float32s) -> Float32s:
    """Each layer is (inputs + 1, outputs), with the bias in its last row."""
    for depth in range(3):
        layer = weights[f"{network}{depth}"]
        values = (np.maximum(values, 0, out=values) if depth else values) @ layer[:-1]
        values += layer[-1]
    return values


def _shapes(header: Header) -> Shapes:
    first, second = header["hidden"]
    return layer_shapes({network: (inputs, first, second, outputs) for network, (inputs, outputs) in SIZES.items()})
