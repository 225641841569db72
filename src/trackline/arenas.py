"""Arenas: regions of the picture that no track leaves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trackline.indexing import renumber
from trackline.regions import Region
from trackline.tables import Detections, Tracks
from trackline.types import Ints


def confine(tracks: Tracks, arenas: Sequence[Region]) -> Tracks:
    """`tracks` with an ``arena`` column, no row centred outside the arenas, and a new id wherever one crossed a wall.

    Where arenas overlap, the first counts. Ids are renumbered from 1 in order of appearance.
    """
    if not arenas:
        return tracks
    names, where = np.array([arena.name for arena in arenas]), _locate(tracks, arenas)
    inside, where = tracks.take(where >= 0), where[where >= 0]
    evidence = tracks.evidence
    if evidence is not None:
        found = _locate(evidence.detections, arenas)
        chain = np.where((found >= 0) & (evidence.chain > 0), _number(evidence.chain, found), 0)
        labelled = replace(evidence.detections, extra=evidence.detections.extra | {"arena": names[found]})
        evidence = replace(evidence, detections=labelled, chain=chain)
    extra = inside.extra | {"arena": names[where]}
    return replace(inside, id=_number(inside.id, where), extra=extra, evidence=evidence)


def _locate(table: Detections, arenas: Sequence[Region]) -> Ints:
    """The index of each row's arena, or -1."""
    where, centres = np.full(len(table), -1), table.centre
    for index, arena in reversed(list(enumerate(arenas))):
        where[arena.contains(centres)] = index
    return where


def _number(ids: Ints, where: Ints) -> Ints:
    """1, 2, 3... for each pair of id and arena, in order of appearance."""
    return renumber(np.unique(ids, return_inverse=True)[1] * (where.max(initial=0) + 2) + where)
