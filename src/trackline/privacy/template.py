"""A template tracker: follow one object from frame to frame by its pixels, as it moves, turns and changes size."""

import cv2
import numpy as np

from trackline.types import Float32s, Floats, Image

_SIDE = 32
"""The template's width and height. It shows the object with some of its surroundings, such as hair and neck."""
_CONTEXT, _WIDE_CONTEXT = 1.6, 8.0
"""Object sizes across the template, and across the coarse one that is tried when the match is under `_GOOD_MATCH`."""
_GOOD_MATCH = 0.85
_SEARCH = 18
"""Template pixels by which the object may move in a frame: nine tenths of its own size."""
_INNER = slice(6, 26)
_MOST_CHANGE = 0.05
"""Of the size's logarithm, and of the angle in radians, in one frame."""
_DAMPING = 600.0
"""Of that change, times the mismatch. A poor match says little about size and angle."""
_LEARNING = 0.25
"""The share of the template that each frame replaces."""
_DARK = 45.0
"""A mean grey level."""

_offsets = np.arange(-_SEARCH, _SEARCH + 1) / _SEARCH
_PENALTY = (0.08 * np.hypot(*np.meshgrid(_offsets, _offsets))).astype(np.float32)
_X, _Y = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2] * 2)
_WINDOW = np.exp(-(_X**2 + _Y**2) / (2 * (0.3 * _SIDE) ** 2))


class Template:
    """Finds the shift by normalised cross-correlation, then size and angle by one Gauss-Newton step (Lucas-Kanade)."""

    def __init__(self, grey: Image, box: Floats) -> None:
        self._centre, self._size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        self._velocity, self._angle = np.zeros(2), 0.0
        self._first = self._last = self._template = _unit(self._cut(grey, self._centre, _SIDE))
        self._surroundings = self._cut(grey, self._centre, _SIDE, _WIDE_CONTEXT)
        self.match = 1.0
        """Correlation with the recent frames."""
        self.likeness = 1.0
        """Correlation of the object itself with its first frame."""
        self.steadiness = 1.0
        """Correlation of the object itself with the frame before."""
        self.dark = False

    @property
    def box(self) -> Floats:
        """(4,) the bounding box of the first box, moved, scaled and turned with the object."""
        half = np.abs(self._axes()).sum(axis=1) / 2
        return np.concatenate([self._centre - half, self._centre + half])

    @property
    def is_lost(self) -> bool:
        """Whether the last frame held no fair match. Noise lowers every match in the dark."""
        return self.match < 0.2 if self.dark else self.match < 0.45 or self.steadiness < 0.3

    def step(self, grey: Image) -> None:
        """Move to the best match in the next frame, if there is a fair one."""
        centre, raw, self.match = self._find(grey, self._centre + self._velocity)
        if self.match < _GOOD_MATCH:  # the camera may have jumped, and the surroundings show how far
            around = self._search(grey, self._centre, self._surroundings, _WIDE_CONTEXT)
            other = self._find(grey, around)
            if other[2] > self.match + 0.05:
                centre, raw, self.match = other
                self._velocity, self._centre = np.zeros(2), centre
        patch = _unit(raw)
        self.likeness = _correlation(patch[_INNER, _INNER], self._first[_INNER, _INNER])
        self.steadiness = _correlation(patch[_INNER, _INNER], self._last[_INNER, _INNER])
        self.dark = bool(cv2.mean(raw)[0] < _DARK)
        if self.match > 0.3:
            self._velocity = 0.7 * self._velocity + 0.15 * (centre - self._centre)
            growth, turn = self._refine(patch)
            self._centre, self._size, self._angle = centre, self._size * np.exp(growth), self._angle + turn
            self._last = patch = _unit(self._cut(grey, centre, _SIDE))
            self._template = (1 - _LEARNING) * self._template + _LEARNING * patch
            self._surroundings = self._cut(grey, centre, _SIDE, _WIDE_CONTEXT)

    def _find(self, grey: Image, expected: Floats) -> tuple[Floats, Float32s, float]:
        """The object's centre near the `expected` one, the patch there, and its correlation with the template."""
        centre = self._search(grey, expected, self._template, _CONTEXT)
        patch = self._cut(grey, centre, _SIDE)
        return centre, patch, _correlation(patch, self._template)

    def _search(self, grey: Image, expected: Floats, template: Float32s, context: float) -> Floats:
        window = self._cut(grey, expected, _SIDE + 2 * _SEARCH, context)
        scores = cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED) - _PENALTY
        _, _, _, (x, y) = cv2.minMaxLoc(scores)
        shift = np.array([x + _peak(scores[y], x), y + _peak(scores[:, x], y)]) - _SEARCH
        return np.asarray(expected + self._axes() @ shift * context / _SIDE)

    def _refine(self, patch: Float32s) -> Floats:
        """The change of log size and of angle that best maps `patch` to the template, by damped least squares."""
        both, aspect = patch + self._template, float(self._size[0] / self._size[1])
        dx, dy = (cv2.Sobel(both, cv2.CV_32F, x, 1 - x, scale=1 / 16) * _WINDOW for x in (1, 0))
        basis = np.stack([dx * _X + dy * _Y, dy * _X * aspect - dx * _Y / aspect, dx, dy]).reshape(4, -1)
        normal = basis @ basis.T + np.diag([1, 1, 0, 0]) * _DAMPING * (1 - self.match) + 1e-3 * np.eye(4)
        change = np.linalg.solve(normal, basis @ ((self._template - patch) * _WINDOW).ravel())
        return np.asarray(change[:2].clip(-_MOST_CHANGE, _MOST_CHANGE) * self.match**2)

    def _axes(self) -> Floats:
        """(2, 2) the object's width and height as column vectors in the picture."""
        cos, sin = np.cos(self._angle), np.sin(self._angle)
        return np.asarray(np.array([[cos, -sin], [sin, cos]]) * self._size)

    def _cut(self, grey: Image, centre: Floats, side: int, context: float = _CONTEXT) -> Float32s:
        """The picture around `centre`, sampled at twice the template's resolution and averaged down."""
        pitch = self._axes() * context / _SIDE / 2
        mapping = np.column_stack([pitch, centre - pitch.sum(axis=1) * (side - 0.5) - 0.5])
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
