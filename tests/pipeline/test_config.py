from pathlib import Path

import pytest

from trackline import InputError
from trackline.pipeline.config import gather_options, parse_assignments, read_config, write_config
from trackline.pipeline.plan import make_plan
from trackline.trackers.presets import PRESETS

FIXTURE = Path(__file__).parent / "fixtures/settings-1.toml"


def test_the_first_format_is_read():
    options = read_config(FIXTURE)
    assert (options.tracker, options.fps, options.offline, options.scale, options.unit) == (
        "bytetrack",
        25,
        True,
        10,
        "cm",
    )
    assert (options.preset().start_score, options.preset().retention) == (0.4, 2)
    assert [place.name for place in options.arenas + options.zones + options.lines] == ["dish", "food", "door"]


def test_what_is_written_reads_back(tmp_path):
    write_config(tmp_path / "s.toml", read_config(FIXTURE))
    assert read_config(tmp_path / "s.toml").without_defaults() == read_config(FIXTURE).without_defaults()


@pytest.mark.parametrize("tracker", PRESETS)
@pytest.mark.parametrize("given", [{}, {"retention": 2.5}, {"retention_frames": 7}])
def test_every_preset_is_saved_whole_and_can_be_overridden(tmp_path, tracker, given):
    options = gather_options(None, {"tracker": tracker, **given})
    write_config(tmp_path / "s.toml", options)
    assert read_config(tmp_path / "s.toml").without_defaults().preset().rules(30) == options.preset().rules(30)
    assert gather_options(tmp_path / "s.toml", {"retention": 3}).preset().rules(30)["retention_frames"] == 90


def test_every_section_of_format_1_is_read():
    options = read_config(FIXTURE.with_name("settings-every-1.toml"))
    expected = {"tracker": "bytetrack", "boxes": "detected", "fps": 20, "start": 2, "end": 38, "classes": "ant,bee"}
    expected |= {"min_score": 0.2, "detect_every": 2, "camera_motion": "off", "max_speed": 500, "unit": "cm"}
    assert {name: getattr(options, name) for name in expected} == expected
    assert (options.preset().retention, options.preset().weak_cost) == (2, 0.5)
    assert [place.name for place in options.arenas + options.zones + options.lines] == ["dish", "food", "nest", "door"]


@pytest.mark.parametrize(("retention", "tracker"), [("2.0", None), ("2.01", "auto")])
def test_format_1_keeps_its_choice_between_the_blob_tracker_and_auto(tmp_path, retention, tracker):
    text = FIXTURE.with_name("settings-motion-1.toml").read_text()
    (tmp_path / "s.toml").write_text(text.replace("retention = 2.0", f"retention = {retention}"))
    options = read_config(tmp_path / "s.toml")
    assert (options.tracker, options.count, options.polarity, options.threshold) == (tracker, 2, "dark", 20)
    assert make_plan(options).blob_ids == (tracker is None)
    assert (options.preset().start_score, options.preset().retention) == (0.25, float(retention))


def test_a_grid_of_arenas_with_a_count_each_needs_no_other_count(tmp_path):
    (tmp_path / "s.toml").write_text("[arenas.well]\ncircle = [20, 20, 9]\ngrid = [2, 3]\nstep = [20, 20]\ncount = 1")
    write_config(tmp_path / "saved.toml", options := read_config(tmp_path / "s.toml"))
    assert read_config(tmp_path / "saved.toml") == options
    assert make_plan(options).count == 6
    with pytest.raises(InputError, match="add up to 6"):
        gather_options(options, {"count": 5})


def test_a_file_as_a_person_saves_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbf# mine\r\nTracker = "SORT"\r\n\r\ndetect-every =\xc2\xa03.0\r\nretention = 2\r\n'
    )
    options = read_config(tmp_path / "s.toml")
    assert (options.tracker, options.detect_every, options.settings) == ("sort", 3, {"retention": 2})


def test_a_model_with_a_layout_is_found_beside_the_settings(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/m.onnx").touch()
    monkeypatch.chdir(tmp_path)
    write_config("lab/s.toml", gather_options(None, {"detector": "yolox:lab/m.onnx"}))
    assert 'detector = "yolox:m.onnx"' in Path("lab/s.toml").read_text()
    assert read_config("lab/s.toml").detector == f"yolox:{Path('lab/m.onnx')}"


def test_files_are_found_beside_the_settings(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/empty.png").touch()
    monkeypatch.chdir(tmp_path)
    write_config("lab/s.toml", gather_options(None, {"background": "lab/empty.png"}))
    (tmp_path / "lab").rename("moved")
    assert read_config("moved/s.toml").background == str(Path("moved/empty.png"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ofline = true", "did you mean 'offline'"),
        ("[settings]\nretension = 2", "did you mean 'retention'"),
        ("[settings]\ncount = 2", r"above \[settings\]"),
        ("fps = 25\nscale = 2,5", "line 2.*point in decimals"),
        ('fps = "fast"', "fps must be a number"),
        ("fps = 25\nFPS = 30", "twice"),
        ("format_version = 3\nnew_key = 1", "newer trackline"),
        ("settings = 3", "must be a table"),
        ("camera_motion = 3", "camera_motion must be text"),
        ("[arenas.a]\ncircle = [1, 2]", "arenas.a"),
        ("a = " + "[" * 5000, "not TOML"),
        ("\0\0", "not TOML"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=rf"s\.toml.*{message}"):
        read_config(tmp_path / "s.toml")


def test_settings_of_one_tracker_are_not_given_to_another():
    with pytest.raises(InputError, match="for the tracker bytetrack, not sort"):
        gather_options(FIXTURE, {"tracker": "sort"})


def test_assignments_are_typed():
    given = ["retention=2.5", "fuse-score = False", "motion=adaptive", "weights=My Weights.npz"]
    expected = {"retention": 2.5, "fuse_score": False, "motion": "adaptive", "weights": "My Weights.npz"}
    assert parse_assignments(given) == expected
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_assignments(["retention"])
