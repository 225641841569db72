"""Drop false detections before they are linked, followed and extended into many masks.

Detections are joined into short tracklets, and the detector takes a second look at each one's best frames. A tracklet
is masked if that evidence reaches a bar that rises with its share of the picture: a small false mask costs little.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackline.boxes import areas, clip, grow
from trackline.detect.scan import map_in_order
from trackline.io.video import Frame, Video
from trackline.privacy.detect import Finder, detector_threads
from trackline.privacy.plan.link import SHORT_ROUNDS, Round, link_detections
from trackline.privacy.settings import CONFIDENT
from trackline.privacy.validate import are_boxes
from trackline.progress import progress
from trackline.tables import Detections
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)


class Bar(NamedTuple):
    """The evidence that an object needs, on the scale of `Searcher.verify`."""

    small: float
    large: float
    """At each of `_SHARES` of the picture. Between them, the bar is linear in the share's logarithm."""
    sure: float = 0.75
    """A tracklet with this much evidence is followed far beyond its detections."""


_VIDEO_BARS = {"face": Bar(0.45, 0.6), "plate": Bar(0.4, 0.5, sure=0.65)}
_STILL_BARS = {"face": Bar(0.1, 0.55), "plate": Bar(0.25, 0.5)}
"""Lower, because a still has no other frame in which to find the object."""
_SHARES = (0.002, 0.03)
_EDGE_RELIEF = 0.2
"""The bar is lower by this share for an object that the picture's edge cuts, since half a face scores less."""
_LOOKS = 3
"""Second looks for each tracklet. Its evidence is the mean of the best two."""
_PLAUSIBLE = 0.3
_RESCUE = Round(1.0, 0.9)
"""A tracklet with `_PLAUSIBLE` evidence is also masked if this round links it to a sure one."""
_LEFT_OUT = "Likely false, and not masked: %d short tracks. To mask them too, pass --confident 0.5."


def verified(video: Video, finder: Finder, found: Detections, cuts: Ints, confident: float | None) -> Detections:
    """The rows of `find_all` that are to be masked, with scores on the common scale.

    A user's own detector is not second-guessed, and neither is a tracklet that scores `confident`, if that is given.
    The extra column `doubtful` marks the rows that are masked but not sure.
    """
    score = finder.common_scale(found.score, found.class_id)
    judged = np.flatnonzero((found.class_id < len(finder.kinds)) & are_boxes(found.box))
    kept, doubtful = found.class_id == len(finder.kinds), np.zeros(len(found), bool)
    if len(table := found.take(judged)):
        tracks = link_detections(table, cuts, () if video.is_still else SHORT_ROUNDS)
        tracklet = tracks.id[np.argsort(tracks.row)] - 1
        bars = _STILL_BARS if video.is_still else _VIDEO_BARS
        small, large, sure = np.array([bars[name] for name in finder.class_names[: len(finder.kinds)]])[
            table.class_id
        ].T
        share = np.bincount(tracklet, areas(clip(table.box, video.size))) / np.bincount(tracklet) / np.prod(video.size)
        bar = small + (large - small) * np.interp(np.log(share + 1e-12), np.log(_SHARES), (0, 1))[tracklet]
        at_edge = (clip(grown := grow(table.box, 0.15), video.size) != grown).any(axis=1)
        bar *= 1 - _EDGE_RELIEF * (np.bincount(tracklet, at_edge) / np.bincount(tracklet))[tracklet]

        evidence = _evidence(video, finder, table, tracklet, 0 if video.is_still else _PLAUSIBLE)[tracklet]
        order, counts = np.lexsort((table.score, tracklet)), np.bincount(tracklet)
        usual = table.score[order[np.cumsum(counts) - (counts + 1) // 2]][tracklet]
        passed = (evidence >= sure) | ((evidence + np.minimum(evidence, usual)) / 2 >= bar)
        if confident is not None:
            passed |= np.isin(tracklet, tracklet[score[judged] >= confident])
        kept[judged] = passed | (
            not video.is_still and _continuing(table, cuts, evidence >= sure, evidence >= _PLAUSIBLE)
        )
        score_before = score[judged]
        score[judged], doubtful[judged] = np.maximum(score[judged], CONFIDENT), evidence < sure
        left = tracklet[~kept[judged] & (score_before >= CONFIDENT)]
        if len(left) and confident is None:
            _log.info(_LEFT_OUT, len(np.unique(left)))
    return replace(found, score=score, extra={"doubtful": doubtful}).take(kept)


def _evidence(video: Video, finder: Finder, table: Detections, tracklet: Ints, least: float) -> Floats:
    """(T,) for each tracklet, the mean of its two best verified scores. Rows that score under `least` count as 0."""
    rows = _best(tracklet, table.score, _LOOKS)
    looked = np.sort(rows[table.score[rows] >= least])
    frames = table.frame[looked]

    def look(frame: Frame) -> list[float]:
        image, (scale, shift) = frame.shown(), np.tile(frame.shown_to_frame(), 2)
        here = table.take(looked[slice(*np.searchsorted(frames, (frame.number, frame.number + 1)))])
        columns = zip((here.box - shift) / scale, here.score, here.class_id, here.extra["angle"])
        return [finder.verify(image, *row) for row in columns]

    results = map_in_order(look, video.pick(frames), detector_threads())
    score = np.zeros(len(table))
    score[looked] = [value for _, values in progress(results, "Checking", len(np.unique(frames))) for value in values]
    rows = _best(tracklet, score, 2)
    return np.bincount(tracklet[rows], score[rows]) / np.bincount(tracklet[rows])


def _best(group: Ints, score: Floats, count: int) -> Ints:
    """The `count` rows of each group that score highest."""
    order = np.lexsort((-score, group))
    return order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < count]


def _continuing(table: Detections, cuts: Ints, sure: Bools, plausible: Bools) -> Bools:
    """The `plausible` rows that continue a `sure` one, as a face does when it turns or leaves the light."""
    rows = np.flatnonzero(plausible)
    tracks = link_detections(table.take(rows), cuts, (*SHORT_ROUNDS, _RESCUE))
    rows = rows[tracks.row]
    return np.isin(np.arange(len(table)), rows[np.isin(tracks.id, tracks.id[sure[rows]])])
