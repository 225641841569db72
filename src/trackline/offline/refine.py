"""The offline pass: restore, cut, link, fill, drop and smooth."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trackline.checks import Fps, Seconds, checked
from trackline.indexing import renumber
from trackline.io.kinds import name_of
from trackline.io.output import PathLike
from trackline.io.tables.files import read_camera_motion, read_tracks
from trackline.io.weights import Weights
from trackline.offline.camera import Motion, follow_camera
from trackline.offline.cut import safe_steps
from trackline.offline.draft import Draft, draft
from trackline.offline.features import Describer
from trackline.offline.finish import blended_boxes, likely_gaps, real_stretches
from trackline.offline.gather import gather, majority_classes
from trackline.offline.link import Round, relink
from trackline.offline.looks import Looks
from trackline.offline.looks_rejoin import rejoin
from trackline.offline.looks_space import embeddings_for
from trackline.offline.networks import judge_links, judge_rows, read_weights
from trackline.offline.survey import survey
from trackline.tables import Tracks
from trackline.types import Bools, Float32s, Floats

_LOYALTY = 0.6  # log odds


@checked
def refine(
    tracks: Any,
    *,
    fps: Fps | None = None,
    relink: bool = True,
    drop: bool = True,
    max_gap: Seconds | None = None,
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
        Leave out false rows, up to a second of them at either end of a track, and so short false tracks too.
    max_gap
        Fill every gap of up to this many seconds. By default, each gap in which the object was probably on the path.
    smooth
        Smooth the boxes as far as their noise calls for. If not, detected boxes stay as they are.
    camera_motion
        The picture's motion, as `read_camera_motion` takes it. By default what the tracker knew of it.
    embeddings
        (N, E) appearance vectors, or a ``.npy`` file of them: one per input detection, as `row` counts them.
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
    networks, given = read_weights(weights), read_tracks(tracks, fps=fps)
    motion = None if given.evidence is None else (given.evidence.camera_frame, given.evidence.camera_motion)
    motion = motion if camera_motion is None else read_camera_motion(camera_motion)
    looks = embeddings_for(given, embeddings)
    table, reported = gather(given, name_of(tracks, "the table"))
    if not len(table):
        return replace(table, evidence=None)

    judge = partial(_judge, networks) if relink else None
    rows = relinked(table, reported, judge, motion=motion, max_gap=max_gap, embeddings=looks, reentry=reentry)
    verdicts = judge_rows(networks, rows)
    keep = likely_gaps(rows, verdicts) if max_gap is None else np.ones(len(verdicts), bool)
    if drop:
        keep &= real_stretches(rows, verdicts)
    box = np.where(rows.filled[:, None] | smooth, blended_boxes(rows, verdicts), rows.tracks.box)
    kept, ids = np.flatnonzero(keep), rows.tracks.id.copy()
    kept = kept[np.argsort(rows.tracks.frame[kept], kind="stable")]
    ids[kept] = renumber(ids[kept]) if relink else np.unique(table.id)[ids[kept]]
    kept = kept[np.lexsort((ids[kept], rows.tracks.frame[kept]))]
    return replace(rows.tracks, id=ids, box=box, evidence=None).take(kept)


def relinked(
    table: Tracks,
    reported: Bools,
    judge: Callable[[Round], Floats] | None,
    *,
    motion: Motion | None = None,
    max_gap: float | None = None,
    embeddings: Float32s | None = None,
    reentry: bool = False,
) -> Draft:
    """Cut a gathered table's tracks wherever they are in doubt, join the pieces as `judge` advises, and fill gaps."""
    seen = survey(table, reported)
    camera = follow_camera(motion, table.centre.mean(axis=0))
    if judge is None:
        ids, certainty = np.unique(table.id, return_inverse=True)[1], np.ones(len(table))
    else:
        describer = Describer(table.id, seen, camera(table.frame))
        safe, classes = safe_steps(table, seen), majority_classes(table)
        if embeddings is None:
            tracklets, certainty = relink(describer, safe, classes, judge)
        else:
            looks = Looks(embeddings, table.row, table.id, seen, None if reentry else table.footage.size)
            tracklets, certainty = relink(
                describer, safe & looks.steady, classes, lambda on: judge(on) + looks.odds(on)
            )
            tracklets = rejoin(looks, tracklets, classes)
        ids = tracklets.number
    return draft(table, seen, camera, ids, certainty, max_gap)


def _judge(networks: Weights, offered: Round) -> Floats:
    """In a close call the tracker's link stands. Its swaps often cancel out, and undoing one of two does harm."""
    return judge_links(networks, offered) + _LOYALTY * offered.original
