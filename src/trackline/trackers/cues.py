"""What a tracker reads beside the boxes: camera motion (GMC) and colours from ``image=``, and the payloads.

OpenCV is imported on first use.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import to_corners
from trackline.camera import CameraEstimator
from trackline.core.compiler.jit import lean_kernel
from trackline.core.scene import MASK_SIDE, NO_PAYLOAD, Payload
from trackline.errors import InputError, require
from trackline.rle import Runs
from trackline.trackers.settings import Settings
from trackline.types import Float32s, Floats, Image, Ints

_MASKS_AT_ONCE = 5000  # parsing takes a hundred times the memory of the text


class ImageCues:
    """Estimates camera motion and describes colours, each for the presets that use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._camera: Any = None

    def read(
        self, image: Any, rows: Floats, points: bool, affine: Floats | None, embeddings: Float32s
    ) -> tuple[Floats | None, Float32s]:
        """The frame's camera motion and embeddings: the given ones, or else those that the image yields."""
        picture = _as_image(image)
        layout = "xyxy" if points else self._settings.row_format
        boxes = rows[:, :4] if layout == "xyxy" else to_corners(rows, centred=layout == "cxcywh")
        if affine is None and self._settings.uses_camera:
            affine = self._estimator()(picture, boxes).ravel()
        if not embeddings.size and len(rows) and self._settings.needs_embeddings:
            from trackline.appearance.colour import describe_colours

            embeddings = describe_colours(picture, boxes)
        return affine, embeddings

    def stored(self) -> dict[str, NDArray[Any]]:
        """By name, the arrays that one image leaves for the next."""
        camera = self._camera
        return {} if camera is None else {"camera.previous": camera.previous, "camera.corners": camera.corners}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Carry on from what `stored` gave."""
        if "camera.previous" in arrays:
            camera = self._estimator()
            camera.previous = arrays["camera.previous"].astype(np.uint8)
            camera.corners = arrays["camera.corners"].astype(np.float32).reshape(-1, 1, 2)

    def _estimator(self) -> Any:
        if self._camera is None:
            require("cv2")
            self._camera = CameraEstimator()
        return self._camera


def _as_image(image: Any) -> Image:
    picture = np.asarray(image)
    if picture.dtype != np.uint8 or not picture.size or picture.ndim < 2 or picture.shape[2:] not in ((), (3,)):
        raise InputError(
            f"image is {picture.dtype} of shape {picture.shape}: give uint8, (height, width, 3) or (height, width)"
        )
    return picture


def payload_of(extra: Mapping[str, NDArray[Any]]) -> Payload:
    """The payload of columns that are named as in `Detections.extra`."""
    arrays = {name: np.require(extra[name], np.float64, ["C", "W"]) for name in ("keypoints", "obb") if name in extra}
    if "mask" in extra:
        arrays["masks"] = grids = np.zeros((len(extra["mask"]), MASK_SIDE, MASK_SIDE), np.uint8)
        for start in range(0, len(grids), _MASKS_AT_ONCE):
            part = slice(start, start + _MASKS_AT_ONCE)
            runs, heights = Runs.parse(extra["mask"][part]), np.maximum(extra["mask_size"][part, 0], 1).astype(np.int64)
            _shrink_masks(runs.start, runs.stop, runs.first, heights, runs.boxes(heights), grids[part])
    return NO_PAYLOAD._replace(**arrays) if arrays else NO_PAYLOAD


@lean_kernel
def _shrink_masks(start: Ints, stop: Ints, first: Ints, heights: Ints, boxes: Floats, grids: NDArray[np.uint8]) -> None:
    """Lay a grid over each mask's own box, and count how many of 2 x 2 points in each cell are inside the mask."""
    points = 2 * MASK_SIDE
    for mask in range(len(grids)):
        left, top, right, bottom = boxes[mask, 0], boxes[mask, 1], boxes[mask, 2], boxes[mask, 3]
        column_run, last = first[mask], first[mask + 1] - 1
        for across in range(points if column_run <= last else 0):
            column = int(left + (across + 0.5) * (right - left) / points) * heights[mask]
            while column_run < last and stop[column_run] <= column:
                column_run += 1
            run = column_run
            for down in range(points):
                pixel = column + int(top + (down + 0.5) * (bottom - top) / points)
                while run < last and stop[run] <= pixel:
                    run += 1
                grids[mask, down // 2, across // 2] += start[run] <= pixel < stop[run]
