import io
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.analysis.scenes import scene, straight
from trackline import InputError, Source, edit, measure, write_tracks
from trackline.analysis.measure import add_units
from trackline.analysis.measure.tables import TABLES
from trackline.regions import read_lines, read_regions

DOOR = read_lines({"door": {"line": [[0, 50], [100, 50]]}})


def summary(tracks, **options):
    return measure(tracks, **options).tracks.row(0, named=True)


def test_speed_follows_the_scale_and_the_capture_rate(cli, tmp_path):
    write_tracks(scene({1: straight(range(1, 21), (50, 50), (2, 0))}, fps=25), tmp_path / "t.csv")
    outcome = cli("measure", tmp_path / "t.csv", "--scale", 10, "--fps", 1, "--frames", tmp_path / "f.csv")
    row = pl.read_csv(io.StringIO(outcome.out)).row(0, named=True)
    assert (row["mean_speed_mm_per_s"], row["distance_mm"], row["duration_s"], row["rest_s"]) == (0.2, 3.8, 20, 0)
    assert pl.read_csv(tmp_path / "f.csv")["speed_mm_per_s"].to_list() == [None] + [0.2] * 19
    assert summary(tmp_path / "t.csv")["mean_speed_px_per_s"] == pytest.approx(50)


def test_with_no_rate_nothing_is_called_seconds(caplog):
    row = summary(scene({1: straight(range(1, 11), (0, 0), (2, 0))}, fps=None))
    assert (row["mean_speed_px_per_frame"], row["duration_frames"]) == pytest.approx((2, 10))
    assert not any(name.endswith("_s") for name in row)
    assert "--fps" in caplog.text


def test_lost_and_estimated_frames_are_listed():
    path = straight([*range(1, 40), *range(46, 61)], (0, 0), (2, 0))
    measured = measure(scene({3: path}, source={(3, 50): Source.PREDICTED, (3, 51): Source.PREDICTED}))
    assert measured.gaps.rows() == [(3, 40, 45, 6, "missing"), (3, 50, 51, 2, "predicted")]
    assert measured.tracks.select("unseen_frames", "distance_px").row(0) == (8, 118)
    assert measured.frames["speed_px_per_s"][1:].to_list() == pytest.approx([20] * 53)


def test_tracking_every_fifth_frame_leaves_no_gaps():
    measured = measure(scene({1: straight(range(1, 50, 5), (0, 0), (1, 0))}))
    assert measured.gaps.is_empty()
    assert measured.tracks["duration_s"][0] == pytest.approx(5)


def test_heading_is_anticlockwise_from_the_right_as_seen():
    frames = measure(scene({1: [(0, 0), (9, 0), (9, -9), (0, -9), (0, 0), (0, 0)]})).frames
    assert frames["heading_deg"].to_list() == [None, 0, 90, 180, 270, None]


def test_jitter_at_rest_is_rest_and_no_distance_moved():
    centres = np.random.default_rng(0).normal(0, 0.3, (180, 2))
    centres[:, 0] += np.clip(np.arange(180) - 60, 0, 60) * 3
    row = summary(scene({1: centres}, fps=30, side=30))
    assert row["rest_s"] == pytest.approx(4, abs=0.2)
    assert row["moving_distance_px"] == pytest.approx(180, rel=0.07)
    assert row["distance_px"] > 230
    assert summary(scene({1: centres}, fps=30, side=30), scale=10, rest_speed=20)["moving_distance_mm"] == 0


def test_a_filled_position_is_not_evidence_of_rest():
    filled = {(1, frame): Source.FILLED for frame in range(1, 21)}
    assert summary(scene({1: [(5, 5)] * 31}, source=filled))["rest_s"] == pytest.approx(1)


def test_time_in_zones_adds_up():
    zones = read_regions({"left": {"rectangle": [0, 0, 30, 99]}, "right": {"rectangle": [30, 0, 999, 99]}})
    row = summary(scene({1: straight(range(1, 101), (0, 50), (1, 0))}), zones=zones)
    assert (row["time_in_left_s"], row["time_in_right_s"], row["duration_s"]) == pytest.approx((3, 7, 10))


def test_crossings_count_by_direction_once_and_only_through_the_line():
    paths = {
        1: [(50, y) for y in (30, 45, 55, 70, 55, 45, 30)],
        2: [(20, y) for y in (30, 49, 51, 49, 51, 49, 51, 70)],  # dithers on the line
        3: [(150, 30), (150, 70)],  # passes beyond its end
        4: [(80, 70), (80, 50), (80, 70)],  # touches it
        5: [(90, 30), (90, 51)],  # vanishes just past it
    }
    measured = measure(scene(paths), lines=DOOR)
    assert measured.tracks["crossings_door_in"].to_list() == [1, 1, 0, 0, 1]
    assert measured.tracks["crossings_door_out"].to_list() == [1, 0, 0, 0, 0]
    assert measured.crossings.select("frame", "id", "direction").rows() == [
        (2, 5, "in"),
        (3, 1, "in"),
        (6, 1, "out"),
        (7, 2, "in"),
    ]


@given(st.lists(st.integers(0, 49).map(lambda n: 2 * n + 1), min_size=1, max_size=30))
def test_net_crossings_follow_from_where_a_track_starts_and_ends(heights):
    assume(abs(heights[0] - 50) > 1)
    row = summary(scene({1: [(50, y) for y in heights]}), lines=DOOR)
    assert row["crossings_door_in"] - row["crossings_door_out"] == (heights[-1] > 50) - (heights[0] > 50)


def test_each_kind_of_doubt_is_found_and_clean_tracks_have_none():
    every = range(1, 61)
    paths = {
        1: straight(every, (40, 100), (2, 0)),
        2: straight(every, (160, 100), (-2, 0)),
        3: straight([*range(1, 20), *range(30, 61)], (40, 200), (2, 0)),
        4: straight(range(1, 41), (40, 300), (2, 0)) | straight(range(41, 61), (140, 300), (2, 0)),
        5: straight(range(1, 26), (40, 400), (2, 0)),
        6: straight(range(29, 61), (40, 400), (2, 0)),
        7: straight(range(20, 61), (40, 500), (2, 0)),
    }
    found = measure(scene(paths, size=(600, 600))).doubts.sort("id").select("kind", "id", "other_id", "frame")
    assert found.rows() == [
        ("meeting", 1, 2, 31),
        ("unseen", 3, None, 19),
        ("jump", 4, None, 41),
        ("ends", 5, 6, 25),
        ("begins", 7, None, 20),
    ]
    assert measure(scene({1: paths[1], 2: straight(every, (40, 200), (2, 0))})).doubts.is_empty()


def test_animals_that_share_a_blob_are_one_meeting():
    paths = {1: straight(range(1, 22), (40, 100), (2, 0)), 2: straight(range(1, 22), (80, 109), (-2, 0))}
    shared = {(id, frame): Source.PREDICTED for id in paths for frame in range(9, 14)}
    assert measure(scene(paths, source=shared)).doubts.select("kind", "id", "other_id").rows() == [("meeting", 1, 2)]


@pytest.mark.parametrize("side", [0, 10])
@pytest.mark.parametrize("paths", [{}, {7: [(5, 5)]}, {1: {1: (0, 0), 10**9: (5, 5)}, 2: {2: (1, 1), 3: (1, 1)}}])
def test_empty_and_extreme_tables_are_ordinary(paths, side):
    measured = measure(scene(paths, side=side), lines=DOOR, zones=read_regions({"a": {"circle": [0, 0, 9]}}))
    assert measured.tracks["id"].to_list() == list(paths)
    assert len(measured.frames) == sum(map(len, paths.values()))
    assert measured.crossings.is_empty()
    assert all(isinstance(getattr(measured, name), pl.DataFrame) for name in TABLES)
    assert len(measured.gaps) == (len(paths) == 2) <= len(measured.doubts)


def test_units_are_added_in_the_order_of_the_rows():
    tracks = add_units(scene({1: [(0, 0), (30, 40)], 2: [(10, 0), (10, 10)]}), scale=10, unit="cm")
    assert tracks["x_cm"].tolist() == [0, 1, 3, 1]
    assert tracks["speed_cm_per_s"][2:] == pytest.approx([50, 10])


def test_the_command_takes_places_from_the_settings_and_writes_no_formula(cli, tmp_path):
    write_tracks(scene({1: [(50, 30), (50, 70)]}), tmp_path / "t.csv")
    (tmp_path / "s.toml").write_text('scale = 2\nunit = "cm"\n[lines."=door"]\nline = [[0, 50], [100, 50]]\n')
    options = "--config", tmp_path / "s.toml", "--crossings", tmp_path / "c.csv", "-o", tmp_path / "m.csv"
    assert cli("measure", tmp_path / "t.csv", *options).status == 0
    assert pl.read_csv(tmp_path / "m.csv")["distance_cm"][0] == 20
    assert pl.read_csv(tmp_path / "c.csv").rows() == [(2, 0.1, 1, "'=door", "in")]
    assert cli("measure", tmp_path / "t.csv", "-o", tmp_path / "t.csv").status == 2


@pytest.mark.parametrize("option", [{"scale": 0}, {"scale": np.nan}, {"unit": "=a"}, {"fps": -1}, {"rest_speed": -1}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        measure(scene({1: [(0, 0)]}), **option)


def test_places_may_be_dictionaries():
    tracks = scene({1: straight(range(1, 21), (50, 10), (0, 4))}, fps=10)
    zones, lines = {"all": {"rectangle": [0, 0, 99, 99]}}, {"door": {"line": [[0, 50], [100, 50]]}}
    assert summary(tracks, zones=zones, lines=lines) == summary(tracks, zones=read_regions(zones), lines=DOOR)


def test_a_place_held_before_an_animal_appears_does_not_lower_its_speed():
    path = dict.fromkeys(range(1, 11), (55, 0)) | straight(range(11, 21), (5, 0), (5, 0))
    held = scene({1: path}, source={(1, frame): Source.FILLED for frame in range(1, 11)})
    assert summary(held)["mean_speed_px_per_s"] == pytest.approx(50)


def test_a_zone_outside_the_picture_is_named(caplog):
    measure(scene({1: [(5, 5)]}, size=(100, 100)), zones={"far": {"circle": [500, 50, 20]}})
    assert "The zone far lies outside the picture" in caplog.text


def with_classes(tracks, by_id):
    names = tuple(dict.fromkeys(by_id.values()))
    return replace(tracks, class_id=np.array([names.index(by_id[id]) for id in tracks.id]), class_names=names)


def test_time_in_a_zone_goes_on_through_an_occlusion_but_not_through_an_absence():
    zones = {"z": {"rectangle": [0, 0, 99, 99]}}
    hidden = measure(scene({1: dict.fromkeys([*range(1, 21), *range(81, 101)], (50, 50))}), zones=zones)
    assert hidden.tracks["time_in_z_s"][0] == hidden.visits["duration_s"].item() == pytest.approx(10)
    assert hidden.occupancy["count"].to_list() == [1] * 100
    away = measure(scene({1: dict.fromkeys([*range(1, 21), *range(581, 601)], (50, 50))}), zones=zones)
    assert away.tracks["time_in_z_s"][0] == pytest.approx(4)
    assert away.visits["duration_s"].to_list() == pytest.approx([2, 2])


def test_a_zone_tests_its_anchor():
    tracks, floor = scene({1: [(50, 47)] * 10}), {"rectangle": [0, 50, 99, 99]}
    row = summary(tracks, zones={"body": floor, "feet": floor | {"anchor": "Bottom"}})
    assert (row["time_in_body_s"], row["time_in_feet_s"], row["visits_feet"]) == pytest.approx((0, 1, 1))


def test_visits_have_their_latency_duration_and_distance():
    there_and_back = [(x + 0.5, 50) for x in (*range(0, 100, 2), *range(100, 38, -2))]
    measured = measure(
        scene({1: there_and_back, 2: [(0, 0)] * 5}), zones={"z": {"rectangle": [30, 0, 60, 99]}}, scale=2
    )
    found = measured.visits.select("visit", "first_frame", "last_frame", "latency_s", "duration_s", "distance_mm")
    assert found.to_numpy() == pytest.approx(np.array([[1, 16, 30, 1.5, 1.5, 14], [2, 72, 81, 7.1, 1.0, 9]]))
    assert measured.tracks.select("visits_z", "latency_z_s").rows() == [(2, 1.5), (0, None)]
    assert measured.occupancy.filter(count=1)["frame"].to_list() == [*range(16, 31), *range(72, 82)]


def test_bins_and_counts_split_the_totals_by_time_and_class():
    paths = {1: straight(range(1, 51), (10, 0.5), (0, 2)), 2: straight(range(1, 51), (80, 140.5), (0, -2))}
    measured = measure(with_classes(scene(paths), {1: "car", 2: "bus"}), lines=DOOR, bin_size=2)
    car = measured.bins.filter(id=1).select("bin_start_s", "present_s", "distance_px", "mean_speed_px_per_s")
    assert car.to_numpy() == pytest.approx(np.array([[0, 2, 38, 20], [2, 2, 40, 20], [4, 1, 20, 20]]))
    assert measured.bins["crossings_door_in"].to_list() == [0, 1, 0, 0, 0, 0]
    assert len(measured.counts) == 3 * 2 * 2
    assert measured.counts.filter(count=1).rows() == [(2, 4, "door", "in", "car", 1), (4, 6, "door", "out", "bus", 1)]
    assert all("class" in getattr(measured, name).columns for name in TABLES)


def test_rest_bouts_add_up_to_the_time_at_rest():
    x = np.repeat([0, 5, 0, 5, 0], [20, 10, 30, 10, 10]).cumsum()
    measured = measure(scene({1: [(value, 0) for value in x]}))
    assert measured.rests.select("first_frame", "last_frame", "x_px").rows() == [
        (1, 20, 0),
        (30, 60, 50),
        (70, 80, 100),
    ]
    assert measured.rests["duration_s"].sum() == pytest.approx(measured.tracks["rest_s"][0]) == 5.9


def test_neighbours_contacts_and_polarisation_of_known_paths():
    frames = range(1, 42)
    paths = {
        1: straight(frames, (0, 0), (2, 0)),
        2: straight(frames, (80, 6), (-2, 0)),
        3: straight(frames, (0, 90), (2, 0)),
    }
    measured = measure(scene(paths))
    assert measured.neighbours.filter(frame=21).select("nearest_id", "nearest_distance_px").rows() == [
        (2, 6),
        (1, 6),
        (2, 84),
    ]
    assert measured.contacts.rows() == [pytest.approx((1, 2, 20, 22, 1.9, 0.3, 6))]
    assert measure(scene(paths), contact_distance=2.1, scale=10).contacts["duration_s"].item() == pytest.approx(1.1)
    assert measured.group["polarisation"].to_list() == [None, *[pytest.approx(1 / 3)] * 40]
    apart = replace(tracks := scene(paths), extra={"arena": np.where(tracks.id == 2, "b", "a")})
    assert measure(apart).contacts.is_empty()
    assert measure(apart).neighbours["nearest_id"][:3].to_list() == [3, None, 1]
    assert measure(apart).group.filter(arena="a")["polarisation"][1] == pytest.approx(1)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=2, max_size=20))
def test_the_nearest_neighbour_is_that_of_a_full_search(points):
    distance = np.linalg.norm(np.array(points)[:, None] - points, axis=2) + np.diag([np.inf] * len(points))
    measured = measure(scene({id: [point] for id, point in enumerate(points, 1)}))
    assert measured.neighbours["nearest_distance_px"].to_numpy() == pytest.approx(distance.min(axis=1))
    assert len(measured.contacts) == (distance < 10).sum() / 2


def test_many_files_make_one_table(cli, tmp_path):
    for name, step in (("control", 1), ("treated", 3)):
        write_tracks(scene({1: straight(range(1, 12), (0, 0), (step, 0))}), tmp_path / f"day/{name}.csv")
    write_tracks(scene({}), tmp_path / "day/empty.csv")
    outcome = cli("measure", tmp_path / "day", "--bins", tmp_path / "bins.csv")
    found = pl.read_csv(io.StringIO(outcome.out)).select("file", "distance_px")
    assert found.rows() == [("control.csv", 10), ("treated.csv", 30)]
    assert "empty.csv has no tracks" in outcome.err
    assert pl.read_csv(tmp_path / "bins.csv")["file"].to_list() == ["control.csv", "treated.csv"]
    write_tracks(scene({1: [(0, 0)] * 2}, fps=None), tmp_path / "day/untimed.txt")
    assert "untimed.txt has no times" in cli("measure", tmp_path / "day").err


def test_a_three_way_swap_is_one_doubt_whose_edit_mends_it():
    tracks = scene({id: straight(range(1, 41), (0, 100 * id), (2, 0)) for id in (1, 2, 3, 4)})
    wrong = (tracks.frame > 20) & (tracks.id < 4)
    ids = np.where(wrong, tracks.id % 3 + 1, tracks.id)
    extra = {"id_confidence": np.where(wrong, 0.6, 1), "id_alternative": np.where(wrong, tracks.id, 0)}
    swapped = replace(tracks, id=ids, extra=extra)
    doubts = measure(swapped).doubts
    assert doubts.select("kind", "frame", "doubt").row(0) == ("identity", 21, 0.4)
    assert (doubts["kind"] == "identity").sum() == 1
    mended = edit(swapped, doubts["edit"][0])
    assert (mended.centre[:, 1] == 100 * mended.id).all()
    assert measure(mended).doubts.is_empty()


@pytest.mark.parametrize("word", ["", "manual"])
def test_a_row_added_by_hand_does_not_make_filled_rows_detected(tmp_path, word):
    sources = ["detected", "filled", "filled", word, "detected"]
    rows = "".join(f"{frame},1,{frame},0,9,9,{source}\n" for frame, source in enumerate(sources, 1))
    (tmp_path / "t.csv").write_text(f"frame,id,x,y,w,h,source\n{rows}")
    assert summary(tmp_path / "t.csv", fps=10)["unseen_frames"] == 2


def test_pixels_that_are_not_square_are_measured_as_a_player_shows_them(tmp_path):
    make_clip = pytest.importorskip("tests.io.clips").make_clip
    clip = make_clip(tmp_path / "wide.mp4", count=2, sample_aspect_ratio=Fraction(2))
    walk = {"frame": [1, 2], "id": [1, 1], "x": [10, 13], "y": [10, 18]}
    assert measure(walk, video=clip).tracks["distance_px"].to_list() == [10]
