"""Live tracking: a camera or a stream in, each frame's tracks out as it happens."""

from __future__ import annotations

import logging
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trackline.errors import InputError
from trackline.io.guard import protecting
from trackline.io.kinds import is_live
from trackline.io.output import PathLike, atomic, check_output
from trackline.pipeline.config import gather_options
from trackline.pipeline.options import Options
from trackline.pipeline.plan import Plan, make_plan
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.io.video import Frame
    from trackline.io.video.stream import Stream

_log = logging.getLogger(__name__)


def track_live(
    source: str | int, *, config: PathLike | Options | None = None, **options: Any
) -> Generator[tuple[Frame, Tracks], None, None]:
    """Yield each frame of a camera (a number) or a stream (a URL) with its tracks, until the loop is left.

    If the loop is too slow, frames are dropped; the rest keep their true times. A lost stream is opened again.
    `config` and `options` are those of `track`, but for the ones that need a whole sequence.
    """
    plan = make_plan(gather_options(config, options), live=True)
    return _follow(_open(source, None), plan)


def write_live(
    source: str | int,
    out: PathLike | None,
    options: Options,
    *,
    format: str | None,
    render: PathLike | None,
    style: str | None,
    overwrite: bool,
) -> None:
    """Write JSON lines, a whole frame at a time, until Ctrl-C or `options.end`."""
    from trackline.io.tables.encoding import encode_tracks, output_format

    if (format or out) and output_format(out or "", format) != "jsonl":
        raise InputError("a live input is written as JSON lines: name a .jsonl file, or leave out -o for stdout")
    if out is not None:  # what was recorded live cannot be made again
        check_output(out, overwrite=overwrite or not (Path(out).exists() and Path(out).stat().st_size))
    plan, stop = make_plan(options, live=True), threading.Event()
    stream = _open(source, stop)
    if render is not None:
        from trackline.analysis.render.overlay import Overlay
        from trackline.io.video_writer import check_video_output, write_video

        check_video_output(render, overwrite=overwrite)
        overlay = Overlay(style or "auto", zones=options.arenas + options.zones, lines=options.lines)
    with ExitStack() as cleanup:
        cleanup.enter_context(_stopping_on_signals(stop))
        cleanup.enter_context(protecting(f"track from {time.time_ns()}", []))  # no other run has the same input
        file = video = None
        for frame, tracks in cleanup.enter_context(closing(_follow(stream, plan))):
            if file is None:
                file = sys.stdout if out is None else cleanup.enter_context(_create(Path(out)))
                video = None if render is None else cleanup.enter_context(write_video(render, fps=stream.rate))
            if len(tracks):
                file.write(encode_tracks(tracks, "jsonl").decode())
                file.flush()
            if video is not None:
                overlay.draw(frame, frame.time, tracks.id, tracks.box, tracks.source != 0)
                video.write(frame)
    _log.info("Tracked %d of the %d frames received.", stream.delivered, stream.received)


def _open(source: str | int, stop: threading.Event | None) -> Stream:
    from trackline.io.video.stream import Stream

    if not is_live(source):
        raise InputError("a live input is a camera's number or a stream's URL: track files with trackline.track")
    return Stream(source, stop)


def _follow(stream: Stream, plan: Plan) -> Generator[tuple[Frame, Tracks], None, None]:
    from trackline.pipeline.online import OnlinePipeline

    pipeline, end = OnlinePipeline(plan), plan.frames.end
    pipeline.warm_up()
    with closing(stream.frames()) as frames:
        for frame in frames:
            if frame.number <= (end or frame.number):
                yield frame, pipeline(frame)
            if end and frame.number >= end:
                return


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
