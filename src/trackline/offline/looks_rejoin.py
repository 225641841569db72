"""Joins whole tracks across absences too long for motion to speak of, by look alone."""

import numpy as np

from trackline.offline.looks import Looks
from trackline.tracklets.candidates import next_in_time
from trackline.tracklets.table import Tracklets, link
from trackline.types import Ints

_NEIGHBOURS = 100
"""A track is compared with this many of those that start after it does, and after it ends."""
_MIN_WEIGHT = 4.0
_MIN_ODDS = 4.0
_MARGIN = np.log(2.0)
"""The two must be twice as near each other as either is to any track that was seen along with it."""


def rejoin(looks: Looks, tracks: Tracklets, classes: Ints) -> Tracklets:
    """Join tracks that look the same. No track is joined where it leaves or enters the picture."""
    seen, ids, first, last = looks.seen, tracks.number, tracks.first, tracks.last
    solid = np.flatnonzero(tracks.total(looks.weight) >= _MIN_WEIGHT)
    starts, ends = seen.frame[first[solid]], seen.frame[last[solid]]

    place = np.argsort(np.argsort(starts, kind="stable"))
    a, b = (solid[side] for side in next_in_time(place, place, _NEIGHBOURS))
    together = seen.frame[first[b]] <= seen.frame[last[a]]
    a, b = a[together], b[together]
    nearest_rival = np.full(len(first), np.inf)
    np.minimum.at(nearest_rival, np.append(a, b), np.tile(looks.compare_tracks(ids, a, b)[0], 2))

    a, b = (solid[side] for side in next_in_time(ends, starts, _NEIGHBOURS))
    inside = ~looks.at_border[last[a]] & ~looks.at_border[first[b]]
    a, b = (part[inside & (classes[last[a]] == classes[first[b]])] for part in (a, b))
    distance, odds = looks.compare_tracks(ids, a, b)
    sure = (odds > _MIN_ODDS + np.log(np.bincount(a)[a])) & (distance < np.minimum(*nearest_rival[[a, b]]) - _MARGIN)
    a, b = a[sure], b[sure]
    # Of an object's later tracks, the next one is the one to join.
    return link(tracks, a, b, -1 - 1 / (1 + seen.time[first[b]] - seen.time[last[a]]))[0]
