import numpy as np
import pytest

from trackline import Tracks, refine

pytest.importorskip("torch", reason="needs the train extra")


def test_the_command_fits_weights_that_join_a_broken_track(cli, tmp_path):
    out = tmp_path / "weights.npz"
    assert cli("train", "refinement", "-o", out, "--clips", 8, "--steps", 120).status == 0
    frames = np.r_[1:41, 43:81]
    box = np.add([100, 100, 140, 200], np.outer(frames, [2, 0, 2, 0])) + np.random.default_rng(0).normal(size=(78, 4))
    assert set(refine(Tracks.of(frames, box, id=1 + (frames > 41)), weights=out).id) == {1}
