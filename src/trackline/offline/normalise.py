"""Row statistics that depend on neither the pixel scale, the frame rate nor the scale of the detector's scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trackline.boxes import areas, padded
from trackline.core.compiler.jit import lean_kernel
from trackline.core.geometry import area, box_at, intersection, iou
from trackline.indexing import quantile
from trackline.offline.prepare import Prepared
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.tracklets import sort_order
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools, Floats, Ints

_RATES = 5.0, 60.0
"""Frames a second."""
_STRIDES_PER_SIZE, _SPACING_SHARE = 2.5, 0.1
"""Boxes are padded to this many of their usual steps, and points to at least this share of their spacing."""
_USUAL_LIFE = 5.0
"""Seconds. Few scenes have objects that stay in view for less."""
_NEAR_IOU = 0.25
_SAMPLE = 2000
"""Medians are taken over about so many rows."""


class StepStats(NamedTuple):
    """How the boxes overlap across the step from each row to the next one of its track, as IoU."""

    own: Floats
    """The two rows with each other."""
    rival: Floats
    """The most that either overlaps a box of another track on the other side of the step."""
    loose: Floats
    """The same, but only where either track ends, begins or misses a frame there."""
    neighbours: Floats
    """How many boxes lie on the first row's, with its own."""


@dataclass(frozen=True, eq=False)
class RowStats:
    """Measurements of each row of a table that is sorted by id and then frame."""

    frame: Ints
    moment: Ints
    """The place of the row's frame among the frames that have rows, from 0."""
    frames: Ints
    """Those frames."""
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
    unused_rank: Floats
    """The same for the detections that are in no track, less those that score under every row."""
    crowding: Floats
    """The largest IoU with another reported box."""
    cover: Floats
    """The largest share of the box that one in front of it hides. Lower in the picture counts as in front."""
    steps: StepStats
    common_shift: Floats
    """(moments, 2) pixels by which the objects have moved together since the first frame, as under a moving camera."""


def normalise(prepared: Prepared) -> RowStats:
    """Measure a table that has rows."""
    tracks, reported, belief, unused = prepared
    by_frame, moment = sort_order(tracks.frame), np.empty(len(tracks), np.int64)
    opens = np.diff(tracks.frame[by_frame], prepend=tracks.frame.min() - 1) != 0
    moment[by_frame] = np.cumsum(opens) - 1
    frames = tracks.frame[by_frame[opens]]
    same, times = np.append(np.diff(tracks.id) == 0, False), tracks.time[by_frame[opens]]
    if tracks.footage.fps is None and np.array_equal(times, (frames - 1) / DEFAULT_FPS):
        times = frames / _likely_fps(np.diff(np.flatnonzero(~same), prepend=-1), len(frames))
    rate, times = _clock(frames, times)
    unbroken = same & np.append(np.diff(tracks.frame) == 1, False)
    steps = np.flatnonzero(unbroken)
    strides = np.array([np.diff(tracks.box[:, axis] + tracks.box[:, axis + 2])[steps] / 2 for axis in (0, 1)])
    padding = _padding(tracks, strides, len(times))
    box = padded(tracks.box, padding) if padding else tracks.box
    levels, index = np.unique(tracks.score, return_inverse=True)
    counts = np.bincount(index, reported + 1e-9)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    (crowding, cover), across = np.zeros((2, len(box))), StepStats(*np.zeros((4, len(box))))
    for rows, others, _ in overlaps(box, tracks.frame, box, tracks.frame):
        _note_neighbours(rows, others, box, same, unbroken, reported, crowding, cover, across)
    return RowStats(
        frame=tracks.frame,
        moment=moment,
        frames=frames,
        by_frame=by_frame,
        rate=rate,
        time=times[moment],
        padding=padding,
        box=box,
        reported=reported,
        belief=np.ones(len(box)) if belief is None else belief,
        has_belief=belief is not None,
        rank=ranks[index],
        unused_rank=np.interp(np.sort(unused[unused >= levels[0]]), levels, ranks),
        crowding=crowding,
        cover=cover,
        steps=across,
        common_shift=_common_shift(strides, moment[steps + 1], areas(box)[steps], len(times)),
    )


@lean_kernel
def _note_neighbours(
    rows: Ints,
    others: Ints,
    box: Floats,
    same: Bools,
    unbroken: Bools,
    reported: Bools,
    crowding: Floats,
    cover: Floats,
    steps: StepStats,
) -> None:
    """Take in pairs of boxes that overlap in one frame, and each box with itself.

    `same` says that a row's track has a next row, and `unbroken` that it is in the very next frame.
    """
    for pair in range(len(rows)):
        row, other = rows[pair], others[pair]
        mine, theirs = box_at(box, row), box_at(box, other)
        overlap = iou(mine, theirs)
        steps.neighbours[row] += overlap > _NEAR_IOU
        if row == other:
            steps.own[row] = iou(mine, box_at(box, row + same[row]))
            continue
        crowding[row] = max(crowding[row], overlap * reported[other])
        hidden = intersection(mine, theirs) / area(mine)
        cover[row] = max(cover[row], hidden * (reported[other] & (theirs[3] > mine[3])))
        for back in range(2):
            if same[row - back]:
                overlap, step = iou(theirs, box_at(box, row + 1 - 2 * back)), row - back
                steps.rival[step] = max(steps.rival[step], overlap)
                steps.loose[step] = max(steps.loose[step], overlap * (not (unbroken[step] & unbroken[other - back])))


def _likely_fps(lengths: Ints, frames: int) -> float:
    """For a table with no clock: the default rate, or less if tracks of these lengths would be implausibly brief."""
    life = float(np.average(lengths, weights=lengths))
    return DEFAULT_FPS if life > frames / 2 else min(max(life / _USUAL_LIFE, _RATES[0]), DEFAULT_FPS)


def _clock(frames: Ints, times: Floats) -> tuple[float, Floats]:
    counted, seconds = np.diff(frames), np.diff(times)
    period = quantile(seconds / counted, 0.5) if len(counted) else 0.0
    period = period if period > 0 else 1 / DEFAULT_FPS
    rate = min(max(1 / period, _RATES[0]), _RATES[1])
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
            weight = prior / (1 + square / (2 * quantile(square[:: 1 + len(square) // _SAMPLE], 0.5) + 1e-9 * area))
    return np.cumsum(mean.T, axis=0)


def _padding(tracks: Tracks, steps: Floats, moments: int) -> float:
    strides = np.hypot(*steps[:, :: 1 + steps.shape[1] // _SAMPLE])
    sides = np.minimum(tracks.box[:, 2] - tracks.box[:, 0], tracks.box[:, 3] - tracks.box[:, 1])
    size = quantile(sides[:: 1 + len(sides) // _SAMPLE], 0.5)
    wanted = _STRIDES_PER_SIZE * quantile(strides, 0.75) if len(strides) else 0.0
    if size == 0:
        together = len(tracks) / moments
        spacing = float(np.hypot(*tracks.centre.std(axis=0))) / np.sqrt(together)
        return max(wanted, _SPACING_SHARE * spacing) or 1.0
    return max(wanted - size, 1e-3 * size - float(sides.min()), 0.0)
