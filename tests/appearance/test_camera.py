import numpy as np
import pytest

cv2 = pytest.importorskip("cv2")

from trackline.camera import CameraEstimator  # noqa: E402

STILL = np.eye(2, 3)


def scenery(size, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (30, 40, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def motion(first, second, boxes=()):
    estimator = CameraEstimator()
    np.testing.assert_array_equal(estimator(first, boxes), STILL)
    return estimator(second, boxes)


@pytest.mark.parametrize("size", [(320, 240), (853, 481), (1920, 1080)])
def test_a_turn_zoom_and_shift_are_recovered(size):
    truth = cv2.getRotationMatrix2D((100, 50), 1.0, 1.02) + np.array([[0, 0, 9], [0, 0, -4]])
    found = motion(scenery(size), cv2.warpAffine(scenery(size), truth, size, borderMode=cv2.BORDER_REFLECT))
    assert np.abs((found - truth) @ np.array([[0, 0, 1], [*size, 1]]).T).max() < 0.5


def test_objects_in_boxes_are_not_the_camera():
    first = scenery((640, 480))
    second = first.copy()
    second[:, 6:426] = first[:, :420]
    assert motion(first, second)[0, 2] == pytest.approx(6, abs=0.2)
    np.testing.assert_array_equal(motion(first, second, [[0, 0, 440, 480], [np.nan, 0, 1, np.inf]]), STILL)


def test_pictures_that_say_nothing_mean_no_motion():
    random, rich = np.random.default_rng(0), scenery((640, 480))
    black, grey = np.zeros_like(rich), np.full((480, 640), 90, np.uint8)
    noise = [random.integers(0, 4, (480, 640), np.uint8) for _ in range(2)]
    estimator = CameraEstimator()
    for image in (black, black, rich, rich, black, grey, *noise, rich, scenery((640, 480), 1), rich[:99], rich[:1, :1]):
        np.testing.assert_array_equal(estimator(image), STILL)


def test_a_refilled_buffer_does_not_hide_the_motion():
    buffer, estimator = scenery((320, 240))[:, :, 0].copy(), CameraEstimator()
    estimator(buffer)
    buffer[:] = np.roll(buffer, 3, axis=1)
    assert estimator(buffer)[0, 2] == pytest.approx(3, abs=0.1)
