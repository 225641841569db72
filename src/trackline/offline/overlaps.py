"""Which boxes overlap which others of the same frame, or other group, over a whole sequence."""

from collections.abc import Iterator

import numpy as np

from trackline.core.arrays import Floats, Ints
from trackline.core.pairing import OVERLAP
from trackline.metrics.pairs import list_pairs


def overlaps(
    queries: Floats, query_group: Ints, items: Floats, item_group: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield batches of (query, item, IoU) for the (N, 4) boxes, in any order, that overlap and share a group."""
    a, b = np.argsort(query_group, kind="stable"), np.argsort(item_group, kind="stable")
    for pairs in list_pairs(query_group[a], queries.take(a, 0), item_group[b], items.take(b, 0), OVERLAP):
        yield a[pairs.true], b[pairs.found], pairs.similarity
