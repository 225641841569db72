from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackline
from trackline.arenas import read_arenas
from trackline.errors import InputError
from trackline.offline.count import solve_count
from trackline.tables import Detections, Evidence, Source, Tracks


def walk(number, first, last, start, step, side=10.0):
    """Rows of frame, id, x, y and side."""
    return [(frame, number, *np.add(start, np.multiply(step, frame - first)), side) for frame in range(first, last + 1)]


def table(*walks, **columns):
    rows = np.concatenate(walks)
    return Tracks.of(
        rows[:, 0],
        np.hstack([rows[:, 2:4] - rows[:, 4:] / 2, rows[:, 2:4] + rows[:, 4:] / 2]),
        id=rows[:, 1],
        **columns,
    )


def test_broken_tracks_are_joined_and_debris_is_dropped():
    pieces = [walk(7, 1, 40, (0, 0), (2, 0)), walk(9, 51, 100, (100, 0), (2, 0)), walk(3, 1, 100, (0, 80), (2, 0))]
    solved = solve_count(table(*pieces, walk(5, 30, 100, (300, 300), (0, 0))), 2)
    assert solved.id.tolist() == [1, 2] * 100
    assert solved.centre[solved.id == 2] == pytest.approx(np.column_stack([np.arange(100) * 2.0, np.zeros(100)]))
    assert solved.frame[solved.source == Source.FILLED].tolist() == list(range(41, 51))


def test_an_identity_leaves_a_track_that_stuck_to_debris():
    stuck = walk(1, 1, 50, (0, 0), (2, 0)) + walk(1, 51, 70, (100, 0), (0, 0))
    solved = solve_count(table(stuck, walk(2, 52, 120, (102, 0), (2, 0))), 1)
    assert solved.centre[:, 0] == pytest.approx(np.arange(120) * 2.0)


def test_size_undoes_a_swap_in_a_shared_blob():
    first = walk(1, 1, 40, (0, 40), (2, -1), 20) + walk(1, 41, 80, (80, 0), (2, -1), 12)
    second = walk(2, 1, 40, (0, -40), (2, 1), 12) + walk(2, 41, 80, (80, 0), (2, 1), 20)
    shared = np.tile(np.abs(np.arange(80) - 38) <= 3, 2)
    solved = solve_count(table(first, second, source=np.where(shared, Source.PREDICTED, Source.DETECTED)), 2)
    alone = solved.take(solved.source == Source.DETECTED)
    assert [set(np.round(alone.box[:, 2] - alone.box[:, 0])[alone.id == number]) for number in (1, 2)] == [{20}, {12}]


def test_no_identity_exceeds_the_maximum_speed():
    apart = table(walk(1, 1, 50, (0, 0), (1, 0)), walk(2, 53, 80, (900, 0), (1, 0)))
    assert solve_count(apart, 1).centre[-1, 0] == 927
    limited = solve_count(apart, 1, max_speed=100)
    assert limited.centre[:, 0].max() == 49
    assert (limited.source[50:] == Source.FILLED).all()


def test_no_identity_changes_arena():
    arenas = np.array(["left"] * 50 + ["right"] * 50)
    solved = solve_count(table(walk(1, 1, 100, (0, 0), (1, 0)), extra={"arena": arenas}), 2)
    assert [set(solved["arena"][solved.id == number]) for number in (1, 2)] == [{"left"}, {"right"}]


def test_the_count_works_on_a_file_of_points():
    random, frames = np.random.default_rng(0), np.repeat(np.arange(1, 201), 4)
    truth = np.column_stack([1.5 * frames, np.tile([0, 100, 200, 300], 200)])
    seen = (random.random(800) > 0.1) & ~((truth[:, 1] == 0) & (frames > 50) & (frames < 130))
    clutter = random.uniform(0, 300, (40, 2))
    points = Detections.of(np.append(frames[seen], random.integers(1, 201, 40)), np.vstack([truth[seen], clutter]))
    solved = trackline.track(points, count=4)
    assert len(solved) == 800
    assert sorted(np.median(solved.centre[solved.id == number, 1]) for number in range(1, 5)) == [0, 100, 200, 300]
    assert np.mean(solved.centre[:, 1] % 100 == 0) > 0.98


@given(st.integers(0, 1000), st.integers(1, 5))
def test_every_id_has_one_row_in_every_frame_and_no_row_is_used_twice(seed, count):
    random = np.random.default_rng(seed)
    spans = np.sort(random.integers(1, 40, (random.integers(1, 12), 2)))
    walks = [walk(k, *span, random.uniform(0, 60, 2), random.normal(0, 2, 2)) for k, span in enumerate(spans)]
    given_rows = table(*walks, row=np.arange(sum(map(len, walks))))
    solved = solve_count(given_rows, count)
    ids = solved.id.max(initial=0)
    assert 1 <= ids <= count
    assert solved.id.tolist() == list(range(1, ids + 1)) * (np.ptp(spans) + 1)
    used = solved.row[solved.row >= 0]
    assert len(set(used)) == len(used)
    assert np.array_equal(solved.box[solved.row >= 0], given_rows.box[used])


def test_too_high_a_count_is_reported(caplog):
    assert set(solve_count(table(walk(1, 1, 100, (0, 0), (1, 0))), 3).id) == {1}
    assert "2 never" in caplog.text


@pytest.mark.parametrize("count", [0, -1, 2.5, True, 10**6])
def test_a_bad_count_is_refused(count):
    with pytest.raises(InputError, match="count must be"):
        solve_count(table(walk(1, 1, 5, (0, 0), (1, 0))), count)


def test_a_frame_number_of_a_billion_is_refused():
    with pytest.raises(InputError, match="check the frame numbers"):
        solve_count(table(walk(1, 1, 5, (0, 0), (1, 0)), walk(2, 10**9, 10**9, (0, 0), (0, 0))), 1)


def test_a_count_that_is_too_low_is_named(caplog):
    solve_count(table(*(walk(k, 1, 30, (0, 80 * k), (2, 0)) for k in (1, 2, 3))), 2)
    assert "The count is 2, but 3 things are followed" in caplog.text


def crossing(marks):
    """Three objects meet in frame 40, and the tracker hands each one's id on to the next. `marks` tell them apart."""
    directions = [(np.cos(turn), np.sin(turn)) for turn in (0, 2.1, 4.2)]
    walks = [walk(k + 1, 1, 80, np.multiply(step, -78), np.multiply(step, 2)) for k, step in enumerate(directions)]
    true, late = np.repeat([1, 2, 3], 80), np.tile(np.arange(1, 81) > 40, 3)
    shared = np.tile(np.abs(np.arange(1, 81) - 40) <= 4, 3)
    tracks = replace(table(*walks, row=np.arange(240), source=shared), id=np.where(late, true % 3 + 1, true))
    embeddings = np.random.default_rng(0).normal(size=(240, 8)) + marks * np.eye(8)[true]
    seen = {"detections": Detections.of(tracks.frame, tracks.box), "track_serial": tracks.id, "belief": np.ones(240)}
    still = {"camera_frame": np.zeros(0, np.int64), "camera_motion": np.zeros((0, 2, 3))}
    solved = solve_count(replace(tracks, evidence=Evidence(**seen, **still, embeddings=embeddings)), 3)
    return solved, true[solved.row], ~shared[solved.row]


def test_embeddings_undo_a_three_way_swap():
    solved, true, alone = crossing(marks=2.0)
    assert len(set(zip(solved.id[alone], true[alone]))) == 3
    assert solved["id_confidence"][alone].min() > 0.99


def test_look_alikes_are_doubted_after_they_meet():
    solved, _, _ = crossing(marks=0.0)
    assert (solved["id_confidence"][solved.frame < 30] == 1).all()
    last = solved.take(solved.frame == 80)
    assert last["id_confidence"].max() < 0.9
    assert set(last["id_alternative"]) <= {1, 2, 3}
    assert (last["id_alternative"] != last.id).all()


def test_each_arena_meets_its_own_count_and_ids_follow_the_arenas(caplog):
    shapes = {name: {"rectangle": [0, 50 * k, 200, 50 * k + 50], "count": 1} for k, name in enumerate("abc")}
    walks = [walk(1, 1, 60, (0, 120), (2, 0)), walk(2, 1, 50, (0, 140), (2, 0)), walk(3, 41, 60, (0, 20), (2, 0))]
    tracks = table(*walks, extra={"arena": np.array(["c"] * 110 + ["a"] * 20)})
    solved = solve_count(tracks, 3, arenas=read_arenas(shapes))
    assert set(zip(solved.id, solved["arena"], solved.centre[:, 1])) == {(1, "a", 20), (3, "c", 120)}
    assert "Nothing was found in arena b." in caplog.text
    assert "id 1 is estimated in over half" in caplog.text


@pytest.mark.parametrize(("apart", "warned"), [(12, True), (400, False)])
def test_two_objects_that_are_lost_together_are_reported(caplog, apart, warned):
    pieces = [walk(10 * y + first, first, first + 39, (2 * first, y), (2, 0)) for y in (0, apart) for first in (1, 101)]
    solve_count(table(*pieces), 2)
    assert ("ids 1 and 2 in frames 40 to 101" in caplog.text) == bool(caplog.text) == warned


def test_a_pose_that_joins_two_bodies_does_not_carry_an_id_across(caplog):
    one = walk(1, 1, 40, (0, 0), (2, 0)) + walk(1, 41, 44, (80, 50), (2, 0), 110) + walk(1, 45, 90, (88, 100), (2, 0))
    other = walk(2, 1, 40, (0, 100), (2, 0)) + walk(2, 45, 90, (88, 0), (2, 0))
    poses = table(one, other)
    keypoints = np.dstack([poses.box.reshape(-1, 2, 2), np.ones((len(poses), 2))])
    solved = solve_count(replace(poses, extra={"keypoints": keypoints}), 2)
    assert [set(solved.centre[solved.id == number, 1]) for number in (1, 2)] == [{0}, {100}]
    assert "4 poses in frames 41 to 44" in caplog.text


def test_faint_and_still_objects_are_kept_if_there_are_no_others():
    rows = walk(1, 1, 40, (0, 0), (2, 0)) + walk(2, 45, 900, (88, 0), (0, 0))[::2]
    solved = solve_count(table(rows, score=np.where(np.arange(len(rows)) < 40, 1.0, 0.1)), 1)
    assert np.count_nonzero(solved.source == Source.DETECTED) == len(rows)
