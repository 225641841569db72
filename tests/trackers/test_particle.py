import numpy as np
import pytest

import trackline
from benchmarks.particle import darting, gap_to_kalman
from trackline.trackers.sequence import track_detections


def boxes_of(detections, **settings):
    return track_detections(detections, trackline.Tracker("gnn-particle", **settings)).box


def test_the_mean_converges_to_the_kalman_filters_on_linear_gaussian_motion():
    (coarse, _), (fine, kalman_error) = (gap_to_kalman(particles, count=10, length=40) for particles in (512, 16384))
    assert fine < 0.1 * kalman_error
    assert fine < coarse / 3


def test_it_keeps_identities_through_turns_that_lose_the_kalman_filter():
    truth, detections = darting(0, turns=0.03, count=8, length=200)
    kalman, particle = (
        trackline.evaluate(truth, track_detections(detections, trackline.Tracker(preset)))["IDF1"]
        for preset in ("gnn", "gnn-particle")
    )
    assert kalman < 60 and particle > 90


def test_the_seed_alone_decides_the_result():
    detections = darting(0, turns=0.03, count=3, length=20)[1]
    assert np.array_equal(boxes_of(detections, seed=5), boxes_of(detections, seed=5))
    assert not np.array_equal(boxes_of(detections, seed=5), boxes_of(detections, seed=6))


def test_a_saved_tracker_draws_the_same_numbers(tmp_path):
    first = trackline.Tracker("gnn-particle", seed=3)
    for frame in range(10):
        first.update([[3.0 * frame, 0, 3.0 * frame + 20, 20]])
    first.save(tmp_path / "saved.npz")
    second = trackline.Tracker.load(tmp_path / "saved.npz")
    for tracker in (first, second):
        tracker.update([[30.0, 0, 50, 20], [200, 0, 220, 20]])
        tracker.update([])
    assert np.array_equal(first.tracks.box, second.tracks.box)


def test_a_point_that_turns_back_keeps_its_id():
    tracker = trackline.Tracker("gnn-particle")
    ids = [tracker.update([[100 - 5.0 * abs(frame - 20), 0], [500, 2.0 * frame]]).tolist() for frame in range(40)]
    assert ids[5:] == [ids[5]] * 35 and sorted(ids[5]) == [1, 2]


def test_the_cloud_turns_with_the_camera():
    tracker = trackline.Tracker("gnn-particle", fps=1, retention=5, turns=0)
    for frame in range(20):
        tracker.update([[5.0 * frame, 0, 5.0 * frame + 20, 20]])
    tracker.update([], camera_motion=[[0, -1, 0], [1, 0, 0]])
    tracker.update([])
    assert tracker.tracks.velocity[0] == pytest.approx([0, 5], abs=0.7)
