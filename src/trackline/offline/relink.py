"""Splits tracks into tracklets at doubtful steps, and links the tracklets again in rounds, surest links first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackline.offline.endpoints import endpoints
from trackline.offline.link_features import LinkFeatures
from trackline.offline.normalise import RowStats, steps_of
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import nearby, overlaps
from trackline.tracklets.table import Tracklets, link
from trackline.types import Bools, Float32s, Floats, Ints

_HORIZONS = (0.1, 0.4, 1.0, 2.0, 2.0, 4.0, 8.0, 8.0, 8.0)
"""Each round's longest gap, in seconds."""
_THRESHOLDS = (0.92, 0.87, 0.8, 0.7, 0.6, 0.52, 0.45, 0.45, 0.45)
"""The probability from which each round accepts a link."""

_BRIEF = 0.21  # seconds
_PASSES = 4
_RIVAL_SHARE = 0.85
_LOOSE_IOU = 0.25
_LEAST_RIVAL = 0.1  # so that a ball among players, which never overlaps itself, is not cut to bits
_PILE = 40  # boxes on one another; among more, no link is surer than the tracker's own
_TRUSTED_GAP = 3.0  # seconds: whoever bridged more than this knew more than the boxes tell


@dataclass(frozen=True, eq=False)
class Candidates:
    """The links on offer in one round."""

    tracklets: Tracklets
    tail: Ints
    head: Ints
    """The two rows that each link would join."""
    original: Bools
    """Whether the tracker made the link itself, over a brief gap or none."""
    describe: Callable[[slice], Float32s]
    """The network's inputs for some of the links."""


def relink(
    features: LinkFeatures, safe: Bools, classes: Ints, score: Callable[[Candidates], Floats]
) -> tuple[Tracklets, Floats]:
    """The linked tracks, and (N,) the probability of the link from each row to the next one of its track.

    Rows start out joined where `safe` is set. `score` gives the log odds of each link on offer, as if it had no rival.
    """
    tracklets, link_probability = Tracklets.of_steps(safe), np.ones(len(classes))
    for horizon, threshold in zip(_HORIZONS, _THRESHOLDS):
        horizon = max(horizon, 1.5 / features.stats.rate)
        candidates, earlier, later = _offer(features, tracklets, classes, horizon)
        if len(earlier):
            chance = link_probabilities(np.exp(np.clip(score(candidates), -20, 20)), earlier, later, np.bincount)
            tracklets, chosen = link(tracklets, earlier, later, threshold - chance)
            link_probability[candidates.tail[chosen]] = chance[chosen]
    return tracklets, link_probability


def link_probabilities(odds: Any, earlier: Any, later: Any, totals: Callable[[Any, Any], Any]) -> Any:
    """The probability of each link when each tail and each head may have only one, by belief propagation.

    ``totals(index, values)`` sums the values of each index, so that training can run this on tensors.
    """
    free = 1.0
    for _ in range(_PASSES):
        claim = odds / (1 + totals(earlier, odds * free)[earlier] - odds * free)
        free = 1 / (1 + totals(later, claim)[later] - claim)
    return claim * free / (1 + claim * free)


def _offer(
    features: LinkFeatures, tracklets: Tracklets, classes: Ints, horizon: float
) -> tuple[Candidates, Ints, Ints]:
    last, first = tracklets.last, tracklets.first
    tails, heads = features.ends(tracklets, last, 1), features.ends(tracklets, first, -1)
    earlier, later = nearby(endpoints(tails), endpoints(heads), horizon, features.lags, features.errors)
    alike = classes[last[earlier]] == classes[first[later]]
    earlier, later = earlier[alike], later[alike]
    rows = np.array([last[earlier], first[later]])
    before, after = features.sides(tails, last, 1), features.sides(heads, first, -1)
    between = features.between(rows)

    def describe(part: slice) -> Float32s:
        both = features.pairs(tails, heads, earlier[part], later[part], rows[:, part], horizon)
        return np.hstack([both, between[part], before[earlier[part]], after[later[part]]])

    brief = heads.time[later] - tails.time[earlier] <= max(_BRIEF, 1.5 / features.stats.rate)
    original = brief & (rows[1] - rows[0] == 1) & (features.ids[rows[0]] == features.ids[rows[1]])
    return Candidates(tracklets, rows[0], rows[1], original, describe), earlier, later


def safe_steps(tracks: Tracks, stats: RowStats) -> Bools:
    """Whether the step from each row to the next is beyond doubt.

    It is doubted if it spans a gap, if another box fits either side of it nearly as well, or if another track vanishes
    or appears on top of it.
    """
    steps = steps_of(tracks)
    ends, starts = ~np.append(steps, False), ~np.append(False, steps)
    own, rival, near = np.zeros((3, len(tracks)))
    for earlier, later, iou in overlaps(stats.box, stats.frame + 1, stats.box, stats.frame):
        same = tracks.id[earlier] == tracks.id[later]
        own[earlier[same]] = iou[same]
        np.add.at(near, earlier, 1.0 * (iou > _LOOSE_IOU))
        loose = (ends[earlier] | starts[later]) & (iou > _LOOSE_IOU)
        threat = np.where(loose, 1.0, iou) * ~same
        np.maximum.at(rival, earlier, threat)
        np.maximum.at(rival, later - 1, threat)
    estimated = tracks.source != Source.DETECTED  # as inside a blob that several animals share
    trusted = (np.diff(tracks.id) == 0) & ((np.diff(stats.time) > _TRUSTED_GAP) | estimated[:-1] | estimated[1:])
    trusted |= steps & (near[:-1] > _PILE)
    safe: Bools = trusted | (steps & (rival < np.maximum(_RIVAL_SHARE * own, _LEAST_RIVAL))[:-1])
    return safe
