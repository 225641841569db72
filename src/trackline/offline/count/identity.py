"""Re-identification (ReID): which object is on each track after every encounter.

Nothing is trained beforehand. The embeddings are whitened by their scatter within tracklets, and each identity is a
mean in that space. Identities are defined at the moment when the objects are apart for longest. From there a window
grows both ways in time: a beam search picks the swaps in it, and the identities are fitted again.
"""

import math
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline.offline.count.encounters import Swaps
from trackline.tables import Tracks
from trackline.types import Bools, Floats, Ints


class _Model(NamedTuple):
    dimensions: int = 24
    """Kept of the whitened embeddings, at least."""
    shrinkage: float = 0.05
    """The share of the mean variance that is added in every direction before whitening."""
    saturation: float = 30.0
    """Rows. Neighbouring frames are alike, so a tracklet's mean gets little surer beyond this length."""
    evidence: float = 16.0
    """The most nats for each unit of log ratio between a tracklet's squared distances to two identities."""
    noise: float = 4.0
    """Squared distances under this many times the sampling error of a mean say little."""
    prior: float = 0.1
    """The weight, in long tracklets, that draws an identity to the mean of all."""
    tracklet: int = 5
    """Rows alone that end an encounter."""
    beam: int = 64
    """Outcomes that are kept of one encounter."""
    caution: float = 2.0
    """Log odds are divided by this to give a confidence, since the identities were fitted to the same labels."""
    sample: int = 20_000
    """Rows from which the whitening is estimated."""


_MODEL = _Model()


class Identities(NamedTuple):
    """(S,) for each segment."""

    label: Ints
    confidence: Floats
    """The probability of `label`, given that the labels were right before the encounter that led to the segment."""
    alternative: Ints
    """Its label in the most probable outcome of that encounter that gives it another; -1 if there is none."""


def identify(table: Tracks, swaps: Swaps, embeddings: NDArray[Any], usable: Bools) -> Identities:
    """Label the segments of K tracks from 0 to K - 1, so that each track starts with its own number.

    Parameters
    ----------
    table
        N rows, sorted by id and then frame, with no gap within a track.
    embeddings
        (M, E) appearance vectors, which the table's ``row`` column indexes.
    usable
        (N,) whether a row shows its object whole and alone.
    """
    first = np.unique(table.id, return_index=True)[1]
    last, count, start = np.append(first[1:], len(table)) - 1, len(first), int(table.frame.min())
    lengths = np.bincount(swaps.segment[usable], minlength=swaps.segment[-1] + 1)
    means = _whitened_means(embeddings, table.row[usable], lengths, max(_MODEL.dimensions, count))
    weight, lone = lengths / (lengths + _MODEL.saturation), lengths >= _MODEL.tracklet
    seed = start + int(np.bincount(table.frame - start, np.log(100 * weight + 1)[swaps.segment]).argmax())
    anchors = swaps.segment[np.clip(first + seed - table.frame[first], first, last)]
    label = np.full(len(lengths), -1)
    label[anchors], lone[anchors] = np.arange(count), True
    radius = int(np.median(lengths[anchors])) + 1
    for _ in range(math.ceil(math.log2(max(np.ptp(table.frame) / radius, 1))) + 2):
        scores, radius = _log_likelihoods(means, lengths, label, count), 2 * radius
        for end in (seed + radius, seed - radius):
            _search(swaps.between(seed, end), scores, lone, label)
    # The last pass runs forwards, so that each confidence concerns the encounter before the segment.
    relabel = np.append(np.argsort(label[swaps.segment[first]]), -1)
    beliefs = _search(swaps, _log_likelihoods(means, lengths, label, count), lone, label)
    confidence, alternative = np.ones(len(label)), np.full(len(label), -1)
    for segment, (place, outcomes) in beliefs.items():
        odds = [(labels[place], math.exp((score - outcomes[0][1]) / _MODEL.caution)) for labels, score, _ in outcomes]
        if others := [pair for pair in odds if pair[0] != label[segment]]:
            confidence[segment] = 1 - sum(pair[1] for pair in others) / sum(pair[1] for pair in odds)
            alternative[segment] = others[0][0]
    return Identities(relabel[label], confidence, relabel[alternative])


def _whitened_means(embeddings: NDArray[Any], rows: Ints, lengths: Ints, dimensions: int) -> Floats:
    """(S, D) each segment's mean embedding, along the directions in which segments differ most (linear discriminants).

    `rows` are the segments' rows, one segment after another.
    """
    stops, means = np.cumsum(lengths), np.zeros((len(lengths), embeddings.shape[1]))
    for index in np.flatnonzero(lengths):
        means[index] = embeddings[rows[stops[index] - lengths[index] : stops[index]]].mean(axis=0, dtype=np.float64)
    sample = np.arange(0, len(rows), len(rows) // _MODEL.sample + 1)
    residuals = embeddings[rows[sample]] - means[np.searchsorted(stops, sample, "right")]
    variance, axes = np.linalg.eigh(residuals.T @ residuals / max(len(sample), 1))
    weight = lengths / (lengths + _MODEL.saturation)
    means = (means - weight @ means / max(weight.sum(), 1e-9)) @ axes
    means /= np.sqrt(np.maximum(variance, 0) + _MODEL.shrinkage * variance.mean() + 1e-12)
    return np.asarray(means @ np.linalg.eigh((means.T * weight) @ means)[1][:, -dimensions:])


def _log_likelihoods(means: Floats, lengths: Ints, label: Ints, count: int) -> Floats:
    """(S, K) the log likelihood of each segment under each identity, which is fitted without that segment.

    It is a Student t in the distance to the identity's mean, so only ratios of distances matter. Where objects look
    alike the scores predict the labels poorly and are scaled down, so that the motion decides.
    """
    weight = lengths / (lengths + _MODEL.saturation)
    own = weight * (label == np.arange(count)[:, None])
    # Whiten again, by how the segments of one identity differ: in pose, place and light.
    residuals = (means - (own @ means / (own.sum(axis=1, keepdims=True) + 1e-9))[label]) * own.sum(axis=0)[
        :, None
    ] ** 0.75
    variance, axes = np.linalg.eigh(residuals.T @ residuals)
    means, scores = (
        means @ axes / np.sqrt(1 + np.abs(variance) / (variance.mean() + 1e-12)),
        np.zeros((len(means), count)),
    )
    noise = _MODEL.noise * means.shape[1] / (lengths + 1)
    spread = weight @ (means**2).sum(axis=1) / weight.sum() / 2
    for identity, shares in enumerate(own):
        support = shares.sum() - shares + _MODEL.prior
        centre = (shares @ means - shares[:, None] * means) / support[:, None]
        scores[:, identity] = -np.log(((means - centre) ** 2).sum(axis=1) + noise + spread * _MODEL.prior / support)
    scores = (scores - scores.max(axis=1, keepdims=True)) * np.sqrt(weight)[:, None]
    if (label < 0).any():
        return np.asarray(scores * _MODEL.evidence)
    # Temperature scaling, once all is labelled: the factor under which the scores best predict the labels.
    known = np.flatnonzero(lengths >= _MODEL.tracklet)
    factors = np.geomspace(1, _MODEL.evidence, 13)
    fits = [
        k * scores[known, label[known]].sum() - np.log(np.exp(k * scores[known]).sum(axis=1)).sum() for k in factors
    ]
    return np.asarray(scores * factors[np.argmax(fits)])


def _look_ahead(swaps: Swaps, scores: Floats) -> Floats:
    """(S, K) the best total score that an identity can get from a segment onwards, if it ignores the others."""
    ahead = scores.copy()
    for (a, b), (c, d), cost in zip(swaps.before[::-1].tolist(), swaps.after[::-1].tolist(), swaps.cost[::-1] / 2):
        ahead[a] += np.maximum(ahead[c], ahead[d] - cost)
        ahead[b] += np.maximum(ahead[d], ahead[c] - cost)
    return ahead


_Outcome = tuple[tuple[int, ...], float, Any]
"""The labels of an encounter's open segments, their score, and the swaps made, as a tree of tuples."""


@dataclass(eq=False)
class _Encounter:
    """Segments whose labels depend on one another, and their likely outcomes, the best first."""

    segments: list[int]
    outcomes: list[_Outcome]


def _search(swaps: Swaps, scores: Floats, lone: Bools, label: Ints) -> dict[int, tuple[int, list[_Outcome]]]:
    """Beam search for the swaps, which carries `label` on from the first segments.

    Returns, for each later segment, its place in the outcomes of the encounter that led to it, and those outcomes.
    Each encounter has its own beam. A track leaves the encounter, with its label settled, after a `lone` segment.
    """
    ahead, made = _look_ahead(swaps, scores), np.zeros(len(swaps.cost), np.bool_)
    future = ahead - scores
    encounters: dict[int, _Encounter] = {}
    beliefs: dict[int, tuple[int, list[_Outcome]]] = {}

    def settle(segment: int) -> None:
        encounter = encounters.pop(segment)
        place, (best, _, swaps_made) = encounter.segments.index(segment), encounter.outcomes[0]
        label[segment] = best[place]
        del encounter.segments[place]
        encounter.outcomes = [
            (labels[:place] + labels[place + 1 :], score, history)
            for labels, score, history in encounter.outcomes
            if labels[place] == best[place]
        ]
        pending = [] if encounter.segments else [swaps_made]
        while pending:
            if isinstance(node := pending.pop(), tuple):
                pending += node
            elif node is not None:
                made[node] = True

    steps = zip(swaps.before.tolist(), swaps.after.tolist(), swaps.cost.tolist())
    for index, ((a, b), (c, d), cost) in enumerate(steps):
        for segment in (a, b):
            if lone[segment] and segment in encounters:
                settle(segment)
        one, other = (encounters.get(s) or _Encounter([s], [((int(label[s]),), 0.0, None)]) for s in (a, b))
        if one is not other:
            one.segments += other.segments
            one.outcomes = [
                (p[0] + q[0], p[1] + q[1], (p[2], q[2]))
                for rank, p in enumerate(one.outcomes)
                for q in other.outcomes[: _MODEL.beam // (rank + 1)]
            ]
        i, j = one.segments.index(a), one.segments.index(b)
        one.segments[i], one.segments[j] = c, d
        for segment in (a, b):
            encounters.pop(segment, None)
        encounters |= dict.fromkeys(one.segments, one)
        # A score holds the look-ahead of the open segments, which is now replaced by that of their successors.
        old_a, old_b, new_c, new_d = future[a].tolist(), future[b].tolist(), ahead[c].tolist(), ahead[d].tolist()
        best: dict[tuple[int, ...], _Outcome] = {}
        for labels, score, history in one.outcomes:
            p, q, crossed = labels[i], labels[j], list(labels)
            crossed[i], crossed[j], score = q, p, score - old_a[p] - old_b[q]
            for key, total, made_so_far in (
                (labels, score + new_c[p] + new_d[q], history),
                (tuple(crossed), score + new_c[q] + new_d[p] - cost, (history, index)),
            ):
                if (rival := best.get(key)) is None or total > rival[1]:
                    best[key] = key, total, made_so_far
        ranked = sorted(best.values(), key=itemgetter(1), reverse=True)[: _MODEL.beam]
        least = ranked[0][1] - 7 * _MODEL.caution
        one.outcomes = [outcome for outcome in ranked if outcome[1] > least]
        beliefs[c], beliefs[d] = (i, one.outcomes), (j, one.outcomes)
    for segment in list(encounters):
        settle(segment)

    for before, after, crossed in zip(swaps.before.tolist(), swaps.after.tolist(), made.tolist()):
        label[after] = label[before[::-1] if crossed else before]
    return beliefs
