"""`track`: one whole sequence in, its tracks out."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.io.output import PathLike
from trackline.pipeline.config import gather_options
from trackline.pipeline.inputs import Inputs, chosen_rows, open_inputs
from trackline.pipeline.options import Options
from trackline.pipeline.plan import Plan, make_plan
from trackline.tables import Source, Tracks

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
        A preset's name, or a `Tracker` to take the settings from. Left out, the motion detector's objects are followed
        by its own blob tracker, and any other boxes by "auto".
    detections
        A file or table of boxes for a video, which then gives only times, embeddings and camera motion.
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
    return track_inputs(open_inputs(source, chosen, detections=detections, embeddings=embeddings), chosen)


def plan_for(inputs: Inputs, options: Options) -> Plan:
    """The plan for an opened input."""
    has_boxes, has_embeddings = inputs.detections is not None, inputs.embeddings is not None
    return make_plan(options, pixels=inputs.video is not None, boxes=has_boxes, embeddings=has_embeddings)


def track_inputs(inputs: Inputs, options: Options, later: Sequence[str] = ()) -> Tracks:
    """Detect, associate and finish an opened input. The modules that the caller needs `later` load meanwhile."""
    plan = plan_for(inputs, options)
    inputs = _detect(inputs, plan, later)
    whole = inputs.detections
    assert whole is not None
    kept = chosen_rows(whole, plan)
    if len(whole) and options.min_score is not None and (top := whole.score.max()) < options.min_score:
        _log.warning("--min-score %g drops every detection: the highest score is %g.", options.min_score, top)
    tracks = _finish(_associate(plan.frames.to_local(inputs, kept), plan), plan)
    if inputs.blob_tracks is not None and not plan.blob_ids:
        tracks = _mark_estimates(tracks, inputs.blob_tracks)
    tracks = plan.frames.to_global(tracks, whole, kept, offline=plan.refines or plan.count is not None)
    if units := options.units():
        from trackline.analysis.measure import add_units

        tracks = add_units(tracks, **units)
    return tracks


def _detect(inputs: Inputs, plan: Plan, later: Sequence[str]) -> Inputs:
    """The stages that read pixels."""
    if inputs.video is None:
        return inputs
    if plan.boxes_from == "motion":
        later = [*later, "trackline.offline.count"] if plan.blob_ids else later
        blobs = plan.new_motion_detector().track(inputs.video, plan.options.start, plan.options.end, later)
        assert blobs.evidence is not None
        inputs = replace(inputs, detections=blobs.evidence.detections, blob_tracks=blobs)
        if plan.appearance is None:
            return inputs
        _log.info("With --appearance, the boxes go to %s, not the blob tracker.", plan.options.preset_name)
    from trackline.pipeline.frames import analyse_video

    return analyse_video(inputs, plan, ["trackline.trackers.sequence", *later])


def _associate(inputs: Inputs, plan: Plan) -> Tracks:
    if plan.blob_ids and inputs.blob_tracks is not None:
        return inputs.blob_tracks
    from trackline.trackers.sequence import track_detections

    assert inputs.detections is not None
    return track_detections(
        inputs.detections,
        plan.new_tracker(),
        boxes=plan.options.boxes,
        camera_motion=inputs.camera_motion,
        embeddings=inputs.embeddings,
    )


def _mark_estimates(tracks: Tracks, blobs: Tracks) -> Tracks:
    """Mark as predicted the rows whose position the motion detector only estimated, inside a shared blob."""
    estimated = np.isin(tracks.row, blobs.row[blobs.source == Source.PREDICTED])
    return replace(tracks, source=np.where(estimated, Source.PREDICTED, tracks.source).astype(np.int8))


def _finish(tracks: Tracks, plan: Plan) -> Tracks:
    """The stages that use the whole sequence."""
    options = plan.options
    if plan.blob_ids and plan.count is None:
        from trackline.offline.count.reidentify import reidentify

        tracks = reidentify(tracks, options.max_speed)
    if tracks.keypoints is not None and plan.count is None:
        from trackline.tracklets.mixed_poses import check_poses

        check_poses(tracks.sorted_by("id", "frame"))
    if plan.refines:
        from trackline.offline.refine import refine

        # Keep the blob tracker's ids, which use shape that the box linker lacks.
        tracks = refine(tracks, smooth=options.boxes != "detected", relink=not plan.blob_ids, reentry=options.reentry)
    if options.arenas and ("arena" not in tracks.extra or plan.refines):
        from trackline.arenas import confine

        tracks = confine(tracks, options.arenas)
    if plan.count is not None:
        from trackline.offline.count import solve_count

        tracks = solve_count(tracks, plan.count, max_speed=options.max_speed, start=1, arenas=options.arenas)
    return tracks
