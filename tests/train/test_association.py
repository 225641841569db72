import numpy as np
import pytest

from trackline import Tracker
from trackline.metrics.truth import Truth
from trackline.trackers.sequence import track_detections
from trackline.train.association.clips import simulated_clip

torch = pytest.importorskip("torch")


def test_belief_propagation_is_exact_on_a_tree():
    from trackline.train.association.fitting import pair_loss

    # Track 0 may take detection 0 or 1, and track 1 only detection 1. The assignments' odds: 1, 2, 3, 4 and 2 x 4.
    outputs = torch.tensor([[2.0], [3], [4]]).log()
    targets = torch.tensor([[1.0, 1, 0, 0], [1, 0, -1, 0], [1, 0, 0, -1]])
    assert (-pair_loss(outputs, targets)).exp().tolist() == pytest.approx([10 / 18, 3 / 18, 12 / 18])


def test_the_command_fits_weights_that_beat_sort_on_unseen_scenes(cli, tmp_path):
    out = tmp_path / "weights.npz"
    assert cli("train", "association", "-o", out, "--clips", 40, "--steps", 700).status == 0
    clips = [simulated_clip(np.random.default_rng([9, seed])) for seed in range(6)]
    fitted, plain = (
        np.mean([Truth(clip.truth).score(track_detections(clip.detections, tracker))["HOTA"] for clip in clips])
        for tracker in (Tracker(weights=out), Tracker("sort"))
    )
    assert fitted > plain + 5


def test_a_folder_without_labels_is_named(cli, tmp_path):
    outcome = cli("train", "association", tmp_path, "-o", tmp_path / "weights.npz")
    assert (outcome.status, "no labelled sequence" in outcome.err) == (2, True)
