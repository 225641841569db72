"""Saved trackers and weights: a NumPy ``.npz`` of arrays and a JSON header with a kind and a format. No pickle."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.errors import InputError
from trackline.io.output import PathLike, atomic
from trackline.types import Float32s

Arrays = dict[str, NDArray[Any]]
Header = dict[str, Any]
WEIGHTS_FORMAT = 2
SHIPPED = Path(__file__).parents[1] / "weights"

Weights = dict[str, Float32s]
Shapes = Mapping[str, tuple[int, ...]]


def write_archive(path: PathLike, kind: str, version: int, header: Header, arrays: Arrays) -> None:
    """Write the arrays under exactly this name."""
    text = json.dumps({"kind": kind, "format": version, **header})
    named: dict[str, Any] = {"header": np.array(text), **arrays}
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **named)


def read_archive(path: PathLike, kind: str, version: int) -> tuple[Header, Arrays]:
    """The header and arrays of a file of this kind, whose format is at most `version`."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file: give the path of the {kind}")
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        found, newer = header["kind"], header["format"] > version
    except Exception as error:  # from zip, zlib, JSON, or the tokenizer that NumPy's header goes through
        raise damaged(path, kind, error) from None
    if found != kind:
        raise InputError(f"{path} holds {found}, not {kind}: give the right file")
    if newer:
        raise InputError(f"{path} has format {header['format']}, from a newer trackline: upgrade to read it")
    return header, arrays


def damaged(path: PathLike, kind: str, cause: object) -> InputError:
    """The error for a file that cannot be used."""
    return InputError(f"{path} is damaged, or holds no {kind} ({cause}): use a whole file that trackline wrote")


def layer_shapes(networks: Mapping[str, Sequence[int]]) -> Shapes:
    """The shapes of dense networks, given each one's sizes from inputs to outputs. A layer's last row is its bias."""
    return {
        f"{network}{depth}": (inputs + 1, outputs)
        for network, sizes in networks.items()
        for depth, (inputs, outputs) in enumerate(pairwise(sizes))
    }


def save_weights(path: PathLike, model: str, weights: Weights, **header: object) -> None:
    """Write a model's arrays. The header holds its sizes and how it was made."""
    write_archive(path, f"{model} weights", WEIGHTS_FORMAT, header, weights)


def load_weights(path: PathLike, model: str, shapes: Callable[[Header], Shapes]) -> tuple[Header, Weights]:
    """Read a model's header and arrays, which are shared between callers and must not be changed.

    Kernels do not check bounds, so the arrays must have the `shapes` that follow from the header.
    """
    header, weights = _read_weights(Path(path), model, Path(path).stat().st_mtime_ns if Path(path).exists() else 0)
    try:
        for name, shape in shapes(header).items():
            if weights[name].shape != shape or not np.isfinite(weights[name]).all():
                raise ValueError(f"{name} must be finite and of shape {shape}")
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"{model} weights", error) from None
    return header, weights


@lru_cache(maxsize=8)
def _read_weights(path: Path, model: str, modified: int) -> tuple[Header, Weights]:
    header, arrays = read_archive(path, f"{model} weights", WEIGHTS_FORMAT)
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
    return header, {name: np.ascontiguousarray(array, np.float32) for name, array in numeric.items()}
