"""`Tracker`: detections in, identities out, one frame at a time."""

import threading
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from trackline.checks import checked
from trackline.core import loop
from trackline.core.read_detections import size_points
from trackline.core.scene import NO_PAYLOAD, STEP, Payload
from trackline.errors import InputError
from trackline.io.archive import read_archive, write_archive
from trackline.io.inputs import ORIENTED, FrameReader, FrameRows, as_affine, as_embeddings
from trackline.io.output import PathLike
from trackline.tables import DEFAULT_FPS
from trackline.trackers import saving
from trackline.trackers.clock import Clock
from trackline.trackers.cues import ImageCues, payload_of
from trackline.trackers.engine import MAX_DETECTIONS, NO_EMBEDDINGS, NO_TRACE, Engine, ShapeLayout
from trackline.trackers.presets import find_preset
from trackline.trackers.settings import Settings
from trackline.trackers.views import Cost, LiveTracks, apply_cost, live_tracks
from trackline.types import Float32s, Floats, Ints, Records, record

_ALL_ROWS = 2**62
_FLOAT = np.dtype(np.float64)
_PATIENCE = 20  # frames with detections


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
            self.reader = FrameReader(self.settings.box_format)
            self.points: bool | None = None
            self._step = record(STEP, frames=1, stop=_ALL_ROWS)
            self._frames = self._step["frames"]
            self._warned: set[int] = set()
            self._plain = False

    def update(
        self,
        detections: Any = None,
        *,
        scores: Any = None,
        classes: Any = None,
        time: float | None = None,
        image: Any = None,
        embeddings: Any = None,
        camera_motion: Any = None,
        keypoints: Any = None,
        masks: Any = None,
    ) -> Ints:
        """Track one frame. Call it for every frame, with or without detections.

        Parameters
        ----------
        detections
            (N, 4), (N, 5) or (N, 6) x1, y1, x2, y2[, score[, class]], or (N, 2) points, as anything array-like;
            or a result of Ultralytics, supervision, torchvision or Transformers, with its keypoints, masks or oriented
            boxes. With ``box_format="cxcywhr"``: cx, cy, w, h, angle[, score[, class]]. It is not changed.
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
        keypoints
            (N, K, 2) x, y, or (N, K, 3) with a confidence. NaN, or a confidence of 0, marks a missing point.
        masks
            (N, height, width) segmentation masks. With keypoints or masks, `detections` may be left out.

        Returns
        -------
        (N,) int64: the id of each row, or -1 where there is no track.
        """
        with self._lock:
            if not (
                self._plain
                and scores is classes is image is embeddings is camera_motion is keypoints is masks is self.cost is None
                and type(detections) is np.ndarray
                and detections.ndim == 2
                and 3 < detections.shape[1] < 7
                and detections.dtype.kind == "f"
                and len(detections) <= MAX_DETECTIONS
            ):
                frame = self.reader.read(detections, scores, classes, keypoints, masks)
                return self._update(frame, time, image, embeddings, camera_motion)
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

    def update_with_detections(self, detections: Any, **options: Any) -> Any:
        """Track one frame of `supervision.Detections`, as supervision's own trackers do.

        Returns a copy of the detections that have an id, with `tracker_id` set and all their other fields.
        `options` are the keyword arguments of `update`.
        """
        if not hasattr(detections, "tracker_id"):
            raise InputError(f"detections must be supervision.Detections, not {type(detections).__name__}: use update")
        ids = self.update(detections, **options)
        tracked = copy(detections[ids > 0])
        tracked.tracker_id = ids[ids > 0]
        return tracked

    @property
    def tracks(self) -> LiveTracks:
        """Every live track, including the lost ones with their predicted boxes."""
        with self._lock:
            return live_tracks(self.engine, points=bool(self.points))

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
        payload: Payload = NO_PAYLOAD,
        trace: Records = NO_TRACE,
    ) -> None:
        """Run prepared frames through the loop: the low-level call behind `update` and `trackline.track`.

        Parameters
        ----------
        rows, steps
            (N, 4 to 6) detections, and a `STEP` record for each frame that says which rows are its own.
        ids, trace
            Outputs: (N,) ids, and (N,) `TRACE` records unless that array is empty.
        points
            Whether the rows are points, with x and y twice.
        embeddings, payload
            (N, E) ReID embeddings, and the keypoints, oriented boxes or masks. Either may be empty.
        """
        with self._lock:
            if len(rows) and self.points is not None and points != self.points:
                had, has = ("points", "boxes") if self.points else ("boxes", "points")
                raise InputError(f"this tracker has been given {had}, and now {has}: keep to one, or call reset()")
            self.settings.check_embeddings(len(rows), embeddings)
            wanted = embeddings.shape[1] or self.engine.look_width, self._shapes_for(payload)
            if wanted != (self.engine.look_width, self.engine.shapes):
                self.engine.change_matcher(self.settings, *wanted)
            if self.settings.use_shapes is False and self.cost is None:
                payload = NO_PAYLOAD
            engine, cost, points = self.engine, self.cost, points if len(rows) else bool(self.points)
            if points and self.settings.point_size:
                steps["point_size"] = self.settings.point_size
            elif points:
                size_points(engine.gauge, engine.samples, rows, steps)
            if cost is None:
                outcome = engine.run(rows, steps, ids, trace, embeddings, payload)
            else:
                with engine.undone_on_error():
                    outcome = engine.run(
                        rows, steps, ids, trace, embeddings, payload, partial(apply_cost, cost, engine)
                    )
            self.points = points if len(rows) else self.points
            self._explain(outcome, rows, 5)

    def set_clock(self, clock: Clock) -> None:
        """Move to another time or frame rate."""
        if clock.fps != self.clock.fps:
            self.engine.scene.rules[:] = self.settings.rules(clock.fps)
        self.clock = clock

    def _shapes_for(self, payload: Payload) -> ShapeLayout | None:
        """The shapes that the matcher must keep: for its own use, or for the user's `cost`."""
        if payload is NO_PAYLOAD:
            return self.engine.shapes
        known, keypoints, use = (
            self.engine.shapes or ShapeLayout(),
            payload.keypoints.shape[1],
            self.settings.use_shapes,
        )
        if known.keypoints and keypoints not in (0, known.keypoints):
            raise InputError(f"poses have {keypoints} keypoints, but had {known.keypoints}: keep one model, or reset()")
        weight = self.settings.cost_per_nat if use or (use is None and len(payload.obb)) else known.cost_per_nat
        shapes = ShapeLayout(weight, keypoints or known.keypoints, payload.masks.shape[1] or known.mask_side)
        return shapes if weight or self.cost or self.engine.shapes else None

    def _update(self, frame: FrameRows, time: Any, image: Any, embeddings: Any, camera_motion: Any) -> Ints:
        rows, points, payload = frame.rows, frame.points, payload_of(frame.extra)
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
            self.run(rows, step, ids, points=points, embeddings=embeddings, payload=payload)
        except BaseException:
            self.set_clock(before)
            raise
        self._plain = self.points is False and not self.engine.look_width and self.settings.box_format != ORIENTED
        return ids

    def _explain(self, outcome: int, rows: Floats, depth: int) -> None:
        """Warn, once per tracker and kind, of rows that are no boxes and of a tracker that reports nothing."""
        if outcome == loop.DONE:
            return
        self.engine.state["bad_rows"] = 0
        if outcome not in self._warned:
            explain = _explain_bad_rows if outcome == loop.BAD_ROWS else _explain_silence
            if message := explain(rows, self.settings, self.engine):
                self._warned.add(outcome)
                warnings.warn(message, stacklevel=depth)


def _explain_bad_rows(rows: Floats, settings: Settings, engine: Engine) -> str:
    """The warning for rows that are no boxes."""
    message = "some detections are not finite or have no area: they get id -1, now and in later frames"
    finite = rows[np.isfinite(rows).all(axis=1)]
    inverted = (finite[:, 2:4] < finite[:, :2]).any(axis=1)
    if settings.box_format == "xyxy" and 2 * inverted.sum() >= len(finite) > 0 and (finite[:, 2:4] > 0).all():
        return f"{message}. If the rows hold a width and height, pass box_format='xywh' or 'cxcywh'"
    return message


def _explain_silence(rows: Floats, settings: Settings, engine: Engine) -> str | None:
    """The warning for a tracker that has had detections for a while and has given no id; None if it is too early."""
    if not len(rows):
        return None
    best, frames = rows[:, 4].max() if rows.shape[1] > 4 else 1.0, engine.state["busy_frames"]
    if engine.state["serials"] == 0:
        return (
            f"no track has started in {frames} frames with detections: they score up to {best:g}, "
            f"under start_score={settings.start_score:g}. Lower start_score if they are real"
        )
    if frames < _PATIENCE + (settings.confirm_frames or 1):
        return None
    return (
        f"no track has been confirmed in {frames} frames with detections, which score up to {best:g}. "
        "If they are real, check box_format and fps, or set confirm_frames=0"
    )
