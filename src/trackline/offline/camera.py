"""How far the camera has shifted the picture by each frame."""

from dataclasses import dataclass

import numpy as np

from trackline.types import Floats, Ints

Motion = tuple[Ints, Floats]
"""Rising frame numbers, and the (K, 2, 3) affine motion of the picture into each."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Call it with frame numbers for the (N, 2) shift of the picture since the first frame."""

    moved: Ints
    travel: Floats
    """(K + 1, 2) no shift, and then the shift as of each frame in `moved`."""

    def __call__(self, frame: Ints) -> Floats:
        return self.travel.take(np.searchsorted(self.moved, frame, "right"), 0)


def follow_camera(motion: Motion | None, middle: Floats) -> Camera:
    """The camera with this motion, or a fixed one. Turns and zooms count as far as they move the scene's `middle`."""
    moved, affines = motion or (np.zeros(0, np.int64), np.zeros((0, 2, 3)))
    return Camera(moved, np.cumsum(np.vstack([[0, 0], affines @ np.append(middle, 1) - middle]), axis=0))
