"""One review: a video, its journal, the documents that follow from the journal, and the job that is running."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import trackline.review.jobs as jobs
from trackline.analysis.render.layer import PALETTE
from trackline.checks import FrameNumber, check
from trackline.errors import InputError
from trackline.io.video import Frame, Video, fit
from trackline.privacy.paint import paint
from trackline.review.files import Files, editable
from trackline.review.frames import Frames, jpeg
from trackline.review.journal import Action, ConflictError, Followed, Journal, Result, Settings, Step, describe
from trackline.review.tracks import TrackDocument, first_rows, marks_of
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.review.masks import MaskDocument

_TRIAL_SECONDS = 2.0
_FIRST_SCREEN_SECONDS = 2.0
_LARGEST_SIDE = 4096


class Session:
    """All that the server knows. Its methods may be called from several threads.

    The tables are read in the background, so that the page opens at once however long they are. Until then, it is shown
    the first rows of a long table of tracks.
    """

    def __init__(self, video: Path, table: Path | None, *, masks: bool, config: Path | None, folder: Path | None):
        self.video, self.frames = (source := Video(video)), Frames(source)
        self.files = files = Files(source, table, masks=masks, config=config, folder=folder)
        changed = "The files have changed since the last review, so its corrections are not applied."
        self._problems = {"notice": changed} if files.have_changed() else {}
        self._journal, found = Journal.read(files.journal), editable(files.found)
        self._stored = self._journal.revision
        if not self._journal.done or editable(files.options(self._journal.settings.table)[0]) != found:
            self._journal = self._journal.after(Settings(table=found))
        self._tracks: TrackDocument | None = None
        self._masks: MaskDocument | None = None
        self._trial: Tracks | None = None
        self._job: jobs.Job | None = None
        self.preview, self._times, self._loading, self._version = b"", None, True, 0
        self._lock = threading.RLock()
        file, edits = self._journal.history("tracks")
        path = files.work / file if file else files.given.get("tracks")
        self._first_rows = first_rows(path, source) if path and not any(edit.text for edit in edits) else None
        self._shown = threading.Event()
        self._publish()
        threading.Thread(target=self._open, daemon=True).start()

    def status(self, version: int) -> dict[str, Any]:
        """The job's progress, and the whole state if it is no longer at this `version`."""
        job, state = self._job and dict(self._job.status), self._state  # in this order, a finished job shows its result
        return {"job": job} | ({} if version == state["version"] else {"state": state})

    def do(self, action: Action | Step, revision: int | None = None) -> None:
        """Take a step, undo one or redo one. If that fails, nothing changes."""
        with self._lock:
            self._check_current(revision)
            before, after = self._journal, self._journal.after(action)
            try:
                self._follow(after, strict=action.do not in ("undo", "redo"))
                if after.settings.table != before.settings.table:
                    self.files.save_settings(after.settings.table)
                self._store(after)
            except Exception:
                self._follow(before)
                raise
            finally:
                self._publish()

    def start(self, name: str, given: dict[str, Any], revision: int) -> None:
        """Start one of the page's jobs."""
        with self._lock:
            self._check_current(revision)
            if self._job and self._job.status["state"] == "running":
                raise InputError("another run is in progress: wait for it, or cancel it")
            self._job = jobs.Job(name, *self._task(name, given))

    def cancel(self) -> None:
        """End the running job, if there is one."""
        if self._job:
            self._job.cancel()

    def close(self) -> None:
        """End the job and the reader."""
        self.cancel()
        self.frames.close()

    def frame(self, number: int, side: int, show: str, style: str | None) -> tuple[dict[str, Any], bytes]:
        """What to draw on a frame, and the frame as a JPEG no larger than `side`, with the masks painted in `style`."""
        frame, size = self.frames.get(number), fit(self.video.size, min(side, _LARGEST_SIDE))
        document = {"tracks": self._tracks, "masks": self._masks}.get(show)
        marks = document.marks(number) if document else {"rows": []}
        if not document and (table := {"trial": self._trial, "tracks": self._first_rows}.get(show)):
            marks = marks_of(table, table.id, number)
        if style and self._masks:
            paint(image := frame.bgr(frame.size), self._masks.painted_boxes(number), style)
            image = image if size == frame.size else Frame.from_bgr(image, number, frame.time).bgr(size)
        else:
            image = frame.bgr(size)
        self._shown.set()
        return marks, jpeg(image)

    def thumbnail(self, id: int) -> bytes:
        """What a track of masks covers, as a small JPEG."""
        if self._masks is None:
            raise InputError("there are no masks")
        return self.frames.thumbnail(*self._masks.portrait(id))

    def exported(self, name: str) -> Path | None:
        """The path of a file that this review has exported."""
        names = [each for export in self._journal.exports.values() for each in export["files"]]
        return path if name in names and (path := self.files.folder / name).is_file() else None

    def _task(self, name: str, given: dict[str, Any]) -> tuple[Any, ...]:
        """A job's function, its arguments, and what to do with its result."""
        path, options = self.video.path, self.files.options(self._journal.settings.table)[0]
        out, frame = self.files.new_result(name), check("frame", given.get("frame", 1), FrameNumber)
        if name == "track":
            return jobs.find_tracks, (path, options, out), lambda _: self.do(Result(do="tracks", file=out.name))
        if name == "try":
            last = min(frame + round(_TRIAL_SECONDS * self.video.rate), self.video.length or frame)
            return jobs.try_detector, (path, options, frame, last), self._show_trial
        if name == "plan":
            hide = check("hide", given.get("hide"), Literal["faces", "plates", "faces,plates"])
            return jobs.find_masks, (path, hide, out), lambda _: self.do(Result(do="masks", file=out.name))
        if name == "follow":
            return jobs.follow, (path, frame, given.get("box"), out), lambda _: self.do(Followed(file=out.name))
        if name == "export-tracks" and self._tracks:
            edits = [step.text for step in self._journal.history("tracks")[1] if step.text]
            paths = self.files.track_exports(options)
            return jobs.export_tracks, (path, self._tracks.path, edits, options, paths), self._noting("tracks", paths)
        if name == "export-masks" and self._masks:
            if not len(masks := self._masks.painted):
                raise InputError("nothing is hidden, so the copy would not be anonymised: add a mask first")
            paths, how = self.files.mask_exports(), self._journal.painting
            return jobs.export_masks, (path, masks, how.style, how.sound, paths), self._noting("masks", paths)
        raise InputError(f"there is nothing to do for {name!r}")

    def _open(self) -> None:
        if self._first_rows:  # reading the rest would hold up the first screen
            self._shown.wait(_FIRST_SCREEN_SECONDS)
        with self._lock:
            self._follow(self._journal)
            try:
                times = self.video.scan().times
                assert times is not None
                even = np.abs(times - np.linspace(0, times[-1], len(times))).max() < 0.002
                self._times = times[[0, -1]].tolist() if even else times.round(3).tolist()
            except Exception as error:
                self._problems["video"] = jobs.explain(error)
            self._loading, self._first_rows = False, None
            self._publish()

    def _follow(self, journal: Journal, *, strict: bool = False) -> None:
        """Bring both documents to a journal's state. Unless `strict`, an error is shown in place of its document."""
        for kind, advance in (("tracks", self._tracks_after), ("masks", self._masks_after)):
            file, steps = journal.history(kind)
            if strict and (file, steps) == self._journal.history(kind):
                continue
            try:
                document = advance(self.files.work / file if file else self.files.given.get(kind), steps)
                self._problems.pop(kind, None)
            except Exception as error:
                if strict:
                    raise
                document, self._problems[kind] = None, jobs.explain(error)
            setattr(self, f"_{kind}", document)

    def _tracks_after(self, path: Path | None, steps: list[Any]) -> TrackDocument | None:
        if path is None:
            if steps:
                raise InputError("there are no tracks to correct")
            return None
        if (document := self._tracks) is None or document.path != path:
            document = TrackDocument(path, self.video)
            threading.Thread(target=self._find_doubts, args=(document,), daemon=True).start()
        document.apply(steps)
        return document

    def _masks_after(self, path: Path | None, steps: list[Any]) -> "MaskDocument | None":
        if path is None and not steps:
            return None
        from trackline.review.masks import MaskDocument  # it loads Numba, which tracks do not need

        document = (
            self._masks if self._masks and self._masks.path == path else MaskDocument(path, self.video, self.files.work)
        )
        document.apply(steps)
        return document

    def _find_doubts(self, document: TrackDocument) -> None:
        try:
            document.find_doubts()
        except Exception as error:
            document.doubts, self._problems["notice"] = [], jobs.explain(error)
        with self._lock:
            self._publish()

    def _publish(self) -> None:
        """Make the state that pages are sent. They read it without waiting for the lock."""
        journal, video = self._journal, self.video
        self._version += 1
        exports = {
            kind: export | {"current": export["digest"] == journal.digest(kind)}
            for kind, export in journal.exports.items()
        }
        aspect = float(video.pixel_aspect) ** (-1 if video.orientation.transpose else 1)
        length = video.length or video.expected_length or 1
        self._state = {
            "version": self._version,
            "revision": journal.revision,
            "loading": self._loading,
            "video": {"name": _text(video.path.absolute().name), "size": video.size, "aspect": aspect, "length": length}
            | {"times": self._times or [0, (length - 1) / float(video.rate)], "fps": float(video.rate)},
            "folder": _text(self.files.folder.absolute()),
            "config": _text(self.files.config.absolute()),
            "tab": journal.latest_kind() or next(iter(self.files.given), "setup"),
            "palette": PALETTE,
            "settings": journal.settings.model_dump() | {"ground": self.files.options(journal.settings.table)[1]},
            "tracks": self._tracks and self._tracks.summary(),
            "masks": self._masks and self._masks.summary(),
            "trial": None if self._trial is None else len(np.unique(self._trial.id)),
            "problems": {name: _text(text) for name, text in self._problems.items()},
            "painting": journal.painting.model_dump(),
            "exports": exports,
            "undo": describe(journal.steps[journal.done - 1]) if journal.done > 1 else None,
            "redo": describe(journal.steps[journal.done]) if journal.done < len(journal.steps) else None,
        }

    def _check_current(self, revision: int | None) -> None:
        stored = Journal.read(self.files.journal)
        if stored.revision != self._stored and stored.done:  # a second server has the same files open
            self._journal, self._stored = stored, stored.revision
            self._follow(stored)
            self._publish()
        if revision not in (None, self._journal.revision):
            raise ConflictError("Something was changed in another tab. This one now shows it: please try again.")

    def _store(self, journal: Journal) -> None:
        journal.write(self.files.journal)
        self._journal, self._stored = journal, journal.revision

    def _show_trial(self, result: bytes | Tracks) -> None:
        with self._lock:
            self.preview, self._trial = (result, None) if isinstance(result, bytes) else (b"", result)
            self._publish()

    def _noting(self, kind: str, paths: dict[str, Path]) -> Any:
        """A function that notes an export, of the state as it is now, in the journal."""
        export = {"files": [path.name for path in paths.values()], "digest": self._journal.digest(kind)}

        def note(_: None) -> None:
            with self._lock:
                self._check_current(None)
                self._store(self._journal.model_copy(update={"exports": self._journal.exports | {kind: export}}))
                self._publish()

        return note


def _text(value: object) -> str:
    """A file name as valid Unicode, which JSON needs and file systems do not."""
    return str(value).encode(errors="replace").decode()
