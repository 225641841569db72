"""Live tracking: a camera, stream or video in, each frame's tracks and events out as they happen."""

from __future__ import annotations

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trackline.errors import InputError
from trackline.indexing import rows_equal_to
from trackline.io.guard import protecting
from trackline.io.kinds import is_live, is_path, output_format
from trackline.io.output import PathLike, atomic, check_output
from trackline.pipeline.config import gather_options
from trackline.pipeline.inputs import Inputs, open_inputs
from trackline.pipeline.options import Options
from trackline.pipeline.outputs import STDOUT, json_lines, log_counts, new_events, overlay_keywords
from trackline.pipeline.plan import Plan, make_plan
from trackline.pipeline.track import plan_for, track_inputs
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.analysis.events import Event
    from trackline.io.video import Frame

Step = tuple["Frame", Tracks]
Steps = Generator[Step, None, None]

_log = logging.getLogger(__name__)


def track_live(
    source: PathLike | int,
    *,
    on_event: Callable[[Event], object] | None = None,
    config: PathLike | Options | None = None,
    **options: Any,
) -> LiveRun:
    """Yield each frame with its tracks, until the input ends or the loop is left.

    Parameters
    ----------
    source
        A camera's number, a stream's URL, or a video file or folder of pictures. If the loop is slower than a camera or
        stream, frames are dropped, and the rest keep their true times. A lost stream is opened again. A file loses no
        frame. With the motion detector, `arenas`, `offline` or `count`, it is tracked whole before the first frame.
    on_event
        Called with each event, as `Events` gives them, before the frame at which it became certain is yielded.
        The tracks that are left get their end events when the run ends or is closed.
    config, **options
        As for `track`. A camera or stream refuses those that need a whole sequence.

    Returns
    -------
    A generator of pairs of a frame and its `Tracks`. Its `counts` are the running counts, as in `Events`.
    """
    chosen = gather_options(config, options)
    if not (on_event is None or callable(on_event)):
        raise InputError("on_event must be a function that takes an event, such as print")
    if is_live(source):
        plan = make_plan(chosen, live=True)
        from trackline.io.video.stream import Stream

        return LiveRun(_follow(Stream(source).frames(), plan, chosen.fps), chosen, on_event)  # type: ignore[arg-type]
    inputs = open_inputs(source, chosen, drawn=Path(source).is_dir()) if is_path(source) else Inputs()
    if inputs.video is None:
        raise InputError("track_live takes a camera's number, a stream's URL or a video: for boxes, call track")
    return LiveRun(_play(inputs, chosen), chosen, on_event)


class LiveRun(Generator[Step, None, None]):
    """The frames of a run with their tracks, which are counted as they pass."""

    def __init__(self, steps: Steps, options: Options, on_event: Callable[[Event], object] | None) -> None:
        self._events, self._on_event = new_events(options, wanted=on_event is not None), on_event
        self._steps = self._counted(steps)
        self.counts = {} if self._events is None else self._events.counts
        """``counts[place][way][class]`` so far. A way is a line's direction, or "enter" or "exit"."""

    def send(self, value: None) -> Step:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Step:
        return self._steps.throw(*error)

    def _counted(self, steps: Steps) -> Steps:
        try:
            for frame, tracks in steps:
                if self._events is not None:
                    self._tell(self._events.feed(tracks, time=frame.time, frame=frame.number))
                yield frame, tracks
        finally:
            steps.close()
            if self._events is not None:
                self._tell(self._events.finish())

    def _tell(self, events: list[Event]) -> None:
        if self._on_event is not None:
            for event in events:
                self._on_event(event)


def write_live(
    source: str | int,
    out: PathLike | None,
    render: PathLike | None,
    events: PathLike | None,
    *,
    options: Options,
    format: str | None,
    style: str | None,
    labels: str | None,
    overwrite: bool,
) -> None:
    """Write JSON lines, a whole frame at a time, until Ctrl-C or `options.end`."""
    from trackline.io.tables.writers import encode_tracks

    if (format or out) and output_format(out or "", format) != "jsonl":
        raise InputError("a live input is written as JSON lines: name a .jsonl file, or leave out -o for stdout")
    for path in (out, events):
        if path not in (None, STDOUT):  # what was recorded live cannot be made again
            check_output(path, overwrite=overwrite or not (Path(path).exists() and Path(path).stat().st_size))
    plan, stop = make_plan(options, live=True), threading.Event()
    from trackline.io.video.stream import Stream

    stream = Stream(source, stop)
    if render is not None:
        from trackline.analysis.render.overlay import Overlay
        from trackline.io.video_writer import check_video_output, write_video

        check_video_output(render, overwrite=overwrite)
        overlay = Overlay(**overlay_keywords(options, style, labels))
    with ExitStack() as cleanup:
        cleanup.enter_context(_stopping_on_signals(stop))
        cleanup.enter_context(protecting(f"track from {time.time_ns()}", []))  # no other run has the same input
        files: dict[PathLike, Any] = {STDOUT: sys.stdout}
        out, video = out or (None if events == STDOUT else STDOUT), None

        def write(path: PathLike | None, text: str) -> None:
            if path is not None:  # nothing is created, or set aside, before the stream has answered
                files[path] = files.get(path) or cleanup.enter_context(_create(Path(path)))
                files[path].write(text)
                files[path].flush()

        on_event = None if events is None else lambda event: write(events, json_lines([event]))
        with closing(LiveRun(_follow(stream.frames(), plan, options.fps), options, on_event)) as run:
            for frame, tracks in run:
                write(out, encode_tracks(tracks, "jsonl").decode() if out and len(tracks) else "")
                write(events, "")
                if render is not None:
                    video = video or cleanup.enter_context(write_video(render, fps=stream.rate))
                    overlay.annotate(frame, tracks)
                    video.write(frame)
    _log.info("Tracked %d of the %d frames received.", stream.delivered, stream.received)
    log_counts(run.counts)


def _follow(frames: Generator[Frame, None, None], plan: Plan, fps: float | None) -> Steps:
    from trackline.pipeline.online import OnlinePipeline

    pipeline, end = OnlinePipeline(plan, fps), plan.frames.end
    pipeline.warm_up()
    with closing(frames):
        for frame in frames:
            if frame.number <= (end or frame.number):
                yield frame, pipeline(frame)
            if end and frame.number >= end:
                return


def _play(inputs: Inputs, options: Options) -> Steps:
    """A file's frames. They are tracked one by one, unless a stage of the plan needs the whole file."""
    video, plan, fps = inputs.video, plan_for(inputs, options), options.fps
    assert video is not None

    def frames() -> Generator[Frame, None, None]:
        with closing(video.frames(options.start, options.end)) as decoded:
            for frame in decoded:
                yield replace(frame, time=(frame.number - 1) / fps) if fps else frame

    if plan.boxes_from == "detector" and not (plan.refines or plan.count or options.arenas or inputs.camera_motion):
        yield from _follow(frames(), plan, fps or video.footage.fps)
        return
    tracks = replace(track_inputs(inputs, options), evidence=None)
    for frame in frames():
        yield frame, tracks.take(rows_equal_to(tracks.frame, frame.number))


def _create(path: Path) -> Any:
    """Open a file that is written as the frames come, once whatever had its name is out of the way."""
    if not path.exists() or path.stat().st_size:
        with atomic(path):
            pass
    return path.open("w", encoding="utf-8", newline="")


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the run between two frames. A second Ctrl-C ends it at once."""

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
