import threading
from fractions import Fraction

import numpy as np
import pytest

pytest.importorskip("av"), pytest.importorskip("cv2")

from tests.io.clips import make_clip  # noqa: E402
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
