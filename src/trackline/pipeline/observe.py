"""What is taken from the pixels: detections, embeddings and camera motion."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.io.inputs import as_looks, as_rows, six_columns
from trackline.pipeline.frame_range import Stretch, times_in
from trackline.pipeline.options import Options
from trackline.pipeline.recording import Recording, appearance_of
from trackline.progress import progress
from trackline.tables import Detections, Footage
from trackline.types import Float32s, Floats

if TYPE_CHECKING:
    from trackline.io.video import Frame, Video


class Observer:
    """Looks at the frames of one video or stream, in order."""

    def __init__(self, options: Options, *, detects: bool, has_embeddings: bool = False) -> None:
        self.detector = self.embedder = self.camera = None
        self.points, self._width = False, 0
        if detects:
            self.detector = _model(_load_detector, options.detector, options.classes, options.min_score)
        if (appearance := appearance_of(options, has_embeddings)) is not None:
            self.embedder = new_embedder(appearance)
        if options.camera_is("images") or (options.camera_motion is None and options.preset().uses_camera):
            from trackline.camera.optical_flow import CameraEstimator

            self.camera = CameraEstimator()

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(getattr(self.detector, "class_names", ()))

    def __call__(self, frame: Frame, rows: Floats) -> tuple[Floats, Float32s | None, Floats | None]:
        """The frame's (N, 6) detections (`rows`, unless there is a detector), their looks, and the camera's move."""
        image: Any = frame.bgr(frame.size) if self.detector or (self.embedder and len(rows)) else None
        looks = None
        if self.detector:
            found, points = as_rows(self.detector(image), None, None, "xyxy")
            rows, self.points = six_columns(found), self.points or points
        if self.embedder and len(rows):
            looks = as_looks(self.embedder(image, rows[:, :4]), len(rows), self._width)
            self._width = looks.shape[1]
        return rows, looks, self.camera(frame.grey(), rows[:, :4]) if self.camera else None


def observe(recording: Recording, options: Options, stretch: Stretch, chosen: Callable[..., Any]) -> Recording:
    """The recording with all that its video adds. Of given detections, only the `chosen` rows are looked at."""
    video, given = recording.video, recording.detections
    assert video is not None
    observer = Observer(options, detects=given is None, has_embeddings=recording.embeddings is not None)
    if not (observer.detector or observer.embedder or observer.camera):
        assert given is not None
        video.scan(stretch.end)
        return replace(recording, detections=_timed(given, video, options))

    table = Detections.of([], np.zeros((0, 4))) if given is None else given
    order = chosen(table)
    order = order[np.argsort(table.frame[order], kind="stable")]
    known, known_frames = np.column_stack([table.box, table.score, table.class_id])[order], table.frame[order]
    found, frames, looks, moved, motions = array("d"), array("q"), array("f"), array("q"), array("d")
    last = stretch.end or video.expected_length
    for frame in progress(video.frames(stretch.start, stretch.end), "Detecting", last and last - stretch.start + 1):
        if stretch.holds(frame.number):
            first, stop = np.searchsorted(known_frames, (frame.number, frame.number + 1))
            rows, vectors, motion = observer(frame, known[first:stop])
            found.frombytes(rows.tobytes())
            frames.extend([frame.number] * len(rows))
            looks.frombytes(b"" if vectors is None else vectors.tobytes())
            if motion is not None:
                moved.append(frame.number)
                motions.frombytes(motion.tobytes())

    if given is None:
        rows, order = np.frombuffer(found).reshape(-1, 6), np.arange(len(frames))
        columns = {"score": rows[:, 4], "class_id": np.nan_to_num(rows[:, 5], nan=-1), "points": observer.points}
        footage = footage_of(video, options)
        table = Detections.of(frames, rows[:, :4], **columns, class_names=observer.class_names, footage=footage)
    else:
        table = _timed(given, video, options)
    recording = replace(recording, detections=table)
    if len(looks):
        embeddings = np.zeros((len(table), len(looks) // len(order)), np.float32)
        embeddings[order] = np.frombuffer(looks, np.float32).reshape(len(order), -1)
        recording = replace(recording, embeddings=embeddings)
    if observer.camera:
        recording = replace(recording, camera_motion=(np.array(moved), np.array(motions).reshape(-1, 2, 3)))
    return recording


def footage_of(video: Video, options: Options) -> Footage:
    """The footage as far as it has been read, at the capture rate if one is given."""
    return video.footage if options.fps is None else replace(video.footage, fps=options.fps, times=None)


def _timed(table: Detections, video: Video, options: Options) -> Detections:
    if options.end is None or options.end > (video.length or 0):
        video.check_reaches(table.frame.max(initial=0), "the detections")
    footage = footage_of(video, options)
    return replace(table, footage=footage, time=times_in(footage, table.frame))


def new_embedder(appearance: Any) -> Any:
    """An embedder for one video. A copy shares the network, but not the memory of which boxes it has just seen."""
    return appearance if callable(appearance) else copy(_model(_load_embedder, appearance))


def _load_embedder(appearance: Any) -> Any:
    from trackline.appearance.choose import load_embedder

    return load_embedder(appearance, sparing=True)


def _load_detector(detector: Any, classes: Any, min_score: float | None) -> Any:
    from trackline.detect.choose import load_detector

    return load_detector(detector, classes=classes, min_score=min_score)


def _model(load: Callable[..., Any], name: Any, *arguments: Any) -> Any:
    """A model by name, loaded once for all the files of a batch."""
    if callable(name):
        return load(name, *arguments)
    modified = Path(name).stat().st_mtime_ns if Path(name).is_file() else None
    return _kept(load, (name, *arguments), modified, os.environ.get("TRACKLINE_MODELS"))


@lru_cache(maxsize=2)
def _kept(load: Callable[..., Any], arguments: tuple[Any, ...], *key: Any) -> Any:
    return load(*arguments)
