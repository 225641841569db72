import threading
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("av"), pytest.importorskip("cv2")

import trackline  # noqa: E402
from tests.io.clips import make_clip  # noqa: E402
from trackline import rle  # noqa: E402
from trackline.detect.scan import scan  # noqa: E402
from trackline.io.video import Video  # noqa: E402


def red_corner(image):
    """The box of the red patch in a test picture."""
    rows, columns = np.nonzero((image[..., 2] > 150) & (image[..., 1] < 80))
    return [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.9, 0]]


@pytest.mark.parametrize("threads", [None, 3])
def test_chosen_frames_are_detected_and_visited_in_order(tmp_path, threads):
    seen, callers = [], set()

    def detector(image, *, number):
        callers.add(threading.current_thread())
        return [[0, 0, number, 9]]

    found = scan(
        Video(make_clip(tmp_path / "a.mp4", count=29)),
        detector,
        start=3,
        end=26,
        every=2,
        options=lambda frame: {"number": frame.number},
        visit=lambda frame, found: seen.append((frame.number, found.rows[0, 2])),
        threads=threads,
    )
    assert found.frame.tolist() == found.box[:, 2].tolist() == list(range(3, 27, 2))
    assert seen == [(number, number) for number in range(3, 27, 2)]
    assert found.time == pytest.approx((found.frame - 1) / 30)
    assert (callers == {threading.current_thread()}) == (threads is None)


def test_the_detector_sees_square_pixels_and_boxes_are_in_stored_ones(tmp_path):
    shapes = set()
    video = Video(make_clip(tmp_path / "a.mp4", count=2, sample_aspect_ratio=Fraction(2)))
    found = scan(video, lambda image: shapes.add(image.shape) or red_corner(image))
    assert shapes == {(64, 192, 3)}
    np.testing.assert_allclose(found.box, [[0, 0, 24, 16]] * 2, atol=1)


def test_payloads_reach_the_tracks_in_the_frames_own_pixels(tmp_path):
    mask, calls = np.zeros((1, 64, 192), bool), []
    mask[0, 10:30, 40:80] = True

    def detector(image):
        calls.append(1)
        found = {"boxes": [[40, 10, 80, 30]], "scores": [0.9], "keypoints": [[[50, 20, 1], [70, 25, 1]]], "masks": mask}
        return found if len(calls) != 4 else {"boxes": []}

    clip = make_clip(tmp_path / "a.mp4", sample_aspect_ratio=Fraction(2))
    tracks = trackline.track(clip, "bytetrack", detector=detector, min_score=0.5)
    assert tracks.frame.tolist() == [1, 2, 3, *range(5, 13)]
    assert tracks.extra["keypoints"].tolist() == [[[25, 20, 1], [35, 25, 1]]] * 11
    assert (rle.decode(tracks.extra["mask"][-1], tracks.extra["mask_size"][-1]) == mask[0, :, ::2]).all()


def test_an_oriented_box_follows_the_stretch_of_its_picture(tmp_path):
    video = Video(make_clip(tmp_path / "a.mp4", count=1, sample_aspect_ratio=Fraction(2)))
    found = scan(video, lambda image: {"obb": [[80, 30, 40, 10, np.pi / 2]]})
    np.testing.assert_allclose(found.extra["obb"], [[40, 30, 40, 5, np.pi / 2]])
    np.testing.assert_allclose(found.box, [[37.5, 10, 42.5, 50]])


def test_classes_keep_their_names_from_a_model_a_result_or_text_labels(tmp_path):
    video, names = Video(make_clip(tmp_path / "a.mp4", count=3)), {0: "ant", 1: "bee"}
    boxes = SimpleNamespace(xyxy=[[0, 0, 9, 9], [20, 0, 29, 9]], conf=[0.9, 0.8], cls=[0, 1])

    def model(image):
        return [SimpleNamespace(boxes=boxes, names=names)]

    assert scan(video, model).class_names == ("ant", "bee")
    model.names = names
    assert set(trackline.track(video.path, "bytetrack", detector=model, classes="bee").class_id) == {1}
    labels, box = iter(["cat", "dog", "cat"]), {"xmin": 0, "ymin": 0, "xmax": 9, "ymax": 9}
    found = scan(video, lambda image: [{"score": 0.9, "label": next(labels), "box": box}])
    assert (found.class_names, found.class_id.tolist()) == (("cat", "dog"), [0, 1, 0])
