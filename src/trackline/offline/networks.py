"""The offline pass's two small networks: one scores links, and one scores rows."""

import numpy as np

from trackline.core.compiler.dense import LANES, copy_into, dense_rows
from trackline.core.compiler.jit import lean_kernel
from trackline.io.archive import SHIPPED, Header, Shapes, Weights, layer_shapes, load_weights
from trackline.io.output import PathLike
from trackline.offline.link_features import LINK_BLOCKS, Candidates
from trackline.offline.row_features import ROW_FEATURES, ROW_OUTPUTS, FilledTracks
from trackline.types import Float32s, Floats

MODEL = "refinement"
SIZES = {"link": (sum(LINK_BLOCKS), 1), "row": (ROW_FEATURES, ROW_OUTPUTS)}
"""Each network's numbers of inputs and outputs."""

_BATCH, _BLOCK = 512, 32
_BLOCKS_1, _ROW_FEATURES_1 = (51, 5, 17, 3, 16, 16), 82
"""`LINK_BLOCKS` and `ROW_FEATURES` in format 1. Each has since grown only at its end."""


def read_weights(path: PathLike | None) -> Weights:
    """The weights in a file from ``trackline train refinement``, or the shipped ones."""
    header, weights = load_weights(SHIPPED / f"{MODEL}.npz" if path is None else path, MODEL, _shapes)
    return weights if "sizes" in header else _from_format_1(weights)


def score_links(weights: Weights, candidates: Candidates) -> Floats:
    """The log odds of each link, as if it had no rival."""
    batches = (candidates.describe(slice(start, start + _BATCH)) for start in range(0, len(candidates.tail), _BATCH))
    return np.concatenate([_run(weights, "link", inputs, by_column=False)[0] for inputs in batches], dtype=np.float64)


def score_rows(weights: Weights, rows: FilledTracks) -> tuple[Floats, Float32s]:
    """Each row's expected IoU with its object, and (4, N) the change to its x, y, width and height, in sizes.

    The change is the softmax-weighted mean of no correction and the smoothers' corrections.
    """
    expected, change = np.empty(len(rows.filled)), np.empty((4, len(rows.filled)), np.float32)
    for part, inputs in rows.batches():
        outputs = np.exp(np.clip(_run(weights, "row", inputs, by_column=True), -30, 30))
        expected[part], shares = outputs[0] / (1 + outputs[0]), outputs[1:].reshape(4, -1, outputs.shape[1])
        change[:, part] = (shares[:, 1:] * rows.corrections[..., part]).sum(axis=1) / shares.sum(axis=1)
    return expected, change


def _run(weights: Weights, network: str, inputs: Float32s, by_column: bool) -> Float32s:
    """The (outputs, N) of a three-layer network with ReLUs, for (N, inputs), or `by_column` for (inputs, N).

    BLAS would be no quicker at these sizes, and its threads would keep every core busy.
    """
    layers = [weights[f"{network}{depth}"] for depth in range(3)]
    outputs = np.empty((layers[2].shape[1], inputs.shape[by_column]), np.float32)
    layers = [np.hstack([layer, np.zeros((len(layer), -layer.shape[1] % LANES), np.float32)]) for layer in layers]
    space = np.zeros((2, _BLOCK, max(max(layer.shape) for layer in layers)), np.float32)
    _forward(tuple(layers), np.ascontiguousarray(inputs), by_column, space, outputs)
    return outputs


@lean_kernel
def _forward(layers: tuple[Float32s, ...], inputs: Float32s, by_column: bool, space: Float32s, out: Float32s) -> None:
    for start in range(0, out.shape[1], _BLOCK):
        count = min(_BLOCK, out.shape[1] - start)
        for k in range(len(inputs) if by_column else count):
            if by_column:
                column = inputs[k, start:]
                for row in range(count):
                    space[0, row, k] = column[row]
            else:
                copy_into(inputs[start + k], space[0, k], 0)
        for depth in range(3):
            dense_rows(layers[depth], space[depth % 2], space[1 - depth % 2], count, 0.0 if depth < 2 else -np.inf)
        for k in range(len(out)):
            column = out[k, start:]
            for row in range(count):
                column[row] = space[1, row, k]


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
