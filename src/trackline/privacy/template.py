"""Follow one object from frame to frame by its pixels."""

import cv2
import numpy as np

from trackline.types import Float32s, Floats, Image

_SIDE = 32
"""The template's width and height. It shows the object with some of its surroundings, such as hair and neck."""
_CONTEXT = 1.6
_SEARCH = 18
"""Template pixels by which the object may move in a frame: nine tenths of its own size."""
_INNER = slice(6, 26)
_SCALES = (1.0, 0.95, 1.05)
_LEARNING = 0.25
_DARK = 45.0

_offsets = np.arange(-_SEARCH, _SEARCH + 1) / _SEARCH
_PENALTY = (0.08 * np.hypot(*np.meshgrid(_offsets, _offsets))).astype(np.float32)


class Template:
    """An object's look, matched by normalised correlation, which ignores brightness and contrast."""

    def __init__(self, grey: Image, box: Floats) -> None:
        self._centre, self._size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        self._velocity = np.zeros(2)
        self._first = self._last = self._look = _unit(self._cut(grey, self._centre, 1.0, _SIDE))
        self.match = 1.0
        """Correlation with the recent frames."""
        self.likeness = 1.0
        """Correlation of the object itself with its first look."""
        self.steadiness = 1.0
        """Correlation of the object itself with the frame before."""
        self.dark = False

    @property
    def box(self) -> Floats:
        return np.concatenate([self._centre - self._size / 2, self._centre + self._size / 2])

    def step(self, grey: Image) -> None:
        """Move to the best match in the next frame, if there is a fair one."""
        expected = self._centre + self._velocity
        window = self._cut(grey, expected, 1.0, _SIDE + 2 * _SEARCH)
        scores = cv2.matchTemplate(window, self._look, cv2.TM_CCOEFF_NORMED) - _PENALTY
        _, _, _, (x, y) = cv2.minMaxLoc(scores)
        shift = np.array([x + _peak(scores[y], x), y + _peak(scores[:, x], y)]) - _SEARCH
        centre = expected + shift * self._size * _CONTEXT / _SIDE
        patches = [self._cut(grey, centre, scale, _SIDE) for scale in _SCALES]
        matches = [_correlation(patch, self._look) - 0.004 * (scale != 1) for patch, scale in zip(patches, _SCALES)]
        best = int(np.argmax(matches))
        patch, self.match = _unit(patches[best]), matches[best]
        self.likeness = _correlation(patch[_INNER, _INNER], self._first[_INNER, _INNER])
        self.steadiness = _correlation(patch[_INNER, _INNER], self._last[_INNER, _INNER])
        self.dark = bool(patches[best].mean() < _DARK)
        if self.match > 0.3:
            self._velocity = 0.7 * self._velocity + 0.15 * (centre - self._centre)
            self._centre, self._size = centre, self._size * _SCALES[best] ** 0.5
            self._last, self._look = patch, (1 - _LEARNING) * self._look + _LEARNING * patch

    def _cut(self, grey: Image, centre: Floats, scale: float, side: int) -> Float32s:
        """The picture around `centre`, sampled at twice the template's resolution and averaged down."""
        pitch = self._size * scale * _CONTEXT / _SIDE / 2
        corner = centre - pitch * (side - 0.5) - 0.5
        mapping = np.array([[pitch[0], 0, corner[0]], [0, pitch[1], corner[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(grey, mapping, (2 * side, 2 * side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(fine.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA), np.float32)


def _unit(patch: Float32s) -> Float32s:
    mean, deviation = cv2.meanStdDev(patch)
    return (patch - float(mean[0, 0])) / (float(deviation[0, 0]) + 0.05)


def _correlation(a: Float32s, b: Float32s) -> float:
    return float(np.vdot(_unit(a), _unit(b))) / a.size


def _peak(scores: Float32s, place: int) -> float:
    """The offset of the top of a parabola through a score and its neighbours."""
    if not 0 < place < len(scores) - 1:
        return 0.0
    left, middle, right = scores[place - 1 : place + 2].tolist()
    return float((right - left) / (2 * (2 * middle - left - right) + 1e-9))
