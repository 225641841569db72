"""Stabilisation: undoes changes of light and small movements of the camera, against a reference picture."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel
from trackline.detect.background.light import PROBES, Light, measure_light, select
from trackline.types import Floats, Image, Ints

_CELLS = 16  # along each side, each giving its sharpest pixel as a landmark
DIFFERENT = 12
"""Grey levels by which a pixel differs for a reason other than noise."""


class _Limits(NamedTuple):
    """How far a picture may be from the reference and still show the same view."""

    shift: float = 0.08
    """As a share of the picture's side."""
    error: float = 0.85
    """Pixels of shift that may remain at the landmarks."""
    one_way: float = 0.6
    """The share of the probes that may be darker, or lighter."""
    both_ways: float = 0.2
    """The share that may be darker while as many are lighter."""
    scattered: float = 0.02
    """The same beside large objects, if the landmarks are lost..."""
    grain: float = 0.7
    """...unless this share of the ground's grain is still in place."""
    blank: float = 0.25
    """A picture with less than this share of the reference's range of grey levels is blank."""


_LIMITS = _Limits()

STILL = np.eye(2, 3)
"""The warp of a camera that has not moved."""


class Stabiliser:
    """Maps pictures onto the light and position of `reference`, which its owner may keep updating in place.

    A correction is kept for as long as a few probe pixels agree with it, so a steady video costs next to nothing.
    `tolerance` is the difference, in grey levels, that needs no correction.
    """

    def __init__(self, reference: Image, tolerance: float) -> None:
        self.warp: Floats = STILL
        """(2, 3) affine from the reference's pixels to the last picture's."""
        self._reference, self._tolerance = reference, float(tolerance)
        height, width = reference.shape
        rows, columns = (((np.arange(PROBES) + 0.5) * side / PROBES).astype(np.int64) for side in (height, width))
        self._probes = (rows[:, None] * width + columns).ravel()
        self._landmarks, self._slope = _find_landmarks(reference)
        self._steepness = np.hypot(*self._slope.T)
        self._scratch = np.zeros(len(self._landmarks))
        self._light: Light | None = None
        self._usual_changed = self._usual_error = 0.0

    def stabilise(self, picture: Image) -> Image | None:
        """The picture as the reference's camera and light would show it; None if it shows something else."""
        stabilised = self._corrected(_moved(picture, self.warp), self.warp)
        changed, shift_error = self._misfit(stabilised)
        if changed <= self._usual_changed + 0.02 and shift_error <= 1.5 * self._usual_error + 0.25:
            self._usual_changed, self._usual_error = (
                min(self._usual_changed, changed + 0.01),
                min(self._usual_error, shift_error),
            )
            return stabilised
        if self._is_blank(picture):
            return None
        before = self.warp, self._light
        stabilised = self._adapt(picture)
        changed, shift_error = self._misfit(stabilised)
        if self._shows_another_view(stabilised, shift_error):
            self.warp, self._light = before
            return None
        self._usual_changed, self._usual_error = changed, shift_error
        return stabilised

    def stabilise_colour(self, chroma: Image) -> Image:
        """The (h, w, 2) chroma of the last picture, at any scale, with that picture's corrections."""
        if self.warp is not STILL:
            warp = self.warp * (1, 1, len(chroma) / len(self._reference))
            chroma = cast(Image, cv2.merge([_moved(chroma[..., k].copy(), warp) for k in (0, 1)]))  # quicker apart
        if self._light is None:
            return chroma
        gain = float(self._light.scale.mean())
        return cast(Image, cv2.addWeighted(chroma, gain, chroma, 0, 128 * (1 - gain)))

    def _is_blank(self, picture: Image) -> bool:
        """Whether it is black, or as good as. A smooth change of light can make that pass for a plain arena."""
        now, then = (np.sort(image.take(self._probes), kind="stable") for image in (picture, self._reference))
        low, middle, high = len(now) // 20, len(now) // 2, -len(now) // 20
        flat = now[high] - now[low] + 1.0 < _LIMITS.blank * (then[high] - then[low])
        return bool(flat and abs(int(now[middle]) - int(then[middle])) > 2 * DIFFERENT)

    def _shows_another_view(self, stabilised: Image, shift_error: float) -> bool:
        # A crowd is all darker or all lighter than the ground. Another view is both, and its edges are elsewhere.
        residual = self._residual(stabilised, self._probes)
        shares = np.mean(residual > DIFFERENT), np.mean(residual < -DIFFERENT)
        if max(shares) > _LIMITS.one_way or min(shares) > _LIMITS.both_ways:
            return True
        if shift_error <= _LIMITS.error or min(shares) <= _LIMITS.scattered:
            return False
        # A large object is both too, but in broad patches. What is left beside those tells.
        grid, square = residual.reshape(PROBES, PROBES), np.ones((3, 3), np.uint8)
        signs = (grid > DIFFERENT).view(np.uint8), (grid < -DIFFERENT).view(np.uint8)
        beside = (
            cv2.dilate(cv2.max(cv2.erode(signs[0], square), cv2.erode(signs[1], square)), square, iterations=3) == 0
        )
        if beside.mean() > 0.3 and min(sign[beside].mean() for sign in signs) <= _LIMITS.scattered:
            return False
        # The landmarks of a plain floor are on whatever stood there, but the floor's own faint grain stays in place.
        now, then = (
            np.array(_slopes(image), np.float32).reshape(2, -1)[:, self._probes]
            for image in (stabilised, self._reference)
        )
        lengths = np.hypot(*now) * np.hypot(*then)
        return bool(np.mean(((now * then).sum(axis=0) > 0.5 * lengths)[lengths > 0]) < _LIMITS.grain)

    def _adapt(self, picture: Image) -> Image:
        moved = _moved(picture, self.warp)
        self._light = self._measure_light(moved)
        stabilised = self._corrected(moved, self.warp)
        shift_error = self._misfit(stabilised)[1]
        for far in (False, True):
            if shift_error <= self._usual_error + (0.6 if far else 0.15):
                break
            lit = stabilised if self.warp is STILL else self._relit(picture)
            warp = self._refine(lit, self._search(lit) if far else self.warp)
            if warp is self.warp or not np.abs(_corner_shifts(warp, lit)).max() <= _LIMITS.shift * max(lit.shape):
                continue
            moved = _moved(picture, warp)
            lit = self._corrected(moved, warp)
            new_error = self._misfit(lit)[1]
            # The landmarks may lie on something that moves, so the rest of the picture must not fit worse.
            better = new_error < min(0.7 * shift_error, _LIMITS.error)
            if better and self._roughness(lit) <= 1.02 * self._roughness(stabilised):
                self.warp, self._light, shift_error = warp, self._measure_light(moved), new_error
                stabilised = self._corrected(moved, warp)
        return stabilised

    def _residual(self, picture: Image, pixels: Ints) -> NDArray[np.int16]:
        return picture.take(pixels).astype(np.int16) - self._reference.take(pixels).astype(np.int16)

    def _roughness(self, picture: Image) -> float:
        return float(np.minimum(cv2.absdiff(picture[::3], self._reference[::3]), 3 * DIFFERENT).mean())

    def _misfit(self, picture: Image) -> tuple[float, float]:
        """The share of probes that differ, and the shift in pixels that the landmarks' differences suggest."""
        places = self._probes, self._landmarks, self._steepness
        return _misfit(picture.ravel(), self._reference.ravel(), self._tolerance, *places, self._scratch)

    def _corrected(self, moved: Image, warp: Floats) -> Image:
        """The result of `_moved` in the reference's light. What has slid out of view is taken to be unchanged."""
        picture = self._relit(moved)
        if warp is not STILL:
            corners = np.round(_corner_shifts(warp, picture)).astype(np.int64)
            left, top = np.maximum(-corners.min(axis=0), 0)
            right, bottom = picture.shape[::-1] - np.maximum(corners.max(axis=0), 0)
            for edge in (np.s_[:top], np.s_[bottom:], np.s_[:, :left], np.s_[:, right:]):
                picture[edge] = self._reference[edge]
        return picture

    def _relit(self, picture: Image) -> Image:
        return picture if self._light is None else self._light.undo(picture, self._reference)

    def _measure_light(self, picture: Image) -> Light | None:
        return measure_light(picture, self._reference, self._probes, self._tolerance / 2)

    def _search(self, picture: Image) -> Floats:
        """The shift, however long, at which the picture best matches the reference."""
        factor = max(1.0, max(picture.shape) / 320)
        size = (max(round(picture.shape[1] / factor), 2), max(round(picture.shape[0] / factor), 2))
        small = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (self._reference, picture)]
        first, second = (np.subtract(image, image.mean(), dtype=np.float32) for image in small)
        (x, y), _ = cv2.phaseCorrelate(first, second, cv2.createHanningWindow(size, cv2.CV_32F))
        return np.array([[1, 0, x * factor], [0, 1, y * factor]], np.float64)

    def _refine(self, picture: Image, warp: Floats) -> Floats:
        """Gauss-Newton steps of shift, turn and zoom that fit the landmarks, discounting those under an object."""
        y, x = np.divmod(self._landmarks, picture.shape[1])
        points = np.column_stack([x, y, np.ones(len(x))])
        centre, span = np.array(picture.shape[::-1]) / 2, max(picture.shape) / 2
        (u, v), (dx, dy) = ((points[:, :2] - centre) / span).T, self._slope.T / self._steepness
        effect = np.column_stack([dx, dy, dx * u + dy * v, dy * u - dx * v])
        # A round arena cannot show a turn, nor a straight wall a shift along it.
        caution = np.diag([0.002, 0.002, 0.02, 0.02]) * len(x)
        for _ in range(6):
            at = (points @ warp.T).astype(np.float32)[None]
            seen = cv2.remap(picture, at[..., 0], at[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
            shift_error = (self._reference.take(self._landmarks).astype(np.float64) - seen) / self._steepness
            weighted = effect.T / (1 + (shift_error / max(2 * _quantile(np.abs(shift_error), 0.65), 0.1)) ** 2)
            shift_x, shift_y, zoom, turn = np.linalg.solve(weighted @ effect + caution, weighted @ shift_error)
            linear = np.array([[zoom, -turn], [turn, zoom]]) / span
            warp = warp + np.column_stack([linear, (shift_x, shift_y) - linear @ centre])
            if abs(shift_x) + abs(shift_y) + abs(zoom) + abs(turn) < 0.05:
                break
        return STILL if np.abs(points @ (warp - STILL).T).max() < 0.4 else warp


@lean_kernel
def _misfit(
    picture: Image, reference: Image, tolerance: float, probes: Ints, landmarks: Ints, steepness: Floats, errors: Floats
) -> tuple[float, float]:
    changed = 0
    for pixel in probes:
        changed += abs(float(picture[pixel]) - float(reference[pixel])) > tolerance
    for index in range(len(landmarks)):
        errors[index] = abs(float(picture[landmarks[index]]) - float(reference[landmarks[index]])) / steepness[index]
    return changed / len(probes), select(errors, int(0.65 * (len(errors) - 1))) if len(errors) else 0.0


def _moved(picture: Image, warp: Floats) -> Image:
    if warp is STILL:
        return picture
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cast(Image, cv2.warpAffine(picture, warp, picture.shape[1::-1], None, flags, cv2.BORDER_REPLICATE))


def _slopes(picture: Image) -> Sequence[Any]:
    return cv2.spatialGradient(cv2.GaussianBlur(picture, (5, 5), 0))


def _corner_shifts(warp: Floats, picture: Image) -> Floats:
    height, width = picture.shape
    return np.asarray([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]] @ (warp - STILL).T)


def _find_landmarks(picture: Image) -> tuple[Ints, Floats]:
    """The flat index and (N, 2) slope of the steepest pixel in each cell that has a real edge."""
    height, width = picture.shape
    down, across = height // _CELLS, width // _CELLS
    if min(down, across) < 1:
        return np.zeros(0, np.int64), np.zeros((0, 2))
    smooth = cv2.GaussianBlur(picture, (3, 3), 0)
    dx, dy = cv2.spatialGradient(smooth)
    steep = cv2.add(cv2.convertScaleAbs(dx, alpha=0.125), cv2.convertScaleAbs(dy, alpha=0.125))
    cells = steep[: down * _CELLS, : across * _CELLS].reshape(_CELLS, down, _CELLS, across).swapaxes(1, 2)
    y, x = np.divmod(cells.reshape(_CELLS, _CELLS, -1).argmax(axis=2), across)
    pixels = ((y + np.arange(_CELLS)[:, None] * down) * width + x + np.arange(_CELLS) * across).ravel()
    grain = _quantile(cv2.absdiff(picture[::5], smooth[::5]).ravel()[::7], 0.5)
    pixels = pixels[steep.take(pixels) >= max(4, 3 * grain)]
    if len(pixels) < 12 or min(np.std(pixels // width) / height, np.std(pixels % width) / width) < 0.08:
        pixels = pixels[:0]
    return pixels, np.column_stack([dx.take(pixels), dy.take(pixels)]) / 8


def _quantile(values: NDArray[Any], share: float) -> float:
    """Like NumPy's, without interpolation, at a tenth of its overhead."""
    rank = math.floor(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])
