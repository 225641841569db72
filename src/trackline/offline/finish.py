"""Acts on the row network's verdicts: which rows stay, and where their boxes go."""

import numpy as np

from trackline.core.arrays import Flags, Floats, Ints, Singles
from trackline.offline.draft import Draft

KEEP, FILL, TRACK = 0.4, 0.45, 0.5


def blended_boxes(rows: Draft, verdicts: Singles) -> Floats:
    """Each box moved towards the smoother ones as far as the network advises."""
    shares = np.exp(np.clip(verdicts[:, 1:], -30, 30)).reshape(len(verdicts), 4, -1)
    change = np.einsum("ncb,ncb->nc", shares[..., 1:], rows.pulls) / np.einsum("ncb->nc", shares)
    box = rows.tracks.box
    shift = change[:, :2] * rows.size
    growth = np.maximum(change[:, 2:] * rows.size, -0.7 * (box[:, 2:] - box[:, :2])) * (not rows.tracks.points)
    moved: Floats = box + np.hstack([shift - growth / 2, shift + growth / 2])
    return moved


def real_stretches(rows: Draft, real: Floats) -> Flags:
    """The one stretch of each track that is most surely real, if any is. It begins and ends with a detection."""
    ids = rows.tracks.id
    gain = np.where(rows.filled, np.maximum(real - KEEP, 0), real - KEEP)
    first = np.flatnonzero(np.diff(ids, prepend=-1))
    after = np.cumsum(gain)
    before = after - gain
    start = _last_least(np.where(rows.filled, np.inf, before), ids, first)
    place = np.arange(len(ids))
    stop = _last_least(np.where(rows.filled | (place < start[ids]), np.inf, -after), ids, first)
    keep: Flags = (place >= start[ids]) & (place <= stop[ids]) & (after[stop] - before[start] > TRACK)[ids]
    return keep


def likely_gaps(rows: Draft, real: Floats) -> Flags:
    """The detected rows, and the filled ones of each gap in which the object was probably where they say."""
    gap = np.cumsum(~rows.filled)
    keep: Flags = ~rows.filled | (np.bincount(gap, (real - FILL) * rows.filled)[gap] > 0)
    return keep


def _last_least(values: Floats, ids: Ints, first: Ints) -> Ints:
    """The row of each id with its least value."""
    least = values == np.minimum.reduceat(values, first)[ids]
    return np.maximum.reduceat(least * np.arange(len(ids)), first)
