"""Kinds of scene that the default tracker must get right at any speed, size and score."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import ids_of
from trackline import Detections, Tracker, track


def noisy(rng, rows, deviation):
    rows = np.array(rows, float).reshape(len(rows), -1 if len(rows) else 5)
    rows[:, :4] += rng.normal(0, deviation, (len(rows), 4))
    return rows


@given(
    seed=st.integers(0, 10**6),
    scale=st.sampled_from([0.001, 0.3, 1, 40]),
    fps=st.sampled_from([2, 5, 15, 30, 60, 240]),
    count=st.integers(1, 12),
)
def test_clean_detections_of_separate_objects_are_all_reported_under_one_id_each(seed, scale, fps, count):
    rng, frames = np.random.default_rng(seed), max(60, int(2.5 * fps))
    size = np.exp(rng.uniform(np.log(8), np.log(150), (count, 1))) * rng.uniform(0.6, 1.4, (count, 2))
    velocity = rng.uniform(-1, 1, (count, 2)) * size.min(1, keepdims=True) * rng.choice([0, 0.05, 0.3])
    start = np.c_[rng.uniform(0, 500, count), 400 * np.arange(count)]
    velocity[:, 1] = np.clip(velocity[:, 1], -60 / frames, 60 / frames)
    level, classes = rng.uniform(0.26, 0.95, count), rng.integers(-1, 4, count)
    tracker, ids = Tracker(fps=fps), []
    for frame in range(frames):
        corner = start + frame * velocity
        box = np.hstack([corner, corner + size]) + rng.normal(0, 0.01, (count, 4)) * np.tile(size, 2)
        ids.append(tracker.update(np.c_[box * scale, level + rng.uniform(-0.04, 0.04, count), classes]))
    ids = np.array(ids)
    assert (ids[max(fps, 3) + 2 :] > 0).all()
    assert all(len(set(column) - {-1}) == 1 for column in ids.T)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("size", "spacing", "speed"), [(50, 60, 12), (40, 46, 15), (90, 200, 55), (30, 45, 3), (64, 80, 25)]
)
def test_each_item_on_a_conveyor_has_one_id(size, spacing, speed, axis):
    tracker, pairs = Tracker(), set()
    for frame in range(200):
        lefts = {k: x for k in range(90) if 6 - size < (x := speed * frame - size - spacing * k) < 794}
        rows = np.array([[max(x, 0), 100, min(x + size, 800), 100 + size, 0.8] for x in lefts.values()]).reshape(-1, 5)
        ids = tracker.update(rows[:, [1, 0, 3, 2, 4]] if axis else rows)
        pairs |= {(k, i) for k, i in zip(lefts, ids.tolist()) if i > 0}
    assert len(pairs) == len({k for k, _ in pairs}) == len({i for _, i in pairs}) >= 200 * speed // spacing - 1


@pytest.mark.parametrize(("size", "score", "speed"), [(10, 0.65, 3.5), (6, 0.5, 5), (16, 0.35, 1), (12, 0.45, 9)])
@pytest.mark.parametrize("label", [0, 1])
def test_a_small_faint_ball_among_players_is_reported(size, score, speed, label):
    rng, tracker, ball = np.random.default_rng(1), Tracker(), []
    for frame in range(200):
        corners = [(60 + 120 * k + frame / 3, 100 + k * 83 % 280) for k in range(7)]
        players = noisy(rng, [[x, y, x + 34, y + 80, rng.uniform(0.8, 0.95), 0] for x, y in corners], 1)
        x = 50 + speed * frame
        own = noisy(rng, [[x, 560, x + size, 560 + size, score + rng.uniform(-0.05, 0.05), label]], 0.04 * size)
        ball.append(tracker.update(np.vstack([players, own]))[-1])
    assert np.mean(np.array(ball) > 0) >= 0.9
    assert len(set(ball) - {-1}) == 1


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize(("score", "speed"), [(0.55, 4), (0.35, 0), (0.45, 9)])
def test_a_helmet_inside_its_riders_box_is_reported(separate, score, speed):
    rng, tracker, ids = np.random.default_rng(2), Tracker(separate_classes=separate), []
    for x in 100 + speed * np.arange(200):
        rows = [[x - 35, 200, x + 35, 350, rng.uniform(0.85, 0.95), 0], [x - 14, 200, x + 14, 230, score, 3]]
        ids.append(tracker.update(noisy(rng, rows, 1)).tolist())
    assert ids[25:] == [[1, 2]] * 175


@pytest.mark.parametrize(("size", "speed"), [(10, 16), (20, 12), (8, 24), (30, 50), (14, 7)])
@pytest.mark.parametrize("half_period", [30, 22.4])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_ball_that_rebounds_keeps_its_id(size, speed, half_period, axis):
    rng, frames = np.random.default_rng(3), []
    for frame in range(120):
        place = [100 + speed * abs((frame + half_period) % (2 * half_period) - half_period), 200 + 2 * frame]
        x, y = place[::-1] if axis else place
        frames.append(noisy(rng, [[x, y, x + size, y + size, 0.85]], 0.03 * size))
    assert ids_of(Tracker(), frames)[2:] == [[1]] * 118


@pytest.mark.parametrize("jump", [(-80, 0), (30, 0), (200, 40), (0, -130), (-400, 250)])
@pytest.mark.parametrize("count", [2, 5, 60])
def test_a_jerk_of_the_camera_changes_no_id(jump, count):
    rng, frames = np.random.default_rng(4), []
    corners = np.array([(190 * (k % 9), 400 * (k // 9) + k * 89 % 260) for k in range(count)], float)
    for frame in range(60):
        corner = corners + [frame, 0] + np.multiply(jump, frame >= 30)
        frames.append(noisy(rng, np.c_[corner, corner + [45, 110], np.full(count, 0.9)], 1))
    assert ids_of(Tracker(), frames) == [list(range(1, count + 1))] * 60


@pytest.mark.parametrize(("speed", "pause"), [(5, 5), (3, 4), (9, 20), (5, 45), (12, 4)])
def test_whoever_enters_where_another_walked_out_is_new(speed, pause):
    for seed in range(8):
        rng, lefts = np.random.default_rng(seed), np.arange(1000, 1274, speed)
        walk = [[[x, 320, x + 60, 470, 0.9]] for x in lefts]
        frames = [noisy(rng, rows, 1).clip(max=1280) for rows in walk + [[]] * pause + walk[::-1]]
        ids = ids_of(Tracker(), frames)
        assert (ids[10], ids[-1] in ([2], [3])) == ([1], True)


@pytest.mark.parametrize(("fps", "speed"), [(5, 10), (10, 3), (30, 1), (25, 2)])
def test_a_parked_car_keeps_its_id_behind_a_slow_van(fps, speed):
    rng, tracker, car = np.random.default_rng(5), Tracker(fps=fps), set()
    for x in range(200, 1000, speed):
        rows = [[x - 100, 270, x + 100, 370, 0.9]] + [[510, 255, 690, 345, 0.9]] * (abs(x - 600) >= 70)
        car |= set(tracker.update(noisy(rng, rows, 1))[1:].tolist())
    assert car - {-1} == {2}


@pytest.mark.parametrize("pause", [15, 30, 50])
@pytest.mark.parametrize("box", [[110, 100, 165, 200], [100, 100, 150, 200], [80, 130, 200, 200]])
def test_a_car_does_not_inherit_a_persons_id(pause, box):
    tracker = Tracker(fps=30)
    ids = ids_of(tracker, [[[100, 100, 150, 200, 0.9, 0]]] * 60 + [[]] * pause + [[[*box, 0.9, 2]]] * 20)
    assert ids[-15:] == [[2]] * 15
    assert tracker.tracks.class_id[tracker.tracks.id == 2].tolist() == [2]


@pytest.mark.parametrize(("spell", "misses"), [(1, 0), (10, 0), (40, 0), (10, 3)])
def test_a_car_that_is_taken_for_a_truck_for_a_while_keeps_its_id(spell, misses):
    rng, labels = np.random.default_rng(6), [2] * 30 + [None] * misses + [7] * spell + [2] * 30
    rows = [[[4 * k, 100, 4 * k + 120, 170, 0.8, label]] * (label is not None) for k, label in enumerate(labels)]
    assert {i for ids in ids_of(Tracker(), [noisy(rng, row, 1) for row in rows]) for i in ids} == {1}


STAMPS = {
    "bunches of 5": lambda frame: frame // 5 / 6 + frame % 5 / 1000,
    "bunches of 12": lambda frame: frame // 12 * 0.4 + frame % 12 / 5000,
    "tenths of a second": lambda frame: frame // 3 / 10,
    "whole seconds": lambda frame: (frame + 11) // 30,
}


@pytest.mark.parametrize("stamp", STAMPS.values(), ids=STAMPS)
@pytest.mark.parametrize("fps", [30, None])
def test_bunched_or_coarse_timestamps_change_nothing(stamp, fps):
    boxes = np.array([[8 * frame, 100, 8 * frame + 40, 180] for frame in range(200)], float)
    tracker, times = Tracker(fps=fps), [stamp(frame) for frame in range(200)]
    assert {tracker.update([box], time=time)[0] for box, time in zip(boxes, times)} == {1}
    assert tracker.tracks.velocity[0, 0] == pytest.approx(240, rel=0.05)
    assert track(Detections.of(range(1, 201), boxes, time=times), fps=fps).id.tolist() == [1] * 200


def test_a_camera_that_really_is_fast_is_not_taken_for_bunches():
    tracker = Tracker()
    assert {tracker.update([[k / 2, 0, k / 2 + 40, 80]], time=k / 1000)[0] for k in range(900)} == {1}
    assert tracker.clock.fps == pytest.approx(1000)


def test_an_animal_of_a_closed_arena_that_was_hidden_for_seconds_gets_its_id_back():
    rng, tracker, place = np.random.default_rng(7), Tracker(), np.array([[100.0, 100], [300, 100], [200, 300]])
    velocity, ids = np.zeros((3, 2)), []
    for frame in range(1500):
        velocity = 0.9 * velocity + rng.normal(0, 0.6, (3, 2)) + 0.002 * ([[100, 100], [300, 100], [200, 300]] - place)
        place += velocity
        seen = np.arange(3) != (frame // 250 % 3 if frame % 250 > 180 else -1)
        ids.append(tracker.update(noisy(rng, np.c_[place, place + 30, np.full(3, 0.9)][seen], 0.5)).tolist())
    assert ids[1420] == [1, 2, 3]


def test_new_objects_are_reported_at_once_where_they_have_proved_real():
    frames = [
        [[300 * k + frame, 0, 300 * k + frame + 40, 80, 0.9] for k in range(frame // 10 + 1)] for frame in range(101)
    ]
    assert [ids[-1] for ids in ids_of(Tracker(), frames)[10::90]] == [-1, 11]
    assert ids_of(Tracker(confirm_frames=1), frames)[100][-1] == -1


def test_the_velocity_on_a_conveyor_is_the_belts():
    tracker = Tracker()
    for frame in range(150):
        tracker.update([[x, 0, x + 50, 50] for k in range(60) if 0 <= (x := 600 + 12 * frame - 70 * k) < 640])
    live = tracker.tracks
    assert np.median(live.velocity[~live.predicted, 0]) == pytest.approx(360, rel=0.05)


@pytest.mark.parametrize("score", [0.3, 0.5])
def test_a_faint_steady_object_is_reported_in_the_end_among_false_alarms(score):
    rng, tracker, faint = np.random.default_rng(8), Tracker(fps=20), []
    for frame in range(200):
        corners = [(100 * k + frame, 100, 0.9) for k in range(6)]
        corners += [(*rng.uniform([0, 500], [900, 2000]), rng.uniform(0.2, 0.6)), (frame, 300, score * (frame >= 100))]
        faint.append(tracker.update(noisy(rng, [[x, y, x + 40, y + 90, s] for x, y, s in corners], 1))[-1])
    assert len(set(faint[170:])) == 1
    assert faint[-1] > 0


def test_a_row_of_objects_that_are_often_missed_is_no_jump_of_the_camera():
    rng, tracker, pairs = np.random.default_rng(0), Tracker(), set()
    for frame in range(200):
        seen = np.flatnonzero((rng.random(6) < 0.5) | (frame < 10))
        rows = [[160 * k + frame, 80 * k, 160 * k + frame + 40, 80 * k + 40, 0.8] for k in seen]
        pairs |= set(zip(seen, tracker.update(noisy(rng, rows, 0.5) if rows else [])))
    assert {pair for pair in pairs if pair[1] > 0} == {(k, k + 1) for k in range(6)}


@pytest.mark.parametrize("offset", [6, 10, 14])
def test_an_object_that_always_overlaps_its_neighbour_is_reported(offset):
    rng, tracker = np.random.default_rng(0), Tracker()
    for frame in range(120):
        corners = [(frame, 0.9), (frame + 300, 0.9)] + [(frame + offset, 0.8)] * (frame >= 60)
        ids = tracker.update(noisy(rng, [[x, 0, x + 40, 90, score] for x, score in corners], 0.3))
    assert ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize("step", [12, 20, 26])
@pytest.mark.parametrize("period", [20, 45])
def test_items_on_a_belt_that_stops_and_goes_keep_their_ids(step, period):
    rng, travel = np.random.default_rng(1), step * np.cumsum(np.arange(270) // period % 2 == 0)
    scene = [noisy(rng, [[x + 64 * k, 0, x + 64 * k + 40, 40, 0.8] for k in range(6)], 0.5) for x in travel]
    assert ids_of(Tracker(), scene)[5:] == [[1, 2, 3, 4, 5, 6]] * 265
