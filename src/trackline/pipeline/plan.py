"""The plan of a run: which stages it has, decided once from the options and the kind of input.

Files and streams follow the same plan. Whatever cannot apply to the input is refused here, before any work is done.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from trackline.arenas import total_count
from trackline.errors import InputError, require
from trackline.pipeline.frame_range import FrameRange
from trackline.pipeline.options import MOTION, Options

if TYPE_CHECKING:
    from trackline.blobs.detector import MotionDetector
    from trackline.trackers.tracker import Tracker

GIVE_VIDEO = "give the video as the input, and the boxes with --detections"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The stages of a run, in order."""

    options: Options
    frames: FrameRange
    boxes_from: Literal["table", "motion", "detector"]
    """A table that the user gave, the motion detector, or the neural detector or function in the options."""
    appearance: Any
    """What makes the ReID embeddings from the pixels, if anything does."""
    estimates_camera: bool
    """Whether camera motion is estimated from the pixels (GMC)."""
    blob_ids: bool
    """Whether the motion detector's blob tracker gives the ids. Otherwise the boxes go to a `Tracker`."""
    count: int | None
    """The number of objects, if the result is to have exactly so many."""
    refines: bool
    """Whether the offline pass runs. A `count` takes its place."""

    def new_motion_detector(self) -> MotionDetector:
        """The motion detector, with its blob tracker."""
        require("av", "cv2")
        from trackline.blobs.detector import MotionDetector

        shared = {name: getattr(self.options, name) for name in ("arenas", "max_speed", "fps")}
        return MotionDetector(self.options.motion_settings(), count=self.count, **shared)

    def new_tracker(self, fps: float | None = None) -> Tracker:
        """The box tracker. A table has its own frame rate, so only a stream needs `fps`."""
        from trackline.trackers.tracker import Tracker

        return Tracker(self.options.preset_name, cost=self.options.cost, fps=fps, **self.options.tracker_settings())


def make_plan(
    options: Options, *, pixels: bool = True, boxes: bool = False, embeddings: bool = False, live: bool = False
) -> Plan:
    """The plan for an input that has, or lacks, `pixels`, a table of `boxes` and `embeddings` for them."""
    motion, appearance = options.uses_motion() and not boxes, options.embedder(has_embeddings=embeddings)
    wants_camera = pixels and not motion and options.camera_motion is None
    wants_camera = wants_camera and (options.tracker is None or options.preset().uses_camera)  # a preset loads Numba
    count = total_count(options.count, options.arenas)
    plan = Plan(
        options=options,
        frames=FrameRange(options.start or 1, options.end, options.detect_every),
        boxes_from="table" if boxes else "motion" if motion else "detector",
        appearance=appearance if pixels else None,
        estimates_camera=wants_camera or options.camera_is("images"),
        blob_ids=motion and options.tracker is None and appearance is None,
        count=count,
        refines=options.offline and count is None,
    )
    if live:
        _check_live(plan)
    if not pixels:
        options.refuse(("appearance",), f"without pixels: {GIVE_VIDEO}")
        if options.camera_is("images"):
            raise InputError(f"--camera-motion images needs pixels: {GIVE_VIDEO}")
    if count is not None or not (embeddings or appearance):
        options.refuse(("reentry",), "here: it needs --appearance or --embeddings, and no --count")
    if not plan.refines and options.preset_name != "auto":
        options.refuse(("reentry",), f"to {options.preset_name} online: add --offline, or use the tracker auto")
    if embeddings:
        options.refuse(("appearance",), "together with --embeddings: give one or the other")
        if not boxes:
            raise InputError("--embeddings has a row for each detection of a file: give that file with --detections")
    if plan.blob_ids:
        _check_blob_tracker(options)
    if motion:
        names = ("classes", "min_score", "detect_every") + (() if options.camera_is("off") else ("camera_motion",))
        options.refuse(names, "to the motion detector, which is a video's default: choose one with --detector")
    else:
        options.refuse(MOTION, "here: it belongs to the motion detector, which this run does not use")
    return plan


def _check_blob_tracker(options: Options) -> None:
    """A setting must never change which tracker runs, so one that needs another tracker is refused."""
    for name in [*options.chosen_settings(), *options.given("cost")]:
        raise InputError(
            f"{name} does not apply to the blob tracker, which follows the motion detector's objects: "
            "leave it out, or add --tracker auto to track their boxes instead"
        )


def _check_live(plan: Plan) -> None:
    options = plan.options
    options.refuse(("offline", "count"), "to a live input, which has no end: record it, or refine the result later")
    options.refuse(("start",), "to a live input, which starts now")
    if plan.count is not None:
        raise InputError("an arena's count does not apply to a live input, which has no end: leave it out")
    if not plan.blob_ids:
        options.refuse(("arenas",), "to a live input, other than with the default detector and tracker")
    if options.has_camera_table():
        raise InputError("a --camera-motion file does not apply to a live input: leave it out, or give images or off")
