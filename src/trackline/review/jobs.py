"""Long jobs, each in a process of its own, so that it can be cancelled and cannot take the server down."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import trackline
import trackline.progress
from trackline.errors import InputError, MissingExtraError
from trackline.io.guard import protecting
from trackline.pipeline.options import Options
from trackline.tables import Tracks

_REPORT_SECONDS = 0.2


class Job:
    """Runs ``work(*arguments)`` in a new process, and passes its result to `finish` in this one.

    `status` has the job's `name`, its `state` (running, done, failed or cancelled), its `stage` with `done` of `total`
    items, the warnings as `notes`, and the `error` if it failed.
    """

    def __init__(self, name: str, work: Callable[..., Any], arguments: tuple[Any, ...], finish: Callable[[Any], None]):
        self.status: dict[str, Any] = {"name": name, "key": time.time(), "state": "running", "stage": "", "notes": []}
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._cancelled = False
        self._thread = threading.Thread(target=self._watch, args=((work, arguments), finish), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """End the process. It gets a moment to remove what it has half written."""
        self._cancelled = True
        self._process.terminate()
        self._thread.join(3)
        self._process.kill()
        self._thread.join(3)

    def _watch(self, task: tuple[Any, ...], finish: Callable[[Any], None]) -> None:
        try:
            self._pipe.send(task)
            while (message := self._pipe.recv())[0] != "result":
                kind, value = message
                if kind == "error":
                    raise InputError(value)
                self.status |= {"notes": [*self.status["notes"][-19:], value]} if kind == "note" else value
            finish(message[1])
            outcome = {"state": "done"}
        except (EOFError, ConnectionError):
            outcome = {"state": "failed", "error": "The run stopped unexpectedly, perhaps for lack of memory."}
        except Exception as error:  # whatever it is, the page must not wait for ever
            outcome = {"state": "failed", "error": explain(error)}
        self._pipe.close()
        self.status |= {"state": "cancelled"} if self._cancelled and outcome["state"] != "done" else outcome
        self._process.join()


def explain(error: Exception) -> str:
    """An error as the page shows it."""
    if isinstance(error, InputError | MissingExtraError | OSError):
        return str(error)
    logging.getLogger(__name__).error("The review met an unexpected error.", exc_info=error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error}). The terminal has the details."


def _run(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    lock, last = threading.Lock(), 0.0

    def send(kind: str, value: Any) -> None:
        try:
            with lock:
                pipe.send((kind, value))
        except OSError:  # the server is gone
            sys.exit(1)

    def report(stage: str, done: int, total: float | None) -> None:
        nonlocal last
        if time.monotonic() > last + _REPORT_SECONDS:
            last = time.monotonic()
            send("progress", {"stage": stage, "done": done, "total": total})

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno == logging.WARNING:
                send("note", record.getMessage())
            else:
                print(self.format(record), file=sys.stderr)

    trackline.progress.listener = report
    logging.getLogger().addHandler(Notes())
    logging.captureWarnings(True)
    work, arguments = pipe.recv()
    try:
        send("result", work(*arguments))
    except Exception as error:
        send("error", explain(error))


def find_tracks(video: Path, options: Options, out: Path) -> None:
    """Track the whole video into a work file."""
    trackline.write_tracks(trackline.track(video, config=options), out)


def try_detector(video: Path, options: Options, first: int, last: int) -> Any:
    """What the detector sees: the motion detector's picture of the whole video, or else the tracks of a few frames."""
    if not options.uses_motion():
        brief = replace(options, start=first, end=last, offline=False, reentry=False)
        return replace(trackline.track(video, config=brief), evidence=None)
    from trackline.io.video import Video
    from trackline.pipeline.plan import make_plan
    from trackline.review.frames import jpeg

    return jpeg(make_plan(options).new_motion_detector().preview_picture(Video(video), options.start, options.end))


def find_masks(video: Path, hide: str, out: Path) -> None:
    """Plan the masks into a work file."""
    _write_masks(trackline.plan_masks(video, hide=hide), out)


def follow(video: Path, frame: int, box: list[float], out: Path) -> None:
    """Follow a rectangle both ways, into a work file."""
    from trackline.privacy.edit import follow_box

    _write_masks(follow_box(video, frame, box), out)


def export_tracks(video: Path, source: Path, edits: list[str], options: Options, paths: dict[str, Path]) -> None:
    """Write the corrected `tracks`, the `report`, and each other table that `paths` names."""
    from trackline.analysis.measure import add_units, with_video, write_tables
    from trackline.io.video import Video

    tracks = trackline.read_tracks(source, video=video)
    tracks = trackline.edit(tracks, *edits) if edits else tracks
    tracks = trackline.read_tracks(with_video(tracks, Video(video)), fps=options.fps)
    units = {name: getattr(options, name) for name in options.given("scale", "unit", "ground")}
    tracks, rules = (
        add_units(tracks, **units) if units else tracks,
        units | {"zones": options.zones, "lines": options.lines},
    )
    tables = {name: path for name, path in paths.items() if name not in ("corrected", "report")}
    writers: tuple[Callable[[], None], ...] = (
        lambda: trackline.write_tracks(tracks, paths["corrected"]),
        lambda: write_tables(trackline.measure(tracks, **rules), tables, [source]),
        lambda: trackline.report(tracks, paths["report"], video=video, **rules),
    )
    with protecting("review", [video, source]):
        for write in trackline.progress.progress(writers, "Writing", len(writers)):
            write()


def export_masks(video: Path, masks: Tracks, style: Any, sound: bool, paths: dict[str, Path]) -> None:
    """Write the `video` with its masks painted on, and the `masks` file."""
    with protecting("review", [video]):
        trackline.anonymize(video, paths["video"], masks=masks, style=style, sound=sound, overwrite=True)
        _write_masks(masks, paths["masks"])


def _write_masks(masks: Tracks, out: Path) -> None:
    from trackline.io.tables.text import write_csv
    from trackline.privacy.mask_file import mask_table

    write_csv(mask_table(masks), out)
