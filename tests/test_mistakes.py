"""A newcomer's likely mistakes get a message that names the cure, and leave no file behind."""

import os
import sys

import pytest

from trackline import errors, write_tracks
from trackline.demo.walks import walk
from trackline.detect.choose import load_detector


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    walks = walk(seed=0, count=3, frames=10, size=(640, 360))
    write_tracks(walks.truth(), tmp_path / "tracks.csv")
    write_tracks(walks.noisy_detections(0), tmp_path / "boxes.csv")
    (tmp_path / "clip.mp4").write_bytes(b"\0\xff")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track clip.mp4 -o tracked.mp4", "give --render tracked.mp4"),
        ("track clip.mp4 -o boxes.csv/out.csv", "boxes.csv is a file"),
        ("report clip.mp4 -o page.html", "clip.mp4 is a video or picture"),
        ("eval tracks.csv clip.mp4", "clip.mp4 is a video or picture"),
        ("measure tracks.csv -o first.csv --frames boxes.csv/second.csv", "boxes.csv is a file"),
    ],
)
def test_refused(cli, folder, command, message):
    before, outcome = set(folder.iterdir()), cli(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert set(folder.iterdir()) == before


def test_a_read_only_folder_is_refused_before_the_input_is_read(cli, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # permissions do not bind root
    assert "is read-only" in cli("track", "clip.mp4", "-o", "new/out.csv").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track boxes.csv --min-score 50", "--min-score 50 drops every detection"),
        ("eval tracks.csv tracks.csv --class cat", "tracks.csv has no classes"),
    ],
)
def test_warned(cli, command, message):
    outcome = cli(*command.split())
    assert outcome.status == 0
    assert message in outcome.err


@pytest.mark.parametrize("name", ["det/det.txt", "gt/gt.txt"])
def test_a_sequence_s_own_files_are_never_replaced(cli, folder, name):
    for each in ("det/det.txt", "gt/gt.txt"):
        (folder / "walk" / each).parent.mkdir(parents=True)
        (folder / "walk" / each).write_text("1,1,10,10,20,40,1\n")
    assert "is also an input" in cli("track", "walk", "-o", f"walk/{name}").err
    assert (folder / "walk" / name).read_text() == "1,1,10,10,20,40,1\n"


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("track clip.mp4", "video"),
        ("train rnn -o weights.npz", "train"),
        ("tune . -o settings.toml", "tune"),
        ("track boxes.csv -o out/ --ray auto", "cluster"),
    ],
)
def test_a_missing_extra_names_its_install_command(cli, monkeypatch, command, extra):
    monkeypatch.delitem(sys.modules, "trackline.io.video", raising=False)
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert f'pip install ".[{extra}]"' in cli(*command.split()).err


def test_a_hub_model_names_the_hub_extra_even_if_torch_is_missing(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: name == "cv2" or None)
    with pytest.raises(ImportError, match=r"\[hub\]"):
        load_detector("hf:some/model")
