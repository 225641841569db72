"""Oriented boxes, keypoints and masks: reading them, and what they do to the association."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackline
from benchmarks.shapes import SCENES, Rods, as_table, score_poses, simulate
from tests.scenes import B
from trackline import InputError, Tracker, rle
from trackline.boxes import obb_corners
from trackline.core.compiler.jit import lean_kernel
from trackline.core.geometry import rotated_iou
from trackline.io.inputs import FrameReader
from trackline.trackers.sequence import track_detections


@lean_kernel
def overlap(a, b):
    return rotated_iou(a, b)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((0, 0, 2, 2, 0), 1),
        ((0, 0, 2, 2, np.pi / 2), 1),
        ((1, 0, 2, 2, 0), 1 / 3),
        ((2, 0, 2, 2, 0), 0),
        ((9, 9, 2, 2, 1), 0),
        ((0, 0, 1, 1, 0.4), 1 / 4),
        ((0, 0, 2, 2, np.pi / 4), 1 / np.sqrt(2)),
    ],
)
def test_the_rotated_iou_of_a_square(other, expected):
    assert overlap((0.0, 0.0, 2.0, 2.0, 0.0), tuple(map(float, other))) == pytest.approx(expected, abs=1e-9)


OBB = st.tuples(*[st.floats(-2, 2)] * 2, *[st.floats(1, 5)] * 2, st.floats(-7, 7))


@given(OBB, OBB)
def test_the_rotated_iou_is_what_counting_points_gives(a, b):
    x, y = np.random.default_rng(0).uniform(-6, 6, (2, 100_000))
    turned = [(x + 1j * y - complex(*box[:2])) * np.exp(-1j * box[4]) for box in (a, b)]
    first, second = ((abs(z.real) < box[2] / 2) & (abs(z.imag) < box[3] / 2) for z, box in zip(turned, (a, b)))
    assert overlap(a, b) == pytest.approx((first & second).sum() / (first | second).sum(), abs=0.06)
    assert overlap(a, b) == pytest.approx(overlap(b, a), abs=1e-5)


def cross(kind, frame):
    """Two sticks that make an X, with the same upright box, listed in an order that changes."""
    order = np.random.default_rng(frame).permutation(2)
    obb = np.array([[50 + frame, 50, 60, 6, np.pi / 4], [50 + frame, 50, 60, 6, -np.pi / 4]])[order]
    if kind == "obb":
        return order, {"detections": obb}
    boxes = np.array([[25.0 + frame, 25, 75 + frame, 75]] * 2) + 30 * max(5 - frame, 0) * order[:, None] / 5
    shift = boxes[:, :2] - [25 + frame, 25]
    if kind == "keypoints":
        return order, {"detections": boxes, "keypoints": obb_corners(obb) + shift[:, None]}
    y, x = np.mgrid[:120, :140]
    sticks = [(x - 50 - frame - dx, y - 50 - dy, sign) for (dx, dy), sign in zip(shift, np.sign(obb[:, 4]))]
    return order, {"detections": boxes, "masks": [(abs(u - s * v) < 5) & (abs(u) < 25) for u, v, s in sticks]}


@pytest.mark.parametrize("kind", ["obb", "keypoints", "masks"])
def test_shapes_tell_apart_objects_with_the_same_box_and_are_saved(kind, tmp_path):
    tracker, seen = Tracker(box_format="cxcywhr" if kind == "obb" else "xyxy"), []
    for frame in range(30):
        order, call = cross(kind, frame)
        if kind == "obb":
            call["detections"][:, :2] += 6 * max(5 - frame, 0) * order[:, None]
        seen.append(tracker.update(**call)[np.argsort(order)].tolist())
        if frame == 15:
            tracker.save(tmp_path / "state")
            tracker = pickle.loads(pickle.dumps(Tracker.load(tmp_path / "state")))
    assert seen == [seen[0]] * 30 and sorted(seen[0]) == [1, 2]


def test_oriented_boxes_have_under_half_the_switches_of_their_hulls():
    switches = {False: 0, True: 0}
    for truth, rows in (simulate(rods, seed=7) for rods in SCENES.values()):
        for use in switches:
            switches[use] += trackline.evaluate(truth, track_detections(as_table(rows), Tracker(use_shapes=use)))[
                "IDSW"
            ]
    assert switches[True] < switches[False] / 2


def test_a_table_of_oriented_boxes_gets_the_ids_that_update_gives():
    _, rows = simulate(Rods(), seed=7)
    oriented = track_detections(as_table(rows), Tracker())
    assert np.array_equal(oriented.obb, rows[oriented.row, 1:6])
    tracker = Tracker(box_format="cxcywhr")
    ids = np.concatenate([tracker.update(rows[rows[:, 0] == frame, 1:]) for frame in range(1, 201)])
    assert np.array_equal(ids[oriented.row], oriented.id)


def test_an_oriented_box_that_is_no_box_gets_no_id():
    rows = np.array([[50, 50, 60, 6, 0.3], [90, 90, 0, 6, 0.3], [20, 20, 9, 9, np.inf], [np.nan] * 5])
    tracker = Tracker(box_format="cxcywhr")
    with pytest.warns(UserWarning, match="no area"):
        assert [tracker.update(rows).tolist() for _ in range(3)] == [[1, -1, -1, -1]] * 3
    assert tracker.update([]).tolist() == []


def test_a_pose_that_jumps_in_a_steady_group_keeps_its_id_and_a_newcomer_gets_its_own():
    tracker, pair = Tracker(), np.array([[[0.0, 0], [20, 10]], [[300, 0], [320, 10]]])
    for _ in range(40):
        tracker.update(keypoints=pair)
    assert tracker.update(keypoints=pair + [[[0, 70]], [[0, 0]]]).tolist() == [1, 2]
    for _ in range(10):
        tracker.update(keypoints=pair)
    three = np.vstack([pair, pair[:1] + 90])
    assert [tracker.update(keypoints=three).tolist() for _ in range(4)][-1] == [1, 2, 3]


@pytest.mark.parametrize("name", ["two-flies", "flies-three", "two-flies-noisy"])
@pytest.mark.parametrize("dropped", [0, 0.2])
def test_sleap_files_are_tracked_from_keypoints_alone(shared, name, dropped):
    pytest.importorskip("sleap_io")
    assert score_poses(trackline.read_tracks(shared / f"data/formats/{name}.slp"), dropped)["IDF1"] >= 99


def test_a_pose_in_a_steady_group_is_reported_whatever_its_score():
    tracker, rng, pair = Tracker(), np.random.default_rng(0), np.array([[[0.0, 0], [20, 10]], [[300, 0], [320, 10]]])
    for _ in range(40):
        tracker.update(keypoints=pair, scores=[0.9, 1.4])
    for _ in range(20):
        assert tracker.update(keypoints=pair + rng.normal(0, 8, pair.shape), scores=[0.2, 1.4]).tolist() == [1, 2]


def test_a_published_tracker_ignores_keypoints():
    _, rows = simulate(Rods(), seed=1, frames=30)
    plain = replace(as_table(rows), extra={})
    posed = replace(plain, extra={"keypoints": np.dstack([obb_corners(rows[:, 1:6]), np.ones((len(rows), 4))])})
    assert np.array_equal(*(track_detections(table, Tracker("bytetrack")).id for table in (plain, posed)))


def test_a_cost_function_reads_the_shapes():
    def cost(pairs):
        seen.append(pairs)
        return pairs.cost

    tracker, seen, mask = Tracker(cost=cost), [], np.tri(32, dtype=bool)[None]
    for step in (0, 1):
        shapes = {"obb": [[16 + step, 16, 32, 32, 0]], "keypoints": [[[4 + step, 5], [np.nan, 9]]], "masks": mask}
        tracker.update(shapes)
    (pairs,) = seen
    assert np.allclose([pairs.obb[0, 0], pairs.track_obb[0, 0]], [17, 16])
    assert np.allclose(pairs.keypoints, [[[5, 5, 1], [np.nan] * 3]], equal_nan=True)
    assert np.allclose(pairs.track_keypoints, [[[4, 5, 1], [np.nan] * 3]], equal_nan=True)
    assert np.array_equal(pairs.mask, pairs.track_mask)
    assert np.array_equal(pairs.mask[0], np.tri(16) - np.eye(16) / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"keypoints": np.ones((1, 4))}, r"keypoints has shape \(1, 4\)"),
        ({"keypoints": np.ones((2, 3, 2))}, "keypoints has 2 values for 1"),
        ({"keypoints": np.ones((1, 5, 2))}, "5 keypoints, but had 3"),
        ({"masks": np.ones((9, 9))}, "masks must be"),
        ({"masks": np.ones((2, 9, 9))}, "masks has 2 values for 1"),
        ({"detections": np.ones((1, 3, 2))}, "keypoints="),
        ({"detections": {"bbox": [B]}}, "no 'boxes'"),
        ({"detections": [{"boxes": [B]}] * 2}, "one at a time"),
        ({"detections": SimpleNamespace(boxes=None, obb=None)}, "has no boxes"),
    ],
)
def test_bad_shapes_are_named(call, message):
    tracker = Tracker()
    tracker.update([B], keypoints=np.ones((1, 3, 2)))
    with pytest.raises(InputError, match=message):
        tracker.update(**{"detections": [B]} | call)
    assert tracker.update([B]).tolist() == [1]


def test_torchvisions_dictionary_is_read():
    torch = pytest.importorskip("torch")
    masks = torch.full((1, 1, 200, 200), 0.2)
    masks[0, 0, 100:180, 100:140] = 0.8
    result = {"boxes": torch.tensor([B[:4]]), "labels": torch.tensor([3]), "scores": torch.tensor([0.75])}
    frame = FrameReader().read([result | {"masks": masks, "keypoints": torch.tensor([[[110.0, 120, 1]]])}])
    assert (frame.rows.tolist(), frame.extra["keypoints"].tolist()) == ([[*B[:4], 0.75, 3]], [[[110, 120, 1]]])
    assert rle.Runs.parse(frame.extra["mask"]).boxes(200).tolist() == [B[:4]]


def test_the_names_in_transformers_pipeline_become_classes():
    reader, box = FrameReader(), dict(zip(("xmin", "ymin", "xmax", "ymax"), B))
    frames = [[{"score": 0.9, "label": name, "box": box} for name in names] for names in (["cat"], ["dog", "cat"])]
    assert [reader.read(frame).rows[:, 5].tolist() for frame in frames] == [[0], [1, 0]]
    assert reader.class_names == ["cat", "dog"]


def test_masks_at_a_models_padded_size_come_back_at_the_pictures():
    masks = np.zeros((1, 64, 64))
    masks[0, 16 + 4 : 16 + 10, 8:20] = 1  # the 256 x 128 picture is at a quarter of its size, from row 16
    result = SimpleNamespace(
        boxes=SimpleNamespace(xyxy=[[32, 16, 80, 40]]), masks=SimpleNamespace(data=masks, orig_shape=(128, 256))
    )
    extra = FrameReader().read(result).extra
    assert extra["mask_size"].tolist() == [[128, 256]]
    assert rle.Runs.parse(extra["mask"]).boxes(128).tolist() == [[32, 16, 80, 40]]
