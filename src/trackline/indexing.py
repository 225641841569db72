"""Index arithmetic on whole columns: runs, repeats, chains and renumbering."""

import numpy as np

from trackline.types import Bools, Ints


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """Each index repeated by its count, and beside it which repeat that is, from 0."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def frames_to_run(busy: Ints, last: int, wait: int) -> Ints:
    """The rising `busy` frames, each followed by up to `wait` empty ones, but none after `last`."""
    index, step = expand(np.minimum(np.diff(busy, append=last + 1), wait + 1))
    return busy[index] + step


def runs(flags: Bools, joined: Bools) -> tuple[Ints, Ints]:
    """First and last index of each run of true `flags`. `joined[i]` says whether row i may continue row i - 1."""
    continues = flags & joined & np.roll(flags, 1)
    continues[:1] = False
    return np.flatnonzero(flags & ~continues), np.flatnonzero(flags & ~np.roll(continues, -1))


def number_pieces(following: Ints) -> Ints:
    """The number, from 0, of the chain that each row is in, given each row's next one or -1."""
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
