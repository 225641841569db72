"""Footage and mistakes that would leave something uncovered."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from tests.io.clips import difference, picture
from tests.io.test_changing_size import joined
from tests.privacy.scenes import B, hidden, is_painted, moved, played, save, scene, table
from trackline import InputError, LiveMasker, anonymize, plan_masks
from trackline.io.video import Video


@pytest.fixture
def david(shared, monkeypatch):
    """Thirty pictures of one face, and its boxes."""
    monkeypatch.setenv("TRACKLINE_MODELS", str(shared / "models"))
    folder = shared / "data/video/david"
    corner, size = np.hsplit(np.loadtxt(folder / "gt/gt.txt", delimiter=",")[400:430, 2:6], 2)
    return [frame.bgr() for frame in Video(folder / "video.mpg").frames(401, 430)], np.hstack([corner, corner + size])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_face_that_is_not_upright_is_hidden(david, tmp_path, turns):
    images, boxes = david
    anonymize(save(tmp_path / "in.mp4", [np.rot90(image, turns) for image in images]), tmp_path / "out.mp4")
    assert all(is_painted(np.rot90(image, -turns), box) for image, box in zip(played(tmp_path / "out.mp4"), boxes))


def test_a_face_in_pixels_that_are_not_square_is_detected(david, tmp_path):
    images, boxes = david
    squeezed = [cv2.resize(image, (160, 240), interpolation=cv2.INTER_AREA) for image in images]
    masks = plan_masks(save(tmp_path / "in.mp4", squeezed, sample_aspect_ratio=Fraction(2)))
    assert set(masks.frame[masks.source == 0]) == set(range(1, 31))
    assert all(hidden(masks, frame, box * (0.5, 1, 0.5, 1)) for frame, box in enumerate(boxes, 1))


def test_a_plate_detected_three_times_is_hidden_for_as_long_as_it_is_plainly_there(tmp_path):
    path = [moved([20, 100, 70, 124], 3 * k, k) for k in range(70)]
    video = save(tmp_path / "in.mp4", [scene((box, 1)) for box in path])
    found = table([(f, path[f - 1]) for f in (60, 61, 62)], length=70, size=(320, 240))
    anonymize(video, tmp_path / "out.mp4", detections=found)
    assert all(is_painted(image, box) for image, box in zip(played(tmp_path / "out.mp4"), path))


def test_a_gap_with_a_jerk_in_it_is_hidden_in_the_output(tmp_path):
    path = [moved(B, 2 * f + 40 * (f > 11)) for f in range(1, 21)]
    video = save(tmp_path / "in.mp4", [scene((box, 1)) for box in path])
    found = table([(f, path[f - 1]) for f in (*range(1, 11), *range(14, 21))], length=20, size=(320, 240))
    anonymize(video, tmp_path / "out.mp4", detections=found)
    assert all(is_painted(image, box) for image, box in zip(played(tmp_path / "out.mp4"), path))


def test_a_track_of_weak_detections_alone_is_masked(tmp_path):
    video = save(tmp_path / "in.mp4", [scene((B, 1))] * 30)
    found = table([(f, B, 0.4) for f in range(1, 31)], length=30, size=(320, 240))
    assert hidden(plan_masks(video, detections=found, confident=0.5), 15, B)


@pytest.mark.parametrize(("size", "length"), [((640, 480), 20), ((320, 240), 40)])
def test_the_masks_of_another_video_are_refused(cli, tmp_path, size, length):
    own = save(tmp_path / "own.mp4", [scene((B, 1))] * 20)
    other = save(tmp_path / "other.mp4", [scene(size=size)] * length)
    (tmp_path / "found.csv").write_text("frame,x,y,w,h\n5,100,100,40,80\n")
    cli("masks", own, "--detections", tmp_path / "found.csv", "-o", masks := tmp_path / "masks.csv")
    masks.write_text(masks.read_text() + "20,,1,1,9,9\n")  # a row added by hand
    refused = cli("anonymize", other, "--masks", masks, "-o", tmp_path / "out.mp4")
    assert refused.status == 2 and "were made for 20 frames of 320 x 240 pixels" in refused.err
    accepted = cli("anonymize", own, "--masks", masks, "-o", tmp_path / "out.mp4")
    assert accepted.status == 0 and len(accepted.err.splitlines()) == 1


def test_a_percentage_or_normalised_boxes_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a percentage"):
        plan_masks(table([(1, B)]), confident=50)
    with pytest.raises(InputError, match="multiply them"):
        plan_masks(save(tmp_path / "in.mp4", [scene()] * 2), detector=lambda image: [[0.4, 0.1, 0.8, 0.3, 0.9]])
    with pytest.raises(InputError, match="multiply them"):
        LiveMasker()(scene(), [[0.4, 0.1, 0.8, 0.3, 0.9]])


def test_a_batch_ends_by_naming_the_files_in_which_nothing_was_hidden(cli, tmp_path):
    (tmp_path / "full.csv").write_text("frame,x,y,w,h\n5,100,100,40,80\n")
    (tmp_path / "none.csv").write_text("frame,x,y,w,h\n")
    outcome = cli("masks", tmp_path / "full.csv", tmp_path / "none.csv", "-o", tmp_path / "out")
    assert outcome.err.splitlines()[-1] == f"These had warnings, so check them: {tmp_path / 'none.csv'}"


def test_a_brief_larger_part_is_written_at_its_own_size_with_the_masks_in_place(tmp_path):
    video = joined(tmp_path, {"count": 2}, {"size": (384, 128), "count": 1}, {"count": 300}, suffix=".mp4")
    (tmp_path / "masks.csv").write_text("frame,x,y,w,h\n1-3,24,24,24,16\n")  # on the first frames' 96 x 64
    anonymize(video, tmp_path / "out.mp4", masks=tmp_path / "masks.csv")
    first, _, large = (frame.bgr() for frame in Video(tmp_path / "out.mp4").frames(end=3))
    assert is_painted(first, np.array([144, 48, 192, 80])) and is_painted(large, np.array([96, 32, 192, 96]))
    assert difference(large[:, 200:], picture(1, (384, 128))[:, 200:]) < 4


@pytest.mark.parametrize("settings", [{}, {"policy": "hold", "hold_frames": 0}])
def test_detections_that_may_count_from_0_are_covered_either_way(tmp_path, settings):
    path = [moved([10, 100, 34, 124], 12 * k) for k in range(20)]
    video = save(tmp_path / "in.mp4", [scene((box, 1)) for box in path])
    rows = "".join(f"{k},{path[k][0]},100,24,24\n" for k in range(3, 17))
    (tmp_path / "found.csv").write_text("frame,x,y,w,h\n" + rows)
    masks = plan_masks(video, detections=tmp_path / "found.csv", **settings)
    assert all(hidden(masks, k + 1, path[k]) and hidden(masks, k, path[k]) for k in range(3, 17))


@pytest.mark.parametrize("scores", [(0.4, 6.0, -3.0), (-0.6, -0.2, -0.9), (-0.2, 0.9, -2.0)])
def test_logits_and_negative_scores_are_masked(scores):
    rows = [(f, moved(B, 150 * k), score) for f in range(1, 11) for k, score in enumerate(scores)]
    assert hidden(plan_masks(table(rows)), 5, B)
