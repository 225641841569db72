"""Splits tracks into tracklets at doubtful steps, and links the tracklets again in rounds, surest links first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.offline.link_features import Candidates, LinkFeatures
from trackline.offline.normalise import RowStats
from trackline.tables import Source, Tracks
from trackline.tracklets import Tracklets
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools, Floats


class _Round(NamedTuple):
    horizon: float
    """The longest gap, in seconds."""
    threshold: float
    """The probability from which a link is made."""
    discount: float = 0.0
    """That is lowered by this share of the rivals' probability: where an object surely goes on, a guess beats none."""


_ROUNDS = _Round(0.21, 0.92), _Round(1.0, 0.78), _Round(8.0, 0.6, 0.2), _Round(8.0, 0.5, 0.4)
_BRIEF = 0.21
"""Seconds."""
_OWN_LINK_BONUS = 0.8
"""Log odds for a link that the tracker made over a brief gap or none. A tracker's swaps often cancel out, so that
undoing only one of them does harm. Tracks of unknown origin get half."""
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
    gap_iou: float = 0.6
    """Or it spans a gap, unless that is brief and the boxes on its two sides have this IoU."""
    pile: int = 40
    """Among more boxes on one another than this, no link is surer than the tracker's own, and none is split."""
    trusted_gap: float = 3.0
    """Seconds. A tracker that bridged more than this knew more than the boxes tell, unless it is known not to."""


_SPLIT = _Split()


Score = Callable[[Candidates], Floats]
"""Gives log odds for each candidate link."""


def relink(features: LinkFeatures, tracklets: Tracklets, score: Score, *others: Score) -> tuple[Tracklets, Floats]:
    """The linked tracks, and (N,) the probability of the link from each row to the next one of its track.

    The sum of `score` and the `others` is the log odds of each candidate link, as if it had no rival.
    """
    stats, link_probability = features.stats, np.ones(len(features.ids))
    untrimmed, trimmed, shortest = tracklets, np.zeros(len(features.ids), np.bool_), 1.5 / stats.rate
    for number, rule in enumerate(_ROUNDS, 1):
        if number == len(_ROUNDS):
            untrimmed = tracklets
            tracklets, trimmed = _trim_handovers(tracklets, stats)
        links = features.candidates(tracklets, horizon := max(rule.horizon, shortest), trimmed)
        if not len(links.tail):
            continue
        bonus = _OWN_LINK_BONUS * (links.gap <= max(_BRIEF, shortest)) * (1 if stats.has_belief else 0.5)
        odds = sum(part(links) for part in (score, *others)) + bonus * links.original
        probability = link_probabilities(np.exp(np.clip(odds, -20, 20)), links.earlier, links.later, np.bincount)
        rivals = sum(np.bincount(side, probability)[side] for side in (links.earlier, links.later)) / 2 - probability
        gain = probability + rule.discount * rivals - rule.threshold
        chosen = best_matches(links.earlier, links.later, np.where(links.gap <= horizon, gain, -1))
        tracklets = tracklets.joined(links.tail[chosen], links.head[chosen])
        link_probability[links.tail[chosen]] = probability[chosen]
    # What was trimmed in vain is put back.
    free = (tracklets.following < 0) & (tracklets.previous[untrimmed.following] < 0)
    return Tracklets(np.where(free, untrimmed.following, tracklets.following)), link_probability


def _trim_handovers(tracks: Tracklets, stats: RowStats) -> tuple[Tracklets, Bools]:
    """Where one track begins on another just before that ends, split both in the middle of the time that they share.

    They are often one object, detected twice for a moment. Returns the tracklets, and the rows that were split off.
    """
    first, last, number = tracks.first, tracks.last, tracks.number
    start, end = stats.time[first], stats.time[last]
    leaving = np.flatnonzero(end[number] - stats.time <= _HANDOVER)
    since, until = np.full(len(tracks), -np.inf), np.full(len(tracks), np.inf)
    for b, row, iou in overlaps(stats.box[first], stats.frame[first], stats.box.take(leaving, 0), stats.frame[leaving]):
        a = number[leaving[row]]
        shared = end[a] - start[b]
        handed = (iou > _HANDOVER_IOU) & (np.minimum(start[b] - start[a], end[b] - end[a]) > shared + _BRIEF)
        a, b = a[handed], b[handed]
        middle = (end[a] + start[b]) / 2 - 0.25 / stats.rate
        np.minimum.at(until, a, middle)
        np.maximum.at(since, b, middle)
    if until.min() == np.inf:
        return tracks, np.zeros(len(number), np.bool_)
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
    own, rival, loose, neighbours = (column[:-1] for column in stats.steps)
    seconds, estimated = np.diff(stats.time), tracks.source != Source.DETECTED  # as inside a blob that animals share
    short = (np.diff(stats.frame) == 1) | ((seconds <= _BRIEF) & (own > _SPLIT.gap_iou))
    alone = (rival < np.maximum(_SPLIT.rival_share * own, _SPLIT.least_rival)) & (loose <= _SPLIT.loose_iou)
    trusted = (seconds > (_ROUNDS[-1].horizon if from_boxes else _SPLIT.trusted_gap)) | estimated[:-1] | estimated[1:]
    safe: Bools = (np.diff(tracks.id) == 0) & (trusted | (short & (alone | (neighbours > _SPLIT.pile))))
    return safe
