"""What is taken from the pixels: detections, ReID embeddings and camera motion."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.camera import CameraEstimator, CameraMotion
from trackline.cpus import preloading, usable_cores
from trackline.detect.choose import load_detector
from trackline.detect.found import FrameDetections
from trackline.detect.scan import scan
from trackline.indexing import rows_equal_to
from trackline.io.inputs import as_embeddings
from trackline.io.video import Frame
from trackline.pipeline.frame_range import times_in
from trackline.pipeline.inputs import Inputs, chosen_rows
from trackline.pipeline.plan import Plan
from trackline.types import Float32s, Floats


class FrameAnalyser:
    """The models that a plan runs on the frames of one video or stream. Each is None if the plan has no such stage."""

    def __init__(self, plan: Plan, threads: int = 0) -> None:
        self.detector = self.embedder = self.camera = None
        self._width, options = 0, plan.options
        if plan.boxes_from == "detector":
            filters = {"classes": options.classes, "min_score": options.min_score}
            self.detector = load_detector(options.detector, threads=threads, **filters)
        if plan.appearance is not None:
            from trackline.appearance.choose import load_embedder

            self.embedder = load_embedder(plan.appearance, selective=True)
        if plan.estimates_camera:
            self.camera = CameraEstimator()

    def describe(self, frame: Frame, found: FrameDetections) -> tuple[Float32s | None, Floats | None]:
        """The (N, E) embeddings of a frame's detections, and the (2, 3) camera motion since the previous call."""
        boxes, embeddings = found.rows[:, :4], None
        if self.embedder and len(boxes):
            converted = found.image is not None and found.image.shape[1::-1] == frame.size
            image: Any = found.image if converted else frame.bgr(frame.size)
            embeddings = as_embeddings(self.embedder(image, boxes), len(boxes), self._width)
            self._width = embeddings.shape[1]
        return embeddings, self.camera(frame.grey(), boxes) if self.camera else None


def analyse_video(inputs: Inputs, plan: Plan, later: Sequence[str]) -> Inputs:
    """`inputs` with all that their video adds: detections or else their times, embeddings, and camera motion.

    The modules that are needed `later` load while the frames are read.
    """
    video, table, frames = inputs.video, inputs.detections, plan.frames
    analyser = FrameAnalyser(plan, (usable_cores() + 1) // 2)  # `scan` detects in two frames at once
    assert video is not None
    vectors, moved, affines = array("f"), array("q"), array("d")
    if table is not None:
        rows = chosen_rows(table, plan)
        rows = rows[np.argsort(table.frame[rows], kind="stable")]
        given, given_frames = np.column_stack([table.box, table.score, table.class_id])[rows], table.frame[rows]

    def visit(frame: Frame, found: FrameDetections) -> None:
        if analyser.detector is None:
            found = FrameDetections(given[rows_equal_to(given_frames, frame.number)])
        embeddings, affine = analyser.describe(frame, found)
        if embeddings is not None:
            vectors.frombytes(embeddings.tobytes())
        if affine is not None:
            moved.append(frame.number)
            affines.frombytes(affine.tobytes())

    if analyser.detector or analyser.embedder or analyser.camera:
        with preloading(*later):
            found = scan(video, analyser.detector, start=frames.start, end=frames.end, every=frames.every, visit=visit)
    else:
        video.scan(frames.end)
    if table is None:
        table, rows = found, np.arange(len(found))
    elif frames.end is None or frames.end > (video.length or 0):
        video.check_reaches(table.frame.max(initial=0), "the detections")

    footage = video.footage if plan.options.fps is None else replace(video.footage, fps=plan.options.fps, times=None)
    footage = replace(footage, first_frame=table.footage.first_frame, video_record=table.footage.video_record)
    inputs = replace(inputs, detections=replace(table, footage=footage, time=times_in(footage, table.frame)))
    if len(vectors):
        embeddings = np.zeros((len(table), len(vectors) // len(rows)), np.float32)
        embeddings[rows] = np.frombuffer(vectors, np.float32).reshape(len(rows), -1)
        inputs = replace(inputs, embeddings=embeddings)
    return replace(inputs, camera_motion=CameraMotion.of(moved, affines)) if analyser.camera else inputs
