"""`Tracker`: detections in, identities out, one frame at a time."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from trackline.checks import checked
from trackline.core import loop
from trackline.core.points import size_points
from trackline.core.scene import STEP
from trackline.errors import InputError
from trackline.io.archive import read_archive, write_archive
from trackline.io.inputs import as_affine, as_embeddings, as_rows
from trackline.io.output import PathLike
from trackline.tables import DEFAULT_FPS
from trackline.trackers import saving
from trackline.trackers.clock import Clock
from trackline.trackers.engine import MAX_DETECTIONS, NO_EMBEDDINGS, NO_TRACE, Engine
from trackline.trackers.image_cues import ImageCues
from trackline.trackers.presets import find_preset
from trackline.trackers.settings import Settings
from trackline.trackers.views import Cost, LiveTracks, apply_cost, live_tracks
from trackline.trackers.warnings_text import explain_bad_rows, explain_silence
from trackline.types import Float32s, Floats, Ints, Records, record

_ALL_ROWS = 2**62
_FLOAT = np.dtype(np.float64)


class Tracker:
    """An online multi-object tracker.

    Parameters
    ----------
    preset
        "auto" (the default), "sort", "deepsort", "bytetrack", "botsort", "ocsort", "gnn", "gnn-particle" or "rnn";
        or an instance of your own `Settings` class.
    cost
        A function from a frame's candidate `Pairs` to one cost each, used in place of the preset's.
        Infinity forbids a pair.
    **settings
        `fps`, `box_format`, `retention` and the other fields of the preset's `Settings`.
    """

    def __init__(self, preset: str | Settings = "auto", *, cost: Cost | None = None, **settings: Any) -> None:
        self.settings = (
            replace(preset, **settings) if isinstance(preset, Settings) else find_preset(preset).of(settings)
        )
        if cost is not None and not callable(cost):
            raise InputError(f"cost must be a function of the candidate pairs, not {cost!r}")
        self.cost = cost
        self._lock = threading.RLock()  # the loop runs without the GIL
        self.reset()

    def reset(self) -> None:
        """Forget every track and start the ids again from 1. The settings stay."""
        with self._lock:
            self.clock = Clock(self.settings.fps or DEFAULT_FPS, self.settings.fps is not None)
            self.engine = Engine(self.settings, self.clock.fps)
            self.image_cues = ImageCues(self.settings)
            self.points: bool | None = None
            self._step = record(STEP, frames=1, stop=_ALL_ROWS)
            self._frames = self._step["frames"]
            self._warned: set[int] = set()
            self._plain = False

    def update(
        self,
        detections: Any,
        *,
        scores: Any = None,
        classes: Any = None,
        time: float | None = None,
        image: Any = None,
        embeddings: Any = None,
        camera_motion: Any = None,
    ) -> Ints:
        """Track one frame. Call it for every frame, with or without detections.

        Parameters
        ----------
        detections
            (N, 4), (N, 5) or (N, 6) x1, y1, x2, y2[, score[, class]], or (N, 2) points, as anything array-like;
            or a `supervision.Detections`, or an Ultralytics result. It is not changed.
        scores, classes
            (N,) each, if they are not among the columns.
        time
            The frame's time in seconds, for dropped frames and variable rates.
        image
            The frame, (height, width, 3) BGR or grey, for camera motion and appearance.
        embeddings
            (N, E) appearance vectors.
        camera_motion
            2 x 3 affine motion of the picture from the previous frame to this one.

        Returns
        -------
        (N,) int64: the id of each row, or -1 where there is no track.
        """
        with self._lock:
            if not (
                self._plain
                and scores is classes is image is embeddings is camera_motion is self.cost is None
                and type(detections) is np.ndarray
                and detections.ndim == 2
                and 3 < detections.shape[1] < 7
                and detections.dtype.kind == "f"
                and len(detections) <= MAX_DETECTIONS
            ):
                return self._update(detections, scores, classes, time, image, embeddings, camera_motion)
            # The usual call needs no preparation, which would take longer than tracking a small frame.
            if time is not None or self.clock.time is not None:
                clock, self._frames[0] = self.clock.tick(time)
                self.set_clock(clock)
            rows, engine = np.ascontiguousarray(detections, _FLOAT), self.engine
            ids = np.empty(len(rows), np.int64)
            outcome = engine.entry(
                engine.scene, engine.workspace, engine.motion, engine.matcher, rows, self._step, ids, NO_TRACE
            )
            if outcome:
                self._explain(engine.run(rows, self._step, ids) if outcome == loop.NEEDS_ROOM else outcome, rows, 3)
            return ids

    @property
    def tracks(self) -> LiveTracks:
        """Every live track, including the lost ones with their predicted boxes."""
        with self._lock:
            return live_tracks(self.engine.tracks, self.engine.scene.detections["row"], points=bool(self.points))

    @checked
    def save(self, path: PathLike) -> None:
        """Write the settings and all state to a file, from which `load` carries on exactly."""
        with self._lock:
            write_archive(path, saving.KIND, saving.FORMAT, *saving.capture(self))

    @classmethod
    @checked
    def load(cls, path: PathLike, *, cost: Cost | None = None) -> Self:
        """Read a saved tracker. The file holds no code, so a `cost` function must be given again."""
        return saving.restore(cls, *read_archive(path, saving.KIND, saving.FORMAT), cost, str(path))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        with self._lock:
            return saving.restore, (type(self), *saving.capture(self), self.cost, "the pickled tracker")

    def __repr__(self) -> str:
        return f"<Tracker {self.settings.name}: {len(self.engine.tracks)} live tracks>"

    def run(
        self,
        rows: Floats,
        steps: Records,
        ids: Ints,
        *,
        points: bool,
        embeddings: Float32s = NO_EMBEDDINGS,
        trace: Records = NO_TRACE,
    ) -> None:
        """Run prepared frames through the loop: the low-level call behind `update` and `trackline.track`."""
        with self._lock:
            if len(rows) and self.points is not None and points != self.points:
                had, has = ("points", "boxes") if self.points else ("boxes", "points")
                raise InputError(f"this tracker has been given {had}, and now {has}: keep to one, or call reset()")
            self.settings.check_embeddings(len(rows), embeddings)
            if embeddings.shape[1] not in (0, self.engine.look_width):
                self.engine.add_embeddings(self.settings, embeddings.shape[1])
            engine, cost, points = self.engine, self.cost, points if len(rows) else bool(self.points)
            if points and self.settings.point_size:
                steps["point_size"] = self.settings.point_size
            elif points:
                size_points(engine.gauge, engine.samples, rows, steps)
            if cost is None:
                outcome = engine.run(rows, steps, ids, trace, embeddings)
            else:
                with engine.undone_on_error():
                    outcome = engine.run(rows, steps, ids, trace, embeddings, lambda: apply_cost(cost, engine.scene))
            self.points = points if len(rows) else self.points
            self._explain(outcome, rows, 5)

    def set_clock(self, clock: Clock) -> None:
        """Move to another time or frame rate."""
        if clock.fps != self.clock.fps:
            self.engine.scene.rules[:] = self.settings.rules(clock.fps)
        self.clock = clock

    def _update(
        self, detections: Any, scores: Any, classes: Any, time: Any, image: Any, embeddings: Any, camera_motion: Any
    ) -> Ints:
        rows, points = as_rows(detections, scores, classes, self.settings.box_format)
        before, (clock, frames) = self.clock, self.clock.tick(time)
        affine = None if camera_motion is None else as_affine(camera_motion)
        width = self.engine.look_width
        embeddings = NO_EMBEDDINGS if embeddings is None else as_embeddings(embeddings, len(rows), width)
        if image is not None:
            affine, embeddings = self.image_cues.read(image, rows, points, affine, embeddings)
        camera = (0.0,) * 6 if affine is None else affine
        step = np.array([(frames, 0.0, *camera, 0, _ALL_ROWS, affine is not None)], STEP)
        ids = np.empty(len(rows), np.int64)
        self.set_clock(clock)
        try:
            self.run(rows, step, ids, points=points, embeddings=embeddings)
        except BaseException:
            self.set_clock(before)
            raise
        self._plain = self.points is False and not self.engine.look_width
        return ids

    def _explain(self, outcome: int, rows: Floats, depth: int) -> None:
        """Warn, once per tracker and kind, of rows that are no boxes and of a tracker that reports nothing."""
        if outcome == loop.DONE:
            return
        self.engine.state["bad_rows"] = 0
        if outcome not in self._warned:
            explain = explain_bad_rows if outcome == loop.BAD_ROWS else explain_silence
            if message := explain(rows, self.settings, self.engine):
                self._warned.add(outcome)
                warnings.warn(message, stacklevel=depth)
