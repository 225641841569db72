"""Whole tracks with their gaps filled, and the row network's inputs for each of their rows.

The network predicts each row's IoU with its object, and how to blend its box with five smoother ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from trackline.boxes import areas, bounds, centres, padded
from trackline.camera import CameraMotion
from trackline.core.compiler.dense import log, tanh_into
from trackline.core.compiler.jit import lean_kernel
from trackline.core.geometry import area, box_at, intersection, iou
from trackline.indexing import quantile
from trackline.offline.normalise import RowStats
from trackline.tables import Tracks
from trackline.tracklets import sort_order
from trackline.tracklets.candidates import overlaps
from trackline.tracklets.interpolate import fill_gaps, with_boxes
from trackline.tracklets.smooth import running_means, spline_changes
from trackline.types import Bools, Float32s, Floats, Ints

BANDS = (0.8, 2.0, 5.0, 14.0)
"""The time constants, in frames, of the smoothing splines."""
_LAST_STIFFNESS = (3.5**4, 3.5**4, 40.0**4, 40.0**4)
"""One more smoother: of the centre less the objects' common motion, and a very stiff one of the size."""
SMOOTHERS = len(BANDS) + 1
ROW_FEATURES = 3 * 4 * len(BANDS) + 34 + 32 + 5
ROW_OUTPUTS = 1 + 4 * (1 + SMOOTHERS)
"""The logit of the row's expected IoU with its object; then for x, y, width and height, the logits of the blend."""

_LONGEST = 3.0
"""Seconds. By default no longer gap is filled."""
_LASTING, _LEVELS = 0.7, 10
"""A track of so many seconds lasts. Scores are divided into so many levels, the low ones narrowest."""
_BATCH = 4096
_ROUGHNESS_FLOORS = np.repeat(np.array([0.005, 0.002, 0.001], np.float32), 16)
_LEANING_FLOORS = np.repeat(np.array([0.005, 0.002], np.float32), 4)


@dataclass(frozen=True, eq=False)
class FilledTracks:
    """A table sorted by id and then frame, with ids from 0."""

    tracks: Tracks
    filled: Bools
    """Which rows were added."""
    rate: float
    size: Floats
    """(2, N) padded width and height."""
    corrections: Float32s
    """(4, smoothers, N) how each smoother would change x, y, width and height, as a share of `size`."""
    scores: Float32s
    """(3, N) the score, its rank and whether the row was reported; 0 in filled rows."""
    context: list[Any]
    """(N,) columns and single numbers: what the other tracks, the links and the sequence say of each row."""
    persistence: list[Any]
    """The same for what tells a detector's false alarms from its brief true tracks."""

    def batches(self) -> Iterator[tuple[slice, Float32s]]:
        """A few whole tracks at a time: their rows, and the row network's (`ROW_FEATURES`, rows) inputs."""
        ids = self.tracks.id
        for rows in _whole_tracks(ids):
            own, weight = ids[rows] - ids[rows.start], _weights(self.filled[rows])
            inputs = np.empty((ROW_FEATURES, len(own)), np.float32)
            roughness, support, context, leaning, last = np.split(inputs, np.cumsum([48, 18, len(self.context), 15]))
            _write_roughness(own, self.corrections[..., rows], weight, roughness)
            _write_support(own, self.scores[:, rows], weight, self.rate, support)
            _write_leaning(own, self.corrections[..., rows], weight, leaning)
            for out, column in zip([*context, *last], self.context + self.persistence, strict=True):
                out[:] = column[rows] if isinstance(column, np.ndarray) else column
            yield rows, inputs


def fill_tracks(
    tracks: Tracks,
    stats: RowStats,
    camera: CameraMotion,
    ids: Ints,
    link_probability: Floats,
    max_gap: float | None,
) -> FilledTracks:
    """Give the rows new ids, fill the gaps, and run the smoothers.

    Parameters
    ----------
    ids, link_probability
        (N,) each row's track from 0, and the probability of the link to its next row.
    max_gap
        The longest gap to fill, in seconds; by default any that might be kept.
    """
    order = stats.by_frame[sort_order(ids[stats.by_frame])]
    linked = replace(tracks, id=ids).take(order)
    time, longest = (stats.time[order], _LONGEST) if max_gap is None else (linked.time, max_gap)
    frames = np.maximum(np.diff(linked.frame), 1)
    wanted = (np.diff(time) * (frames - 1) / frames <= longest + 1e-9) & (np.diff(linked.id) == 0)
    counts = np.append(np.where(wanted, frames, 1), 1)
    full, before = fill_gaps(linked, wanted), np.repeat(order, counts)
    step, span = full.frame - tracks.frame[before], np.repeat(counts, counts)
    filled = step > 0
    size = np.array([full.box[:, axis + 2] - full.box[:, axis] + stats.padding for axis in (0, 1)])
    full, corrections = _smoothed(full, filled, size, stats, camera, _straight(stats.time[before], filled) * stats.rate)

    graded = np.ptp(tracks.score) > 0
    probable = graded and tracks.score.min() >= 0 and tracks.score.max() <= 1
    score = tracks.score if probable else np.sqrt(stats.rank)
    scores = np.array([score, stats.rank, stats.reported], np.float32).take(before, 1) * ~filled
    every = 1 + len(tracks) // 1000
    sample = np.abs(corrections.take(np.flatnonzero(~filled)[::every], 2)[:, ::2])
    belief, log_size = stats.belief[before].astype(np.float32), np.log(size[0] * size[1]) / 2
    context = [
        *_surroundings(full, padded(full.box, stats.padding) if stats.padding else full.box, filled, scores[1]),
        *(filled, *np.log(np.array([np.where(filled, span, 1), 1 + np.minimum(step, span - step)], np.float32)) / 2),
        (1 - link_probability[before]) * 2,
        *(np.log(stats.rate) - 3, probable, graded, quantile(score[::every], 0.02), quantile(score[::every], 0.5)),
        *np.log(np.sort(sample)[..., sample.shape[2] // 2].ravel() + 0.001) / 1.5 + 2.7,
        *(stats.has_belief, np.log(len(tracks) / len(stats.common_shift)) / 2 - 1),
        *(belief, *running_means(full.id, belief[None], _weights(filled), int(stats.rate))),
        np.clip(log_size - log_size.mean(), -2, 2),
    ]
    persistence = _persistence(full, ids, stats, size, before)
    return FilledTracks(full, filled, stats.rate, size, corrections, scores, context, persistence)


def _persistence(tracks: Tracks, ids: Ints, stats: RowStats, size: Floats, before: Ints) -> list[Any]:
    """Features: how many detections of this row's score, of its track's and of any are in no lasting track.

    Then how far the track goes, and how many rows are filled. `before` gives the rows of `tracks` in `ids` and `stats`.
    """
    lengths = np.bincount(ids)
    brief = (lengths < max(_LASTING * stats.rate, 5))[ids]
    level, unused = ((np.sqrt(rank) * (_LEVELS - 1e-9)).astype(np.int64) for rank in (stats.rank, stats.unused_rank))
    strays = np.bincount(unused, minlength=_LEVELS)
    strays, found = strays + np.bincount(level, brief, _LEVELS), strays + np.bincount(level, minlength=_LEVELS)
    doubt = (np.log((strays + 1) / (found + 10)) / 2 + 1)[level]
    last = np.cumsum(counts := np.bincount(tracks.id)) - 1
    way = np.hypot(*centres(tracks.box[last] - tracks.box[last - counts + 1]).T) / np.sqrt(size[:, last].prod(axis=0))
    overall = np.log([(strays.sum() + 1) / (found.sum() + 10), len(tracks) / len(ids) - 0.997]) / 2 + 1.5
    by_track = np.array([np.bincount(ids, doubt) / lengths, np.log1p(np.minimum(way, 5))], np.float32)
    return [doubt[before], *by_track.take(tracks.id, 1), *overall]


def _whole_tracks(ids: Ints) -> list[slice]:
    """Stretches of rows that are small enough for the processor's cache."""
    return [slice(*ends) for ends in pairwise([*np.unique(np.searchsorted(ids, ids[::_BATCH])), len(ids)])]


def _weights(filled: Bools) -> Floats:
    return np.where(filled, 1e-3, 1.0)


def _straight(values: Floats, filled: Bools) -> Floats:
    """A copy of the (N,) or (2, N) values, with those of the filled rows on the straight line across their gap."""
    values, new = values.copy(), np.flatnonzero(filled)
    sides = np.column_stack([new - 1, new + 1]).ravel()
    sides = sides[~filled[sides]]
    for column in values.reshape(-1, len(filled)) if len(new) else ():
        column[new] = np.interp(new, sides, column[sides])
    return values


def _camera_shift(camera: CameraMotion, frame: Ints, centre: Floats) -> Floats:
    """(2, N) the running sum of how the camera moved each row's (2, N) place until the next row's frame."""
    motion = np.cumsum(np.concatenate([np.zeros((1, 2, 3)), camera.affines - np.eye(2, 3)]), axis=0)
    step = np.diff(motion[np.searchsorted(camera.frames, frame, "right")], axis=0).T
    moved = step[0] * centre[0, :-1] + step[1] * centre[1, :-1] + step[2]
    return np.cumsum(np.column_stack([[0, 0], moved]), axis=1)


def _smoothed(
    tracks: Tracks, filled: Bools, size: Floats, stats: RowStats, camera: CameraMotion, time: Floats
) -> tuple[Tracks, Float32s]:
    """The tracks with their filled boxes following the camera, and each smoother's corrections. `time` is in frames."""
    centre = np.array([tracks.box[:, axis] + tracks.box[:, axis + 2] for axis in (0, 1)]) / 2
    common = np.array([np.interp(tracks.frame, stats.frames, axis) for axis in stats.common_shift.T])
    steady, line = centre, _straight(common, filled)
    detour = common - line  # of the filled rows, if they went with the other objects
    if len(camera.frames):
        shaken = np.zeros(centre.shape)
        for _ in range(2):  # how far a turn or zoom moves a filled row depends on where the row is
            shift = _camera_shift(camera, tracks.frame, centre + shaken)
            shaken = shift - _straight(shift, filled)
        tracks = with_boxes(tracks, tracks.box + np.tile(shaken.T, 2))
        steady, detour = centre + shaken - shift, detour - shaken

    corrections = np.empty((4, SMOOTHERS, len(tracks)), np.float32)
    for rows in _whole_tracks(tracks.id):
        ids, weight, change = tracks.id[rows], _weights(filled[rows]), corrections[..., rows]
        values = np.column_stack([*steady[:, rows], *np.log(size[:, rows])])
        for band, constant in enumerate(BANDS):
            change[:, band] = spline_changes(ids, time[rows], values, weight, (constant**4,) * 4)
        values[:, 0], values[:, 1] = centre[:, rows] - line[:, rows]
        change[:, -1] = spline_changes(ids, time[rows], values, weight, _LAST_STIFFNESS)
        change[:2, -1] += detour[:, rows]
    shifts, growths = corrections[:2], corrections[2:]
    shifts /= size[:, None].astype(np.float32)
    np.exp(growths.clip(-1, 1, out=growths), out=growths)
    growths -= 1
    return tracks, corrections


@lean_kernel
def _log_scale(lengths: Float32s, floors: Float32s) -> None:
    """Turn (C, N) small lengths, in sizes, into inputs of about unit size, in place. Each row gets its floor added."""
    for column in range(len(lengths)):
        values, floor = lengths[column], floors[column]
        for k in range(len(values)):
            values[k] = log(values[k] + floor) * np.float32(1 / 1.5) + np.float32(2.7)


@lean_kernel
def _tanh_into(values: Float32s, out: Float32s) -> None:
    tanh_into(values, out)


def _write_roughness(ids: Ints, corrections: Float32s, weight: Floats, out: Float32s) -> None:
    """Features: the differences between successive smoothers' corrections, at this row, near it and further away."""
    bands = out[:16].reshape(4, 4, -1)
    bands[:, 0] = corrections[:, 0]
    np.subtract(corrections[:, 1:-1], corrections[:, :-2], out=bands[:, 1:])
    np.abs(bands, out=bands).clip(0, 2, out=bands)
    running_means(ids, out[:16], weight, 6, 150, out=out[16:])
    _log_scale(out, _ROUGHNESS_FLOORS)


def _write_leaning(ids: Ints, corrections: Float32s, weight: Floats, out: Float32s) -> None:
    """Features: the length of the last smoother's corrections, and the smoothers' signed ones to the size and y."""
    running_means(ids, np.abs(corrections[:, -1]).clip(0, 2, out=out[:4]), weight, 30, out=out[4:8])
    _log_scale(out[:8], _LEANING_FLOORS)
    _tanh_into(8 * corrections[[1, 2, 2, 2, 3, 3, 3], [1, 1, 3, 4, 1, 3, 4]].ravel(), out[8:].ravel())


def _write_support(ids: Ints, scores: Float32s, weight: Floats, rate: float, out: Float32s) -> None:
    """Features: how often and how confidently the track is detected, at this row, around it, and as a whole."""
    reaches, count = (2, int(max(rate / 2, 5)), int(10 * rate)), np.bincount(ids)
    out[:3] = scores
    running_means(ids, out[:3], weight, *reaches, out=out[3:12])
    running_means(ids, weight[None].astype(np.float32), np.ones(len(ids)), *reaches, out=out[12:15])
    first = np.cumsum(count) - count
    past = np.arange(len(ids)) - first[ids]
    out[15] = np.maximum.reduceat(scores[0], first)[ids]
    out[16], out[17] = np.minimum(past, count[ids] - 1 - past), np.add.reduceat(weight, first)[ids]
    out[16:] = np.log(1 + np.clip(out[16:], 0, 300)) / 3


def _surroundings(tracks: Tracks, box: Floats, filled: Bools, rank: Float32s) -> list[Floats | Float32s]:
    """Features: how other boxes overlap this one, above all stronger ones, and how near the edge it is."""
    strength = np.bincount(tracks.id, rank + ~filled).astype(np.float64)[tracks.id]
    worst = np.zeros((4, len(box)), np.float32)
    for rows, others, _ in overlaps(box, tracks.frame, box, tracks.frame):
        _note_worst(rows, others, box, rank, strength, worst)
    room = reduce(np.minimum, (np.abs(side - edge) for side, edge in zip(box.T, bounds(box)))) / np.sqrt(areas(box))
    return [*worst, *running_means(tracks.id, worst[1:3], np.ones(len(box)), 30), np.minimum(room, 1)]


@lean_kernel
def _note_worst(rows: Ints, others: Ints, box: Floats, rank: Float32s, strength: Floats, worst: Float32s) -> None:
    """Each box's top IoU with a better box and with a stronger track; its share in that track and in a nearer box."""
    for pair in range(len(rows)):
        row, other = rows[pair], others[pair]
        if row == other:
            continue
        mine, theirs, stronger = box_at(box, row), box_at(box, other), strength[other] > strength[row]
        overlap, inside = iou(mine, theirs), intersection(mine, theirs) / area(mine)
        values = (
            overlap * (rank[other] > rank[row]),
            overlap * stronger,
            inside * stronger,
            inside * (theirs[3] > mine[3]),
        )
        for feature in range(4):
            worst[feature, row] = max(worst[feature, row], values[feature])
