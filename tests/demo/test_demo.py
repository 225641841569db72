import re

import numpy as np
import pytest

from trackline import errors, evaluate
from trackline.demo.walks import walk


def printed(outcome, name):
    return float(re.search(rf"overlap:.*{name} ([\d.]+)", outcome.out)[1])


def test_the_demo_tracks_its_video_and_prints_the_true_score(cli, tmp_path):
    pytest.importorskip("av")
    outcome = cli("demo", "-o", tmp_path, "--frames", 60)
    scores = evaluate(tmp_path / "insects-truth.txt", tmp_path / "insects-tracks.csv")
    assert printed(outcome, "IDF1") == pytest.approx(scores["IDF1"], abs=0.1)
    assert scores["IDF1"] > 90
    assert len(list(tmp_path.glob("[!.]*"))) == 6
    assert all(str(path) in outcome.out for path in tmp_path.glob("[!.]*"))


def test_a_plain_install_tracks_boxes_and_says_how_to_get_video(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    outcome = cli("demo", "-o", tmp_path, "--frames", 60)
    assert printed(outcome, "IDF1") > 80
    assert '[video]"' in outcome.out


def test_walks_repeat_by_seed_and_stay_in_the_picture():
    boxes = walk(seed=3, count=20, frames=300, size=(320, 240)).truth().box
    assert (boxes > 0).all()
    assert (boxes[:, 2:] < (320, 240)).all()
    assert np.array_equal(boxes, walk(seed=3, count=20, frames=300, size=(320, 240)).truth().box)


def test_the_truth_is_where_the_insects_are_drawn(tmp_path):
    pytest.importorskip("av")
    from trackline.demo.insects import simulate
    from trackline.io.video import Video

    truth = simulate(tmp_path / "a.mp4", count=1, frames=20)
    for frame, centre in zip(Video(tmp_path / "a.mp4").frames(), truth.centre, strict=True):
        dark = np.argwhere(frame.grey() < 120)[:, ::-1] + 0.5
        assert dark.mean(axis=0) == pytest.approx(centre, abs=1.5)
