"""Join detections into tracks by tracking forwards and backwards, then bridging what is left."""

import warnings
from dataclasses import replace

import numpy as np

from trackline.boxes import centres, extents
from trackline.core.assignment import PAIR
from trackline.core.gating import SPACE_PER_ITEM, find_overlaps
from trackline.core.table_matching import best_matches
from trackline.indexing import number_pieces
from trackline.privacy.settings import CONFIDENT
from trackline.tables import DEFAULT_FPS, Detections, Footage, Tracks
from trackline.trackers.sequence import track_detections
from trackline.trackers.tracker import Tracker
from trackline.tracklets.lines import Window, fit_lines
from trackline.tracklets.table import Tracklets
from trackline.types import Bools, Floats, Ints

_RETENTION = 1.0
_LONGEST_GAP = 4.0
"""Seconds."""
_WEAK = 0.15
"""Weaker detections start nothing."""
_MOST_PAIRS = 2_000_000


def track_both_ways(detections: Detections, cuts: Ints) -> Tracks:
    """Every detection with a track number, sorted by that and then by frame. `cuts` are first frames of new shots."""
    row = np.argsort(detections.frame, kind="stable")
    table = detections.take(row)
    track = _link(table, np.searchsorted(cuts, table.frame, "right"))
    columns = {name: getattr(table, name) for name in ("score", "class_id", "class_names", "footage")}
    return Tracks.of(table.frame, table.box, id=track + 1, row=row, **columns).take(np.argsort(track, kind="stable"))


def credible(seen: Tracks) -> Tracks:
    """The tracks that have a confident detection, or enough weak ones to add up to that."""
    evidence = np.bincount(seen.id, np.where(seen.score >= CONFIDENT, 1, np.maximum(seen.score - 0.2, 0)))
    return seen.take(evidence[seen.id] >= 1)


def _link(detections: Detections, shot: Ints) -> Ints:
    """A track number for each detection. Rows come sorted by frame, and no track crosses from one `shot` to another.

    A link stands if both directions make it. The loose ends are then paired by how well each one's motion predicts
    the other, with a bonus where one direction made the link.
    """
    fps = detections.footage.fps or DEFAULT_FPS
    pause = shot * (int(_LONGEST_GAP * fps) + 2)
    frame, time = detections.frame + pause, detections.time + pause / fps
    ahead = replace(detections, frame=frame, time=time, footage=Footage(fps=fps), extra={})
    behind = replace(ahead, frame=frame[-1] + 1 - frame, time=time[-1] - time)
    forward, backward = _successors(ahead), _successors(behind)
    agreed = np.where(forward == backward, forward, -1)
    return number_pieces(_bridge(ahead, agreed, forward, backward))


def _successors(detections: Detections) -> Ints:
    """For each row, the next row of the table that the tracker put in the same track, or -1."""
    separate = bool(detections.class_names)
    tracker = Tracker(start_score=_WEAK, retention=_RETENTION, confirm_frames=0, separate_classes=separate)
    with warnings.catch_warnings(action="ignore"):  # a table with nothing to track is no fault here
        evidence = track_detections(detections, tracker).evidence
    assert evidence is not None
    return Tracklets.of_ids(evidence.chain - 1, np.arange(len(detections))).following


def _bridge(table: Detections, following: Ints, forward: Ints, backward: Ints) -> Ints:
    """`following` with more links, from the last rows of pieces to the first rows of later ones."""
    piece = number_pieces(following)
    inputs = Tracklets(following), table.time, table.box, table.score + 0.05, np.arange(len(table))
    leaving, arriving = (fit_lines(*inputs, Window(*fade)).slope for fade in ((0.4, 0), (0, 0.4)))
    strength = np.bincount(piece, np.maximum(table.score - _WEAK, 0))[piece]
    is_tail, is_head = following < 0, ~np.isin(np.arange(len(piece)), following)

    found = [_nearby(table, leaving, is_tail & (strength > 0.1), is_head & (strength > 0.1))]
    for proposed in (forward, backward):
        tails = np.flatnonzero(is_tail & (proposed >= 0) & is_head[proposed])
        found.append(tails * len(piece) + proposed[tails])
    tail, head = np.divmod(np.unique(np.concatenate(found)), len(piece))
    gain = _gain(table, tail, head, leaving[tail], arriving[head], np.minimum(strength[tail], strength[head]))
    gain += 0.5 * ((forward[tail] == head) | (backward[tail] == head))

    chosen, following = best_matches(tail, head, gain), following.copy()
    following[tail[chosen]] = head[chosen]
    return following


def _nearby(table: Detections, velocity: Floats, is_tail: Bools, is_head: Bools) -> Ints:
    """Pairs of a tail and a later head that are near in time and x, each as tail * rows + head."""
    tails, heads = np.flatnonzero(is_tail), np.flatnonzero(is_head)
    box, time = table.box[tails], table.time[tails]
    items = np.column_stack([table.time, table.box[:, 0], table.time, table.box[:, 2]])[heads]
    pairs, space = np.empty(_MOST_PAIRS, PAIR), np.zeros(SPACE_PER_ITEM * (len(heads) + 1), np.int64)
    for longest in _LONGEST_GAP / 4.0 ** np.arange(4):  # a dense pile of loose ends gets shorter bridges
        room, moved = 2 * extents(box)[:, 0], velocity[tails, ::2].mean(axis=1) * min(longest, 2.0)
        left, right = box[:, 0] - room + np.minimum(moved, 0), box[:, 2] + room + np.maximum(moved, 0)
        count = find_overlaps(np.column_stack([time + 1e-6, left, time + longest, right]), items, pairs, space)
        if count < len(pairs):
            return np.asarray(tails[pairs["row"][:count]] * len(table) + heads[pairs["column"][:count]])
    return np.zeros(0, np.int64)


def _gain(table: Detections, tail: Ints, head: Ints, leaving: Floats, arriving: Floats, strength: Floats) -> Floats:
    """Positive where a link is plausible: the miss in box sizes and the change of size, against what the gap allows."""
    gap = (table.time[head] - table.time[tail])[:, None]
    before, after = extents(table.box[tail])[:, :2], extents(table.box[head])[:, :2]
    shift = table.centre[head] - table.centre[tail]
    speeds = [centres(leaving), centres(arriving)]
    misses = [np.hypot(*((shift - speed * gap) / np.sqrt(before * after)).T) for speed in (*speeds, np.zeros(2))]
    miss = (np.minimum(misses[0], misses[1]) + np.minimum(np.maximum(misses[0], misses[1]), misses[2])) / 2
    gap, change = gap[:, 0], np.abs(np.log(after / before)) @ (0.3, 0.7)
    allowed = _LONGEST_GAP * np.minimum(0.1 + strength / (8 * CONFIDENT), 1.0)
    gain = 1.5 - miss / (0.9 + 0.3 * gap) - change / (0.35 + 0.1 * gap) - gap / allowed
    alike = (table.class_id[tail] == table.class_id[head]) | (not table.class_names)
    return np.where(alike, gain, -1.0)
