"""Splits tracks into tracklets at doubtful steps, and links the tracklets again in rounds, surest links first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trackline.boxes import areas, shared_areas
from trackline.offline.link_features import LinkFeatures
from trackline.offline.normalise import RowStats, steps_of
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import overlaps
from trackline.tracklets.table import Tracklets, link
from trackline.types import Bools, Float32s, Floats, Ints

_ROUNDS = ((0.1, 0.92, 0), (0.4, 0.85, 0), (1.0, 0.75, 0), (2.5, 0.6, 0), (8.0, 0.55, 0.2), (8.0, 0.45, 0.3))
"""Each round's longest gap in seconds, the probability from which it accepts a link, and how far that is lowered by the
probability of the link's rivals: where an object surely goes on, a guess between two links is better than none."""
_BRIEF = 0.21
"""Seconds. Up to this gap, a link that the tracker made counts as `Candidates.original`."""
_HANDOVER, _HANDOVER_IOU = 1.0, 0.15
"""Two tracks may be one object if they share at most so many seconds, and their boxes have this IoU at first."""
_PASSES = 4
"""Of belief propagation."""


class _Split(NamedTuple):
    """When a step from one row of a track to the next is in doubt."""

    rival_share: float = 0.85
    """Another box has this share of the step's own IoU."""
    least_rival: float = 0.1
    """And at least this IoU, so that a ball among players, which never overlaps itself, is not split at every step."""
    loose_iou: float = 0.25
    """Or another track ends or begins on the box, with this IoU."""
    gap_iou: float = 0.5
    """Or it spans a gap, unless that is brief and the boxes on its two sides have this IoU."""
    pile: int = 40
    """Among more boxes on one another than this, no link is surer than the tracker's own, and none is split."""
    trusted_gap: float = 3.0
    """Seconds. A tracker that bridged more than this knew more than the boxes tell, unless it is known not to."""


_SPLIT = _Split()


@dataclass(frozen=True, eq=False)
class Candidates:
    """The candidate links of one round."""

    tracklets: Tracklets
    tail: Ints
    head: Ints
    """The two rows that each link would join."""
    original: Bools
    """Whether the tracker made the link itself, over a brief gap or none."""
    describe: Callable[[slice], Float32s]
    """The network's inputs for some of the links."""


Score = Callable[[Candidates], Floats]
"""Gives log odds for each candidate link."""


def relink(features: LinkFeatures, tracklets: Tracklets, score: Score, *others: Score) -> tuple[Tracklets, Floats]:
    """The linked tracks, and (N,) the probability of the link from each row to the next one of its track.

    The sum of `score` and the `others` is the log odds of each candidate link, as if it had no rival.
    """
    ids, stats, link_probability = features.ids, features.stats, np.ones(len(features.ids))
    untrimmed, trimmed = tracklets, np.zeros(len(ids), np.bool_)
    for number, (horizon, threshold, discount) in enumerate(_ROUNDS, 1):
        if number == len(_ROUNDS):
            untrimmed = tracklets
            tracklets, trimmed = _trim_handovers(tracklets, stats)
        earlier, later, describe = features.candidates(tracklets, max(horizon, 1.5 / stats.rate), trimmed)
        if not len(earlier):
            continue
        tail, head = tracklets.last[earlier], tracklets.first[later]
        brief = stats.time[head] - stats.time[tail] <= max(_BRIEF, 1.5 / stats.rate)
        candidates = Candidates(tracklets, tail, head, brief & (head - tail == 1) & (ids[tail] == ids[head]), describe)
        odds = np.exp(np.clip(sum(part(candidates) for part in (score, *others)), -20, 20))
        probability = link_probabilities(odds, earlier, later, np.bincount)
        rivals = sum(np.bincount(side, probability)[side] for side in (earlier, later)) / 2 - probability
        tracklets, chosen = link(tracklets, earlier, later, threshold - discount * rivals - probability)
        link_probability[tail[chosen]] = probability[chosen]
    # What was trimmed in vain is put back.
    free = (tracklets.following < 0) & (tracklets.previous[untrimmed.following] < 0)
    return Tracklets(np.where(free, untrimmed.following, tracklets.following)), link_probability


def _trim_handovers(tracks: Tracklets, stats: RowStats) -> tuple[Tracklets, Bools]:
    """Where one track begins on another just before that ends, split both in the middle of the time that they share.

    They are often one object, detected twice for a moment. Returns the tracklets, and the rows that were split off.
    """
    first, last, number = tracks.first, tracks.last, tracks.number
    start, end, leaving = (
        stats.time[first],
        stats.time[last],
        np.flatnonzero(stats.time[tracks.last][tracks.number] - stats.time <= _HANDOVER),
    )
    since, until = np.full(len(tracks), -np.inf), np.full(len(tracks), np.inf)
    for b, row, iou in overlaps(stats.box[first], stats.frame[first], stats.box[leaving], stats.frame[leaving]):
        a = number[leaving[row]]
        shared = end[a] - start[b]
        handed = (iou > _HANDOVER_IOU) & (np.minimum(start[b] - start[a], end[b] - end[a]) > shared + _BRIEF)
        a, b = a[handed], b[handed]
        middle = (end[a] + start[b]) / 2 - 0.25 / stats.rate
        np.minimum.at(until, a, middle)
        np.maximum.at(since, b, middle)
    trimmed = (stats.time < since[number]) | (stats.time >= until[number])
    return Tracklets(np.where(trimmed == trimmed[tracks.following], tracks.following, -1)), trimmed


def link_probabilities(odds: Any, earlier: Any, later: Any, totals: Callable[[Any, Any], Any]) -> Any:
    """The probability of each link when each tail and each head may have only one, by belief propagation.

    ``totals(index, values)`` sums the values of each index, so that training can run this on tensors.
    """
    free = 1.0
    for _ in range(_PASSES):
        claim = odds / (1 + totals(earlier, odds * free)[earlier] - odds * free)
        free = 1 / (1 + totals(later, claim)[later] - claim)
    return claim * free / (1 + claim * free)


def safe_steps(tracks: Tracks, stats: RowStats, from_boxes: bool) -> Bools:
    """Whether the step from each row to the next is beyond doubt.

    `_Split` says what is doubted. `from_boxes` says that the tracker is known to have had nothing but the boxes.
    """
    steps = steps_of(tracks)
    ends, starts = ~np.append(steps, False), ~np.append(False, steps)
    own, rival, near = np.zeros((3, len(tracks)))
    for earlier, later, iou in overlaps(stats.box, stats.frame + 1, stats.box, stats.frame):
        same = tracks.id[earlier] == tracks.id[later]
        own[earlier[same]] = iou[same]
        np.add.at(near, earlier, 1.0 * (iou > _SPLIT.loose_iou))
        loose = (ends[earlier] | starts[later]) & (iou > _SPLIT.loose_iou)
        threat = np.where(loose, 1.0, iou) * ~same
        np.maximum.at(rival, earlier, threat)
        np.maximum.at(rival, later - 1, threat)
    gaps = np.flatnonzero((np.diff(tracks.id) == 0) & ~steps & (np.diff(stats.time) <= _BRIEF))
    a, b = stats.box[gaps], stats.box[gaps + 1]
    own[gaps] = (common := shared_areas(a, b)) / (areas(a) + areas(b) - common)
    steps[gaps] = own[gaps] > _SPLIT.gap_iou
    estimated = tracks.source != Source.DETECTED  # as inside a blob that several animals share
    longest = _ROUNDS[-1][0] if from_boxes else _SPLIT.trusted_gap
    trusted = (np.diff(tracks.id) == 0) & ((np.diff(stats.time) > longest) | estimated[:-1] | estimated[1:])
    trusted |= steps & (near[:-1] > _SPLIT.pile)
    safe: Bools = trusted | (steps & (rival < np.maximum(_SPLIT.rival_share * own, _SPLIT.least_rival))[:-1])
    return safe
