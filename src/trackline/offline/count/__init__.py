"""A known number of objects: exactly that many identities, chosen over the whole sequence."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.arenas import arena_counts, listing, warn_of_empty_arenas
from trackline.checks import ObjectCount, checked
from trackline.errors import InputError
from trackline.offline.count.flow import candidate_rows, doubtful_links, find_paths, split_tracks
from trackline.offline.count.reidentify import corrected_ids, warn_of_doubtful_ids
from trackline.regions import Region
from trackline.tables import Source, Tracks
from trackline.tracklets.interpolate import fill_gaps
from trackline.tracklets.mixed_poses import check_poses
from trackline.types import Floats, Ints

MAX_ROWS = 100_000_000

_log = logging.getLogger(__name__)


@checked
def solve_count(
    tracks: Tracks,
    count: ObjectCount,
    max_speed: float | None = None,
    *,
    start: int | None = None,
    arenas: Sequence[Region] = (),
) -> Tracks:
    """Tracks with ids 1 to `count`, each with a row in every frame.

    Debris, reflections and mixed-up poses are dropped, and broken tracks are joined. If the tracks' evidence has
    embeddings, objects are told apart by them after every encounter, and the columns ``id_confidence`` and
    ``id_alternative`` are added.
    Where an object was not seen its row is `Source.FILLED`: on the straight line across the gap, or at its first or
    last place. If there are fewer objects to follow than `count`, a warning says so and some ids are left out.

    Parameters
    ----------
    max_speed
        Pixels per second that no object exceeds.
    start
        The first frame that was looked at; by default the first with a row. The last is the footage's.
    arenas
        The regions that the ``arena`` column names, perhaps with a count each. Ids follow their order.
    """
    (table, belief), limit = candidate_rows(tracks), max_speed or math.inf
    if len(table):
        first, last = start or int(table.frame.min()), max(tracks.footage.length or 0, int(table.frame.max()))
        if count * (last - first + 1) > MAX_ROWS:
            raise InputError(
                f"{count} objects in each of frames {first} to {last} make over {MAX_ROWS:,} rows: "
                "check the frame numbers, or track a stretch at a time with --start and --end"
            )
        if table.keypoints is not None:
            mixed, pieces = check_poses(table)
            table, belief = replace(table, id=pieces).take(~mixed), belief[~mixed]
        ids, doubts = _choose(table, belief, count, limit, arenas)
        table = _complete(replace(table, id=ids), first, last)
        if len(table) and tracks.evidence is not None and tracks.evidence.embeddings is not None:
            table = _reidentified(table, tracks.evidence.embeddings, first, last, limit)
        else:
            _warn_of_doubts(doubts)
    _warn_of_absences(table, count, arenas)
    if len(tracks) and (usual := int(np.median(np.unique(tracks.frame, return_counts=True)[1]))) > count:
        _log.warning(
            "The count is %d, but %d things are followed in a usual frame. The rest are left out.", count, usual
        )
    return table.sorted_by("frame", "id")


def _choose(table: Tracks, belief: Floats, count: int, max_speed: float, arenas: Sequence[Region]) -> tuple[Ints, Ints]:
    """Each row's id from the min-cost flow, or 0; and the `doubtful_links` between ids.

    An arena with a count has its own flow and its own ids.
    """
    names, counts = table.extra.get("arena", np.zeros(len(table))), arena_counts(arenas)
    groups = [np.flatnonzero(names == arena.name) for arena in arenas] if counts else [np.arange(len(table))]
    ids, taken, doubts = np.zeros(len(table), np.int64), 0, np.zeros((0, 4), np.int64)
    for rows, number in zip(groups, counts or [count]):
        if len(rows) and number:
            part = table.take(rows)
            segments = split_tracks(part, belief[rows], number, max_speed)
            path = find_paths(part, segments, number, max_speed)
            ids[rows] = np.repeat(np.where(path < 0, 0, taken + path + 1), segments.last - segments.first + 1)
            doubts = np.vstack([doubts, doubtful_links(part, segments, path, max_speed) + (taken + 1, taken + 1, 0, 0)])
        taken += number
    if arenas and not counts and ids.any():
        place = {arena.name: index for index, arena in enumerate(arenas)}
        numbers, rows = np.unique(ids, return_index=True)
        order = np.argsort([place.get(name, -1) for name in names[rows[numbers > 0]]], kind="stable")
        renumbered = np.append(0, np.argsort(order) + 1)
        ids, doubts[:, :2] = renumbered[ids], renumbered[doubts[:, :2]]
    return ids, doubts


def _warn_of_doubts(doubts: Ints) -> None:
    if len(doubts):
        places = ["ids {} and {} in frames {} to {}".format(*doubt) for doubt in doubts[np.argsort(doubts[:, 2])[:3]]]
        _log.warning(
            "Two objects were lost at once, and may have come back with each other's ids: %s%s. "
            "Look there, and correct the ids with trackline review or trackline edit.",
            *("; ".join(places), f"; and {len(doubts) - 3} more" if len(doubts) > 3 else ""),
        )


def _reidentified(table: Tracks, embeddings: Any, first: int, last: int, max_speed: float) -> Tracks:
    """A complete table with the swaps undone that the embeddings reveal."""
    ids, confidence, alternative = corrected_ids(table, embeddings, max_speed)
    warn_of_doubtful_ids(confidence)
    # Gaps are filled again, since their ends may now belong to other ids.
    refilled = _complete(replace(table, id=ids * (table.source != Source.FILLED)), first, last)
    order = np.lexsort((table.frame, ids))
    order = order[np.isin(ids[order], refilled.id[:: last - first + 1])]
    columns = {"id_confidence": confidence[order], "id_alternative": alternative[order]}
    return replace(refilled, extra=refilled.extra | columns)


def _complete(table: Tracks, first: int, last: int) -> Tracks:
    """Give each id a row in every frame from `first` to `last`, and sort by id and then frame. Id 0 is dropped."""
    order = np.lexsort((table.frame, table.id))
    table = table.take(order[table.id[order] > 0])
    opens = np.diff(table.id, prepend=-1) != 0
    before, after = opens & (table.frame > first), np.roll(opens, -1) & (table.frame < last)
    repeats = 1 + before.astype(np.int64) + after
    ends, full = np.cumsum(repeats), table.take(np.repeat(np.arange(len(table)), repeats))
    for rows, frame in (((ends - repeats)[before], first), (ends[after] - 1, last)):
        full.time[rows] += full.footage.time_of(np.array([frame])) - full.footage.time_of(full.frame[rows])
        full.frame[rows], full.row[rows], full.source[rows] = frame, -1, Source.FILLED
    return fill_gaps(full, np.ones(len(full) - 1, np.bool_)) if len(full) else full


def _warn_of_absences(table: Tracks, count: int, arenas: Sequence[Region]) -> None:
    rows = np.bincount(table.id, None, count + 1)[1:]
    if missing := np.count_nonzero(rows == 0):
        _log.warning(
            "The count is %d, but %d never appeared, so their ids are left out. Check the count, and look at "
            "--preview; an object that never moves may need a picture of the empty arena (--background).",
            *(count, missing),
        )
    seen = np.bincount(table.id, table.source == Source.DETECTED, count + 1)[1:]
    if len(scarce := np.flatnonzero(seen < 0.5 * rows) + 1):
        _log.warning(
            "The position of id %s is estimated in over half of the frames: see the source column. The object hides or "
            "touches another for long, or the count is too high.",
            listing(scarce.tolist()),
        )
    warn_of_empty_arenas(table, arenas)
