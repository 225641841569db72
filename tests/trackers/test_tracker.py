"""`Tracker`'s contract: inputs, settings, errors and saved state."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.scenes import B, ids_of, shifted, walkers
from trackline import Detections, InputError, Tracker
from trackline.trackers.sequence import track_detections

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_importing_and_tracking_load_no_heavy_library():
    code = "import sys, trackline; trackline.Tracker().update([[0, 0, 9, 9]]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cv2", "av", "onnxruntime", "torch", "polars"} & set(loaded)


@pytest.mark.parametrize(("box_format", "row"), [("xywh", [100, 100, 40, 80]), ("cxcywh", [120, 140, 40, 80])])
def test_other_box_layouts(box_format, row):
    tracker = Tracker("bytetrack", box_format=box_format)
    assert ids_of(tracker, [[row], np.array([row], float)]) == [[1], [1]]
    assert np.allclose(tracker.tracks.box, [B[:4]])


def test_widths_taken_for_corners_name_box_format():
    with pytest.warns(UserWarning, match="box_format='xywh'"):
        Tracker("bytetrack").update([[100, 100, 40, 80]])


def test_scores_and_classes_may_come_apart_or_in_a_detectors_result():
    box = np.array([B[:4], shifted(B, 200)[:4]])
    calls = [
        (box, {"scores": [0.9, 0.2], "classes": [3, 4]}),
        (SimpleNamespace(xyxy=box, confidence=np.array([0.9, 0.2]), class_id=np.array([3, 4])), {}),
        ([SimpleNamespace(boxes=SimpleNamespace(xyxy=box, conf=[0.9, 0.2], cls=[3.0, 4.0]))], {}),
    ]
    for detections, options in calls:
        tracker = Tracker("bytetrack")
        assert tracker.update(detections, **options).tolist() == [1, -1]
        assert (tracker.tracks.class_id.tolist(), tracker.tracks.score.tolist()) == ([3], [0.9])


def test_a_tensor_with_a_gradient_works():
    torch = pytest.importorskip("torch")
    assert Tracker("sort").update(torch.tensor([B], dtype=torch.bfloat16, requires_grad=True)).tolist() == [1]


def test_scores_that_are_always_too_low_name_the_setting():
    with pytest.warns(UserWarning, match=r"up to 0\.25, under start_score=0\.7"):
        ids_of(Tracker("bytetrack"), [[[*B[:4], 0.25]]] * 10)
    assert ids_of(Tracker("bytetrack", start_score=0.2), [[[*B[:4], 0.25]]] * 10) == [[1]] * 10


BAD_CALLS = [
    ({"detections": np.zeros((2, 3))}, r"shape \(2, 3\)"),
    ({"detections": np.zeros((1, 2, 4))}, "shape"),
    ({"detections": [[1, 2, 3, 4], [1, 2]]}, "array of numbers"),
    ({"detections": "boxes"}, "array of numbers"),
    ({"detections": None}, "empty list"),
    ({"detections": [[1, 2]]}, "boxes, and now points"),
    ({"detections": np.ones((200_001, 4))}, "limit of 200,000"),
    ({"scores": [1, 1]}, "scores has 2 values for 1"),
    ({"time": 0.1}, "time went back"),
    ({"time": np.nan}, "number of seconds"),
    ({"camera_motion": np.eye(3)}, "2 x 3"),
    ({"camera_motion": np.zeros((2, 3))}, "collapses"),
    ({"embeddings": np.ones((3, 8))}, "one row of values for each"),
    ({"image": np.zeros((9, 9), float)}, "uint8"),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS)
def test_bad_input_is_named_and_leaves_the_tracker_as_it_was(call, message):
    scene, tracker, twin = walkers(0), Tracker("botsort"), Tracker("botsort")
    for frame, rows in enumerate(scene):
        if frame == 30:
            with pytest.raises(InputError, match=message):
                tracker.update(**{"detections": [B], "time": 5.0} | call)
        assert np.array_equal(tracker.update(rows, time=frame / 30), twin.update(rows, time=frame / 30))
    assert np.array_equal(tracker.tracks.box, twin.tracks.box)


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("bytetrak", {}, "did you mean 'bytetrack'"),
        ("sort", {"retension": 1}, "did you mean 'retention'"),
        ("sort", {"fps": 0}, "fps must be a number"),
        ("sort", {"confirm_frames": 1.5}, "whole number"),
        ("sort", {"box_format": "tlwh"}, "xyxy, xywh, cxcywh"),
        ("auto", {"weights": "absent.npz"}, "absent.npz is not a file"),
    ],
)
def test_bad_settings_are_named(preset, settings, message):
    with pytest.raises(InputError, match=message):
        Tracker(preset, **settings)


def test_camera_motion_carries_tracks_through_a_jolt():
    frames, jolt = [[B]] * 5, {"camera_motion": [[1, 0, 200], [0, 1, 0]]}
    for options, expected in ((jolt, 1), ({}, -1)):
        tracker = Tracker("botsort")
        ids_of(tracker, frames)
        assert tracker.update([shifted(B, 200)], **options).tolist() == [expected]


def test_the_common_shift_keeps_a_lost_track_with_a_shaking_camera():
    rng, errors = np.random.default_rng(0), []
    shake = np.cumsum(np.append(rng.normal(0, 5, 45), [6, -2, 7] * 5))
    for follow in (False, True):
        tracker = Tracker("botsort", follow_shift=follow)
        ids_of(tracker, [[shifted(B, 150 * k + x) for k in range(8 - (t >= 45))] for t, x in enumerate(shake)])
        errors.append(abs(tracker.tracks.box[7, 0] - (100 + 150 * 7 + shake[-1])))
    assert errors[1] < errors[0] / 2


def test_max_speed_forbids_a_jump():
    frames = [[B]] * 5 + [[shifted(B, 10)]] * 2
    assert ids_of(Tracker("bytetrack", max_speed=310), frames)[-1] == [1]
    assert ids_of(Tracker("bytetrack", max_speed=140), frames)[-1] == [2]


def test_a_cost_function_decides_the_pairs():
    def crossed(pairs):
        return np.where(pairs.row == pairs.id - 1, np.inf, pairs.cost)

    rows = [B, shifted(B, 8)]
    assert ids_of(Tracker("bytetrack"), [rows] * 2)[-1] == [1, 2]
    assert ids_of(Tracker("bytetrack", cost=crossed), [rows] * 2)[-1] == [2, 1]


def test_a_cost_function_that_fails_changes_nothing():
    scene, failing = walkers(1), []
    tracker = Tracker("bytetrack", cost=lambda pairs: failing.pop() if failing else pairs.cost)
    ids = ids_of(tracker, scene[:20])
    failing.append([1.0])
    with pytest.raises(InputError, match="one number per pair"):
        tracker.update(np.tile(scene[20], (9, 1)))
    assert ids + ids_of(tracker, scene[20:]) == ids_of(Tracker("bytetrack"), scene)


def test_a_gap_in_the_frame_numbers_is_elapsed_time():
    frames = [1, 2, 3, 20, 500, 501, 10**9, 10**9 + 1]
    tracks = track_detections(Detections.of(frames, [B[:4]] * 8), Tracker("bytetrack"))
    assert (tracks.frame.tolist(), tracks.id.tolist()) == ([1, 2, 3, 20, 501, 10**9 + 1], [1, 1, 1, 1, 2, 3])


def test_the_rate_follows_the_times_if_none_is_given():
    tracker = Tracker("sort")
    assert [tracker.update([shifted(B, 5 * second)], time=second)[0] for second in range(8)] == [1] * 8
    assert tracker.tracks.velocity[0, 0] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("preset", ["auto", "bytetrack"])
def test_a_state_of_format_1_resumes(preset):
    tracker = Tracker.load(FIXTURES / f"tracker-{preset}-format-1.npz")
    assert tracker.tracks.hits.tolist() == [10, 10]
    assert tracker.update([shifted(B, 300), shifted(B, 20)]).tolist() == [2, 1]


def test_a_damaged_state_is_refused(tmp_path):
    good, path = FIXTURES / "tracker-bytetrack-format-1.npz", tmp_path / "state.npz"
    for content in (b"", b"not a zip", good.read_bytes()[:-200]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"state\.npz is damaged"):
            Tracker.load(path)
    arrays = dict(np.load(good))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"format": 99})
    wild = arrays["tracks"].copy()
    wild["slot"] = 10**6
    changes = [({"header": newer}, "newer trackline"), ({"tracks": wild}, "inconsistent"), ({"state": [{}]}, "damaged")]
    for change, message in changes:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=message):
            Tracker.load(path)


@pytest.mark.parametrize("weights", ["open", FIXTURES / "association-format-1.npz"])
def test_the_open_weights_and_a_file_of_format_1_track(weights):
    assert ids_of(Tracker(weights=weights), [[shifted(B, 3 * k), shifted(B, 300)] for k in range(10)]) == [[1, 2]] * 10


def test_weights_of_another_kind_are_refused():
    with pytest.raises(InputError, match="holds tracker state, not association weights"):
        Tracker(weights=FIXTURES / "tracker-auto-format-1.npz")


def test_a_hopeless_pile_is_refused_and_tracking_carries_on():
    tracker, pile = Tracker("bytetrack"), np.tile(B, (20_000, 1))
    tracker.update([shifted(B, 500), *pile])
    with pytest.raises(InputError, match="non-maximum suppression"):
        tracker.update(pile)
    assert tracker.update([shifted(B, 500)]).tolist() == [1]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("columns", "box_format"),
    [
        ({"score": 0.9, "class": 3, "xmin": 100, "xmax": 140, "ymin": 100, "ymax": 180, "name": "dog"}, "xyxy"),
        ({"frame": 7, "x": 100, "y": 100, "w": 40, "h": 80, "cls": 3, "conf": 0.9}, "xyxy"),
        ({"x": 120, "y": 140, "w": 40, "h": 80, "sureness": 0.9, "kind": 3}, "cxcywh"),
        ({"x": 100, "y": 100, "bw": 40, "bh": 80, "conf": 0.9, "cls": 3}, "xywh"),
        ({"a": 100, "b": 100, "c": 140, "d": 180, "e": 0.9, "f": 3}, "xyxy"),
    ],
)
def test_a_data_frame_is_read_by_its_names_or_else_by_position(library, columns, box_format):
    tracker = Tracker("sort", box_format=box_format)
    tracker.update(library.DataFrame({name: [value] for name, value in columns.items()}))
    live = tracker.tracks
    assert (live.box.tolist(), live.score[0], live.class_id[0]) == ([[100, 100, 140, 180]], 0.9, 3)


@pytest.mark.parametrize("fps", [None, 25])
def test_a_time_in_milliseconds_is_noticed(fps):
    tracker = Tracker(fps=fps)
    with pytest.warns(UserWarning, match="milliseconds") as caught:
        for frame in range(20):
            tracker.update([B], time=40 * frame)
    assert len(caught) == 1


def test_another_librarys_name_for_a_setting_is_translated():
    with pytest.raises(InputError, match="did you mean 'retention_frames'"):
        Tracker(max_age=30)
