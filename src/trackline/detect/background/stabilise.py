"""Stabilisation: undoes changes of light and small movements of the camera, against a reference picture."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import lean_kernel
from trackline.types import Float32s, Floats, Image, Ints

_TILES = 6  # along each side, for uneven light
_PROBES = 36  # along each side, a multiple of _TILES
_CELLS = 16  # along each side, each giving its sharpest pixel as a landmark
_SATURATED = 250
DIFFERENT = 12
"""Grey levels by which a pixel differs for a reason other than noise."""


class _Limits(NamedTuple):
    """How far a picture may be from the reference and still show the same view."""

    gains: tuple[float, float] = (0.35, 2.8)
    """Beyond these, the picture is too dark or too bright to mend."""
    offset: float = 60.0
    """Grey levels."""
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
        rows, columns = (((np.arange(_PROBES) + 0.5) * side / _PROBES).astype(np.int64) for side in (height, width))
        self._probes = (rows[:, None] * width + columns).ravel()
        self._landmarks, self._slope = _find_landmarks(reference)
        self._steepness = np.hypot(*self._slope.T)
        self._errors = np.zeros(len(self._landmarks))
        self._light: tuple[float, Float32s] | None = None
        self._usual_changed = self._usual_error = 0.0

    def stabilise(self, picture: Image) -> Image | None:
        """The picture as the reference's camera and light would show it; None if it shows something else."""
        stabilised = self._relit(self._moved(picture, self.warp))
        changed, shift_error = self._misfit(stabilised)
        if changed <= self._usual_changed + 0.02 and shift_error <= 1.5 * self._usual_error + 0.25:
            self._usual_changed, self._usual_error = (
                min(self._usual_changed, changed + 0.01),
                min(self._usual_error, shift_error),
            )
            return stabilised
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
            warp, flags = (
                self.warp * (1, 1, len(chroma) / len(self._reference)),
                cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            )
            chroma = cast(Image, cv2.warpAffine(chroma, warp, chroma.shape[1::-1], None, flags, cv2.BORDER_REPLICATE))
        if self._light is None:
            return chroma
        gain = float(self._light[1].take(self._probes).mean())
        return cast(Image, cv2.addWeighted(chroma, gain, chroma, 0, 128 * (1 - gain)))

    def _shows_another_view(self, stabilised: Image, shift_error: float) -> bool:
        # A crowd is all darker or all lighter than the ground. Another view is both, and its edges are elsewhere.
        residual = self._residual(stabilised, self._probes)
        shares = np.mean(residual > DIFFERENT), np.mean(residual < -DIFFERENT)
        if max(shares) > _LIMITS.one_way or min(shares) > _LIMITS.both_ways:
            return True
        if shift_error <= _LIMITS.error or min(shares) <= _LIMITS.scattered:
            return False
        # A large object is both too, but in broad patches. What is left beside those tells.
        grid, square = residual.reshape(_PROBES, _PROBES), np.ones((3, 3), np.uint8)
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
        moved = self._moved(picture, self.warp)
        self._light = self._measure_light(moved)
        stabilised = self._relit(moved)
        shift_error = self._misfit(stabilised)[1]
        for far in (False, True):
            if shift_error <= self._usual_error + (0.6 if far else 0.15):
                break
            lit = self._relit(picture)
            warp = self._refine(lit, self._search(lit) if far else self.warp)
            if not np.abs(_corner_shifts(warp, picture)).max() <= _LIMITS.shift * max(picture.shape):
                continue
            moved = self._moved(picture, warp)
            lit = self._relit(moved)
            new_error = self._misfit(lit)[1]
            # The landmarks may lie on something that moves, so the rest of the picture must not fit worse.
            if new_error < min(0.7 * shift_error, _LIMITS.error) and self._roughness(lit) <= 1.02 * self._roughness(
                stabilised
            ):
                self.warp, self._light, shift_error = warp, self._measure_light(moved), new_error
                stabilised = self._relit(moved)
        return stabilised

    def _residual(self, picture: Image, pixels: Ints) -> NDArray[np.int16]:
        return picture.take(pixels).astype(np.int16) - self._reference.take(pixels).astype(np.int16)

    def _roughness(self, picture: Image) -> float:
        return float(np.minimum(cv2.absdiff(picture[::3], self._reference[::3]), 3 * DIFFERENT).mean())

    def _misfit(self, picture: Image) -> tuple[float, float]:
        """The share of probes that differ, and the shift in pixels that the landmarks' differences suggest."""
        places = self._probes, self._landmarks, self._steepness, self._errors
        changed = _compare_at(picture.ravel(), self._reference.ravel(), self._tolerance, *places)
        return changed, _quantile(self._errors, 0.65) if len(self._errors) else 0.0

    def _moved(self, picture: Image, warp: Floats) -> Image:
        if warp is STILL:
            return picture
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(picture, warp, picture.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        # What has slid out of view is taken to be unchanged.
        height, width = picture.shape
        corners = _corner_shifts(warp, picture)
        left, top = np.maximum(np.round(-corners.min(axis=0)), 0).astype(int)
        right, bottom = (width, height) - np.maximum(np.round(corners.max(axis=0)), 0).astype(int)
        for edge in (np.s_[:top], np.s_[bottom:], np.s_[:, :left], np.s_[:, right:]):
            moved[edge] = self._lit_reference(edge)
        return cast(Image, moved)

    def _lit_reference(self, part: Any) -> Any:
        if self._light is None:
            return self._reference[part]
        return np.clip(self._reference[part] / self._light[1][part] + self._light[0], 0, 255)

    def _relit(self, picture: Image) -> Image:
        if self._light is None:
            return picture
        lit = np.empty_like(picture)
        _relight(picture.ravel(), np.float32(self._light[0]), self._light[1].ravel(), self._reference.ravel(), lit.ravel())
        return lit

    def _measure_light(self, picture: Image) -> tuple[float, Float32s] | None:
        """The offset, and the smooth scale per pixel, that take the picture's grey levels to the reference's."""
        seen, usual = (image.take(self._probes).astype(np.float64) for image in (picture, self._reference))
        clear = (seen < _SATURATED) & (usual < _SATURATED)
        if np.count_nonzero(clear) < 30:
            return None
        order = np.flatnonzero(clear)[np.argsort(usual[clear])]
        dim, bright = order[: len(order) // 3], order[-len(order) // 3 :]
        (x1, y1), (x2, y2) = ((_quantile(usual[part], 0.5), _quantile(seen[part], 0.5)) for part in (dim, bright))
        gain = (y2 - y1) / (x2 - x1) if x2 - x1 > 0.3 * x2 + 20 else (y2 + 1) / (x2 + 1)
        gain = min(max(gain, _LIMITS.gains[0]), _LIMITS.gains[1])
        offset = min(max(y2 - gain * x2, -_LIMITS.offset), _LIMITS.offset)
        # The constant keeps dark probes, whose ratio is mostly noise, close to the common gain.
        ratio = np.where(clear, (seen - offset + 4 * gain) / (usual + 4), gain)
        side = _PROBES // _TILES
        tiles = np.sort(ratio.reshape(_TILES, side, _TILES, side).swapaxes(1, 2).reshape(_TILES, _TILES, -1))
        # The median over neighbouring tiles keeps a large object from passing for a change of light.
        gains = np.clip(cv2.medianBlur(tiles[..., side * side // 2].astype(np.float32), 3), *_LIMITS.gains)
        if abs(offset) + np.abs(gains - 1).max() * x2 < self._tolerance / 2:
            return None
        return offset, cast(Float32s, cv2.resize(1 / gains, picture.shape[::-1]))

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
        return STILL if np.abs(points @ (warp - STILL).T).max() < 0.4 else warp


@lean_kernel
def _compare_at(
    picture: Image, reference: Image, tolerance: float, probes: Ints, landmarks: Ints, steepness: Floats, errors: Floats
) -> float:
    """The share of `probes` at which two flat pictures differ. Fills `errors` with each landmark's shift."""
    changed = 0
    for pixel in probes:
        changed += abs(float(picture[pixel]) - float(reference[pixel])) > tolerance
    for index in range(len(landmarks)):
        errors[index] = abs(float(picture[landmarks[index]]) - float(reference[landmarks[index]])) / steepness[index]
    return changed / len(probes)


@lean_kernel
def _relight(picture: Image, offset: Any, scale: Float32s, reference: Image, lit: Image) -> None:
    for pixel in range(len(picture)):
        # A saturated pixel says only that it is at least this bright.
        least = np.float32(reference[pixel]) * np.float32(picture[pixel] >= _SATURATED)
        level = np.rint((np.float32(picture[pixel]) - offset) * scale[pixel])
        lit[pixel] = np.int32(min(max(level, least), np.float32(255.0)))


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
