"""The moments at which two tracks could have exchanged their objects, and the segments between those moments."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trackline.boxes import as_points, padded
from trackline.core.table_matching import overlapping_pairs
from trackline.indexing import runs
from trackline.offline.count.flow import body_sizes
from trackline.tables import Source, Tracks
from trackline.types import Floats, Ints


class _SwapModel(NamedTuple):
    cost: float = 2.0
    """Nats, for a swap of two objects that lie on one another."""
    cost_per_size: float = 2.0
    """More for each body size by which the swap lengthens a step."""
    cost_if_seen: float = 3.0
    """More if both objects were detected on their own."""
    size: float = 0.6
    """A body size, as a share of the root of its box's area."""
    interval: int = 5
    """A contact has one candidate moment in so many frames..."""
    most: int = 4
    """...but no more than this many."""


_SWAP = _SwapModel()


@dataclass(frozen=True)
class Swaps:
    """E possible swaps in order of time, which cut K tracks into S = K + 2 E segments. A segment may have no rows."""

    before: Ints
    after: Ints
    """(E, 2) the segments of the two tracks that end, and that begin, at each swap."""
    cost: Floats
    """(E,) minus the log odds of the swap, from the motion alone."""
    frame: Ints
    """(E,) the first frame after it."""
    segment: Ints
    """(N,) the segment of each row."""

    def between(self, first: int, stop: int) -> "Swaps":
        """The swaps from frame `first` up to `stop`. If `stop` is the earlier, time runs backwards."""
        part = slice(*np.searchsorted(self.frame, sorted((first, stop)), "right"))
        before, after, step = (self.before, self.after, 1) if first <= stop else (self.after, self.before, -1)
        return Swaps(
            before[part][::step], after[part][::step], self.cost[part][::step], self.frame[part][::step], self.segment
        )


def find_swaps(table: Tracks, max_speed: float) -> Swaps:
    """The possible swaps in `table`, which is sorted by id and then frame and has no gap within a track."""
    track, centre, frame = np.unique(table.id, return_inverse=True)[1], table.centre, table.frame
    rows, lengths = np.flatnonzero(np.diff(track) == 0), np.bincount(track)
    sides = body_sizes(table), (table.box[:, 2:] - table.box[:, :2]).max(axis=1)
    size, length = ((np.bincount(track, side) / lengths)[track] for side in (_SWAP.size * sides[0], np.maximum(*sides)))
    step = np.append(np.hypot(*np.diff(centre, axis=0).T), 0.0)
    rows = rows[np.argsort(frame[rows], kind="stable")]
    reach = padded(as_points(table.box[rows]), (1.5 * length + 2 * step)[rows, None])
    pairs = overlapping_pairs(frame[rows], reach, frame[rows], reach)
    pairs = pairs[pairs["row"] < pairs["column"]]
    a, b = rows[pairs["row"]], rows[pairs["column"]]
    order = np.lexsort((a, track[b], track[a]))
    a, b = a[order], b[order]

    jumps = np.linalg.norm([centre[a] - centre[b + 1], centre[b] - centre[a + 1]], axis=2)
    detour = np.maximum(jumps.sum(axis=0) - step[a] - step[b], 0) / (size[a] + size[b])
    source = np.maximum(table.source[:-1], table.source[1:])
    alone = source[a] + source[b] <= Source.PREDICTED  # at least one is detected, and the other is not lost
    cost = _SWAP.cost + _SWAP.cost_per_size * detour + _SWAP.cost_if_seen * alone
    possible = (~alone | (detour < 0.5)) & ((jumps.max(axis=0) - size[a]) / max_speed <= np.diff(table.time)[a])

    # Each contact of two tracks is divided into a few stretches, and the cheapest moment stands for its stretch.
    first, last = runs(possible, (np.diff(a, prepend=0) == 1) & (np.diff(b, prepend=0) == 1))
    kept = np.flatnonzero(possible)
    contact = np.searchsorted(first, kept, "right") - 1
    span = (last - first + 1)[contact]
    parts = np.minimum(-(-span // _SWAP.interval), _SWAP.most)
    stretch = contact * _SWAP.most + (kept - first[contact]) * parts // span
    order = np.lexsort((cost[kept], stretch))
    kept = kept[order[np.unique(stretch[order], return_index=True)[1]]]
    kept = kept[np.argsort(frame[a[kept]], kind="stable")]

    ends = np.column_stack([a[kept], b[kept]])
    before = (np.argsort(np.argsort(ends.ravel(), kind="stable")) + track[ends.ravel()]).reshape(-1, 2)
    segment = np.cumsum(np.bincount(ends.ravel() + 1, minlength=len(table))) + track
    return Swaps(before, before + 1, cost[kept], frame[ends[:, 0]] + 1, segment)
