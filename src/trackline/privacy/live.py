"""`LiveMasker`: hide faces and plates in a stream, one frame at a time, with no look-ahead."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.checks import Share, check
from trackline.errors import InputError
from trackline.io.output import PathLike
from trackline.privacy.plan.online import FrameMasks, OnlinePlanner
from trackline.privacy.settings import CONFIDENT, MaskSettings, Style
from trackline.privacy.validate import are_boxes, check_in_pixels, full_rows, rescaled
from trackline.types import Floats, Image, Size

if TYPE_CHECKING:
    from trackline.detect.found import Detector
    from trackline.privacy.detect import Finder


class LiveMasker:
    """Masks for a stream. Call it with each picture, or call `update` with each frame's detections.

    Parameters
    ----------
    hide, detector, classes, tile
        What to look for in pictures, as for `plan_masks`. Models are loaded with the first picture.
    policy
        "live" or "hold".
    style
        "solid", "blur" or "mosaic".
    fps
        Frames a second. Left out, it follows `time`, and is 30 without.
    **settings
        The other fields of `MaskSettings`.

    Attributes
    ----------
    masks
        The last frame's masks: `id`, `box` (x1, y1, x2, y2), `source` and `class_id`.
    """

    def __init__(
        self,
        hide: str | Iterable[str] | None = None,
        *,
        detector: PathLike | Detector | None = None,
        classes: str | Iterable[str | int] | None = None,
        tile: int | None = None,
        policy: str = "live",
        style: Style = "solid",
        fps: float | None = None,
        **settings: Any,
    ) -> None:
        if policy == "full":
            raise InputError("the policy 'full' looks ahead: use 'live' or 'hold' here, or plan_masks on a file")
        self._settings = MaskSettings.of(policy=policy, **settings).filled(pixels=True)
        self._sought: dict[str, Any] = {"hide": hide, "detector": detector, "classes": classes, "tile": tile}
        self._style, self._fps = check("style", style, Style), fps
        self._finder: Finder | None = None
        self._pictures = 0
        self.reset()

    def reset(self) -> None:
        """Forget every track, as after a change of camera."""
        self._planner = OnlinePlanner(self._settings, self._fps)
        self.masks = FrameMasks(np.zeros(0, np.int64), np.zeros((0, 4)), np.zeros(0, np.int8), np.zeros(0, np.int64))

    def update(self, detections: Any, *, time: float | None = None, size: Size | None = None) -> Floats:
        """The (N, 4) x1, y1, x2, y2 rectangles to hide in this frame. Call it for every frame, even an empty one.

        Parameters
        ----------
        detections
            (N, 4 to 6) x1, y1, x2, y2[, score[, class]] in pixels, or other boxes that `Tracker.update` takes.
        time
            The frame's time in seconds.
        size
            The picture's width and height in pixels. The rectangles are cut to it.
        """
        rows = full_rows(detections)
        if not (sound := are_boxes(rows[:, :4])).all():
            warnings.warn("some detections are not finite or have no area: they get no mask", stacklevel=2)
        confident = CONFIDENT if self._settings.confident is None else self._settings.confident
        rows[:, 4] = rescaled(np.nan_to_num(rows[:, 4], nan=confident), confident)
        self.masks = self._planner.step(rows[sound], time, size)
        return self.masks.box

    def __call__(self, image: Image, detections: Any = None, *, time: float | None = None) -> Image:
        """A copy of the next picture, with the masks painted on.

        Parameters
        ----------
        image
            Upright uint8, (height, width, 3) BGR or (height, width) grey.
        detections, time
            As for `update`. With `detections`, the detector is not run.
        """
        from trackline.privacy.detect import Finder
        from trackline.privacy.paint import paint

        usable = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size
        if not (usable and image.ndim > 1 and image.shape[2:] in ((), (1,), (3,), (4,))):
            raise InputError("image must be a uint8 array, (height, width, 3) BGR or (height, width) grey")
        if detections is None:
            if self._finder is None:
                check("confident", self._settings.confident, Share | None)
                self._finder = Finder(**self._sought)
            step = 1 / self._planner.tracker.clock.fps
            detections = self._finder(image, (self._pictures * step, (self._pictures + 1) * step))
            self._pictures += 1
        painted, detections = image.copy(), full_rows(detections)
        check_in_pixels(detections[:, :4], "the detections")
        paint(painted, self.update(detections, time=time, size=(image.shape[1], image.shape[0])), self._style)
        return painted
