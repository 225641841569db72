"""The sums behind HOTA (Luiten et al., 2021) and Identity (Ristani et al., 2016). Sums of sequences add up."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.metrics.clear import count_clear
from trackline.metrics.pairs import EPSILON, Pairs
from trackline.metrics.task import Task, distinct
from trackline.types import Floats, Ints

ALPHAS = np.arange(0.05, 0.99, 0.05)
_KEPT_PAIRS = 2**22  # more than this are listed anew for each pass, instead of held

Counts = dict[str, Any]


@dataclass(frozen=True)
class _Links:
    """The pairs of a true and a found track that ever meet."""

    key: Ints
    """True track times the number of found tracks, plus found track; rising."""
    weight: Floats
    """HOTA's soft count of shared frames."""
    hits: Floats
    """Frames with a similarity of 0.5 or more."""

    @classmethod
    def summed(cls, key: Ints, weight: Floats, hits: Floats) -> "_Links":
        keys, place = distinct(key)
        return cls(keys, *(np.bincount(place, part, len(keys)).astype(np.float64) for part in (weight, hits)))


def count(task: Task, *, hota_only: bool = False) -> tuple[Counts, Ints]:
    """Every sum that the scores need, and the switches as `count_clear` lists them."""
    batches, room = task.pairs(), _KEPT_PAIRS
    kept: list[Pairs] = []
    while room >= 0 and (batch := next(batches, None)):
        kept.append(batch)
        room -= len(batch.true)
    links = _link(task, chain(kept, batches))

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
    clear, switches = count_clear(task, again())
    return counts | clear, switches


def _keys(task: Task, pairs: Pairs) -> Ints:
    return task.true.track[pairs.true] * len(task.found.ids) + task.found.track[pairs.found]


def _link(task: Task, batches: Iterable[Pairs]) -> _Links:
    parts = [_Links(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]

    def merged() -> _Links:
        return _Links.summed(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts))))

    for pairs in batches:
        if len(similarity := pairs.similarity):
            rows, columns = pairs.true - pairs.true[0], pairs.found - pairs.found.min()
            rivalry = np.bincount(rows, similarity)[rows] + np.bincount(columns, similarity)[columns] - similarity
            share = np.asarray(similarity / rivalry)
            parts.append(_Links.summed(_keys(task, pairs), share, (similarity >= 0.5).astype(np.float64)))
            if sum(len(part.key) for part in parts[1:]) > len(parts[0].key):
                parts = [merged()]
    return merged() if len(parts) > 1 else parts[0]


def _count_hota(task: Task, batches: Iterable[Pairs], links: _Links, true_length: Ints, found_length: Ints) -> Counts:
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
