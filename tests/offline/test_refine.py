import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackline
from trackline import Detections, InputError, Source, Tracks, refine
from trackline.tables import Footage
from trackline.trackers.sequence import track_detections


def walker(id, frames, start=(100, 100), velocity=(3, 0), size=(40, 100)):
    """Rows of frame, id, x1, y1, x2, y2."""
    frames = np.asarray(frames)
    corner = np.add(start, np.outer(frames, velocity))
    return np.column_stack([frames, np.broadcast_to(id, frames.shape), corner, corner + size])


def table(*parts, noise=0.0, fps=30.0, **columns):
    rows = np.vstack(parts)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    box = rows[:, 2:] + np.random.default_rng(0).normal(0, noise, (len(rows), 4))
    return Tracks.of(rows[:, 0], box, id=rows[:, 1], row=np.arange(len(rows)), footage=Footage(fps=fps), **columns)


def ids_of(result, given, mask):
    """The ids that the given rows picked by a mask have in the result."""
    return set(result.id[np.isin(result.row, given.row[mask])].tolist())


FRAMES = np.arange(1, 121)
BYSTANDER = walker(9, FRAMES, (900, 400), (-1, 0))


def crossing(**settings):
    """Two walkers who pass each other at frame 60, where the tracker exchanges them; and who is the first."""
    late = FRAMES > 60
    given = table(walker(1 + late, FRAMES), walker(2 - late, FRAMES, (460, 104), (-3, 0)), BYSTANDER, **settings)
    return given, given.id == 1 + (given.frame > 60)


def broken(**settings):
    """One walker, missed in frames 56 to 63, who comes back under another id."""
    return table(walker(1, range(1, 56)), walker(2, range(64, 121)), BYSTANDER, **settings)


@pytest.mark.parametrize("fps", [0.1, 10, 30, 500])
def test_a_swap_is_undone(fps):
    given, first = crossing(noise=1, fps=fps)
    result = refine(given)
    assert len(ids_of(result, given, first)) == 1
    assert len(np.unique(result.id)) == 3


def test_fragments_are_joined_and_the_gap_is_filled_and_marked():
    result = refine(broken(noise=1))
    path = result.take(result.id == 1)
    assert path.frame.tolist() == FRAMES.tolist()
    assert path.frame[path.source == Source.FILLED].tolist() == list(range(56, 64))
    assert ((path.row == -1) == (path.source == Source.FILLED)).all()
    assert np.abs(path.box - walker(1, FRAMES)[:, 2:])[55:63].max() < 2
    assert path.time == pytest.approx((FRAMES - 1) / 30)


def test_a_track_that_hands_over_to_its_double_is_one_track():
    result = refine(table(walker(1, range(1, 67)), walker(2, range(58, 121), (104, 100)), BYSTANDER, noise=1))
    path = result.take(result.id == 1)
    assert path.frame.tolist() == FRAMES.tolist()


def test_objects_that_cannot_be_one_stay_apart():
    far = table(walker(1, range(1, 56)), walker(2, range(64, 121), (100, 700)))
    assert len(np.unique(refine(far).id)) == 2
    given = broken()
    assert len(np.unique(refine(replace(given, class_id=given.id.copy())).id)) == 3


def test_an_id_kept_through_a_long_absence_is_trusted_and_not_filled():
    result = refine(table(walker(7, range(1, 61)), walker(7, range(10**9, 10**9 + 60), velocity=(0, 0))))
    assert set(result.id) == {1}
    assert len(result) == 120


def test_brief_tracks_with_no_frame_rate_are_taken_for_slow_footage():
    given = table(*(walker(id, range(10 * id, 10 * id + 20), (-30 * id, 150 * id)) for id in range(1, 12)), noise=1)
    unknown, slow = (refine(Tracks.of(given.frame, given.box, id=given.id), fps=fps) for fps in (None, 5))
    assert unknown.box == pytest.approx(slow.box, abs=1e-3)
    assert unknown.box != pytest.approx(refine(given).box, abs=1e-3)


def test_a_flash_is_dropped_but_a_long_faint_track_is_not():
    given = table(BYSTANDER, walker(1, [50, 51]), walker(2, FRAMES, (100, 600), size=(8, 8), velocity=(1, 0)), noise=1)
    given = replace(given, score=np.where(given.id == 9, 0.9, 0.2))
    result = refine(given)
    assert not ids_of(result, given, given.id == 1)
    assert np.isin(given.row[given.id == 2], result.row).mean() > 0.9
    assert np.isin(given.row, refine(given, drop=False).row).all()


def test_smoothing_follows_the_noise():
    clean, noisy = table(walker(1, FRAMES), BYSTANDER), table(walker(1, FRAMES), BYSTANDER, noise=3)
    result = refine(noisy, drop=False)
    assert np.abs(result.box - clean.box[result.row]).mean() < 0.5 * np.abs(noisy.box - clean.box).mean()
    assert refine(clean).box == pytest.approx(clean.box, abs=0.01)


def test_every_step_can_be_switched_off():
    given = broken(noise=2)
    result = refine(given, relink=False, drop=False, max_gap=0, smooth=False)
    for name in ("frame", "id", "box", "row", "source"):
        assert (result[name] == given[name]).all()


@pytest.mark.parametrize(("max_gap", "filled"), [(0.26, 0), (8 / 30, 8)])
def test_max_gap_is_the_time_unseen(max_gap, filled):
    assert (refine(broken(), max_gap=max_gap).source == Source.FILLED).sum() == filled


@pytest.mark.parametrize("scale", [1e-3, 50])
def test_nothing_depends_on_the_pixel_scale(scale):
    given, _ = crossing(noise=2)
    plain, scaled = refine(given), refine(replace(given, box=(given.box + 5000) * scale))
    assert (plain.id == scaled.id).all()
    assert scaled.box / scale - 5000 == pytest.approx(plain.box, abs=0.01)


def test_points_are_joined_and_stay_points():
    given = broken(noise=0.5)
    result = refine(replace(given, box=np.tile(given.centre, 2), points=True))
    assert result.points
    assert (result.box[:, :2] == result.box[:, 2:]).all()
    assert result.frame[result.id == 1].tolist() == FRAMES.tolist()


def test_a_gap_follows_the_camera():
    shift = 30 * np.sin(FRAMES / 2)
    truth = table(walker(1, FRAMES))
    truth = replace(truth, box=truth.box + np.outer(shift[truth.frame - 1], [1, 0, 1, 0]))
    motion = [[frame, 1, 0, step, 0, 1, 0] for frame, step in zip(FRAMES[1:], np.diff(shift))]
    hidden = (truth.id == 1) & (truth.frame > 55) & (truth.frame < 66)
    result = refine(truth.take(~hidden), camera_motion=motion, max_gap=1)
    assert np.abs(result.box[result.source == Source.FILLED] - truth.box[hidden]).max() < 0.1


def test_a_gap_follows_a_turning_camera():
    angle = 0.05 * np.sin(FRAMES / 2)
    place = np.outer([400, -400], np.exp(1j * angle))
    centre, ids = np.column_stack([place.real.ravel(), place.imag.ravel()]), np.repeat([1, 2], len(FRAMES))
    truth = table(np.column_stack([np.tile(FRAMES, 2), ids, centre - 40, centre + 40]))
    turns = zip(FRAMES[1:], np.cos(np.diff(angle)), np.sin(np.diff(angle)))
    motion = [[frame, cos, -sin, 0, sin, cos, 0] for frame, cos, sin in turns]
    hidden = (truth.id == 1) & (truth.frame > 55) & (truth.frame < 66)
    result = refine(truth.take(~hidden), camera_motion=motion, max_gap=1)
    assert np.abs(result.box[result.source == Source.FILLED] - truth.box[hidden]).max() < 0.2


def test_motion_given_to_the_tracker_reaches_the_offline_pass():
    shift = 30 * np.sin(FRAMES / 2)
    box, seen = walker(1, FRAMES)[:, 2:] + np.outer(shift, [1, 0, 1, 0]), (FRAMES < 56) | (FRAMES > 65)
    affines = np.array([[[1, 0, step], [0, 1, 0]] for step in np.diff(shift)])
    found = Detections.of(FRAMES[seen], box[seen])
    tracks = track_detections(found, trackline.Tracker(), camera_motion=(FRAMES[1:], affines))
    assert refine(tracks, max_gap=1).box == pytest.approx(box, abs=0.1)


def test_extra_columns_follow_their_rows():
    given = broken()
    extra = {"depth": given.row / 2, "serial": given.row + 10**17, "well": np.where(given.id == 9, "B", "A")}
    result = refine(replace(given, extra=extra))
    seen = result.row >= 0
    for name, column in extra.items():
        assert result[name][seen].tolist() == column[result.row[seen]].tolist()
    filled = result.to_polars().filter(source="filled")
    assert filled.select("depth", "serial", "well").unique().rows() == [(None, None, "A")]


def test_a_column_with_more_axes_follows_its_rows_and_is_empty_in_a_gap():
    given = broken()
    joints = np.random.default_rng(0).normal(size=(len(given), 17, 3))
    result = trackline.track(Detections.of(given.frame, given.box, extra={"joints": joints}), offline=True)
    seen = result.row >= 0
    assert (result["joints"][seen] == joints[result.row[seen]]).all()
    assert np.isnan(result["joints"][~seen]).sum() == 8 * 17 * 3


def test_keypoints_and_oriented_boxes_are_interpolated_and_masks_left_empty():
    given = broken(noise=1)
    rows, late = len(given), given.frame > 60
    keypoints = np.dstack([given.centre[:, None] + [[0, -40], [5, 40]], np.outer(0.9 - 0.2 * late, [1, 1])])
    keypoints[late, 1] = np.nan
    obb = np.column_stack([given.centre, np.where(late[:, None], [100, 40, np.pi / 2 - 0.1], [40, 100, 0.1])])
    extra = {
        "keypoints": keypoints,
        "obb": obb,
        "mask": np.full(rows, "04", object),
        "mask_size": np.full((rows, 2), 2),
    }
    result = refine(replace(given, extra=extra))
    seen, gap = result.take(result.row >= 0), result.take(result.row < 0)
    for name, column in extra.items():
        np.testing.assert_array_equal(seen[name], column[seen.row])
    assert gap.keypoints[:, 0] == pytest.approx(np.column_stack([gap.centre - (0, 40), np.full(8, 0.7)]))
    assert np.isnan(gap.keypoints[:, 1]).all()
    assert gap.obb == pytest.approx(np.column_stack([gap.centre, [[40, 100]] * 8, np.linspace(0.1, -0.1, 10)[1:-1]]))
    assert (gap.masks.tolist(), gap["mask_size"].tolist()) == ([""] * 8, [[2, 2]] * 8)


def test_a_heap_of_short_lived_random_boxes_is_refined():
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, 1000, (20_000, 2))
    found = Detections.of(
        np.repeat(np.arange(1, 201), 100), np.hstack([corner, corner + rng.uniform(20, 200, (20_000, 2))])
    )
    given = Tracks.of(
        found.frame, found.box, id=np.arange(20_000) % 100 + 100 * (found.frame // 2), row=np.arange(20_000)
    )
    result = refine(given, drop=False, max_gap=0)
    assert sorted(result.row) == list(range(20_000))


@pytest.mark.parametrize("first", [1, 50])
@pytest.mark.parametrize("settings", [{}, {"confirm_frames": 6}])
def test_offline_output_includes_the_frames_before_confirmation(first, settings):
    frames = np.arange(first, first + 30)
    found = Detections.of(frames, [[100, 100, 140, 180]] * 30, score=[0.9] * 30, extra={"tag": frames * 2})
    result = trackline.track(found, offline=True, **settings)
    assert result.frame.tolist() == frames.tolist()
    assert set(result.id) == {1}
    assert (result.source == Source.DETECTED).all()
    assert (result["tag"] == frames * 2).all()


def test_rows_that_the_user_took_out_stay_out():
    given = broken()
    tracks = trackline.track(Detections.of(given.frame, given.box))
    assert (refine(tracks.take(tracks.box[:, 1] < 300)).box[:, 1] < 300).all()


ROW = st.tuples(st.integers(1, 12), st.integers(0, 3), *[st.integers(0, 60)] * 2, *[st.integers(0, 30)] * 2)


@given(st.lists(ROW, unique_by=lambda row: row[:2], max_size=40), st.booleans())
@pytest.mark.filterwarnings("error")
def test_any_table_gives_sound_tracks(rows, drop):
    rows = np.array(rows, float).reshape(-1, 6)
    rows[:, 4:] += rows[:, 2:4]
    given = table(rows)
    before = given.box.copy()
    result = refine(given, drop=drop)
    assert (given.box == before).all()
    assert (np.diff(result.frame * 1000 + result.id) > 0).all()
    assert set(result.id) == set(range(1, result.id.max(initial=0) + 1))
    assert np.isfinite(result.box).all()
    assert (result.box[:, 2:] >= result.box[:, :2]).all()
    seen = result.row[result.row >= 0]
    assert len(set(seen)) == len(seen)
    assert drop or len(seen) == len(given)


def test_bad_input_is_named(tmp_path, caplog):
    with pytest.raises(InputError, match="id 1 twice in frame 3"):
        refine(table(walker(1, [2, 3, 3])))
    with pytest.raises(InputError, match="max_gap"):
        refine(broken(), max_gap=-1)
    (tmp_path / "weights.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged"):
        refine(broken(), weights=tmp_path / "weights.npz")
    given = broken()
    given.box[5] = np.nan
    with caplog.at_level(logging.WARNING):
        assert 5 not in refine(given).row
    assert "no box" in caplog.text


def test_the_command_refines_a_file_and_spares_it(cli, tmp_path):
    source, out = tmp_path / "in.txt", tmp_path / "out.csv"
    trackline.write_tracks(broken(noise=1), source)
    assert cli("refine", source, "-o", out, "--fps", 30).status == 0
    result = trackline.read_tracks(out)
    assert set(result.id) == {1, 2}
    assert (result.source == Source.FILLED).sum() == 8
    assert cli("refine", source, "-o", source).status == 2


def test_it_beats_another_trackers_own_post_processing(shared):
    from benchmarks.offline import boosttrack

    assert boosttrack(refine)["HOTA"] > boosttrack(folder="boosttrack-gbi_mot17-val")["HOTA"]


def test_a_fast_ball_among_slow_players_stays_whole():
    ball = walker(1, FRAMES, (0, 0), (25.0, 0), (8, 8))
    ball[:, [3, 5]] += 500 - np.abs(300 * np.sin(FRAMES / 10))[:, None]
    given = table(ball, *(walker(id, FRAMES, (300 * id, 400), (1, 0)) for id in range(2, 9)), noise=0.3)
    result = refine(given)
    path = result.take(np.isin(result.row, given.row[given.id == 1]))
    assert len(path) == len(ball)
    assert len(set(path.id)) == 1
    assert np.abs(path.box - ball[:, 2:]).max() < 4


def test_the_trackers_links_stand_in_a_pile_that_is_past_telling_apart():
    corner = np.random.default_rng(0).uniform(0, 10, (60, 2))
    frame, id = np.divmod(np.arange(600), 60)
    box = np.hstack([corner, corner + (40, 100)])[id] + np.random.default_rng(1).normal(0, 2, (600, 4))
    refined = refine(Tracks.of(frame + 1, box, id=id + 1, row=np.arange(600)), drop=False)
    assert len(set(zip(refined.id.tolist(), id[refined.row].tolist()))) == 60
