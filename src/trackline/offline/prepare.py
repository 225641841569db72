"""Prepares a tracker's result: restores the detections that it followed but did not report, checks and sorts."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackline.errors import InputError
from trackline.tables import Evidence, Source, Tracks
from trackline.tracklets import sort_order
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
    unused: Floats
    """The scores of the detections that are in no track, if they are known."""


def prepare(tracks: Tracks, origin: str) -> Prepared:
    """The tracks with the rows that their evidence adds, less those that are no box. Errors name the `origin`."""
    table = tracks if tracks.evidence is None else _restore(tracks, tracks.evidence)
    order = sort_order(table.id, table.frame)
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
    if evidence is None:
        return Prepared(table, order < len(tracks), None, np.zeros(0))
    unused = np.delete(evidence.detections.score, table.row[table.row >= 0])
    return Prepared(table, order < len(tracks), np.append(evidence.belief, 1.0)[table.row], unused)


def _are_boxes(table: Tracks) -> Bools:
    width, height = table.box[:, 2] - table.box[:, 0], table.box[:, 3] - table.box[:, 1]
    sound: Bools = np.isfinite(width + height + table.score) & (width >= 0) & (height >= 0)
    return sound


def _restore(tracks: Tracks, evidence: Evidence) -> Tracks:
    """`tracks`, with the detector's own boxes, followed by the others that the tracker linked and believed in.

    A track's last rows before it was reported count as believed. The added rows take the id of their track, or a new
    one if it was never reported.
    """
    found = evidence.detections
    detected = (tracks.row >= 0) & (tracks.source == Source.DETECTED)
    hidden, ids = _credible(evidence, tracks.row[detected], tracks.id[detected], int(tracks.id.max(initial=0)))
    more, box = found.take(hidden), found.box.take(tracks.row, 0)
    box[~detected] = tracks.box[~detected]
    if tracks.footage.fps != found.footage.fps:  # another frame rate was given since
        more = replace(more, time=tracks.footage.time_of(more.frame))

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
        id=np.append(tracks.id, ids),
        row=np.append(tracks.row, hidden),
        source=np.append(tracks.source, np.full(len(more), Source.DETECTED, np.int8)),
        extra=extra,
        evidence=None,
    )


def _credible(evidence: Evidence, reported: Ints, ids: Ints, highest: int) -> tuple[Ints, Ints]:
    """The detections to restore, given the `reported` ones and their `ids`.

    With them comes, for each, the next id along its chain, else the last one, else one above `highest`.
    """
    chain, frame = evidence.track_serial, evidence.detections.frame
    id_of = np.full(len(chain), -1)
    id_of[reported] = ids
    order = sort_order(chain, frame)
    shown = id_of[order] >= 0
    places = np.flatnonzero(~shown)
    hidden, known = order[places], np.concatenate([[-1], order[shown], [-1]])
    before, after = (known[places - np.arange(len(places)) + side] for side in (0, 1))
    follows, leads = ((side >= 0) & (chain[side] == chain[hidden]) for side in (before, after))
    credible = (evidence.belief[hidden] >= _BELIEF) | (
        leads & ~follows & (frame[after] - frame[hidden] <= _LEAD_FRAMES)
    )
    kept = np.flatnonzero(credible & (chain[hidden] > 0))
    return hidden[kept], np.where(leads, id_of[after], np.where(follows, id_of[before], highest + chain[hidden]))[kept]
