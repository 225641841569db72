"""Tracks frames one at a time, as they come."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackline.io.video import Frame
from trackline.pipeline.frame_range import predicted
from trackline.pipeline.observe import Observer, new_embedder
from trackline.pipeline.options import Options
from trackline.pipeline.recording import appearance_of, keeps_detectors_ids, uses_motion
from trackline.pipeline.track import motion_detector
from trackline.tables import Footage, Tracks
from trackline.trackers.tracker import Tracker

_NO_ROWS = np.zeros((0, 6))


class Follower:
    """Call it with each frame for that frame's tracks. `row` counts the detections within the frame."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._motion = motion_detector(options) if uses_motion(options) else None
        self._own_ids = keeps_detectors_ids(options)
        self._observer = Observer(
            replace(options, camera_motion="off") if self._motion else options, detects=not self._motion
        )
        self._tracker = Tracker(options.tracker, cost=options.cost, fps=options.fps, **options.tracker_settings())
        self._last: Tracks | None = None
        self._rates, self._due = np.zeros((0, 4)), 0

    def warm_up(self) -> None:
        """Compile or load the code now, so that the first frames do not wait for it."""
        if self._motion is not None:
            self._motion.warm_up()
        if not self._own_ids:  # a user's function might count its calls, so it gets no made-up frame
            spare, box = Tracker(self._options.tracker, **self._options.tracker_settings()), np.array([[0.0, 0, 8, 8]])
            looks = None
            if (appearance := appearance_of(self._options, False)) is not None:
                embedder = new_embedder("colour" if callable(appearance) else appearance)
                looks = embedder(np.zeros((16, 16, 3), np.uint8), box)
            spare.update(box, embeddings=looks)

    def __call__(self, frame: Frame) -> Tracks:
        if self._last is not None and frame.number < self._due:
            every = np.ones(len(self._last), bool)
            return predicted(self._last, self._rates, every * frame.number, every * frame.time, every)
        tracks = self._detect(frame)
        if self._options.detect_every > 1:
            self._rates = np.zeros((len(tracks), 4))
            if (last := self._last) is not None:
                _, now, then = np.intersect1d(tracks.id, last.id, return_indices=True)
                seconds = (tracks.time[now] - last.time[then])[:, None]
                self._rates[now] = np.tile((tracks.centre[now] - last.centre[then]) / seconds, 2)
            self._last, self._due = tracks, frame.number + self._options.detect_every
        return tracks

    def _detect(self, frame: Frame) -> Tracks:
        columns: dict[str, Any] = {"footage": Footage(fps=self._tracker.clock.fps, size=frame.size)}
        rows = _NO_ROWS
        if self._motion is not None:
            seen = self._motion.detect(frame)
            rows, ids, boxes = seen.rows, seen.id, seen.rows[:, :4]
            columns |= {"extra": seen.extra, "source": seen.source}
        if not self._own_ids:
            rows, looks, camera = self._observer(frame, rows)
            given = rows[:, :2] if self._observer.points else rows[:, :4]
            ids = self._tracker.update(
                given, scores=rows[:, 4], classes=rows[:, 5], time=frame.time, embeddings=looks, camera_motion=camera
            )
            boxes = rows[:, :4].copy()
            if (self._options.boxes or self._tracker.settings.boxes) == "filtered":
                live = self._tracker.tracks
                boxes[live.row[live.row >= 0]] = live.box[live.row >= 0]
            columns |= {"class_names": self._observer.class_names, "points": self._observer.points}
        columns |= {"id": ids, "row": np.arange(len(ids)), "score": rows[:, 4], "class_id": rows[:, 5]}
        tracks = Tracks.of(np.full(len(ids), frame.number), boxes, time=np.full(len(ids), frame.time), **columns)
        return tracks.take(ids > 0)
