"""Acts on the row network's outputs: which rows stay, and where their boxes go."""

import numpy as np

from trackline.core.compiler.jit import kernel
from trackline.offline.row_features import FilledTracks
from trackline.types import Bools, Float32s, Floats, Ints

_KEEP, _FILL = 0.6, 0.5
"""The merit from which a row is worth keeping at the end of a track, and a gap worth filling."""
_TRACK = 0.6
"""The merit above `_KEEP`, summed over its rows, that a track needs."""


def blended_boxes(rows: FilledTracks, outputs: Float32s) -> Floats:
    """Each box moved towards the smoother ones as far as the network advises."""
    shares = np.exp(np.clip(outputs[:, 1:], -30, 30)).reshape(len(outputs), 4, -1)
    change = np.einsum("ncb,ncb->nc", shares[..., 1:], rows.corrections) / np.einsum("ncb->nc", shares)
    box = rows.tracks.box
    shift = change[:, :2] * rows.size
    growth = np.maximum(change[:, 2:] * rows.size, -0.7 * (box[:, 2:] - box[:, :2])) * (not rows.tracks.points)
    moved: Floats = box + np.hstack([shift - growth / 2, shift + growth / 2])
    return moved


def real_stretches(rows: FilledTracks, outputs: Float32s) -> Bools:
    """The stretch of each track that is most surely real, if any is. It begins and ends with a detection.

    Only a second's worth of detections at either end can go: what was followed for longer is for the user to score.
    """
    ids, detected = rows.tracks.id, ~rows.filled
    gain = _merit(rows, outputs) - _KEEP
    confident = rows.scores[:, 1] >= 0.49  # from the median score up: a ball's boxes are poor, but it is there
    gain[confident] = np.maximum(gain[confident], _TRACK / rows.rate)
    counts = np.bincount(ids, detected)
    past = np.cumsum(detected) - (np.cumsum(counts) - counts)[ids]
    inner = (past > rows.rate) & (counts[ids] - past >= rows.rate)
    return _best_stretches(
        ids, np.where(inner, 10 * rows.rate, np.where(detected, gain, np.maximum(gain, 0))), detected, _TRACK
    )


def likely_gaps(rows: FilledTracks, outputs: Float32s) -> Bools:
    """The detected rows, and the filled ones of each gap in which the object was probably where they say."""
    gap = np.cumsum(~rows.filled)
    keep: Bools = ~rows.filled | (np.bincount(gap, (_merit(rows, outputs) - _FILL) * rows.filled)[gap] > 0)
    return keep


def _merit(rows: FilledTracks, outputs: Float32s) -> Floats:
    """Each row's expected IoU, as a share of what is usual here: small or noisy boxes are no less real."""
    expected = 1 / (1 + np.exp(-np.clip(outputs[:, 0].astype(np.float64), -30, 30)))
    merit: Floats = expected / np.median(expected[~rows.filled])
    return merit


@kernel
def _best_stretches(ids: Ints, gain: Floats, detected: Bools, least: float) -> Bools:
    """Kadane's scan for each id's run with the largest total gain, if that is over `least`."""
    keep = np.zeros(len(ids), np.bool_)
    start, total, best, first, last = 0, 0.0, least, 0, -1
    for row in range(len(ids)):
        if total <= 0.0 and detected[row]:
            start, total = row, 0.0
        if total > 0.0 or detected[row]:
            total += gain[row]
        if total > best and detected[row]:
            best, first, last = total, start, row
        if row + 1 == len(ids) or ids[row + 1] != ids[row]:
            for kept in range(first, last + 1):
                keep[kept] = True
            total, best, last = 0.0, least, -1
    return keep
