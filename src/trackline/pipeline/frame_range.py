"""The frames that are tracked: from a start to an end, and perhaps only one in so many.

The trackers and the offline pass see them as a whole sequence, numbered from 1, at its own frame rate.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trackline.camera import CameraMotion
from trackline.errors import InputError
from trackline.indexing import expand
from trackline.tables import DEFAULT_FPS, Detections, Evidence, Footage, Source, Tracks
from trackline.types import Bools, Floats, Ints

if TYPE_CHECKING:
    from trackline.pipeline.inputs import Inputs

T = TypeVar("T", bound=Detections)


@dataclass(frozen=True)
class FrameRange:
    """One frame in `every` from `start` to `end`, both included. A run goes `to_local` once, and `to_global` once."""

    start: int = 1
    end: int | None = None
    every: int = 1

    def holds(self, frame: Any) -> Any:
        """Whether each frame number is one of those tracked."""
        return (frame >= self.start) & (frame <= (self.end or frame)) & ((frame - self.start) % self.every == 0)

    def to_local(self, inputs: Inputs, kept: Ints) -> Inputs:
        """The detections with the row numbers `kept`, and all that goes with them, as a sequence of their own."""
        whole = inputs.detections
        assert whole is not None
        if self.start > (last := self._last(whole)) > 0:
            raise InputError(f"start is frame {self.start}, but the input ends at frame {last}")
        table, embeddings, camera, blobs = whole, inputs.embeddings, inputs.camera_motion, inputs.blob_tracks
        if len(kept) < len(whole):
            table, embeddings = whole.take(kept), None if embeddings is None else embeddings[kept]
        if self != FrameRange():
            outer, steady = whole.footage, _is_steady(whole)
            footage = replace(
                outer,
                fps=outer.fps if self.every == 1 else (outer.fps or DEFAULT_FPS) / self.every,
                length=max(1, self._local(last)),
                times=None if outer.times is None else outer.times[self.start - 1 : last : self.every],
            )
            table = _renumbered(table, self._local(table.frame), footage, steady)
            if camera is not None:  # each tracked frame gets all the motion since the tracked frame before
                inside = (camera.frames > self.start) | (self.start == 1)
                camera = CameraMotion(camera.frames[inside], camera.affines[inside])
                camera = camera.composed(self._local(camera.frames + self.every - 1))
            if blobs is not None:
                evidence = blobs.evidence and replace(blobs.evidence, detections=table)
                blobs = replace(_renumbered(blobs, self._local(blobs.frame), footage, steady), evidence=evidence)
        return replace(inputs, detections=table, embeddings=embeddings, camera_motion=camera, blob_tracks=blobs)

    def to_global(self, tracks: Tracks, whole: Detections, kept: Ints, *, offline: bool) -> Tracks:
        """Local `tracks` in the frames and rows of `whole`, with rows for the frames that were skipped."""
        if self == FrameRange() and len(kept) == len(whole):
            return tracks
        tracks = _renumbered(tracks, self._global(tracks.frame), whole.footage, _is_steady(whole))
        evidence = tracks.evidence and self._global_evidence(tracks.evidence, whole, kept)
        if self.every > 1:
            tracks = self._extrapolate_skipped(tracks, self._last(whole), offline)
        return replace(tracks, row=np.append(kept, -1)[tracks.row], evidence=evidence)

    def _extrapolate_skipped(self, tracks: Tracks, last: int, offline: bool) -> Tracks:
        """Rows for the skipped frames up to frame `last`. If `offline`, they are interpolated where they can be."""
        from trackline.tracklets.interpolate import fill_gaps

        rows = tracks.sorted_by("id", "frame")
        if offline:
            rows = fill_gaps(rows, np.diff(rows.frame) == self.every)
        ahead = np.clip(last - rows.frame, 0, self.every - 1)
        if offline:  # only the frames after the last detected one have no later box to lead to
            ahead[~self.holds(rows.frame) | (rows.frame + self.every <= last)] = 0
        origin, steps = expand(ahead + 1)
        copies = rows.take(origin)
        frame = copies.frame + steps
        time = rows.footage.time_of(frame) - rows.footage.time_of(copies.frame) + copies.time
        late = np.flatnonzero(np.diff(rows.id) == 0) + 1
        moved = extrapolate(copies, velocities(rows, late, rows, late - 1)[origin], frame, time, steps > 0)
        return moved.take(np.lexsort((moved.id, frame)))

    def _last(self, whole: Detections) -> int:
        """The frame at which the range, or else the input, ends."""
        length = whole.footage.length or int(whole.frame.max(initial=0))
        return min(self.end or length, length)

    def _local(self, frame: Any) -> Any:
        return (frame - self.start) // self.every + 1

    def _global(self, frame: Ints) -> Ints:
        return (frame - 1) * self.every + self.start

    def _global_evidence(self, evidence: Evidence, whole: Detections, kept: Ints) -> Evidence:
        """Evidence for every row of `whole`. The rows left out get NaN boxes, so that `refine` cannot use them."""

        def spread(values: Any, blank: float = 0) -> Any:
            column = np.full((len(whole), *values.shape[1:]), blank, values.dtype)
            column[kept] = values
            return column

        names = {field.name for field in fields(evidence)} - {"detections", "camera_frame", "camera_motion"}
        per_row = {name: spread(values) for name in names if (values := getattr(evidence, name)) is not None}
        detections = replace(whole, box=spread(whole.box[kept], np.nan))
        return replace(evidence, detections=detections, camera_frame=self._global(evidence.camera_frame), **per_row)


def velocities(tracks: Tracks, rows: Ints, earlier: Tracks, earlier_rows: Ints) -> Floats:
    """(N, 2) pixels a second at which `rows` of `tracks` have moved since `earlier_rows` of `earlier`; 0 for the rest.

    Unlike a filter's velocity, this includes the camera's own motion.
    """
    from trackline.tracklets.lines import finite_difference

    time, centre = np.append(earlier.time, tracks.time), np.vstack([earlier.centre, tracks.centre])
    velocity = np.zeros((len(tracks), 2))
    velocity[rows] = finite_difference(time, centre, earlier_rows, len(earlier) + rows)
    return velocity


def extrapolate(tracks: Tracks, velocity: Floats, frame: Ints, time: Floats, moved: Bools) -> Tracks:
    """`tracks` with the `moved` rows carried to another frame and time, at (N, 2) pixels a second.

    Sizes are held, since their change is noise. Keypoints and oriented boxes move along, and a mask is left empty.
    """
    from trackline.tracklets.interpolate import with_boxes

    box = tracks.box + np.tile(velocity, 2) * (time - tracks.time)[:, None]
    source = np.where(moved, Source.PREDICTED, tracks.source).astype(np.int8)
    extra = tracks.extra | ({} if tracks.masks is None else {"mask": np.where(moved, "", tracks.masks)})
    rows = np.where(moved, -1, tracks.row)
    return with_boxes(replace(tracks, frame=frame, time=time, row=rows, source=source, extra=extra), box)


def times_in(footage: Footage, frame: Ints) -> Floats:
    """The frames' times. Those after the range, which were never read, get the last one known."""
    return footage.time_of(frame if footage.times is None else np.minimum(frame, len(footage.times)))


def _is_steady(table: Detections) -> bool:
    """Whether the times follow from the footage, as opposed to a time column of the user's."""
    return np.array_equal(table.time, times_in(table.footage, table.frame))


def _renumbered(table: T, frame: Ints, footage: Footage, steady: bool) -> T:
    return replace(table, frame=frame, footage=footage, time=footage.time_of(frame) if steady else table.time)
