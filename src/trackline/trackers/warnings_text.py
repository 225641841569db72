"""Why a tracker ignored some rows, or all of them."""

import numpy as np

from trackline.trackers.engine import Engine
from trackline.trackers.settings import Settings
from trackline.types import Floats

_PATIENCE = 20  # frames with detections


def explain_bad_rows(rows: Floats, settings: Settings, engine: Engine) -> str:
    """The warning for rows that are no boxes."""
    message = "some detections are not finite or have no area: they get id -1, now and in later frames"
    finite = rows[np.isfinite(rows).all(axis=1)]
    inverted = (finite[:, 2:4] < finite[:, :2]).any(axis=1)
    if settings.box_format == "xyxy" and 2 * inverted.sum() >= len(finite) > 0 and (finite[:, 2:4] > 0).all():
        return f"{message}. If the rows hold a width and height, pass box_format='xywh' or 'cxcywh'"
    return message


def explain_silence(rows: Floats, settings: Settings, engine: Engine) -> str | None:
    """The warning for a tracker that has had detections for a while and has given no id; None if it is too early."""
    if not len(rows):
        return None
    best, frames = rows[:, 4].max() if rows.shape[1] > 4 else 1.0, engine.state["busy_frames"]
    if engine.state["serials"] == 0:
        return (
            f"no track has started in {frames} frames with detections: they score up to {best:g}, "
            f"under start_score={settings.start_score:g}. Lower start_score if they are real"
        )
    if frames < _PATIENCE + (settings.confirm_frames or 1):
        return None
    return (
        f"no track has been confirmed in {frames} frames with detections, which score up to {best:g}. "
        "If they are real, check box_format and fps, or set confirm_frames=0"
    )
