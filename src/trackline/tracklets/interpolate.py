"""Rows for the frames in which a track's object was not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import centres
from trackline.indexing import distinct, expand
from trackline.tables import Source, Tracks
from trackline.types import Bools, Floats, Ints


def fill_gaps(tracks: Tracks, wanted: Bools) -> Tracks:
    """Add a row, on the straight line, for each frame between row k and row k + 1 wherever ``wanted[k]`` is set.

    `tracks` is sorted by id and then frame, and stays so. A filled row has the class of the row before it and the lower
    score of the two. Keypoints and oriented boxes are interpolated, and a mask is left empty. Any other extra column
    has the two rows' value if they agree on it, and else none.
    """
    repeats = np.ones(len(tracks), np.int64)
    repeats[:-1] = np.where(wanted & (np.diff(tracks.id) == 0), np.diff(tracks.frame), 1)
    before, steps = expand(repeats)
    new = np.flatnonzero(steps)
    full, before, after = tracks.take(before), before[new], before[new] + 1

    full.frame[new] += steps[new]
    full.time[new] = _times(tracks, full.frame[new])
    span = tracks.time[after] - tracks.time[before]
    share = np.divide(full.time[new] - tracks.time[before], span, steps[new] / repeats[before], where=span > 0)
    full.box[new] += share[:, None] * (tracks.box[after] - tracks.box[before])
    full.score[new] = np.minimum(tracks.score[before], tracks.score[after])
    full.row[new], full.source[new] = -1, Source.FILLED
    extra = {}
    for name, column in full.extra.items():
        first, second = tracks.extra[name][before], tracks.extra[name][after]
        if column is full.keypoints and column.dtype.kind == "f":
            column[new] = _keypoints_between(first, second, share)
        elif column is full.obb and column.dtype.kind == "f":
            column[new] = _obb_between(first, second, share)
        elif column is full.masks:
            column[new] = ""
        elif name != "mask_size":
            column = blanked(column, new[np.any(first != second, axis=tuple(range(1, column.ndim)))])
        extra[name] = column
    return replace(full, extra=extra)


def with_boxes(tracks: Tracks, box: Floats) -> Tracks:
    """`tracks` with new (N, 4) boxes. In rows that were not detected, keypoints and oriented boxes move too."""
    extra = dict(tracks.extra)
    for name, column in (("keypoints", tracks.keypoints), ("obb", tracks.obb)):
        if column is not None and column.dtype.kind == "f":
            shift = centres(box - tracks.box) * (tracks.source != Source.DETECTED)[:, None]
            extra[name] = column.copy()
            extra[name][..., :2] += shift if column.ndim == 2 else shift[:, None]
    return replace(tracks, box=box, extra=extra)


def _keypoints_between(first: Floats, second: Floats, share: Floats) -> Floats:
    """(M, K, 3) points on the straight line, with the lower confidence. One missing on either side stays missing."""
    points = first + share[:, None, None] * (second - first)
    points[..., 2] = np.minimum(first[..., 2], second[..., 2])
    return points


def _obb_between(first: Floats, second: Floats, share: Floats) -> Floats:
    """(M, 5) oriented boxes that turn the short way. A box is the same with its sides swapped and a quarter turn."""
    changes = np.array([second, second[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]]) - first
    changes[..., 4] = (changes[..., 4] + np.pi / 2) % np.pi - np.pi / 2
    effort = np.abs(changes[..., 2:4]).sum(axis=2) + np.abs(changes[..., 4]) * first[:, 2:4].min(axis=1) / 2
    return np.asarray(first + share[:, None] * np.where((effort[1] < effort[0])[:, None], changes[1], changes[0]))


def _times(tracks: Tracks, frames: Ints) -> Floats:
    if tracks.footage.times is not None or not len(frames):
        return tracks.footage.time_of(frames)
    known, place = distinct(tracks.frame)
    times = np.empty(len(known))
    times[place[::-1]] = tracks.time[::-1]
    return np.interp(frames, known, times)


def blanked(column: NDArray[Any], rows: Ints | slice) -> NDArray[Any]:
    """The column with these rows set to NaN, NaT or None, as its type allows. The given array may be written to."""
    if len(column[rows]):
        column = column if column.dtype.kind in "fmM" else column.astype(object)
        column[rows] = None
    return column
