"""Cuts tracks into pieces that are each very likely one object."""

import numpy as np

from trackline.offline.survey import Survey, steps_of
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import overlaps
from trackline.types import Bools

_RIVAL_SHARE = 0.85
_LOOSE_IOU = 0.25
_LEAST_RIVAL = 0.1  # so that a ball among players, which never overlaps itself, is not cut to bits
_PILE = 40  # boxes on one another; among more, no link is surer than the tracker's own
_TRUSTED_GAP = 3.0  # seconds: whoever bridged more than this knew more than the boxes tell


def safe_steps(tracks: Tracks, seen: Survey) -> Bools:
    """Whether the step from each row to the next is beyond doubt.

    It is doubted if it spans a gap, if another box fits either side of it nearly as well, or if another track vanishes
    or appears on top of it.
    """
    steps = steps_of(tracks)
    ends, starts = ~np.append(steps, False), ~np.append(False, steps)
    own, rival, near = np.zeros((3, len(tracks)))
    for earlier, later, iou in overlaps(seen.box, seen.frame + 1, seen.box, seen.frame):
        same = tracks.id[earlier] == tracks.id[later]
        own[earlier[same]] = iou[same]
        np.add.at(near, earlier, 1.0 * (iou > _LOOSE_IOU))
        loose = (ends[earlier] | starts[later]) & (iou > _LOOSE_IOU)
        threat = np.where(loose, 1.0, iou) * ~same
        np.maximum.at(rival, earlier, threat)
        np.maximum.at(rival, later - 1, threat)
    estimated = tracks.source != Source.DETECTED  # as inside a blob that several animals share
    trusted = (np.diff(tracks.id) == 0) & ((np.diff(seen.time) > _TRUSTED_GAP) | estimated[:-1] | estimated[1:])
    trusted |= steps & (near[:-1] > _PILE)
    safe: Bools = trusted | (steps & (rival < np.maximum(_RIVAL_SHARE * own, _LEAST_RIVAL))[:-1])
    return safe
