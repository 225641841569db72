"""Pairs of a true and a found box in the same frame, with their similarity. Every metric is counted from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackline.core.assignment import PAIR
from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import best_matches, frame_spans, list_frames
from trackline.errors import InputError
from trackline.indexing import distinct
from trackline.rle import Runs
from trackline.types import Bools, Floats, Ints

EPSILON = float(np.finfo(np.float64).eps)
MATCH = 0.5 - EPSILON
"""The least similarity of a match. TrackEval allows one machine epsilon."""

MAX_PAIRS_PER_FRAME = 2**23
_BATCH = 2**15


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
    """Yield every pair with a positive similarity, in batches of whole frames. Both sides are in frame order."""
    spans, space = frame_spans(true_frame, found_frame)
    room, done = min(_BATCH, 4 * len(true_frame)), 0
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


@dataclass(frozen=True)
class TrackRows:
    """The truth or the result, in frame order."""

    frame: Ints
    box: Floats
    ids: Ints
    """The distinct ids."""
    track: Ints
    """Per row, the place of its id in `ids`."""
    scored: Bools

    @classmethod
    def of(cls, frame: Ints, box: Floats, id: Ints, scored: Bools) -> "TrackRows":
        """Build from a table's columns."""
        return cls(frame, np.require(box, np.float64, ["C", "W"]), *distinct(id), scored)

    def refuse_repeats(self, rows: Bools) -> None:
        """Raise an error if, among these rows, an id has two in one frame."""
        frame, track = self.frame[rows], self.track[rows]
        if (row := _first_repeat(frame, track, np.full(len(self.ids), np.iinfo(np.int64).min))) >= 0:
            raise InputError(f"id {self.ids[track[row]]} appears twice in frame {frame[row]}")

    def busy_frames(self) -> Ints:
        """The frames that have a scored row."""
        frames = self.frame[self.scored]
        return frames[np.diff(frames, prepend=frames[:1] - 1) > 0]

    def lengths(self) -> Ints:
        """The number of scored rows of each id."""
        return np.bincount(self.track[self.scored], minlength=len(self.ids))


@dataclass(frozen=True)
class Comparison:
    """One class of one sequence, ready to be scored. `found.scored` is final once `pairs` has been run through."""

    true: TrackRows
    found: TrackRows
    measure: int
    distractor: Bools
    """The true rows whose matching found box is removed, and so is neither right nor wrong."""
    excused: Bools
    """The found rows that count only if they match a true one."""
    masks: tuple[Runs, Runs] | None = None
    """The true and the found masks, if their IoU is the similarity. The boxes then only say which pairs may overlap."""

    def pairs(self) -> Iterator[Pairs]:
        """Yield the similar pairs of scored rows, and mark as not scored the found rows that the rules remove."""
        true, found = self.true, self.found
        has_rules = self.distractor.any() or self.excused.any()
        for pairs in list_pairs(true.frame, true.box, found.frame, found.box, self.measure):
            if self.masks is not None:
                pairs = _mask_overlaps(pairs, *self.masks)
            if has_rules:
                close = pairs.take(pairs.similarity >= MATCH)
                matched = close.take(best_matches(close.true, close.found, close.similarity))
                found.scored[matched.found] = ~self.distractor[matched.true]
            scored = true.scored[pairs.true] & found.scored[pairs.found]
            yield pairs if scored.all() else pairs.take(scored)


def _mask_overlaps(pairs: Pairs, true: Runs, found: Runs) -> Pairs:
    shared = true.intersections(pairs.true, found, pairs.found)
    union = true.areas()[pairs.true] + found.areas()[pairs.found] - shared
    return Pairs(pairs.true, pairs.found, shared / np.maximum(union, 1)).take(shared > 0)


@lean_kernel
def _first_repeat(frame: Ints, track: Ints, last_frame: Ints) -> int:
    for row in range(len(frame)):
        if last_frame[track[row]] == frame[row]:
            return row
        last_frame[track[row]] = frame[row]
    return -1
