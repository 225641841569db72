"""Training examples: what the networks were asked in the tracker's own run over a clip, and the right answers."""

import warnings
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trackline.boxes import extents
from trackline.core.compiler.jit import kernel
from trackline.core.matching.learned.scorer import Scorer
from trackline.tables import DEFAULT_FPS
from trackline.trackers.sequence import run_sequence
from trackline.trackers.tracker import Tracker
from trackline.trackers.views import columns
from trackline.train.association.clips import FALSE, UNKNOWN, Clip
from trackline.types import Float32s, Floats, Ints

_AMBIGUOUS_WEIGHT = 0.4  # of a pair whose detection would pass for the track's object too
_MIX_UP_WEIGHT = 0.35  # a wrong link costs HOTA a third as much if the alternative is a fragment
_PATIENCE = 9  # frames on another object before a track counts as following it
_FALSE_WEIGHT, _YOUNG_WEIGHT, _GROWN = 0.6, 0.3, 10  # of a pair with a false detection; with a track of under 10 frames
_USUAL_SQUARE = 0.45  # of HOTA
_LEAST_WORTH = 0.12  # of a true detection, even in a fragment: users want it reported
_SOONEST, _LATEST = 0.1, 1.5  # seconds ahead that a forecast is judged


@dataclass(frozen=True)
class Examples:
    """Inputs, as the network saw them, and a row of targets for each."""

    inputs: NDArray[Any]
    targets: Float32s
    weights: Float32s

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.inputs[rows], self.targets[rows], self.weights[rows])


def collect(clip: Clip, tracker: Tracker, rng: Generator) -> dict[str, Examples]:
    """The examples for each network. The tracker's scorers must keep all their rows."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a half-trained tracker may report nothing
        frames, steps, _, _, trace = run_sequence(clip.detections, tracker)
    chain, matcher = trace["serial"].copy(), tracker.engine.matcher
    shifts = frames, columns(steps, "tx", "ty")
    return {
        "pair": _pairs(clip, chain, matcher.pair_scorer),
        "box": _boxes(clip, chain, shifts, matcher.box_scorer, rng),
        "link": _pairs(clip, chain, matcher.link_scorer, _MIX_UP_WEIGHT),
    }


def _pairs(clip: Clip, chain: Ints, scorer: Scorer, mix_up: float = 1.0) -> Examples:
    """Targets: whether the pair is right, and the pair's place in its contest.

    A wrong pair weighs only `mix_up` times as much if the object's track is broken already.
    A contest is a set of pairs that share tracks or detections. Its rows are adjacent, the first is marked,
    and each has the offsets to the first rows with its track and with its detection.
    """
    inputs, serial, row = _log(scorer)
    frame = clip.detections.frame
    same, weight = _judge(frame, clip.identity, clip.second, chain, serial, row, _PATIENCE)
    born, appeared = (_first_frames(frame, label) for label in (chain, np.maximum(clip.identity, FALSE)))
    weight[(same == 0) & (born[row] > appeared[row] + _GROWN) & (clip.identity[row] > 0)] *= mix_up
    track = np.unique(frame[row] * (serial.max(initial=0) + 1) + serial, return_inverse=True)[1]
    contest = _contests(track, row)
    order = np.argsort(contest, kind="stable")
    places = np.arange(len(order))
    offsets = []
    for side in (track[order], row[order]):
        _, first, inverse = np.unique(side, return_index=True, return_inverse=True)
        offsets.append(first[inverse] - places)
    targets = np.column_stack([same[order], np.diff(contest[order], prepend=-1) > 0, *offsets])
    return Examples(inputs[order], targets.astype(np.float32), weight[order])


def _first_frames(frame: Ints, label: Ints) -> Ints:
    """For each of the rows, which are in frame order, the first frame that has its label."""
    _, first, inverse = np.unique(label, return_index=True, return_inverse=True)
    return frame[first[inverse]]


def _boxes(clip: Clip, chain: Ints, shifts: tuple[Ints, Floats], scorer: Scorer, rng: Generator) -> Examples:
    """Targets: gain and harm of reporting, IoU, the true edges, a horizon and the true shift by then, the options."""
    inputs, _, row = _log(scorer)
    box, frame = clip.detections.box[row], clip.detections.frame[row]
    size, fps = extents(box), clip.detections.footage.fps or DEFAULT_FPS
    gain, harm = (values[row] for values in _worth(clip, chain))

    ahead = (
        np.maximum(np.exp(rng.uniform(np.log(_SOONEST), np.log(_LATEST), len(row))) * fps, 1).round().astype(np.int64)
    )
    span = int(shifts[0].max(initial=0) + ahead.max(initial=0) + clip.truth.frame.max(initial=0)) + 1
    keys, wanted = np.append(clip.truth.id * span + clip.truth.frame, -1), clip.identity[row] * span + frame + ahead
    order = np.argsort(keys)
    later = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    camera = np.zeros((span, 2))
    camera[shifts[0]] = shifts[1]
    camera = camera.cumsum(0)
    shift = (
        np.vstack([clip.truth.centre, [0, 0]])[later]
        - clip.detections.centre[row]
        - camera[frame + ahead]
        + camera[frame]
    )
    horizon = np.where((keys[later] == wanted) & (clip.identity[row] > 0), ahead / fps, 0.0)

    options = scorer.options[: len(row)] / size[:, [0, 1] * 4 + [0] * 3 + [1] * 3]
    edges = (clip.true_box[row] - box) / size
    targets = np.column_stack([gain, harm, clip.overlap[row], edges, horizon, shift / size[:, :2], options])
    return Examples(inputs, targets.astype(np.float32), np.ones(len(row), np.float32)).take(
        clip.identity[row] != UNKNOWN
    )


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
    harm = (1 - true) * _USUAL_SQUARE + (1 - true * (agreement == best[chain])) * best[chain] ** 2
    return 2 * true * (_LEAST_WORTH + (1 - _LEAST_WORTH) * agreement), harm


def _log(scorer: Scorer) -> tuple[Float32s, Ints, Ints]:
    count = scorer.cursor[0]
    return scorer.inputs[:count], scorer.origins[:count, 1].copy(), scorer.origins[:count, 2].copy()


@kernel
def _contests(track: Ints, detection: Ints) -> Ints:
    """A label per pair, shared by all the pairs that are linked through tracks and detections."""
    label = np.arange(len(track))
    least_of_track, least_of_detection = (
        np.full(len(track), len(track)),
        np.full(detection.max() + 1 if len(track) else 0, len(track)),
    )
    changed = True
    while changed:
        changed = False
        for k in range(len(track)):
            least = min(label[k], least_of_track[track[k]], least_of_detection[detection[k]])
            changed |= least < max(label[k], least_of_track[track[k]], least_of_detection[detection[k]])
            label[k] = least_of_track[track[k]] = least_of_detection[detection[k]] = least
    return label


@kernel
def _judge(
    frame: Ints, identity: Ints, second: Ints, chain: Ints, serial: Ints, row: Ints, patience: int
) -> tuple[Float32s, Float32s]:
    """Whether each logged pair is right, and its weight; 0 if that cannot be known.

    A track claims the object that it has lately followed. Of several that claim one object, the right one is the
    one that has followed it longest. A mistake weighs more the longer the track that it spoils.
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
                faith[track], length[track] = min(faith[track] + 1, patience), length[track] + 1
            elif found != FALSE and (second[seen] != claim[track] or claim[track] <= FALSE):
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
            if same[k]:
                longest[row[k]] = -1
            weight[k] = _YOUNG_WEIGHT + (1 - _YOUNG_WEIGHT) * min(length[track] / _GROWN, 1.0) * (claim[track] > 0)
            if found == UNKNOWN or (found == FALSE and claim[track] <= 0):
                weight[k] = 0.0
            elif found == FALSE:
                weight[k] *= _FALSE_WEIGHT
            if claim[track] > 0 and second[row[k]] == claim[track]:
                weight[k] *= _AMBIGUOUS_WEIGHT
        start = stop
    return same, weight
