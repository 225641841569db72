"""Each layout, as a real ONNX file whose outputs are set to what its source documents for one known object."""

import json

import numpy as np
import pytest

from trackline.errors import InputError

onnx = pytest.importorskip("onnx", reason="builds the test models")
pytest.importorskip("onnxruntime")
pytest.importorskip("cv2")

from trackline.detect.choose import load_detector  # noqa: E402
from trackline.detect.neural.layouts import Detr  # noqa: E402

PICTURE = np.zeros((128, 256, 3), np.uint8)
"""In a 64 x 64 input it is a quarter of the size, with 16 rows of padding above."""
BOX = [40, 32, 120, 96]
CENTRED = [20, 32, 20, 16]
CELLS = 8 * 8 + 4 * 4 + 2 * 2


def model(path, outputs, shape=(1, 3, 64, 64), inputs=(), **metadata):
    helper, tensors = onnx.helper, {name: onnx.numpy_helper.from_array(value) for name, value in outputs.items()}
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [name], value=tensor) for name, tensor in tensors.items()],
        "known",
        [helper.make_tensor_value_info(*spec) for spec in (("images", onnx.TensorProto.FLOAT, shape), *inputs)],
        [helper.make_tensor_value_info(name, tensor.data_type, tensor.dims) for name, tensor in tensors.items()],
    )
    built = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(built, metadata)
    onnx.save(built, path / "model.onnx")
    return path / "model.onnx"


def table(count, *rows):
    values = np.zeros((1, count, len(rows[0])), np.float32)
    values[0, :, :4] = 32
    values[0, : len(rows)] = rows
    return values


def test_yolo5_multiplies_objectness_and_suppresses_duplicates(tmp_path):
    output = table(3 * CELLS, [*CENTRED, 0.5, 0.1, 0.8], [20.5, 32, 20, 16, 0.4, 0.1, 0.8])
    np.testing.assert_allclose(load_detector(model(tmp_path, {"output0": output}))(PICTURE), [[*BOX, 0.4, 1]])


def test_yolo5_with_one_class_is_not_taken_for_end_to_end(tmp_path):
    output = table(3 * CELLS, [*CENTRED, 0.5, 1])
    np.testing.assert_allclose(load_detector(model(tmp_path, {"output0": output}))(PICTURE), [[*BOX, 0.5, 0]])


def test_yolo8_has_no_objectness_and_names_its_classes(tmp_path):
    output = table(CELLS, [*CENTRED, 0.1, 0.7]).transpose(0, 2, 1)
    detector = load_detector(model(tmp_path, {"output0": output}, names="{0: 'ant', 1: 'bee'}"))
    np.testing.assert_allclose(detector(PICTURE), [[*BOX, 0.7, 1]])
    assert detector.class_names == ("ant", "bee")


def test_yolo8_keypoints_are_not_class_scores(tmp_path):
    output = table(CELLS, [*CENTRED, 0.7, 25, 30, 0.99]).transpose(0, 2, 1)
    np.testing.assert_allclose(load_detector(model(tmp_path, {"output0": output}))(PICTURE), [[*BOX, 0.7, 0]])


def test_yolox_decodes_cells_and_pads_below(tmp_path):
    output = np.zeros((1, CELLS, 7), np.float32)
    output[0, 64 + 4 + 1] = [0.25, 0, np.log(20 / 16), 0, 0.9, 1, 0]  # stride 16, row 1, column 1
    found = load_detector(model(tmp_path, {"output": output}))(PICTURE)
    np.testing.assert_allclose(found, [[*BOX, 0.9, 0]], rtol=1e-5)


def test_end_to_end_rows_are_corners(tmp_path):
    output = table(30, [10, 24, 30, 40, 0.9, 2])
    detector = load_detector(model(tmp_path, {"output0": output}), classes="Car")
    np.testing.assert_allclose(detector(PICTURE), [[*BOX, 0.9, 2]])


def test_detr_is_a_softmax_over_fractions_of_the_picture(tmp_path):
    logits = np.full((1, 5, 92), -30, np.float32)
    logits[0, :, 91], logits[0, 0, 18] = 0, np.log(3)
    outputs = {"logits": logits, "pred_boxes": np.full((1, 5, 4), [80 / 256, 0.5, 80 / 256, 0.5], np.float32)}
    mask = ("pixel_mask", onnx.TensorProto.INT64, ["n", 64, 64])
    detector = load_detector(model(tmp_path, outputs, ("n", 3, "h", "w"), [mask]))
    np.testing.assert_allclose(detector(PICTURE), [[*BOX, 0.75, 18]], rtol=1e-5)
    assert detector.class_names[18] == "dog"
    assert Detr().free_size(640, 480) == (1067, 800)


def test_sigmoid_detr_takes_names_from_its_config(tmp_path):
    logits = np.full((1, 5, 2), -9, np.float32)
    logits[0, 0, 1] = np.log(3)
    outputs = {"logits": logits, "pred_boxes": np.full((1, 5, 4), [80 / 256, 0.5, 80 / 256, 0.5], np.float32)}
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "bee", "0": "ant"}}))
    found = load_detector(model(tmp_path, outputs), classes=["bee"])(PICTURE)
    np.testing.assert_allclose(found, [[*BOX, 0.75, 1]], rtol=1e-5)


@pytest.mark.parametrize("names", [("boxes", "labels", "scores"), ("3012", "2987", "2988")])
def test_faster_rcnn_is_in_the_pictures_own_pixels(tmp_path, names):
    values = np.array([BOX, [0, 0, 9, 9]], np.float32), np.array([1, 3]), np.array([0.9, 0.06], np.float32)
    detector = load_detector(model(tmp_path, dict(zip(names, values)), (3, "h", "w")))
    np.testing.assert_allclose(detector(PICTURE[:, :, 0]), [[*BOX, 0.9, 1]])
    assert detector.class_names[1] == "person"


def test_other_models_are_refused_with_their_shapes(tmp_path):
    with pytest.raises(InputError, match=r"gives scores \(1, 1000\), which is no"):
        load_detector(model(tmp_path, {"scores": np.zeros((1, 1000), np.float32)}))
    with pytest.raises(InputError, match=r"\(batch, 3, height, width\)"):
        load_detector(model(tmp_path, {"output": table(3, [*CENTRED, 1, 1])}, (1, 64, 64, 3)))
    with pytest.raises(InputError, match="cannot read the class names"):
        load_detector(model(tmp_path, {"output": table(3, [*CENTRED, 1, 1])}, names="__import__('os')"))
