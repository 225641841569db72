"""The motion detector: whatever differs from a fixed camera's background, one box per body."""

from typing import TYPE_CHECKING, Any

from trackline.detect.motion.settings import MotionSettings

if TYPE_CHECKING:
    from trackline.detect.motion.detector import MotionDetector

__all__ = ["MotionDetector", "MotionSettings"]


def __getattr__(name: str) -> Any:
    # The settings are read on every run; the detector needs OpenCV, which a plain install lacks.
    if name != "MotionDetector":
        raise AttributeError(name)
    from trackline.errors import require

    require("av", "cv2")
    from trackline.detect.motion.detector import MotionDetector

    return MotionDetector
