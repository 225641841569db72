"""Follows a plan one frame at a time, as the frames come."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackline.analysis.measure import LiveUnits
from trackline.detect.found import FrameDetections
from trackline.detect.scan import detect_frame
from trackline.io.inputs import FrameReader
from trackline.io.video import Frame
from trackline.offline.count.live import LiveIdentities
from trackline.pipeline.frame_range import extrapolate, velocities
from trackline.pipeline.frames import FrameAnalyser
from trackline.pipeline.plan import Plan
from trackline.tables import Footage, Tracks


class OnlinePipeline:
    """Call it with each frame for that frame's tracks. Their `row` counts the detections within the frame."""

    def __init__(self, plan: Plan, fps: float | None) -> None:
        self._plan, self._analyser = plan, FrameAnalyser(plan)
        self._tracker = plan.new_tracker(fps and fps / plan.frames.every)
        self._units = LiveUnits(**units) if (units := plan.options.units()) else None
        self._motion = plan.new_motion_detector() if plan.boxes_from == "motion" else None
        self._identities = LiveIdentities(plan.options.arenas) if plan.blob_ids else None
        self._reader = FrameReader()
        self._last: Tracks | None = None
        self._velocity, self._due = np.zeros((0, 2)), 0

    def warm_up(self) -> None:
        """Compile or load the code now, so that the first frames do not wait for it."""
        if self._motion is not None:
            self._motion.warm_up()
        if self._plan.blob_ids:
            LiveIdentities.warm_up()
        else:  # a user's function might count its calls, so it gets no made-up frame
            spare = replace(self._plan, options=replace(self._plan.options, cost=None), boxes_from="table")
            spare = replace(spare, appearance="colour") if callable(spare.appearance) else spare
            box, embedder = np.array([[0.0, 0, 8, 8]]), FrameAnalyser(spare).embedder
            embeddings = embedder(np.zeros((16, 16, 3), np.uint8), box) if embedder else None
            spare.new_tracker().update(box, embeddings=embeddings)

    def __call__(self, frame: Frame) -> Tracks:
        tracks = self._track_or_extrapolate(frame)
        return self._units.add(tracks, frame.time) if self._units else tracks

    def _track_or_extrapolate(self, frame: Frame) -> Tracks:
        if self._last is not None and frame.number < self._due:
            every = np.ones(len(self._last), bool)
            return extrapolate(self._last, self._velocity, every * frame.number, every * frame.time, every)
        tracks = self._track(frame)
        if self._plan.frames.every > 1:
            last = tracks if self._last is None else self._last
            _, now, then = np.intersect1d(tracks.id, last.id, return_indices=True)
            self._velocity = velocities(tracks, now, last, then)
            self._last, self._due = tracks, frame.number + self._plan.frames.every
        return tracks

    def _track(self, frame: Frame) -> Tracks:
        columns: dict[str, Any] = {"footage": Footage(fps=self._tracker.clock.fps, size=frame.size)}
        if self._motion is not None:
            blobs = self._motion.detect(frame)
            found = FrameDetections(blobs.rows, extra=blobs.extra)
            columns |= {
                "id": self._identities.update(blobs.records, frame.size, frame.time) if self._identities else blobs.id,
                "source": blobs.source,
            }
        else:
            assert self._analyser.detector is not None
            found = detect_frame(frame, self._analyser.detector, self._reader)
            columns["class_names"] = found.class_names
        rows, boxes = found.rows, found.rows[:, :4].copy()
        if not self._plan.blob_ids:
            embeddings, camera = self._analyser.describe(frame, found)
            cues = {"scores": rows[:, 4], "classes": rows[:, 5], "embeddings": embeddings, "camera_motion": camera}
            given = {"boxes": boxes[:, :2] if found.points else boxes, **found.extra}
            columns["id"] = self._tracker.update(given, time=frame.time, **cues)
            usual = "detected" if "obb" in found.extra else self._tracker.settings.boxes
            if (self._plan.options.boxes or usual) == "filtered":
                live = self._tracker.tracks
                boxes[live.row[live.row >= 0]] = live.box[live.row >= 0]
        columns |= {"row": np.arange(len(rows)), "score": rows[:, 4], "class_id": rows[:, 5], "extra": found.extra}
        frames, times = np.full(len(rows), frame.number), np.full(len(rows), frame.time)
        tracks = Tracks.of(frames, boxes, time=times, points=found.points, **columns)
        return tracks.take(tracks.id > 0)
