"""Training examples: what the networks were asked while refining a tracked clip, and the right answers."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trackline.boxes import as_points, padded
from trackline.camera import CameraMotion
from trackline.core.table_matching import best_pairs, overlapping_pairs
from trackline.io.archive import Weights
from trackline.offline.link_features import Candidates
from trackline.offline.networks import Network
from trackline.offline.prepare import prepare
from trackline.offline.refine import relinked
from trackline.offline.row_features import FilledTracks
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.trackers.sequence import track_detections
from trackline.trackers.tracker import Tracker
from trackline.train.association.clips import FALSE, UNKNOWN, Clip, Recording, draw_clip
from trackline.train.simulation.noise import log_uniform
from trackline.types import Bools, Float32s, Floats, Ints

_REAL = 0.35
"""The share of the clips that come from real recordings, if there are any."""
_HARDENED = 0.4
"""The share of the simulated clips that get decoys and strangers."""
_PRESETS = {"auto": 0.76, "bytetrack": 0.08, "botsort": 0.08, "ocsort": 0.08}
_POINTS, _FLAWLESS, _NO_EVIDENCE = 0.07, 0.04, 0.1
"""The shares of the clips that are tracked as points, given their true ids, and refined as if read from a file."""
_MEMORY = 1.0
"""Seconds. A tracklet's end has the identity that most of its rows have within about this time."""
_PATIENCE = 0.7, 6.0
"""The range of the mean time, in seconds, that an object stays hidden before a stranger takes its place."""
_HOPELESS, _HOPELESS_KEPT = -7.0, 0.2
"""Of the wrong links with lower log odds than this, only such a share is kept: they teach little."""
_FEWEST_ROWS, _ROWS_KEPT, _LINKS_KEPT = 30, 700, 3000


class Links(NamedTuple):
    """The labelled candidate links of one round. Those with the same `tail`, or the same `head`, are rivals."""

    inputs: NDArray[np.float16]
    tail: Ints
    head: Ints
    right: Bools
    weight: Float32s


class Rows(NamedTuple):
    """Labelled rows, for the row network."""

    inputs: NDArray[np.float16]
    corrections: Float32s
    overlap: Float32s
    """The IoU with the object that the track follows."""
    errors: Float32s
    """(N, 4) how far each side is from the true one, as a share of the size."""


def draw_tracked_clip(sources: list[list[Recording]], association: str, rng: Generator) -> tuple[Clip, Tracks]:
    """A random clip, real or simulated, and a tracker's result on it."""
    while True:
        real = bool(sources) and rng.random() < _REAL
        clip = draw_clip(sources, float(not real), rng)
        if (clip.identity > 0).sum() > _FEWEST_ROWS:
            if not real and rng.random() < _HARDENED:
                clip = _with_strangers(_with_decoys(clip, rng), rng)
            if len(tracks := _track(clip, rng, association)) > _FEWEST_ROWS:
                return clip, tracks
        sources = sources if rng.random() < 0.9 else []  # the recordings may all be too short


def _track(clip: Clip, rng: Generator, association: str) -> Tracks:
    """Track a clip as users do: mostly with the default tracker, with these weights, and now and then as points."""
    found, kind = clip.detections, rng.random()
    if kind < _FLAWLESS:  # as a tracker that knows faces, or a person, would leave it
        rows = np.flatnonzero(clip.identity > 0)
        source = np.full(len(rows), Source.DETECTED, np.int8)
        return Tracks(**vars(found.take(rows)), id=clip.identity[rows], row=rows, source=source)
    preset = str(rng.choice(list(_PRESETS), p=list(_PRESETS.values())))
    if kind > 1 - _POINTS:
        found, preset = replace(found, box=as_points(found.box), points=True), "auto"
    settings: dict[str, Any] = {"weights": association} if preset == "auto" else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # some clips are too faint for a preset
        tracks = track_detections(found, Tracker(preset, **settings))
    if rng.random() < (_NO_EVIDENCE if preset == "auto" else 0.7):
        tracks = replace(tracks, evidence=None)
    return tracks


def _with_strangers(clip: Clip, rng: Generator) -> Clip:
    """The clip with new identities for some objects after an occlusion, more often after a long one.

    Simulated objects keep to their course and never leave out of sight, which real ones do.
    """
    rows = np.flatnonzero(clip.identity > 0)
    rows = rows[np.argsort(clip.identity[rows], kind="stable")]
    found = clip.detections
    hidden = np.diff(found.time[rows], prepend=0) - 1 / (found.footage.fps or DEFAULT_FPS)
    new = (np.diff(clip.identity[rows], prepend=0) != 0) | (
        rng.exponential(log_uniform(rng, *_PATIENCE), len(rows)) < hidden - 0.15
    )
    identity = clip.identity.copy()
    identity[rows] = np.cumsum(new)
    return replace(clip, identity=identity)


def _with_decoys(clip: Clip, rng: Generator) -> Clip:
    """The clip, but some of the objects with the lowest scores only look like the real ones, as reflections do."""
    seen = np.flatnonzero(clip.identity > 0)
    ids, index = np.unique(clip.truth.id, return_inverse=True)
    rank, identity = np.argsort(np.argsort(clip.detections.score[seen])) / max(len(seen), 1), clip.identity[seen] - 1
    strength = np.bincount(identity, rank, len(ids)) / np.maximum(np.bincount(identity, minlength=len(ids)), 1)
    decoy = rng.random(len(ids)) < rng.random() * np.exp(-strength / 0.15) * (np.ptp(clip.detections.score) > 0)
    real = np.append(False, ~decoy)[clip.identity]
    return replace(clip, truth=clip.truth.take(~decoy[index]), identity=np.where(real, clip.identity, FALSE))


def collect(clip: Clip, tracks: Tracks, weights: Weights, rng: Generator) -> tuple[list[Links], Rows]:
    """Refine a clip with these weights, or with none by the truth. Return the networks' inputs, labelled."""
    prepared, rounds = prepare(tracks, "a clip"), []
    table = prepared.table
    identity = np.maximum(clip.identity[table.row], 0)

    def score(candidates: Candidates) -> Floats:
        inputs = candidates.describe(slice(None)).T
        right, weight = _right_links(candidates, table, identity)
        if weights:
            odds: Floats = Network(weights, "link")(inputs.T)[0].astype(np.float64)
        else:
            odds = np.where(right, rng.normal(3, 2, len(inputs)), -6.0)
        kept = np.flatnonzero(right | (odds > _HOPELESS) | (rng.random(len(odds)) < _HOPELESS_KEPT))
        kept = kept[np.argsort(table.frame[candidates.tail[kept]], kind="stable")[:_LINKS_KEPT]]
        if len(kept):
            tail, head = (np.unique(side[kept], return_inverse=True)[1] for side in (candidates.tail, candidates.head))
            rounds.append(Links(inputs[kept].astype(np.float16), tail, head, right[kept], weight[kept]))
        return odds

    rows = relinked(prepared, score, CameraMotion.of())
    overlap, errors, known = _right_rows(rows, clip)
    picked = rng.permutation(np.flatnonzero(known))[:_ROWS_KEPT]
    return rounds, Rows(
        np.hstack([inputs for _, inputs in rows.batches()]).T[picked].astype(np.float16),
        rows.corrections.transpose(2, 0, 1)[picked],
        overlap[picked],
        errors[picked],
    )


def _right_links(candidates: Candidates, table: Tracks, identity: Ints) -> tuple[Bools, Float32s]:
    """A link is right if it joins two tracklets of one object with no other between. Long tracklets weigh more."""
    tracklet, fps = candidates.tracklets.number, np.clip(table.footage.fps or DEFAULT_FPS, 5, 60)
    a, b, lengths = tracklet[candidates.tail], tracklet[candidates.head], np.bincount(tracklet)
    time = table.frame / max(_MEMORY * fps, 8)
    before, after = _identity_at_end(tracklet, time, identity)[a], _identity_at_end(tracklet, -time, identity)[b]
    right = (before == after) & (before > 0)
    gap = np.where(right, table.frame[candidates.head] - table.frame[candidates.tail], np.inf) - 1e-6 * (
        lengths[a] + lengths[b]
    )
    for side in (a, b):
        shortest = np.full(len(lengths), np.inf)
        np.minimum.at(shortest, side, gap)
        right &= gap == shortest[side]
    weight = np.sqrt(np.clip(np.minimum(lengths[a], lengths[b]) / fps, 0.1, 4))
    weight *= np.array([0, 0.3, 1])[np.sign(before) + np.sign(after)]  # it hardly matters where false rows go
    return right, weight.astype(np.float32)


def _identity_at_end(tracklet: Ints, time: Floats, identity: Ints) -> Ints:
    """The object that each tracklet mostly follows in its latest rows; 0 for none."""
    end, objects = np.full(tracklet.max() + 1, -np.inf), identity.max() + 1
    np.maximum.at(end, tracklet, time)
    keys, key = np.unique(tracklet * objects + identity, return_inverse=True)
    votes = np.bincount(key, np.exp(time - end[tracklet]) * np.where(identity > 0, 1, 0.5))
    voter, winner = np.divmod(keys[np.lexsort((votes, keys // objects))], objects)
    winners: Ints = winner[np.diff(voter, append=-1) != 0]
    return winners


def _right_rows(rows: FilledTracks, clip: Clip) -> tuple[Float32s, Float32s, Bools]:
    """Each row's IoU with its object, its sides' errors, and whether they are known."""
    tracks, truth, seen = rows.tracks, clip.truth, np.flatnonzero(~rows.filled)
    size, shift = np.tile(rows.size.T, 2), np.tile(rows.corrections[:2, 1].T, 2) / 2
    box = tracks.box + shift * size
    if tracks.points:
        sizes = np.diff(clip.detections.box[tracks.row[seen]].reshape(-1, 2, 2), axis=1)[:, 0]
        box = padded(box, np.tile(sizes[np.cumsum(~rows.filled) - 1], 2))
    order = np.argsort(tracks.frame, kind="stable")
    pairs = overlapping_pairs(tracks.frame[order], box[order], truth.frame, truth.box)
    pairs = pairs[pairs["gain"] > 0.15]
    iou, pairs["tag"] = pairs["gain"].copy(), np.arange(len(pairs))
    pairs["gain"] = iou**2 * (1 + 0.1 * np.log(np.bincount(tracks.id)[tracks.id[order[pairs["row"]]]]))
    pairs = best_pairs(pairs)
    matched = order[pairs["row"]]
    overlap, errors, identity = np.zeros(len(box)), np.zeros(box.shape), np.full(len(box), -1)
    overlap[matched], identity[matched] = iou[pairs["tag"]], truth.id[pairs["column"]]
    errors[matched] = (truth.box[pairs["column"]] - box[matched]) / size[matched]
    errors += shift

    before, after = seen[np.cumsum(~rows.filled) - 1], seen[np.searchsorted(seen, np.arange(len(box)))]
    overlap *= ((identity == identity[before]) * 1.0 + (identity == identity[after])) / 2
    sides = clip.identity[tracks.row[before]], clip.identity[tracks.row[after]]
    overlap *= (sides[0] == sides[1]) | (np.minimum(*sides) <= 0)
    return overlap.astype(np.float32), errors.astype(np.float32), clip.identity[tracks.row[before]] != UNKNOWN
