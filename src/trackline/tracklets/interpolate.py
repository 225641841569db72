"""Rows for the frames in which a track's object was not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.indexing import expand
from trackline.tables import Source, Tracks
from trackline.types import Bools, Floats, Ints


def fill_gaps(tracks: Tracks, wanted: Bools) -> Tracks:
    """Add a row, on the straight line, for each frame between row k and row k + 1 wherever ``wanted[k]`` is set.

    `tracks` is sorted by id and then frame, and stays so. A filled row has the class of the row before it, the lower
    score of the two, and their value in each extra column on which they agree.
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
    extra = {name: blanked(full.extra[name], new[old[before] != old[after]]) for name, old in tracks.extra.items()}
    return replace(full, extra=extra)


def _times(tracks: Tracks, frames: Ints) -> Floats:
    if tracks.footage.times is not None or not len(frames):
        return tracks.footage.time_of(frames)
    known, first = np.unique(tracks.frame, return_index=True)
    return np.interp(frames, known, tracks.time[first])


def blanked(column: NDArray[Any], rows: Ints | slice) -> NDArray[Any]:
    """A column with no value in these rows: NaN or NaT where its type has one, and else None. It may be changed."""
    if len(column[rows]):
        column = column if column.dtype.kind in "fmM" else column.astype(object)
        column[rows] = None
    return column
