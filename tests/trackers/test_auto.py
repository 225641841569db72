"""What the default tracker gets right with no settings."""

from pathlib import Path

import numpy as np
import pytest

from tests.scenes import B, ids_of, shifted, walkers
from trackline import Tracker

CAR, TRUCK, PERSON = 2, 7, 0


def test_a_flickering_class_keeps_one_id_and_the_majority_wins():
    tracker = Tracker()
    for label in (CAR, CAR, TRUCK, CAR, TRUCK):
        assert tracker.update([[*B, label]]).tolist() == [1]
        assert tracker.tracks.class_id.tolist() == [CAR]


def test_separate_classes_never_share_an_id():
    assert ids_of(Tracker(separate_classes=True), [[[*B, CAR]]] * 5 + [[[*B, PERSON]]] * 3)[-2:] == [[2], [2]]


def test_dropped_frames_are_bridged_by_their_times():
    tracker = Tracker()
    assert [tracker.update([shifted(B, 300 * time)], time=time)[0] for time in (0, 0.033, 0.067, 0.4)] == [1] * 4


@pytest.mark.parametrize("fps", [None, 24, 29.97])
def test_steady_times_rounded_to_milliseconds_change_nothing(fps):
    scene, tracker = walkers(0), Tracker(fps=fps)
    timed = [tracker.update(rows, time=round(k / (fps or 30), 3)).tolist() for k, rows in enumerate(scene)]
    assert timed == ids_of(Tracker(fps=fps), scene)


@pytest.mark.parametrize("step", [(25, 0), (0, -25), (15, 20)])
@pytest.mark.parametrize("wait", [0, 20])
def test_a_ball_that_never_overlaps_itself_keeps_one_id(step, wait):
    flight = [[shifted([0, 0, 8, 8, 0.9], k * step[0], k * step[1])] for k in range(30)]
    ids = ids_of(Tracker(), [[]] * wait + flight)[wait:]
    assert ids[1:] == [[1]] * 29


@pytest.mark.parametrize("speed", [1, 2])
def test_a_walker_hidden_behind_someone_keeps_the_id(speed):
    standing = [300, 100, 360, 260, 0.9]
    walker = [shifted([305, 105, 355, 245, 0.9], speed * (k - 70)) for k in range(140)]
    ids = ids_of(Tracker(retention_frames=90), [[standing, *[walker[k]] * (not 40 <= k < 100)] for k in range(140)])
    assert ids[100:] == [[1, 2]] * 40


@pytest.mark.parametrize("fps", [10, 60])
@pytest.mark.parametrize("seen", [2, 20])
@pytest.mark.parametrize(("misses", "expected"), [(30, 1), (31, 2)])
def test_retention_is_exact(fps, seen, misses, expected):
    frames = [[]] * 3 + [[B]] * seen + [[]] * misses + [[B]] * 2
    assert ids_of(Tracker(fps=fps, retention_frames=30), frames)[-1] == [expected]


def test_confirmation_takes_one_frame_or_none():
    assert ids_of(Tracker(), [[B]]) == [[1]]
    assert ids_of(Tracker(), [[]] * 49 + [[B]] * 2)[-2:] == [[-1], [1]]
    assert ids_of(Tracker(confirm_frames=0), [[]] * 49 + [[B]])[-1] == [1]
    assert ids_of(Tracker(confirm_frames=3), [[]] * 49 + [[B]] * 4)[-4:] == [[-1], [-1], [-1], [1]]


@pytest.mark.parametrize("others", [0, 300])
def test_a_double_detection_is_one_track(others):
    crowd = [[*shifted(B, 200 * k, 500), CAR] for k in range(others)]
    tracker = Tracker()
    for ids in ids_of(tracker, [[[*B, CAR], *crowd, [*shifted(B, 1), TRUCK]]] * 20):
        assert sorted([ids[0], ids[-1]]) == [-1, 1] or (min(ids[0], ids[-1]), len(set(ids))) == (-1, others + 2)
    assert len(tracker.tracks) == others + 1


@pytest.mark.parametrize("score", [[], [90], [0.25]])
def test_scores_on_any_scale_give_tracks(score):
    assert ids_of(Tracker(), [[shifted([*B[:4], *score], k)] for k in range(20)])[10:] == [[1]] * 10


def test_a_weak_spell_keeps_the_id_and_weak_clutter_starts_nothing():
    weak, clutter, tracker = [*B[:4], 0.15], [500, 400, 540, 480, 0.15], Tracker()
    ids = ids_of(tracker, [[B, clutter]] * 10 + [[weak, clutter]] * 5 + [[B, clutter]])
    assert ids == [[1, -1]] * 16
    assert len(tracker.tracks) == 1


def test_a_missed_object_is_predicted_and_reported_on_return():
    tracker = Tracker()
    ids_of(tracker, [[shifted(B, 3 * k)] for k in range(10)] + [[]])
    live = tracker.tracks
    assert (live.id.tolist(), live.status.tolist(), live.predicted.tolist()) == ([1], ["lost"], [True])
    assert np.allclose(live.box, [shifted(B, 30)[:4]], atol=1)
    assert np.allclose(live.velocity, [[90, 0]], atol=10)
    assert tracker.update([shifted(B, 33)]).tolist() == [1]


@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize("speed", [5, 10, 20])
def test_a_car_that_enters_where_another_left_is_new(clipped, speed):
    lefts = range(300, 630, speed) if clipped else range(300, 541, speed)
    leaving = [[[left, 200, min(left + 100, 640), 260, 0.9]] for left in lefts]
    ids = ids_of(Tracker(), leaving + [[]] * 10 + leaving[::-1])
    assert ids[: len(leaving)] == [[1]] * len(leaving)
    assert {row[0] for row in ids[-len(leaving) :]} - {-1} == {2}


@pytest.mark.parametrize("growth", [3, 5, 15])
def test_an_object_that_enters_from_below_keeps_its_width(growth):
    tracker = Tracker()
    for height in range(5, 81, growth):
        assert tracker.update([[200, 480 - height, 300, 480, 0.9]]).tolist() == [1]
        assert tracker.tracks.box[0, 2] - tracker.tracks.box[0, 0] == pytest.approx(100, abs=2)


def test_boxes_without_scores_are_all_reported_however_noisy():
    rng = np.random.default_rng(0)
    frames = [np.array([B[:4], shifted(B, 300)[:4]]) + rng.normal(0, 4, (2, 4)) for _ in range(100)]
    assert ids_of(Tracker(), frames) == [[1, 2]] * 100


def test_weights_of_format_1_track_as_well_as_they_did():
    """The old networks get zeros for the inputs that they never had, and make no links."""
    tracker = Tracker(weights=Path(__file__).parents[1] / "fixtures" / "association-format-1.npz")
    crossing = [[shifted(B, 4 * k), shifted(B, 240 - 4 * k, 10)] for k in range(60)]
    assert ids_of(tracker, crossing) == [[1, 2]] * 60
    scorer, old = tracker.engine.matcher.pair_scorer, np.load(tracker.settings.weights)["pair0"]
    assert not scorer.first[60:-1].any()
    assert np.array_equal(scorer.first[:60], old[[*range(59), 62]])
    assert np.array_equal(scorer.context[[0, 1, 2, 3, -1]], old[[59, 60, 61, 63, 64]])


def test_open_names_the_default_weights():
    assert ids_of(Tracker(weights="open"), walkers(1)) == ids_of(Tracker(), walkers(1))
