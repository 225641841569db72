"""One review: a video, its journal, the documents that follow from the journal, and the job that is running."""

import hashlib
import logging
import re
import secrets
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import trackline.review.jobs as jobs
from trackline.analysis.render.layer import PALETTE
from trackline.boxes import clip, grow, whole_pixels
from trackline.checks import FrameNumber, check
from trackline.errors import InputError
from trackline.ground import read_ground
from trackline.io.guard import protecting, sampled_digest
from trackline.io.kinds import STILL_SUFFIXES
from trackline.io.output import check_output
from trackline.io.video import Frame, Video, fit
from trackline.pipeline.config import read_config, write_config
from trackline.pipeline.options import PLACES, Options
from trackline.privacy.paint import paint
from trackline.review.frames import Frames, jpeg
from trackline.review.journal import Action, ConflictError, Followed, Journal, Result, Settings, Step
from trackline.review.tracks import TrackDocument, marks_of
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.review.masks import MaskDocument

_EDITABLE = (
    *("detector", "classes", "count", "offline", "polarity", "threshold", "body_size"),
    *("fps", "scale", "unit", "ground", "arenas", "zones", "lines"),
)
"""The options that the page shows. The others stay as the settings file has them."""
_TRIAL_SECONDS = 2.0
_THUMBNAIL = 160
_LARGEST_SIDE = 4096

_log = logging.getLogger(__name__)


class Session:
    """All that the server knows. Its methods may be called from several threads.

    The tables are read in the background, so that the page opens at once however long they are.
    """

    def __init__(self, video: Path, table: Path | None, *, masks: bool, config: Path | None, folder: Path | None):
        self.video, self.frames = (source := Video(video)), Frames(source)
        if table is not None and not table.is_file():
            raise InputError(f"{table} is no file: give the tracks or the masks of {video.name}, or leave it out")
        self._name = video.absolute().stem
        self.folder = folder or video.absolute().with_name(f"{self._name}-review")
        self._config, self._work = config or self.folder / "settings.toml", self.folder / "work"
        self._given = {} if table is None else {"masks" if masks or _looks_like_masks(table) else "tracks": table}
        # Corrections suit only the files that they were made on, so each pair of files has its own journal.
        files = [*(source.pictures[:1] or [video]), *self._given.values()]
        key = hashlib.sha256(repr([*self._given, *map(sampled_digest, files)]).encode()).hexdigest()[:12]
        self._path = self._work / f"{(table or video.absolute()).stem[:60]}-{key}.json"
        try:
            check_output(self._path)
        except InputError as error:
            raise InputError(f"{error} with --out") from error
        self._problems: dict[str, str] = {}
        if not self._path.exists() and any(p.stem[:-12] == self._path.stem[:-12] for p in self._work.glob("*.json")):
            self._problems["notice"] = (
                "The files have changed since the last review, so its corrections are not applied."
            )
        self._base = read_config(self._config) if self._config.exists() else Options()
        self._journal, found = Journal.read(self._path), _editable(self._base)
        self._stored = self._journal.revision
        if not self._journal.done or _editable(self._options(self._journal.settings.table)[0]) != found:
            self._journal = self._journal.after(Settings(table=found))
        self._tracks: TrackDocument | None = None
        self._masks: MaskDocument | None = None
        self._trial: Tracks | None = None
        self._job: jobs.Job | None = None
        self.preview, self._times, self._loading, self._version = b"", None, True, 0
        self._lock, self._thumbnail_lock = threading.RLock(), threading.Lock()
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
                options = self._options(after.settings.table)[0]
                if after.settings.table != before.settings.table:
                    with protecting("review", [self.video.path]):
                        write_config(self._config, options)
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
            path, options = self.video.path, self._options(self._journal.settings.table)[0]
            out, frame = (
                self._work / f"{name}-{secrets.token_hex(4)}.csv",
                check("frame", given.get("frame", 1), FrameNumber),
            )
            task: tuple[Any, ...]
            if name == "track":
                out = out.with_suffix(".parquet")
                task = jobs.find_tracks, (path, options, out), lambda _: self.do(Result(do="tracks", file=out.name))
            elif name == "try":
                last = min(frame + round(_TRIAL_SECONDS * self.video.rate), self.video.length or frame)
                task = jobs.try_detector, (path, options, frame, last), self._show_trial
            elif name == "plan":
                hide = check("hide", given.get("hide"), Literal["faces", "plates", "faces,plates"])
                task = jobs.find_masks, (path, hide, out), lambda _: self.do(Result(do="masks", file=out.name))
            elif name == "follow":
                task = jobs.follow, (path, frame, given.get("box"), out), lambda _: self.do(Followed(file=out.name))
            elif name == "export-tracks" and self._tracks:
                edits = [step.text for step in self._journal.history("tracks")[1] if step.text]
                paths = self._track_exports(options)
                task = (
                    jobs.export_tracks,
                    (path, self._tracks.path, edits, options, paths),
                    self._noting("tracks", paths, {}),
                )
            elif name == "export-masks" and self._masks:
                if not len(self._masks.painted):
                    raise InputError("nothing is hidden, so the copy would not be anonymised: add a mask first")
                suffix = (
                    path.suffix
                    if path.suffix.lower() in (*STILL_SUFFIXES, ".mov", ".mkv")
                    else ".jpg"
                    if self.video.is_still
                    else ".mp4"
                )
                paths = {"video": self._output(f"anonymised{suffix}"), "masks": self._output("masks.csv")}
                arguments = path, self._masks.painted, given.get("style", "solid"), given.get("sound", True), paths
                task = jobs.export_masks, arguments, self._noting("masks", paths, given)
            else:
                raise InputError(f"there is nothing to do for {name!r}")
            self._job = jobs.Job(name, *task)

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
        if show == "trial" and (trial := self._trial):
            marks = marks_of(trial, trial.id, number)
        if style and self._masks:
            paint(image := frame.bgr(frame.size), self._masks.painted_boxes(number), style)
            image = image if size == frame.size else Frame.from_bgr(image, number, frame.time).bgr(size)
        else:
            image = frame.bgr(size)
        return marks, jpeg(image)

    def thumbnail(self, id: int) -> bytes:
        """What a track of masks covers, as a small JPEG."""
        if self._masks is None:
            raise InputError("there are no masks")
        number, box = self._masks.portrait(id)
        with self._thumbnail_lock:  # one at a time, so that the viewer stays quick
            frame = next(self.video.pick([number]))
        x1, y1, x2, y2 = whole_pixels(clip(grow(box[None], 0.1), frame.size))[0].astype(int).tolist()
        crop = frame.bgr(frame.size)[min(y1, frame.size[1] - 1) : max(y2, 1), min(x1, frame.size[0] - 1) : max(x2, 1)]
        step = max(1, max(crop.shape) // _THUMBNAIL)
        return jpeg(crop[::step, ::step])

    def exported(self, name: str) -> Path | None:
        """The path of a file that this review has exported."""
        names = [each for export in self._journal.exports.values() for each in export["files"]]
        return self.folder / name if name in names and (self.folder / name).is_file() else None

    def _open(self) -> None:
        with self._lock:
            self._follow(self._journal)
            try:
                times = self.video.scan().times
                assert times is not None
                even = np.abs(times - np.linspace(0, times[-1], len(times))).max() < 0.002
                self._times = times[[0, -1]].tolist() if even else times.round(3).tolist()
            except Exception as error:
                self._problems["video"] = jobs.explain(error)
            self._loading = False
            self._publish()

    def _follow(self, journal: Journal, *, strict: bool = False) -> None:
        """Bring both documents to a journal's state. Unless `strict`, an error is shown in place of its document."""
        for kind, advance in (("tracks", self._tracks_after), ("masks", self._masks_after)):
            file, steps = journal.history(kind)
            if strict and (file, steps) == self._journal.history(kind):
                continue
            try:
                document = advance(self._work / file if file else self._given.get(kind), steps)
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
            self._masks if self._masks and self._masks.path == path else MaskDocument(path, self.video, self._work)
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
            kind: export | {"current": export["digest"] == self._digest(kind)}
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
            "folder": _text(self.folder.absolute()),
            "config": _text(self._config.absolute()),
            "given": next(iter(self._given), None),
            "palette": PALETTE,
            "settings": journal.settings.model_dump() | {"ground": self._options(journal.settings.table)[1]},
            "tracks": self._tracks and self._tracks.summary(),
            "masks": self._masks and self._masks.summary(),
            "trial": None if self._trial is None else len(np.unique(self._trial.id)),
            "problems": {name: _text(text) for name, text in self._problems.items()},
            "exports": exports,
            "undo": _label(journal.steps[journal.done - 1]) if journal.done > 1 else None,
            "redo": _label(journal.steps[journal.done]) if journal.done < len(journal.steps) else None,
        }

    def _check_current(self, revision: int | None) -> None:
        stored = Journal.read(self._path)
        if stored.revision != self._stored and stored.done:  # a second server has the same files open
            self._journal, self._stored = stored, stored.revision
            self._follow(stored)
            self._publish()
        if revision not in (None, self._journal.revision):
            raise ConflictError("Something was changed in another tab. This one now shows it: please try again.")

    def _store(self, journal: Journal) -> None:
        journal.write(self._path)
        self._journal, self._stored = journal, journal.revision

    def _options(self, table: dict[str, Any]) -> tuple[Options, str]:
        """The options for the page's settings, and a word on the ground, which is left out until it is right."""
        given = {name: table[name] for name in _EDITABLE if table.get(name) is not None}
        try:
            ground = read_ground(given.pop("ground", None))
            note = ground.describe() if ground else ""
        except InputError as error:
            ground, note = None, f"Not in use: {error}."
        if ground:
            given |= {"ground": ground, "scale": None, "unit": None}
        return replace(self._base, **{name: getattr(Options(), name) for name in _EDITABLE} | given), note

    def _show_trial(self, result: bytes | Tracks) -> None:
        with self._lock:
            self.preview, self._trial = (result, None) if isinstance(result, bytes) else (b"", result)
            self._publish()

    def _output(self, ending: str) -> Path:
        """A name in the folder that is not the table under review."""
        path = self.folder / f"{self._name}-{ending}"
        taken = path.exists() and any(path.samefile(given) for given in self._given.values())
        return path.with_stem(f"{path.stem}-corrected") if taken else path

    def _track_exports(self, options: Options) -> dict[str, Path]:
        endings = {
            "corrected": "tracks.csv",
            "report": "report.html",
            "tracks": "per-track.csv",
            "bins": "per-minute.csv",
        }
        tables = ["visits"] * bool(options.zones) + ["crossings"] * bool(options.lines)
        tables += ["counts"] * bool(tables)
        return {name: self._output(ending) for name, ending in (endings | {n: f"{n}.csv" for n in tables}).items()}

    def _noting(self, kind: str, paths: dict[str, Path], options: dict[str, Any]) -> Any:
        """A function that notes an export, of the state as it is now, in the journal."""
        export = {"files": [path.name for path in paths.values()], "options": options, "digest": self._digest(kind)}

        def note(_: None) -> None:
            with self._lock:
                self._check_current(None)
                self._store(self._journal.model_copy(update={"exports": self._journal.exports | {kind: export}}))
                self._publish()

        return note

    def _digest(self, kind: str) -> str:
        """Changes whenever an export of tracks or of masks would."""
        file, steps = self._journal.history(kind)
        steps = [step for step in steps if getattr(step, "text", True)]
        return hashlib.sha256(
            repr([file, steps, kind == "tracks" and self._journal.settings.table]).encode()
        ).hexdigest()


def _editable(options: Options) -> dict[str, Any]:
    table = {name: getattr(options, name) for name in options.given(*_EDITABLE)}
    places = {name: {place.name: place.to_table() for place in table[name]} for name in PLACES if name in table}
    return table | places | ({"ground": table["ground"].to_table()} if "ground" in table else {})


def _looks_like_masks(table: Path) -> bool:
    """A masks file has a `footage` column, or rectangles with no id or score. Only the first lines are read."""
    with table.open("rb") as file:
        words = set(re.findall(rb"[a-z_]+", file.read(500).replace(b"\0", b"").lower()))
    has_more = any(part in word for word in words for part in (b"id", b"track", b"score", b"conf"))
    return b"footage" in words or ({b"frame", b"w", b"h"} <= words and not has_more)


def _label(step: Step) -> str:
    names = {"settings": "the change to the set-up", "tracks": "the tracking run", "masks": "the search for masks"}
    names |= {"edit": "looks right", "followed": "the drawn mask", "cover": "the drawn mask", "trim": "the trim"}
    return getattr(step, "text", "") or names.get(step.do, "the choice of what to hide")


def _text(value: object) -> str:
    """File names need not be valid Unicode, but JSON must be."""
    return str(value).encode(errors="replace").decode()
