"""Load the detector that a user names, and filter its results by class and score."""

import logging
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from trackline.checks import Share, check, checked, listed
from trackline.detect.found import Detector, FrameDetections, names_of, run_detector
from trackline.detect.neural.models import Model, ModelUnavailableError, find_model, load_once
from trackline.errors import InputError, require, unknown
from trackline.io.inputs import FrameReader
from trackline.io.kinds import split_model_name
from trackline.io.output import PathLike
from trackline.types import Floats, Image

NAMES = ("objects", "faces", "plates")

_YOLOX = Model(
    file="object_detection_yolox_2022nov.onnx",
    sha256="c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
    size=35_858_002,
    repository="opencv/object_detection_yolox",
    revision="78c368f74ce73ee28fc7a1be418a598c71b58b52",
)
_FASTEST_DET = Model(
    file="FastestDet.onnx", sha256="31cb14c017fce347cb4c846ec62fdf00d76bb3beecdf4be21e7116ac67feb880", size=998_169
)
_DETR = "facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"

_log = logging.getLogger(__name__)


@checked
def load_detector(
    detector: PathLike | Detector,
    *,
    classes: str | Iterable[str | int] | None = None,
    min_score: Share | None = None,
    threads: int = 0,
) -> Detector:
    """The detector that `detector` names. A model is loaded once, however often it is asked for.

    Parameters
    ----------
    detector
        ``"objects"`` (COCO's 80 everyday classes), ``"faces"``, ``"plates"``, the path of an ONNX file (with its
        layout before it if need be, as in ``"yolox:model.onnx"``),
        ``"hf:NAME"`` for a model on the Hugging Face hub, or a function from a BGR image to detections.
    classes
        Keep only these classes, by name or number; a string may list several, with commas.
    min_score
        Drop weaker detections. By default each model's own floor, which is low.
    threads
        CPU threads for one call of an ONNX model; by default one per core.
    """
    options = {} if min_score is None else {"min_score": min_score}
    if callable(detector):
        is_ultralytics = type(detector).__module__.startswith("ultralytics.")
        found = _quiet(detector, min_score) if is_ultralytics else detector
    else:
        found = load_once(_by_name, check("detector", detector, str), threads=threads, **options)
    if classes is None and not (callable(detector) and options):
        return found
    return _Filtered(found, classes, min_score or 0.0)


def class_numbers(classes: str | Iterable[str | int], names: tuple[str, ...]) -> list[int]:
    """The numbers of classes given by name (in any case) or by number."""
    wanted = listed(classes)
    known = [_plain(name) for name in names]
    numbers = []
    for name in filter(None, map(_plain, wanted)):
        if name in known:
            numbers += [number for number, other in enumerate(known) if other == name]
        elif name.isdecimal() and (not names or int(name) < len(names)):
            numbers.append(int(name))
        elif names:
            raise unknown("class", name, dict.fromkeys(other for other in known if not other.isdecimal()))
        else:
            raise InputError(f"the classes have no names here, so {name!r} matches none: give class numbers")
    if not numbers:
        raise InputError("classes is empty: name at least one class, or leave it out to keep all")
    return numbers


def _plain(name: str) -> str:
    return name.strip().lower().replace("_", " ")


class _Filtered:
    """A detector that keeps only some classes and scores."""

    def __init__(self, detector: Detector, classes: str | Iterable[str | int] | None, min_score: float) -> None:
        self._detector, self._min_score, self._reader = detector, min_score, FrameReader()
        self.class_names, self.thread_safe = names_of(detector), getattr(detector, "thread_safe", False)
        self.reduced_size = getattr(detector, "reduced_size", None)
        self._classes = None if classes is None else class_numbers(classes, self.class_names)

    def __call__(self, image: Image) -> Floats:
        # The lambda hides `with_payloads`, so that no payload is decoded.
        return self._kept(run_detector(lambda image: self._detector(image), image, self._reader)).rows

    def with_payloads(self, image: Image) -> FrameDetections:
        return self._kept(run_detector(self._detector, image, self._reader))

    def _kept(self, found: FrameDetections) -> FrameDetections:
        rows = found.rows
        if self._classes is not None and len(rows) and (rows[:, 5] == -1).all():
            raise InputError("the detector gave no classes: to be filtered it must give (N, 6) with classes")
        kept = rows[:, 4] >= self._min_score
        return found.take(kept if self._classes is None else kept & np.isin(rows[:, 5], self._classes))


def _quiet(model: Any, min_score: float | None) -> Detector:
    """An Ultralytics model as a detector that does not print a line for each frame."""
    options = {"verbose": False} | ({} if min_score is None else {"conf": min_score})
    detector: Any = partial(model, **options)
    detector.class_names, detector.__name__ = names_of(model), type(model).__name__
    return cast(Detector, detector)


def _by_name(name: str, threads: int, **options: Any) -> Detector:
    require("cv2")
    from trackline.detect.neural.faces import FaceDetector
    from trackline.detect.neural.hub import PREFIX, HubDetector
    from trackline.detect.neural.plates import PlateDetector

    if name.startswith(PREFIX):
        return HubDetector(name.removeprefix(PREFIX), **options)
    if name == "objects":
        return _objects(threads, options)
    if name in ("faces", "plates"):
        return (FaceDetector if name == "faces" else PlateDetector)(threads=threads, **options)
    if Path(name).suffix.lower() == ".onnx":
        layout, path = split_model_name(name)
        return _from_file(Path(path), threads, options, layout.removesuffix(":").lower())
    if Path(name).is_file() or Path(name).suffix.lower() in (".pt", ".pth"):
        raise InputError(f"{name} is not an .onnx file: export the model to ONNX, or pass a Python function")
    raise unknown("detector", name, (*NAMES, "FILE.onnx", "hf:NAME"))


def _from_file(path: Path, threads: int, options: dict[str, Any], layout: str = "") -> Detector:
    from trackline.detect.neural.faces import FaceDetector, is_yunet
    from trackline.detect.neural.infer_layout import infer_layout
    from trackline.detect.neural.network import Network
    from trackline.detect.neural.onnx_detector import OnnxDetector

    network = Network(path, threads=threads)
    if is_yunet(network) and not layout:
        return FaceDetector(path, threads=threads, **options)
    return OnnxDetector(network, *infer_layout(network, layout), **options)


def _objects(threads: int, options: dict[str, Any]) -> Detector:
    try:
        path = find_model("everyday objects", _YOLOX, _FASTEST_DET)
    except ModelUnavailableError as error:
        if not (find_spec("transformers") and find_spec("torch")):
            raise
        _log.warning("%s. Trying the slower %s instead.", error, _DETR.partition("@")[0])
        return _by_name(f"hf:{_DETR}", threads, **options)
    _log.info("Detecting objects with %s.", path.name)
    return _from_file(path, threads, options)
