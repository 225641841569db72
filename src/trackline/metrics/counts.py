"""The sums behind each metric, as TrackEval makes them. The sums of several sequences can be added.

HOTA: Luiten et al., 2021. CLEAR: Bernardin and Stiefelhagen, 2008. Identity (IDF1): Ristani et al., 2016.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from trackline.core.assignment import assign
from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import as_problem, best_matches
from trackline.indexing import distinct
from trackline.metrics.pairs import EPSILON, MATCH, Comparison, Pairs
from trackline.types import Floats, Ints, Records

ALPHAS = np.arange(0.05, 0.99, 0.05)
"""The similarity thresholds that HOTA is averaged over."""
_KEPT_PAIRS = 2**22  # more than this are listed anew for each pass, instead of held
_CONTINUITY = 1000.0  # keeping last frame's match outweighs any overlap
_MEMORY = np.dtype([("partner", "i8"), ("step", "i8"), ("matches", "i8"), ("runs", "i8")])

Counts = dict[str, Any]


@dataclass(frozen=True)
class _TrackPairs:
    """The pairs of a true and a found track that ever meet."""

    key: Ints
    """True track times the number of found tracks, plus found track; rising."""
    weight: Floats
    """HOTA's soft count of shared frames."""
    hits: Floats
    """Frames with a similarity of 0.5 or more."""

    @classmethod
    def summed(cls, key: Ints, weight: Floats, hits: Floats) -> "_TrackPairs":
        keys, place = distinct(key)
        return cls(keys, *(np.bincount(place, part, len(keys)).astype(np.float64) for part in (weight, hits)))


def count(task: Comparison, *, hota_only: bool = False) -> tuple[Counts, Ints]:
    """Every sum that the scores need, and the switches as `_count_clear` lists them."""
    batches, room = task.pairs(), _KEPT_PAIRS
    kept: list[Pairs] = []
    while room >= 0 and (batch := next(batches, None)):
        kept.append(batch)
        room -= len(batch.true)
    links = _pair_tracks(task, chain(kept, batches))

    def again() -> Iterable[Pairs]:
        return kept if room >= 0 else task.pairs()

    true_lengths, found_lengths = task.true.lengths(), task.found.lengths()
    true_track, found_track = np.divmod(links.key, len(task.found.ids))
    counts = _count_hota(task, again(), links, true_lengths[true_track], found_lengths[found_track])
    counts |= {"GT_Dets": true_lengths.sum(), "Dets": found_lengths.sum()}
    counts |= {"GT_IDs": np.count_nonzero(true_lengths), "IDs": np.count_nonzero(found_lengths)}
    if hota_only:
        return counts, np.zeros((0, 4), np.int64)
    counts["IDTP"] = links.hits[best_matches(true_track, found_track, links.hits)].sum()
    clear, switches = _count_clear(task, again())
    return counts | clear, switches


def _keys(task: Comparison, pairs: Pairs) -> Ints:
    return task.true.track[pairs.true] * len(task.found.ids) + task.found.track[pairs.found]


def _pair_tracks(task: Comparison, batches: Iterable[Pairs]) -> _TrackPairs:
    """Sum over frames, per pair of tracks, S / (sum of S in its row + sum of S in its column - S)."""
    parts = [_TrackPairs(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]

    def merged() -> _TrackPairs:
        return _TrackPairs.summed(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts))))

    for pairs in batches:
        if len(similarity := pairs.similarity):
            rows, columns = pairs.true - pairs.true[0], pairs.found - pairs.found.min()
            union = np.bincount(rows, similarity)[rows] + np.bincount(columns, similarity)[columns] - similarity
            share = np.asarray(similarity / union)
            parts.append(_TrackPairs.summed(_keys(task, pairs), share, (similarity >= 0.5).astype(np.float64)))
            if sum(len(part.key) for part in parts[1:]) > len(parts[0].key):
                parts = [merged()]
    return merged() if len(parts) > 1 else parts[0]


def _count_hota(
    task: Comparison, batches: Iterable[Pairs], links: _TrackPairs, true_length: Ints, found_length: Ints
) -> Counts:
    """Per threshold: the matches, and their sums of similarity and of each association score."""
    alignment = links.weight / (true_length + found_length - links.weight)
    matched_links, similarities = [np.zeros(0, np.int64)], [np.zeros(0)]
    for pairs in batches:
        keys, place = distinct(_keys(task, pairs))
        link = np.searchsorted(links.key, keys)[place]
        chosen = np.flatnonzero(best_matches(pairs.true, pairs.found, alignment[link] * pairs.similarity))
        matched_links.append(link[chosen])
        similarities.append(pairs.similarity[chosen])
    (used, link), similarity = distinct(np.concatenate(matched_links)), np.concatenate(similarities)
    passed = np.searchsorted(ALPHAS - EPSILON, similarity, "right")
    true_length, found_length = true_length[used], found_length[used]

    sums = np.zeros((5, len(ALPHAS)))
    shared, total = np.zeros(len(used)), 0.0
    order = np.argsort(passed.astype(np.int8), kind="stable")
    edges = np.searchsorted(passed[order], np.arange(len(ALPHAS) + 1), "right")
    for alpha in reversed(range(len(ALPHAS))):  # a lower threshold keeps the higher ones' matches, and adds its own
        added = order[edges[alpha] : edges[alpha + 1]]
        shared += np.bincount(link[added], minlength=len(used))
        total += similarity[added].sum()
        denominators = (true_length + found_length - shared, true_length, found_length)
        sums[:, alpha] = shared.sum(), total, *((shared * shared / each).sum() for each in denominators)
    return dict(zip(("matches", "LocA", "AssA", "AssRe", "AssPr"), sums))


def _count_clear(task: Comparison, batches: Iterable[Pairs]) -> tuple[Counts, Ints]:
    """The counts, and a row per switch: frame, true id, the id it had, the id it has."""
    true, found = task.true, task.found
    # A frame in which either side is empty interrupts no run, so the others are numbered without it.
    step_of = np.searchsorted(np.intersect1d(true.busy_frames(), found.busy_frames(), assume_unique=True), true.frame)
    memory = np.zeros(len(true.ids), _MEMORY)
    memory["partner"], memory["step"] = -1, -2
    similarity, switches = 0.0, [np.zeros((0, 4), np.int64)]
    for batch in batches:
        close = batch.take(batch.similarity >= MATCH)
        pairs, nodes = as_problem(close.true, close.found, close.similarity)
        true_track, found_track = true.track[close.true], found.track[close.found]
        former = np.full(len(pairs), -1)
        _match_frames(pairs, nodes, step_of[close.true], true_track, found_track, memory, former)
        similarity += close.similarity[pairs["chosen"]].sum()
        at = np.flatnonzero((former >= 0) & (former != found_track))
        ids = true.ids[true_track[at]], found.ids[former[at]], found.ids[found_track[at]]
        switches.append(np.column_stack([true.frame[close.true[at]], *ids]))
    lengths = true.lengths()
    coverage = memory["matches"][lengths > 0] / lengths[lengths > 0]
    counts = {
        "TP": memory["matches"].sum(),
        "similarity": similarity,
        "IDSW": sum(map(len, switches)),
        "Frag": np.maximum(memory["runs"] - 1, 0).sum(),
        "MT": (coverage > 0.8).sum(),
        "ML": (coverage < 0.2).sum(),
    }
    return counts, np.concatenate(switches)


@lean_kernel
def _match_frames(
    pairs: Records, nodes: Records, step: Ints, true_track: Ints, found_track: Ints, memory: Records, former: Ints
) -> None:
    """CLEAR's matching: per frame, maximise similarity + 1000 * [matched in the frame before].

    Sets each match's `former` to the found track that its object was last matched to.
    """
    start = stop = 0
    while start < len(pairs):
        while stop < len(pairs) and step[stop] == step[start]:
            known = memory[true_track[stop]]
            if known.step == step[start] - 1 and known.partner == found_track[stop]:
                pairs[stop].gain += _CONTINUITY
            stop += 1
        assign(pairs[start:stop], stop - start, nodes)
        for k in range(start, stop):
            if pairs[k].chosen:
                known = memory[true_track[k]]
                former[k] = known.partner
                known.matches += 1
                known.runs += known.step != step[k] - 1
                known.partner, known.step = found_track[k], step[k]
        start = stop
