"""Events as they happen: a track starts or ends, enters or leaves a zone, or crosses a line."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import trackline.analysis.events.watch as watch
from trackline.analysis.events.history import TRACK
from trackline.boxes import to_corners
from trackline.checks import BoxFormat, Fps, Seconds, checked
from trackline.core.compiler.jit import specialise
from trackline.errors import InputError
from trackline.ground import read_ground
from trackline.io.inputs import FrameReader
from trackline.regions import (
    ANCHORS,
    PATIENCE,
    PATIENCE_ROWS,
    Line,
    Lines,
    Region,
    Zones,
    read_lines,
    read_regions,
    with_anchors,
)
from trackline.tables import DEFAULT_FPS, Tracks
from trackline.types import Floats, Ints, Records, record

KINDS = ("start", "enter", "crossing", "exit", "end")
_FLOAT, _INT = np.dtype(np.float64), np.dtype(np.int64)
_NO_ROWS = np.empty(0, np.int64), np.empty((0, 4))

_INVERTED = "a box has x2 under x1, or y2 under y1: if the rows are not corners, pass the tracker's box_format here too"

Event = dict[str, Any]


class Events:
    """Turns tracks into events and running counts, one frame at a time. Its memory does not grow with time.

    An event is a dictionary with the keys ``event`` (start, end, enter, exit or crossing), ``frame``, ``time``, ``id``,
    ``class``, ``place``, ``direction`` and ``count``: how many such events this place and class have had. It arrives
    once it is certain, which is a little after the frame that it names.

    Parameters
    ----------
    zones, lines
        Places in pixels, as in a settings file: ``{"door": {"line": [[0, 300], [640, 300]]}}``.
    ground
        The ground plane. With it, places test the bottom of a box unless they name an anchor.
    fps
        Frames a second, for frames that come without a time. The default is 30.
    class_names
        Names for the class numbers, as a list or a dictionary.
    box_format
        The layout of the boxes given to `update`, as for `Tracker`.
    patience
        Seconds (and at least 30 frames) for which a track may be unseen. After that it has ended.

    Attributes
    ----------
    counts
        ``counts[place][way][class]``, where a way is a line's direction, or "enter" or "exit". Tracks without a class
        are under None.
    """

    @checked
    def __init__(
        self,
        zones: Zones = (),
        lines: Lines = (),
        *,
        ground: Any = None,
        fps: Fps | None = None,
        class_names: Sequence[str] | Mapping[int, str] = (),
        box_format: BoxFormat = "xyxy",
        patience: Seconds = PATIENCE,
    ) -> None:
        self._box_format = box_format
        plane = read_ground(ground)
        self.places: tuple[Region | Line, ...] = with_anchors(
            (*read_regions(zones), *read_lines(lines)), plane.anchor if plane else "centre"
        )
        self._fps, self._frame, self._time = fps or DEFAULT_FPS, 0, -math.inf
        self._names = dict(class_names if isinstance(class_names, Mapping) else enumerate(class_names))
        self._ways = [place.directions if isinstance(place, Line) else ("enter", "exit") for place in self.places]
        self.counts: dict[str, dict[str, dict[str | None, int]]] = {}
        for place, ways in zip(self.places, self._ways):
            self.counts.setdefault(place.name, {}).update({way: {} for way in ways})
        lines_given = any(isinstance(place, Line) for place in self.places)
        self._state = record(
            watch.STATE, patience=patience, patience_frames=PATIENCE_ROWS, lines=lines_given, sweep_time=-np.inf
        )
        self._pending = self._state["events"]
        self._geometry = _geometry(self.places)
        self._tracks, self._sides = np.zeros(0, TRACK), np.zeros((0, len(self.places)), watch.SIDE)
        self._make_room(32)
        self._watch_frame = specialise(watch.watch_frame, *self._arrays, *_NO_ROWS, 0, 0.0, 0)

    def update(
        self, ids: Any, boxes: Any, *, classes: Any = None, time: float | None = None, frame: int | None = None
    ) -> list[Event]:
        """Take in one frame, and return the events that are now certain. Call it for empty frames too.

        Parameters
        ----------
        ids
            (N,) as `Tracker.update` returns them. Rows with a negative id are skipped.
        boxes
            What `Tracker.update` was given: (N, 4 to 6) x1, y1, x2, y2[, score[, class]], (N, 2) points, or a
            supervision or Ultralytics result.
        classes
            (N,) class numbers, if they are not among the columns.
        time, frame
            The frame's time in seconds and its number. By default frames count from 1, at `fps`.
        """
        if not (
            type(boxes) is type(ids) is np.ndarray
            and classes is None
            and self._box_format == "xyxy"
            and boxes.dtype is _FLOAT
            and ids.dtype is _INT
            and boxes.ndim == 2 == ids.ndim + 1
            and 3 < boxes.shape[1] < 7
            and len(ids) == len(boxes)
            and boxes.flags.c_contiguous
            and ids.flags.c_contiguous
        ):
            ids, boxes = ids_and_rows(ids, boxes, self._box_format, classes)
        return self._take(ids, boxes, time, frame)

    def _take(self, ids: Ints, boxes: Floats, time: float | None, frame: int | None) -> list[Event]:
        frame = self._frame + 1 if frame is None else int(frame)
        time = (frame - 1) / self._fps if time is None else float(time)
        if not self._time <= time < math.inf:
            raise InputError(f"time is {time} after {self._time}: give frames in order, or call finish() first")
        self._frame, self._time = frame, time
        while (count := self._watch_frame(*self._arrays, ids, boxes, frame, time, 0)) < 0:
            if count == watch.INVERTED:
                raise InputError(_INVERTED)
            self._make_room(len(ids))
        if not count:
            return []
        self._pending[0] = 0
        return self._described(self._events[:count])

    def feed(self, tracks: Tracks, *, time: float | None = None, frame: int | None = None) -> list[Event]:
        """Take in a table of tracks, and return the events that are now certain.

        Parameters
        ----------
        tracks
            A whole sequence, or one frame of `track_live`.
        time, frame
            For one frame: its time in seconds and its number.
        """
        self._names |= dict(enumerate(tracks.class_names))
        if frame is None and time is None and len(tracks):
            return self._described(self.records(tracks.sorted_by("frame")))
        return self._take(tracks.id.astype(np.int64), _rows(tracks), time, frame)

    def finish(self) -> list[Event]:
        """End every track, and return the last events. The counts stay, and another recording may follow."""
        return self._described(self.last_records())

    def records(self, tracks: Tracks, stride: int = 1) -> Records:
        """The `watch.EVENT` records of a table in frame order, which has a row every `stride` frames."""
        self._state["patience_frames"] = PATIENCE_ROWS * stride
        ids, frames, times = tracks.id.astype(np.int64), tracks.frame.astype(np.int64), tracks.time.astype(np.float64)
        rows, start, found = _rows(tracks), 0, []
        while (start := watch.watch_frames(*self._arrays, ids, rows, frames, times, start)) < len(ids):
            found.append(self._taken())
            self._make_room(int(np.searchsorted(frames, frames[start], "right")) - start)
        if len(ids):
            self._frame, self._time = int(frames[-1]), float(times[-1])
        return np.concatenate([*found, self._taken()])

    def last_records(self) -> Records:
        """The `watch.EVENT` records of ending every track."""
        self._watch_frame(*self._arrays, *_NO_ROWS, self._frame, math.inf, 0)
        self._frame, self._time = 0, -math.inf
        return self._taken()

    def _taken(self) -> Records:
        records = self._events[: self._pending[0]].copy()
        self._pending[0] = 0
        return records

    def _described(self, records: Records) -> list[Event]:
        events = []
        for time, kind, frame, id, class_id, index, way, _ in records.tolist():
            label = None if class_id < 0 else self._names.get(class_id) or str(class_id)
            place = direction = count = None
            if index >= 0:
                place, way = self.places[index].name, self._ways[index][way if kind == watch.CROSSING else kind // 2]
                counts, direction = self.counts[place][way], way if kind == watch.CROSSING else None
                count = counts[label] = counts.get(label, 0) + 1
            events.append(
                {
                    "event": KINDS[kind],
                    "frame": frame,
                    "time": time,
                    "id": id,
                    "class": label,
                    "place": place,
                    "direction": direction,
                    "count": count,
                }
            )
        return events

    def _make_room(self, rows: int) -> None:
        """Enlarge the arrays, if needed, so that a frame of so many rows fits."""
        live = int(self._state["tracks"][0])
        if live + rows <= len(self._tracks):
            return
        size = 1 << (live + rows).bit_length()
        self._tracks, self._sides = np.resize(self._tracks, size), np.resize(self._sides, (size, len(self.places)))
        self._events = np.empty(size * (2 * len(self.places) + 2) + 4096, watch.EVENT)
        self._state["sweep_time"] = -np.inf  # which fills the new hash table
        self._arrays = self._state, *self._geometry, self._tracks, self._sides, np.full(2 * size, -1), self._events


def ids_and_rows(ids: Any, boxes: Any, box_format: str, classes: Any = None) -> tuple[Ints, Floats]:
    """A user's ids and detections as (N,) int64 and (N, 4 to 6) float64 rows of corners, or `InputError`."""
    found = FrameReader(box_format).read(boxes, classes=classes)
    rows = np.array(found.rows, order="C")
    if box_format in ("xywh", "cxcywh") and not found.points:
        rows[:, :4] = to_corners(rows, centred=box_format == "cxcywh")
    numbers = np.array([] if ids is None else ids.tolist() if hasattr(ids, "tolist") else ids)
    if numbers.shape != (len(rows),) or numbers.dtype.kind not in "iuf":
        raise InputError(f"ids must hold a number for each of the {len(rows)} boxes, as Tracker.update returns them")
    if (rows[numbers >= 0, 2:4] < rows[numbers >= 0, :2]).any():
        raise InputError(_INVERTED)
    return np.nan_to_num(numbers, nan=-1).astype(np.int64), rows


def _rows(tracks: Tracks) -> Floats:
    near, far = tracks.box[:, :2], tracks.box[:, 2:]
    return np.column_stack([np.minimum(near, far), np.maximum(near, far), tracks.score, tracks.class_id])


def _geometry(places: Sequence[Region | Line]) -> tuple[Records, Floats]:
    """The `watch.PLACE` records, and their corners. A zone's margin is at most a quarter of its inradius."""
    records, corners = np.zeros(len(places), watch.PLACE), [np.empty((0, 2))]
    for index, place in enumerate(places):
        if isinstance(place, Line):
            shape, points, margin = watch.LINE, place.outline, np.inf
        elif place.shape == "circle":
            shape, points, margin = watch.CIRCLE, np.resize(place.numbers, (2, 2)), place.numbers[2] / 4
        else:
            (x, y), (x2, y2) = place.outline.T, np.roll(place.outline, 1, axis=0).T
            shape, points = watch.POLYGON, place.outline
            margin = abs(x @ y2 - y @ x2) / np.hypot(x - x2, y - y2).sum() / 4
        first = sum(map(len, corners))
        records[index] = ANCHORS[place.anchor or "centre"], margin, shape, first, first + len(points) - 1
        corners.append(points)
    return records, np.concatenate(corners)
