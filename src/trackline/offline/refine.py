"""The offline pass: restore, cut, link, fill, drop and smooth."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trackline.core.arrays import Floats, Singles
from trackline.errors import InputError
from trackline.io.files import read_camera_motion, read_tracks
from trackline.io.output import PathLike
from trackline.offline.camera import Motion, follow_camera
from trackline.offline.cut import safe_steps
from trackline.offline.draft import Draft, draft
from trackline.offline.features import Describer, neighbours
from trackline.offline.finish import blended_boxes, likely_gaps, real_stretches
from trackline.offline.gather import gather, majority_classes
from trackline.offline.link import Round, link, number_pieces
from trackline.offline.looks import Looks
from trackline.offline.looks_rejoin import rejoin
from trackline.offline.looks_space import embeddings_for
from trackline.offline.networks import judge_links, judge_rows, read_weights
from trackline.offline.survey import survey
from trackline.tables import Tracks


def refine(
    tracks: Any,
    *,
    fps: float | None = None,
    relink: bool = True,
    drop: bool = True,
    max_gap: float | None = None,
    smooth: bool = True,
    camera_motion: Any = None,
    embeddings: Any = None,
    reentry: bool = False,
    weights: PathLike | None = None,
) -> Tracks:
    """Improve finished tracks by looking at the whole sequence.

    Parameters
    ----------
    tracks
        `Tracks`, or any tracker's result as `read_tracks` takes it. Tracks that come straight from `track` also get
        back the detections that the tracker followed without reporting them.
    fps
        Frames a second. By default the table's own, or else 30.
    relink
        Undo swaps and join fragments. If not, the ids stay as they are.
    drop
        Leave out false tracks, and false rows at either end of a track.
    max_gap
        Fill every gap of up to this many seconds. By default, each gap in which the object was probably on the path.
    smooth
        Smooth the boxes as far as their noise calls for. If not, detected boxes stay as they are.
    camera_motion
        The picture's motion, as `read_camera_motion` takes it. By default what the tracker knew of it.
    embeddings
        (N, E) appearance vectors, or a ``.npy`` file of them: one per input detection, as the tracks' `row` counts them.
        Tracks are then split where their look changes, and joined by look across long absences.
    reentry
        With embeddings, give an object that leaves the picture its old id when it comes back. Benchmarks do not.
    weights
        A file from ``trackline train refinement``.

    Returns
    -------
    Tracks
        In frame order, with ids from 1 in order of appearance. Added rows have `source` FILLED and `row` -1.
    """
    if max_gap is not None and not 0 <= max_gap < math.inf:
        raise InputError(f"max_gap must be a number of seconds, 0 or more, not {max_gap}")
    networks, given = read_weights(weights), read_tracks(tracks, fps=fps)
    motion = given.evidence and (given.evidence.camera_frame, given.evidence.camera_motion)
    if camera_motion is not None:
        motion = read_camera_motion(camera_motion)
    table = gather(given, str(tracks) if isinstance(tracks, str | os.PathLike) else "the table")
    if not len(table):
        return table
    if fps is not None:
        table = read_tracks(table, fps=fps)

    looks = embeddings_for(given, embeddings)
    rows = relinked(table, motion, partial(judge_links, networks) if relink else None, max_gap, looks, reentry)
    verdicts = judge_rows(networks, rows)
    expected = 1 / (1 + np.exp(-np.clip(verdicts[:, 0], -30, 30).astype(np.float64)))
    keep = likely_gaps(rows, expected) if max_gap is None else np.ones(len(expected), bool)
    if drop:
        keep &= real_stretches(rows, expected)
    result = rows.tracks
    box = blended_boxes(rows, verdicts)
    result = replace(result, box=box if smooth else np.where(rows.filled[:, None], box, result.box))

    kept = np.flatnonzero(keep)
    first = np.diff(result.id[kept], prepend=-1) != 0
    ids = (
        np.argsort(np.argsort(result.frame[kept[first]], kind="stable")) + 1
        if relink
        else np.unique(table.id)[result.id[kept[first]]]
    )
    ids = ids[np.cumsum(first) - 1]
    order = np.lexsort((ids, result.frame[kept]))
    return replace(result.take(kept[order]), id=ids[order])


def relinked(
    table: Tracks,
    motion: Motion | None,
    judge: Callable[[Round], Floats] | None,
    max_gap: float | None = None,
    embeddings: Singles | None = None,
    reentry: bool = False,
) -> Draft:
    """Cut a gathered table's tracks wherever they are in doubt, join the pieces as `judge` advises, and fill gaps."""
    seen = survey(table)
    camera = follow_camera(table.id, seen, motion)
    if judge is None:
        ids, certainty = number_pieces(neighbours(np.diff(table.id) == 0)[1]), np.ones(len(table))
    else:
        describer = Describer(table.id, seen, camera(table.frame))
        safe, classes = safe_steps(table, seen), majority_classes(table)
        if embeddings is None:
            ids, certainty = link(describer, safe, classes, judge)
        else:
            looks = Looks(embeddings, table.row, table.id, seen, None if reentry else table.footage.size)
            ids, certainty = link(describer, safe & looks.steady, classes, lambda on: judge(on) + looks.odds(on))
            ids = rejoin(looks, ids, classes)
    return draft(table, seen, camera, ids, certainty, max_gap)
