"""One network gives each pair its log-odds; another judges and improves each matched detection."""

import math
from typing import NamedTuple

from trackline.core.arrays import Box, Record, Records, layout
from trackline.core.geometry import box_at, centred, cornered, hull
from trackline.core.jit import routine
from trackline.core.matching.learned.features import describe_box, describe_pair
from trackline.core.matching.learned.forecast import WORTH, apply_outputs, forecast, list_options
from trackline.core.matching.learned.memory import begin_history, remember
from trackline.core.matching.learned.notes import ESTABLISHED, FAR, neighbour_velocity, note_candidates, note_matches, observe_scene
from trackline.core.matching.learned.scorer import CHUNK, Scorer, enqueue, evaluate
from trackline.core.scene import DELETED, Scene, box_of, last_box, set_box, set_offer

LEARNED_SETTINGS = layout(f8="limit deviations margin leap slack least_belief plain leaving noise wide cap stale steady")

_SURE = 6.0  # the log-odds of a pair too plain to need the network
_TWIN_IOU = 0.85


class Learned(NamedTuple):
    """A `Matcher` whose cost is minus the log-odds of a pair."""

    settings: Records
    pair_scorer: Scorer
    box_scorer: Scorer
    memory: Records
    per_track: Records
    per_detection: Records

    def reach(self, track: Record) -> Box:
        settings, history = self.settings[0], self.per_track[track.slot]
        history.nearest, history.runner_up, history.candidates = FAR, FAR, 0
        guess = forecast(track, history)
        x, y, width, height = centred(guess if track.misses else box_of(track))
        if track.hits == 1:  # no velocity is known yet
            across = down = settings.leap * min(width, height)
        elif track.misses:
            spread = settings.wide * (track.unseen + 0.1)
            across, down = (min(spread * math.exp(history.doubt_x), 2.0) - settings.margin) * width, 0.0
        else:
            stride = 0.3 * track.unseen * (abs(track.vx) + abs(track.vy))
            across = min(settings.deviations * math.sqrt(track.var_x) + stride, 3.0 * width) - settings.margin * width
            down = min(settings.deviations * math.sqrt(track.var_y) + stride, 3.0 * height) - settings.margin * height
        return hull(cornered(x, y, width + 2.0 * across, height + 2.0 * down), last_box(track))

    def offer(self, scene: Scene) -> int:
        state, settings, memory, scorer = scene.state[0], self.settings[0], self.memory[0], self.pair_scorer
        note_candidates(scene, memory, self.per_track, self.per_detection)
        count = pending = 0
        for k in range(state.pairs):
            pair = scene.pairs[k]
            track, note, box = scene.tracks[pair.row], self.per_detection[pair.column], box_at(scene.boxes, pair.column)
            history, apart = self.per_track[track.slot], pair.gain
            if apart < min(max(history.nearest, note.nearest) + settings.slack, FAR if track.hits == 1 else 6.0) and not (
                history.leaving > settings.leaving and _turned_back(track, history, box)
            ):
                set_offer(scene.offers[count], pair, 0, -_SURE, settings.limit)
                alone = min(history.runner_up, note.runner_up) > apart + settings.slack
                if not (alone and apart < settings.plain and track.streak >= ESTABLISHED):
                    place = enqueue(scorer, pending, count, track.serial, scene.detections[pair.column].row)
                    describe_pair(scorer.inputs[place], track, history, note, box, apart, memory, state.seconds)
                    pending += 1
                count += 1
            if pending == CHUNK or k == state.pairs - 1:
                start = evaluate(scorer, pending)
                for row in range(pending):
                    offer = scene.offers[scorer.origins[start + row, 0]]
                    offer.cost = settings.stale * min(scene.tracks[offer.row].unseen, 1.0) - scorer.work[0, row, 0]
                    offer.noise = (1.0 + settings.noise * min(max(scorer.work[0, row, 1] - 1.0, -0.3), 4.0)) ** 2
                pending = 0
        return count

    def review(self, scene: Scene) -> None:
        state, memory, scorer = scene.state[0], self.memory[0], self.box_scorer
        note_matches(scene, self.per_detection)
        pending = 0
        for index in range(state.tracks):
            track = scene.tracks[index]
            history = self.per_track[track.slot]
            observe_scene(memory, track, history, state.frames)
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
                    track.belief = history.belief = 1.0 / (1.0 + math.exp(-outputs[WORTH]))
                    if track.id and self.per_detection[track.match].fit > self.settings[0].steady:
                        track.belief = max(track.belief, history.best_score)
                    if track.hits == 0:
                        _judge_newborn(track, self.per_detection[track.match], memory, self.settings[0], state.frames)
                pending = 0


@routine
def _turned_back(track: Record, history: Record, box: Box) -> bool:
    """Whether a track that was leaving the picture would have had to stop or turn round to be at this box."""
    (x, y, _, _), (last_x, last_y, _, _) = centred(box), centred(last_box(track))
    progress = (x - last_x) * history.calm_x + (y - last_y) * history.calm_y
    return bool(track.misses > 0 and track.unseen > 0.25 and progress < 0.25 * (history.calm_x**2 + history.calm_y**2) * track.unseen)


@routine
def _judge_newborn(track: Record, note: Record, memory: Record, settings: Record, frames: int) -> None:
    """Delete a hopeless or double birth. Believe the others no more than this scene's births have deserved."""
    if track.belief < settings.least_belief or note.twin > _TWIN_IOU:
        track.status = DELETED
    elif frames > 1:
        track.belief = min(track.belief, memory.survivors / (memory.births + settings.cap))
