"""Row statistics that depend on neither the pixel scale, the frame rate nor the scale of the detector's scores."""

from dataclasses import dataclass

import numpy as np

from trackline.boxes import areas, padded, share_inside
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools, Floats, Ints

_RATES = 5.0, 60.0
_STRIDES_PER_SIZE, _SPACING_SHARE = 2.5, 0.1


@dataclass(frozen=True, eq=False)
class RowStats:
    """Measurements of each row of a table that is sorted by id and then frame."""

    frame: Ints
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
    rank: Floats
    """The share of the reported scores that are lower."""
    crowding: Floats
    """The largest IoU with another reported box."""
    cover: Floats
    """The largest share of the box that one in front of it hides. Lower in the picture counts as in front."""


def normalise(tracks: Tracks, reported: Bools) -> RowStats:
    """Measure a table that has rows, and is sorted by id and then frame."""
    rate, time = _clock(tracks)
    padding = _padding(tracks)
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
    return RowStats(tracks.frame, rate, time, padding, box, reported, rank, crowding, cover)


def steps_of(tracks: Tracks) -> Bools:
    """Whether each row but the last is followed by the same id in the very next frame."""
    steps: Bools = (np.diff(tracks.id) == 0) & (np.diff(tracks.frame) == 1)
    return steps


def _clock(tracks: Tracks) -> tuple[float, Floats]:
    frames, first, index = np.unique(tracks.frame, return_index=True, return_inverse=True)
    counted, seconds = np.diff(frames), np.diff(tracks.time[first])
    period = float(np.median(seconds / counted)) if len(counted) else 0.0
    period = period if period > 0 else 1 / DEFAULT_FPS
    rate = float(np.clip(1 / period, *_RATES))
    intervals = np.maximum(seconds / period, 0.25 * counted)  # repeated timestamps must not stop the clock
    return rate, np.append(0, np.cumsum(intervals))[index] / rate


def _padding(tracks: Tracks) -> float:
    centre = tracks.centre
    strides = np.hypot(*np.diff(centre, axis=0)[steps_of(tracks)].T)
    sides = np.minimum(*(tracks.box[:, 2:] - tracks.box[:, :2]).T)
    size = float(np.median(sides))
    wanted = _STRIDES_PER_SIZE * float(np.quantile(strides, 0.75)) if len(strides) else 0.0
    if size == 0:
        together = len(tracks) / len(np.unique(tracks.frame))
        spacing = float(np.hypot(*centre.std(axis=0))) / np.sqrt(together)
        return max(wanted, _SPACING_SHARE * spacing) or 1.0
    return max(wanted - size, 1e-3 * size - float(sides.min()), 0.0)
