"""From a tracker's result to the sound, sorted table that the offline pass works on."""

import logging

import numpy as np

from trackline.errors import InputError
from trackline.offline.restore import restore
from trackline.tables import Tracks
from trackline.types import Bools, Ints

_log = logging.getLogger(__name__)


def gather(tracks: Tracks, origin: str) -> tuple[Tracks, Bools]:
    """The rows and those that their evidence adds, sorted by id and then frame; and which the tracker had reported.

    Rows that are no box are left out.
    """
    table = tracks if tracks.evidence is None else restore(tracks, tracks.evidence)
    order = np.lexsort((table.frame, table.id))
    repeated = np.append(False, (np.diff(table.id[order]) == 0) & (np.diff(table.frame[order]) == 0))[: len(order)]
    if len(twice := order[repeated & (order < len(tracks))]):
        raise InputError(
            f"{origin} has id {table.id[twice[0]]} twice in frame {table.frame[twice[0]]}: give each object its own id"
        )
    sound = _are_boxes(table)
    if not sound.all():
        _log.warning("%s has %d rows that are no box, which are left out", origin, (~sound).sum())
    order = order[~repeated & sound[order]]
    return table.take(order), order < len(tracks)


def majority_classes(tracks: Tracks) -> Ints:
    """For each row of a gathered table, the class that its track has most often."""
    classes, kind = np.unique(tracks.class_id, return_inverse=True)
    track = np.cumsum(np.diff(tracks.id, prepend=tracks.id[:1]) != 0)
    keys, counts = np.unique(track * len(classes) + kind, return_counts=True)
    keys = keys[np.lexsort((counts, keys // len(classes)))]
    winners = keys[np.diff(keys // len(classes), append=-1) != 0] % len(classes)
    majority: Ints = classes[winners][track]
    return majority


def _are_boxes(table: Tracks) -> Bools:
    width, height = (table.box[:, 2:] - table.box[:, :2]).T
    sound: Bools = np.isfinite(width + height + table.score) & (width >= 0) & (height >= 0)
    return sound
