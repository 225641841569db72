"""A model on ONNX Runtime that takes pictures."""

import json
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.cpus import usable_cores
from trackline.detect.neural.models import first_line
from trackline.errors import InputError, require
from trackline.io.output import PathLike

_DIRECT_ML = "DmlExecutionProvider"
_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider", _DIRECT_ML)
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
SIZE_INPUT = "orig_target_sizes"
"""The second input of the authors' RT-DETR and D-FINE exports: the width and height that boxes are scaled to."""
Shape = tuple[int | None, ...]
"""A tensor's declared shape, with None for a free axis."""


class Network:
    """One ONNX model, on a GPU when ONNX Runtime has a provider for one. Threads may share it.

    Parameters
    ----------
    path
        The model's file. Its first input must be a float picture, (batch, 3, height, width) or (3, height, width).
    threads
        CPU threads for one call; by default one per core.
    content
        Bytes to load in place of the file's own.
    """

    def __init__(self, path: PathLike, *, threads: int = 0, content: bytes | None = None) -> None:
        self.path = Path(path)
        self._session = _open(self.path, threads, content)
        picture, *others = self._session.get_inputs()
        self.input_shape = _shape(picture)
        self.output_shapes = {output.name: _shape(output) for output in self._session.get_outputs()}
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)
        if len(self.input_shape) not in (3, 4) or self.input_shape[-3] not in (3, None) or picture.type not in _DTYPES:
            raise InputError(
                f"{self.path} takes {picture.type} of shape {picture.shape}: "
                "export it with a float input of shape (batch, 3, height, width)"
            )
        self._name, self._dtype = picture.name, _DTYPES[picture.type]
        self.other_inputs = {other.name: other for other in others}
        # DirectML's sessions must not be called from two threads at once.
        self._turn = threading.Lock() if _DIRECT_ML in self._session.get_providers() else nullcontext()
        if unknown := [name for name in self.other_inputs if name not in ("pixel_mask", SIZE_INPUT)]:
            raise InputError(f"{self.path} also needs the input {unknown[0]!r}: export it with the picture alone")

    @property
    def size(self) -> tuple[int, int] | None:
        """The input's width and height, or None if they are free."""
        height, width = self.input_shape[-2:]
        return (width, height) if width and height else None

    def config(self, name: str) -> dict[str, Any]:
        """The JSON file of this name beside the model, as Transformers exports it. Empty if there is none."""
        path = self.path.with_name(name)
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not a JSON object ({first_line(error)}): mend it, or move it away") from error

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """The outputs, in the order of `output_shapes`, for (batch, 3, height, width) pictures.

        A model exported for a larger batch gets blank pictures after these, and its outputs include theirs.
        """
        batch = batch.astype(self._dtype, copy=False)
        if len(self.input_shape) == 4 and (missing := (self.input_shape[0] or 0) - len(batch)) > 0:
            batch = np.pad(batch, ((0, missing), (0, 0), (0, 0), (0, 0)))
        feed = {self._name: batch if len(self.input_shape) == 4 else batch[0]}
        for name, tensor in self.other_inputs.items():
            dtype = (_INTEGERS | _DTYPES).get(tensor.type, np.int64)
            if name == SIZE_INPUT:
                feed[name] = np.tile(batch.shape[:1:-1], (len(batch), 1)).astype(dtype)
            else:
                sizes = (len(batch), *batch.shape[2:])
                feed[name] = np.ones([fixed or free for fixed, free in zip(_shape(tensor), sizes)], dtype)
        try:
            with self._turn:
                return self._session.run(None, feed)  # type: ignore[no-any-return]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.path} failed on an input of shape {batch.shape}: {first_line(error)}") from error


def gpu_providers() -> list[str]:
    """The GPU providers of the installed ONNX Runtime, best first. None if it is not installed."""
    try:
        import onnxruntime
    except ImportError:
        return []
    return [name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()]


def _open(path: Path, threads: int, content: bytes | None) -> Any:
    require("onnxruntime")
    import onnxruntime

    if not path.is_file():
        raise InputError(f"{path} is not a file: give the path of an ONNX model")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = 4
    # Idle threads that spin would take the cores that decode and encode the video.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = gpu_providers()
    options.enable_mem_pattern = _DIRECT_ML not in providers  # which it does not support
    try:
        session = onnxruntime.InferenceSession(content or path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path} is not a usable ONNX model ({first_line(error)}): export it again") from error
    if not session.get_inputs():
        raise InputError(f"{path} has no input: give a model that takes a picture")
    return session


def _shape(tensor: Any) -> Shape:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in tensor.shape)
