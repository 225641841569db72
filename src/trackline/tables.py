"""`Detections` and `Tracks`: the column tables that pass between trackline's parts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.boxes import centres, check_keypoint_units, sizes
from trackline.errors import InputError, MissingExtraError
from trackline.types import Float32s, Floats, Ints, Size

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]
    import polars

DEFAULT_FPS = 30.0
OBB_COLUMNS = ("obb_cx", "obb_cy", "obb_w", "obb_h", "obb_angle")
MASK_SIZE_COLUMNS = ("mask_height", "mask_width")
MAX_CELLS = 2**28
"""The most frames x ids x values in a table that is laid out as one array."""


class Source(IntEnum):
    """Where a track's box in one frame came from."""

    DETECTED = 0
    PREDICTED = 1
    """Carried forward by the motion model, or estimated inside a blob that several animals share."""
    FILLED = 2
    """Interpolated afterwards, between frames in which the object was seen."""


SOURCE_NAMES = [source.name.lower() for source in Source]
"""How files spell each `Source`."""


class Skeleton(NamedTuple):
    """What the keypoints of a table are. Pairs are indices into `names`."""

    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()
    symmetries: tuple[tuple[int, int], ...] = ()
    """Left and right of one body part."""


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
    first_frame: int | None = 1
    """The number that the input file gave to frame 1: 0 or 1. `None` if it does not say and has no frame 0."""
    video_record: dict[str, Any] | None = None
    """How a SLEAP file names its video, for the SLEAP file that is written."""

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
    """The user's other columns, by name, and the payloads `keypoints`, `obb` and `masks`."""
    class_names: tuple[str, ...] = ()
    """Names indexed by `class_id`, if the classes have names."""
    points: bool = False
    """Whether the rows are points rather than boxes."""
    footage: Footage = field(default_factory=Footage)
    skeleton: Skeleton | None = None
    """The keypoints' names and connections, if they are known."""

    @classmethod
    def of(cls, frame: ArrayLike, box: ArrayLike, **columns: Any) -> Self:
        """Build a table. Columns that are left out take their defaults.

        Parameters
        ----------
        frame
            (N,) frame numbers, from 1.
        box
            (N, 4) x1, y1, x2, y2 in pixels, or (N, 2) points.
        **columns
            Any other field, such as (N,) `score` or `class_id`.
        """
        frames, boxes = np.asarray(frame, np.int64), np.asarray(box, np.float64)
        if boxes.shape[1:] == (2,):
            boxes, columns = np.hstack([boxes, boxes]), columns | {"points": True}
        if columns.get("time") is None:
            columns["time"] = columns.get("footage", Footage()).time_of(frames)
        for name in {column.name for column in fields(cls)} & _COLUMNS.keys():
            dtype, default = _COLUMNS[name]
            given = columns.get(name)
            columns[name] = np.full(len(frames), default, dtype) if given is None else np.asarray(given, dtype)
        table = cls(frame=frames, box=np.ascontiguousarray(boxes.reshape(-1, 4)), **columns)
        if table.keypoints is not None:
            check_keypoint_units(table.keypoints, table.box)
        return table

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column by name, built in or extra, as in ``table["nose.x"]``; ``table["class"]`` is `class_id`."""
        columns = self._columns() | {"class": self.class_id} | self.extra
        return columns[name] if name in columns else self._flat_extra()[name]

    @property
    def centre(self) -> Floats:
        """(N, 2) x, y of each box's centre."""
        return centres(self.box)

    @property
    def keypoints(self) -> Floats | None:
        """(N, K, 3) x, y and confidence, with NaN for a missing point: ``extra["keypoints"]``, if there is one."""
        points = self.extra.get("keypoints")
        return points if points is not None and points.shape[2:] == (3,) else None

    @property
    def obb(self) -> Floats | None:
        """(N, 5) oriented boxes of cx, cy, w, h and angle (radians, from +x towards +y): ``extra["obb"]``."""
        obb = self.extra.get("obb")
        return obb if obb is not None and obb.shape[1:] == (5,) else None

    @property
    def masks(self) -> NDArray[Any] | None:
        """(N,) COCO run-length strings: ``extra["mask"]``, with (N, 2) height and width in ``extra["mask_size"]``.

        A row with no mask has empty text or `None`. `trackline.rle.decode` gives a mask's pixels.
        """
        size = self.extra.get("mask_size")
        return self.extra.get("mask") if size is not None and size.shape[1:] == (2,) else None

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """The skeleton's names, or else kp0, kp1 and so on."""
        count = 0 if self.keypoints is None else self.keypoints.shape[1]
        return self.skeleton.names if self.skeleton and count else tuple(f"kp{place}" for place in range(count))

    def poses(self) -> tuple[Floats, Skeleton]:
        """(N, K, 3) keypoints and their skeleton. In a table with none, the centre and score are the one keypoint."""
        if self.keypoints is None:
            return np.column_stack([self.centre, self.score])[:, None], Skeleton(("centre",))
        return self.keypoints, self.skeleton or Skeleton(self.keypoint_names)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """The rows picked by an index array, mask or slice."""
        by_index = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"  # then `take` is several times quicker

        def picked(columns: dict[str, NDArray[Any]]) -> dict[str, Any]:
            return {name: column.take(rows, 0) if by_index else column[rows] for name, column in columns.items()}  # type: ignore[arg-type]

        return replace(self, **picked(self._columns()), extra=picked(self.extra))

    def to_polars(self) -> polars.DataFrame:
        """The table as a Polars data frame, with the columns that a CSV file of it has.

        They are frame, time, id, x, y, w, h, score, class, source and row, then the user's own and the payloads, and
        last a track's centre cx, cy. x, y is a box's top left corner. Points have only x and y. Time and class are
        left out where they are unknown.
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
        centre = dict(zip(("cx", "cy"), self.centre.T)) if isinstance(self, Tracks) and not self.points else {}
        for name, values in self._flat_extra().items():
            while name in columns or name in centre:
                name = f"input_{name}"
            columns[name] = to_series(name, values)
        return polars.DataFrame(columns | centre)

    def to_pandas(self) -> pandas.DataFrame:
        """The table as a pandas data frame, with the columns that a CSV file of it has."""
        import pandas

        return pandas.DataFrame({column.name: column.to_numpy() for column in self.to_polars()})

    def sorted_by(self, *names: str) -> Self:
        """The rows sorted by these columns, as in ``sorted_by("id", "frame")``. Equal rows keep their order."""
        return self.take(np.lexsort([getattr(self, name) for name in reversed(names)]))

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def _flat_extra(self) -> dict[str, NDArray[Any]]:
        """`extra`, with a column for each value of a payload."""
        names: dict[str, Any] = {}
        if self.keypoints is not None:
            names["keypoints"] = [f"{name}.{axis}" for name in self.keypoint_names for axis in ("x", "y", "score")]
        if self.obb is not None:
            names["obb"] = OBB_COLUMNS
        if self.masks is not None:
            names["mask_size"] = MASK_SIZE_COLUMNS
        flat = {name: values for name, values in self.extra.items() if name not in names}
        for name, parts in names.items():
            flat |= zip(parts, self.extra[name].reshape(len(self), len(parts)).T)
        return flat


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The online tracker's record of every detection, including those to which it gave no id.

    `refine` and the known count use it to bring back weak detections that later frames confirm.
    """

    detections: Detections
    track_serial: Ints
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
        """The picked rows. If any is left out, so is `evidence`, from which `refine` would bring it back."""
        picked = super().take(rows)
        if self.evidence is None or (len(picked) == len(self) and _picks_all(rows, len(self))):
            return picked
        return replace(picked, evidence=None)

    def to_array(self, values: ArrayLike | None = None) -> Floats:
        """The centres as one (frames, ids, 2) array of x, y, with NaN where an id has no row.

        Parameters
        ----------
        values
            Any (N, ...) column to lay out instead, such as `box` or `keypoints`. The result is (frames, ids, ...).

        Returns
        -------
        Index 0 is frame 1, and the ids are those of ``np.unique(tracks.id)``.
        """
        column = self.centre if values is None else np.asarray(values, np.float64)
        if column.shape[:1] != (len(self),):
            raise InputError(f"values has shape {column.shape}: give one for each of the {len(self)} rows")
        ids, place = np.unique(self.id, return_inverse=True)
        shape = (max(self.footage.length or 0, int(self.frame.max(initial=0))), len(ids), *column.shape[1:])
        if math.prod(shape) > MAX_CELLS:
            raise InputError(
                f"{shape[0]:,} frames of {len(ids):,} ids make over {MAX_CELLS:,} values: pick the ids that you need "
                "with take(), or join the tracks with --offline or --count"
            )
        array = np.full(shape, np.nan)
        array[self.frame - 1, place] = column
        return array

    def to_movement(self) -> Any:
        """The `poses` as an xarray data set of the library movement, with an individual per id."""
        if find_spec("movement") is None:
            raise MissingExtraError("to_movement needs movement, which is not installed: pip install movement")
        from movement.io.load_poses import from_numpy

        keypoints, skeleton = self.poses()
        poses = self.to_array(keypoints).transpose(0, 3, 2, 1)
        names = [f"track_{id}" for id in np.unique(self.id)]
        return from_numpy(poses[:, :2], poses[:, 2], names, list(skeleton.names), self.footage.fps, "trackline")


def _picks_all(rows: NDArray[Any] | slice, count: int) -> bool:
    return bool(np.bincount(np.arange(count)[rows], minlength=count).all())


def ids_of(table: Detections) -> Ints:
    """Each row's id; -1 throughout for detections."""
    return table.id if isinstance(table, Tracks) else np.full(len(table), -1)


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
