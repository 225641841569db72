"""The frames that are tracked: from a start to an end, and perhaps only one in so many.

The trackers and the offline pass see them as a whole sequence, numbered from 1, at its own frame rate.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from trackline.indexing import expand
from trackline.tables import DEFAULT_FPS, Detections, Evidence, Footage, Source, Tracks
from trackline.types import Bools, Floats, Ints

T = TypeVar("T", bound=Detections)


@dataclass(frozen=True)
class Stretch:
    """Every so many frames from `start` to `end`, both included."""

    start: int = 1
    end: int | None = None
    every: int = 1

    def holds(self, frame: Any) -> Any:
        """Whether each frame number is one of those tracked."""
        return (frame >= self.start) & (frame <= (self.end or frame)) & ((frame - self.start) % self.every == 0)

    def last(self, whole: Detections) -> int:
        """The frame at which the stretch, or else the recording, ends."""
        length = whole.footage.length or int(whole.frame.max(initial=0))
        return min(self.end or length, length)

    def inward(self, table: T, whole: Detections) -> T:
        """`table`, whose frames the stretch holds, as a sequence of its own."""
        if self == Stretch():
            return table
        outer, last = whole.footage, self.last(whole)
        footage = replace(
            outer,
            fps=outer.fps if self.every == 1 else (outer.fps or DEFAULT_FPS) / self.every,
            length=max(1, self._inner(last)),
            times=None if outer.times is None else outer.times[self.start - 1 : last : self.every],
        )
        return _renumbered(table, self._inner(table.frame), footage, _is_steady(whole))

    def camera_inward(self, frames: Ints, affines: Floats) -> tuple[Ints, Floats]:
        """Camera motion into each tracked frame from the tracked frame before."""
        inside = (frames > self.start) | (self.start == 1)
        targets, affines = self._inner(frames[inside] + self.every - 1), affines[inside]
        if self.every == 1:
            return targets, affines
        unique, places = np.unique(targets, return_inverse=True)
        total = np.tile(np.eye(3), (len(unique), 1, 1))
        for place, affine in zip(places, affines):
            total[place, :2] = affine @ total[place]
        return unique, np.ascontiguousarray(total[:, :2])

    def outward(self, tracks: Tracks, whole: Detections, kept: Ints) -> Tracks:
        """`tracks` in the frames and rows of `whole`, of which the rows `kept` were tracked."""
        if self == Stretch() and len(kept) == len(whole):
            return tracks
        tracks = _renumbered(tracks, self._outer(tracks.frame), whole.footage, _is_steady(whole))
        evidence = tracks.evidence and self._evidence_outward(tracks.evidence, whole, kept)
        return replace(tracks, row=np.append(kept, -1)[tracks.row], evidence=evidence)

    def carry(self, tracks: Tracks, last: int, *, offline: bool) -> Tracks:
        """`tracks` with rows for the frames that were skipped, up to frame `last`."""
        if self.every == 1:
            return tracks
        rows = tracks.take(np.lexsort((tracks.frame, tracks.id)))
        if offline:
            from trackline.offline.fill import fill_gaps

            rows = fill_gaps(rows, np.diff(rows.frame) == self.every)
        ahead = np.clip(last - rows.frame, 0, self.every - 1)
        if offline:  # only the frames after the last detected one have no later box to lead to
            ahead[~self.holds(rows.frame) | (rows.frame + self.every <= last)] = 0
        before, steps = expand(ahead + 1)
        carried = rows.take(before)
        frame = carried.frame + steps
        time = rows.footage.time_of(frame) - rows.footage.time_of(carried.frame) + carried.time
        carried = predicted(carried, box_rates(rows)[before], frame, time, steps > 0)
        return replace(carried.take(np.lexsort((carried.id, frame))), evidence=tracks.evidence)

    def _inner(self, frame: Any) -> Any:
        return (frame - self.start) // self.every + 1

    def _outer(self, frame: Ints) -> Ints:
        return (frame - 1) * self.every + self.start

    def _evidence_outward(self, evidence: Evidence, whole: Detections, kept: Ints) -> Evidence:
        """The rows that were left out are there, but as no boxes, so that `refine` cannot bring them in."""

        def spread(values: Any, blank: float = 0) -> Any:
            column = np.full((len(whole), *values.shape[1:]), blank, values.dtype)
            column[kept] = values
            return column

        names = {field.name for field in fields(evidence)} - {"detections", "camera_frame", "camera_motion"}
        per_row = {name: spread(values) for name in names if (values := getattr(evidence, name)) is not None}
        detections = replace(whole, box=spread(whole.box[kept], np.nan))
        return replace(evidence, detections=detections, camera_frame=self._outer(evidence.camera_frame), **per_row)


def box_rates(tracks: Tracks) -> Floats:
    """(N, 4) pixels per second at which each box has moved since its track's row before. Rows are by id and frame.

    Unlike a filter's velocity, this includes the camera's own motion. The size is held, since its change is noise.
    """
    rates, seconds = np.zeros((len(tracks), 2)), np.diff(tracks.time)[:, None]
    follows = (np.diff(tracks.id) == 0)[:, None] & (seconds > 0)
    np.divide(np.diff(tracks.centre, axis=0), seconds, out=rates[1:], where=follows)
    return np.tile(rates, 2)


def predicted(tracks: Tracks, rates: Floats, frame: Ints, time: Floats, moved: Bools) -> Tracks:
    """`tracks` with the `moved` rows carried forward to another frame and time."""
    return replace(
        tracks,
        frame=frame,
        time=time,
        box=tracks.box + rates * (time - tracks.time)[:, None],
        row=np.where(moved, -1, tracks.row),
        source=np.where(moved, Source.PREDICTED, tracks.source).astype(np.int8),
    )


def times_in(footage: Footage, frame: Ints) -> Floats:
    """The frames' times. Those after the stretch, which were never read, get the last one known."""
    return footage.time_of(frame if footage.times is None else np.minimum(frame, len(footage.times)))


def _is_steady(table: Detections) -> bool:
    """Whether the times follow from the footage, as opposed to a time column of the user's."""
    return np.array_equal(table.time, times_in(table.footage, table.frame))


def _renumbered(table: T, frame: Ints, footage: Footage, steady: bool) -> T:
    return replace(table, frame=frame, footage=footage, time=footage.time_of(frame) if steady else table.time)
