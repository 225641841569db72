"""The `full` policy: masks planned with the whole recording in view."""

import numpy as np

from trackline.privacy.candidates import list_candidates
from trackline.privacy.link import link
from trackline.privacy.margins import Weights, spend
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.tables import Detections, Source, Tracks
from trackline.types import Ints


def track_both_ways(detections: Detections, cuts: Ints) -> Tracks:
    """Every detection with a track number, sorted by that and then by frame. `cuts` are first frames of new shots."""
    row = np.argsort(detections.frame, kind="stable")
    table = detections.take(row)
    track = link(table, np.searchsorted(cuts, table.frame, "right"))
    columns = {name: getattr(table, name) for name in ("score", "class_id", "class_names", "footage")}
    return Tracks.of(table.frame, table.box, id=track + 1, row=row, **columns).take(np.argsort(track, kind="stable"))


def credible(seen: Tracks) -> Tracks:
    """The tracks that have a confident detection, or enough weak ones to add up to that."""
    evidence = np.bincount(seen.id, np.where(seen.score >= CONFIDENT, 1, np.maximum(seen.score - 0.2, 0)))
    return seen.take(evidence[seen.id] >= 1)


def plan_full(seen: Tracks, cuts: Ints, settings: MaskSettings, weights: Weights | None = None) -> Tracks:
    """The masks for the result of `track_both_ways`, whose scores are `rescaled`."""
    candidates = list_candidates(seen, cuts, settings)
    assert settings.area is not None
    chosen, box = spend(candidates, seen, settings.area, weights)
    before, after = candidates.before[chosen], candidates.after[chosen]
    near = np.maximum(before, after)
    guessed = np.where(np.minimum(before, after) < 0, Source.PREDICTED, Source.FILLED)
    return Tracks.of(
        candidates.frame[chosen],
        box[chosen],
        id=candidates.track[chosen],
        row=np.where(before == after, seen.row[near], -1),
        source=np.where(before == after, seen.source[near], guessed),
        class_id=seen.class_id[near],
        class_names=seen.class_names,
        footage=seen.footage,
    )
