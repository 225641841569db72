"""The real network, trained for a few steps."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from trackline import InputError
from trackline.train.reid.crops import Crops, rank
from trackline.train.settings import Loss, Recipe

torch = pytest.importorskip("torch", reason="needs the train extra")
pytest.importorskip("onnxscript", reason="needs the train extra")
cv2 = pytest.importorskip("cv2")

from trackline.appearance.choose import load_embedder  # noqa: E402
from trackline.train.reid.trainer import Trainer, load_checkpoint  # noqa: E402

CPU = torch.device("cpu")


@pytest.mark.parametrize("loss", get_args(Loss))
def test_each_loss_teaches_the_network_to_ignore_the_ground(loss):
    """Two figures, each on the same six grounds. benchmarks/reid.py ranks unseen people, which takes longer."""
    grounds = np.random.default_rng(0).integers(0, 256, (6, 1, 1, 3), np.uint8)
    images, identity = np.tile(grounds, (2, 128, 64, 1)), np.arange(2).repeat(6)
    images[:6, 32:96, 20:44], images[6:, 32:96, 20:44] = (0, 0, 255), (255, 0, 0)
    crops = Crops(images, identity, np.arange(12), np.zeros((12, 2), np.int64))
    trainer = Trainer(crops, Recipe(loss=loss), CPU)

    def mean_ap():
        trainer.recalibrate_batch_norm()
        features = trainer.embed(crops)
        return rank(crops, features, crops, features).mean_ap

    before = mean_ap()
    for step in range(8):
        trainer.step(step, 8)
    assert mean_ap() > before + 10
    assert sum(part.numel() for part in trainer.network.parameters()) == pytest.approx(2.8e6, rel=0.01)


def test_the_command_resumes_exactly_and_exports_what_it_trained(tmp_path, cli, monkeypatch):
    images, out = np.random.default_rng(0).integers(0, 256, (4, 128, 64, 3), np.uint8), tmp_path / "model.onnx"
    crops = Crops(images, np.array([0, 0, 1, 1]), np.arange(4), np.zeros((4, 2), np.int64))
    for number, (image, identity) in enumerate(zip(crops.images, crops.identity)):
        (tmp_path / f"data/{identity}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / f"data/{identity}/{number}.png"), image)
    command = ("train", "reid", tmp_path / "data", "-o", out, "--pictures", 2, "--held-out", 0)
    with monkeypatch.context() as patch:
        patch.setattr("trackline.train.reid.fit.export", lambda network, path: None)  # as if it was cut short
        assert cli(*command, "--steps", 1).status == 0
    assert "pass --resume" in cli(*command).err
    assert "made with loss cosine-softmax, not magnet" in cli(*command, "--resume", "--loss", "magnet").err
    assert "Resuming after step 1" in cli(*command, "--resume", "--steps", 2).err

    unbroken = Trainer(crops, Recipe(pictures=2), CPU)
    for step in range(2):
        unbroken.step(step, 2)
    unbroken.recalibrate_batch_norm()
    boxes = [[0, 128 * row, 64, 128 * (row + 1)] for row in range(len(crops))]
    np.testing.assert_allclose(load_embedder(out)(np.vstack(crops.images), boxes), unbroken.embed(crops), atol=1e-4)

    script = (
        "import sys, numpy; sys.modules['torch'] = None; from trackline.appearance.choose import load_embedder;"
        "print(load_embedder(sys.argv[1])(numpy.zeros((9, 9, 3), 'u1'), [[0, 0, 5, 9]]).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, out], text=True).strip() == "(1, 128)"


def test_a_checkpoint_of_format_1_loads_and_a_damaged_one_says_so(tmp_path):
    model, fixture = torch.nn.Linear(2, 1), Path(__file__).with_name("checkpoint-1.npz")
    optimiser = torch.optim.Adam(model.parameters())
    assert load_checkpoint(fixture, model, optimiser, {"loss": "magnet"})["step"] == 1
    assert model.weight.tolist() == [[1, 2]]
    assert optimiser.state[model.weight]["exp_avg"][0].tolist() == pytest.approx([0.1, 0.1])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(fixture, torch.nn.Linear(3, 1), optimiser, {})
    (tmp_path / "cut.npz").write_bytes(fixture.read_bytes()[:300])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path / "cut.npz", model, optimiser, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--loss", "tripple"), "did you mean 'triplet'"),
        (("--pictures", 1), "pictures must be"),
        (("--device", "abacus"), "has no device"),
        (("--steps", 0), "steps must be"),
        ((), "has no pictures"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, cli, options, message):
    outcome = cli("train", "reid", tmp_path, "-o", tmp_path / "model.onnx", *options)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert message in outcome.err
