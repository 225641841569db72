"""How far the picture has shifted by each frame: as measured from the images, and as the tracks reveal it."""

from dataclasses import dataclass

import numpy as np

from trackline.core.arrays import Floats, Ints
from trackline.offline.smooth import spline
from trackline.offline.survey import Survey, areas

Motion = tuple[Ints, Floats]
"""Rising frame numbers, and the (K, 2, 3) affine motion of the picture into each."""

_STEADY = 0.6  # seconds: faster motion that the tracks share is put down to the camera
_WINDOW = 4.0  # seconds either side, over which the shaking is judged
_PASSES = 3


@dataclass(frozen=True, eq=False)
class Camera:
    """Call it with frame numbers for the (N, 2) shift of the picture since the first frame."""

    moved: Ints
    travel: Floats
    """(K + 1, 2) the measured shift: none, and then as of each frame in `moved`."""
    frames: Ints
    shake: Floats
    """The further shift in each of `frames`."""

    def __call__(self, frame: Ints) -> Floats:
        shake = np.column_stack([np.interp(frame, self.frames, axis) for axis in self.shake.T])
        shift: Floats = self.travel[np.searchsorted(self.moved, frame, "right")] + shake
        return shift


def follow_camera(ids: Ints, seen: Survey, motion: Motion | None) -> Camera:
    """The camera behind a table sorted by id and then frame. Turns and zooms count as they move its middle."""
    centre, size = (seen.box[:, :2] + seen.box[:, 2:]) / 2, np.sqrt(areas(seen.box))
    moved, affines = motion or (np.zeros(0, np.int64), np.zeros((0, 2, 3)))
    middle = centre.mean(axis=0)
    travel = np.cumsum(np.vstack([[0, 0], affines @ np.append(middle, 1) - middle]), axis=0)
    centre -= travel[np.searchsorted(moved, seen.frame, "right")]
    frames, index = np.unique(seen.frame, return_inverse=True)
    shake = [_shared_motion(ids, seen, axis.copy(), size, index) for axis in centre.T]
    return Camera(moved, travel, frames, np.column_stack(shake))


def _shared_motion(ids: Ints, seen: Survey, place: Floats, size: Floats, index: Ints) -> Floats:
    """Per frame, the departure from steady motion that the tracks share, less what chance would make them share."""
    stiffness = max(_STEADY, 4 / seen.rate) ** 4 * seen.rate
    others, prior = np.maximum(np.bincount(index, seen.reported) - 1.0, 0.0), np.where(seen.reported, 1.0, 1e-3)
    shake, trust = np.zeros(len(others)), prior

    def nearby(values: Floats) -> Floats:
        reach = int(_WINDOW * seen.rate)
        return np.convolve(values * (others > 0), np.ones(2 * reach + 1))[reach:-reach]

    for _ in range(_PASSES):
        left = place - spline(ids, seen.time, (place - shake[index])[:, None].copy(), trust, stiffness)[:, 0]
        weight = trust * (size.mean() / size) ** 2
        total = np.bincount(index, weight).astype(np.float64)
        mean = np.bincount(index, weight * left) / total
        noise = nearby(np.bincount(index, weight * (left - mean[index]) ** 2).astype(np.float64)) / np.maximum(
            nearby(others), 1
        )
        signal = np.maximum(nearby(total * mean**2 - 2 * noise), 0) / np.maximum(nearby(total), 1e-9)
        shake = mean * signal / np.maximum(signal + noise / total, 1e-300)
        trust = prior / (1 + np.minimum(((left - shake[index]) / (0.2 * size)) ** 2, 100))
    return shake
