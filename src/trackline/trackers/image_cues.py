"""Camera motion (GMC) and colour embeddings from the ``image=`` of `update`. OpenCV is imported on first use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import to_corners
from trackline.errors import InputError, require
from trackline.trackers.settings import Settings
from trackline.types import Float32s, Floats, Image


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
            from trackline.camera.optical_flow import CameraEstimator

            self._camera = CameraEstimator()
        return self._camera


def _as_image(image: Any) -> Image:
    picture = np.asarray(image)
    if picture.dtype != np.uint8 or not picture.size or picture.ndim < 2 or picture.shape[2:] not in ((), (3,)):
        raise InputError(
            f"image is {picture.dtype} of shape {picture.shape}: give uint8, (height, width, 3) or (height, width)"
        )
    return picture
