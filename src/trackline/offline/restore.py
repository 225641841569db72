"""The detections that a tracker followed but did not report."""

from dataclasses import replace

import numpy as np

from trackline.tables import Evidence, Source, Tracks
from trackline.tracklets.interpolate import blanked
from trackline.types import Ints

_BELIEF, _LEAD_FRAMES = 0.55, 2


def restore(tracks: Tracks, evidence: Evidence) -> Tracks:
    """`tracks`, with the detector's own boxes, followed by the others that the tracker linked and believed in.

    A track's last rows before it was reported count as believed. The added rows take the id of their track, or a new
    one if it was never reported.
    """
    found = evidence.detections
    seen = np.flatnonzero((tracks.row >= 0) & (tracks.source == Source.DETECTED))
    reported = tracks.row[seen]
    ids = np.full(len(found), -1)
    ids[reported] = tracks.id[seen]
    first = np.full(evidence.chain.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, evidence.chain[reported], found.frame[reported])
    wait = first[evidence.chain] - found.frame
    credible = (evidence.belief >= _BELIEF) | ((wait > 0) & (wait <= _LEAD_FRAMES))
    hidden = np.flatnonzero((ids < 0) & (evidence.chain > 0) & credible)
    more, box = found.take(hidden), tracks.box.copy()
    if tracks.footage.fps != found.footage.fps:  # another frame rate was given since
        more = replace(more, time=tracks.footage.time_of(more.frame))
    box[seen] = found.box[reported]

    extra = {}
    for name, column in tracks.extra.items():
        added = more.extra[name] if name in more.extra else blanked(np.zeros(len(more), column.dtype), slice(None))
        extra[name] = np.concatenate([column, added])
    return replace(
        tracks,
        frame=np.append(tracks.frame, more.frame),
        time=np.append(tracks.time, more.time),
        score=np.append(tracks.score, more.score),
        class_id=np.append(tracks.class_id, more.class_id),
        box=np.vstack([box, more.box]),
        id=np.append(tracks.id, _ids_along_chains(evidence, ids, int(tracks.id.max(initial=0)))[hidden]),
        row=np.append(tracks.row, hidden),
        source=np.append(tracks.source, np.full(len(more), Source.DETECTED, np.int8)),
        extra=extra,
        evidence=None,
    )


def _ids_along_chains(evidence: Evidence, ids: Ints, highest: int) -> Ints:
    """For each detection the next id along its chain, else the last one, else one above `highest`."""
    order = np.lexsort((evidence.detections.frame, evidence.chain))
    chain, known = evidence.chain[order], np.flatnonzero(ids[order] >= 0)
    result = highest + evidence.chain
    for side in (-1, 0) if len(known) else ():
        nearest = known[np.clip(np.searchsorted(known, np.arange(len(order))) + side, 0, len(known) - 1)]
        same = chain[nearest] == chain
        result[order[same]] = ids[order[nearest[same]]]
    return result
