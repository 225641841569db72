"""One network gives each pair its log-odds; another judges and improves each matched detection."""

import math
from typing import NamedTuple

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, cxcywh_to_xyxy, enclosing_box, xyxy_to_cxcywh
from trackline.core.matching.learned.context import (
    ESTABLISHED,
    FAR,
    neighbour_velocity,
    note_candidates,
    note_matches,
    observe_scene,
)
from trackline.core.matching.learned.features import DISTANCE, describe_box, describe_pair
from trackline.core.matching.learned.forecast import WORTH, apply_outputs, forecast, list_options
from trackline.core.matching.learned.history import begin_history, remember
from trackline.core.matching.learned.scorer import CHUNK, Scorer, enqueue, evaluate
from trackline.core.scene import DELETED, Scene, box_of, last_box, set_box, set_offer
from trackline.types import Box, Floats, Record, Records

_LEAP = 3.0  # box sizes that an object may cover before its velocity is known
_DEVIATIONS, _INSET = 2.5, 0.25  # a candidate must reach this share into the predicted box, less so many deviations
_SLACK = 1.0  # a pair this much further apart than both sides' nearest is hopeless, and so is one beyond _HOPELESS
_HOPELESS = 6.0
_THRONG = 40  # candidates; among more, as in a pile, the slack narrows so that only the nearest are scored
_SAME_PLACE = 0.1  # the distance within which a free track always takes a free detection
_SURE = 6.0  # the log-odds of a pair too plain to need the network
_STALE = 0.7  # log-odds taken from a track per second unseen, up to one: a stolen id costs more than a missed return
_UNSCORED_ODDS = 1.2  # log-odds added to every pair when a spare detection is unlikely to be a false one
_TWIN_IOU, _LEAST_BELIEF = 0.85, 0.05


class Learned(NamedTuple):
    """A `Matcher` whose cost is minus the log-odds of a pair."""

    plain: Floats
    """The distance under which a steady track and a detection, with no rivals, match without the network."""
    pair_scorer: Scorer
    box_scorer: Scorer
    memory: Records
    per_track: Records
    per_detection: Records

    def reach(self, track: Record) -> Box:
        history = self.per_track[track.slot]
        history.nearest, history.runner_up, history.candidates = FAR, FAR, 0
        guess = forecast(track, history)
        x, y, width, height = xyxy_to_cxcywh(guess if track.misses else box_of(track))
        if track.hits == 1:
            across = down = _LEAP * min(width, height)
        elif track.misses:
            across, down = (min(1.5 * (track.unseen + 0.1) * math.exp(history.doubt_x), 2.0) - _INSET) * width, 0.0
        else:
            stride = 0.3 * track.unseen * (abs(track.vx) + abs(track.vy))
            across = min(_DEVIATIONS * math.sqrt(track.var_x) + stride, _LEAP * width) - _INSET * width
            down = min(_DEVIATIONS * math.sqrt(track.var_y) + stride, _LEAP * height) - _INSET * height
        return enclosing_box(cxcywh_to_xyxy(x, y, width + 2.0 * across, height + 2.0 * down), last_box(track))

    def offer(self, scene: Scene) -> int:
        state, memory, scorer = scene.state[0], self.memory[0], self.pair_scorer
        note_candidates(scene, memory, self.per_track, self.per_detection)
        count, pending, limit = 0, 0, _UNSCORED_ODDS if _unscored(memory) else 0.0
        for k in range(state.pairs):
            pair = scene.pairs[k]
            track, note, box = scene.tracks[pair.row], self.per_detection[pair.column], box_at(scene.boxes, pair.column)
            history, apart = self.per_track[track.slot], pair.gain
            slack = _SLACK if history.candidates <= _THRONG else _SLACK * _THRONG / history.candidates
            furthest = min(max(history.nearest, note.nearest) + slack, FAR if track.hits == 1 else _HOPELESS)
            if apart < furthest and not _turned_back(track, history, box):
                set_offer(scene.offers[count], pair, 0, -_SURE, limit)
                alone = min(history.runner_up, note.runner_up) > apart + _SLACK
                if not alone & (apart < self.plain[0]) & (track.hits >= ESTABLISHED) & (track.misses == 0):
                    place = enqueue(scorer, pending, count, track.serial, scene.detections[pair.column].row)
                    describe_pair(scorer.inputs[place], track, history, note, box, apart, memory, state.seconds)
                    pending += 1
                count += 1
            if pending == CHUNK or k == state.pairs - 1:
                start = evaluate(scorer, pending)
                for row in range(pending):
                    offer = scene.offers[scorer.origins[start + row, 0]]
                    cost = _STALE * min(scene.tracks[offer.row].unseen, 1.0) - scorer.work[0, row, 0]
                    offer.cost = min(cost, -0.1) if scorer.inputs[start + row, DISTANCE] < _SAME_PLACE else cost
                pending = 0
        return count

    def review(self, scene: Scene) -> None:
        state, memory, scorer = scene.state[0], self.memory[0], self.box_scorer
        note_matches(scene, self.per_detection)
        pending = 0
        for index in range(state.tracks):
            track = scene.tracks[index]
            history = self.per_track[track.slot]
            observe_scene(memory, track, history)
            if track.match >= 0:
                note, box = self.per_detection[track.match], box_at(scene.boxes, track.match)
                if track.hits:
                    remember(history, track, note, box, memory)
                else:
                    vx, vy = neighbour_velocity(scene.tracks, index, box)
                    begin_history(history, note, box, memory, vx, vy)
                place = enqueue(scorer, pending, index, track.serial, scene.detections[track.match].row)
                describe_box(scorer.inputs[place], track, history, note, box, memory, state.seconds)
                list_options(scorer.options[place], track, history, box)
                pending += 1
            if pending == CHUNK or index == state.tracks - 1:
                start = evaluate(scorer, pending)
                for row in range(pending):
                    track, outputs = scene.tracks[scorer.origins[start + row, 0]], scorer.work[0, row]
                    history, box = self.per_track[track.slot], box_at(scene.boxes, track.match)
                    set_box(track, apply_outputs(outputs, scorer.options[start + row], history, box))
                    history.belief = 1.0 / (1.0 + math.exp(-outputs[WORTH]))
                    track.belief = 1.0 if _unscored(memory) else history.belief
                    twin = self.per_detection[track.match].twin > _TWIN_IOU
                    if (track.hits == 0) & (twin | (track.belief < min(_LEAST_BELIEF, scene.rules[0].report_belief))):
                        track.status = DELETED
                pending = 0


@routine
def _unscored(memory: Record) -> bool:
    """Whether all scores are the same. Such boxes were chosen by the user, so they are taken to be real."""
    return bool(memory.usual_score < memory.low_score + 1e-9)


@routine
def _turned_back(track: Record, history: Record, box: Box) -> bool:
    """Whether a track that was steadily leaving the picture would have had to stop or turn round to be at this box."""
    if (history.leaving < 0.5) | (track.misses == 0) | (track.unseen < 0.25):
        return False
    (x, y, _, _), (last_x, last_y, _, _) = xyxy_to_cxcywh(box), xyxy_to_cxcywh(last_box(track))
    progress = (x - last_x) * history.calm_x + (y - last_y) * history.calm_y
    return bool(progress < 0.25 * (history.calm_x**2 + history.calm_y**2) * track.unseen)
