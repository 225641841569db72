"""Hub models, from the hub's cache. Fetch them once with ``hf download NAME --include '*.json' '*.safetensors'``."""

import numpy as np
import pytest

from trackline.appearance.choose import load_embedder
from trackline.detect.choose import load_detector
from trackline.errors import InputError

WALKERS = np.array([[258, 219, 291, 308], [499, 158, 530, 233], [633, 242, 675, 323]])


def cached(name):
    path = pytest.importorskip("huggingface_hub").try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(path, str):
        pytest.skip(f"{name} has not been downloaded")
    pytest.importorskip("transformers")
    return f"hf:{path.removesuffix('model.safetensors')}"


@pytest.fixture
def image(shared):
    return pytest.importorskip("cv2").VideoCapture(str(shared / "data/video/pets09/video.avi")).read()[1]


def test_detr_finds_the_three_walkers(image):
    found = load_detector(cached("facebook/detr-resnet-50"), classes="person", min_score=0.9)(image[140:340])
    np.testing.assert_allclose(sorted((found[:, :4] + (0, 140, 0, 140)).tolist()), WALKERS, atol=14)


def test_dinov2_tells_the_walkers_apart(image):
    embed = load_embedder(cached("facebook/dinov2-small"))
    assert (embed(image, WALKERS) @ embed(image, WALKERS + 2).T).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(InputError, match=r"cannot load hf:.* as AutoModelForObjectDetection"):
        load_detector(cached("facebook/dinov2-small"))
