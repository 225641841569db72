"""Each layout, as a real ONNX file whose outputs are set to what its source documents for one known object."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from trackline import rle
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


SHARES = [80 / 256, 0.5, 80 / 256, 0.5]
"""BOX as a centre and size in shares of the picture."""
WHITE = np.full((128, 256, 3), 255, np.uint8)


@pytest.fixture
def feeds(monkeypatch):
    """What each call of a model was given."""
    import onnxruntime

    given, run = [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda s, o, feed: given.append(feed) or run(s, o, feed))
    return given


@pytest.mark.parametrize("tail", [[0.9, 1], [0.02, 0.9], [0.02, 0.9, 0.01]], ids=["class", "two scores", "three"])
def test_ultralytics_rt_detr_is_in_shares_of_the_picture(tmp_path, tail):
    output = np.array([[[*SHARES, *tail], [*SHARES, 0.2, 0, 0][: 4 + len(tail)]]], np.float32)
    np.testing.assert_allclose(load_detector(model(tmp_path, {"output0": output}))(PICTURE), [[*BOX, 0.9, 1]])


def test_an_export_with_nms_that_finds_nothing_in_noise_is_in_pixels(tmp_path):
    detector = load_detector(model(tmp_path, {"output0": np.zeros((1, 30, 6), np.float32)}))
    assert type(detector.layout).__name__ == "EndToEnd"


@pytest.mark.parametrize(
    ("name", "objectness", "white", "shift"),
    [("", 0.9, 255, 64), ("", 1, 1, 0), ("yolov5:", 0.9, 1, 0), ("yolox-legacy:", 0.9, 2.64, 64)],
    ids=["yolox", "yolov6", "named", "legacy"],
)
def test_decoded_yolox_keeps_its_own_pixels_and_padding(tmp_path, feeds, name, objectness, white, shift):
    output = table(CELLS, [*CENTRED, objectness, 0, 1])
    output[0, 1:, 4] = objectness == 1
    found = load_detector(f"{name}{model(tmp_path, {'output': output})}")(WHITE)
    np.testing.assert_allclose(found, [[*np.add(BOX, (0, shift, 0, shift)), objectness, 1]])
    assert feeds[-1]["images"].max() == pytest.approx(white, abs=0.01)


def test_rf_detr_is_normalised_whatever_its_classes_and_gives_masks(tmp_path, feeds):
    logits, masks = np.full((1, 5, 4), -9, np.float32), np.full((1, 5, 16, 16), -1, np.float32)
    logits[0, 2, 1], masks[0, 2, :8] = np.log(3), 1
    outputs = {"dets": np.full((1, 5, 4), SHARES, np.float32), "labels": logits, "masks": masks}
    found = load_detector(model(tmp_path, outputs)).with_payloads(WHITE)
    np.testing.assert_allclose(found.rows, [[*BOX, 0.75, 1]], rtol=1e-5)
    assert feeds[-1]["images"].max() == pytest.approx(2.64, abs=0.01)
    assert rle.Runs.parse(found.extra["mask"]).boxes(128).tolist() == [[40, 32, 120, 64]]


@pytest.mark.parametrize(
    ("name", "config", "white"),
    [("", {}, 1), ("rt-detr:", {}, 1), ("rf-detr:", {}, 2.64), ("", {"model_type": "deformable_detr"}, 2.64)],
)
def test_a_sigmoid_detrs_pixels_are_never_guessed_in_silence(tmp_path, feeds, caplog, name, config, white):
    outputs = {"logits": np.full((1, 5, 3), -9, np.float32), "pred_boxes": np.full((1, 5, 4), SHARES, np.float32)}
    (tmp_path / "config.json").write_text(json.dumps(config))
    load_detector(f"{name}{model(tmp_path, outputs)}")(WHITE)
    assert feeds[-1]["images"].max() == pytest.approx(white, abs=0.01)
    assert ("rf-detr:" in caplog.text) == (not name and not config)


def test_a_free_input_takes_the_size_and_stride_in_the_metadata(tmp_path, feeds):
    output = table(21 * 6 * 6 * 4, [*CENTRED, 0.7]).transpose(0, 2, 1)
    path = model(tmp_path, {"output0": output}, ("n", 3, "h", "w"), imgsz="[320, 320]", stride="64")
    load_detector(path)(PICTURE)
    assert feeds[-1]["images"].shape == (1, 3, 192, 320)


def test_the_authors_rt_detr_gets_its_size_as_width_and_height(tmp_path, feeds):
    boxes = np.array([[[20, 16, 60, 48]] * 2], np.float32)
    outputs = {"labels": np.array([[2, 7]]), "boxes": boxes, "scores": np.array([[0.9, 0.3]], np.float32)}
    sizes = ("orig_target_sizes", onnx.TensorProto.INT64, ["n", 2])
    detector = load_detector(model(tmp_path, outputs, ("n", 3, 64, 128), [sizes]))
    np.testing.assert_allclose(detector(np.zeros((256, 256, 3), np.uint8)), [[40, 64, 120, 192, 0.9, 2]])
    assert feeds[-1]["orig_target_sizes"].tolist() == [[128, 64]] and detector.class_names[2] == "car"


def test_a_named_layout_must_exist_and_fit(tmp_path):
    path = model(tmp_path, {"output0": table(CELLS, [*CENTRED, 0.7, -0.5]).transpose(0, 2, 1)})
    for name, message in {"yoloxx:": "did you mean 'yolox'", "detr:": "no detr layout", "": "yolo-obb:"}.items():
        with pytest.raises(InputError, match=message):
            load_detector(f"{name}{path}")
    assert load_detector(f"yolo-obb:{path}").with_payloads(PICTURE).extra["obb"][0, 4] == pytest.approx(-0.5)


def either_form(end_to_end, *rows, corners=True):
    """Ultralytics' output for rows of centre, size, score and payload, with or without NMS in the model."""
    if not end_to_end:
        return table(CELLS, *rows).transpose(0, 2, 1)
    return table(30, [*([10, 24, 30, 40] if corners else rows[0][:4]), rows[0][4], 0, *rows[0][5:]])


@pytest.mark.parametrize("end_to_end", [False, True])
class TestPayloads:
    def test_keypoints_are_in_the_pictures_pixels(self, tmp_path, end_to_end):
        output = either_form(end_to_end, [*CENTRED, 0.7, 25, 30, 0.9, 11, 39, 0.2])
        path = model(tmp_path, {"output0": output}, task="pose", kpt_shape="[2, 3]", names="{0: 'fly'}")
        found = load_detector(path, classes="fly").with_payloads(PICTURE)
        np.testing.assert_allclose(found.extra["keypoints"], [[[100, 56, 0.9], [44, 92, 0.2]]], rtol=1e-6)
        np.testing.assert_allclose(load_detector(path)(PICTURE), found.rows)

    def test_oriented_boxes_compete_by_their_own_overlap(self, tmp_path, end_to_end):
        rows = [[20, 32, 20, 4, score, angle] for score, angle in ((0.9, np.pi / 4), (0.8, 0.8), (0.7, -np.pi / 4))]
        output = either_form(end_to_end, *rows, corners=False)
        found = load_detector(model(tmp_path, {"output0": output}, task="obb")).with_payloads(PICTURE)
        expected = [[80, 64, 80, 16, np.pi / 4], [80, 64, 80, 16, -np.pi / 4]][: 2 - end_to_end]
        np.testing.assert_allclose(found.extra["obb"], expected, rtol=1e-6)
        np.testing.assert_allclose(found.rows[0, :4], np.add((80, 64) * 2, np.repeat([-1, 1], 2) * 48 / 2**0.5), 1e-5)

    def test_masks_are_weighted_prototypes_cut_to_the_box(self, tmp_path, end_to_end):
        prototypes = np.ones((1, 2, 16, 16), np.float32)
        prototypes[0, 0, :, 5:] = 0
        outputs = {"output0": either_form(end_to_end, [*CENTRED, 0.7, 4, -2]), "output1": prototypes}
        found = load_detector(model(tmp_path, outputs, task="segment", names="{0: 'a'}")).with_payloads(PICTURE)
        expected = np.zeros((128, 256), bool)
        expected[32:96, 40:80] = True
        assert (rle.decode(found.extra["mask"][0], found.extra["mask_size"][0]) == expected).all()


def test_a_directml_model_is_called_by_one_thread_at_a_time(tmp_path, monkeypatch):
    import onnxruntime

    detector_path, inside, most = model(tmp_path, {"output0": table(30, [10, 24, 30, 40, 0.9, 2])}), [], []
    run = onnxruntime.InferenceSession.run

    def slow_run(*arguments):
        inside.append(1), most.append(len(inside)), time.sleep(0.01), inside.pop()
        return run(*arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: ["DmlExecutionProvider"])
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", slow_run)
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(load_detector(detector_path), [PICTURE] * 8))) == 8
    assert max(most) == 1
