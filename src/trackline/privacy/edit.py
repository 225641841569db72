"""Correct planned masks: follow a rectangle, add or drop tracks, and leave chosen people visible.

Every function takes and returns masks in frame order.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trackline.boxes import areas, clip, extents, shared_areas, whole_pixels
from trackline.checks import Count, FrameNumber, check
from trackline.errors import InputError
from trackline.indexing import expand, renumber
from trackline.io.output import PathLike
from trackline.privacy.validate import are_boxes
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats, Ints

if TYPE_CHECKING:
    from trackline.io.video import Video

_log = logging.getLogger(__name__)

_MIXED = 0.5
"""Two objects may be confused once this share of the smaller one's mask lies under the other's."""
_RIVAL = 1 / 3
"""A mask with less of a kept one's area, such as that of a hand, cannot be mistaken for it."""
_ABSENCE = 1.0
"""Seconds without a detection after which someone else may have taken an object's place."""


def follow_box(
    video: Video | PathLike, frame: int, box: ArrayLike, *, first: int | None = None, last: int | None = None
) -> Tracks:
    """The masks, with id 1, of an object that is followed both ways by its pixels until it is lost.

    Parameters
    ----------
    frame, box
        A frame, from 1, and the object's x1, y1, x2, y2 in its upright pixels. Draw it tight: a margin is added.
    first, last
        The frames beyond which it is not followed.
    """
    from trackline.io.video import Video
    from trackline.privacy.follow import follow_both_ways

    video = video if isinstance(video, Video) else Video(video)
    footage, start = video.scan(), np.array(box, np.float64).reshape(1, 4)
    video.check_reaches(check("frame", frame, FrameNumber), "the masks")
    if not are_boxes(clip(start, video.size))[0]:
        raise InputError(f"the rectangle to follow in frame {frame} has no area inside the picture: correct it")
    found = follow_both_ways(video, frame, start[0], first or 1, last or footage.length or frame)
    frames = np.array(sorted(found))
    boxes = whole_pixels(clip(np.array([found[number] for number in frames]), video.size))
    _log.info("The rectangle in frame %d was followed from frame %d to %d.", frame, frames[0], frames[-1])
    source = np.where(frames == frame, Source.DETECTED, Source.PREDICTED)
    return Tracks.of(frames, boxes, id=np.ones(len(frames)), source=source, footage=footage)


def add_masks(masks: Tracks, more: Tracks) -> Tracks:
    """Both sets of masks. Those of `more` get ids that `masks` does not use, and no class."""
    more = replace(more, id=masks.id.max(initial=0) + renumber(more.id), class_id=np.full(len(more), -1))
    columns = {name: np.concatenate([masks[name], more[name]]) for name in ("frame", "box", "id", "source", "class_id")}
    both = Tracks.of(**columns, class_names=masks.class_names, footage=masks.footage)
    return both.sorted_by("frame")


def drop_tracks(masks: Tracks, ids: Iterable[int]) -> Tracks:
    """The masks without any row of these tracks. It is for false tracks: for people, use `exempt`."""
    return masks.take(~np.isin(masks.id, list(ids)))


def exempt(masks: Tracks, keep: Iterable[int]) -> Tracks:
    """The masks without the rows of the tracks in `keep`, for as long as there is no doubt who those are.

    A kept track stays masked while it is mixed up with another, and from then on if the two may have swapped.
    """
    kept = list(dict.fromkeys(check("keep", id, Count) for id in (keep if isinstance(keep, Iterable) else [keep])))
    hidden, others = np.ones(len(masks), bool), masks.take(~np.isin(masks.id, kept))
    for id in kept:
        rows = np.flatnonzero(masks.id == id)
        if not len(rows):
            raise InputError(
                f"there is no track {id} to keep: take the id from `trackline masks` with the same settings"
            )
        hidden[rows] = _doubtful(masks.take(rows), others)
    return masks.take(hidden) if kept else masks


def _doubtful(own: Tracks, others: Tracks) -> Bools:
    first, stop = np.searchsorted(others.frame, own.frame), np.searchsorted(others.frame, own.frame, "right")
    row, step = expand(stop - first)
    other = first[row] + step
    a, b = own.box[row], others.box[other]
    mixed = (shared_areas(a, b) > _MIXED * np.minimum(areas(a), areas(b))) & (areas(b) > _RIVAL * areas(a))
    doubtful = np.isin(np.arange(len(own)), row[mixed])
    fps = own.footage.fps or DEFAULT_FPS

    clear = np.flatnonzero(~doubtful & (own.source == Source.DETECTED))
    for k in np.flatnonzero(np.diff(own.frame[clear]) > 1):
        before, after = clear[k], clear[k + 1]
        start, end = np.searchsorted(row, (before, after))
        rivals = np.unique(others.id[other[start:end][mixed[start:end]]])
        absent = own.frame[after] - own.frame[before] > _ABSENCE * fps and not len(rivals)
        if absent or (len(rivals) and _may_have_swapped(own, clear[: k + 1], after, others, rivals)):
            doubtful[before + 1 :] = True
            _log.warning(
                "Track %d may be someone else after frame %d, so it is masked from there. "
                "If it is not, delete its later rows from the masks file.",
                own.id[0],
                own.frame[before],
            )
            break
    else:
        if len(clear) and doubtful[clear[-1] :].any():  # it was never seen on its own again
            doubtful[clear[-1] + 1 :] = True
    return doubtful


def _may_have_swapped(own: Tracks, earlier: Ints, after: int, others: Tracks, rivals: Ints) -> bool:
    """Whether the track comes out of an encounter away from its own course, or about as near to a rival's."""
    frame, centre, size = own.frame[after], own.centre[after], extents(own.box[[after]]).mean()
    miss = np.hypot(*(_course(own.take(earlier), frame) - centre))
    for rival in rivals:
        past = others.take((others.id == rival) & (others.frame <= own.frame[earlier[-1]]))
        if len(past) and np.hypot(*(_course(past, frame) - centre)) < 2 * miss:
            return True
    return bool(miss > 0.5 * size)


def _course(past: Tracks, frame: int) -> Floats:
    """Where a track's last few rows were heading."""
    frames, centres = past.frame[-10:], past.centre[-10:]
    return np.asarray(centres[-1] + (centres[-1] - centres[0]) / max(np.ptp(frames), 1) * (frame - frames[-1]))
