"""What appearance says of the links between pieces of track, calibrated on the sequence itself.

A piece's look is the mean of its rows near the end in question. The log distance between two looks is modelled as
normal: around one level for two stretches of the same track, and around another for tracks seen at the same time.
"""

import numpy as np

from trackline.core.arrays import Flags, Floats, Ints, Singles
from trackline.core.jit import lean_kernel
from trackline.core.looks import blend, dot, forget, unit_scale
from trackline.offline.features import neighbours
from trackline.offline.link import Round
from trackline.offline.looks_space import telling_space
from trackline.offline.survey import Survey

K = dict(span=3.0, crowd=0.1, pos=4.0, neg=4.0, per=0.5, gain=1.0, cut=-4.0, ridge=1.0, cosine=1, dims=32, cutspan=1.5)
_SAMPLES = 3000
_MIN_SAMPLES = 12
_ECHO = 4
"""Samples overlap, so about this many count as one."""
_LONGEST_GAP = 6.0
"""Seconds. The calibration compares stretches up to this far apart."""
_MAX_ROWS = 60
_BRIEF = 1.0
"""Seconds. An object missed at the border for longer has probably left."""

Links = tuple[Ints, Ints]
"""Each row's previous and following row, or -1."""


class Looks:
    """The looks of a table that is sorted by id and then frame.

    Parameters
    ----------
    embeddings, row
        The vectors, and the one that belongs to each row of the table; -1 for none.
    size
        The picture's. An object that leaves it is then a new one when it returns, as in the benchmarks.
    """

    def __init__(self, embeddings: Singles, row: Ints, ids: Ints, seen: Survey, size: tuple[int, int] | None) -> None:
        self.seen, self._joined = seen, np.diff(ids) == 0
        self.at_border = np.zeros(len(ids), np.bool_) if size is None else _at_border(seen.box, size)
        self._span = int(np.clip(K["span"] * seen.rate, 3, _MAX_ROWS))
        clear = np.maximum(1 / (1 + (seen.crowding / K["crowd"]) ** 2), 0.05)
        self.vectors, known = telling_space(embeddings, row, ids, clear, self._span, K)
        self.weight = clear * known
        self._levels, self._variance = self._calibrate(self._joined)
        self.steady = self._find_steady()
        """Whether the look stays the same from each row to the next."""
        self._levels, self._variance = self._calibrate(self._joined & self.steady)

    def odds(self, offered: Round) -> Floats:
        """The log-likelihood ratio of each link on offer."""
        previous = np.full(len(offered.following), -1)
        previous[offered.following[offered.following >= 0]] = np.flatnonzero(offered.following >= 0)
        tail, head = offered.tail, offered.head
        odds = K["gain"] * self._bounded_odds(*self._compare((previous, offered.following), tail, head, self._span))
        returns = self.at_border[tail] & self.at_border[head] & (self.seen.time[head] - self.seen.time[tail] > _BRIEF)
        return np.where(returns, np.minimum(odds, 0), odds)

    def compare_tracks(self, ids: Ints, a: Ints, b: Ints) -> tuple[Floats, Floats]:
        """The log distance between the mean looks of tracks `a` and `b`, and its log-likelihood ratio, unbounded."""
        weight = np.bincount(ids, self.weight)
        means = np.column_stack([np.bincount(ids, self.weight * column) for column in self.vectors.T])
        means = (means / np.maximum(weight, 1e-9)[:, None]).astype(np.float32)
        alone = np.full(len(weight), -1)
        distance, noise, _ = _compare(means, np.minimum(weight, self._span), (alone, alone), a, b, 1)
        return distance, self._odds(distance, _context(noise, np.full(len(a), np.inf)))

    def _find_steady(self) -> Flags:
        """Cut where the rows before differ from those after, and more so than at the rows around."""
        rows, reach = np.flatnonzero(self._joined), max(int(self._span * K["cutspan"] / K["span"]), 2)
        distance, context, support = self._compare(neighbours(self._joined), rows, rows + 1, reach)
        change = np.zeros(len(self._joined))
        change[rows] = np.where(self._bounded_odds(distance, context, support) < K["cut"], np.exp(distance) * support, 0)
        padded = np.pad(change, 1)
        return ~((change > padded[:-2]) & (change >= padded[2:]))  # type: ignore[no-any-return]

    def _compare(self, links: Links, tail: Ints, head: Ints, rows: int | Ints) -> tuple[Floats, Floats, Floats]:
        distance, noise, support = _compare(self.vectors, self.weight, links, tail, head, rows)
        return distance, _context(noise, self.seen.time[head] - self.seen.time[tail]), support

    def _calibrate(self, joined: Flags) -> tuple[Floats, float]:
        """(same or other, 3) the usual log distance as a linear function of the context, and the variance about it."""
        random, frame = np.random.default_rng(0), self.seen.frame
        piece = np.append(0, np.cumsum(~joined))
        tail = random.permutation(len(frame))[:_SAMPLES]
        head = tail + np.exp(random.uniform(0, np.log(_LONGEST_GAP * self.seen.rate), len(tail))).astype(np.int64)
        head = np.minimum(head, np.searchsorted(piece, piece[tail], "right") - 1)
        # The rival is the head's neighbour from left to right: it shares the most background and light.
        order = np.lexsort((self.seen.box[:, 0], frame))
        place, side = np.argsort(order)[head], random.choice([-1, 1], len(head))
        one, other = (order[np.clip(place + step, 0, len(frame) - 1)] for step in (side, -side))
        rival = np.where((frame[one] == frame[head]) & (one != head), one, other)
        spans = np.exp(random.uniform(0, np.log(self._span + 1), (2, len(tail)))).astype(np.int64)
        fits = []
        for later, valid in ((head, head > tail), (rival, (frame[rival] == frame[head]) & (rival != head))):
            distance, context, support = self._compare(neighbours(joined), tail, later, spans)
            valid = valid & (support > 0)
            if valid.sum() < _MIN_SAMPLES:
                return np.zeros((2, 3)), 1.0
            fits.append((*_robust_fit(context[valid], distance[valid]), valid.sum()))
            middle = context[valid].mean(axis=0)
        levels, variances, counts = (np.array(part) for part in zip(*fits))
        if (levels[1] - levels[0]) @ middle < 3 * np.sqrt(_ECHO * (variances / counts).sum()):  # it may be chance
            return np.zeros((2, 3)), 1.0
        return levels, float(variances.mean())

    def _odds(self, distance: Floats, context: Floats) -> Floats:
        same, other = self._levels @ context.T
        apart = np.maximum(other - same, 0)
        return np.asarray(apart / (self._variance + 0.01 * apart**2 + 1e-6) * ((same + other) / 2 - distance))

    def _bounded_odds(self, distance: Floats, context: Floats, support: Floats) -> Floats:
        """Others may look alike however long they are seen, but a difference grows surer with every clear view."""
        odds = self._odds(distance, context)
        bound = np.where(odds > 0, K["pos"], K["neg"] + K["per"] * np.minimum(support, 24))
        return np.asarray(bound * np.tanh(odds / bound) * (support > 0))


def _compare(
    vectors: Singles, weight: Floats, links: Links, tail: Ints, head: Ints, rows: int | Ints
) -> tuple[Floats, Floats, Floats]:
    """Compare the `rows` up to each tail with those from its head on.

    Returns the log distance, the log of how noisy the two means are, and the lesser of their weights.
    """
    spans = np.broadcast_to(rows, (2, len(tail))).copy()
    distance, weights = np.empty(len(tail)), np.empty((2, len(tail)))
    means = np.empty((2, vectors.shape[1]), np.float32)
    _distances(vectors, weight, np.array(links), np.array([tail, head]), spans, means, distance, weights, K["cosine"])
    return np.log(distance + 1e-4), np.log((1 / np.maximum(weights, 0.01)).sum(axis=0)), weights.min(axis=0)


def _at_border(box: Floats, size: tuple[int, int]) -> Flags:
    room = np.minimum(box[:, :2], size - box[:, 2:]) / (box[:, 2:] - box[:, :2])
    return np.asarray(room.min(axis=1) < 0.5)


def _context(noise: Floats, seconds: Floats) -> Floats:
    return np.column_stack([np.ones(len(noise)), noise, np.log(np.clip(seconds, 0, _LONGEST_GAP) + 0.3)])


def _robust_fit(context: Floats, values: Floats) -> tuple[Floats, float]:
    """Least squares that discounts outliers, such as the tracker's own swaps; and the variance of the rest."""
    level = np.array([np.median(values), 0, 0])
    for _ in range(4):
        errors = values - context @ level
        deviation = 1.48 * float(np.median(np.abs(errors))) + 1e-3
        weighted = context.T / (1 + (errors / (3 * deviation)) ** 2)
        level = np.linalg.solve(weighted @ context + np.diag([1e-6, 3, 3]), weighted @ values)
    return level, deviation**2


@lean_kernel
def _distances(
    vectors: Singles, weight: Floats, links: Ints, ends: Ints, spans: Ints, means: Singles, out: Floats, totals: Floats, cosine
) -> None:
    """Average up to `spans` rows from each pair's two `ends` along `links`, and compare the two averages."""
    for pair in range(len(out)):
        for side in range(2):
            row, total, mean = ends[side, pair], 0.0, means[side]
            forget(mean)
            for _ in range(spans[side, pair]):
                blend(mean, 1.0, vectors[row], weight[row])
                row, total = links[side, row], total + weight[row]
                if row < 0:
                    break
            totals[side, pair] = total
            blend(mean, unit_scale(mean) if cosine else 1.0 / max(total, 1e-9), mean, 0.0)
        blend(means[0], 1.0, means[1], -1.0)
        out[pair] = 0.5 * dot(means[0], means[0])
