"""`Detections` and `Tracks`: the column tables that pass between trackline's parts."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.boxes import centres, sizes
from trackline.types import Float32s, Floats, Ints, Size

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]
    import polars

DEFAULT_FPS = 30.0


class Source(IntEnum):
    """Where a track's box in one frame came from."""

    DETECTED = 0
    PREDICTED = 1
    """Carried forward by the motion model, or estimated inside a blob that several animals share."""
    FILLED = 2
    """Interpolated afterwards, between frames in which the object was seen."""


SOURCE_NAMES = [source.name.lower() for source in Source]
"""How files spell each `Source`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Footage:
    """What is known of the recording behind a table. `None` means unknown."""

    fps: float | None = None
    length: int | None = None
    """The number of the last frame."""
    size: Size | None = None
    """Width and height of the upright picture, in pixels."""
    times: Floats | None = None
    """The true time of each frame in seconds, frame 1 first, including the frames that have no row."""

    def time_of(self, frame: Ints) -> Floats:
        """Seconds at each frame number: the true times if known, else steady at `fps` (or 30) from 0."""
        if self.times is not None:
            return self.times[frame - 1]
        return (frame - 1) / (self.fps or DEFAULT_FPS)


@dataclass(frozen=True, kw_only=True, eq=False)
class Detections:
    """One row per detected object, over a whole sequence. Rows keep their input order."""

    frame: Ints
    """Frame numbers, from 1."""
    time: Floats
    """Seconds."""
    box: Floats
    """(N, 4) x1, y1, x2, y2. A point is a box with no extent."""
    score: Floats
    """The detector's confidence; 1 where it gave none."""
    class_id: Ints
    """The class; -1 where there is none."""
    extra: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The user's other columns, by name."""
    class_names: tuple[str, ...] = ()
    """Names indexed by `class_id`, if the classes have names."""
    points: bool = False
    """Whether the rows are points rather than boxes."""
    footage: Footage = field(default_factory=Footage)

    @classmethod
    def of(cls, frame: ArrayLike, box: ArrayLike, **columns: Any) -> Self:
        """Build a table from frames and (N, 4) boxes or (N, 2) points. Columns left out take their defaults."""
        frames, boxes = np.asarray(frame, np.int64), np.asarray(box, np.float64)
        if boxes.shape[1:] == (2,):
            boxes, columns = np.hstack([boxes, boxes]), columns | {"points": True}
        if columns.get("time") is None:
            columns["time"] = columns.get("footage", Footage()).time_of(frames)
        for name in {column.name for column in fields(cls)} & _COLUMNS.keys():
            dtype, default = _COLUMNS[name]
            given = columns.get(name)
            columns[name] = np.full(len(frames), default, dtype) if given is None else np.asarray(given, dtype)
        return cls(frame=frames, box=np.ascontiguousarray(boxes.reshape(-1, 4)), **columns)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column by name, built in or extra; ``table["class"]`` is `class_id`."""
        return (self._columns() | {"class": self.class_id} | self.extra)[name]

    @property
    def centre(self) -> Floats:
        """(N, 2) x, y of each box's centre."""
        return centres(self.box)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """The rows picked by an index array, mask or slice."""
        picked: dict[str, Any] = {name: column[rows] for name, column in self._columns().items()}
        return replace(self, **picked, extra={name: column[rows] for name, column in self.extra.items()})

    def to_polars(self) -> polars.DataFrame:
        """The table as a Polars data frame, with the columns that a CSV file of it has.

        They are frame, time, id, x, y, w, h, score, class, source and row, then the user's own. x, y is a box's top
        left corner, and points have no w and h. Time and class are left out where they are unknown.
        """
        import polars

        columns: dict[str, Any] = {"frame": self.frame}
        footage = self.footage
        if footage.fps or footage.times is not None or (self.time != footage.time_of(self.frame)).any():
            columns["time"] = self.time
        if isinstance(self, Tracks):
            columns["id"] = self.id
        with np.errstate(invalid="ignore"):
            columns |= zip("xy" if self.points else "xywh", (*self.box[:, :2].T, *sizes(self.box).T))
        columns["score"] = self.score
        if self.class_names or (self.class_id >= 0).any():
            columns["class"] = class_labels(self) if self.class_names else self.class_id
        if isinstance(self, Tracks):
            columns |= {"source": polars.Series(SOURCE_NAMES).gather(self.source), "row": self.row}
        for name, values in self.extra.items():
            while name in columns:
                name = f"input_{name}"
            columns[name] = to_series(name, values)
        return polars.DataFrame(columns)

    def to_pandas(self) -> pandas.DataFrame:
        """The table as a pandas data frame, with the columns that a CSV file of it has."""
        import pandas

        return pandas.DataFrame({column.name: column.to_numpy() for column in self.to_polars()})

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The online tracker's record of every detection, including those to which it gave no id.

    `refine` and the known count use it to bring back weak detections that later frames confirm.
    """

    detections: Detections
    chain: Ints
    """Per detection, the serial number of the track it joined, even one never reported; 0 for none."""
    belief: Floats
    """Per detection, the tracker's probability that it is a real object."""
    camera_frame: Ints
    """The frames, ascending, in which the camera moved."""
    camera_motion: Floats
    """(K, 2, 3) affine motion of the picture into each of `camera_frame`, given or measured from images."""
    embeddings: Float32s | None = None
    """Per detection, if the tracker had them."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracks(Detections):
    """One row per object and frame, with its identity. Trackers return the rows in frame order."""

    id: Ints
    row: Ints
    """The input row that this one came from; -1 for a predicted or filled row."""
    source: NDArray[np.int8]
    """A `Source` per row."""
    evidence: Evidence | None = None
    """What the tracker saw. Only a tracker's whole result has it: files do not hold it, and `take` drops it."""

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """The picked rows. If some are left out the evidence is too, so that `refine` does not bring them back."""
        picked = super().take(rows)
        return picked if len(picked) == len(self) else replace(picked, evidence=None)


def class_labels(table: Detections) -> polars.Series:
    """Each row's class as text: its name, else its number, else null."""
    import polars

    ids, index = np.unique(table.class_id, return_inverse=True)
    names = table.class_names
    labels = [None if id < 0 else names[id] if id < len(names) else str(id) for id in ids]
    return polars.Series("class", labels, polars.String).gather(index)


def to_series(name: str, cells: Any) -> polars.Series:
    """Any column as a Polars series that files can hold: NaN becomes null, and Python objects become text."""
    import polars

    if isinstance(cells, np.ndarray) and cells.dtype.kind == "O":
        cells = cells.tolist()
    elif isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        cells = cells if np.datetime_data(cells.dtype)[0] in ("ms", "ns") else cells.astype(f"{cells.dtype.kind}8[us]")
    series = polars.Series("", cells, strict=False, nan_to_null=True)
    if series.dtype == polars.Object:
        series = polars.Series("", [None if cell is None else str(cell) for cell in cells], polars.String)
    return series.alias(name)


_COLUMNS: dict[str, tuple[type, float]] = {
    "time": (np.float64, 0),
    "score": (np.float64, 1),
    "class_id": (np.int64, -1),
    "id": (np.int64, -1),
    "row": (np.int64, -1),
    "source": (np.int8, Source.DETECTED),
}
