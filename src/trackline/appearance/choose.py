"""Load the ReID embedder that a user names, or read embeddings from a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trackline.checks import check
from trackline.core.table_matching import overlapping_pairs
from trackline.errors import InputError, require, unknown
from trackline.io.output import PathLike
from trackline.types import Float32s, Floats, Image

Embedder = Callable[[Image, Floats], Float32s]
"""From a BGR image and (N, 4) boxes to (N, E) embeddings. A zero vector means that the appearance is unknown."""

_SAME_OBJECT = 0.5
"""The IoU with a box of the previous frame above which a lone detection is taken to continue it."""


def load_embedder(appearance: PathLike | Embedder, *, selective: bool = False) -> Embedder:
    """The embedder that `appearance` names.

    Parameters
    ----------
    appearance
        ``"colour"``, the path of an ONNX file, ``"hf:NAME"`` for a model on the Hugging Face hub, or a function.
    selective
        Run a network only on the detections that need it. The embedder then serves one video, frame by frame.
    """
    if callable(appearance):
        return appearance
    name = check("appearance", appearance, str)
    if name in ("colour", "color"):
        from trackline.appearance.colour import describe_colours

        return describe_colours
    if not name.startswith("hf:") and Path(name).suffix.lower() != ".onnx":
        raise unknown("appearance", name, ("colour", "FILE.onnx", "hf:NAME"))
    require("cv2")
    from trackline.appearance.neural import from_hub, from_onnx
    from trackline.detect.neural.models import load_once

    embedder = load_once(from_hub, name.removeprefix("hf:")) if name.startswith("hf:") else load_once(from_onnx, name)
    return SelectiveEmbedder(embedder) if selective else embedder


def read_embeddings(path: PathLike, rows: int | None = None) -> Float32s:
    """The (rows, E) array in a ``.npy`` file, which has one vector per detection, in the detections' order."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, unused-ignore]
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist: give a .npy file of embeddings") from error
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: write it with numpy.save") from error
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.shape[1]:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}: it must be (detections, width) numbers")
    if rows not in (None, len(array)):
        raise InputError(f"{path} has {len(array)} embeddings for {rows} detections: give one per row, in their order")
    return np.asarray(array, np.float32)


class SelectiveEmbedder:
    """Wraps a costly embedder for one video, whose frames it must get in order.

    A detection that overlaps no other, and clearly continues one box of the previous frame, is embedded only once in
    `every` frames. In between, its embedding is zero, so motion alone decides its match.
    """

    def __init__(self, embedder: Embedder, every: int = 4) -> None:
        self._embedder, self._every = embedder, every
        self._boxes, self._waited = np.zeros((0, 4)), np.zeros(0, np.int64)

    def __call__(self, image: Image, boxes: ArrayLike) -> Float32s:
        corners = np.nan_to_num(np.asarray(boxes, np.float64).reshape(-1, 4), nan=0, posinf=0, neginf=0)
        both, count = np.vstack([corners, self._boxes]), len(corners)
        pairs = overlapping_pairs(np.zeros(count, np.int64), corners, np.zeros(len(both), np.int64), both)
        # An isolated box overlaps exactly two boxes: itself, and its own box in the previous frame.
        lone = np.bincount(pairs["row"], minlength=count) == 2
        plain = pairs[lone[pairs["row"]] & (pairs["column"] >= count) & (pairs["gain"] > _SAME_OBJECT)]
        waited = np.zeros(count, np.int64)
        waited[plain["row"]] = (self._waited[plain["column"] - count] + 1) % self._every
        self._boxes, self._waited = corners, waited
        needed = np.asarray(self._embedder(image, corners[waited == 0]))
        out = np.zeros((count, needed.shape[1]), np.float32)
        out[waited == 0] = needed
        return out
