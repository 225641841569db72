"""`track`: one whole sequence in, its tracks out."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.errors import InputError, require
from trackline.io.output import PathLike
from trackline.pipeline.config import gather_options
from trackline.pipeline.frame_range import Stretch
from trackline.pipeline.options import Options
from trackline.pipeline.recording import Recording, keeps_detectors_ids, open_recording, uses_motion
from trackline.tables import Detections, Tracks
from trackline.types import Ints

if TYPE_CHECKING:
    from trackline.blobs.detector import MotionDetector

_log = logging.getLogger(__name__)


def track(
    source: Any,
    tracker: Any = None,
    *,
    detections: Any = None,
    embeddings: Any = None,
    config: PathLike | Options | None = None,
    **options: Any,
) -> Tracks:
    """Track a whole sequence.

    Parameters
    ----------
    source
        A video, a folder of pictures, a MOT sequence folder, a detection file, or a table of detections: a pandas or
        Polars frame, a mapping of columns, an array with MOT's columns, or `Detections`.
    tracker
        A preset's name ("auto" if left out), or a `Tracker` to take the settings from.
    detections
        A file or table of boxes for a video, which then gives only times, looks and camera motion.
    embeddings
        An (N, E) array or a ``.npy`` file, with a row for each given detection.
    config
        A settings file. The other arguments override it.
    **options
        The command's options, with underscores: `fps`, `detector`, `offline`, `count` and the rest of
        `trackline.pipeline.options.Options`. Any other name is a setting of the tracker, such as `retention`.

    Returns
    -------
    `Tracks`, in frame order. Without `offline` or `count` they are the rows to which `Tracker.update` gives an id.
    """
    chosen = gather_options(config, {"tracker": tracker, **options})
    return track_recording(open_recording(source, chosen, detections=detections, embeddings=embeddings), chosen)


def track_recording(recording: Recording, options: Options) -> Tracks:
    """Detect, track and finish an opened input."""
    stretch, tracks = Stretch(options.start or 1, options.end, options.detect_every), None
    if recording.video is not None and recording.detections is None and uses_motion(options):
        tracks = motion_detector(options).track(recording.video, options.start, options.end)
        assert tracks.evidence is not None
        recording = replace(recording, detections=tracks.evidence.detections)
        options = replace(options, camera_motion="off")
        if not keeps_detectors_ids(options):
            tracks = None
    given = recording.detections is not None
    if recording.video is not None and tracks is None:
        from trackline.pipeline.observe import observe

        recording = observe(recording, options, stretch, partial(_chosen_rows, options=options, stretch=stretch))
    whole = recording.detections
    assert whole is not None
    if stretch.start > stretch.last(whole) > 0:
        raise InputError(f"start is frame {stretch.start}, but the input ends at frame {stretch.last(whole)}")
    kept = _chosen_rows(whole, options, stretch) if given else np.arange(len(whole))
    if len(whole) and options.min_score is not None and (top := whole.score.max()) < options.min_score:
        _log.warning("--min-score %g drops every detection: the highest score is %g.", options.min_score, top)
    if recording.embeddings is not None and len(kept) < len(whole):
        recording = replace(recording, embeddings=recording.embeddings[kept])
    from_boxes = tracks is None
    if tracks is None:
        tracks = _follow_boxes(recording, whole, kept, options, stretch)
    else:
        evidence = tracks.evidence and replace(tracks.evidence, detections=stretch.inward(whole, whole))
        tracks = replace(stretch.inward(tracks, whole), evidence=evidence)
    tracks = stretch.outward(_finish(tracks, options, relink=from_boxes), whole, kept)
    tracks = stretch.carry(tracks, stretch.last(whole), offline=options.offline or options.count is not None)
    if options.scale is not None:
        from trackline.analysis.measure import add_units

        tracks = add_units(tracks, scale=options.scale, unit=options.unit or "mm")
    return tracks


def motion_detector(options: Options) -> MotionDetector:
    """A new motion detector with these options."""
    require("av", "cv2")
    from trackline.blobs.detector import MotionDetector

    shared = {name: getattr(options, name) for name in ("count", "arenas", "max_speed", "fps")}
    return MotionDetector(options.motion_settings(), **shared)


def _chosen_rows(table: Detections, options: Options, stretch: Stretch) -> Ints:
    chosen = stretch.holds(table.frame)
    if options.min_score is not None:
        chosen &= table.score >= options.min_score
    if options.classes is not None and len(table):
        from trackline.detect.choose import class_numbers

        if (table.class_id < 0).all():
            raise InputError("--classes does not apply to these detections: they have no column named class")
        chosen &= np.isin(table.class_id, class_numbers(options.classes, table.class_names))
    return np.flatnonzero(chosen)


def _follow_boxes(recording: Recording, whole: Detections, kept: Ints, options: Options, stretch: Stretch) -> Tracks:
    from trackline.trackers.sequence import track_detections
    from trackline.trackers.tracker import Tracker

    return track_detections(
        stretch.inward(whole if len(kept) == len(whole) else whole.take(kept), whole),
        Tracker(options.tracker, cost=options.cost, **options.tracker_settings()),
        boxes=options.boxes,
        camera_motion=recording.camera_motion and stretch.camera_inward(*recording.camera_motion),
        embeddings=recording.embeddings,
    )


def _finish(tracks: Tracks, options: Options, *, relink: bool) -> Tracks:
    """The steps that look at the whole sequence. Ids that came from outlines are not relinked: boxes know less."""
    if options.offline and options.count is None:
        from trackline.offline.refine import refine

        tracks = refine(tracks, smooth=options.boxes != "detected", relink=relink, reentry=options.reentry)
    if options.arenas and ("arena" not in tracks.extra or (options.offline and options.count is None)):
        from trackline.arenas import confine

        tracks = confine(tracks, options.arenas)
    if options.count is not None:
        from trackline.offline.count import solve_count

        tracks = solve_count(tracks, options.count, max_speed=options.max_speed, start=1)
    return tracks
