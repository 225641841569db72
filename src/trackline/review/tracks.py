"""The tracks under review: the journal's edits applied to them, and what the page shows of them."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trackline.analysis.edit import edit
from trackline.analysis.measure import with_video
from trackline.analysis.measure.rows import Rules
from trackline.analysis.measure.switch_candidates import distinct
from trackline.analysis.measure.tables import Measurements
from trackline.boxes import bounds, centres, obb_corners
from trackline.errors import InputError
from trackline.indexing import groups, rows_by, rows_equal_to
from trackline.io.tables.files import read_tracks
from trackline.io.video import Video
from trackline.review.journal import Edit
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Floats, Ints

_LONG_BYTES = 4_000_000
_FIRST_BYTES, _FIRST_ROWS = 500_000, 20_000
"""How much is read of a long text or Parquet table for the first screen."""
_MOST_DOUBTS = 200
_TRAIL_POINTS, _TRAIL_SECONDS = 10, 1.0
_TIMELINE_STEPS = 1000
"""A gap shorter than one such step of the video does not show in the timeline."""
_ID = re.compile(r"(?<!from )(?<!to )\b\d+")

Json = dict[str, Any]


class TrackDocument:
    """A table of tracks, and the present id of each of its rows: -1 once it is deleted.

    An edit passes only the rows of the ids that it names through `edit`, so it is quick however long the table is.
    """

    def __init__(self, path: Path, video: Video) -> None:
        self.path, self.table = path, replace(with_video(read_tracks(path, video=video), video), evidence=None)
        self.ids, self._applied = self.table.id.copy(), list[tuple[str, Ints, Ints]]()
        self._rows_of = rows_by(self.table.id)
        self._spans = {id: spans_of(self.table, rows) for id, rows in self._rows_of.items()}
        self._checked: dict[int, str] = {}
        self.doubts: list[Json] | None = None

    def find_doubts(self) -> None:
        """List the doubts of the table as it was read. This is the slow part, so it is a step of its own."""
        self.doubts = [
            self._anchored(each) for each in distinct(Measurements(self.table, Rules()).doubts, _MOST_DOUBTS)
        ]

    def apply(self, steps: list[Edit]) -> None:
        """Bring the ids to the state after these steps, undoing the edits that are no longer among them."""
        texts = [step.text for step in steps if step.text]
        while [text for text, _, _ in self._applied] != texts[: len(self._applied)]:
            self._set_ids(*self._applied.pop()[1:])
        for text in texts[len(self._applied) :]:
            named = [int(id) for id in _ID.findall(text.lower()) if len(id) < 19]
            rows = np.flatnonzero(np.isin(self.ids, named, kind="sort"))
            part = np.union1d(rows, [self.ids.argmax()] if self._spans else rows)  # a split takes the highest id + 1
            edited = edit(replace(self.table.take(part), id=self.ids[part], row=part, extra={}), text)
            ids = np.full(len(part), -1)
            ids[np.searchsorted(part, edited.row)] = edited.id
            self._applied.append((text, part, self.ids[part]))
            self._set_ids(part, ids)
        self._checked = {step.doubt: "fixed" if step.text else "right" for step in steps if step.doubt is not None}

    def marks(self, frame: int) -> Json:
        """What to draw on a frame."""
        return marks_of(self.table, self.ids, frame, trails=True)

    def summary(self) -> Json:
        """The timeline and the doubts."""
        doubts = None if self.doubts is None else [self._describe(*each) for each in enumerate(self.doubts)]
        lanes = [{"id": id, "spans": self._spans[id]} for id in sorted(self._spans)]
        return {"lanes": lanes, "doubts": doubts, "edits": len(self._applied)}

    def _set_ids(self, rows: Ints, ids: Ints) -> None:
        touched = np.union1d(self.ids[rows], ids)
        self.ids[rows] = ids
        for id in touched[touched >= 0].tolist():
            self._spans[id] = spans_of(self.table, np.flatnonzero(self.ids == id))
        self._spans = {id: spans for id, spans in self._spans.items() if spans}

    def _anchored(self, doubt: Json) -> Json:
        """A doubt with the `rows` at which its ids can be read again, and the `box` that they stay in for a second."""
        rows, near, lead = {}, [], round(self.table.footage.fps or DEFAULT_FPS)
        at = doubt["last_frame"] if doubt["edit"].startswith("split") else doubt["frame"]
        for id in map(int, _ID.findall(doubt["edit"])):
            own = self._rows_of[id]
            start, row, stop = np.searchsorted(
                self.table.frame[own], (doubt["frame"] - lead, at, doubt["frame"] + lead)
            )
            rows[id] = own[min(row, len(own) - 1)]
            near += [rows[id], *own[start:stop]]
        return doubt | {"rows": rows, "box": bounds(self.table.box[near]).tolist()}

    def _describe(self, index: int, doubt: Json) -> Json:
        """A doubt in the ids of now, since an edit of an earlier moment changes those that follow it."""
        now = {id: int(self.ids[row]) for id, row in doubt["rows"].items()}
        status = self._checked.get(index) or ("gone" if len(set(now.values()) - {-1}) < len(now) else None)
        named = doubt | {name: now.get(doubt[name]) for name in ("id", "other_id")}
        return {name: doubt[name] for name in ("kind", "frame", "first_frame", "last_frame", "box")} | {
            "title": doubt["wording"].format(**named),
            "edit": _ID.sub(lambda found: str(now[int(found[0])]), doubt["edit"]),
            "ids": list(now.values()),
            "status": status,
        }


def first_rows(path: Path, video: Video) -> Tracks | None:
    """The start of a long table, or None if it is short or cannot be read in part. Reading it whole reports errors."""
    try:
        if path.stat().st_size < _LONG_BYTES:
            return None
        with path.open("rb") as file:
            if path.suffix.lower() == ".parquet":
                return read_tracks(pl.read_parquet(file, n_rows=_FIRST_ROWS))
            with tempfile.TemporaryDirectory() as folder:
                (part := Path(folder, path.name)).write_bytes(file.read(_FIRST_BYTES).rpartition(b"\n")[0])
                return read_tracks(part, video=video)
    except (InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None


def marks_of(table: Tracks, ids: Ints, frame: int, *, faint: Any = None, trails: bool = False) -> Json:
    """A frame's rows as [id, x1, y1, x2, y2, faint], with their oriented boxes, keypoints and earlier centres."""
    rows = rows_equal_to(table.frame, frame)
    live, shown = ids[rows] >= 0, table.take(rows)
    faint = shown.source != Source.DETECTED if faint is None else faint
    marks = {"rows": _listed(np.column_stack([ids[rows], shown.box, faint])[live])}
    if shown.obb is not None:
        marks["corners"] = _listed(obb_corners(shown.obb)[live])
    if shown.keypoints is not None:
        marks["keypoints"] = _listed(shown.keypoints[live, :, :2])
    if trails:
        step = max(1, round(_TRAIL_SECONDS * (table.footage.fps or DEFAULT_FPS) / _TRAIL_POINTS))
        earlier = np.r_[
            tuple(rows_equal_to(table.frame, (frame - 1) // step * step - k * step) for k in range(_TRAIL_POINTS))
        ]
        marks["trail"] = _listed(np.column_stack([ids[earlier], centres(table.box[earlier])]).ravel())
    return marks


def _listed(values: Floats) -> Any:
    """The values as nested lists for JSON. It has no NaN, so a missing point is put far outside the picture."""
    return np.nan_to_num(values, nan=-1e6, posinf=1e6, neginf=-1e6).round(1).tolist()


def spans_of(table: Tracks, rows: Ints) -> list[list[int]]:
    """The first and last frame of each stretch of one track's rows."""
    frames = table.frame[rows]
    joined = np.diff(frames, prepend=0) <= 1 + (table.footage.length or int(table.frame[-1])) // _TIMELINE_STEPS
    return list(frames[np.column_stack(groups(joined))].tolist())
