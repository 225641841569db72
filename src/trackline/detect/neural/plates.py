"""Licence plates, with HyperLPR's detector."""

from pathlib import Path

import numpy as np

from trackline.detect.neural.layouts import Yolo5
from trackline.detect.neural.models import Model, find_model
from trackline.detect.neural.network import Network
from trackline.detect.neural.onnx_detector import OnnxDetector
from trackline.detect.tiling import Tiled
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.types import Floats, Image

_FOLDER = "https://github.com/szad670401/HyperLPR/raw/58ad4ef736fec5289e8c8cb842e066e70c4672c3/resource/models/onnx"
_MODELS = [
    Model(file=file, sha256=sha256, size=size, address=f"{_FOLDER}/{file}")
    for file, sha256, size in (
        ("y5fu_320x_sim.onnx", "2a985dc63a5cc947ec36d18503d6fc0fd54525b9dba17f2fe29a71e86b44456d", 2_343_161),
        ("y5fu_640x_sim.onnx", "0306de937471b87f56eb3f5620815e7e7058f8ab7428e0734fc64627cc4d716c", 3_930_791),
    )
]
# A row is centre, size, objectness, four corners, then the scores of one-line and two-line plates.
_LAYOUT = Yolo5(fill=0, overlap=0.5, classes=slice(13, 15))


class PlateDetector:
    """Finds licence plates. Threads may share it.

    Parameters
    ----------
    model
        A HyperLPR detector file. By default the one in ``TRACKLINE_MODELS``; its makers publish none on the hub.
    min_score
        Weaker detections are dropped.
    threads
        CPU threads for one call; by default one per core.
    """

    class_names = ("plate",)

    def __init__(self, model: PathLike | None = None, *, min_score: float = 0.1, threads: int = 0) -> None:
        path = Path(model) if model else find_model("plates", *_MODELS, recognise=lambda path: _fits(Network(path)))
        network = Network(path, threads=threads)
        if not _fits(network):
            raise InputError(f"{path} is not a HyperLPR plate model: pass it as the detector instead")
        self._look = OnnxDetector(network, _LAYOUT, self.class_names, min_score=min_score)
        tile = min(network.size or (320,))
        self._tiled = Tiled(look=self._one_class, tile=tile, seam=tile // 4, step=2.5, coarsest=tile, overlap=0.3)

    def __call__(self, image: Image) -> Floats:
        return self._tiled(image)

    def _one_class(self, image: Image) -> Floats:
        return np.asarray(self._look(image) * (1, 1, 1, 1, 1, 0), np.float64)


def _fits(network: Network) -> bool:
    """Whether a network has the plate models' one output."""
    return list(network.output_shapes) == ["output"] and network.output_shapes["output"][-1:] == (15,)
