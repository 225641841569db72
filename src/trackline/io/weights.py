"""Weights files, shipped or the user's own."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from trackline.io.archive import Header, damaged, read_archive, write_archive
from trackline.io.output import PathLike
from trackline.types import Float32s

FORMAT = 1
SHIPPED = Path(__file__).parents[1] / "weights"

Weights = dict[str, Float32s]
Shapes = Mapping[str, tuple[int, ...]]


def layer_shapes(networks: Mapping[str, Sequence[int]]) -> Shapes:
    """The shapes of dense networks, given each one's sizes from inputs to outputs. A layer's last row is its bias."""
    return {
        f"{network}{depth}": (inputs + 1, outputs)
        for network, sizes in networks.items()
        for depth, (inputs, outputs) in enumerate(pairwise(sizes))
    }


def save_weights(path: PathLike, model: str, weights: Weights, **header: object) -> None:
    """Write a model's arrays. The header holds its sizes and how it was made."""
    write_archive(path, f"{model} weights", FORMAT, header, weights)


def load_weights(path: PathLike, model: str, shapes: Callable[[Header], Shapes]) -> tuple[Header, Weights]:
    """Read a model's header and arrays, which are shared between callers and must not be changed.

    Kernels do not check bounds, so the arrays must have the `shapes` that follow from the header.
    """
    header, weights = _read(Path(path), model, Path(path).stat().st_mtime_ns if Path(path).exists() else 0)
    try:
        for name, shape in shapes(header).items():
            if weights[name].shape != shape or not np.isfinite(weights[name]).all():
                raise ValueError(f"{name} must be finite and of shape {shape}")
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"{model} weights", error) from None
    return header, weights


@lru_cache(maxsize=8)
def _read(path: Path, model: str, modified: int) -> tuple[Header, Weights]:
    header, arrays = read_archive(path, f"{model} weights", FORMAT)
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
    return header, {name: np.ascontiguousarray(array, np.float32) for name, array in numeric.items()}
