"""A model on ONNX Runtime that takes pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.cpus import usable_cores
from trackline.detect.neural.models import first_line
from trackline.errors import InputError, require
from trackline.io.output import PathLike

_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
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
        self._mask_shape = next((_shape(other) for other in others if other.name == "pixel_mask"), None)
        if unknown := [other.name for other in others if other.name != "pixel_mask"]:
            raise InputError(f"{self.path} also needs the input {unknown[0]!r}: export it with the picture alone")

    @property
    def size(self) -> tuple[int, int] | None:
        """The input's width and height, or None if they are free."""
        height, width = self.input_shape[-2:]
        return (width, height) if width and height else None

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """The outputs, in the order of `output_shapes`, for (batch, 3, height, width) pictures.

        A model exported for a larger batch gets blank pictures after these, and its outputs include theirs.
        """
        batch = batch.astype(self._dtype, copy=False)
        if len(self.input_shape) == 4 and (missing := (self.input_shape[0] or 0) - len(batch)) > 0:
            batch = np.pad(batch, ((0, missing), (0, 0), (0, 0), (0, 0)))
        feed = {self._name: batch if len(self.input_shape) == 4 else batch[0]}
        if self._mask_shape:
            sizes = (len(batch), *batch.shape[2:])
            feed["pixel_mask"] = np.ones([fixed or free for fixed, free in zip(self._mask_shape, sizes)], np.int64)
        try:
            return self._session.run(None, feed)  # type: ignore[no-any-return]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.path} failed on an input of shape {batch.shape}: {first_line(error)}") from error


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
    providers = [name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()]
    try:
        session = onnxruntime.InferenceSession(content or path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path} is not a usable ONNX model ({first_line(error)}): export it again") from error
    if not session.get_inputs():
        raise InputError(f"{path} has no input: give a model that takes a picture")
    return session


def _shape(tensor: Any) -> Shape:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in tensor.shape)
