"""Drop false detections before they are linked, followed and extended into many masks.

Detections are joined into short tracklets, and the detector is run again on crops of each one's best frames. A
tracklet is masked if that evidence reaches a threshold that rises with its share of the picture.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackline.boxes import areas, clip, grow, ious
from trackline.detect.scan import map_in_order
from trackline.indexing import rows_equal_to
from trackline.io.video import Frame, Video
from trackline.privacy.detect import Finder, detector_threads
from trackline.privacy.plan.link import SHORT_ROUNDS, Round, link_detections
from trackline.privacy.settings import CONFIDENT
from trackline.privacy.validate import are_boxes
from trackline.progress import progress
from trackline.tables import DEFAULT_FPS, Detections
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)


class Threshold(NamedTuple):
    """The evidence that an object needs, on the scale of `Searcher.verify`."""

    small: float
    large: float
    shares: tuple[float, float] = (0.002, 0.03)
    """Of the picture, for a small and a large object. Between them, the threshold is linear in log(share)."""
    sure: float = 0.75
    """A tracklet with this much evidence always passes, and so do the plausible ones that continue it."""
    follow: float = 0.75
    """One that passes with less is doubtful, and is followed only briefly. A false plate is too small to matter."""
    relief: float = 0.2
    """The threshold is lower by this share for an object that the picture's edge cuts, since half of it scores less."""

    def at(self, share: Floats, at_edge: Floats) -> Floats:
        """The threshold for objects with these shares of the picture, which are at its edge this share of the time."""
        whole = np.interp(np.log(share + 1e-12), np.log(self.shares), (self.small, self.large))
        return np.asarray(whole * (1 - self.relief * at_edge))


_VIDEO_THRESHOLDS = {
    "face": Threshold(0.39, 0.56, (0.002, 0.02), relief=0.15),
    "plate": Threshold(0.4, 0.5, sure=0.65, follow=0),
}
_STILL_THRESHOLDS = {"face": Threshold(0.12, 0.5, (0.012, 0.02)), "plate": Threshold(0.25, 0.5)}
"""Lower, because a still has no other frame in which to find the object."""
_CROPS = 3
"""Crops that are verified for each tracklet. Its evidence is the mean of the best two."""
_PLAUSIBLE, _CLEAR = 0.3, 0.63
_RESCUE = Round(1.0, 0.9)
"""A tracklet with `_PLAUSIBLE` evidence is also masked if this round links it to a `_CLEAR` one."""
_RETURN, _RETURN_IOU = 4.0, 0.5
"""Seconds. So is a row at the picture's edge, if a clear one is there within this time: faces dip out and in again."""


def verified(video: Video, finder: Finder, found: Detections, cuts: Ints, confident: float | None) -> Detections:
    """The rows of `find_all` that are to be masked, with scores on the common scale.

    A user's own detector is not verified, and neither is a tracklet that scores `confident`, if that is given.
    The extra column `doubtful` marks the rows that are masked, but on little evidence.
    """
    score = finder.common_scale(found.score, found.class_id)
    kept, doubtful = found.class_id == len(finder.kinds), np.zeros(len(found), bool)
    if len(rows := np.flatnonzero(~kept & are_boxes(found.box))):
        table = found.take(rows)
        tracks = link_detections(table, cuts, () if video.is_still else SHORT_ROUNDS)
        tracklet = tracks.id[np.argsort(tracks.row)] - 1
        kept[rows], doubtful[rows] = _judge(video, finder, table, tracklet, cuts)
        if confident is not None:
            kept[rows] |= np.isin(tracklet, tracklet[score[rows] >= confident])
        elif count := len(np.unique(tracklet[~kept[rows] & (score[rows] >= CONFIDENT)])):
            _log.info(
                "Judged false and not masked: %d of the detector's finds. To mask them, pass --confident 0.5.", count
            )
        score[rows] = np.maximum(score[rows], CONFIDENT if confident is None else min(confident, 1))
    return replace(found, score=score, extra={"doubtful": doubtful}).take(kept)


def _judge(video: Video, finder: Finder, table: Detections, tracklet: Ints, cuts: Ints) -> tuple[Bools, Bools]:
    """For each row, whether it is masked and whether it is doubtful."""
    counts = np.bincount(tracklet)

    def mean(values: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(tracklet, values) / counts)[tracklet]

    limits = [
        (_STILL_THRESHOLDS if video.is_still else _VIDEO_THRESHOLDS)[name]
        for name in finder.class_names[: len(finder.kinds)]
    ]
    share = mean(areas(clip(table.box, video.size))) / np.prod(video.size)
    at_edge = (clip(grown := grow(table.box, 0.15), video.size) != grown).any(axis=1)
    threshold = np.choose(table.class_id, [one.at(share, mean(at_edge)) for one in limits])

    evidence = _evidence(video, finder, table, tracklet, 0 if video.is_still else _PLAUSIBLE)[tracklet]
    sure = evidence >= np.choose(table.class_id, [one.sure for one in limits])
    # The best few of many frames overrate a lamp that is found weakly again and again, so the median counts too.
    median = table.score[np.lexsort((table.score, tracklet))[np.cumsum(counts) - (counts + 1) // 2]][tracklet]
    passed = sure | ((evidence + np.minimum(evidence, median)) / 2 >= threshold)
    if not video.is_still:
        clear, plausible = passed & (evidence >= _CLEAR), evidence >= _PLAUSIBLE
        passed |= _continuing(table, cuts, clear, plausible)
        passed |= mean(_returning(table, cuts, clear, plausible & at_edge & ~passed)) > 0.5
    return passed, evidence < np.choose(table.class_id, [one.follow for one in limits])


def _evidence(video: Video, finder: Finder, table: Detections, tracklet: Ints, least: float) -> Floats:
    """(T,) for each tracklet, the mean of its two best verified scores. Rows that score under `least` count as 0."""
    own = np.where(table.extra["carried"], 0, table.score)
    rows = _best(tracklet, own, _CROPS)
    cropped = np.sort(rows[own[rows] >= least])
    frames = table.frame[cropped]

    def verify(frame: Frame) -> list[float]:
        image, (scale, shift) = frame.shown(), np.tile(frame.shown_to_frame(), 2)
        here = table.take(cropped[rows_equal_to(frames, frame.number)])
        columns = zip((here.box - shift) / scale, here.score, here.class_id, here.extra["angle"])
        return [finder.verify(image, *row, 0.8 * least) for row in columns]

    results = map_in_order(verify, video.pick(frames), detector_threads())
    score = np.zeros(len(table))
    score[cropped] = [value for _, values in progress(results, "Checking", len(np.unique(frames))) for value in values]
    rows = _best(tracklet, score, 2)
    return np.bincount(tracklet[rows], score[rows]) / np.bincount(tracklet[rows])


def _best(group: Ints, score: Floats, count: int) -> Ints:
    """The `count` rows of each group that score highest."""
    order = np.lexsort((-score, group))
    return order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < count]


def _continuing(table: Detections, cuts: Ints, clear: Bools, plausible: Bools) -> Bools:
    """The `plausible` rows that continue a `clear` one, as a face does when it turns or leaves the light."""
    rows = np.flatnonzero(plausible)
    tracks = link_detections(table.take(rows), cuts, (*SHORT_ROUNDS, _RESCUE))
    rows = rows[tracks.row]
    return np.isin(np.arange(len(table)), rows[np.isin(tracks.id, tracks.id[clear[rows]])])


def _returning(table: Detections, cuts: Ints, clear: Bools, plausible: Bools) -> Bools:
    """The `plausible` rows that lie where a `clear` one does within `_RETURN` seconds. The table is in frame order."""
    reach, shot = _RETURN * (table.footage.fps or DEFAULT_FPS), np.searchsorted(cuts, table.frame, "right")
    anchors, returning = np.flatnonzero(clear), np.zeros(len(table), bool)
    frames = table.frame[anchors]
    for row in np.flatnonzero(plausible):
        near = anchors[slice(*np.searchsorted(frames, table.frame[row] + np.array([-reach, reach])))]
        near = near[(shot[near] == shot[row]) & (table.class_id[near] == table.class_id[row])]
        iou = ious(table.box[near], table.box[[row]])
        returning[row] = (iou > _RETURN_IOU).any() and not iou[table.frame[near] == table.frame[row]].any()
    return returning
