"""The inputs of the pair and box networks.

Lengths are shares of a box's size, and the factors bring usual values near 1; the scorer then squashes each value to
between -1 and 1. The scene's features follow those written here.
"""

import math

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import inline_routine
from trackline.core.compiler.simd import absolute, quad, read, store_quad
from trackline.core.geometry import box_at, iou, xyxy_to_cxcywh
from trackline.core.matching.learned.context import FAR, Frame
from trackline.core.matching.learned.history import (
    ACCELERATION,
    BIRTH,
    ERROR,
    ERROR_NOW,
    LONG_RUN,
    RECENT,
    SPREAD,
    STEP,
    edge_errors,
    forecast,
)
from trackline.core.matching.learned.scene_model import (
    ENTRANCES,
    SCENE_FEATURES,
    SceneModel,
    confusion,
    score_group,
    sum_places,
    trust_in,
)
from trackline.core.scene import Scene, box_of, last_box
from trackline.types import Float32s, Floats, Record, Records

PAIR_FEATURES, BOX_FEATURES = 120 + SCENE_FEATURES, 68 + SCENE_FEATURES
DISTANCE = 0
"""Where the plain distance is among a pair's features."""


@inline_routine
def describe_pair(
    out: Float32s, scene: Scene, frame: Frame, model: SceneModel, histories: Records, trail: Floats, k: int
) -> None:
    """The features of offer `k`."""
    offer, apart, stats = scene.offers[k], frame.per_pair_distance[k], model.memory[0]
    track, box, context = (
        scene.tracks[offer.row],
        box_at(scene.boxes, offer.column),
        frame.per_detection_context[offer.column],
    )
    own, other = frame.per_object_rivals[offer.row], frame.per_detection_rivals[offer.column]
    history = histories[track.slot]
    predicted, last, coast = box_of(track), last_box(track), forecast(track, history, track.unseen)
    (x, y, width, height), (gx, gy, gw, gh), (lx, ly, lw, lh) = (
        xyxy_to_cxcywh(box),
        xyxy_to_cxcywh(predicted),
        xyxy_to_cxcywh(last),
    )
    across, down = 2.0 / (width + lw), 2.0 / (height + lh)
    dx, dy, unseen = x - gx, y - gy, track.unseen
    left, right = abs(box[0] - predicted[0]) * across, abs(box[2] - predicted[2]) * across
    ahead, brief = math.copysign(across, history.vx_slow), min(unseen, 0.25)

    # Rivals.
    row_rival = own.runner_up if apart <= own.nearest else own.nearest
    column_rival = other.runner_up if apart <= other.nearest else other.nearest
    at = store(out, 0, (apart, 2.0 * (row_rival - apart), 2.0 * (column_rival - apart), 0.3 * (other.candidates - 1)))
    at = store(out, at, (0.3 * (own.candidates - 1),))
    # Against the motion model's prediction, and its usual errors.
    at = store(
        out, at, (iou(predicted, box), 3.0 * abs(dx) * across, 6.0 * abs(dy) * down, 3.0 * (width - gw) * across)
    )
    at = store(out, at, (6.0 * (height - gh) * down, 8.0 * abs(box[1] - predicted[1]) * down))
    at = store(out, at, (8.0 * abs(box[3] - predicted[3]) * down, 4.0 * min(left, right), 2.0 * max(left, right)))
    at = store(out, at, (3.0 * dx * ahead, 0.2 * dx * dx / track.var_x, 0.2 * dy * dy / track.var_y))
    at = store(out, at, (100.0 * track.var_x * across * across, 400.0 * track.var_y * down * down))
    # Against the forecast.
    cx, cy, cw, ch = xyxy_to_cxcywh(coast)
    at = store(out, at, (iou(coast, box), 2.0 * abs(x - cx) * across, 6.0 * abs(y - cy) * down))
    at = store(out, at, (3.0 * abs(width - cw) * across, 6.0 * abs(height - ch) * down, 0.5 * history.log_sigma_x))
    at = store(out, at, (0.5 * (history.log_sigma_y + 2.0),))
    # Against the last box, and other guesses at the velocity.
    at = store(out, at, (iou(last, box), 3.0 * (x - lx) * ahead, 6.0 * abs(y - ly) * down))
    at = store(out, at, (3.0 * abs(width - lw) * across, 6.0 * abs(height - lh) * down))
    at = store(out, at, (3.0 * abs(x - lx - history.vx_fast * brief) * across,))
    at = store(out, at, (6.0 * abs(y - ly - history.vy_fast * brief) * down,))
    at = store(out, at, (3.0 * abs(x - lx - history.lag_x - history.vx_alpha_beta * unseen) * across,))
    at = store(out, at, (6.0 * abs(y - ly - history.lag_y - history.vy_alpha_beta * unseen) * down,))
    at = store(out, at, (3.0 * abs(history.vx_slow) * unseen * across,))
    # Against its long-run size and place.
    at = store(out, at, (3.0 * (width - history.width) * across, 6.0 * (height - history.height) * down))
    at = store(out, at, (8.0 * abs(box[1] - last[1] - history.top) * down,))
    at = store(out, at, (8.0 * abs(box[3] - last[3] - history.bottom) * down, 3.0 * (history.shrink - 1.0)))
    at = store(out, at, (6.0 * (box[3] - last[3]) * down,))
    # Scores.
    at = store(out, at, (context.score, 4.0 * (context.score - stats.usual_score)))
    at = store(
        out, at, (6.0 * abs(context.score - track.score / stats.top_score), 4.0 * (context.score - history.score))
    )
    at = store(out, at, (4.0 * (history.score - stats.usual_score),))
    at = store(out, at, (4.0 * (track.score / stats.top_score - history.score),))
    # The track's life.
    at = store(out, at, (2.0 * unseen, 0.5 * track.misses, 0.3 * (track.hits - 1), 0.02 * track.hits, history.belief))
    at = store(out, at, (history.overlap, history.hidden, 0.3 * history.logit, history.edge, context.edge))
    at = store(out, at, (history.leaving, width * down))

    # The trail, mirrored so that the track moves to the right.
    unit, move = quad((ahead, down, across, down)), quad((x, y, width, height)) - quad((lx, ly, lw, lh))
    gains = unit * quad((4.0, 8.0, 4.0, 8.0))
    at = store_quad(out, at, move * gains)
    at = store_quad(out, at, read(trail, STEP) * gains)
    at = store_quad(out, at, (move - read(trail, RECENT)) * gains * 0.7)
    at = store_quad(out, at, (move - read(trail, LONG_RUN)) * gains * quad((0.2, 0.5, 0.7, 0.7)))
    at = store_quad(out, at, read(trail, SPREAD) * absolute(gains) * quad((0.3, 1.0, 2.0, 2.0)))
    at = store_quad(out, at, 0.3 * edge_errors(predicted, box) / (read(trail, ERROR) + 0.005))
    # A rebound keeps the speed, and reverses the step along an axis.
    size, step_x, step_y = math.sqrt(across * down), track.vx * unseen, track.vy * unseen
    moved, stride = math.sqrt((x - lx) ** 2 + (y - ly) ** 2) * size, math.sqrt(step_x**2 + step_y**2) * size
    rebound = (abs(abs(x - lx) - abs(step_x)) + abs(abs(y - ly) - abs(step_y))) * size
    at = store(
        out, at, (0.5 * moved, 0.5 * stride, 3.0 * (moved - stride) / (stride + 0.1), 3.0 * rebound / (stride + 0.1))
    )
    at = store(out, at, (math.sqrt(dx * dx + dy * dy) * size / (stride + 0.1),))
    at = store(out, at, (((x - cx) * history.coast_vx + (y - cy) * history.coast_vy) * size * size,))
    # The detection's strongest other track: how firm its claim is, whether it has a choice, and who is in front.
    index = other.second if other.first == offer.row else other.first
    rival, rivalled = scene.tracks[max(index, 0)], index >= 0
    choice, past = frame.per_object_rivals[max(index, 0)], histories[rival.slot]
    at = store(out, at, (rivalled * 3.0 * rival.unseen, rivalled * (rival.hits - track.hits) / (track.hits + 3)))
    at = store(out, at, (rivalled * past.belief, choice.runner_up if choice.first == offer.column else choice.nearest))
    at = store(out, at, (rivalled * 8.0 * (rival.last_y2 - last[3]) * down,))
    at = store(out, at, (rivalled * 5.0 * (past.score - history.score),))
    at = store(out, at, (rivalled * 6.0 * (past.height - history.height) * down,))
    # The track's strongest other detection.
    index = own.second if own.first == offer.column else own.first
    second, known, choice = box_at(scene.boxes, max(index, 0)), index >= 0, frame.per_detection_rivals[max(index, 0)]
    at = store(out, at, (known * 2.0 * iou(box, second), known * 8.0 * (second[3] - box[3]) * down))
    at = store(out, at, (known * 5.0 * (frame.per_detection_context[max(index, 0)].score - context.score),))
    at = store(out, at, ((choice.runner_up if choice.first == offer.row else choice.nearest) if known else FAR,))
    # Classes.
    label = scene.detections[offer.column].class_id
    differs = label != track.class_id
    at = store(out, at, (2.0 * differs, 2.0 * (label != history.last_class), 10.0 * history.class_flicker))
    at = store(out, at, (0.3 * confusion(model, track.class_id, label) * differs,))
    # Where objects come and go, and the flow.
    entrance = sum_places(model.memory_places[ENTRANCES], box)[1] if track.misses else 0.0
    at = store(out, at, (entrance, history.gone, history.returned, 2.0 * history.exposed, 2.0 * own.cover))
    at = store(out, at, (2.0 * history.flow_coherence * (track.hits < 3), history.flow_weight * (track.hits < 3)))
    at = store(out, at, (4.0 * (1.0 - history.hit_rate), 4.0 * (context.score - history.long_score)))
    at = store(out, at, (1.0 * (track.id > 0), 0.3 * unseen))
    # Whether the object of a lost track, or of the rival, may be here already under another id.
    at = store(out, at, (3.0 * (stats.complete_seconds - history.complete_mark) * (track.misses > 0),))
    at = store(out, at, (0.5 * (scene.state[0].ids - history.ids_mark) * (track.misses > 0),))
    at = store(out, at, (rivalled * 3.0 * (stats.complete_seconds - past.complete_mark) * (rival.misses > 0),))
    store(out, at, (rivalled * 1.0 * (rival.id > 0),))


@inline_routine
def describe_box(
    out: Float32s, scene: Scene, frame: Frame, model: SceneModel, history: Record, trail: Floats, track: Record
) -> None:
    """The features of a track that has just been corrected by, or started from, a detection."""
    box, context = box_at(scene.boxes, track.match), frame.per_detection_context[track.match]
    stats, seconds, label = model.memory[0], scene.state[0].seconds, scene.detections[track.match].class_id
    smooth, (_, _, width, height) = box_of(track), xyxy_to_cxcywh(box)
    across, down = 1.0 / width, 1.0 / height
    # Scores.
    at = store(out, 0, (context.score, 4.0 * (context.score - stats.usual_score), 0.02 / (1.01 - context.score)))
    at = store(out, at, (4.0 * (context.score - history.score), history.score, history.best_score))
    # The track's life.
    at = store(out, at, (0.7 * track.hits, 0.05 * track.hits, 0.5 * track.misses, history.belief))
    at = store(out, at, (4.0 * (track.age - track.hits) / (track.age + 1), 0.3 * context.logit))
    # Agreement with the past.
    at = store(out, at, (context.fit, history.overlap, 8.0 * (1.0 - iou(smooth, box))))
    at = store(out, at, (4.0 * (width - history.width) * across, 8.0 * (height - history.height) * down))
    at = store(out, at, (20.0 * (abs(history.top) - abs(history.bottom)) * down, abs(track.vw) * across))
    # Motion.
    at = store(out, at, (0.5 * abs(history.vx_alpha_beta) * across, 2.0 * abs(history.vy_alpha_beta) * down))
    at = store(out, at, (0.7 * abs(history.vx_fast - history.vx_alpha_beta) * across,))
    at = store(out, at, (2.0 * abs(history.vy_fast - history.vy_alpha_beta) * down, 4.0 * abs(history.lag_x) * across))
    at = store(out, at, (history.persistence, 2.0 * track.vh * down))
    # Neighbours.
    at = store(out, at, (context.covered, context.overlap, context.outscored, context.hidden))
    at = store(out, at, (frame.per_detection_rivals[track.match].nearest, context.edge))
    # Its shape, and its height beside the others'.
    at = store(out, at, (width * down, stats.height * down))

    unit = quad((across, down, across, down))
    at = store_quad(out, at, 15.0 * read(trail, ERROR))
    at = store_quad(out, at, 10.0 * read(trail, ERROR_NOW))
    at = store_quad(out, at, 10.0 * absolute(read(trail, ACCELERATION)) * unit)
    at = store_quad(out, at, 2.0 * absolute(read(trail, BIRTH)) * unit)
    # Scores compare only within a class and a size.
    group = score_group(model, label, box)
    trust = trust_in(group)
    at = store(out, at, (5.0 * trust * (context.score - group.score), 5.0 * trust * (history.long_score - group.score)))
    at = store(out, at, (0.1 * group.weight, 4.0 * (context.score - history.long_score)))
    at = store(out, at, (2.0 * context.class_covered, 2.0 * context.class_overlap, 10.0 * history.class_flicker))
    at = store(
        out, at, (2.0 * history.steady, 4.0 * (1.0 - history.hit_rate), track.age * seconds, 1.0 * (track.id > 0))
    )
    at = store(out, at, (3.0 * context.link, history.entrance, history.birth_edge, 2.0 * history.flow_coherence))
    store(out, at, (history.flow_weight, 5.0 * trust * (history.best_score - group.score), history.vacancy))
