"""Global motion compensation (GMC): how the camera moved between frames, and its estimation from images.

As in BoT-SORT (Aharon et al., 2022), background corners are followed by Lucas-Kanade optical flow, and a similarity
transform is fitted to them by RANSAC. Only that needs OpenCV, so it is imported there.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from trackline.types import Floats, Image, Ints

_WORKING_SIDE = 400
"""Pictures are shrunk until their longer side is at most this. The distances below are in those pixels."""
_CORNERS = 150  # the most that are followed
_TOLERANCE = 0.7  # RANSAC's limit on an inlier's error
_STILL = 0.05  # the mean displacement under which the camera counts as still
_MIN_INLIERS, _MIN_SHARE = 20, 0.3  # the fewest inliers, as a number and as a share of the corners
_MIN_SPREAD = 0.1  # the least standard deviation of the inliers' positions, as a share of the picture
_NOISE, _UNCHANGED = 3, 0.6  # grey levels; the share of corners that must stay within them for a still camera
_MAX_ZOOM = 1.5  # between two frames
_FLOW: dict[str, Any] = {
    "winSize": (11, 11),
    "maxLevel": 4,
    "criteria": (3, 10, 0.03),  # stop at whichever comes first: this many steps, or one this small
    "minEigThreshold": 3e-4,
}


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


class CameraEstimator:
    """Call it with each frame in turn to get the picture's motion since the one before.

    The motion is a rotation, zoom and shift. It is exactly the identity for a still camera, and wherever it cannot be
    measured: on the first frame, a featureless one, a cut, or a change of size.

    Attributes
    ----------
    previous, corners
        All its state: the last frame that differed, shrunk and grey, and the (N, 1, 2) background corners found in it.
    """

    def __init__(self) -> None:
        self.previous: Image = np.zeros((0, 0), np.uint8)
        self.corners = np.zeros((0, 1, 2), np.float32)

    def __call__(self, image: Image, boxes: ArrayLike = ()) -> Floats:
        """The (2, 3) affine motion into `image`, which is BGR or grey. Pixels inside the (N, 4) `boxes` are ignored."""
        grey, step = _shrink(image)
        comparable = grey.shape == self.previous.shape and len(self.corners) >= _MIN_INLIERS
        if comparable and self._is_unchanged(grey):
            return np.eye(2, 3)  # `previous` is kept, so a slow drift adds up until it shows
        motion = self._fit(grey) if comparable else None
        self.previous, self.corners = grey, _find_corners(grey, np.asarray(boxes, np.float64).reshape(-1, 4) / step)
        if motion is None:
            return np.eye(2, 3)
        # A shrunk pixel's centre lies half a step into the block it stands for.
        motion[:, 2] = step * motion[:, 2] + (np.eye(2) - motion[:, :2]) @ (step / 2, step / 2)
        return motion

    def _is_unchanged(self, grey: Image) -> bool:
        """Whether most corners look just as they did, which costs far less than following them."""
        x, y = self.corners.reshape(-1, 2).T.astype(np.int64)
        around = (y * grey.shape[1] + x)[:, None] + np.add.outer(np.arange(-1, 3) * grey.shape[1], range(-1, 3)).ravel()
        change = grey.take(around, mode="clip").astype(np.int16) - self.previous.take(around, mode="clip")
        return bool(np.mean(np.abs(change).max(axis=1) <= _NOISE) > _UNCHANGED)

    def _fit(self, grey: Image) -> Floats | None:
        import cv2

        moved, found, _ = cv2.calcOpticalFlowPyrLK(self.previous, grey, self.corners, self.corners.copy(), **_FLOW)
        before, after = self.corners[found == 1], moved[found == 1]
        if len(before) < _MIN_INLIERS:
            return None
        motion, agreeing = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=_TOLERANCE, maxIters=200)
        if motion is None:
            return None
        inliers = before[agreeing.ravel() == 1]
        if len(inliers) < max(_MIN_INLIERS, _MIN_SHARE * len(before)):
            return None
        # Inliers that lie close together are one undetected object on a plain background.
        if (inliers.std(axis=0) / grey.shape[::-1]).max() < _MIN_SPREAD:
            return None
        travel = np.abs(inliers @ motion[:, :2].T + motion[:, 2] - inliers).mean()
        plausible = 1 / _MAX_ZOOM < np.hypot(motion[0, 0], motion[1, 0]) < _MAX_ZOOM
        return np.asarray(motion, np.float64) if plausible and travel > _STILL else None


def _shrink(image: Image) -> tuple[Image, int]:
    """A private grey copy, smaller by a whole factor, and that factor."""
    import cv2

    step = min(-(-max(image.shape[:2]) // _WORKING_SIDE), min(image.shape[:2]))
    height, width = image.shape[0] // step, image.shape[1] // step
    picture: Any = image[: height * step, : width * step]
    if step > 2:  # four samples a block are enough, and cost the same for any size of picture
        picture = cv2.resize(picture, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    if picture.ndim == 3 and picture.shape[2] > 1:
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    return np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), np.uint8), step


def _find_corners(grey: Image, boxes: Floats) -> Any:
    """Corners of the background. They are found at half size, which is four times as quick and follows as well."""
    import cv2

    height, width = grey.shape[0] // 2, grey.shape[1] // 2
    corners = None
    if min(height, width) >= 8:
        background = np.ones((height, width), np.uint8)
        grown = boxes[np.isfinite(boxes).all(axis=1)] / 2 + (-2, -2, 3, 3)
        for left, top, right, bottom in grown.clip(0, _WORKING_SIDE).astype(np.int64).tolist():
            background[top:bottom, left:right] = 0
        half = cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR)
        corners = cv2.goodFeaturesToTrack(half, _CORNERS, 0.005, 6, mask=background)
    return np.zeros((0, 1, 2), np.float32) if corners is None else corners.reshape(-1, 1, 2) * 2 + 0.5
