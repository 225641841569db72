"""Converts the blob tracker's `ROW` records to tables."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackline.regions import Region
from trackline.tables import Detections, Evidence, Footage, Source, Tracks
from trackline.types import Floats, Ints, Records

_ATTACHED, _MANY = 0.8, 0.25  # shares of a track's rows, and of all rows

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FrameResult:
    """The bodies in one frame."""

    rows: Floats
    """(N, 6) x1, y1, x2, y2, score, class."""
    id: Ints
    """-1 for a thing not yet taken for an object."""
    source: NDArray[np.int8]
    """`Source.PREDICTED` for a position estimated inside a blob that several bodies share."""
    extra: dict[str, NDArray[Any]]
    """``area`` in pixels, the long axis's ``angle`` in degrees, the mean ``grey`` level and, with arenas, ``arena``."""
    records: Records
    """The `ROW`s that all this is from."""


def to_frame_result(rows: Records, arenas: Sequence[Region]) -> FrameResult:
    """One frame's `ROW`s, or any number of frames', as columns."""
    extra = {name: rows[name].astype(np.float64).round(1) for name in ("area", "angle", "grey")}
    if arenas:
        extra["arena"] = np.array([arena.name for arena in arenas])[rows["arena"]]
    boxes = np.column_stack([rows["box"], rows["score"].astype(np.float64).round(2), np.full(len(rows), -1.0)])
    source = np.where(rows["shared"], Source.PREDICTED, Source.DETECTED).astype(np.int8)
    return FrameResult(boxes, rows["id"].astype(np.int64), source, extra, rows)


def to_tracks(rows: Records, arenas: Sequence[Region], footage: Footage) -> Tracks:
    """The rows that have an id, with all rows as their evidence. Its embeddings are the crops, head first."""
    from trackline.blobs.crops import find_heads  # loads Numba

    seen, flipped = to_frame_result(rows, arenas), find_heads(rows)
    seen.extra["heading"] = (seen.extra["angle"] - np.copysign(180, seen.extra["angle"]) * flipped).round(1)
    embeddings: Any = np.where(flipped[:, None, None], rows["crop"][:, ::-1], rows["crop"])  # int8, to save memory
    embeddings = embeddings.reshape(len(rows), math.prod(embeddings.shape[1:]))
    columns = {"score": seen.rows[:, 4], "extra": seen.extra, "footage": footage}
    detections = Detections.of(rows["frame"], rows["box"], **columns)
    tracks = Tracks.of(rows["frame"], rows["box"], id=seen.id, row=np.arange(len(rows)), source=seen.source, **columns)
    # A body that took over an id continues that id's chain; one that never had an id has a chain of its own.
    serial = rows["serial"].astype(np.int64)
    chain_of = np.arange(serial.max(initial=0) + 1) + seen.id.max(initial=0)
    chain_of[serial[seen.id > 0]] = seen.id[seen.id > 0]
    chain = chain_of[serial]
    belief = np.where(np.isin(serial, serial[seen.id > 0]), 0.95, detections.score) * rows["belief"]
    still: dict[str, Any] = {"camera_frame": np.zeros(0, np.int64), "camera_motion": np.zeros((0, 2, 3))}
    evidence = Evidence(detections=detections, track_serial=chain, belief=belief, embeddings=embeddings, **still)
    order = np.lexsort((seen.id, rows["frame"]))
    return replace(tracks.take(order[seen.id[order] > 0]), evidence=evidence)


def warn_of_fragments(tracks: Tracks) -> None:
    """Warn if many rows belong to tracks that hardly ever leave one other track, as the parts of one object do."""
    from trackline.core.table_matching import overlapping_pairs  # loads Numba

    touching, lengths = overlapping_pairs(tracks.frame, tracks.box, tracks.frame, tracks.box), np.bincount(tracks.id)
    one, other = tracks.id[touching["row"]], tracks.id[touching["column"]]
    pairs, frames = np.unique((one * len(lengths) + other)[one != other], return_counts=True)
    ids = pairs // max(len(lengths), 1)
    attached = np.unique(ids[frames > _ATTACHED * lengths[ids]])
    if lengths[attached].sum() > _MANY * len(tracks):
        _log.warning(
            "%d of the %d tracks hardly ever leave another one, so they may be parts of one object. Look at --preview, "
            "and give --count or --body-size; for people and vehicles seen from close by, use --detector objects.",
            *(len(attached), np.count_nonzero(lengths)),
        )
