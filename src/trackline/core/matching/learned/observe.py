"""After a frame's assignment: update each track's history, and learn the scene from what became of the tracks."""

import math

from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.compiler.simd import at_most, lanes, quad, read, write
from trackline.core.geometry import area, box_at, iou
from trackline.core.matching.learned.context import ESTABLISHED, Frame
from trackline.core.matching.learned.history import (
    ACCELERATION,
    ERROR_NOW,
    STEP,
    begin_history,
    edge_errors,
    update_history,
)
from trackline.core.matching.learned.scene_model import (
    ENDINGS,
    ENTRANCES,
    FLOWS,
    PLACES,
    SceneModel,
    add_place,
    count_confusion,
    count_heads,
    is_closed,
    return_rate,
    score_group,
    sum_places,
)
from trackline.core.scene import DELETED, Scene, box_of, last_box
from trackline.types import Box, Floats, Record, Records

SAMPLING = 4
"""A track adds to the scene's statistics in one frame of so many."""

_SCENE_RATE = 0.01  # the weight of a sample in the running means
_EVENTS = 50.0  # the births and losses that the rates of survival and return follow
_SURVIVED = 3  # hits
_ENDED = 0.25  # seconds unseen before a loss counts
_DOUBLE_IOU, _DOUBLE_SCORE = 0.45, 0.85
"""A track with this overlap, and under this share of the usual score, may be a double: it is not steady."""
_MOST_STEADY = 4.0  # seconds
_LEAST_WAIT, _EXTRA_WAIT = 2.0, 10.0  # seconds; the second is reached only where all lost objects come back
_COVERED_SHARE = 0.7  # of the time under cover does not count
_DOUBTFUL_WAIT, _DOUBTFUL_LIFE, _DOUBTFUL_BELIEF = 0.7, 1.0, 0.8  # a brief, doubtful track waits only so long


@inline_routine
def observe(
    scene: Scene, frame: Frame, model: SceneModel, histories: Records, trails: Floats, extra_wait: float
) -> None:
    """Take in this frame. Delete the lost tracks that are not worth waiting for, given `extra_wait` seconds more."""
    state, stats = scene.state[0], model.memory[0]
    present = lost = believed = flashes = 0
    for index in range(state.tracks):
        track = scene.tracks[index]
        history, trail = histories[track.slot], trails[track.slot]
        sampled = (
            is_sampled(state, track, SAMPLING) & (track.hits >= ESTABLISHED) & (track.misses == 0)
            and history.belief > 0.5
        )
        if sampled:
            stats.miss_rate += _SCENE_RATE * ((track.match < 0) - stats.miss_rate)
        if track.match < 0:
            lost, flashes = lost + (track.id > 0), flashes + ((track.hits == 1) & (track.misses == 0))
            _observe_miss(scene, model, track, history, frame.per_object_rivals[index].cover, extra_wait)
            continue
        present, believed = present + (track.id > 0), believed + ((track.id > 0) & (track.belief > 0.5))
        context, box = frame.per_detection_context[track.match], box_at(scene.boxes, track.match)
        label = scene.detections[track.match].class_id
        if track.hits == 0:
            begin_history(history, trail, context, box, stats, _flow_at(model, box))
            history.entrance = sum_places(model.memory_places[ENTRANCES], box)[1]
        else:
            before, context.fit = read(trail, ACCELERATION), iou(box_of(track), box)
            write(trail, ERROR_NOW, edge_errors(box_at(frame.per_object_predicted, index), box))
            update_history(history, trail, track, context, box, stats)
            double = (context.overlap > _DOUBLE_IOU) & (history.score < _DOUBLE_SCORE * stats.usual_score)
            steady = history.steady + (-state.seconds if double else state.seconds)
            history.steady = min(max(steady, 0.0), _MOST_STEADY)
            history.class_flicker += 0.05 * ((label != history.last_class) - history.class_flicker)
            if (label != track.class_id) & (track.misses == 0) & (context.fit > 0.6):
                count_confusion(model, track.class_id, label)
            if sampled:
                _sample(model, history, trail, before, context, box, label)
            if track.misses:
                found_again(model, history)
        history.last_class = label
        if history.hits <= _SURVIVED:
            _observe_youth(scene, model, track, history, box)

    if state.tracks and state.frames % max(int(0.2 * scene.rules[0].fps), 1) == 0:
        track = scene.tracks[stats.flows % state.tracks]
        if (track.match >= 0) & (track.id > 0) & (track.hits >= _SURVIVED):
            add_place(model.memory_places[FLOWS], stats.flows, box_of(track), track.vx, track.vy)
        stats.flows += 1
    rate = min(state.seconds, 1.0)
    stats.seconds, stats.track_seconds = stats.seconds + state.seconds, stats.track_seconds + present * state.seconds
    stats.present, stats.lost, stats.peak = present, lost, max(stats.peak - 0.003 * rate * stats.peak, present)
    stats.shortfall += max(0.03 * rate, 1.0 / state.frames) * (stats.peak - present - stats.shortfall)
    if state.detections and state.frames > 2:
        stats.unmatched += max(0.3 * rate, 1.0 / state.frames) * (1.0 - present / state.detections - stats.unmatched)
        stats.flashes += max(0.05 * rate, 1.0 / state.frames) * (flashes / state.detections - stats.flashes)
    count_heads(stats, believed, state.seconds, state.frames)


@routine
def is_sampled(state: Record, track: Record, period: int) -> bool:
    """Whether this is the track's one frame in a `period`, which is a power of two."""
    return bool((state.frames + track.serial) & (period - 1) == 0)


@inline_routine
def note_log_odds(scene: Scene, frame: Frame) -> None:
    """Note the log-odds of each chosen pair."""
    for offer in scene.offers[: scene.state[0].offers]:
        if scene.tracks[offer.row].match == offer.column:
            frame.per_detection_context[offer.column].logit = -offer.cost


@inline_routine
def found_again(model: SceneModel, history: Record) -> None:
    """Count the return of a lost track, and mark where it was lost as a place that objects come back from."""
    stats = model.memory[0]
    if history.ending:
        stats.returns = min(stats.returns + 1.0, stats.losses)
        if stats.endings - history.ending < PLACES:
            slot = (history.ending - 1) & (PLACES - 1)
            model.memory_places[ENDINGS, 2, slot], model.memory_places[ENDINGS, 3, slot] = 0.0, 1.0
    history.ending, history.exposed, history.gone, history.returned = 0, 0.0, 0.0, 0.0


@inline_routine
def _flow_at(model: SceneModel, box: Box) -> Box:
    """The mean velocity of the tracks that passed near a box; its coherence, from 0 to 1; and the weight behind it."""
    weight, x, y, squares = sum_places(model.memory_places[FLOWS], box)
    if weight < 1e-12:
        return 0.0, 0.0, 0.0, 0.0
    return x / weight, y / weight, (x * x + y * y) / (weight * (squares + 1e-3 * weight * area(box))), math.sqrt(weight)


@inline_routine
def _observe_miss(
    scene: Scene, model: SceneModel, track: Record, history: Record, cover: float, extra_wait: float
) -> None:
    stats, seconds = model.memory[0], scene.state[0].seconds
    history.hit_rate, history.steady = 0.9 * history.hit_rate, max(history.steady - 3.0 * seconds, 0.0)
    if track.misses == 0:
        history.sigma_x, history.sigma_y = math.exp(history.log_sigma_x), math.exp(history.log_sigma_y)
        history.complete_mark, history.ids_mark = stats.complete_seconds, scene.state[0].ids
    if not track.id:
        return
    history.exposed += seconds * max(1.0 - 1.5 * cover, 0.0)
    if track.misses == 0:
        _, history.gone, history.returned, _ = sum_places(model.memory_places[ENDINGS], last_box(track))
    elif (history.ending == 0) & (track.unseen > _ENDED) & (track.hits >= _SURVIVED):
        add_place(model.memory_places[ENDINGS], stats.endings, last_box(track), 1.0, 0.0)
        history.ending = stats.endings = stats.endings + 1
        keep = min(_EVENTS / (stats.losses + 1.0), 1.0)
        stats.losses, stats.returns = keep * (stats.losses + 1.0), keep * stats.returns
    if track.unseen > _DOUBTFUL_WAIT + extra_wait and not _is_awaited(scene, stats, track, history, extra_wait):
        track.status = DELETED


@inline_routine
def _is_awaited(scene: Scene, stats: Record, track: Record, history: Record, extra_wait: float) -> bool:
    """Whether to keep a lost track: longer where objects tend to come back, and while something covers its place."""
    life, waited = track.hits / scene.rules[0].fps, track.unseen - extra_wait
    if (life < _DOUBTFUL_LIFE) & (track.belief < _DOUBTFUL_BELIEF):
        return False
    returns = 1.0 if is_closed(stats) else return_rate(stats) ** 2 * (history.leaving < 0.5)
    wait = _LEAST_WAIT + min(_EXTRA_WAIT * returns, life)
    return bool((waited - _COVERED_SHARE * (track.unseen - history.exposed) <= wait) & (waited <= wait + 2.0 * life))


@inline_routine
def _observe_youth(scene: Scene, model: SceneModel, track: Record, history: Record, box: Box) -> None:
    """Count births and how many survive, and remember where the survivors began and how they moved."""
    stats = model.memory[0]
    counts = (history.best_score >= 0.75 * stats.usual_score) & (scene.state[0].frames > track.age + 1)
    if (history.hits == 1) & counts:
        keep = min(_EVENTS / (stats.births + 1.0), 1.0)
        stats.births, stats.survivors = keep * (stats.births + 1.0), keep * stats.survivors
    elif (history.hits == _SURVIVED) & (track.id > 0):
        stats.survivors = min(stats.survivors + counts, stats.births)
        add_place(model.memory_places[FLOWS], stats.flows, box, history.vx_slow, history.vy_slow)
        stats.flows += 1
        if (track.hits < _SURVIVED) & (scene.state[0].frames > track.age + _SURVIVED):
            add_place(model.memory_places[ENTRANCES], stats.entrances, last_box(track), 1.0, 0.0)
            stats.entrances += 1


@inline_routine
def _sample(
    model: SceneModel, history: Record, trail: Floats, before: Box, context: Record, box: Box, label: int
) -> None:
    """Add an established track to the running means. `before` is the previous frame's change of step."""
    stats = model.memory[0]
    stats.samples += 1.0
    rate = max(_SCENE_RATE, 1.0 / stats.samples)
    across, down = 1.0 / history.width, 1.0 / history.height
    unit = quad((across, down, across, down))
    change = read(trail, ACCELERATION) * unit
    x, y, width, height = lanes(at_most(change * change, 0.1))
    lagged_x, lagged_y, lagged_width, lagged_height = lanes(
        -1.0 * at_most(-1.0 * at_most(change * before * unit, 0.1), 0.1)
    )
    stats.centre_jitter += rate * (math.sqrt(x + y) - stats.centre_jitter)
    stats.size_jitter += rate * (math.sqrt(width + height) - stats.size_jitter)
    stats.centre_square += rate * (x + y - stats.centre_square)
    stats.size_square += rate * (width + height - stats.size_square)
    stats.centre_lagged += rate * (lagged_x + lagged_y - stats.centre_lagged)
    stats.size_lagged += rate * (lagged_width + lagged_height - stats.size_lagged)
    x, y, _, _ = lanes(read(trail, STEP))
    stats.step += rate * (math.sqrt((x * x + y * y) * across * down) - stats.step)

    stats.usual_score += rate * (history.score - stats.usual_score)
    stats.score_spread += rate * (abs(context.score - history.score) - stats.score_spread)
    stats.height += rate * (history.height - stats.height)
    stats.overlap += rate * (history.overlap - stats.overlap)
    stats.persistence += rate * (history.persistence - stats.persistence)
    stats.crowding += rate * (context.overlap - stats.crowding)
    stats.class_flicker += rate * (history.class_flicker - stats.class_flicker)
    group = score_group(model, label, box)
    group.weight = min(group.weight + 1.0, 1.0 / _SCENE_RATE)
    group.score += (history.score - group.score) / group.weight
