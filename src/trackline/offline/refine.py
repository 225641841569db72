"""The offline pass: restore, split into tracklets, link, fill, drop and smooth."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trackline.boxes import centres
from trackline.camera import CameraMotion
from trackline.checks import Fps, Seconds, checked
from trackline.io.kinds import name_of
from trackline.io.output import PathLike
from trackline.io.tables.files import read_camera_motion, read_tracks
from trackline.offline.appearance import AppearanceModel, rejoin
from trackline.offline.classes import ClassModel
from trackline.offline.embeddings import embeddings_for
from trackline.offline.link_features import LinkFeatures
from trackline.offline.networks import read_networks, score_links, score_rows, shipped_networks
from trackline.offline.normalise import normalise
from trackline.offline.prepare import Prepared, prepare
from trackline.offline.relink import Score, relink, safe_steps
from trackline.offline.row_features import FilledTracks, fill_tracks
from trackline.offline.row_filter import changed_boxes, likely_gaps, merit_of, real_stretches
from trackline.tables import Tracks
from trackline.tracklets import Tracklets, sort_order
from trackline.tracklets.interpolate import with_boxes
from trackline.types import Float32s, Ints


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
        Tracks are then split where their appearance changes, and joined by it across long absences.
    reentry
        With embeddings, give an object that leaves the picture its old id when it comes back. Benchmarks do not.
    weights
        A file from ``trackline train refinement``.

    Returns
    -------
    Tracks
        In frame order, with ids from 1 in order of appearance. Added rows have `source` FILLED and `row` -1.
    """
    link_network, row_network = shipped_networks() if weights is None else read_networks(weights)
    given = read_tracks(tracks, fps=fps)
    evidence = given.evidence
    motion = CameraMotion(evidence.camera_frame, evidence.camera_motion) if evidence else CameraMotion.of()
    motion = motion if camera_motion is None else CameraMotion(*read_camera_motion(camera_motion))
    vectors = embeddings_for(given, embeddings)
    prepared = prepare(given, name_of(tracks, "the table"))
    if not len(table := prepared.table):
        return replace(table, evidence=None)

    score = partial(score_links, link_network) if relink else None
    rows = relinked(prepared, score, motion, max_gap=max_gap, embeddings=vectors, reentry=reentry)
    expected, change = score_rows(row_network, rows)
    merit = merit_of(rows, expected)
    keep = likely_gaps(rows, merit) if max_gap is None else np.ones(len(merit), bool)
    if drop:
        keep &= real_stretches(rows, merit)
    kept, frame, ids = np.flatnonzero(keep), rows.tracks.frame, rows.tracks.id
    names = np.unique(table.id) if not relink else _in_order_of_appearance(ids[kept], frame[kept], ids[-1] + 1)
    result = with_boxes(rows.tracks, changed_boxes(rows, change if smooth else change * rows.filled))
    return replace(result, id=names[ids], evidence=None).take(kept[sort_order(frame[kept], names[ids[kept]])])


def relinked(
    prepared: Prepared,
    score: Score | None,
    motion: CameraMotion,
    *,
    max_gap: float | None = None,
    embeddings: Float32s | None = None,
    reentry: bool = False,
) -> FilledTracks:
    """Split a prepared table's tracks into tracklets, link them by the log odds from `score`, and fill the gaps."""
    table, stats = prepared.table, normalise(prepared)
    if score is None:
        ids, link_probability = np.unique(table.id, return_inverse=True)[1], np.ones(len(table))
    else:
        middle = centres(table.box[:: 1 + len(table) // 1000]).mean(axis=0)
        features = LinkFeatures(table.id, stats, motion.total_shift(middle, stats.frames))
        safe = safe_steps(table, stats, from_boxes=stats.has_belief and embeddings is None)
        tracklets = Tracklets.of_steps(safe)
        classes = ClassModel(table.class_id, table.id, tracklets)
        scores = [score, lambda candidates: classes.odds(candidates.tail, candidates.head)]
        if embeddings is None:
            tracklets, link_probability = relink(features, tracklets, *scores)
        else:
            appearance = AppearanceModel(
                embeddings, table.row, table.id, stats, None if reentry else table.footage.size
            )
            tracklets = Tracklets.of_steps(safe & appearance.steady)
            tracklets, link_probability = relink(features, tracklets, *scores, appearance.odds)
            tracklets = rejoin(appearance, tracklets, classes)
        ids = tracklets.number
    return fill_tracks(table, stats, motion, ids, link_probability, max_gap)


def _in_order_of_appearance(ids: Ints, frame: Ints, count: int) -> Ints:
    """A number from 1 for each of the `count` ids that has rows here. The rows are sorted by id and then frame."""
    first, names = np.flatnonzero(np.diff(ids, prepend=-1)), np.zeros(count, np.int64)
    names[ids[first[sort_order(frame[first])]]] = np.arange(len(first)) + 1
    return names
