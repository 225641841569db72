"""Undoes identity swaps in a whole table of tracks, by the embeddings in its evidence."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.offline.count.encounters import find_swaps
from trackline.offline.count.flow import candidate_rows, is_whole
from trackline.offline.count.identity import identify
from trackline.tables import Source, Tracks
from trackline.tracklets.interpolate import fill_gaps
from trackline.types import Floats, Ints

MAX_IDENTIFIED = 100
"""The most objects at once in one arena that are told apart by appearance."""
_TRUSTED = 0.85  # the mean confidence under which ids are not worth much

_log = logging.getLogger(__name__)


def reidentify(tracks: Tracks, max_speed: float | None = None, *, warn: bool = True) -> Tracks:
    """The blob tracker's `tracks` with swaps undone, when the count is unknown. The embeddings are used up."""
    if (evidence := tracks.evidence) is None or evidence.embeddings is None:
        return tracks
    table, chain = candidate_rows(tracks)[0], evidence.track_serial.copy()
    table = replace(table, extra={name: table.extra[name] for name in table.extra.keys() & {"arena"}})
    table = table.take(np.isin(table.id, tracks.id))
    if len(table):
        table = fill_gaps(table, np.ones(len(table) - 1, np.bool_))
        ids, confidence, _ = corrected_ids(table, evidence.embeddings, max_speed)
        chain[table.row[table.row >= 0]] = ids[table.row >= 0]
        if warn:
            warn_of_doubtful_ids(confidence)
    tracks = replace(tracks, id=chain[tracks.row], evidence=replace(evidence, track_serial=chain, embeddings=None))
    return tracks.sorted_by("frame", "id")


def corrected_ids(table: Tracks, embeddings: Any, max_speed: float | None) -> tuple[Ints, Floats, Ints]:
    """Each row's id, the confidence in it (NaN among too many objects), and the next best id (or 0).

    `table` is sorted by id and then frame, and has no gap within a track. Its ``row`` column indexes `embeddings`.
    """
    ids, confidence, alternative = table.id.copy(), np.ones(len(table)), np.zeros(len(table), np.int64)
    usable, carried = (table.source == Source.DETECTED) & is_whole(table), np.arange(table.id.max() + 1)
    for rows in _parts(table):
        part = table.take(rows)
        tracks, lengths = np.unique(part.id, return_counts=True)
        ids[rows] = carried[part.id]
        if np.unique(part.frame, return_counts=True)[1].max() > MAX_IDENTIFIED:
            confidence[rows] = np.nan
        elif len(tracks) > 1 and usable[rows].any() and len((swaps := find_swaps(part, max_speed or math.inf)).cost):
            found, numbers = identify(part, swaps, embeddings, usable[rows]), np.append(carried[tracks], 0)
            ids[rows], confidence[rows] = numbers[found.label[swaps.segment]], found.confidence[swaps.segment].round(3)
            alternative[rows] = numbers[found.alternative[swaps.segment]] * (confidence[rows] < 1)
            carried[tracks] = ids[rows[np.cumsum(lengths) - 1]]
    return ids, confidence, alternative


def warn_of_doubtful_ids(confidence: Floats) -> None:
    """Warn if the rows' mean confidence, where it is known, says that many ids have changed hands."""
    known = confidence[np.isfinite(confidence)]
    if len(known) and known.mean() < _TRUSTED:
        _log.warning(
            "The ids are unreliable: the objects often touch and look alike, and an id comes through an encounter with "
            "a probability of only %.0f%%. Trust positions and numbers, but no one object's whole path. "
            "Film them from above, larger or fewer at a time, or correct the ids with trackline review.",
            100 * known.mean(),
        )


def _parts(table: Tracks) -> Iterator[Ints]:
    """The rows of each arena, in stretches of time in which few enough tracks begin to be compared with one another."""
    first, track = np.unique(table.id, return_index=True, return_inverse=True)[1:]
    arena = np.unique(table.extra.get("arena", np.zeros(len(table)))[first].astype(str), return_inverse=True)[1]
    stretch = np.searchsorted(np.sort(table.frame[first])[MAX_IDENTIFIED::MAX_IDENTIFIED], table.frame, "right")
    key = stretch * len(first) + arena[track]
    order = np.argsort(key, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(key[order])) + 1)
