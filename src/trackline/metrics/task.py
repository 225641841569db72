"""One class of one sequence, ready to be scored: both sides' rows, and which of them count."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import best_matches
from trackline.errors import InputError
from trackline.metrics.pairs import MATCH, Pairs, list_pairs
from trackline.types import Bools, Floats, Ints


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """``np.unique(keys, return_inverse=True)``, without the sort where the keys are small."""
    if not len(keys) or keys.min() < 0 or keys.max() > 16 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(keys.max() + 1, bool)
    present[keys] = True
    values = np.flatnonzero(present)
    place = np.empty(len(present), np.int64)
    place[values] = np.arange(len(values))
    return values, place[keys]


@dataclass(frozen=True)
class Side:
    """The truth or the result, in frame order."""

    frame: Ints
    box: Floats
    ids: Ints
    """The distinct ids."""
    track: Ints
    """Per row, the place of its id in `ids`."""
    scored: Bools

    @classmethod
    def of(cls, frame: Ints, box: Floats, id: Ints, scored: Bools) -> "Side":
        """Number the ids."""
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
class Task:
    """`found.scored` is final only when `pairs` has been run through once."""

    true: Side
    found: Side
    measure: int
    distractor: Bools
    """The true rows on which a found box is neither right nor wrong."""
    excused: Bools
    """The found rows that count only if they match a true one."""

    def pairs(self) -> Iterator[Pairs]:
        """Yield the similar pairs of scored rows, after striking off the found rows that the rules remove."""
        true, found = self.true, self.found
        has_rules = self.distractor.any() or self.excused.any()
        for pairs in list_pairs(true.frame, true.box, found.frame, found.box, self.measure):
            if has_rules:
                close = pairs.take(pairs.similarity >= MATCH)
                matched = close.take(best_matches(close.true, close.found, close.similarity))
                found.scored[matched.found] = ~self.distractor[matched.true]
            scored = true.scored[pairs.true] & found.scored[pairs.found]
            yield pairs if scored.all() else pairs.take(scored)


@lean_kernel
def _first_repeat(frame: Ints, track: Ints, last_frame: Ints) -> int:
    for row in range(len(frame)):
        if last_frame[track[row]] == frame[row]:
            return row
        last_frame[track[row]] = frame[row]
    return -1
