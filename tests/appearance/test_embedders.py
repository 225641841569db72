from types import SimpleNamespace

import numpy as np
import pytest

from trackline.appearance.choose import SelectiveEmbedder, load_embedder, read_embeddings
from trackline.errors import InputError

RED, BLUE, GREEN, GREY = (30, 30, 200), (200, 60, 30), (40, 160, 40), (128, 128, 128)
BOX = [[40, 20, 80, 100]]


def figure(top, bottom, ground=GREY, scale=1):
    image = np.full((120, 120, 3), ground, np.uint8)
    image[20:60, 48:72], image[60:100, 48:72] = top, bottom
    return image.repeat(scale, 0).repeat(scale, 1)


def test_colours_know_a_figure_on_another_ground_and_at_another_size():
    embed = load_embedder("colour")
    (own,) = embed(figure(RED, BLUE), BOX)
    assert own @ own == pytest.approx(1)
    assert own @ embed(figure(RED, BLUE, GREEN), BOX)[0] > 0.9
    assert own @ embed(figure(RED, BLUE, scale=5), 5 * np.array(BOX))[0] == pytest.approx(1)
    assert own @ embed(figure(BLUE, RED), BOX)[0] < 0.5


def test_boxes_without_pixels_have_no_embedding():
    boxes = [[200, 0, 300, 50], [9, 9, 9, 20], [np.nan, 0, 5, 5], [0, 0, np.inf, 5], [-20, -10, 30, 60]]
    vectors = load_embedder("colour")(figure(RED, BLUE)[:, :, 2], boxes)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [0, 0, 0, 0, 1], atol=1e-5)
    assert load_embedder("colour")(figure(RED, BLUE), []).shape == (0, 216)


@pytest.mark.parametrize("batch", ["any", 1, 4])
def test_an_onnx_model_gets_normalised_rgb_in_batches(tmp_path, batch):
    onnx = pytest.importorskip("onnx", reason="builds the test model")
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    ends = [
        [helper.make_tensor_value_info(name, real, [batch, 3, *size])] for name, size in (("x", (8, 4)), ("y", (1, 1)))
    ]
    graph = helper.make_graph([helper.make_node("GlobalAveragePool", ["x"], ["y"])], "mean", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), tmp_path / "m.onnx")
    vectors = load_embedder(tmp_path / "m.onnx")(figure(RED, BLUE), [[50, 22, 70, 58]] * 34 + [[500, 0, 600, 9]])
    red = (np.array(RED[::-1]) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(vectors, [red / np.linalg.norm(red)] * 34 + [[0, 0, 0]], atol=1e-5)


def test_only_contested_or_stale_detections_are_embedded():
    embed = SelectiveEmbedder(lambda image, boxes: np.ones((len(boxes), 2)))
    scene = np.array([[0, 0, 20, 40], [100, 0, 120, 40], [115, 0, 135, 40]])
    embedded = np.array([embed(None, scene + step).any(axis=1) for step in range(6)])
    assert embedded.T.tolist() == [[1, 0, 0, 0, 1, 0], [1] * 6, [1] * 6]
    assert embed(None, []).shape == (0, 2)


def test_an_embeddings_file_must_fit_the_detections(tmp_path):
    path = tmp_path / "embeddings.npy"
    np.save(path, np.eye(3, dtype=np.float16))
    assert read_embeddings(path, 3).tolist() == np.eye(3).tolist()
    with pytest.raises(InputError, match="3 embeddings for 4 detections"):
        read_embeddings(path, 4)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match=r"not a whole \.npy"):
        read_embeddings(path, 3)
    for wrong, message in ((np.zeros(3), r"shape \(3,\)"), (np.array([[{}]] * 3), "file of numbers")):
        np.save(path, wrong)
        with pytest.raises(InputError, match=message):
            read_embeddings(path, 3)


def test_an_unknown_appearance_lists_the_choices():
    with pytest.raises(InputError, match="did you mean 'colour'"):
        load_embedder("colours")


@pytest.mark.parametrize(("name", "scale"), [("", 255), ("", 1), ("rgb-255:", 255)])
def test_a_model_that_normalises_by_itself_gets_plain_pixels(tmp_path, name, scale):
    onnx = pytest.importorskip("onnx", reason="builds the test model")
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    mean = np.array([0.485 * scale, 0.456 * scale, 0.406 * scale], np.float32) + bool(name)
    nodes = [helper.make_node("Sub", ["x", "mean"], ["z"]), helper.make_node("GlobalAveragePool", ["z"], ["y"])]
    ends = [[helper.make_tensor_value_info(end, real, [1, 3, *size])] for end, size in (("x", (8, 4)), ("y", (1, 1)))]
    graph = helper.make_graph(nodes, "reid", *ends, [onnx.numpy_helper.from_array(mean.reshape(1, 3, 1, 1), "mean")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), tmp_path / "m.onnx")
    red = np.array(RED[::-1]) * scale / 255 - mean
    found = load_embedder(f"{name}{tmp_path}/m.onnx")(figure(RED, BLUE), [[50, 22, 70, 58]])
    np.testing.assert_allclose(found, [red / np.linalg.norm(red)], atol=1e-5)


@pytest.mark.parametrize(("parameter", "expected"), [("cls_token", [1, 0]), ("weight", [0.6, 0.8])])
def test_a_transformer_without_a_class_token_gives_the_mean_of_its_tokens(monkeypatch, parameter, expected):
    torch = pytest.importorskip("torch")

    class Encoder(torch.nn.Module):
        main_input_name, device, dtype, config = "pixel_values", "cpu", torch.float32, SimpleNamespace(model_type="any")

        def forward(self, pixel_values):
            return SimpleNamespace(last_hidden_state=torch.tensor([[[3.0, 0], [0, 4]]]))

    encoder, processor = Encoder(), SimpleNamespace(image_mean=0.5, image_std=0.5)
    encoder.register_parameter(parameter, torch.nn.Parameter(torch.zeros(1)))
    monkeypatch.setattr("trackline.appearance.neural.load_pretrained", lambda *_: (processor, encoder))
    np.testing.assert_allclose(load_embedder(f"hf:test/{parameter}")(figure(RED, BLUE), BOX), [expected], atol=1e-6)
