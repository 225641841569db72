from dataclasses import replace

import numpy as np
import pytest

av, cv2 = pytest.importorskip("av"), pytest.importorskip("cv2")

from tests.analysis.scenes import scene, straight  # noqa: E402
from tests.io.clips import difference, frame_times, make_clip, sound_packets  # noqa: E402
from trackline import write_tracks  # noqa: E402
from trackline.analysis.render.layer import (  # noqa: E402
    Layer,
    bgr_colour,
)
from trackline.analysis.render.overlay import Overlay  # noqa: E402
from trackline.io.video import Video  # noqa: E402
from trackline.rle import encode  # noqa: E402
from trackline.tables import Skeleton  # noqa: E402


def distance_to_colour(pixels, id):
    return np.abs(pixels.astype(int) - bgr_colour(id)).max(axis=-1).min()


@pytest.mark.parametrize("source", [{}, {"turn": (90, False)}, {"pix_fmt": "yuv420p10le", "colorspace": 9}], ids=str)
def test_tracks_are_drawn_on_the_original_footage(cli, tmp_path, source):
    video = make_clip(tmp_path / "a.mp4", count=8, size=(640, 640), sound="aac", **source)
    write_tracks(scene({2: straight([1, 2, 3, 7, 8], (200, 300), (10, 0))}, side=80), tmp_path / "t.csv")
    assert cli("render", video, tmp_path / "t.csv", "-o", tmp_path / "b.mp4").status == 0
    before, after = ([frame.bgr() for frame in Video(path).frames()] for path in (video, tmp_path / "b.mp4"))
    assert distance_to_colour(after[2][250:258, 178:184], 2) < 40  # the id's plate, above the box's left corner
    assert difference(after[2][339:341, 190:250], before[2][339:341, 190:250]) > 20
    assert difference(after[4][320:360], before[4][320:360]) < 1.5  # lost in frame 5: no box
    assert difference(after[2][400:], before[2][400:]) < 1.5
    assert frame_times(tmp_path / "b.mp4") == frame_times(video)
    assert sound_packets(tmp_path / "b.mp4") == sound_packets(video)


def test_a_trail_fades_and_ends():
    overlay = Overlay("circles", trail=1)
    for step in range(30):
        image = np.zeros((200, 400, 3), np.uint8)
        overlay.annotate(image, [1], [[10 + 10 * step, 95, 20 + 10 * step, 105]], time=step / 10)
    brightness = image[100, :, 2]
    assert 0 == brightness[190] < brightness[225] < brightness[255] < brightness[285]


def test_the_broadcast_trail_stays_on_the_ground_as_the_camera_pans():
    ground = cv2.resize(np.random.default_rng(0).integers(0, 120, (30, 60, 3), np.uint8), (600, 300))
    overlay = Overlay("broadcast", trail=5)
    for step in range(20):  # the camera follows a player who runs right, so the box never moves
        plain = ground[:, 6 * step : 6 * step + 400]
        image = plain.copy()
        overlay.annotate(image, [1], [[290, 140, 310, 200]], time=step / 10)
    drawn = np.flatnonzero((image != plain)[198:202].any(axis=(0, 2)))
    assert drawn.min() == pytest.approx(300 - 6 * 19, abs=4)


@pytest.mark.parametrize("style", ["auto", "boxes", "circles", "broadcast"])
def test_rows_that_are_no_boxes_or_far_away_draw_nothing(style):
    image = np.zeros((50, 60, 3), np.uint8)
    Overlay(style).annotate(image, [1, -1, 3], [[np.nan] * 4, [5, 5, 20, 20], [1e12, 1e12, 1e12 + 5, 1e12 + 5]])
    Overlay(style).annotate(image, [], [])
    assert not image.any()


def test_tracks_of_a_longer_video_are_refused(cli, tmp_path):
    write_tracks(scene({1: {99: (20, 20)}}), tmp_path / "t.csv")
    outcome = cli("render", make_clip(tmp_path / "a.mp4"), tmp_path / "t.csv", "-o", tmp_path / "b.mp4")
    assert outcome.status == 2
    assert "reach frame 99" in outcome.err
    assert not (tmp_path / "b.mp4").exists()


def test_labels_show_class_speed_and_running_counts(monkeypatch):
    written = []
    monkeypatch.setattr(Layer, "tag", lambda self, text, *place, **more: written.append(text))
    places = {"lines": {"gate": {"line": [[0, 50], [99, 50]]}}, "zones": {"yard": {"rectangle": [0, 50, 99, 99]}}}
    overlay = Overlay(labels="id,class,speed", scale=2, unit="m", fps=10, class_names={2: "car"}, **places)
    for y in range(20, 80, 2):
        written.clear()
        overlay.annotate(np.zeros((100, 100, 3), np.uint8), [7], [[40, y, 50, y + 10, 0.9, 2]])
    assert written == ["7, car, 36 km/h", "yard: 1 now, 1 entered", "gate", "in 1", "out 0"]


def test_keypoints_masks_and_oriented_boxes_are_drawn():
    tracks, mask = scene({1: [(100, 100)]}, side=120), np.zeros((200, 200), bool)
    mask[50:70, 130:150] = True
    extra = {
        "obb": np.array([[100, 100, 80, 80, np.pi / 4]]),
        "mask": encode([mask]),
        "mask_size": np.array([[200, 200]]),
    }
    extra["keypoints"] = np.array([[[80, 100.5, 1], [120, 100.5, 1], [np.nan] * 3]])
    image = np.zeros((200, 200, 3), np.uint8)
    Overlay(trail=0).annotate(image, replace(tracks, extra=extra, skeleton=Skeleton(("a", "b", "c"), ((0, 1), (1, 2)))))
    drawn = image.any(axis=2)
    assert drawn[50:70, 130:150].all()
    assert drawn[100, 80:120].all()  # the skeleton's edge
    assert drawn[127:130, 127:130].any()  # the turned side
    assert not drawn[155:165, 130:165].any()  # the upright box's corner
