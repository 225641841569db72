"""`CameraMotion`: the camera's motion over a whole sequence."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from trackline.types import Floats, Ints


class CameraMotion(NamedTuple):
    """How the picture moved into each frame from the frame before. In frames not listed, the camera was still."""

    frames: Ints
    """(K,) frame numbers, ascending."""
    affines: Floats
    """(K, 2, 3) affine maps from the previous frame's pixels to this frame's."""

    @classmethod
    def of(cls, frames: ArrayLike = (), affines: ArrayLike = ()) -> Self:
        """From lists or arrays. With no arguments, a fixed camera."""
        return cls(np.asarray(frames, np.int64), np.asarray(affines, np.float64).reshape(-1, 2, 3))

    def total_shift(self, point: Floats, frames: Ints) -> Floats:
        """(N, 2) pixels by which the picture has shifted from the start up to each of the (N,) `frames`.

        Rotation and zoom count as far as they move the (2,) `point`, which should be the middle of the scene.
        """
        shifts = np.cumsum(np.vstack([[0, 0], self.affines @ np.append(point, 1) - point]), axis=0)
        return shifts.take(np.searchsorted(self.frames, frames, "right"), 0)

    def composed(self, frames: Ints) -> Self:
        """The motion under new (K,) frame numbers. Maps that get the same number are chained, in order."""
        unique, places = np.unique(frames, return_inverse=True)
        if len(unique) == len(frames):
            return self._replace(frames=frames)
        total = np.tile(np.eye(3), (len(unique), 1, 1))
        for place, affine in zip(places, self.affines):
            total[place, :2] = affine @ total[place]
        return self._replace(frames=unique, affines=np.ascontiguousarray(total[:, :2]))
