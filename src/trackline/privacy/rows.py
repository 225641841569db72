"""Detections as the planners take them."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.boxes import areas, clip
from trackline.errors import InputError
from trackline.privacy.settings import MaskSettings, confident_score, rescaled
from trackline.tables import DEFAULT_FPS, Detections
from trackline.trackers.inputs import as_rows, six_columns
from trackline.types import Bools, Floats

_log = logging.getLogger(__name__)

_POINTS = "these detections are points, and a mask needs a box: give each a width and height"
_FARTHEST = 1e9
"""Pixels."""


def full_rows(detections: Any) -> Floats:
    """A new (N, 6) array of anything that `Tracker.update` takes as boxes."""
    rows, points = as_rows(detections, None, None, "xyxy")
    if points:
        raise InputError(_POINTS)
    return six_columns(rows)


def are_boxes(box: Floats) -> Bools:
    """Which rows are finite and have an area."""
    return np.asarray((np.abs(box) < _FARTHEST).all(axis=1) & (box[:, 2:] > box[:, :2]).all(axis=1))


def prepared(found: Detections, settings: MaskSettings) -> Detections:
    """The rows that are boxes in the picture, with `rescaled` scores and a frame rate."""
    if found.points:
        raise InputError(_POINTS)
    sound = are_boxes(found.box)
    if len(found) and sound.mean() < 0.5:
        raise InputError("most detections have no area: check that their columns are x, y, w, h or x1, y1, x2, y2")
    if not sound.all():
        _log.warning(
            "%d detections are not finite or have no area, the first in frame %d: they get no mask of their own.",
            (~sound).sum(),
            found.frame[~sound].min(),
        )
    found = found.take(sound)
    found = found.take(areas(clip(found.box, found.footage.size)) > 0)
    confident = confident_score(found.score) if settings.confident is None else settings.confident
    if len(found) and confident > 1 >= found.score.max():
        raise InputError(f"confident is {confident:g}, but the scores are from 0 to 1: give a share, not a percentage")
    footage = replace(found.footage, fps=found.footage.fps or DEFAULT_FPS)
    return replace(
        found, score=rescaled(np.nan_to_num(found.score, nan=confident), confident), footage=footage, extra={}
    )
