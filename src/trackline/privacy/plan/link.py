"""Join detections into tracks by hierarchical tracklet linking: the surest and shortest links first."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackline.boxes import areas, centres, extents, shared_areas
from trackline.privacy.settings import CONFIDENT
from trackline.tables import DEFAULT_FPS, Detections, Source, Tracks
from trackline.tracklets import Tracklets, link
from trackline.tracklets.candidates import Endpoints, nearby, overlaps
from trackline.tracklets.lines import Window, fit_lines
from trackline.types import Bools, Floats, Ints


class Round(NamedTuple):
    """One round of linking."""

    gap: float
    """The longest gap, in seconds. Adjacent frames always count as near enough."""
    cost: float
    """The highest cost of a link. A miss of one box size between adjacent frames costs about 1."""


SHORT_ROUNDS = (Round(0.0, 0.35), Round(0.0, 0.7), Round(0.15, 1.0))
"""These make tracklets that hold one object each."""
ALL_ROUNDS = (*SHORT_ROUNDS, Round(0.15, 1.5), Round(1.0, 1.2), Round(4.0, 1.5))

_LONGEST_GAP = 4.0
"""Seconds."""
_WEAK = 0.15
"""A detection adds its score less this to the strength of its tracklet."""
_DOUBTFUL_PATIENCE = 0.5
"""Seconds of gap that add 1 to the cost of a link between two doubtful tracklets."""
_DUPLICATE_IOU, _INSIDE = 0.4, 0.7
_VELOCITY_SECONDS = 0.4
_LAGS, _ERRORS = np.array([0.0, _LONGEST_GAP]), np.array([0.2, 0.6])
"""After so many seconds, an object is usually so many sizes from its predicted place."""


def link_detections(detections: Detections, cuts: Ints, rounds: tuple[Round, ...] = ALL_ROUNDS) -> Tracks:
    """Every detection with a track id, sorted by that and then by frame.

    No track crosses one of `cuts`, the first frames of new shots, and none changes its class if classes have names.
    """
    step = 1 / (detections.footage.fps or DEFAULT_FPS)
    time = (detections.frame - 1) * step + np.searchsorted(cuts, detections.frame, "right") * 2 * (_LONGEST_GAP + step)
    tracklets = Tracklets(np.full(len(detections), -1))
    for gap, cost in rounds if len(detections) else ():
        tracklets = _link_round(detections, time, tracklets, max(gap, 1.5 * step), cost)
    columns = {name: getattr(detections, name) for name in ("score", "class_id", "class_names", "footage", "extra")}
    tracks = Tracks.of(detections.frame, detections.box, id=tracklets.number + 1, row=np.arange(len(time)), **columns)
    return tracks.sorted_by("id", "frame")


def _link_round(table: Detections, time: Floats, tracklets: Tracklets, longest: float, most: float) -> Tracklets:
    """Link tails to heads. The cost sums the miss, the change of size and the gap, each over its usual value."""
    ends, size = [], extents(table.box)[:, :2]
    for rows, window in ((tracklets.last, (_VELOCITY_SECONDS, 0)), (tracklets.first, (0, _VELOCITY_SECONDS))):
        box, slope = (
            table.box[rows],
            fit_lines(tracklets, time, table.box, table.score + 0.05, rows, Window(*window)).slope,
        )
        ends.append(Endpoints(time[rows], centres(box), centres(slope), np.sqrt(areas(box)), np.log(size[rows, 1])))
    tails, heads = ends
    earlier, later = nearby(tails, heads, longest, _LAGS, _ERRORS)
    tail, head = tracklets.last[earlier], tracklets.first[later]

    gap, shift = time[head] - time[tail], heads.centre[later] - tails.centre[earlier]
    forward, backward, resting = (
        np.hypot(*((shift - velocity * gap[:, None]) / np.sqrt(size[tail] * size[head])).T)
        for velocity in (tails.velocity[earlier], heads.velocity[later], 0)
    )
    miss = (np.minimum(forward, backward) + np.minimum(np.maximum(forward, backward), resting)) / 2
    change = np.abs(np.log(size[head] / size[tail])) @ (0.3, 0.7)
    strength = tracklets.total(np.maximum(table.score - _WEAK, 0))
    patience = _LONGEST_GAP * np.minimum(0.1 + np.minimum(strength[earlier], strength[later]) / (8 * CONFIDENT), 1.0)
    sure = tracklets.total(~is_doubtful(table)) > 0
    patience = np.where(sure[earlier] | sure[later], patience, np.minimum(patience, _DOUBTFUL_PATIENCE))
    cost = miss / (0.9 + 0.3 * gap) + change / (0.35 + 0.1 * gap) + gap / patience
    alike = (table.class_id[tail] == table.class_id[head]) | (not table.class_names)
    return link(tracklets, earlier, later, np.where(alike, cost - most, 1.0))[0]


def is_doubtful(table: Detections) -> Bools:
    """Which rows `verified` keeps without being sure of them."""
    return table.extra.get("doubtful", np.zeros(len(table), bool))


def merge_duplicates(seen: Tracks) -> Tracks:
    """Merge the tracks that lie on one object. The input and the result are sorted by id and then frame.

    Two tracks are one if their boxes mostly overlap while both exist, and the detector seldom sees both at once.
    """
    found = [np.stack(pairs) for pairs in overlaps(seen.box, seen.frame, seen.box, seen.frame)]
    a, b, iou = np.hstack(found)
    a, b = a.astype(np.int64), b.astype(np.int64)
    a, b, iou = (column[(seen.id[a] < seen.id[b]) & (seen.class_id[a] == seen.class_id[b])] for column in (a, b, iou))
    (first, second), pair = np.unique([seen.id[a], seen.id[b]], axis=1, return_inverse=True)
    ids = np.arange(seen.id.max() + 1)
    starts, ends = seen.frame[np.searchsorted(seen.id, ids)], seen.frame[np.searchsorted(seen.id, ids, "right") - 1]
    together = np.minimum(ends[first], ends[second]) - np.maximum(starts[first], starts[second]) + 1
    detected = seen.source == Source.DETECTED
    close, both = (np.bincount(pair.ravel(), flags) for flags in (iou > _DUPLICATE_IOU, detected[a] & detected[b]))
    same = (close >= 0.5 * together) & (both <= 0.25 * together)
    label = ids.copy()
    for one, other in zip(first[same], second[same]):
        label[label == label[other]] = label[one]

    # In each frame the best row stands for the merged track. Another stays apart if it may be the only right one.
    order = np.lexsort((-seen.score, ~detected, seen.frame, label[seen.id]))
    seen, track = seen.take(order), label[seen.id[order]]
    leads = (np.diff(track, prepend=-1) != 0) | (np.diff(seen.frame, prepend=-1) != 0)
    lead = np.flatnonzero(leads)[np.cumsum(leads) - 1]
    covered = shared_areas(seen.box, seen.box[lead]) >= _INSIDE * areas(seen.box)
    spare = covered | ((seen.source != Source.DETECTED) & (seen.source[lead] == Source.DETECTED))
    seen = replace(seen, id=np.where(leads, track, seen.id + len(ids))).take(leads | ~spare)
    return seen.sorted_by("id", "frame")


def credible(seen: Tracks) -> Tracks:
    """The tracks that have a confident detection, or enough weak ones to add up to that."""
    evidence = np.bincount(seen.id, np.where(seen.score >= CONFIDENT, 1, np.maximum(seen.score - 0.2, 0)))
    return seen.take(evidence[seen.id] >= 1)
