"""Poses that join parts of two bodies. A track can cross to the other body on one."""

import logging

import numpy as np

from trackline.boxes import extents
from trackline.tables import Tracks
from trackline.types import Bools, Ints

_STRETCHED, _SUDDEN = 2.5, 1.5  # times a usual pose's length, and the last one's

_log = logging.getLogger(__name__)


def check_poses(table: Tracks) -> tuple[Bools, Ints]:
    """Find the poses that are suddenly far longer than their track's usual one, and warn of them.

    `table` is sorted by id and then frame. Returns which rows are such poses, and ids that begin anew after each of
    them and wherever a track leaps.
    """
    length, track = np.linalg.norm(extents(table.box), axis=1), np.unique(table.id, return_inverse=True)[1]
    first, rows = np.unique(track, return_index=True, return_counts=True)[1:]
    usual = length[np.lexsort((length, track))][first + rows // 2][track]
    born, long = np.diff(track, prepend=-1) > 0, length > _STRETCHED * usual
    run = np.cumsum(born | (long != np.roll(long, 1)))
    sudden = long & ~born & (length > _SUDDEN * np.roll(length, 1)) & ~np.roll(long, 1)
    mixed = np.bincount(run, sudden)[run] > 0
    if len(frames := table.frame[mixed]):
        _log.warning(
            "%d poses in frames %d to %d seem to join parts of two bodies. The ids may change places there: "
            "check them with trackline review, or correct the poses.",
            *(len(frames), frames.min(), frames.max()),
        )
    leaps = np.hypot(*np.diff(table.centre, axis=0, prepend=0.0).T) > _STRETCHED * np.maximum(usual, length)
    return mixed, np.cumsum(born | leaps | np.roll(mixed, 1))
