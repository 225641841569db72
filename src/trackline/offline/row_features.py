"""Whole tracks with their gaps filled, and the row network's inputs for each of their rows.

The network predicts each row's IoU with its object, and how to blend its box with five smoother ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from trackline.boxes import areas, bounds, padded, share_inside, sizes
from trackline.offline.normalise import RowStats
from trackline.tables import Tracks
from trackline.tracklets.candidates import overlaps
from trackline.tracklets.interpolate import fill_gaps, with_boxes
from trackline.tracklets.smooth import running_mean, spline
from trackline.types import Bools, Float32s, Floats, Ints

BANDS = (0.8, 2.0, 5.0, 14.0)
"""The time constants, in frames, of the smoothing splines."""
_LAST_BAND = (3.5, 40.0)
"""One more smoother: of the centre less the objects' common motion, and a very stiff one of the size."""
SMOOTHERS = len(BANDS) + 1
ROW_FEATURES = 3 * 4 * len(BANDS) + 34 + 32
ROW_OUTPUTS = 1 + 4 * (1 + SMOOTHERS)
"""The logit of the row's expected IoU with its object; then for x, y, width and height, the logits of the blend."""

_LONGEST = 3.0
"""Seconds. By default no longer gap is filled."""
_BATCH = 2048
_DIFFERENCES = np.kron(np.eye(4), np.eye(SMOOTHERS, len(BANDS)) - np.eye(SMOOTHERS, len(BANDS), 1)).astype(np.float32)
"""Turns a row's corrections into each band's less that of the band before."""


@dataclass(frozen=True, eq=False)
class FilledTracks:
    """A table sorted by id and then frame, with ids from 0."""

    tracks: Tracks
    filled: Bools
    """Which rows were added."""
    rate: float
    size: Floats
    """(N, 2) padded width and height."""
    corrections: Float32s
    """(N, 4, smoothers) how each smoother would change x, y, width and height, as a share of `size`."""
    scores: Float32s
    """(N, 3) the score, its rank and whether the row was reported; 0 in filled rows."""
    context: list[Any]
    """(N,) columns and single numbers: what the other tracks, the links and the sequence say of each row."""

    def batches(self) -> Iterator[Float32s]:
        """The row network's inputs, a few whole tracks at a time."""
        ids = self.tracks.id
        for rows in _whole_tracks(ids):
            own, weight = ids[rows] - ids[rows.start], _weights(self.filled[rows])
            support = _support(own, self.scores[rows], weight, self.rate)
            roughness = _roughness(own, self.corrections[rows], weight)
            context = np.empty((len(self.context), len(own)), np.float32)
            for place, column in enumerate(self.context):
                context[place] = column[rows] if isinstance(column, np.ndarray) else column
            yield np.hstack([roughness, support, context.T, _leaning(own, self.corrections[rows], weight)])


def fill_tracks(
    tracks: Tracks,
    stats: RowStats,
    camera: Callable[[Ints], Floats],
    ids: Ints,
    link_probability: Floats,
    max_gap: float | None,
) -> FilledTracks:
    """Give the rows new ids, fill the gaps, and run the smoothers.

    Parameters
    ----------
    camera
        Gives the (N, 2) shift of the picture by each frame.
    ids, link_probability
        (N,) each row's track from 0, and the probability of the link to its next row.
    max_gap
        The longest gap to fill, in seconds; by default any that might be kept.
    """
    order = np.argsort(ids * len(stats.common_shift) + stats.moment, kind="stable")
    linked = replace(tracks, id=ids).take(order)
    time, longest = (stats.time[order], _LONGEST) if max_gap is None else (linked.time, max_gap)
    frames = np.maximum(np.diff(linked.frame), 1)
    wanted = (np.diff(time) * (frames - 1) / frames <= longest + 1e-9) & (np.diff(linked.id) == 0)
    counts = np.append(np.where(wanted, frames, 1), 1)
    full, before = fill_gaps(linked, wanted), np.repeat(order, counts)
    step, span = full.frame - tracks.frame[before], np.repeat(counts, counts)
    filled = step > 0
    size = sizes(full.box) + stats.padding
    full, corrections = _smoothed(full, filled, size, stats, camera, _straight(stats.time[before], filled) * stats.rate)

    graded = np.ptp(tracks.score) > 0
    probable = graded and tracks.score.min() >= 0 and tracks.score.max() <= 1
    score = tracks.score if probable else np.sqrt(stats.rank)
    scores = np.array([score, stats.rank, stats.reported], np.float32).T.take(before, 0)
    scores[filled] = 0
    sample = np.abs(corrections[np.flatnonzero(~filled)[:: 1 + len(tracks) // 1000]])
    belief, log_size = stats.belief[before].astype(np.float32), np.log(size[:, 0] * size[:, 1]) / 2
    context = [
        *_surroundings(full, padded(full.box, stats.padding), filled, scores[:, 1].copy()),
        *(filled, np.log(span) * filled / 2, np.log1p(np.minimum(step, span - step)) / 2),
        (1 - link_probability[before]) * 2,
        *(np.log(stats.rate) - 3, probable, graded, *np.quantile(score, [0.02, 0.5])),
        *_log_scale(np.median(sample[:, :, [0, 2, 4]], axis=0).ravel() + 0.001),
        *(stats.has_belief, np.log(len(tracks) / len(stats.common_shift)) / 2 - 1),
        *(belief, running_mean(full.id, belief[:, None], _weights(filled), int(stats.rate))[:, 0]),
        np.clip(log_size - log_size.mean(), -2, 2),
    ]
    return FilledTracks(full, filled, stats.rate, size, corrections, scores, context)


def _whole_tracks(ids: Ints) -> list[slice]:
    """Stretches of rows that are small enough for the processor's cache."""
    return [slice(*ends) for ends in pairwise([*np.unique(np.searchsorted(ids, ids[::_BATCH])), len(ids)])]


def _weights(filled: Bools) -> Floats:
    return np.where(filled, 1e-3, 1.0)


def _straight(values: Floats, filled: Bools) -> Floats:
    """A copy of the (N,) or (N, 2) values, with those of the filled rows on the straight line across their gap."""
    values, new, seen = values.copy(), np.flatnonzero(filled), np.flatnonzero(~filled)
    for column in values.reshape(len(values), -1).T:
        column[new] = np.interp(new, seen, column[seen])
    return values


def _smoothed(
    tracks: Tracks, filled: Bools, size: Floats, stats: RowStats, camera: Callable[[Ints], Floats], time: Floats
) -> tuple[Tracks, Float32s]:
    """The tracks with their filled boxes following the camera, and each smoother's corrections. `time` is in frames."""
    frames = np.empty(len(stats.common_shift), np.int64)
    frames[stats.moment] = stats.frame
    common = np.column_stack([np.interp(tracks.frame, frames, axis) for axis in stats.common_shift.T])
    shift, centre, weight = camera(tracks.frame), tracks.centre, _weights(filled)
    values = np.hstack([centre - _straight(shift, filled), np.log(size)])
    own = centre - _straight(common, filled)
    if shift.any():
        tracks = with_boxes(tracks, tracks.box + np.tile(values[:, :2] + shift - centre, 2))
    start = values[:, :2] + shift - common

    corrections = np.empty((len(tracks), 4, SMOOTHERS), np.float32)
    for rows in _whole_tracks(tracks.id):
        smooth = partial(spline, tracks.id[rows], time[rows])
        change = np.empty((SMOOTHERS, *values[rows].shape), np.float32)
        for band, constant in enumerate(BANDS):
            change[band] = smooth(values[rows], weight[rows], constant**4) - values[rows]
        change[-1, :, :2] = smooth(own[rows], weight[rows], _LAST_BAND[0] ** 4) - start[rows]
        change[-1, :, 2:] = smooth(values[rows, 2:].copy(), weight[rows], _LAST_BAND[1] ** 4) - values[rows, 2:]
        change = change.transpose(2, 0, 1).copy()
        change[:2] /= size[rows].T[:, None]
        change[2:] = np.expm1(np.clip(change[2:], -1, 1))
        corrections[rows] = change.transpose(2, 0, 1)
    return tracks, corrections


def _log_scale(lengths: Float32s) -> Float32s:
    """Small positive lengths, in sizes, as inputs of about unit size."""
    return np.asarray(np.log(lengths) / 1.5 + 2.7, np.float32)


def _leaning(ids: Ints, corrections: Float32s, weight: Floats) -> Float32s:
    """Features: the smoothers' signed corrections to the size and y, and the length of the last smoother's."""
    last = np.minimum(np.abs(corrections[:, :, -1]), 2)
    lengths = _log_scale(np.hstack([last + 0.005, running_mean(ids, last, weight, 30) + 0.002]))
    signed = corrections[:, [1, 2, 2, 2, 3, 3, 3], [1, 1, 3, 4, 1, 3, 4]]
    return np.hstack([lengths, np.tanh(8 * signed)])


def _roughness(ids: Ints, corrections: Float32s, weight: Floats) -> Float32s:
    """Features: the differences between successive smoothers' corrections, at this row, near it and further away."""
    flat = corrections.reshape(len(ids), -1)
    bands = np.minimum(np.abs(flat @ _DIFFERENCES), 2)
    near, far = (running_mean(ids, bands, weight, reach) for reach in (6, 150))
    return _log_scale(np.hstack([bands + 0.005, near + 0.002, far + 0.001]))


def _support(ids: Ints, scores: Float32s, weight: Floats, rate: float) -> Float32s:
    """Features: how often and how confidently the track is detected, at this row, around it, and as a whole."""
    reaches = 2, int(max(rate / 2, 5)), int(10 * rate)
    means = [running_mean(ids, scores, weight, reach) for reach in reaches]
    detected, ones = weight.astype(np.float32)[:, None], np.ones(len(ids))
    density = [running_mean(ids, detected, ones, reach) for reach in reaches]
    count = np.bincount(ids)
    past = np.arange(len(ids)) - (np.cumsum(count) - count)[ids]
    best = np.maximum.reduceat(scores[:, 0], np.cumsum(count) - count)[ids]
    lengths = np.log1p(np.minimum([np.minimum(past, count[ids] - 1 - past), np.bincount(ids, weight)[ids]], 300)) / 3
    return np.concatenate([scores, *means, *density, best[:, None], lengths.T], axis=1, dtype=np.float32)


def _surroundings(tracks: Tracks, box: Floats, filled: Bools, rank: Float32s) -> list[Floats | Float32s]:
    """Features: how other boxes overlap this one, above all stronger ones, and how near the edge it is."""
    area, strength = areas(box), np.bincount(tracks.id, rank + ~filled)[tracks.id]
    worst = np.zeros((4, len(box)))
    for row, other, iou in overlaps(box, tracks.frame, box, tracks.frame):
        apart = row != other
        row, other, iou = row[apart], other[apart], iou[apart]
        inside, stronger = share_inside(iou, area[row], area[other]), strength[other] > strength[row]
        values = (
            iou * (rank[other] > rank[row]),
            iou * stronger,
            inside * stronger,
            inside * (box[other, 3] > box[row, 3]),
        )
        for column, value in zip(worst, values):
            np.maximum.at(column, row, value)
    room = np.minimum(
        np.minimum.reduce([np.abs(side - edge) for side, edge in zip(box.T, bounds(box))]) / np.sqrt(area), 1
    )
    usually = running_mean(tracks.id, worst[1:3].T.astype(np.float32, order="C"), np.ones(len(box)), 30)
    return [*worst.astype(np.float32), *usually.T, room]
