"""Shot boundary (scene cut) detection, from a thumbnail of each frame."""

from collections import deque

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trackline.types import Float32s, Image, Ints

_THUMBNAIL = (16, 12)
_LEAST_CHANGE = 14.0
"""Mean difference of the thumbnails, of 255."""
_SPIKE = 3.0
_FLASH = 3
"""A picture that comes back within this many frames was only interrupted."""


def thumbnail(image: Image) -> Float32s:
    """What `CutFinder` keeps of a BGR frame."""
    coarse = cv2.resize(image, (4 * _THUMBNAIL[0], 4 * _THUMBNAIL[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(coarse, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)


class CutFinder:
    """Finds hard cuts. A false cut would end a mask too early, so flashes, shakes and quick pans do not count."""

    def __init__(self) -> None:
        self._recent: deque[Float32s] = deque(maxlen=_FLASH + 1)
        self._change: list[float] = []
        self._new: list[bool] = []

    def add(self, small: Float32s) -> None:
        """Take the next frame's `thumbnail`."""
        self._change.append(_distance(small, self._recent[-1]) if self._recent else 0.0)
        self._new.append(self._change[-1] > _LEAST_CHANGE and not _alike(small, self._recent[-1]))
        for age, earlier in enumerate(reversed(self._recent)):
            if age and any(self._new[-age - 1 :]) and _distance(small, earlier) < _LEAST_CHANGE:
                self._new[-age - 1 :] = [False] * (age + 1)
        self._recent.append(small)

    def cuts(self) -> Ints:
        """The first frame of each shot but the first."""
        change = np.array(self._change)
        usual = np.median(sliding_window_view(np.pad(change, 4, "reflect"), 9), axis=1)
        return np.flatnonzero(np.array(self._new) & (change > _SPIKE * usual)) + 1


def _distance(a: Float32s, b: Float32s) -> float:
    return float(cv2.norm(a, b, cv2.NORM_L1) / a.size)


def _alike(a: Float32s, b: Float32s) -> bool:
    """Whether two thumbnails differ mostly in brightness, contrast and a small shift."""
    middle = b[2:-2, 2:-2]
    return bool(middle.std(axis=(0, 1)).max() > 1 and cv2.matchTemplate(a, middle, cv2.TM_CCOEFF_NORMED).max() > 0.75)
