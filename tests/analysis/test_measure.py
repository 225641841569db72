import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.scenes import scene, straight
from trackline import InputError, Source, measure, write_tracks
from trackline.analysis.measure import add_units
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
