"""The recurrent tracker's association, birth and death (Milan et al. 2017).

`trackline.train.rnn.networks.ExistenceRnn` is the existence network in PyTorch.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.matching.rnn.lstm import WALK, Lstm, decide, lstm_of
from trackline.core.motion.recurrent import log_interval, step_cell
from trackline.core.scene import DELETED, Scene, box_of, set_offer
from trackline.types import Box, Float32s, Floats, Ints, Record, Records, layout, record

EXISTENCE_FEATURES, EXISTENCE_OUTPUTS = 8, 2
TAIL = 4.0
"""The degrees of freedom of the Student distribution of a detection about its prediction."""
WAITS = (0.1, 0.7)
"""Seconds: the scales at which the network is told how long a track has been unseen."""

_SETTINGS = layout(f8="max_cost death", flags="lstm")
_WIDEST = 8.0  # spreads
_POWER = (TAIL + 4.0) / 2.0


class RecurrentMatcher(NamedTuple):
    """A `Matcher` that scores pairs by distance, lets an LSTM choose, and keeps each track's probability of existing.

    The distance is the negative log-likelihood of the detection, less the log-odds that the track is detected at all.
    """

    settings: Records
    lstm: Lstm
    existence_cell: Float32s
    existence_head: Float32s
    inputs: Float32s
    outputs: Float32s
    per_track_hidden: Float32s
    per_track_odds: Floats
    """The log-odds of a detection in the next frame."""
    per_detection_nodes: Records
    per_pair_links: Ints

    def reach(self, track: Record) -> Box:
        x, y, _, _ = xyxy_to_cxcywh(box_of(track))
        allowance = self.settings[0].max_cost - _least_cost(track, self.per_track_odds[track.slot])
        spreads = min(_WIDEST, math.sqrt(TAIL * math.expm1(allowance / _POWER))) if allowance > 0.0 else 0.0
        return cxcywh_to_xyxy(x, y, 2.0 * spreads * math.sqrt(track.var_x), 2.0 * spreads * math.sqrt(track.var_y))

    def offer(self, scene: Scene) -> int:
        settings, count, least = self.settings[0], 0, 0.0
        for k in range(scene.state[0].pairs):
            pair = scene.pairs[k]
            track = scene.tracks[pair.row]
            if k == 0 or scene.pairs[k - 1].row != pair.row:
                least = _least_cost(track, self.per_track_odds[track.slot])
            cost = least + _POWER * math.log1p(_distance(track, box_at(scene.boxes, pair.column)) / TAIL)
            set_offer(scene.offers[count], pair, 0, cost, settings.max_cost)
            count += cost < settings.max_cost
        if settings.lstm:
            decide(self.lstm, scene.offers[:count], self.per_detection_nodes, self.per_pair_links)
        return count

    def review(self, scene: Scene) -> None:
        rules, inputs, outputs = scene.rules[0], self.inputs, self.outputs
        inputs[0], lowest = log_interval(rules.fps), min(max(rules.min_score, 0.0), 0.9)
        for index in range(scene.state[0].tracks):
            track = scene.tracks[index]
            hidden, seen = self.per_track_hidden[track.slot], track.match >= 0
            if track.hits == 0:
                track.belief = 0.0
                for k in range(len(hidden)):
                    hidden[k] = 0.0
            score = scene.detections[track.match].score if seen else lowest
            confidence = min(max((score - lowest) / (1.0 - lowest), 0.0), 1.0)
            inputs[1], inputs[2], inputs[3] = seen, confidence, math.pow(confidence, 8.0)
            inputs[4], inputs[5] = track.unseen / (track.unseen + WAITS[0]), track.unseen / (track.unseen + WAITS[1])
            inputs[6], inputs[7] = 1.0 / (1.0 + track.hits), track.belief
            step_cell(self.existence_cell, self.existence_head, inputs, hidden, outputs)
            track.belief, self.per_track_odds[track.slot] = 1.0 / (1.0 + math.exp(-outputs[0])), outputs[1]
            if not seen and track.belief < self.settings[0].death:
                track.status = DELETED


def recurrent_matcher(
    weights: dict[str, Float32s], slots: int, *, max_cost: float, death: float, lstm: bool
) -> RecurrentMatcher:
    """The matcher with these layers. Without `lstm`, the loop's optimal assignment works on the same distances."""
    cell, head = weights["existence_cell"], weights["existence_head"]
    return RecurrentMatcher(
        record(_SETTINGS, max_cost=max_cost, death=death, lstm=lstm),
        lstm_of(weights, slots),
        cell,
        head,
        inputs=np.zeros(len(cell) - 1, np.float32),
        outputs=np.zeros(cell.shape[1], np.float32),
        per_track_hidden=np.zeros((0, len(head) - 1), np.float32),
        per_track_odds=np.zeros(0),
        per_detection_nodes=np.zeros(0, WALK),
        per_pair_links=np.zeros(0, np.int64),
    )


@routine
def _least_cost(track: Record, odds: float) -> float:
    """The cost of a detection exactly at the prediction."""
    _, _, width, height = xyxy_to_cxcywh(box_of(track))
    across, down = width * width, height * height
    volume = (track.var_x / across) * (track.var_w / across) * (track.var_y / down) * (track.var_h / down)
    return 0.5 * math.log(volume) - odds


@routine
def _distance(track: Record, box: Box) -> float:
    """The squared Mahalanobis distance, with sizes compared by their ratio."""
    seen, (x, y, width, height) = xyxy_to_cxcywh(box), xyxy_to_cxcywh(box_of(track))
    dx, dy = seen[0] - x, seen[1] - y
    dw, dh = width * math.log(seen[2] / width), height * math.log(seen[3] / height)
    return float(dx * dx / track.var_x + dy * dy / track.var_y + dw * dw / track.var_w + dh * dh / track.var_h)
