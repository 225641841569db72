"""The behaviour that every preset shares."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.scenes import B, ids_of, make, shifted, walkers
from trackline import Detections, Tracker
from trackline.trackers.presets import PRESETS
from trackline.trackers.sequence import track_detections

pytestmark = pytest.mark.parametrize("preset", PRESETS)


def test_an_object_long_gone_gets_a_new_id(preset):
    tracker = make(preset)
    for empty in ([], np.zeros((0, 5))):
        ids = tracker.update(empty)
        assert (ids.shape, ids.dtype, len(tracker.tracks), tracker.tracks.box.shape) == ((0,), np.int64, 0, (0, 4))
    assert ids_of(tracker, [[B]] * 10)[-1] == [1]
    assert ids_of(tracker, [[]] * 300 + [[B]] * 10)[-1] == [2]


def test_rows_that_are_no_boxes_start_nothing_and_warn_once(preset):
    bad = [[300, 480, 350, 480, 0.9], [90, 90, 50, 50, 0.9], [np.nan, 0, 9, 9, 0.9], [0, 0, np.inf, 9, 0.9]]
    tracker = make(preset)
    with pytest.warns(UserWarning, match="no area") as caught:
        assert ids_of(tracker, [[*bad, B]] * 10)[-1] == [-1, -1, -1, -1, 1]
    assert len(caught) == len(tracker.tracks) == 1


def test_a_box_over_the_border_is_valid(preset):
    ids = ids_of(make(preset), [[shifted([-20, -10, 30, 60, 0.9], 3 * k)] for k in range(30)])
    assert ids[4:] == [[1]] * 26


def test_any_array_like_gives_the_same_ids(preset):
    box = [0, 0, 300, 300]
    forms = [[box], box, *(np.array([box], kind) for kind in ("i2", "f2", "f4", ">f8")), np.repeat([box], 2, 1)[:, ::2]]
    expected = ids_of(make(preset), [np.array([box], float)] * 8)
    assert expected[-1] == [1]
    for form in forms:
        assert ids_of(make(preset), [form] * 8) == expected


def test_trackers_are_independent(preset):
    scenes = [walkers(seed) for seed in (1, 2)]
    solo = [ids_of(make(preset), scene) for scene in scenes]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda scene: ids_of(make(preset), scene), scenes)) == solo
    first, other = make(preset), make(preset)
    for frame, rows in enumerate(scenes[0]):
        other.update(scenes[1][frame])
        other.reset()
        assert first.update(rows).tolist() == solo[0][frame]
    first.reset()
    assert ids_of(first, scenes[1]) == solo[1]


def test_ids_follow_their_rows(preset):
    rows = np.array([[*shifted(B, 200 * k)[:4], score, k] for k, score in enumerate((0.9, 0.3, 0.65))])
    tracker, rng, seen = make(preset), np.random.default_rng(0), []
    for _ in range(12):
        order = rng.permutation(3)
        seen.append(tracker.update(rows[order])[np.argsort(order)].tolist())
    assert seen[-1][0] > 0
    assert all(len(set(column) - {-1}) <= 1 for column in zip(*seen))
    live = tracker.tracks
    assert np.array_equal(live.class_id, order[live.row])
    assert np.allclose(live.box, rows[live.class_id, :4], atol=3)


def test_memory_stays_flat_as_objects_come_and_go(preset):
    tracker, sizes = make(preset), []
    for frame in range(3000):
        tracker.update(
            [shifted(B, 300 * (k % 50), 2 * (frame - 10 * k)) for k in range(frame // 10 - 2, frame // 10 + 1)]
        )
        sizes.append(sum(array.nbytes for _, array in tracker.engine.stored()))
    assert sizes[-1] == sizes[300]
    assert tracker.tracks.id.max() == pytest.approx(300, abs=3)


def test_a_saved_tracker_carries_on_exactly(preset, tmp_path):
    scene, tracker = walkers(3, frames=100), make(preset)
    ids_of(tracker, scene[:50])
    tracker.save(tmp_path / "state")
    copies = [make(Tracker.load(tmp_path / "state")), pickle.loads(pickle.dumps(tracker))]
    expected = ids_of(tracker, scene[50:])
    assert max(map(max, expected)) > 12
    for copy in copies:
        assert ids_of(copy, scene[50:]) == expected


def test_input_and_earlier_results_are_untouched(preset):
    scene, tracker, buffer = walkers(4), make(preset), np.zeros((40, 5))
    results, views = [], []
    for rows in scene:
        buffer[: len(rows)] = rows
        frozen = buffer[: len(rows)]
        frozen.flags.writeable = False
        results.append(tracker.update(frozen))
        views.append((tracker.tracks, tracker.tracks.box.copy()))
        assert np.array_equal(frozen, rows)
    assert [ids.tolist() for ids in results] == ids_of(make(preset), scene)
    assert all(np.array_equal(view.box, box) for view, box in views)


def test_false_alarms_use_up_no_ids(preset):
    alarms = [[B, shifted(B, 300 + 250 * (k % 5), 300 * (k // 5))] for k in range(20)]
    ids = ids_of(make(preset), [[B]] * 10 + alarms + [[B, shifted(B, 0, 600)]] * 10)
    assert ids[-1] == [1, 2]


def test_a_blank_image_means_no_camera_motion(preset):
    pytest.importorskip("cv2")
    tracker = make(preset)
    for shade in (0, 0, 0, 128, 128, 0):
        ids = tracker.update([B], image=np.full((240, 320, 3), shade, np.uint8))
    assert ids.tolist() == [1]
    assert np.allclose(tracker.tracks.box, [B[:4]], atol=2)


def test_a_thousand_objects_are_all_tracked(preset):
    grid = np.array([shifted(B, 150 * (k % 40), 200 * (k // 40)) for k in range(1000)])
    ids = ids_of(make(preset), [grid + np.array([k, 0, k, 0, 0]) for k in range(8)])
    assert sorted(ids[-1]) == list(range(1, 1001))
    assert ids[-1] == ids[-3]


def test_the_first_frames_do_not_depend_on_what_follows(preset):
    scene = walkers(5)
    frame, rows = np.repeat(np.arange(len(scene)) + 1, [len(rows) for rows in scene]), np.vstack(scene)
    online = np.concatenate(ids_of(make(preset), scene))
    for last in (7, 30, len(scene)):
        table = Detections.of(frame[frame <= last], rows[frame <= last, :4], score=rows[frame <= last, 4])
        vectors = np.ones((len(table), 2)) if preset == "deepsort" else None
        tracks, ids = track_detections(table, Tracker(preset), embeddings=vectors), np.full(len(table), -1)
        ids[tracks.row] = tracks.id
        assert np.array_equal(ids, online[: len(table)])


@pytest.mark.parametrize("scale", [2**-11, 2**9])
def test_ids_do_not_depend_on_pixel_scale(preset, scale):
    scene = walkers(6)
    assert ids_of(make(preset), [rows * [*[scale] * 4, 1] for rows in scene]) == ids_of(make(preset), scene)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_points_of_any_scale_are_tracked(preset, scale):
    start, velocity = np.array([[0, 0], [50, 80], [120, 10]]), np.array([[2, 1], [-1, 2], [1, -2]])
    ids = ids_of(make(preset), [(start + k * velocity) * scale for k in range(30)])
    assert ids[8:] == [[1, 2, 3]] * 22


def test_a_state_file_resumes_in_another_process(preset, tmp_path):
    if preset not in ("auto", "sort"):
        pytest.skip("one learned and one classic preset stand for the rest")
    scene, tracker = walkers(7), make(preset)
    ids_of(tracker, scene[:-1])
    tracker.save(tmp_path / "state")
    code = f"import trackline; print(trackline.Tracker.load('state').update({scene[-1].tolist()}).tolist())"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == str(tracker.update(scene[-1]).tolist())
