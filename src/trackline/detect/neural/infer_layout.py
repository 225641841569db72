"""Tell an ONNX detector's layout and class names from its tensors, its metadata and its answer to a test picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.detect.class_names import COCO_NAMES, COCO_NAMES_BY_ID, Names, coco_names, stated_names
from trackline.detect.neural.layouts import (
    Detr,
    EndToEnd,
    FasterRcnn,
    FastestDet,
    Layout,
    Outputs,
    Yolo5,
    Yolo8,
    YoloX,
    grid_cells,
)
from trackline.detect.neural.network import Network
from trackline.detect.neural.preprocess import IMAGENET, UNIT_RGB
from trackline.errors import InputError
from trackline.types import Size


def infer_layout(network: Network) -> tuple[Layout, Names]:
    """The layout of a detector, and its class names if they can be known."""
    size = network.size or (320, 320)
    outputs = network(np.random.default_rng(0).random((1, 3, size[1], size[0]), np.float32))
    names = stated_names(network)
    found = None
    if network.metadata.get("task") not in ("obb", "classify") and all(isinstance(o, np.ndarray) for o in outputs):
        labels = list(network.output_shapes)
        found = _faster_rcnn(outputs, labels) or _detr(outputs, labels) or _single_tensor(outputs[0], size, len(names))
    if found is None:
        shapes = ", ".join(f"{name} {np.shape(output)}" for name, output in zip(network.output_shapes, outputs))
        raise InputError(
            f"{network.path} gives {shapes}, which is no upright-box YOLO, DETR or Faster R-CNN layout: "
            "export it in one of those, or pass a Python function as the detector"
        )
    layout, class_count = found
    return layout, names or coco_names(class_count)


def _faster_rcnn(outputs: Outputs, labels: list[str]) -> tuple[Layout, int] | None:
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
    return FasterRcnn(order=(boxes, classes, scores)), len(COCO_NAMES_BY_ID)


def _detr(outputs: Outputs, labels: list[str]) -> tuple[Layout, int] | None:
    if {"logits", "pred_boxes"} <= set(labels):
        order = labels.index("logits"), labels.index("pred_boxes")
    elif len(outputs) >= 2:
        order = (0, 1) if _are_fractions(outputs[1]) else (1, 0)
    else:
        return None
    logits, boxes = outputs[order[0]], outputs[order[1]]
    if logits.ndim != 3 or boxes.shape != (*logits.shape[:2], 4) or not _are_fractions(boxes):
        return None
    # In noise nearly every query finds nothing: a softmax says so by its last class, and a sigmoid by low logits.
    softmax = bool(np.median(logits[0, :, -1] - logits[0, :, :-1].max(axis=1, initial=0)) > 0)
    softmax |= logits.shape[2] == len(COCO_NAMES_BY_ID) + 1
    class_count = logits.shape[2] - softmax
    # RT-DETR and D-FINE take plain values. The other sigmoid models keep DETR's normalisation along with its 91 ids.
    normalised = softmax or class_count == len(COCO_NAMES_BY_ID)
    return Detr(order=order, softmax=softmax, pixels=IMAGENET if normalised else UNIT_RGB), class_count


def _single_tensor(output: NDArray[Any], size: Size, named: int) -> tuple[Layout, int] | None:
    if output.ndim == 4 and output.shape[1] > 5 and output.shape[2:] == (size[1] // 16, size[0] // 16):
        return FastestDet(), output.shape[1] - 5
    if output.ndim != 3:
        return None
    table, cells = output[0], len(grid_cells(size))
    if table.shape[1] >= cells and table.shape[1] > len(table) > 4:
        classes = _class_columns(table.T, 4, named)
        return (Yolo8(classes=classes), classes.stop - classes.start) if classes else None
    if table.shape[1] < 6 or not _are_fractions(table[:, 4]):
        return None
    if len(table) < cells and (table[:, 5] % 1 == 0).all():
        return EndToEnd(), len(COCO_NAMES)
    classes = _class_columns(table, 5, named)
    if len(table) < cells or classes is None:
        return None
    in_strides = len(table) == cells and np.abs(table[:, :2]).mean() < min(size) / 16
    return (YoloX if in_strides else Yolo5)(classes=classes), classes.stop - classes.start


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
