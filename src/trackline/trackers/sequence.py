"""Tracks a whole table of detections, with no Python per frame."""

from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np

from trackline.boxes import as_points
from trackline.core.scene import CORNERS, STEP, TRACE
from trackline.errors import unknown
from trackline.indexing import frames_to_run
from trackline.io.inputs import as_embeddings, as_probabilities, check_affines
from trackline.progress import progress
from trackline.tables import Detections, Evidence, Source, Tracks
from trackline.trackers.clock import Clock, frame_intervals, unbunched
from trackline.trackers.cues import payload_of
from trackline.trackers.engine import NO_EMBEDDINGS
from trackline.trackers.tracker import Tracker
from trackline.trackers.views import columns
from trackline.types import Float32s, Floats, Ints, Records

Boxes = Literal["detected", "filtered"]

_AFFINE = ("a", "b", "tx", "c", "d", "ty")
_LONGEST_WAIT = 1000  # empty frames run one by one; the rest of a longer gap is one step
_ROWS_PER_CALL = 200_000  # between calls the bar moves and Ctrl-C is heard


def track_detections(
    detections: Detections,
    tracker: Tracker,
    *,
    boxes: Boxes | None = None,
    camera_motion: tuple[Ints, Floats] | None = None,
    embeddings: Any = None,
) -> Tracks:
    """The rows to which `tracker.update` would give an id, frame by frame. The tracker is reset first.

    `boxes` picks their coordinates, `camera_motion` is frame numbers with a (K, 2, 3) affine map into each, and
    `embeddings` has a row per detection. The frame rate is the tracker's, or else the table's.
    """
    if boxes not in (None, "detected", "filtered"):
        raise unknown("boxes", boxes, ("detected", "filtered"))
    embeddings = None if embeddings is None else as_embeddings(embeddings, len(detections), 0)
    frames, steps, order, ids, trace = run_sequence(detections, tracker, camera_motion, embeddings)
    moved = steps["camera"]
    chain, belief = np.empty_like(ids), np.empty(len(ids))
    chain[order], belief[order] = trace["serial"], trace["belief"]
    evidence = Evidence(
        detections=detections,
        track_serial=chain,
        belief=belief,
        camera_frame=frames[moved],
        camera_motion=columns(steps[moved], *_AFFINE).reshape(-1, 2, 3),
        embeddings=embeddings,
    )
    reported = np.flatnonzero(ids > 0)
    picked = detections.take(order[reported])
    if (boxes or ("detected" if detections.obb is not None else tracker.settings.boxes)) == "filtered":
        box = columns(trace[reported], "x1", "y1", "x2", "y2")
        picked = replace(picked, box=as_points(box) if detections.points else box)
    shared = {field.name: getattr(picked, field.name) for field in fields(Detections)}
    source = np.full(len(reported), Source.DETECTED, np.int8)
    return Tracks(**shared, id=ids[reported], row=order[reported], source=source, evidence=evidence)


def run_sequence(
    detections: Detections,
    tracker: Tracker,
    camera_motion: tuple[Ints, Floats] | None = None,
    embeddings: Float32s | None = None,
) -> tuple[Ints, Records, Ints, Ints, Records]:
    """The frames that were run and their steps; then, in frame order, the input rows, their ids and their trace."""
    order = np.argsort(detections.frame, kind="stable")
    least, start = tracker.settings.min_score, tracker.settings.start_score
    scores = as_probabilities(detections.score, least if least < 0 else start)
    rows = np.column_stack([detections.box, scores, detections.class_id])[order]
    embeddings = NO_EMBEDDINGS if embeddings is None else embeddings[order]
    shapes = {"keypoints": detections.keypoints, "obb": detections.obb, "mask": detections.masks}
    shapes["mask_size"] = None if detections.masks is None else detections.extra["mask_size"]
    payload = payload_of({name: column[order] for name, column in shapes.items() if column is not None})
    frames, steps = _schedule(detections.frame[order], detections.time[order], detections.footage.fps, tracker)
    if camera_motion is not None:
        _add_camera(frames, steps, *camera_motion)
    ids, trace = np.full(len(rows), -1), np.zeros(len(rows), TRACE)
    cuts = np.flatnonzero(np.diff(steps["start"] // _ROWS_PER_CALL)) + 1
    tracker.engine.scene.rules["box_format"] = CORNERS  # a table's boxes are corners, whatever `update` is given
    try:
        for part in progress(np.split(steps, cuts), "Tracking", len(cuts) + 1):
            tracker.run(rows, part, ids, points=detections.points, embeddings=embeddings, payload=payload, trace=trace)
    finally:
        tracker.engine.scene.rules[:] = tracker.settings.rules(tracker.clock.fps)
    return frames, steps, order, ids, trace


def _schedule(frame: Ints, time: Floats, fps: float | None, tracker: Tracker) -> tuple[Ints, Records]:
    """The frames to run and their steps: those with rows, and after each the empty ones that a track can outlive."""
    tracker.reset()
    starts = np.flatnonzero(np.diff(frame, prepend=frame[:1] - 1))
    busy, times = frame[starts], unbunched(time[starts], frame[starts])
    periods = np.diff(times) / np.diff(busy)
    usual = float(np.median(periods)) if len(periods) else 0.0
    own = float(f"{1 / usual:.9g}") if usual > 0 else tracker.clock.fps  # at 29.999... a second would have 29 frames
    fps = tracker.settings.fps or fps or own
    tracker.set_clock(Clock(fps, fixed=True))
    if usual > 0 and abs(usual * fps - 1) > 0.1:  # the rate given overrides the table's own, as for a time lapse
        times = times / (usual * fps)
    if len(busy) and busy[0] > 1:  # the sequence began before its first detection
        busy, times = np.append(1, busy), np.append(times[0] - (busy[0] - 1) / fps, times)

    wait = min(int(tracker.engine.scene.rules["retention_frames"][0]) + 1, _LONGEST_WAIT)
    frames = frames_to_run(busy, busy.max(initial=0), wait)
    steps = np.zeros(len(frames), STEP)
    steps["start"], steps["stop"] = np.searchsorted(frame, frames), np.searchsorted(frame, frames, "right")
    steps["a"] = steps["d"] = steps["frames"] = 1.0
    if len(frames):
        seconds = np.diff(np.interp(frames, busy, times))
        steps["frames"][1:] = frame_intervals(np.where(seconds > 0, seconds, np.diff(frames) / fps), fps)
    return frames, steps


def _add_camera(frames: Ints, steps: Records, moved: Ints, affines: Floats) -> None:
    check_affines(affines)
    steps["camera"] = True  # a frame that is not listed had no motion
    _, places, picks = np.intersect1d(frames, moved, return_indices=True)
    for name, values in zip(_AFFINE, affines[picks].reshape(-1, 6).T):
        steps[name][places] = values
