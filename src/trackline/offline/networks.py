"""The offline pass's two small networks: one scores links, and one scores rows."""

from functools import cache, partial

import numpy as np

from trackline.core.compiler.dense import copy_into, dense_rows
from trackline.core.compiler.jit import lean_kernel
from trackline.io.archive import SHIPPED, Header, Shapes, Weights, layer_shapes, load_weights
from trackline.io.output import PathLike
from trackline.offline.link_features import LINK_BLOCKS, Candidates
from trackline.offline.row_features import ROW_FEATURES, ROW_OUTPUTS, FilledTracks
from trackline.types import Float32s, Floats

MODEL = "refinement"
SIZES = {"link": (sum(LINK_BLOCKS), 1), "row": (ROW_FEATURES, ROW_OUTPUTS)}
"""Each network's numbers of inputs and outputs."""

_BATCH, _BLOCK = 448, 64
_BLOCKS_1, _ROW_FEATURES_1 = (51, 5, 17, 3, 16, 16), 82
"""`LINK_BLOCKS` and `ROW_FEATURES` in format 1. Each has since grown only at its end."""


def read_weights(path: PathLike | None) -> Weights:
    """The weights in a file from ``trackline train refinement``, or the shipped ones."""
    header, weights = load_weights(SHIPPED / f"{MODEL}.npz" if path is None else path, MODEL, _shapes)
    return weights if "sizes" in header else _from_format_1(weights)


class Network:
    """The "link" or "row" network of some weights: three layers with ReLUs between.

    BLAS would be no quicker at these sizes, and its threads would keep every core busy.
    """

    def __init__(self, weights: Weights, name: str) -> None:
        layers = (weights[f"{name}{depth}"].T for depth in range(3))
        self._layers = tuple(np.vstack([layer, layer[:1]]).copy() for layer in layers)  # `dense_rows` needs a spare row
        self._space = 2, 2 + max(max(layer.shape) for layer in self._layers), _BLOCK

    def __call__(self, inputs: Float32s) -> Float32s:
        """(outputs, N) for (inputs, N)."""
        outputs = np.empty((len(self._layers[2]) - 1, inputs.shape[1]), np.float32)
        _forward(self._layers, np.ascontiguousarray(inputs), np.zeros(self._space, np.float32), outputs)
        return outputs


def read_networks(path: PathLike | None) -> tuple[Network, Network]:
    """The link network and the row network of `read_weights`."""
    weights = read_weights(path)
    return Network(weights, "link"), Network(weights, "row")


shipped_networks = cache(partial(read_networks, None))


def score_links(network: Network, candidates: Candidates) -> Floats:
    """The log odds of each link, as if it had no rival."""
    batches = (candidates.describe(slice(start, start + _BATCH)) for start in range(0, len(candidates.tail), _BATCH))
    return np.concatenate([network(inputs)[0] for inputs in batches], dtype=np.float64)


def score_rows(network: Network, rows: FilledTracks) -> tuple[Floats, Float32s]:
    """Each row's expected IoU with its object, and (4, N) the change to its x, y, width and height, in sizes.

    The change is the softmax-weighted mean of no correction and the smoothers' corrections. A smoother that would move
    a detected box by its whole size, as on a ball's rebound, gets no share.
    """
    expected, change = np.empty(len(rows.filled)), np.empty((4, len(rows.filled)), np.float32)
    for part, inputs in rows.batches():
        outputs = network(inputs)
        np.exp(outputs.clip(-30, 30, out=outputs), out=outputs)
        expected[part], shares = outputs[0] / (1 + outputs[0]), outputs[1:].reshape(4, -1, outputs.shape[1])
        corrections = rows.corrections[..., part]
        shares[:2, 1:] *= (np.abs(corrections[:2]) < 1) | rows.filled[part]
        change[:, part] = np.einsum("ijk,ijk->ik", shares[:, 1:], corrections) / shares.sum(axis=1)
    return expected, change


@lean_kernel
def _forward(layers: tuple[Float32s, ...], inputs: Float32s, space: Float32s, out: Float32s) -> None:
    """Each product is taken transposed, with a block of examples as the layer, since the inputs come by column.

    A row of ones in the block brings in the biases, and the block's own bias is zero.
    """
    for start in range(0, out.shape[1], _BLOCK):
        for k in range(len(inputs)):
            copy_into(inputs[k, start : start + _BLOCK], space[0, k], 0)
        for depth in range(3):
            layer = layers[depth]
            block = space[depth % 2, : layer.shape[1] + 1]
            for k in range(_BLOCK):
                block[-2, k], block[-1, k] = 1.0, 0.0
            dense_rows(block, layer, space[1 - depth % 2], len(layer) - 1, 0.0 if depth < 2 else -np.inf)
        for k in range(len(out)):
            copy_into(space[1, k, : min(_BLOCK, out.shape[1] - start)], out[k], start)


def _shapes(header: Header) -> Shapes:
    if "sizes" not in header:
        first, second = header["hidden"]
        return layer_shapes({"link": (sum(_BLOCKS_1), first, second, 1), "row": (_ROW_FEATURES_1, first, second, 21)})
    sizes = {name: (inputs, *header["sizes"][name][1:3], outputs) for name, (inputs, outputs) in SIZES.items()}
    return layer_shapes(sizes)


def _from_format_1(weights: Weights) -> Weights:
    """The same networks, with zero weights for the inputs that they lacked, and no share for the last smoother."""
    added = np.repeat(np.cumsum(_BLOCKS_1), np.subtract(LINK_BLOCKS, _BLOCKS_1))
    unused = np.append(np.zeros(len(weights["row2"]) - 1), -30)[:, None]
    return weights | {
        "link0": np.insert(weights["link0"], added, 0, axis=0),
        "row0": np.insert(weights["row0"], [-1] * (ROW_FEATURES - _ROW_FEATURES_1), 0, axis=0),
        "row2": np.insert(weights["row2"], [6, 11, 16, 21], unused, axis=1),
    }
