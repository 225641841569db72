from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackline
from benchmarks.rnn import lstm_choices, optimal_share
from trackline.core.scene import OFFER
from trackline.io.archive import SHIPPED, save_weights
from trackline.io.tables.dataset import find_sequences
from trackline.metrics.scores import Scores
from trackline.trackers.presets.rnn import Rnn
from trackline.trackers.sequence import track_detections

B = [100, 100, 140, 180, 0.9]
FIXTURES = Path(__file__).parents[1] / "fixtures"


def choose(gains):
    """The LSTM's (row, column) choices, for a matrix of gains in which 0 is no candidate."""
    gains = np.array(gains, float)
    offers = np.zeros(np.count_nonzero(gains), OFFER)
    offers["row"], offers["column"] = np.nonzero(gains)
    offers["limit"] = gains[gains != 0]
    decided = lstm_choices(offers, Rnn())
    return decided[decided["cost"] < decided["limit"]][["row", "column"]].tolist()


def test_the_lstm_gives_up_a_tracks_nearest_detection_when_that_is_best_for_all():
    assert choose([[12, 10], [11, 0]]) == [(0, 1), (1, 0)]
    assert choose([[12, 2], [4, 0]]) == [(0, 0)]
    assert choose([[5], [12]]) == [(1, 0)]


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 1000))
def test_the_lstm_uses_no_track_or_detection_twice(rows, columns, seed):
    chosen = choose(np.maximum(np.random.default_rng(seed).uniform(-10, 15, (rows, columns)), 0))
    assert len({row for row, _ in chosen}) == len({column for _, column in chosen}) == len(chosen)


def test_the_lstm_is_optimal_for_95_percent_of_unseen_tracks():
    (_, overall), (contested, among_contested) = optimal_share(scenes=15)
    assert contested > 2000 and overall > 0.95 and among_contested > 0.95


def test_a_pile_wider_than_the_window_loses_no_detection():
    tracker, pile = trackline.Tracker("rnn"), np.array(B) + 0.2 * np.arange(40)[:, None] * [1, 0, 1, 0, 0]
    for _ in range(10):
        ids = tracker.update(pile)
    assert sorted(ids) == list(range(1, 41)) and len(tracker.tracks) == 40


def test_existence_rises_at_birth_survives_a_miss_and_falls_after_a_departure():
    tracker, existence = trackline.Tracker("rnn", retention=10), []
    for frame in range(150):
        tracker.update([B] if frame < 20 and frame != 10 else [])
        existence += tracker.tracks.belief.tolist()
    assert existence[0] < existence[1] < existence[9] and existence[9] > 0.95
    assert existence[10] > 0.8
    assert existence[20] > existence[30] > existence[45] and existence[45] < 0.5
    assert len(existence) < 150


def test_a_steady_object_is_reported_however_low_it_scores():
    tracker = trackline.Tracker("rnn")
    assert [tracker.update([[*B[:4], 0.5]])[0] for _ in range(20)][-1] == 1


def test_the_result_does_not_depend_on_position_or_scale():
    rng = np.random.default_rng(0)
    path = np.array(B[:4]) + np.arange(30)[:, None] * [4, 1, 4, 1] + rng.normal(0, 2, (30, 4))
    near, far = trackline.Tracker("rnn"), trackline.Tracker("rnn")
    for box in path:
        assert near.update([box]) == far.update([box * 1e-3 + 50])
    assert (far.tracks.box - 50) * 1e3 == pytest.approx(near.tracks.box, abs=1e-3)
    assert near.tracks.velocity[0] == pytest.approx([120, 30], abs=25)


def test_it_beats_sort_on_mot15(shared):
    sequences = find_sequences(shared / "data/boxes/mot15")
    found = {sequence: trackline.read_detections(sequence.detections("frcnn")) for sequence in sequences}
    sort, rnn = (
        Scores.combine({s.name: trackline.evaluate(s.truth, track_detections(d, tracker)) for s, d in found.items()})
        for tracker in (trackline.Tracker("sort"), trackline.Tracker("rnn"))
    )
    assert rnn["MOTA"] >= sort["MOTA"] and rnn["IDF1"] >= sort["IDF1"] + 2


def test_the_shipped_weights_are_small():
    assert (SHIPPED / "rnn.npz").stat().st_size < 2_000_000


@pytest.mark.parametrize("change", [{"hidden": 64}, {"slots": 0}, {"lstm_layers": "2"}])
def test_weights_that_belie_their_header_are_refused(tmp_path, change):
    header, layers = Rnn().load()
    save_weights(tmp_path / "own.npz", "rnn", layers, **header | change)
    with pytest.raises(trackline.InputError, match=r"own\.npz is damaged"):
        trackline.Tracker("rnn", weights=tmp_path / "own.npz")


def test_weights_of_format_1_still_track():
    own, shipped = trackline.Tracker("rnn", weights=FIXTURES / "rnn-format-1.npz"), trackline.Tracker("rnn")
    for _ in range(20):
        ids, _ = own.update([B]), shipped.update([B])
    assert ids.tolist() == [1] and own.tracks.belief != shipped.tracks.belief
