"""The detections that a tracker followed but did not report."""

from dataclasses import fields

import numpy as np

from trackline.tables import Detections, Source, Tracks


def restore(tracks: Tracks) -> Tracks:
    """`tracks` with the rows of their evidence that belong to them."""
    if tracks.evidence is None:
        return tracks
    chain, seen = tracks.evidence.chain, tracks.row >= 0
    id_of = np.full(chain.max(initial=0) + 1, -1)
    id_of[chain[tracks.row[seen]]], id_of[0] = tracks.id[seen], -1
    hidden = id_of[chain] >= 0
    hidden[tracks.row[seen]] = False
    rows = np.flatnonzero(hidden)
    more = tracks.evidence.detections.take(rows)
    columns = {
        name: np.concatenate([tracks[name], more[name]]) for name in ("frame", "time", "box", "score", "class_id")
    }
    extra = {
        name: np.concatenate([tracks.extra[name], more.extra[name]]) for name in tracks.extra if name in more.extra
    }
    shared = {field.name: getattr(tracks, field.name) for field in fields(Detections)} | columns | {"extra": extra}
    return Tracks(
        **shared,
        id=np.append(tracks.id, id_of[chain[rows]]),
        row=np.append(tracks.row, rows),
        source=np.append(tracks.source, np.full(len(rows), Source.DETECTED, np.int8)),
    )
