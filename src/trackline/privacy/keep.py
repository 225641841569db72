"""Leave chosen tracks visible, for as long as there is no doubt who they are."""

import logging
from collections.abc import Iterable

import numpy as np

from trackline.boxes import areas, extents, shared_areas
from trackline.checks import Count, check
from trackline.errors import InputError
from trackline.indexing import expand
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)

_MIXED = 0.5
"""Two objects may be confused once this share of the smaller one's mask lies under the other's."""
_ABSENCE = 1.0
"""Seconds without a detection after which someone else may have taken an object's place."""


def exempt(masks: Tracks, keep: Iterable[int]) -> Tracks:
    """`masks`, which are in frame order, without the rows of the tracks in `keep`.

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
    mixed = shared_areas(a, b) > _MIXED * np.minimum(areas(a), areas(b))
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
