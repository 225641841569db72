"""The two online policies, which never look ahead: `hold` and `live`."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline.boxes import OUTWARD, clip, extents, grow
from trackline.indexing import frames_to_run
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.progress import progress
from trackline.tables import Detections, Source, Tracks
from trackline.trackers.tracker import Tracker
from trackline.trackers.views import LiveTracks
from trackline.types import Bools, Floats, Ints, Size

_HOLD_RETENTION = 30
"""Frames."""
_LIVE_START_SCORE = 0.25
_REMEMBERED_BOXES = 2000
_JERK_SPEED, _JERK_TIME = 7.5, 0.1
"""Box sizes per second, and seconds."""


class FrameMasks(NamedTuple):
    """One frame's masks."""

    id: Ints
    """0 for a detection that joined no track."""
    box: Floats
    """(N, 4) x1, y1, x2, y2, margins included."""
    source: NDArray[np.int8]
    class_id: Ints


class OnlinePlanner:
    """Masks each frame's detections, and the predicted boxes of tracks that were lost a short time ago."""

    def __init__(self, settings: MaskSettings, fps: float | None, *, separate_classes: bool = False) -> None:
        self._settings, self._mean_area, self._boxes = settings, 1.0, 0
        common: dict[str, Any] = {"fps": fps, "separate_classes": separate_classes}
        if settings.policy == "hold":
            retention, confirm = max(_HOLD_RETENTION, settings.hold_frames), int(settings.hold_hits > 1)
            self.tracker = Tracker(
                "botsort", start_score=CONFIDENT, retention_frames=retention, confirm_frames=confirm, **common
            )
        else:
            self.tracker = Tracker(
                start_score=_LIVE_START_SCORE,
                retention=max(1.0, 2 * settings.reach),
                confirm_frames=0,
                motion="adaptive",
                **common,
            )

    def step(self, rows: Floats, time: float | None, size: Size | None) -> FrameMasks:
        """The masks for (N, 6) sound boxes with `rescaled` scores."""
        with warnings.catch_warnings(action="ignore"):  # frames of weak detections alone are no fault here
            self.tracker.update(rows, time=time)
        tracks = self.tracker.tracks
        seen = tracks.row >= 0
        box = tracks.box.copy()
        box[seen] = rows[tracks.row[seen], :4]
        loose = rows[:, 4] >= CONFIDENT
        loose[tracks.row[seen]] = False
        assert self._settings.margin is not None
        if self._settings.policy == "hold":
            shown = seen | ((tracks.hits >= self._settings.hold_hits) & (tracks.misses <= self._settings.hold_frames))
            box = grow(box, self._settings.margin)
        else:
            shown, box = self._widened(tracks, box, self._settings.margin)
        box = clip(np.vstack([box[shown], grow(rows[loose, :4], self._settings.margin)]), size)
        ids, lost = np.zeros(len(box), np.int64), np.zeros(len(box), np.int8)
        ids[: shown.sum()], lost[: shown.sum()] = (
            tracks.serial[shown],
            np.where(seen, Source.DETECTED, Source.PREDICTED)[shown],
        )
        classes = np.append(tracks.class_id[shown], rows[loose, 5].astype(np.int64))
        inside = (box[:, 2:] > box[:, :2]).all(axis=1)
        return FrameMasks(ids[inside], box[inside], lost[inside], classes[inside])

    def _widened(self, tracks: LiveTracks, box: Floats, least: float) -> tuple[Bools, Floats]:
        """Which tracks `live` masks, and their masks.

        A margin grows with the filter's uncertainty. It is wider where it costs little: on a small box, and across a
        narrow one. A clear object that is suddenly missed has probably moved fast, so its mask grows fast at first.
        """
        size, fps, seen = np.maximum(extents(box), 1e-9), self.tracker.clock.fps, tracks.misses == 0
        own, unseen = size[:, 0] * size[:, 1], tracks.misses / fps
        if count := int(seen.sum()):
            self._boxes = min(self._boxes + count, _REMEMBERED_BOXES)
            self._mean_area += (own[seen].mean() - self._mean_area) * min(count / self._boxes, 1)
        side, cheapness = np.sqrt(own)[:, None], self._mean_area / own
        doubt = 0.085 * size * np.clip(side / size, 0.4, 2.5) ** 1.5 + 0.2 * np.tile(tracks.spread, 2)
        margin = least * size + np.minimum(doubt * cheapness[:, None] ** 0.4, 0.4 * (size + side * ~seen[:, None]))
        clear = np.clip((tracks.score - 0.75) / 0.14, 0, 1) * np.minimum(tracks.hits / 5, 1)
        jerk = _JERK_SPEED * np.minimum(unseen, _JERK_TIME) * clear * np.sqrt(np.minimum(own, self._mean_area))
        patience = self._settings.reach * np.clip(np.minimum(tracks.hits / 3, 1) * np.sqrt(cheapness), 0.4, 1.6)
        return unseen <= patience + 0.5 / fps, box + OUTWARD * (margin + jerk[:, None])


def plan_online(detections: Detections, settings: MaskSettings) -> Tracks:
    """The masks of a whole table, made frame by frame. Its scores are `rescaled`."""
    table, footage = detections.sorted_by("frame"), detections.footage
    planner = OnlinePlanner(settings, footage.fps, separate_classes=bool(table.class_names))
    rows = np.column_stack([table.box, table.score, table.class_id])
    busy = np.unique(table.frame)
    wait = max(settings.hold_frames, _HOLD_RETENTION, int(planner.tracker.clock.fps * 2 * settings.reach) + 1)
    frames = frames_to_run(busy, footage.length or busy[-1] + wait, wait)
    steps = zip(
        np.searchsorted(table.frame, frames), np.searchsorted(table.frame, frames, "right"), footage.time_of(frames)
    )
    masks = [
        planner.step(rows[start:stop], time, footage.size)
        for start, stop, time in progress(steps, "Masking", len(frames))
    ]
    ids, box, source, classes = (np.concatenate(column) for column in zip(*masks))
    frame = np.repeat(frames, [len(one.id) for one in masks])
    return Tracks.of(
        frame, box, id=ids, source=source, class_id=classes, class_names=table.class_names, footage=footage
    )
