"""The similar pairs of a true and a found box in one frame, listed in batches so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackline.core.assignment import PAIR
from trackline.core.table_matching import frame_spans, list_frames
from trackline.errors import InputError
from trackline.types import Bools, Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
MATCH = 0.5 - EPSILON
"""The least similarity of a match. TrackEval allows one machine epsilon."""

MAX_PAIRS_PER_FRAME = 2**23
_BATCH = 2**19


@dataclass(frozen=True)
class Pairs:
    """Pairs by rising true row, and so by frame."""

    true: Ints
    found: Ints
    similarity: Floats

    def take(self, keep: Bools) -> "Pairs":
        """The pairs picked by a mask."""
        picked = np.flatnonzero(keep)
        return Pairs(self.true[picked], self.found[picked], self.similarity[picked])


def list_pairs(
    true_frame: Ints, true_box: Floats, found_frame: Ints, found_box: Floats, measure: int
) -> Iterator[Pairs]:
    """Yield every pair with a positive similarity, whole frames at a time. Both sides are in frame order."""
    spans, space = frame_spans(true_frame, found_frame)
    room, done = _BATCH, 0
    while done < len(spans):
        pairs = np.empty(room + 1, PAIR)
        finished, count = list_frames(true_box, found_box, spans[done:], measure, pairs, space)
        if finished:
            done, pairs = done + finished, pairs[:count]
            yield Pairs(pairs["row"].astype(np.int64), pairs["column"].astype(np.int64), pairs["gain"].copy())
        elif (room := count) > MAX_PAIRS_PER_FRAME:
            raise InputError(
                f"frame {true_frame[spans[done, 0]]} has over {MAX_PAIRS_PER_FRAME:,} overlapping pairs of boxes, "
                "which is the limit: check the frame column and the boxes' layout"
            )
