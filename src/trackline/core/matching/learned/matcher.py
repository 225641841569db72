"""One network gives each pair the log-odds of being the same object; another judges each matched detection."""

import math
from typing import NamedTuple

from trackline.core.arrays import Box, Record, Records, layout
from trackline.core.geometry import area, box_at, centred, cornered, hull, intersection, iou
from trackline.core.jit import routine
from trackline.core.matching.learned.features import describe_box, describe_pair, distance
from trackline.core.matching.learned.memory import SCENE_RATE, begin_history, nearness_to_edge, remember
from trackline.core.matching.learned.scorer import CHUNK, Scorer, evaluate
from trackline.core.scene import DELETED, Scene, box_of, last_box, set_box, set_offer

LEARNED_SETTINGS = layout(f8="limit deviations margin leap slack least_belief plain_iou")

_FAR = 6.0  # the distance that stands for "no rival"
_SURE = 6.0  # the log-odds of a pair too plain to need the network
_DUPLICATE_IOU = 0.85
_ESTABLISHED = 5  # hits


class Learned(NamedTuple):
    """A `Matcher` whose cost is minus the log-odds of a pair."""

    settings: Records
    pair_scorer: Scorer
    box_scorer: Scorer
    memory: Records
    per_track: Records
    per_detection: Records

    def reach(self, track: Record) -> Box:
        settings, (x, y, width, height) = self.settings[0], centred(box_of(track))
        if track.hits == 1:  # no velocity is known yet
            across = down = settings.leap * min(width, height)
        else:
            across = min(settings.deviations * math.sqrt(track.var_x), 3.0 * width) - settings.margin * width
            down = min(settings.deviations * math.sqrt(track.var_y), 3.0 * height) - settings.margin * height
        return hull(cornered(x, y, width + 2.0 * across, height + 2.0 * down), last_box(track))

    def offer(self, scene: Scene) -> int:
        state, settings, memory, scorer = scene.state[0], self.settings[0], self.memory[0], self.pair_scorer
        _note_detections(scene, memory, self.per_detection)
        _rank_rivals(scene, self.per_track, self.per_detection)
        count = pending = 0
        for k in range(state.pairs):
            pair = scene.pairs[k]
            track, note, box = scene.tracks[pair.row], self.per_detection[pair.column], box_at(scene.boxes, pair.column)
            history, apart = self.per_track[track.slot], pair.gain
            if apart < min(max(history.nearest, note.nearest) + settings.slack, _FAR):
                set_offer(scene.offers[count], pair, 0, -_SURE, settings.limit)
                alone = min(history.runner_up, note.runner_up) > apart + settings.slack
                if not (alone and apart < settings.plain_iou):
                    place, rival = scorer.cursor[0] + pending, scene.tracks[note.nearest_track]
                    describe_pair(scorer.inputs[place], track, history, note, box, rival, memory, state.seconds)
                    origin = scorer.origins[place]
                    origin[0], origin[1], origin[2] = count, track.serial, scene.detections[pair.column].row
                    pending += 1
                count += 1
            if pending == CHUNK or k == state.pairs - 1:
                start = evaluate(scorer, pending)
                for row in range(pending):
                    scene.offers[scorer.origins[start + row, 0]].cost = -scorer.work[0, row, 0]
                pending = 0
        return count

    def review(self, scene: Scene) -> None:
        state, memory, scorer = scene.state[0], self.memory[0], self.box_scorer
        _note_matches(scene, self.per_detection)
        pending = 0
        for index in range(state.tracks):
            track = scene.tracks[index]
            history = self.per_track[track.slot]
            _observe_scene(memory, track, history)
            if track.match >= 0:
                note, box = self.per_detection[track.match], box_at(scene.boxes, track.match)
                if track.hits == 0:
                    begin_history(history, note, box)
                place = scorer.cursor[0] + pending
                describe_box(scorer.inputs[place], track, history, note, box, memory, state.seconds)
                origin = scorer.origins[place]
                origin[0], origin[1], origin[2] = index, track.serial, scene.detections[track.match].row
                kept = scorer.notes[place]
                kept[0], kept[1], kept[2], kept[3] = box_of(track)
                pending += 1
                if track.hits:
                    remember(history, track, note, box)
            if pending == CHUNK or index == state.tracks - 1:
                start = evaluate(scorer, pending)
                for row in range(pending):
                    track, outputs = scene.tracks[scorer.origins[start + row, 0]], scorer.work[0, row]
                    history, box = self.per_track[track.slot], box_at(scene.boxes, track.match)
                    track.belief = history.belief = _sigmoid(outputs[0])
                    if track.hits:
                        set_box(track, _blended(box, box_of(track), (outputs[1], outputs[2], outputs[3])))
                    else:
                        _judge_newborn(track, self.per_detection[track.match], memory, self.settings[0], state.frames)
                pending = 0


@routine
def _sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@routine
def _blended(seen: Box, filtered: Box, trust: tuple[float, float, float]) -> Box:
    """The detection moved towards the filter's box, by the network's shares for the sides, the top and the bottom."""
    x1, x2 = seen[0] + trust[0] * (filtered[0] - seen[0]), seen[2] + trust[0] * (filtered[2] - seen[2])
    y1, y2 = seen[1] + trust[1] * (filtered[1] - seen[1]), seen[3] + trust[2] * (filtered[3] - seen[3])
    return (x1, y1, x2, y2) if (x2 > x1) & (y2 > y1) else seen


@routine
def _note_detections(scene: Scene, memory: Record, notes: Records) -> None:
    count = scene.state[0].detections
    for column in range(count):
        extent = hull((memory.x1, memory.y1, memory.x2, memory.y2), box_at(scene.boxes, column))
        memory.x1, memory.y1, memory.x2, memory.y2 = extent
        memory.top_score = max(memory.top_score, scene.detections[column].score)
    best = 0.0
    for column in range(count):
        note = notes[column]
        note.score = max(scene.detections[column].score, 0.0) / memory.top_score
        note.edge = nearness_to_edge(memory, box_at(scene.boxes, column))
        note.nearest = note.runner_up = _FAR
        note.covered = note.overlap = note.outscored = note.hidden = note.logit = note.fit = 0.0
        note.candidates = note.nearest_track = 0
        memory.low_score, best = min(memory.low_score, note.score), max(best, note.score)
    if memory.height == 0.0:  # no track is established yet
        memory.usual_score = max(memory.usual_score, best)


@routine
def _rank_rivals(scene: Scene, histories: Records, notes: Records) -> None:
    """Leave each pair's distance in its `gain`, and note the two nearest candidates of each track and detection."""
    for index in range(scene.state[0].tracks):
        history = histories[scene.tracks[index].slot]
        history.nearest, history.runner_up, history.candidates = _FAR, _FAR, 0
    for k in range(scene.state[0].pairs):
        pair = scene.pairs[k]
        track, note = scene.tracks[pair.row], notes[pair.column]
        history = histories[track.slot]
        apart = pair.gain = distance(box_of(track), box_at(scene.boxes, pair.column))
        note.nearest_track = pair.row if apart < note.nearest else note.nearest_track
        history.runner_up = min(history.runner_up, max(history.nearest, apart))
        note.runner_up = min(note.runner_up, max(note.nearest, apart))
        history.nearest, note.nearest = min(history.nearest, apart), min(note.nearest, apart)
        history.candidates += apart < 1.5
        note.candidates += apart < 1.5


@routine
def _note_matches(scene: Scene, notes: Records) -> None:
    """Note each match's log-odds, and how each detection lies under the matched ones."""
    state = scene.state[0]
    for k in range(state.offers):
        offer = scene.offers[k]
        if scene.tracks[offer.row].match == offer.column:
            note = notes[offer.column]
            note.logit, note.fit = -offer.cost, iou(box_of(scene.tracks[offer.row]), box_at(scene.boxes, offer.column))
    for k in range(state.pairs):
        column, other = scene.pairs[k].column, scene.tracks[scene.pairs[k].row].match
        if other >= 0 and other != column:
            _note_cover(notes[column], box_at(scene.boxes, column), notes[other], box_at(scene.boxes, other), False)
    first = state.tracks
    while first and scene.tracks[first - 1].hits == 0:
        first -= 1
    for index in range(first, state.tracks):
        column = scene.tracks[index].match
        for neighbour in range(max(first, index - 64), min(state.tracks, index + 64)):
            other = scene.tracks[neighbour].match
            if other != column:
                earlier = other < column
                _note_cover(
                    notes[column], box_at(scene.boxes, column), notes[other], box_at(scene.boxes, other), earlier
                )


@routine
def _note_cover(note: Record, box: Box, other_note: Record, other: Box, wins_ties: bool) -> None:
    shared = intersection(box, other)
    covered, overlap = shared / area(box), shared / (area(box) + area(other) - shared)
    stronger = (other_note.score > note.score) | (wins_ties & (other_note.score == note.score))
    note.covered, note.overlap = max(note.covered, covered), max(note.overlap, overlap)
    note.outscored = max(note.outscored, overlap * stronger)
    note.hidden = max(note.hidden, covered * (other[3] > box[3]))


@routine
def _observe_scene(memory: Record, track: Record, history: Record) -> None:
    if track.hits == 1 and track.age == 1 and history.belief > 0.5:
        memory.births += 1.0 - 0.05 * memory.births
        memory.survivors += (track.match >= 0) - 0.05 * memory.survivors
    if track.hits >= _ESTABLISHED and track.misses == 0 and history.belief > 0.5:
        rate = SCENE_RATE if memory.height else 1.0
        memory.usual_score += rate * (history.score - memory.usual_score)
        memory.height += rate * (history.height - memory.height)
        memory.overlap += SCENE_RATE * (history.overlap - memory.overlap)
        memory.miss_rate += SCENE_RATE * ((track.match < 0) - memory.miss_rate)


@routine
def _judge_newborn(track: Record, note: Record, memory: Record, settings: Record, frames: int) -> None:
    if track.belief < settings.least_belief or note.outscored > _DUPLICATE_IOU:
        track.status = DELETED
