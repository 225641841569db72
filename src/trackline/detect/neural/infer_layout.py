"""Infer an ONNX detector's layout from its tensors, its metadata and its outputs for a test picture of noise."""

import ast
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.detect.found import COCO_NAMES, COCO_NAMES_BY_ID, Names, coco_names, names_in_order
from trackline.detect.neural.layouts import (
    Detr,
    EndToEnd,
    FasterRcnn,
    FastestDet,
    Layout,
    Outputs,
    UltralyticsDetr,
    Yolo5,
    Yolo8,
    YoloX,
    grid_cells,
)
from trackline.detect.neural.network import SIZE_INPUT, Network
from trackline.detect.neural.preprocess import IMAGENET, RAW_BGR, UNIT_RGB, Pixels
from trackline.errors import InputError, unknown
from trackline.types import Size

Match = tuple[Layout, int] | None
"""A layout and its number of classes, or None if the outputs do not fit."""

_TASKS = ("detect", "obb", "pose", "segment")
_UNNORMALISED_DETRS = ("d_fine", "rt_detr", "rt_detr_v2")  # Transformers' `model_type`

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Probe:
    """A network, and its outputs for noise of `size`."""

    network: Network
    outputs: Outputs
    size: Size
    names: Names

    @property
    def labels(self) -> list[str]:
        return list(self.network.output_shapes)

    @property
    def cells(self) -> int:
        return len(grid_cells(self.size))

    @property
    def table(self) -> NDArray[Any]:
        """The first output without its batch axis, if it is a table; else an empty one."""
        return self.outputs[0][0] if self.outputs[0].ndim == 3 else np.zeros((0, 0))


def infer_layout(network: Network, name: str = "") -> tuple[Layout, Names]:
    """The layout of a detector, and its class names if they can be known. `name` is the user's choice in `LAYOUTS`."""
    if name and name not in LAYOUTS:
        raise unknown("layout", name, LAYOUTS)
    stated = _stated_input(network)
    size = network.size or stated.get("size", (320, 320))
    outputs = network(np.random.default_rng(0).random((1, 3, size[1], size[0]), np.float32))
    probe, match = _Probe(network, outputs, size, _stated_names(network)), None
    if network.metadata.get("task", "detect") in _TASKS and all(isinstance(o, np.ndarray) for o in outputs):
        match = (LAYOUTS[name] if name else _AUTOMATIC)(probe)
    if match is None:
        shapes = ", ".join(f"{label} {np.shape(output)}" for label, output in zip(probe.labels, outputs))
        raise InputError(
            f"{network.path} gives {shapes}, which is no {name or 'YOLO, DETR or Faster R-CNN'} layout: "
            "export it in one, or pass a Python function as the detector"
        )
    if not probe.names and isinstance(match[0], EndToEnd | FasterRcnn | UltralyticsDetr) and coco_names(match[1]):
        _log.info(
            "%s does not name its classes, so they get COCO's names. If it has others, go by number.", network.path.name
        )
    return replace(match[0], **stated), probe.names or coco_names(match[1])


def _stated_input(network: Network) -> dict[str, Any]:
    """The input size and the stride in Ultralytics' metadata, as fields of `Layout`."""
    if "imgsz" not in network.metadata:
        return {}
    height, width = _whole_numbers(network, "imgsz", 2)
    return {
        "size": (width, height),
        "stride": _whole_numbers(network, "stride", 1)[0] if "stride" in network.metadata else 32,
    }


def _whole_numbers(network: Network, key: str, count: int) -> list[int]:
    try:
        values = np.broadcast_to(np.array(ast.literal_eval(network.metadata[key]), np.int64), count)
    except (ValueError, SyntaxError, TypeError, OverflowError):
        values = np.zeros(1, np.int64)
    if not 0 < values.min() <= values.max() <= 16_384:
        raise InputError(f"{network.path} has {key} = {network.metadata[key][:40]} in its metadata: export it again")
    return list(map(int, values))


def _columns(probe: _Probe, *, stretched: bool = False) -> Match:
    """Separate boxes, labels and scores: torchvision's detectors, and the authors' RT-DETR and D-FINE."""
    outputs, labels = probe.outputs, probe.labels
    if {"boxes", "labels", "scores"} <= set(labels):
        boxes, classes, scores = (labels.index(label) for label in ("boxes", "labels", "scores"))
    else:
        columns = [(place, output) for place, output in enumerate(outputs) if output.ndim == 1]
        corners = [place for place, output in enumerate(outputs) if output.ndim == 2 and output.shape[1] == 4]
        whole = [place for place, output in columns if output.dtype.kind == "i"]
        real = [place for place, output in columns if output.dtype.kind == "f"]
        if not (corners and whole and real):
            return None
        boxes, classes, scores = corners[0], whole[0], real[0]
    if outputs[boxes].size != 4 * outputs[scores].size or outputs[classes].size != outputs[scores].size:
        return None
    layout = FasterRcnn(order=(boxes, classes, scores), masks=_masks_output(probe))
    if stretched or SIZE_INPUT in probe.network.other_inputs:
        return replace(layout, stretched=True), len(COCO_NAMES)
    keypoints = labels.index("keypoints") if "keypoints" in labels else None
    return replace(layout, keypoints=keypoints), len(COCO_NAMES_BY_ID)


def _detr(probe: _Probe, *, softmax: bool | None = None, pixels: Pixels | None = None) -> Match:
    outputs, labels = probe.outputs, probe.labels
    if {"labels", "dets"} <= set(labels):  # RF-DETR's names
        order, softmax, pixels = (labels.index("labels"), labels.index("dets")), bool(softmax), pixels or IMAGENET
    elif {"logits", "pred_boxes"} <= set(labels):
        order = labels.index("logits"), labels.index("pred_boxes")
    elif len(outputs) >= 2:
        order = (0, 1) if _are_fractions(outputs[1]) else (1, 0)
    else:
        return None
    logits, boxes = outputs[order[0]], outputs[order[1]]
    if logits.ndim != 3 or boxes.shape != (*logits.shape[:2], 4) or not _are_normalised(boxes[0]):
        return None
    if softmax is None:
        # In noise nearly every query finds nothing: a softmax says so by its last class, and a sigmoid by low logits.
        softmax = bool(np.median(logits[0, :, -1] - logits[0, :, :-1].max(axis=1, initial=0)) > 0)
        softmax |= logits.shape[2] == len(COCO_NAMES_BY_ID) + 1
    count = logits.shape[2] - softmax
    pixels = pixels or (IMAGENET if softmax else _sigmoid_detr_pixels(probe.network, count))
    return Detr(order=order, softmax=softmax, pixels=pixels, masks=_masks_output(probe)), count


def _sigmoid_detr_pixels(network: Network, class_count: int) -> Pixels:
    """The pixel scaling of a DETR successor. RT-DETR and D-FINE take 0 to 1, and the others ImageNet's scaling."""
    if (normalises := network.config("preprocessor_config.json").get("do_normalize")) is not None:
        return IMAGENET if normalises else UNIT_RGB
    if kind := network.config("config.json").get("model_type"):
        return UNIT_RGB if kind in _UNNORMALISED_DETRS else IMAGENET
    if class_count == len(COCO_NAMES_BY_ID):  # only the normalised family numbers COCO's classes in this way
        return IMAGENET
    _log.warning(
        "%s does not say what pixel values it takes, and is given RT-DETR's. Name it as rt-detr:%s to confirm, or as "
        "rf-detr:%s if it needs ImageNet's normalisation.",
        *[network.path] * 3,
    )
    return UNIT_RGB


def _ultralytics_detr(probe: _Probe) -> Match:
    table = probe.table
    if not (0 < len(table) < probe.cells and table.shape[1] > 4 and _are_normalised(table[:, :4])):
        return None
    if table.shape[1] == 6 and (table[:, 5] % 1 == 0).all():
        return UltralyticsDetr(), len(COCO_NAMES)
    return (UltralyticsDetr(classes=slice(4, None)), table.shape[1] - 4) if _are_fractions(table[:, 4:]) else None


def _fastest_det(probe: _Probe) -> Match:
    output, (width, height) = probe.outputs[0], probe.size
    fits = output.ndim == 4 and output.shape[1] > 5 and output.shape[2:] == (height // 16, width // 16)
    return (FastestDet(), output.shape[1] - 5) if fits else None


def _yolo8(probe: _Probe, task: str = "") -> Match:
    columns = probe.table
    if not columns.shape[1] >= probe.cells or not columns.shape[1] > len(columns) > 4:
        return None
    task = task or probe.network.metadata.get("task", "")
    classes = _class_columns(columns.T[:, : -1 if task == "obb" else None], 4, len(probe.names))
    if classes is None:
        return None
    if not task and len(columns) - classes.stop == 1:
        raise InputError(
            f"{probe.network.path} has a column after its scores: if it is an angle, name it as yolo-obb:FILE"
        )
    payload = _yolo_payload(probe, len(columns) - classes.stop, task)
    return None if payload is None else (Yolo8(classes=classes, **payload), classes.stop - classes.start)


def _end_to_end(probe: _Probe, task: str = "", *, any_length: bool = False) -> Match:
    table = probe.table
    if table.shape[1] < 6 or not (any_length or len(table) < probe.cells or _states_end_to_end(probe.network)):
        return None
    payload = _yolo_payload(probe, table.shape[1] - 6, task or probe.network.metadata.get("task", ""))
    if payload is None or not (_are_fractions(table[:, 4]) and (table[:, 5] % 1 == 0).all()):
        return None
    return EndToEnd(**payload), len(COCO_NAMES)


def _states_end_to_end(network: Network) -> bool:
    return network.metadata.get("end2end") == "True" or "'nms': True" in network.metadata.get("args", "")


def _yolo5(probe: _Probe, *, yolox: bool | None = None, pixels: Pixels = RAW_BGR) -> Match:
    table = probe.table
    if table.shape[1] < 6 or len(table) < probe.cells or not _are_fractions(table[:, 4]):
        return None
    if (classes := _class_columns(table, 5, len(probe.names))) is None:
        return None
    count, is_anchor_free = classes.stop - classes.start, len(table) == probe.cells
    # YOLOv5 and v7 have three anchors a cell. YOLOv6 has one, like YOLOX, but its objectness is always 1.
    if not (is_anchor_free and (table[:, 4] != 1).any() if yolox is None else yolox):
        return Yolo5(classes=classes, **_yolo_payload(probe, table.shape[1] - classes.stop, "") or {}), count
    in_strides = is_anchor_free and np.abs(table[:, :2]).mean() < min(probe.size) / 16
    return (YoloX if in_strides else Yolo5)(classes=classes, pixels=pixels, centred=False), count


def _yolo_payload(probe: _Probe, spare: int, task: str) -> dict[str, Any] | None:
    """The `Layout` fields that say what a row's last `spare` columns hold. None if they cannot serve the `task`."""
    if task == "obb":
        return {"oriented": True} if spare == 1 else None
    if task == "pose":
        stated = "kpt_shape" in probe.network.metadata
        width = 2 if spare % 3 else 3
        count, width = _whole_numbers(probe.network, "kpt_shape", 2) if stated else (spare // width, width)
        return {"keypoint_shape": (count, width)} if count * width == spare > 0 and width in (2, 3) else None
    masks = _masks_output(probe)
    return {"masks": masks} if masks is not None and probe.outputs[masks].shape[1] == spare else {}


def _masks_output(probe: _Probe) -> int | None:
    return next((place for place, output in enumerate(probe.outputs) if place and output.ndim == 4), None)


def _class_columns(rows: NDArray[Any], first: int, named: int) -> slice | None:
    """The first run of columns that hold probabilities: landmarks and mask coefficients do not."""
    likely = np.flatnonzero((rows.min(axis=0) >= -1e-3) & (rows.max(axis=0) <= 1.001))
    likely = likely[likely >= first]
    if not len(likely):
        return None
    run = int((likely - likely[0] == np.arange(len(likely))).sum())
    return slice(int(likely[0]), int(likely[0]) + min(run, named or run))


def _are_fractions(values: NDArray[Any]) -> bool:
    return bool(((values >= -1e-3) & (values <= 1.001)).all())


def _are_normalised(boxes: NDArray[Any]) -> bool:
    """Whether boxes are in shares of the picture. RF-DETR's may reach beyond it; rows of zeros say nothing."""
    return bool(boxes.any() and (np.abs(boxes) <= 3).all())


def _first_of(*readers: Callable[[_Probe], Match]) -> Callable[[_Probe], Match]:
    return lambda probe: next(filter(None, (read(probe) for read in readers)), None)


_AUTOMATIC = _first_of(_columns, _detr, _fastest_det, _yolo8, _ultralytics_detr, _end_to_end, _yolo5)
LAYOUTS: dict[str, Callable[[_Probe], Match]] = {
    "yolov5": partial(_yolo5, yolox=False),
    "yolov8": partial(_yolo8, task="detect"),
    "yolo-pose": _first_of(partial(_yolo8, task="pose"), partial(_end_to_end, task="pose")),
    "yolo-obb": _first_of(partial(_yolo8, task="obb"), partial(_end_to_end, task="obb")),
    "end-to-end": partial(_end_to_end, any_length=True),
    "yolox": partial(_yolo5, yolox=True),
    "yolox-legacy": partial(_yolo5, yolox=True, pixels=IMAGENET),
    "detr": partial(_detr, softmax=True, pixels=IMAGENET),
    "rf-detr": partial(_detr, softmax=False, pixels=IMAGENET),
    "rt-detr": _first_of(
        partial(_columns, stretched=True), partial(_detr, softmax=False, pixels=UNIT_RGB), _ultralytics_detr
    ),
    "faster-rcnn": _columns,
    "fastestdet": _fastest_det,
}
"""The layouts that a user can name, as in ``yolox:model.onnx``."""


def _stated_names(network: Network) -> Names:
    """Names from the model's `names` metadata (Ultralytics), or from the ``config.json`` beside it (Transformers)."""
    is_detr = "pred_boxes" in network.output_shapes and "names" not in network.metadata
    names = network.config("config.json").get("id2label", ()) if is_detr else ()
    try:
        if "names" in network.metadata:
            names = ast.literal_eval(network.metadata["names"])
        return names_in_order(names if isinstance(names, dict) else dict(enumerate(names)))
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError) as error:
        source = f"the metadata of {network.path}" if not is_detr else network.path.with_name("config.json")
        raise InputError(f"cannot read the class names in {source}: write them as {{0: 'name', ...}}") from error
