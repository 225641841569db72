"""Drop false detections before they are linked, followed and extended into many masks.

Detections are joined into short tracklets, and the detector is run again on crops of each one's best frames. A
tracklet is masked if that evidence reaches a threshold that rises with its share of the picture.
"""

import logging
from collections import deque
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from trackline.boxes import areas, clip, grow, ious, shared_areas
from trackline.detect.scan import map_in_order
from trackline.io.video import Video
from trackline.privacy.detect import PLAUSIBLE, Crop, Finder, detector_threads
from trackline.privacy.plan.link import SHORT_ROUNDS, Round, link_detections
from trackline.privacy.settings import CONFIDENT
from trackline.privacy.validate import are_boxes
from trackline.tables import DEFAULT_FPS, Detections
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)
_SURE = 0.75
"""No `Threshold` asks for more evidence than this."""


class Threshold(NamedTuple):
    """The evidence that an object needs, on the scale of `Searcher.verify`."""

    small: float
    large: float
    shares: tuple[float, float] = (0.002, 0.03)
    """Of the picture, for a small and a large object. Between them, the threshold is linear in log(share)."""
    sure: float = _SURE
    """A tracklet with this much evidence always passes, and so do the plausible ones that continue it."""
    follow: float = _SURE
    """One that passes with less is doubtful, and is followed only briefly. A false plate is too small to matter."""
    relief: float = 0.2
    """The threshold is lower by this share for an object that the picture's edge cuts, since half of it scores less."""

    def at(self, share: Floats, at_edge: Floats) -> Floats:
        """The threshold for objects with these shares of the picture, which are at its edge this share of the time."""
        whole = np.interp(np.log(share + 1e-12), np.log(self.shares), (self.small, self.large))
        return np.asarray(whole * (1 - self.relief * at_edge))


_VIDEO_THRESHOLDS = {
    "face": Threshold(0.39, 0.56, (0.002, 0.02), relief=0),
    "plate": Threshold(0.4, 0.5, sure=0.65, follow=0),
}
_STILL_THRESHOLDS = {"face": Threshold(0.12, 0.5, (0.012, 0.02), relief=0), "plate": Threshold(0.25, 0.5)}
"""Lower, because a still has no other frame in which to find the object."""
_CROPS = 3
"""Crops that are verified for each tracklet. Its evidence is the mean of the best two."""
_ALONE = 0.15
"""Or the best less this, so that a face that is seen well once is not dropped for also being seen badly."""
_CLEAR = 0.63
_RESCUE = Round(1.0, 0.9)
"""A tracklet with `PLAUSIBLE` evidence is also masked if this round links it to a `_CLEAR` one."""
_BRIEF = 0.15
"""Seconds. A face that lasts no longer, mostly inside a larger one, is taken for a part of that."""
_RETURN, _RETURN_IOU, _RETURN_GROWTH, _RETURN_SCORE = 4.0, 0.3, 1.25, 0.4
"""Seconds. So is a row at the picture's edge, if a clear one is there within this time: faces dip out and in again.

Little of such a face shows, so its area is under `_RETURN_GROWTH` times the clear one's, and a first score of
`_RETURN_SCORE` also makes it plausible.
"""


def verified(video: Video, finder: Finder, found: Detections, cuts: Ints, confident: float | None) -> Detections:
    """The rows of `find_all` that are to be masked, with scores on the common scale.

    A user's own detector is not verified, and neither is a tracklet that scores `confident`, if that is given.
    The extra column `doubtful` marks the rows that are masked, but on little evidence.
    """
    score = finder.common_scale(found.score, found.class_id)
    kept, doubtful = found.class_id == len(finder.kinds), np.zeros(len(found), bool)
    rows, tracklet = _tracklets(video, finder, found, cuts)
    if len(rows):
        kept[rows], doubtful[rows] = _judge(video, finder, found.take(rows), tracklet, cuts)
        if confident is not None:
            kept[rows] |= np.isin(tracklet, tracklet[score[rows] >= confident])
        elif count := len(np.unique(tracklet[~kept[rows] & (score[rows] >= CONFIDENT)])):
            _log.info(
                "Judged false and not masked: %d of the detector's finds. To mask them, pass --confident 0.5.", count
            )
        score[rows] = np.maximum(score[rows], CONFIDENT if confident is None else min(confident, 1))
    return replace(found, score=score, extra={"doubtful": doubtful, "angle": found.extra["angle"]}).take(kept)


def _tracklets(video: Video, finder: Finder, found: Detections, cuts: Ints) -> tuple[Ints, Ints]:
    """The rows that the built-in detectors found, in frame order, and the tracklet of each, from 0."""
    rows = np.flatnonzero((found.class_id < len(finder.kinds)) & are_boxes(found.box))
    rows = rows[np.argsort(found.frame[rows], kind="stable")]
    tracks = link_detections(found.take(rows), cuts, () if video.is_still else SHORT_ROUNDS)
    return rows, tracks.id[np.argsort(tracks.row)] - 1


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

    evidence = table.extra["evidence"][_best(tracklet, table.extra["evidence"], 1)][tracklet]
    sure = evidence >= np.choose(table.class_id, [one.sure for one in limits])
    # The best few of many frames overrate a lamp that is found weakly again and again, so the median counts too.
    median = table.score[np.lexsort((table.score, tracklet))[np.cumsum(counts) - (counts + 1) // 2]][tracklet]
    passed = sure | ((evidence + np.minimum(evidence, median)) / 2 >= threshold)
    doubtful = evidence < np.choose(table.class_id, [one.follow for one in limits])
    if not video.is_still:
        clear, plausible = passed & (evidence >= _CLEAR), evidence >= PLAUSIBLE
        passed |= _continuing(table, cuts, clear, plausible)
        plausible |= table.score[_best(tracklet, table.score, 1)][tracklet] >= _RETURN_SCORE
        passed |= mean(_returning(table, share, clear, plausible & at_edge & ~passed)) > 0.5
        if "faces" in finder.kinds:
            is_part, is_group = (mean(flags) > 0.5 for flags in _nested(table, sure))
            is_brief = counts[tracklet] <= _BRIEF * (table.footage.fps or DEFAULT_FPS)
            passed &= ~(is_part & is_brief) & (sure | ~is_group)
    return passed, doubtful


def weigh(video: Video, finder: Finder, found: Detections, crops: dict[int, Crop], cuts: Ints) -> Floats:
    """(N,) for each row, the evidence for its tracklet, from the verified scores. Rows with no crop count as 0."""
    evidence, (rows, tracklet) = np.zeros(len(found)), _tracklets(video, finder, found, cuts)

    def verify(best: list[int]) -> None:
        for row in best:
            if row in crops and evidence[best].sum() < 2 * _SURE:
                evidence[row] = crops[row].verify(0 if video.is_still else 0.8 * PLAUSIBLE)

    order = _best(tracklet, np.where(found.extra["carried"], 0, found.score)[rows], _CROPS)
    groups = [rows[list(group)].tolist() for _, group in groupby(order.tolist(), tracklet.__getitem__)]
    deque(map_in_order(verify, groups, detector_threads(), len(groups)), maxlen=0)
    two = _best(tracklet, evidence[rows], 2)
    mean = np.bincount(tracklet[two], evidence[rows[two]]) / np.bincount(tracklet[two])
    evidence[rows] = np.maximum(mean, evidence[rows[_best(tracklet, evidence[rows], 1)]] - _ALONE)[tracklet]
    return evidence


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


def _nested(table: Detections, sure: Bools) -> tuple[Bools, Bools]:
    """The faces mostly inside a much larger `sure` upright one, and the turned faces around a much smaller one.

    A mouth can look like a face, and so can a group of people on its side.
    """
    box, is_face, is_turned = table.box, table.class_id == 0, table.extra["angle"] != 0
    trusted, (is_part, is_group) = sure & ~is_turned, np.zeros((2, len(table)), bool)
    for inner, outer, _ in overlaps(box, table.frame, box, table.frame):
        area = areas(box[inner])
        nested = (2 * area < areas(box[outer])) & (shared_areas(box[inner], box[outer]) > 0.5 * area)
        nested &= is_face[inner] & is_face[outer]
        is_part[inner[nested & trusted[outer]]] = True
        is_group[outer[nested & trusted[inner] & is_turned[outer]]] = True
    return is_part, is_group


def _returning(table: Detections, share: Floats, clear: Bools, plausible: Bools) -> Bools:
    """The `plausible` rows that lie where a `clear` one does within `_RETURN` seconds. The table is in frame order."""
    reach = _RETURN * (table.footage.fps or DEFAULT_FPS)
    anchors, returning = np.flatnonzero(clear), np.zeros(len(table), bool)
    frames = table.frame[anchors]
    for row in np.flatnonzero(plausible):
        near = anchors[slice(*np.searchsorted(frames, table.frame[row] + np.array([-reach, reach])))]
        near = near[table.class_id[near] == table.class_id[row]]
        iou = ious(table.box[near], table.box[[row]])
        fits = (iou > _RETURN_IOU) & (share[row] < _RETURN_GROWTH * share[near])
        returning[row] = fits.any() and not iou[table.frame[near] == table.frame[row]].any()
    return returning
