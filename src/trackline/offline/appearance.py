"""What appearance says of the links between tracklets, calibrated on the sequence itself.

The log distance between the mean embeddings of two runs of rows is modelled as normal: around one level if they show
the same object, and around a higher one if not. Both levels are fitted to the tracker's own tracks. Where they agree,
appearance says nothing.
"""

import numpy as np

from trackline.boxes import areas, centres
from trackline.offline.classes import ClassModel
from trackline.offline.embeddings import Comparison, compare, reduce_dimensions
from trackline.offline.link_features import Candidates
from trackline.offline.normalise import RowStats
from trackline.tracklets import Tracklets, link
from trackline.tracklets.candidates import next_in_time
from trackline.types import Bools, Float32s, Floats, Ints, Size

_SPAN, _MAX_ROWS = 3.0, 60
"""A tracklet's embedding is the mean over this many seconds from its end, and at most this many rows."""
_LONGEST_GAP = 6.0
"""Seconds. The calibration compares stretches up to this far apart."""
_BRIEF = 1.0
"""Seconds. An object missed at the border for longer has probably left."""
_HALF_CLEAR = 0.1
"""The IoU with another box at which a row counts half."""
_BOUND = 4.0
"""The most log odds that appearance gives for a link. A step with more than this against it is split."""
_SAMPLES, _MIN_SAMPLES = 3000, 12
"""The most and the fewest pairs in a calibration."""
_OVERLAP_FACTOR = 4
"""Samples overlap, so about this many count as one."""
_NEIGHBOURS = 100
"""`rejoin` compares a track with this many of those that start after it does, and after it ends."""
_MIN_WEIGHT, _MIN_ODDS = 4.0, 4.0
"""It needs so many unoccluded rows in each track, and these log odds above the log of the number of candidates."""
_MARGIN = np.log(2.0)
"""The two must be twice as near each other as either is to any track that was seen along with it."""


class AppearanceModel:
    """The appearance of the rows of a table that is sorted by id and then frame.

    Parameters
    ----------
    embeddings, row
        The vectors, and the one that belongs to each row of the table; -1 for none.
    size
        The picture's. If it is given, an object that leaves the picture is a new one when it returns.

    Attributes
    ----------
    steady
        Whether the appearance stays the same from each row to the next.
    """

    def __init__(self, embeddings: Float32s, row: Ints, ids: Ints, stats: RowStats, size: Size | None) -> None:
        self.stats, self._span = stats, int(np.clip(_SPAN * stats.rate, 4, _MAX_ROWS))
        self.at_border = np.zeros(len(ids), np.bool_) if size is None else _at_border(stats.box, size)
        self._place = np.column_stack([stats.time, centres(stats.box) / np.median(np.sqrt(areas(stats.box)))])
        self._vectors, known = reduce_dimensions(embeddings, row)
        self.weight: Floats = np.maximum(1 / (1 + (stats.crowding / _HALF_CLEAR) ** 2), 0.05) * known
        joined = np.diff(ids) == 0
        self._levels, self._variance = self._calibrate(joined, _BRIEF / 2)  # few such steps span a swap
        self.steady = ~self._find_changes(joined)
        self._levels, self._variance = self._calibrate(joined & self.steady, _LONGEST_GAP)
        # When most objects change at once, the light changed, and appearance says nothing across that frame.
        place, present = stats.moment, np.bincount(stats.moment)
        changed = np.bincount(place[1:], ~self.steady, len(present))
        relit = (changed >= 3) & (changed > present / 2)
        self.steady |= relit[place[1:]]
        self._lighting = np.cumsum(relit)[place]

    def odds(self, candidates: Candidates) -> Floats:
        """The log-likelihood ratio of each candidate link."""
        tail, head = candidates.tail, candidates.head
        odds = self._bounded_odds(*self._compare(candidates.tracklets, tail, head, self._span))
        odds *= self._lighting[tail] == self._lighting[head]
        returns = self.at_border[tail] & self.at_border[head] & (self.stats.time[head] - self.stats.time[tail] > _BRIEF)
        return np.where(returns, np.minimum(odds, 0), odds)

    def compare_tracks(self, ids: Ints, a: Ints, b: Ints) -> tuple[Floats, Floats]:
        """The log distance between the mean embeddings of tracks `a` and `b`, and its unbounded log odds."""
        weight = np.bincount(ids, self.weight)
        sums = np.column_stack([np.bincount(ids, self.weight * column) for column in self._vectors.T])
        place = np.column_stack([np.bincount(ids, self.weight * axis) for axis in self._place.T]).astype(float)
        place /= np.maximum(weight, 1e-9)[:, None]
        place[:, 0], alone = 0, Tracklets(np.full(len(weight), -1))
        compared = compare(sums.astype(np.float32), place, np.minimum(weight, self._span), alone, a, b, 1)
        compared.offset[:, 0] = _LONGEST_GAP
        return compared.distance, self._odds(compared.distance, _context(compared))

    def _find_changes(self, joined: Bools) -> Bools:
        """The steps at which the rows before differ from those after, and more so than at the steps beside."""
        rows = np.flatnonzero(joined)
        distance, context, support = self._compare(Tracklets.of_steps(joined), rows, rows + 1, self._span // 2)
        change = np.zeros(len(joined) + 2)
        change[rows + 1] = (self._bounded_odds(distance, context, support) < -_BOUND) * np.exp(distance)
        return (change[1:-1] > change[:-2]) & (change[1:-1] >= change[2:])

    def _compare(self, links: Tracklets, tail: Ints, head: Ints, rows: int | Ints) -> tuple[Floats, Floats, Floats]:
        compared = compare(self._vectors, self._place, self.weight, links, tail, head, rows)
        return compared.distance, _context(compared), compared.weights.min(axis=0)

    def _calibrate(self, joined: Bools, seconds: float) -> tuple[Floats, float]:
        """(same or other, 4) the usual log distance as a linear function of the context, and the variance about it."""
        random, frame, silent = np.random.default_rng(0), self.stats.frame, (np.zeros((2, 4)), 1.0)
        tracklet, links = np.append(0, np.cumsum(~joined)), Tracklets.of_steps(joined)
        tail = random.permutation(len(frame))[:_SAMPLES]
        head = tail + np.exp(random.uniform(0, np.log(seconds * self.stats.rate), len(tail))).astype(np.int64)
        head = np.minimum(head, np.searchsorted(tracklet, tracklet[tail], "right") - 1)
        # The rival is the head's neighbour from left to right: it shares the most background and light.
        order = np.lexsort((self.stats.box[:, 0], frame))
        place, side = np.argsort(order)[head], random.choice([-1, 1], len(head))
        one, other = (order[np.clip(place + step, 0, len(frame) - 1)] for step in (side, -side))
        rival = np.where((frame[one] == frame[head]) & (one != head), one, other)
        spans = np.exp(random.uniform(0, np.log(self._span + 1), (2, len(tail)))).astype(np.int64)
        fits = []
        for later, wanted in ((head, head > tail), (rival, (frame[rival] == frame[head]) & (rival != head))):
            distance, context, support = self._compare(links, tail, later, spans)
            valid = wanted & (support > 0)
            if valid.sum() < _MIN_SAMPLES:
                return silent
            fits.append((context[valid], distance[valid]))
        return _fit_levels(*fits[0], *fits[1]) or silent

    def _odds(self, distance: Floats, context: Floats) -> Floats:
        same, other = self._levels @ context.T
        apart = np.maximum(other - same, 0)
        return np.asarray(apart / (self._variance + 0.01 * apart**2 + 1e-6) * ((same + other) / 2 - distance))

    def _bounded_odds(self, distance: Floats, context: Floats, support: Floats) -> Floats:
        """Cap positive evidence at 4. Let the cap on negative evidence grow with the number of unoccluded rows."""
        odds = self._odds(distance, context)
        bound = _BOUND + (odds < 0) * np.minimum(support / 2, 12)
        return np.asarray(bound * np.tanh(odds / bound) * (support > 0))


def _at_border(box: Floats, size: Size) -> Bools:
    room = np.minimum(box[:, :2], size - box[:, 2:]) / (box[:, 2:] - box[:, :2])
    return np.asarray(room.min(axis=1) < 0.5)


def _fit_levels(context: Floats, distance: Floats, rival_context: Floats, rival: Floats) -> tuple[Floats, float] | None:
    """(same or other, 4) levels and their variance, from pairs of one track and pairs of two; None if they agree.

    Only what exceeds the change of one object over the same way counts, or the background would pass for identity.
    """
    same, variance = _robust_fit(context, distance)
    errors, rival_errors = distance - context @ same, rival - rival_context @ same
    excess, rival_variance = _robust_fit(rival_context[:, :-1], rival_errors)
    usual = excess @ context[:, :-1].mean(axis=0)
    if usual <= 3 * np.sqrt(_OVERLAP_FACTOR * (variance / len(distance) + rival_variance / len(rival))):
        return None
    # A straight line may not hold far out, so the excess must also show where the two kinds of pair are equally far.
    far = context[:, -1] >= np.quantile(rival_context[:, -1], 0.25)
    if far.sum() >= _MIN_SAMPLES:
        near = rival_context[:, -1] <= np.quantile(context[far, -1], 0.75)
        shown = np.median(rival_errors[near]) - np.median(errors[far])
        if shown < 0.3 * usual:
            return None
    return np.array([same, same + np.append(excess, 0)]), max(variance, rival_variance)


def _context(compared: Comparison) -> Floats:
    """(K, 4) regressors: a constant, and the logs of the two means' noise, their time apart and their distance."""
    noise = (1 / np.maximum(compared.weights, 0.01)).sum(axis=0)
    seconds, way = np.clip(compared.offset[:, 0], 0, _LONGEST_GAP), np.hypot(*compared.offset[:, 1:].T)
    return np.column_stack(
        [np.ones(len(noise)), np.log(noise), np.log(seconds + 0.1), np.log(np.minimum(way, 5) + 0.1)]
    )


def _robust_fit(context: Floats, values: Floats) -> tuple[Floats, float]:
    """Least squares that discounts outliers, such as the tracker's own swaps; and the variance of the rest."""
    level = np.append(np.median(values), np.zeros(context.shape[1] - 1))
    for _ in range(4):
        errors = values - context @ level
        deviation = 1.48 * float(np.median(np.abs(errors))) + 1e-3
        weighted = context.T / (1 + (errors / (3 * deviation)) ** 2)
        level = np.linalg.solve(weighted @ context + np.diag([1e-6, 3, 3, 3][: len(level)]), weighted @ values)
    return level, deviation**2


def rejoin(appearance: AppearanceModel, tracks: Tracklets, classes: ClassModel) -> Tracklets:
    """Join tracks that look the same. No track is joined where it leaves or enters the picture."""
    stats, ids, first, last = appearance.stats, tracks.number, tracks.first, tracks.last
    solid = np.flatnonzero(tracks.total(appearance.weight) >= _MIN_WEIGHT)
    starts, ends = stats.frame[first[solid]], stats.frame[last[solid]]

    place = np.argsort(np.argsort(starts, kind="stable"))
    a, b = (solid[side] for side in next_in_time(place, place, _NEIGHBOURS))
    together = stats.frame[first[b]] <= stats.frame[last[a]]
    a, b = a[together], b[together]
    nearest_rival = np.full(len(first), np.inf)
    np.minimum.at(nearest_rival, np.append(a, b), np.tile(appearance.compare_tracks(ids, a, b)[0], 2))

    a, b = (solid[side] for side in next_in_time(ends, starts, _NEIGHBOURS))
    inside = ~appearance.at_border[last[a]] & ~appearance.at_border[first[b]]
    a, b = (part[inside & (classes.odds(last[a], first[b]) > -1)] for part in (a, b))
    distance, odds = appearance.compare_tracks(ids, a, b)
    sure = (odds > _MIN_ODDS + np.log(np.bincount(a)[a])) & (distance < np.minimum(*nearest_rival[[a, b]]) - _MARGIN)
    a, b = a[sure], b[sure]
    # Of an object's later tracks, the next one is the one to join.
    return link(tracks, a, b, -1 - 1 / (1 + stats.time[first[b]] - stats.time[last[a]]))[0]
