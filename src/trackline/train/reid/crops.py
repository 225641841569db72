"""A table of ReID crops with identities: batches for training, and rank-1 and mAP by Market-1501's protocol."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trackline.indexing import rows_by
from trackline.types import Bools, Float32s, Image, Ints

SIZE = (64, 128)
"""Width and height of a crop."""


@dataclass(frozen=True, eq=False)
class Crops:
    """One row per picture."""

    images: Image
    """(N, 128, 64, 3) BGR."""
    identity: Ints
    camera: Ints
    """Pictures of one identity from one camera are too alike to count as a match when ranking."""
    span: Ints
    """(N, 2) first and last frame of the row's identity. Identities whose spans overlap are different individuals."""

    def __len__(self) -> int:
        return len(self.identity)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows picked by an index array or mask."""
        return type(self)(self.images[rows], self.identity[rows], self.camera[rows], self.span[rows])

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each identity, in rising order of identity. A place in this list is a class number."""
        return list(rows_by(self.identity).values())

    @cached_property
    def _class_spans(self) -> Ints:
        return self.span[[rows[0] for rows in self.members]]

    def rivals(self, classes: Ints) -> Bools:
        """(len(classes), identities): which identities are known to differ from each of these."""
        known = overlap(self._class_spans[classes], self._class_spans)
        known[np.arange(len(classes)), classes] = False
        return known

    def draw_classes(self, count: int, random: np.random.Generator) -> Ints:
        """Up to `count` different classes at random, in groups that are known to differ from one another."""
        chosen: dict[int, None] = {}
        for seed in random.permutation(len(self.members)):
            group = np.flatnonzero(self.rivals(np.array([seed]))[0])
            if len(group):
                chosen |= dict.fromkeys([seed, *random.permutation(group)[:count]])
            if len(chosen) >= count:
                break
        return np.array(list(chosen)[:count], np.int64)

    def draw_batch(self, identities: int, pictures: int, random: np.random.Generator) -> tuple[Ints, Ints]:
        """The rows and classes of a batch that has the same number of pictures of each identity."""
        classes = self.draw_classes(identities, random)
        rows = [np.resize(random.permutation(self.members[number]), pictures) for number in classes]
        return np.concatenate(rows), classes.repeat(pictures)


def overlap(a: Ints, b: Ints) -> Bools:
    """(len(a), len(b)): whether two (N, 2) spans share a frame."""
    return (a[:, :1] <= b[:, 1]) & (a[:, 1:] >= b[:, 0])


def thin(groups: Ints, most: int) -> Ints:
    """The places, ascending, of at most `most` evenly spaced items from each group."""
    order = np.argsort(groups, kind="stable")
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    rank, size = np.arange(len(order)) - starts.repeat(counts), counts.repeat(counts)
    return np.sort(order[rank * most % size < most])


class Ranking(NamedTuple):
    """Percentages, over the queries that have a true match."""

    rank1: float
    mean_ap: float
    queries: int


def rank(queries: Crops, query_features: Float32s, gallery: Crops, gallery_features: Float32s) -> Ranking | None:
    """Order the gallery by cosine for each query. None if no query has a match.

    Pictures of the query's identity from its own camera are left out, and so are identities not known to differ from
    it. A wrong picture that ties with a right one ranks ahead of it.
    """
    firsts, precisions = [], []
    for row in range(len(queries)):
        same = gallery.identity == queries.identity[row]
        similarity = gallery_features @ query_features[row]
        right = np.sort(-similarity[same & (gallery.camera != queries.camera[row])])
        wrong = np.sort(-similarity[~same & overlap(queries.span[row : row + 1], gallery.span)[0]])
        if len(right) and len(wrong):
            ahead, found = np.searchsorted(wrong, right, side="right"), np.arange(1, len(right) + 1)
            firsts.append(ahead[0] == 0)
            precisions.append(np.mean(found / (found + ahead)))
    return Ranking(100 * float(np.mean(firsts)), 100 * float(np.mean(precisions)), len(firsts)) if firsts else None
