import numpy as np
import pytest

import trackline
from benchmarks.rnn import Twin
from trackline.tables import Tracks
from trackline.train.rnn.simulate import GENERAL, measure_motion, simulate

SMALL = {"steps": 8, "batch": 16, "frames": 8}


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="training needs the train extra")


def largest_gap(weights):
    """Between the compiled networks and PyTorch's, on a jostling crowd with misses."""
    rng, twin = np.random.default_rng(0), Twin(fps=15, capacity=500, weights=weights)
    corners, velocity = rng.uniform(0, 150, (12, 2)), rng.normal(0, 3, (12, 2))
    for frame in range(30):
        boxes = np.tile(corners + frame * velocity, 2) + [0, 0, 40, 80] + rng.normal(0, 2, (12, 4))
        twin.update(np.column_stack([boxes, rng.uniform(0.5, 1, 12)])[rng.random(12) < 0.85])
    assert min(twin.gaps.values()) > 0
    return max(twin.gaps.values())


def test_statistics_are_in_box_sizes_per_second(tmp_path):
    frame, ids = np.tile(np.arange(1, 61), 2), np.repeat([1, 2], 60)
    left = 2.0 * frame * ids
    boxes = np.column_stack([left, 0 * left, left + 20 * ids, 50 * ids])
    trackline.write_tracks(Tracks.of(frame, boxes, id=ids), tmp_path / "gt.txt")
    statistics = measure_motion(tmp_path / "gt.txt")
    assert np.exp(statistics.mean) == pytest.approx([3, 0, 0, 0, 0, 0, 0, 0], abs=0.01)
    assert statistics.rates.tolist() == [30]


def test_the_simulation_has_noise_misses_departures_and_clutter():
    batch = simulate(GENERAL, np.random.default_rng(0), 40, 500)
    real = batch.exists[0]
    assert batch.detected[0].all() and 0.5 < real.mean() < 0.7
    assert 0.6 < batch.detected[batch.exists].mean() < 0.9
    assert 0.2 < batch.exists[-1, real].mean() < 0.8 and not batch.detected[:, real][~batch.exists[:, real]].any()
    assert batch.confidence[0, real].mean() > batch.confidence[0, ~real].mean() + 0.2
    assert 0.01 < np.median(np.abs(batch.measured - batch.truth)) < 0.1


def test_the_shipped_networks_agree_with_pytorch(torch):
    assert largest_gap(None) < 1e-4


@pytest.mark.filterwarnings("ignore:no track has been confirmed")
def test_the_command_trains_networks_of_any_size_and_draws_the_loss(torch, cli, tmp_path):
    sizes = {"hidden": 20, "existence-hidden": 5, "lstm-hidden": 7, "lstm-layers": 3, "slots": 17}
    options = [f"--{name}={value}" for name, value in (SMALL | sizes).items()]
    assert cli("train", "rnn", "-o", tmp_path / "own.npz", *options).status == 0
    assert (tmp_path / "own.loss.png").read_bytes().startswith(b"\x89PNG")
    assert largest_gap(tmp_path / "own.npz") < 1e-4


def test_training_is_seeded_and_lowers_the_loss(torch, tmp_path):
    from trackline.train.rnn.fit import train_rnn

    first, again, other = (train_rnn(tmp_path / "own.npz", seed=seed, lstm_layers=1, **SMALL) for seed in (1, 1, 2))
    assert first == again != other
    assert list(first) == ["prediction", "update", "existence", "smoothness", "association"]
    assert first["association"][-1] < first["association"][0] and first["existence"][-1] < first["existence"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--steps=0"], "steps must be"), (["--device=abacus"], "no device 'abacus'"), (["."], "annotated trajectories")],
)
def test_bad_input_is_refused_before_training(torch, cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    outcome = cli("train", "rnn", "-o", "own.npz", *arguments)
    assert outcome.status == 2 and cause in outcome.err
    assert not list(tmp_path.iterdir())
