"""Joins whole tracks across absences too long for motion to speak of, by look alone."""

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.indexing import number_pieces
from trackline.offline.looks import Looks
from trackline.types import Ints

_NEIGHBOURS = 100
"""A track is compared with this many of those that start after it does, and after it ends."""
_MIN_WEIGHT = 4.0
_MIN_ODDS = 4.0
_MARGIN = np.log(2.0)
"""The two must be twice as near each other as either is to any track that was seen along with it."""


def rejoin(looks: Looks, ids: Ints, classes: Ints) -> Ints:
    """New numbers for the rows' `ids`, which count from 0. No track is joined where it leaves or enters the picture."""
    seen = looks.seen
    order = np.lexsort((seen.frame, ids))
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    first, last = order[starts], order[np.append(starts[1:], len(ids)) - 1]
    solid = np.flatnonzero(np.bincount(ids, looks.weight) >= _MIN_WEIGHT)
    solid = solid[np.argsort(seen.frame[first[solid]], kind="stable")]
    following = np.full(len(ids), -1)
    following[order[:-1]] = np.where(np.diff(ids[order]) == 0, order[1:], -1)

    a, b = _pairs(solid, np.arange(1, len(solid) + 1))
    together = seen.frame[first[b]] <= seen.frame[last[a]]
    a, b = a[together], b[together]
    nearest_rival = np.full(len(first), np.inf)
    np.minimum.at(nearest_rival, np.append(a, b), np.tile(looks.compare_tracks(ids, a, b)[0], 2))

    a, b = _pairs(solid, np.searchsorted(seen.frame[first[solid]], seen.frame[last[solid]], "right"))
    inside = ~looks.at_border[last[a]] & ~looks.at_border[first[b]]
    a, b = (part[inside & (classes[last[a]] == classes[first[b]])] for part in (a, b))
    distance, odds = looks.compare_tracks(ids, a, b)
    sure = (odds > _MIN_ODDS + np.log(np.bincount(a)[a])) & (distance < np.minimum(*nearest_rival[[a, b]]) - _MARGIN)
    a, b = a[sure], b[sure]
    # Of an object's later tracks, the next one is the one to join.
    chosen = best_matches(a, b, 1 + 1 / (1 + seen.time[first[b]] - seen.time[last[a]]))
    following[last[a[chosen]]] = first[b[chosen]]
    return number_pieces(following)


def _pairs(tracks: Ints, begin: Ints) -> tuple[Ints, Ints]:
    """Each track with its neighbours in the list, from its place in `begin` on."""
    place, step = np.nonzero(begin[:, None] + np.arange(_NEIGHBOURS) < len(tracks))
    return tracks[place], tracks[begin[place] + step]
