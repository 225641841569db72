import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline.detect.choose import class_numbers, load_detector
from trackline.detect.neural.models import Model, ModelUnavailableError, find_model
from trackline.errors import InputError

cv2 = pytest.importorskip("cv2")

from trackline.detect.neural.preprocess import IMAGENET, letterbox  # noqa: E402
from trackline.detect.nms import nms  # noqa: E402

CONTENT = b"some weights"
MODEL = Model(file="m.onnx", sha256=hashlib.sha256(CONTENT).hexdigest(), size=12, repository="a/b", revision="abc")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Stands in for the hub: it serves the contents put in the list, in turn, and then fails."""
    served = []

    def download(repository, file, *, revision, force_download):
        assert (repository, file, revision) == ("a/b", "m.onnx", "abc")
        if not served:
            raise ConnectionError("no network")
        (tmp_path / "download").write_bytes(served.pop(0))
        return tmp_path / "download"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setenv("TRACKLINE_MODELS", str(tmp_path))
    return served


def test_a_local_model_is_known_by_its_content_before_its_layout(hub, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"same length.")
    (tmp_path / "renamed.onnx").write_bytes(CONTENT)
    assert find_model("tests", MODEL, recognise=lambda path: True).name == "renamed.onnx"
    (tmp_path / "renamed.onnx").unlink()
    assert find_model("tests", MODEL, recognise=lambda path: True).name == "m.onnx"


def test_a_download_is_checked_and_fetched_once_more(hub):
    hub += [b"same length.", CONTENT]
    assert find_model("tests", MODEL).read_bytes() == CONTENT
    hub += [b"same length."] * 2
    with pytest.raises(ModelUnavailableError, match="SHA-256"):
        find_model("tests", MODEL)


def test_a_missing_model_says_where_to_get_it_and_put_it(hub, tmp_path):
    with pytest.raises(ModelUnavailableError) as error:
        find_model("tests", MODEL)
    assert f"Get https://huggingface.co/a/b/resolve/abc/m.onnx and put it in {tmp_path}" in str(error.value)


def test_objects_finds_the_three_walkers(shared, monkeypatch):
    monkeypatch.setenv("TRACKLINE_MODELS", str(shared / "models"))
    image = cv2.VideoCapture(str(shared / "data/video/pets09/video.avi")).read()[1]
    found = load_detector("objects", classes="person", min_score=0.7)(image)
    centres = sorted(((found[:, :2] + found[:, 2:4]) / 2).tolist())
    np.testing.assert_allclose(centres, [[274, 263], [514, 196], [654, 283]], atol=10)


def test_a_function_is_filtered_by_class_and_score():
    def detector(image):
        return [[0, 0, 5, 5, 0.9, 0], [0, 0, 5, 5, 0.9, 1], [0, 0, 5, 5, 0.2, 1]]

    assert load_detector(detector) is detector
    with pytest.raises(InputError, match="give class numbers"):
        load_detector(detector, classes="bee")
    detector.class_names = ("ant", "bee")
    assert load_detector(detector, classes="bee", min_score=0.5)(None).tolist() == [[0, 0, 5, 5, 0.9, 1]]


def test_classes_go_by_name_or_number():
    assert class_numbers("Traffic_Light, 0", ("person", "traffic light")) == [1, 0]
    with pytest.raises(InputError, match="did you mean 'person'"):
        class_numbers("persons", ("person", "car"))


def test_wrong_detectors_are_named(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(b"\x08\x07\x12")
    (tmp_path / "best.pt").touch()
    with pytest.raises(InputError, match="did you mean 'objects'"):
        load_detector("object")
    for name, message in {"cut.onnx": "not a usable ONNX", "best.pt": "export", "gone.onnx": "not a file"}.items():
        with pytest.raises(InputError, match=message):
            load_detector(tmp_path / name)


def test_suppression_keeps_classes_apart_at_negative_coordinates():
    rows = np.array(
        [[0, 0, 10, 10, 0.5, 0], [1, 0, 11, 10, 0.9, 0], [0, 0, 10, 10, 0.7, 1], [-11, -11, -1, -1, 0.6, 1]]
    )
    assert nms(rows, 0.5)[:, 4].tolist() == [0.9, 0.7, 0.6]
    assert nms(rows, 0.5, by_class=False)[:, 4].tolist() == [0.9, 0.6]


@given(st.integers(1, 300), st.integers(1, 300), st.booleans())
def test_letterbox_reports_where_the_picture_went(width, height, centred):
    padded, scale, shift = letterbox(np.full((height, width, 3), 255, np.uint8), (96, 64), centred=centred)
    rows, columns = np.nonzero(padded[:, :, 0] == 255)
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert padded.shape == (64, 96, 3)
    np.testing.assert_allclose((box - shift) / scale, [0, 0, width, height], rtol=1e-5)


def test_pixels_become_normalised_rgb():
    blue = np.full((1, 1, 3), (255, 0, 0), np.uint8)
    expected = [-0.485 / 0.229, -0.456 / 0.224, (1 - 0.406) / 0.225]
    np.testing.assert_allclose(IMAGENET.batch([blue]).ravel(), expected, rtol=1e-5)
