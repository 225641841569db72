import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trackline.detect.views import Tiled


def squares(image):
    """Finds white patches from 8 to 60 pixels wide."""
    stats = cv2.connectedComponentsWithStats((image > 127).astype(np.uint8))[2][1:]
    return [(x, y, x + w, y + h, 0.9, 0) for x, y, w, h, _ in stats if 8 <= w <= 60]


@given(st.integers(0, 500), st.integers(0, 200), st.integers(8, 290))
def test_an_object_of_any_size_is_found_once_and_whole_wherever_the_seams_fall(x, y, side):
    image = np.zeros((500, 800), np.uint8)
    image[y : y + side, x : x + side] = 255
    found = Tiled(detector=squares, tile=160, seam=40, step=2, coarsest=100, nms_iou=0.3)(image)
    assert len(found) == 1
    assert np.abs(found[0, :4] - (x, y, x + side, y + side)).max() <= 0.15 * side
