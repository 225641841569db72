"""From what a user names to embeddings: an embedder, or a file of them."""

from pathlib import Path

import numpy as np

from trackline.appearance import Embedder
from trackline.checks import check
from trackline.errors import InputError, require, unknown
from trackline.io.output import PathLike
from trackline.types import Float32s


def load_embedder(appearance: PathLike | Embedder, *, sparing: bool = False) -> Embedder:
    """The embedder that `appearance` names.

    Parameters
    ----------
    appearance
        ``"colour"``, the path of an ONNX file, ``"hf:NAME"`` for a model on the Hugging Face hub, or a function.
    sparing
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
    from trackline.appearance.selective import SelectiveEmbedder
    from trackline.detect.neural.models import load_once

    embedder = load_once(from_hub, name.removeprefix("hf:")) if name.startswith("hf:") else load_once(from_onnx, name)
    return SelectiveEmbedder(embedder) if sparing else embedder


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
