"""Joins pieces of track into whole tracks, the surest links first, so that the hard ones see the most context."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackline.offline.ends import endpoints
from trackline.offline.features import Describer
from trackline.tracklets.candidates import nearby
from trackline.tracklets.table import Tracklets, link
from trackline.types import Bools, Float32s, Floats, Ints

_HORIZONS = (0.1, 0.4, 1.0, 2.0, 2.0, 4.0, 8.0, 8.0, 8.0)
"""Each round's longest gap, in seconds."""
_THRESHOLDS = (0.92, 0.87, 0.8, 0.7, 0.6, 0.52, 0.45, 0.45, 0.45)
"""The probability from which each round accepts a link."""

_BRIEF = 0.21  # seconds
_PASSES = 4


@dataclass(frozen=True, eq=False)
class Round:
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
    describer: Describer, safe: Bools, classes: Ints, judge: Callable[[Round], Floats]
) -> tuple[Tracklets, Floats]:
    """A track number for each row, and the probability of the link from each row to the next one of its track.

    Rows start out joined where `safe` is set. `judge` gives the log odds of each link on offer, as if it had no rival.
    """
    tracklets, certainty = Tracklets.of_steps(safe), np.ones(len(classes))
    for horizon, threshold in zip(_HORIZONS, _THRESHOLDS):
        horizon = max(horizon, 1.5 / describer.seen.rate)
        offered, earlier, later = _offer(describer, tracklets, classes, horizon)
        if len(earlier):
            chance = link_chances(np.exp(np.clip(judge(offered), -20, 20)), earlier, later, np.bincount)
            tracklets, chosen = link(tracklets, earlier, later, threshold - chance)
            certainty[offered.tail[chosen]] = chance[chosen]
    return tracklets, certainty


def link_chances(odds: Any, earlier: Any, later: Any, totals: Callable[[Any, Any], Any]) -> Any:
    """The probability of each link when each tail and each head may have only one, by belief propagation.

    ``totals(index, values)`` sums the values of each index, so that training can run this on tensors.
    """
    free = 1.0
    for _ in range(_PASSES):
        claim = odds / (1 + totals(earlier, odds * free)[earlier] - odds * free)
        free = 1 / (1 + totals(later, claim)[later] - claim)
    return claim * free / (1 + claim * free)


def _offer(describer: Describer, tracklets: Tracklets, classes: Ints, horizon: float) -> tuple[Round, Ints, Ints]:
    last, first = tracklets.last, tracklets.first
    tails, heads = describer.ends(tracklets, last, 1), describer.ends(tracklets, first, -1)
    earlier, later = nearby(endpoints(tails), endpoints(heads), horizon, describer.lags, describer.errors)
    alike = classes[last[earlier]] == classes[first[later]]
    earlier, later = earlier[alike], later[alike]
    rows = np.array([last[earlier], first[later]])
    before, after = describer.sides(tails, last, 1), describer.sides(heads, first, -1)
    between = describer.between(rows)

    def describe(part: slice) -> Float32s:
        both = describer.pairs(tails, heads, earlier[part], later[part], rows[:, part], horizon)
        return np.hstack([both, between[part], before[earlier[part]], after[later[part]]])

    brief = heads.time[later] - tails.time[earlier] <= max(_BRIEF, 1.5 / describer.seen.rate)
    original = brief & (rows[1] - rows[0] == 1) & (describer.ids[rows[0]] == describer.ids[rows[1]])
    return Round(tracklets, rows[0], rows[1], original, describe), earlier, later
