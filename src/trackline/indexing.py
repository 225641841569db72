"""Index arithmetic on whole columns: runs, repeats, chains, ranks and renumbering."""

import math

import numpy as np

from trackline.types import Bools, Floats, Ints


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """Repeat each index by its count, and number the repeats: [2, 0, 1] gives [0, 0, 2] and [0, 1, 0]."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def frames_to_run(busy: Ints, last: int, wait: int) -> Ints:
    """The sorted `busy` frames, each followed by up to `wait` of the empty frames after it, up to frame `last`."""
    index, step = expand(np.minimum(np.diff(busy, append=last + 1), wait + 1))
    return busy[index] + step


def runs(flags: Bools, joined: Bools) -> tuple[Ints, Ints]:
    """First and last index of each run of true `flags`. `joined[i]` says whether row i may continue row i - 1."""
    continues = flags & joined & np.roll(flags, 1)
    continues[:1] = False
    return np.flatnonzero(flags & ~continues), np.flatnonzero(flags & ~np.roll(continues, -1))


def groups(joined: Bools) -> tuple[Ints, Ints]:
    """First and last index of each run of rows, where `joined[i]` says whether row i continues row i - 1."""
    return runs(np.ones(len(joined), np.bool_), joined)


def rows_by(keys: Ints) -> dict[int, Ints]:
    """The rising rows of each key, such as each id's, by rising key."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:])))


def rows_equal_to(rising: Ints, value: int) -> slice:
    """The rows of a sorted column that hold this value, such as one frame's rows."""
    return slice(*np.searchsorted(rising, (value, value + 1)).tolist())


def number_chains(following: Ints) -> Ints:
    """Number linked lists from 0, and give each row its list's number. `following` is each row's next row, or -1."""
    breaks = following != np.arange(1, len(following) + 1)
    run, lasts = np.cumsum(breaks) - breaks, following[breaks]
    root = np.where(lasts < 0, np.arange(len(lasts)), run[lasts])
    while (root != root[root]).any():
        root = root[root]
    numbers: Ints = (np.cumsum(lasts < 0) - 1)[root][run]
    return numbers


def renumber(labels: Ints) -> Ints:
    """1 for the label that appears first, 2 for the next, and so on."""
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[index] + 1


def snap(values: Ints, anchors: Ints, reach: float) -> Ints:
    """Each value moved to the nearest of the rising `anchors`, if that is within `reach`."""
    nearest = anchors[np.searchsorted((anchors[1:] + anchors[:-1]) / 2, values)]
    return np.where(np.abs(nearest - values) <= reach, nearest, values)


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


def quantile(values: Floats | Ints, share: float) -> float:
    """``np.quantile`` of one or more finite numbers, which itself takes longer than sorting a thousand."""
    rising, place = np.sort(values), share * (len(values) - 1)
    low, high = float(rising[math.floor(place)]), float(rising[math.ceil(place)])
    return low + place % 1 * (high - low)
