"""The offline pass's two small networks: one scores links, and one scores rows."""

import numpy as np

from trackline.io.archive import SHIPPED, Header, Shapes, Weights, layer_shapes, load_weights
from trackline.io.output import PathLike
from trackline.offline.link_features import LINK_BLOCKS
from trackline.offline.relink import Candidates
from trackline.offline.row_features import ROW_FEATURES, ROW_OUTPUTS, FilledTracks
from trackline.types import Float32s, Floats

MODEL = "refinement"
SIZES = {"link": (sum(LINK_BLOCKS), 1), "row": (ROW_FEATURES, ROW_OUTPUTS)}
"""Each network's numbers of inputs and outputs."""

_BATCH = 2048
_BLOCKS_1, _ROW_FEATURES_1 = (51, 5, 17, 3, 16, 16), 82
"""`LINK_BLOCKS` and `ROW_FEATURES` in format 1. Each has since grown only at its end."""


def read_weights(path: PathLike | None) -> Weights:
    """The weights in a file from ``trackline train refinement``, or the shipped ones."""
    header, weights = load_weights(SHIPPED / f"{MODEL}.npz" if path is None else path, MODEL, _shapes)
    return weights if "sizes" in header else _from_format_1(weights)


def score_links(weights: Weights, candidates: Candidates) -> Floats:
    """The log odds of each link, as if it had no rival."""
    batches = (candidates.describe(slice(start, start + _BATCH)) for start in range(0, len(candidates.tail), _BATCH))
    return np.concatenate([_run(weights, "link", inputs)[:, 0] for inputs in batches], dtype=np.float64)


def score_rows(weights: Weights, rows: FilledTracks) -> Float32s:
    """(N, `ROW_OUTPUTS`) the row network's outputs."""
    return np.concatenate([_run(weights, "row", inputs) for inputs in rows.batches()])


def _run(weights: Weights, network: str, values: Float32s) -> Float32s:
    """The outputs of a three-layer network with ReLUs. Each layer is (inputs + 1, outputs), with the bias last."""
    for depth in range(3):
        layer = weights[f"{network}{depth}"]
        values = (np.maximum(values, 0, out=values) if depth else values) @ layer[:-1]
        values += layer[-1]
    return values


def _shapes(header: Header) -> Shapes:
    if "sizes" not in header:
        first, second = header["hidden"]
        return layer_shapes({"link": (sum(_BLOCKS_1), first, second, 1), "row": (_ROW_FEATURES_1, first, second, 21)})
    return layer_shapes(
        {name: (inputs, *header["sizes"][name][1:3], outputs) for name, (inputs, outputs) in SIZES.items()}
    )


def _from_format_1(weights: Weights) -> Weights:
    """The same networks, with zero weights for the inputs that they lacked, and no share for the last smoother."""
    added = np.repeat(np.cumsum(_BLOCKS_1), np.subtract(LINK_BLOCKS, _BLOCKS_1))
    unused = np.append(np.zeros(len(weights["row2"]) - 1), -30)[:, None]
    return weights | {
        "link0": np.insert(weights["link0"], added, 0, axis=0),
        "row0": np.insert(weights["row0"], [_ROW_FEATURES_1] * (ROW_FEATURES - _ROW_FEATURES_1), 0, axis=0),
        "row2": np.insert(weights["row2"], [6, 11, 16, 21], unused, axis=1),
    }
