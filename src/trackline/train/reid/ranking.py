"""Rank-1 and mean average precision, by Market-1501's single-query protocol."""

from typing import NamedTuple

import numpy as np

from trackline.train.reid.crops import Crops, overlap
from trackline.types import Float32s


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
