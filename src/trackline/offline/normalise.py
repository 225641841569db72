"""Row statistics that depend on neither the pixel scale, the frame rate nor the scale of the detector's scores."""

from dataclasses import dataclass

import numpy as np

from trackline.boxes import areas, padded, share_inside
from trackline.offline.prepare import Prepared
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools, Floats, Ints

_RATES = 5.0, 60.0
"""Frames a second."""
_STRIDES_PER_SIZE, _SPACING_SHARE = 2.5, 0.1
"""Boxes are padded to this many of their usual steps, and points to at least this share of their spacing."""


@dataclass(frozen=True, eq=False)
class RowStats:
    """Measurements of each row of a table that is sorted by id and then frame."""

    frame: Ints
    moment: Ints
    """The place of the row's frame among the frames that have rows, from 0."""
    by_frame: Ints
    """The rows in frame order."""
    rate: float
    """Frames per unit of `time`: the frame rate, held to the usual range of video."""
    time: Floats
    """Seconds; but a time lapse or a high-speed recording is taken as if it were played at `rate`."""
    padding: float
    """Added to each width and height, so that points and small fast boxes overlap themselves from frame to frame."""
    box: Floats
    """Padded."""
    reported: Bools
    """Whether the tracker reported the row, or only followed it."""
    belief: Floats
    """The tracker's probability that the row is real; 1 unless `has_belief`."""
    has_belief: bool
    rank: Floats
    """The share of the reported scores that are lower."""
    crowding: Floats
    """The largest IoU with another reported box."""
    cover: Floats
    """The largest share of the box that one in front of it hides. Lower in the picture counts as in front."""
    common_shift: Floats
    """(moments, 2) pixels by which the objects have moved together since the first frame, as under a moving camera."""


def normalise(prepared: Prepared) -> RowStats:
    """Measure a table that has rows."""
    tracks, reported, belief = prepared
    by_frame, moment = np.argsort(tracks.frame, kind="stable"), np.empty(len(tracks), np.int64)
    opens = np.diff(tracks.frame[by_frame], prepend=tracks.frame.min() - 1) != 0
    moment[by_frame] = np.cumsum(opens) - 1
    rate, times = _clock(tracks.frame[by_frame[opens]], tracks.time[by_frame[opens]])
    centre, steps = tracks.centre, np.flatnonzero(steps_of(tracks))
    strides = (centre.take(steps + 1, 0) - centre.take(steps, 0)).T.copy()
    padding = _padding(tracks, strides, len(times))
    box = padded(tracks.box, padding)
    _, index = np.unique(tracks.score, return_inverse=True)
    counts = np.bincount(index, reported + 1e-9)
    rank = (np.cumsum(counts) - counts / 2)[index] / counts.sum()
    area = areas(box)
    crowding, cover = np.zeros(len(box)), np.zeros(len(box))
    for row, other, iou in overlaps(box, tracks.frame, box, tracks.frame):
        np.maximum.at(crowding, row, iou * ((row != other) & reported[other]))
        hidden = share_inside(iou, area[row], area[other])
        np.maximum.at(cover, row, hidden * ((box[other, 3] > box[row, 3]) & reported[other]))
    return RowStats(
        frame=tracks.frame,
        moment=moment,
        by_frame=by_frame,
        rate=rate,
        time=times[moment],
        padding=padding,
        box=box,
        reported=reported,
        belief=np.ones(len(box)) if belief is None else belief,
        has_belief=belief is not None,
        rank=rank,
        crowding=crowding,
        cover=cover,
        common_shift=_common_shift(strides, moment[steps + 1], area[steps], len(times)),
    )


def steps_of(tracks: Tracks) -> Bools:
    """Whether each row but the last is followed by the same id in the very next frame."""
    steps: Bools = (np.diff(tracks.id) == 0) & (np.diff(tracks.frame) == 1)
    return steps


def _clock(frames: Ints, times: Floats) -> tuple[float, Floats]:
    counted, seconds = np.diff(frames), np.diff(times)
    period = float(np.median(seconds / counted)) if len(counted) else 0.0
    period = period if period > 0 else 1 / DEFAULT_FPS
    rate = float(np.clip(1 / period, *_RATES))
    intervals = np.maximum(seconds / period, 0.25 * counted)  # repeated timestamps must not stop the clock
    return rate, np.append(0, np.cumsum(intervals)) / rate


def _common_shift(strides: Floats, moment: Ints, area: Floats, moments: int) -> Floats:
    """The running sum of a robust mean of each frame's (2, S) steps. Small boxes, which are far away, weigh more."""
    weight = prior = 1 / np.sqrt(area)
    for last in (False, True):
        total = np.bincount(moment, weight, moments) + (0.5 * weight.mean() if len(weight) else 1)
        mean = np.array([np.bincount(moment, weight * axis, moments) / total for axis in strides])
        if not last and len(weight):
            square = ((strides - mean.take(moment, 1)) ** 2).sum(axis=0)
            weight = prior / (1 + square / (2 * np.median(square[:: 1 + len(square) // 2000]) + 1e-9 * area))
    return np.cumsum(mean.T, axis=0)


def _padding(tracks: Tracks, steps: Floats, moments: int) -> float:
    strides = np.sqrt((steps**2).sum(axis=0))
    sides = np.minimum(*(tracks.box[:, 2:] - tracks.box[:, :2]).T)
    size = float(np.median(sides))
    wanted = _STRIDES_PER_SIZE * float(np.quantile(strides, 0.75)) if len(strides) else 0.0
    if size == 0:
        together = len(tracks) / moments
        spacing = float(np.hypot(*tracks.centre.std(axis=0))) / np.sqrt(together)
        return max(wanted, _SPACING_SHARE * spacing) or 1.0
    return max(wanted - size, 1e-3 * size - float(sides.min()), 0.0)
