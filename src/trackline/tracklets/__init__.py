"""Tracklets, the unbroken parts of tracks: their table, line fits, candidate search, linking, interpolation, smoothing.

The offline pass, the known-count solver and the anonymiser all link tracklets with these parts and a cost of their own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.indexing import number_chains
from trackline.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Tracklets:
    """T chains through the N rows of a table, which may be in any order. Every row is in exactly one chain.

    Tracklets are numbered from 0, in the order in which their last rows stand in the table.
    """

    following: Ints
    """(N,) the next row in time of the same tracklet, or -1."""

    @classmethod
    def of_steps(cls, joined: Bools) -> Self:
        """Runs of adjacent rows. `joined` is (N - 1,): whether each row is joined to the next one in the table."""
        return cls(np.append(np.where(joined, np.arange(1, len(joined) + 1), -1), -1))

    def __len__(self) -> int:
        return len(self.last)

    @cached_property
    def previous(self) -> Ints:
        """(N,) the row before in the same tracklet, or -1."""
        previous = np.full(len(self.following) + 1, -1)
        previous[self.following] = np.arange(len(self.following))
        return previous[:-1]

    @cached_property
    def number(self) -> Ints:
        """(N,) each row's tracklet."""
        return number_chains(self.following)

    @cached_property
    def last(self) -> Ints:
        """(T,) each tracklet's last row, its tail."""
        return np.flatnonzero(self.following < 0)

    @cached_property
    def first(self) -> Ints:
        """(T,) each tracklet's first row, its head."""
        rows, first = np.flatnonzero(self.previous < 0), np.empty(len(self), np.int64)
        first[self.number[rows]] = rows
        return first

    def joined(self, tail: Ints, head: Ints) -> Self:
        """These tracklets, with each row of `tail` now followed by that of `head`."""
        following = self.following.copy()
        following[tail] = head
        return type(self)(following)

    def total(self, values: Floats | Bools | None = None) -> Floats:
        """(T,) the sum over each tracklet of a value per row; by default the number of its rows."""
        return np.bincount(self.number, values, len(self)).astype(np.float64)


def link(tracklets: Tracklets, earlier: Ints, later: Ints, cost: Floats) -> tuple[Tracklets, Bools]:
    """Join tracklets one to one, tail to head, at the least total cost.

    Parameters
    ----------
    earlier, later
        (K,) the two tracklets of each candidate link, sorted by `earlier`. The later starts after the earlier ends.
    cost
        (K,) compared with leaving both ends free, so only links of negative cost are made.

    Returns
    -------
    The joined tracklets, and (K,) which links were made.
    """
    chosen = best_matches(earlier, later, -cost)
    return tracklets.joined(tracklets.last[earlier[chosen]], tracklets.first[later[chosen]]), chosen


def sort_order(*keys: Ints) -> Ints:
    """The stable order of the rows by the first key, then by the next. Keys of a small range get a radix sort."""
    return np.lexsort([_narrowed(key) for key in reversed(keys)])


def _narrowed(key: Ints) -> Ints:
    if not len(key) or int(key.max()) - int(least := key.min()) >= 2**16:
        return key
    narrow: Ints = (key - least).astype(np.uint16)
    return narrow
