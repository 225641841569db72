"""Check detections and masks before they are used. Boxes that do not fit the picture would leave it uncovered."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trackline.boxes import areas, clip
from trackline.errors import InputError
from trackline.io.inputs import FrameReader, six_columns
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.tables import DEFAULT_FPS, Detections, Source, Tracks
from trackline.types import Bools, Floats

if TYPE_CHECKING:
    from trackline.io.video import Video

T = TypeVar("T", bound=Detections)
_log = logging.getLogger(__name__)

_POINTS = "these detections are points, and a mask needs a box: give each a width and height"
_FASTEST = 10_000
"""Frames a second. Each frame that a track reaches gets a mask, so the rate bounds the memory."""
_FARTHEST = 1e9
"""Pixels."""


def full_rows(detections: Any) -> Floats:
    """A new (N, 6) array of anything that `Tracker.update` takes as boxes."""
    rows, points, _ = FrameReader().read(detections)
    if points:
        raise InputError(_POINTS)
    return six_columns(rows)


def are_boxes(box: Floats) -> Bools:
    """Which rows are finite and have an area."""
    return np.asarray((np.abs(box) < _FARTHEST).all(axis=1) & (box[:, 2:] > box[:, :2]).all(axis=1))


def confident_score(score: Floats, share: float = CONFIDENT) -> float:
    """The least score of a confident detection in a table whose detector is unknown.

    It is `share` for probabilities. Percentages, unbounded scores and a detector that is never sure have that share
    of their best. Scores on both sides of 0, such as logits, are confident from there.
    """
    score = score[np.isfinite(score)]
    best = float(score.max(initial=0.0))
    if best <= 0:
        return float(score.min(initial=0.0))
    if score.min() < 0:
        return min(0.0, float(np.median(score)))
    if best > 1:
        return min(best * share, float(np.median(score)))
    return share if best >= 0.7 else best * share


def rescaled(score: Floats, confident: float) -> Floats:
    """Scores from 0 to 1, on which `confident` has become `CONFIDENT`."""
    span = abs(confident) or 1.0
    return np.clip(CONFIDENT + (score - confident) / span * CONFIDENT, 0.0, 1.0)


def prepared(found: Detections, settings: MaskSettings) -> Detections:
    """Detections as the planners take them: only valid boxes in the picture, `rescaled` scores and a frame rate."""
    if found.points:
        raise InputError(_POINTS)
    if (fps := found.footage.fps or 0) > _FASTEST:
        raise InputError(
            f"these detections have {fps:,.0f} frames a second, and masks are planned for up to {_FASTEST:,}: "
            "number the frames 1, 2, 3 as the video does, or give the true fps"
        )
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
    return replace(found, score=rescaled(np.nan_to_num(found.score, nan=confident), confident), footage=footage)


def check_in_pixels(box: Floats, what: str) -> None:
    """Refuse boxes that are shares of the picture's size."""
    sound = box[are_boxes(box)]
    if len(sound) and sound.max() <= 1.5 and sound.min() >= -0.5:
        raise InputError(f"{what} are at most 1.5 pixels wide: multiply them by the picture's width and height")


def on_video(table: T, video: "Video", what: str) -> T:
    """A table with a video's length, size and times, after checking that it can have come from that video.

    Masks planned without the video may coast past its end or its border, so only the detected rows are checked.
    """
    footage = video.scan()
    assert footage.length is not None
    seen = table.take(table.source == Source.DETECTED) if isinstance(table, Tracks) else table
    video.check_reaches(seen.frame.max(initial=0), what)
    (width, height), length = table.footage.size or video.size, table.footage.length or footage.length
    mismatch = (
        f"{what} were made for {length} frames of {width} x {height} pixels, but {video.path} has "
        f"{footage.length} of {video.size[0]} x {video.size[1]}"
    )
    if (width, height) != video.size or (length < footage.length and isinstance(table, Tracks)):
        raise InputError(f"{mismatch}: make them again from this video, or correct their footage column or seqinfo.ini")
    if length < footage.length:  # planning still follows the pixels beyond them
        _log.warning("Check the end of the result: %s.", mismatch)
    check_in_pixels(seen.box, what)
    seen = seen.take(are_boxes(seen.box))
    outside = seen.frame[areas(clip(seen.box, video.size)) <= 0]
    where = f"outside the upright picture of {video.path}, which is {width} x {height}"
    if len(outside) > len(seen) / 4:
        raise InputError(f"many of {what} lie {where}: scale them to that size")
    if len(outside):
        _log.warning("%d of %s lie %s, the first in frame %d.", len(outside), what, where, outside.min())
    table = table.take(table.frame <= footage.length)
    return replace(table, footage=footage, time=footage.time_of(table.frame))
