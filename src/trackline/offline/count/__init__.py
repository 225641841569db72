"""A known number of objects: exactly that many identities, chosen over the whole sequence."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.checks import Animals, checked
from trackline.errors import InputError
from trackline.offline.count.flow import find_paths
from trackline.offline.count.tracklets import split_tracks
from trackline.tables import Source, Tracks
from trackline.tracklets.interpolate import fill_gaps
from trackline.types import Floats

MAX_ROWS = 100_000_000

_log = logging.getLogger(__name__)


@checked
def solve_count(
    tracks: Tracks, count: Animals, max_speed: float | None = None, *, start: int | None = None, arenas: Any = ()
) -> Tracks:
    """Tracks with ids 1 to `count`, each with a row in every frame.

    Debris and reflections are dropped, broken tracks joined, and animals that part after touching are told apart by
    size and shade. Where an animal was not seen its row is `Source.FILLED`: on the straight line across the gap, or
    at its first or last place. No identity leaves its ``arena``, if there is such a column. If there are fewer things
    to follow than `count`, a warning says so and there are fewer ids.

    Parameters
    ----------
    max_speed
        Pixels per second that no animal exceeds.
    start
        The first frame that was looked at; by default the first with a row. The last is the footage's.
    """
    table, belief = _candidates(tracks)
    if len(table):
        first, last = start or int(table.frame.min()), max(tracks.footage.length or 0, int(table.frame.max()))
        if count * (last - first + 1) > MAX_ROWS:
            raise InputError(
                f"{count} animals in each of frames {first} to {last} make over {MAX_ROWS:,} rows: "
                "check the frame numbers, or track a stretch at a time with --start and --end"
            )
        segments = split_tracks(table, belief, max_speed or math.inf)
        ids = np.repeat(
            find_paths(table, segments, count, max_speed or math.inf) + 1, segments.last - segments.first + 1
        )
        order = np.lexsort((table.frame, ids))
        table = _complete(replace(table, id=ids).take(order[ids[order] > 0]), first, last)
    _warn_of_absences(table, count)
    if len(tracks) and (usual := int(np.median(np.unique(tracks.frame, return_counts=True)[1]))) > count:
        _log.warning(
            "The count is %d, but %d things are followed in a usual frame. The rest are left out.", count, usual
        )
    return table.take(np.lexsort((table.id, table.frame)))


def _candidates(tracks: Tracks) -> tuple[Tracks, Floats]:
    """Every row that the tracker followed, reported or not, by track and then frame; and the belief in each."""
    if (evidence := tracks.evidence) is None:
        table = replace(tracks.take(tracks.source != Source.FILLED), evidence=None)
        belief = np.clip(table.score / max(table.score.max(initial=0.0), 1e-9), 0.05, 1.0)
    else:
        source = np.full(len(evidence.chain), Source.DETECTED, np.int8)
        source[tracks.row[tracks.row >= 0]] = tracks.source[tracks.row >= 0]
        table = Tracks(**vars(evidence.detections), id=evidence.chain, row=np.arange(len(source)), source=source)
        table, belief = table.take(evidence.chain > 0), evidence.belief[evidence.chain > 0]
    order = np.lexsort((table.frame, table.id))
    return table.take(order), belief[order]


def _complete(table: Tracks, first: int, last: int) -> Tracks:
    """Give each id a row in every frame from `first` to `last`. The table is sorted by id and then frame."""
    opens = np.diff(table.id, prepend=-1) != 0
    before, after = opens & (table.frame > first), np.roll(opens, -1) & (table.frame < last)
    repeats = 1 + before.astype(np.int64) + after
    ends, full = np.cumsum(repeats), table.take(np.repeat(np.arange(len(table)), repeats))
    for rows, frame in (((ends - repeats)[before], first), (ends[after] - 1, last)):
        full.time[rows] += full.footage.time_of(np.array([frame])) - full.footage.time_of(full.frame[rows])
        full.frame[rows], full.row[rows], full.source[rows] = frame, -1, Source.FILLED
    return fill_gaps(full, np.ones(len(full) - 1, np.bool_)) if len(full) else full


def _warn_of_absences(table: Tracks, count: int) -> None:
    seen = np.bincount(table.id, table.source != Source.FILLED, count + 1) / np.bincount(
        table.id, None, count + 1
    ).clip(1)
    if scarce := np.count_nonzero(seen[1:] < 0.5):
        _log.warning(
            "The count is %d, but %d of those animals were seen in under half of the frames, and %d never. Check the "
            "count, and look at --preview; an animal that never moves needs a picture of the empty arena "
            "(--background).",
            *(count, scarce, np.count_nonzero(seen[1:] == 0)),
        )
