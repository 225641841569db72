"""Training examples: what the networks were asked in the tracker's own run over a clip, and the right answers."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from trackline.core.arrays import Floats, Ints, Singles
from trackline.core.jit import kernel
from trackline.core.matching.learned.scorer import Scorer
from trackline.trackers.sequence import track_detections
from trackline.trackers.tracker import Tracker
from trackline.train.association.clips import FALSE, UNKNOWN, Clip

_CREDIT, _USUAL_SQUARE = 0.0, 0.45
_FALSE_WEIGHT = 0.6
_PATIENCE = 3  # frames on another object before a track counts as following it


@dataclass(frozen=True)
class Examples:
    """Inputs, as the network saw them, and a row of targets for each."""

    inputs: Singles
    targets: Singles
    weights: Singles

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def collect(clip: Clip, tracker: Tracker) -> tuple[Examples, Examples]:
    """The examples for the pair network and for the box network."""
    detections = clip.detections
    chain = track_detections(detections, tracker).evidence.chain
    matcher = tracker.engine.matcher

    inputs, serial, row = _log(matcher.pair_scorer)
    same, weight = _judge(detections.frame, clip.identity, chain, serial, row)
    known = weight > 0
    pairs = Examples(inputs[known], same[known, None], weight[known])

    inputs, serial, row = _log(matcher.box_scorer)
    box, size = detections.box[row], np.tile(detections.box[row, 2:] - detections.box[row, :2], 2)
    filtered = matcher.box_scorer.notes[: len(row)]
    gain, harm = (values[row] for values in _worth(clip, chain))
    targets = np.column_stack(
        [gain, harm, clip.overlap[row], (clip.true_box[row] - box) / size, (filtered - box) / size]
    )
    known = clip.identity[row] != UNKNOWN
    return pairs, Examples(inputs[known], targets[known].astype(np.float32), np.ones(known.sum(), np.float32))


def _worth(clip: Clip, chain: Ints) -> tuple[Floats, Floats]:
    """What reporting each detection adds to the square of HOTA, and what it takes away.

    A true one adds twice its track's agreement with its object, so a fragment adds little. A false one spoils its
    track's agreement and counts against the whole. A box is true for about the share of thresholds that its IoU is.
    """
    identity = np.maximum(clip.identity, FALSE)
    _, link, shared = np.unique(chain * (identity.max() + 1) + identity, return_inverse=True, return_counts=True)
    union = np.bincount(chain)[chain] + clip.lives[identity] - shared[link]
    agreement = np.where(identity > 0, shared[link] / np.maximum(union, 1), 0.0)
    best = np.zeros(chain.max() + 1)
    np.maximum.at(best, chain, agreement)
    true = clip.overlap
    return true * (2 * agreement + _CREDIT), (1 - true) * _USUAL_SQUARE + (
        1 - true * (agreement == best[chain])
    ) * best[chain] ** 2


def _log(scorer: Scorer) -> tuple[Singles, Ints, Ints]:
    count = scorer.cursor[0]
    return scorer.inputs[:count], scorer.origins[:count, 1].copy(), scorer.origins[:count, 2].copy()


@kernel
def _judge(frame: Ints, identity: Ints, chain: Ints, serial: Ints, row: Ints) -> tuple[Singles, Singles]:
    """Whether each logged pair is right, and its weight; 0 if that cannot be known.

    A track claims the object that it has lately followed. Of several that claim one object, the right one is the
    one that has followed it longest.
    """
    tracks = max(chain.max(), serial.max()) + 1 if len(serial) else 0
    claim, faith, length = np.zeros(tracks, np.int64), np.zeros(tracks, np.int64), np.zeros(tracks, np.int64)
    longest = np.zeros(len(frame), np.int64)
    same, weight = np.zeros(len(row), np.float32), np.ones(len(row), np.float32)
    start = seen = 0
    while start < len(row):
        while frame[seen] < frame[row[start]]:
            track, found = chain[seen], identity[seen]
            if found == claim[track]:
                faith[track], length[track] = min(faith[track] + 1, _PATIENCE), length[track] + 1
            elif found != FALSE:
                faith[track] -= 1
                if faith[track] <= 0 or claim[track] <= FALSE:
                    claim[track], faith[track], length[track] = found, 1, 1
            seen += 1
        stop = start
        while stop < len(row) and frame[row[stop]] == frame[row[start]]:
            if claim[serial[stop]] == identity[row[stop]]:
                longest[row[stop]] = max(longest[row[stop]], length[serial[stop]])
            stop += 1
        for k in range(start, stop):
            track, found = serial[k], identity[row[k]]
            same[k] = found > 0 and claim[track] == found and length[track] == longest[row[k]]
            if (found <= 0 and claim[track] <= 0) or found == UNKNOWN:
                weight[k] = 0.0
            elif found == FALSE:
                weight[k] = _FALSE_WEIGHT
        start = stop
    return same, weight
