"""Prepares a tracker's result: restores the detections that it followed but did not report, checks and sorts."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackline.errors import InputError
from trackline.tables import Evidence, Source, Tracks
from trackline.tracklets.interpolate import blanked
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)
_BELIEF = 0.35
"""An unreported detection is restored from this probability of being real."""
_LEAD_FRAMES = 2
"""So are those in this many frames before their track was first reported."""


class Prepared(NamedTuple):
    """The offline pass's input."""

    table: Tracks
    """Sorted by id and then frame, with no evidence."""
    reported: Bools
    """(N,) whether the tracker reported the row, or only followed it."""
    belief: Floats | None
    """(N,) the tracker's probability that the row is a real object, if that is known."""


def prepare(tracks: Tracks, origin: str) -> Prepared:
    """The tracks with the rows that their evidence adds, less those that are no box. Errors name the `origin`."""
    table = tracks if tracks.evidence is None else _restore(tracks, tracks.evidence)
    order = np.lexsort((table.frame, table.id))
    repeated = np.append(False, (np.diff(table.id[order]) == 0) & (np.diff(table.frame[order]) == 0))[: len(order)]
    if len(twice := order[repeated & (order < len(tracks))]):
        raise InputError(
            f"{origin} has id {table.id[twice[0]]} twice in frame {table.frame[twice[0]]}: give each object its own id"
        )
    sound = _are_boxes(table)
    if not sound.all():
        _log.warning("%s has %d rows that are no box, which are left out", origin, (~sound).sum())
    order = order[~repeated & sound[order]]
    table, evidence = table.take(order), tracks.evidence
    belief = None if evidence is None else np.append(evidence.belief, 1.0)[table.row]
    return Prepared(table, order < len(tracks), belief)


def _are_boxes(table: Tracks) -> Bools:
    width, height = (table.box[:, 2:] - table.box[:, :2]).T
    sound: Bools = np.isfinite(width + height + table.score) & (width >= 0) & (height >= 0)
    return sound


def _restore(tracks: Tracks, evidence: Evidence) -> Tracks:
    """`tracks`, with the detector's own boxes, followed by the others that the tracker linked and believed in.

    A track's last rows before it was reported count as believed. The added rows take the id of their track, or a new
    one if it was never reported.
    """
    found = evidence.detections
    seen = np.flatnonzero((tracks.row >= 0) & (tracks.source == Source.DETECTED))
    reported = tracks.row[seen]
    ids = np.full(len(found), -1)
    ids[reported] = tracks.id[seen]
    first = np.full(evidence.track_serial.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, evidence.track_serial[reported], found.frame[reported])
    wait = first[evidence.track_serial] - found.frame
    credible = (evidence.belief >= _BELIEF) | ((wait > 0) & (wait <= _LEAD_FRAMES))
    hidden = np.flatnonzero((ids < 0) & (evidence.track_serial > 0) & credible)
    more, box = found.take(hidden), tracks.box.copy()
    if tracks.footage.fps != found.footage.fps:  # another frame rate was given since
        more = replace(more, time=tracks.footage.time_of(more.frame))
    box[seen] = found.box[reported]

    extra = {}
    for name, column in tracks.extra.items():
        added = more.extra.get(name)
        if added is None:
            added = blanked(np.zeros((len(more), *column.shape[1:]), column.dtype), slice(None))
        extra[name] = np.concatenate([column, added])
    return replace(
        tracks,
        frame=np.append(tracks.frame, more.frame),
        time=np.append(tracks.time, more.time),
        score=np.append(tracks.score, more.score),
        class_id=np.append(tracks.class_id, more.class_id),
        box=np.vstack([box, more.box]),
        id=np.append(tracks.id, _ids_along_chains(evidence, ids, int(tracks.id.max(initial=0)))[hidden]),
        row=np.append(tracks.row, hidden),
        source=np.append(tracks.source, np.full(len(more), Source.DETECTED, np.int8)),
        extra=extra,
        evidence=None,
    )


def _ids_along_chains(evidence: Evidence, ids: Ints, highest: int) -> Ints:
    """For each detection the next id along its chain, else the last one, else one above `highest`."""
    order = np.lexsort((evidence.detections.frame, evidence.track_serial))
    chain, known = evidence.track_serial[order], np.flatnonzero(ids[order] >= 0)
    result = highest + evidence.track_serial
    for side in (-1, 0) if len(known) else ():
        nearest = known[np.clip(np.searchsorted(known, np.arange(len(order))) + side, 0, len(known) - 1)]
        same = chain[nearest] == chain
        result[order[same]] = ids[order[nearest[same]]]
    return result
