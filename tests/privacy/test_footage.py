"""The built-in detectors on real footage: what is masked, and what is left alone."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.privacy import score_masks, score_mirrored
from tests.privacy.scenes import hidden, is_painted, moved, played, save, scene, table
from trackline import InputError, LiveMasker, anonymize, plan_masks
from trackline.boxes import grow, shared_areas
from trackline.detect.views import View, detect_in_view, is_due
from trackline.io.video import Video
from trackline.privacy.detect import Finder, find_all
from trackline.privacy.edit import exempt
from trackline.privacy.verify import verified

FACE = np.array([138, 62, 188, 115])
"""In the `portrait`."""


@pytest.fixture
def data(shared, monkeypatch):
    monkeypatch.setenv("TRACKLINE_MODELS", str(shared / "models"))
    return shared / "data"


@pytest.fixture
def portrait(data):
    return next(Video(data / "video/david/video.mpg").pick([331])).bgr()


@pytest.mark.parametrize("mirrored", [False, True])
def test_faces_at_either_edge_are_masked_but_hands_and_bottles_are_not(data, tmp_path, mirrored):
    folder = data / "video/arm-wrestling"
    score = score_mirrored(folder, tmp_path) if mirrored else score_masks(folder, plan_masks(folder / "video.mp4"))
    assert score["area"] <= 0.153 and score["leaks"] <= 1  # one of the labels is on a window


def test_a_dark_face_beside_a_lit_one_scores_as_well(portrait):
    rows = Finder().search(np.hstack([portrait, portrait // 12]), (1.0, 1.01))
    assert sorted(rows[rows[:, 4] > 0.8, 0] // 320) == [0, 1]


def test_a_long_video_is_verified_in_stretches_with_the_same_result(portrait, tmp_path, monkeypatch):
    video = save(tmp_path / "in.mp4", [np.roll(portrait, 3 * k, 1) for k in range(20)])
    whole = plan_masks(video)
    monkeypatch.setattr("trackline.privacy.detect._CROP_BYTES", 1)
    assert len(whole) == 20 and np.array_equal(plan_masks(video).box, whole.box)


def test_a_speaker_can_be_kept_and_no_one_else_shows(data):
    masks = plan_masks((folder := data / "video/stage") / "video.mp4")
    assert score_masks(folder, masks)["leaks"] == 0
    kept = exempt(masks, speaker := int(masks.id[masks.frame == 100][0]))
    shot = np.arange(83, 212)
    face = masks.take(masks.id == speaker)
    assert face.frame.tolist() == shot.tolist()
    bare = [shared_areas(kept.box[kept.frame == f], box[None]).sum() == 0 for f, box in zip(shot, grow(face.box, -0.2))]
    assert np.mean(bare) >= 0.9
    assert (~np.isin(kept.frame, shot)).sum() == (~np.isin(masks.frame, shot)).sum()


def test_a_face_seen_once_is_masked(portrait, tmp_path):
    masks = plan_masks(save(tmp_path / "in.mp4", [scene()] * 7 + [portrait] + [scene()] * 7))
    assert hidden(masks, 8, FACE)


@pytest.mark.parametrize("width", [640, 900])
def test_a_face_on_the_seam_of_a_panorama_is_hidden_on_both_sides(portrait, tmp_path, width):
    picture = np.full((320, width, 3), 90, np.uint8)
    picture[40:280, 160:480] = portrait
    cv2.imwrite(str(tmp_path / "in.png"), np.roll(picture, -323, 1))
    anonymize(tmp_path / "in.png", tmp_path / "out.png")
    assert is_painted(np.roll(cv2.imread(str(tmp_path / "out.png")), 323, 1), moved(FACE, 160, 40))


def test_every_page_of_a_tiff_is_searched_as_a_still(portrait, tmp_path):
    cv2.imwritemulti(str(tmp_path / "in.tif"), [scene(), portrait[::-1].copy(), scene()])
    assert anonymize(tmp_path / "in.tif", tmp_path / "out.tif").frame.tolist().count(2) > 0
    blank, face, _ = cv2.imreadmulti(str(tmp_path / "out.tif"))[1]
    assert is_painted(face[::-1], FACE) and np.array_equal(blank, scene())


def test_a_tilted_plate_is_covered(data, tmp_path):
    folder = data / "video/motorcycle"
    frame, _, x, y, w, h = np.loadtxt(folder / "gt/gt.txt", delimiter=",")[0, :6]
    images = [one.bgr()[200:520, 240:720] for one in Video(folder / "video.mp4").frames(int(frame), int(frame) + 5)]
    anonymize(save(tmp_path / "in.mp4", images), tmp_path / "out.mp4", hide="plates")
    assert is_painted(played(tmp_path / "out.mp4")[0], moved([x, y, x + w, y + h], -240, -200))


def test_one_message_names_every_missing_model(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no route to the hub")

    monkeypatch.setenv("TRACKLINE_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"(?s)faces.*no route to the hub.*plates.*y5fu"):
        plan_masks(save(tmp_path / "in.mp4", [scene()]), hide="faces,plates")


@pytest.mark.parametrize("view", [View(), View(90), View(270, -1), View(0, 0.7), View(180)])
@pytest.mark.parametrize("scale", [0.3, 2.0])
def test_a_box_found_in_a_view_comes_back_to_its_place(view, scale):
    def bright(image):
        x, y, w, h = cv2.boundingRect((image[..., 0] > 127).astype(np.uint8))
        return [[x, y, x + w, y + h, 1, 0]]

    image = np.zeros((200, 300, 3), np.uint8)
    image[20:60, 200:280] = 255
    for crop in ((), (np.array([240, 40]), int(120 * scale))):
        assert detect_in_view(bright, image, view, scale, *crop)[0, :4] == pytest.approx(
            [200, 20, 280, 60], abs=1 / scale
        )


def test_a_view_comes_once_in_each_period_and_in_the_first_frame():
    assert [k for k in range(30) if is_due((k / 30, (k + 1) / 30), 0.4, 0.5)] == [0, 6, 18]


@pytest.mark.parametrize(("frames", "side"), [(1, 50), (2, 50), (2, 28)])
def test_a_small_face_that_shows_briefly_between_key_frames_of_a_pan_is_masked(portrait, tmp_path, frames, side):
    wall = cv2.resize(np.random.default_rng(0).integers(60, 200, (20, 50, 3), np.uint8), (900, 360))
    images = [wall[:, 3 * k : 3 * k + 640].copy() for k in range(24)]
    for image in images[16 : 16 + frames]:
        small = cv2.resize(portrait[38:138, 113:213], (side, side), interpolation=cv2.INTER_AREA)
        image[200 : 200 + side, 400 : 400 + side] = small
    masks = plan_masks(save(tmp_path / "in.mp4", images))
    face = moved(np.array([0.26, 0.24, 0.74, 0.76]) * side, 400, 200)
    assert all(hidden(masks, 17 + k, face) for k in range(frames))


def test_a_picture_that_only_moves_is_mostly_skipped_and_the_face_is_carried(portrait, tmp_path):
    wide = cv2.copyMakeBorder(portrait, 0, 0, 0, 60, cv2.BORDER_REPLICATE)
    video = Video(save(tmp_path / "in.mp4", [wide[:, 2 * k : 2 * k + 320] for k in range(25)]))
    found = find_all(video, Finder(), skip=True)[0]
    face = found.take(found.score > 0.8)
    assert face.frame.tolist() == list(range(1, 26)) and face.extra["carried"].sum() >= 12
    assert np.ptp(face.centre[:, 0] + 2 * face.frame) < 5


def test_a_live_masker_hides_a_face_on_its_side_in_every_picture(portrait):
    masker, turned = LiveMasker(fps=25), np.ascontiguousarray(np.rot90(portrait))
    assert all(is_painted(np.rot90(masker(turned), -1), FACE) for _ in range(15))


@pytest.mark.parametrize(
    ("box", "angle", "is_masked"),
    [([0, 0, 320, 240], 90, False), ([150, 95, 175, 112], 0, False), ([10, 10, 110, 90], 90, True)],
    ids=["a group on its side", "a mouth", "another face on its side"],
)
def test_a_brief_find_around_or_inside_a_sure_face_is_dropped(data, box, angle, is_masked):
    found = table([*((frame, FACE) for frame in range(1, 11)), (10, box)], size=(320, 240))
    extra = {"angle": np.array([0] * 10 + [angle]), "evidence": np.array([0.9] * 10 + [0.7])}
    found = replace(found, class_id=np.zeros(11, np.int64), extra=extra)
    kept = verified(Video(data / "video/david/video.mpg"), Finder(), found, np.zeros(0, np.int64), None)
    assert len(kept) == 10 + is_masked
