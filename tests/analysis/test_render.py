import numpy as np
import pytest

av, cv2 = pytest.importorskip("av"), pytest.importorskip("cv2")

from tests.analysis.scenes import scene, straight  # noqa: E402
from tests.io.clips import difference, frame_times, make_clip, sound_packets  # noqa: E402
from trackline import write_tracks  # noqa: E402
from trackline.analysis.render.layer import bgr_colour  # noqa: E402
from trackline.analysis.render.overlay import Overlay  # noqa: E402
from trackline.io.video import Video  # noqa: E402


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
        overlay.draw(image, step / 10, [1], [[10 + 10 * step, 95, 20 + 10 * step, 105]])
    brightness = image[100, :, 2]
    assert 0 == brightness[190] < brightness[225] < brightness[255] < brightness[285]


def test_the_broadcast_trail_stays_on_the_ground_as_the_camera_pans():
    ground = cv2.resize(np.random.default_rng(0).integers(0, 120, (30, 60, 3), np.uint8), (600, 300))
    overlay = Overlay("broadcast", trail=5)
    for step in range(20):  # the camera follows a player who runs right, so the box never moves
        plain = ground[:, 6 * step : 6 * step + 400]
        image = plain.copy()
        overlay.draw(image, step / 10, [1], [[290, 140, 310, 200]])
    drawn = np.flatnonzero((image != plain)[198:202].any(axis=(0, 2)))
    assert drawn.min() == pytest.approx(300 - 6 * 19, abs=4)


@pytest.mark.parametrize("style", ["auto", "boxes", "circles", "broadcast"])
def test_rows_that_are_no_boxes_or_far_away_draw_nothing(style):
    image = np.zeros((50, 60, 3), np.uint8)
    Overlay(style).draw(image, 0, [1, -1, 3], [[np.nan] * 4, [5, 5, 20, 20], [1e12, 1e12, 1e12 + 5, 1e12 + 5]])
    Overlay(style).draw(image, 0, [], [])
    assert not image.any()


def test_tracks_of_a_longer_video_are_refused(cli, tmp_path):
    write_tracks(scene({1: {99: (20, 20)}}), tmp_path / "t.csv")
    outcome = cli("render", make_clip(tmp_path / "a.mp4"), tmp_path / "t.csv", "-o", tmp_path / "b.mp4")
    assert outcome.status == 2
    assert "reach frame 99" in outcome.err
    assert not (tmp_path / "b.mp4").exists()
