"""Whole tracks with their gaps filled, and all that the row network is told about each of their rows.

The network says how likely a row is to lie on a real object, and how to blend its box with four ever smoother ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from trackline.core.arrays import Flags, Floats, Ints, Singles
from trackline.offline.camera import Camera
from trackline.offline.fill import fill_gaps
from trackline.offline.overlaps import overlaps
from trackline.offline.smooth import running_mean, spline
from trackline.offline.survey import Survey
from trackline.tables import Tracks

BANDS = (0.8, 2.0, 5.0, 14.0)
"""The smoothers' time constants, in frames."""
ROW_FEATURES = 3 * 4 * len(BANDS) + 30
ROW_OUTPUTS = 1 + 4 * (1 + len(BANDS))
"""The logit of the row's expected IoU with its object; then for x, y, width and height, the logits of the blend."""

_NEGLIGIBLE = 1e-3  # the weight of a filled row


@dataclass(frozen=True, eq=False)
class Draft:
    """A table sorted by id and then frame, with ids from 0."""

    tracks: Tracks
    filled: Flags
    """Which rows were added."""
    rate: float
    size: Floats
    """(N, 2) padded width and height."""
    pulls: Singles
    """(N, 4, bands) how each smoother would change x, y, width and height, as a share of `size`."""
    features: Singles


def draft(tracks: Tracks, seen: Survey, camera: Camera, ids: Ints, certainty: Floats, max_gap: float | None) -> Draft:
    """Give the surveyed rows new `ids`, and fill each gap of up to `max_gap` seconds, or any that might be wanted."""
    order = np.lexsort((tracks.frame, ids))
    steady = replace(tracks, id=ids, box=tracks.box - np.tile(camera(tracks.frame), 2)).take(order)
    gaps = np.diff(seen.time[order] if max_gap is None else steady.time) * (
        1 - 1 / np.maximum(np.diff(steady.frame), 1)
    )
    wanted = (gaps <= (3.0 if max_gap is None else max_gap) + 1e-9) & (np.diff(steady.id) == 0)
    full = fill_gaps(steady, wanted)
    counts = np.append(np.where(wanted, np.diff(steady.frame), 1), 1)
    before, step = np.repeat(order, counts), full.frame - np.repeat(steady.frame, counts)
    filled, span = step > 0, np.repeat(counts, counts)
    weight = np.where(filled, _NEGLIGIBLE, 1.0)
    time = np.interp(np.arange(len(full)), np.flatnonzero(~filled), seen.time[order]) * seen.rate

    size = full.box[:, 2:] - full.box[:, :2] + seen.padding
    pulls = _pulls(full, time, size, weight)
    box = np.where(filled[:, None], full.box + np.tile(camera(full.frame), 2), tracks.box[before])
    full = replace(full, box=box)

    rank = np.where(filled, 0.0, seen.rank[before])
    probable = tracks.score.min() >= 0 and tracks.score.max() <= 1 and np.ptp(tracks.score) > 0
    score = np.where(filled, 0.0, full.score) if probable else np.sqrt(rank)
    gap = [filled, np.log(span) * filled / 2, np.log1p(np.minimum(step, span - step)) / 2, (1 - certainty[before]) * 2]
    whole = [np.log(seen.rate) - 3, probable, np.ptp(tracks.score) > 0, *np.quantile(score[~filled], [0.02, 0.5])]
    parts = [
        _roughness(full.id, pulls, weight),
        _support(full.id, np.column_stack([score, rank]).astype(np.float32), weight, seen.rate),
        _surroundings(full, box + seen.padding * np.array([-0.5, -0.5, 0.5, 0.5]), filled, rank),
        np.transpose(gap),
        np.broadcast_to(np.array(whole), (len(full), len(whole))),
    ]
    return Draft(full, filled, seen.rate, size, pulls, np.concatenate(parts, axis=1, dtype=np.float32))


def _pulls(tracks: Tracks, time: Floats, size: Floats, weight: Floats) -> Singles:
    pulls = np.empty((len(tracks), 4, len(BANDS)), np.float32)
    for channel, values in enumerate(np.vstack([tracks.centre.T, np.log(size.T)])):
        for band, frames in enumerate(BANDS):
            change = spline(tracks.id, time, np.ascontiguousarray(values), weight, frames**4) - values
            pulls[:, channel, band] = change / size[:, channel] if channel < 2 else np.expm1(np.clip(change, -1, 1))
    return pulls


def _roughness(ids: Ints, pulls: Singles, weight: Floats) -> Singles:
    """How much each smoother takes out beyond the one before it: at this row, around it, and along the track."""
    bands = np.minimum(np.abs(np.diff(pulls, prepend=np.float32(0))), 2).reshape(len(pulls), -1)
    near, far = (running_mean(ids, bands, weight, reach) for reach in (6, 150))
    roughness: Singles = np.log(np.hstack([bands + 0.005, near + 0.002, far + 0.001])) / 1.5 + 2.7
    return roughness


def _support(ids: Ints, scores: Singles, weight: Floats, rate: float) -> Singles:
    """How much and how confidently the track is detected: at this row, around it, and as a whole."""
    reaches = 2, int(max(rate / 2, 5)), int(10 * rate)
    means = [running_mean(ids, scores, weight, reach) for reach in reaches]
    detected, ones = weight.astype(np.float32)[:, None], np.ones(len(ids))
    density = [running_mean(ids, detected, ones, reach) for reach in reaches]
    count = np.bincount(ids)
    past = np.arange(len(ids)) - (np.cumsum(count) - count)[ids]
    best = np.maximum.reduceat(scores[:, 0], np.cumsum(count) - count)[ids]
    lengths = np.log1p(np.minimum([np.minimum(past, count[ids] - 1 - past), np.bincount(ids, weight)[ids]], 300)) / 3
    return np.concatenate([scores, *means, *density, best[:, None], lengths.T], axis=1, dtype=np.float32)


def _surroundings(tracks: Tracks, box: Floats, filled: Flags, rank: Floats) -> Singles:
    """How the box is overlapped, above all by better ones, of which it may be a double; and how near the edge it is."""
    area, strength = np.prod(box[:, 2:] - box[:, :2], axis=1), np.bincount(tracks.id, rank + ~filled)[tracks.id]
    worst = np.zeros((4, len(box)))
    for row, other, iou in overlaps(box, tracks.frame, box, tracks.frame):
        apart = row != other
        row, other, iou = row[apart], other[apart], iou[apart]
        inside, stronger = iou / (1 + iou) * (1 + area[other] / area[row]), strength[other] > strength[row]
        values = (
            iou * (rank[other] > rank[row]),
            iou * stronger,
            inside * stronger,
            inside * (box[other, 3] > box[row, 3]),
        )
        for column, value in zip(worst, values):
            np.maximum.at(column, row, value)
    picture = np.append(box[:, :2].min(axis=0), box[:, 2:].max(axis=0))
    room = np.minimum(np.abs(box - picture).min(axis=1) / np.sqrt(area), 1)
    overlapped = worst.T.astype(np.float32)
    usually = running_mean(tracks.id, overlapped[:, 1:3].copy(), np.ones(len(box)), 30)
    return np.concatenate([overlapped, usually, room[:, None]], axis=1, dtype=np.float32)
