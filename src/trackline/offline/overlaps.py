"""Which boxes overlap which others of the same frame, or other group, over a whole sequence."""

from collections.abc import Iterator

import numpy as np

from trackline.core.table_matching import OVERLAP
from trackline.errors import InputError
from trackline.metrics.pairs import MAX_PAIRS_PER_FRAME, list_pairs
from trackline.types import Floats, Ints


def overlaps(
    queries: Floats, query_group: Ints, items: Floats, item_group: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield batches of (query, item, IoU) for the (N, 4) boxes, in any order, that overlap and share a group."""
    a, b = np.argsort(query_group, kind="stable"), np.argsort(item_group, kind="stable")
    try:
        for pairs in list_pairs(query_group[a], queries.take(a, 0), item_group[b], items.take(b, 0), OVERLAP):
            yield a[pairs.true], b[pairs.found], pairs.similarity
    except InputError as error:  # its message takes the group for a frame
        raise InputError(
            f"over {MAX_PAIRS_PER_FRAME:,} pairs of boxes or of tracks' ends lie on one another at one time, which is "
            "the offline pass's limit: apply non-maximum suppression to the detections"
        ) from error
