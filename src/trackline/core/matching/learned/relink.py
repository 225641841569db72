"""Online tracklet linking: a young track that proves to continue a lost one takes over its id.

The pair network must decide from one detection, near the lost track's forecast. The link network searches much further,
and asks again as the young track shows its velocity and size.
"""

import math

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.compiler.simd import absolute, lanes, quad, read, store_quad, write
from trackline.core.gating import find_overlaps, is_allowed
from trackline.core.geometry import area, box_at, cxcywh_to_xyxy, enclosing_box, iou, xyxy_to_cxcywh
from trackline.core.matching.learned.context import Frame, clear_rivals, rank_rival
from trackline.core.matching.learned.history import BIRTH, LONG_RUN, SPREAD, forecast, turned_back
from trackline.core.matching.learned.scene_model import SCENE_FEATURES, SceneModel, confusion, is_closed
from trackline.core.matching.learned.scorer import CHUNK, Scorer, enqueue, evaluate
from trackline.core.scene import DELETED, Scene, last_box
from trackline.types import Box, Float32s, Floats, Record, Records

LINK_FEATURES = 80 + SCENE_FEATURES

_CHECKS = sum(1 << hits for hits in (1, 2, 4, 7, 11, 17, 26, 40))  # a young track is compared after so many hits
_MAX_AGE = 3.0  # seconds
_MAX_OVERLAP = 0.6  # seconds for which both tracks may have been seen, as a double
_MAX_RADIUS = 16.0  # box sizes
_MAX_RATIO = 4.0  # of the areas
_LEAST_BELIEF = 0.25
_MIX_UP = 0.5


@inline_routine
def propose_links(
    scene: Scene, frame: Frame, model: SceneModel, histories: Records, trails: Floats, scorer: Scorer, newborns: bool
) -> int:
    """Score the pairs of a young track and a lost one. Returns their number.

    They are left in ``frame.per_pair_found``: `row` is the young track, `column` the lost one, and `gain` the log-odds.
    With `newborns`, tracks that began in this frame are compared too.
    """
    links, count = frame.per_pair_found, _find_links(scene, frame, model.memory[0], histories, trails, newborns)
    for first in range(0, count, CHUNK):
        pending = min(count - first, CHUNK)
        for row in range(pending):
            link = links[first + row]
            young, lost = scene.tracks[link.row], scene.tracks[link.column]
            place = enqueue(scorer, row, first + row, lost.serial, scene.detections[young.match].row)
            _describe_link(scorer.inputs[place], scene, frame, model, histories, trails, link)
        evaluate(scorer, pending, model.summary)
        for row in range(pending):
            links[first + row].gain = scorer.work[0, row, 0]
    return count


@inline_routine
def choose_links(scene: Scene, frame: Frame, count: int, margin: float) -> None:
    """Mark as `chosen` the links that are the likeliest among their rivals, and are expected to gain enough.

    A right link gains 1. A wrong one loses 1, or only `_MIX_UP` if a rival link was right. The gain must be over
    `margin` + 1 / (1 + hits), since a very young track has more evidence to come.
    """
    links, sums = frame.per_pair_found, frame.per_object_rivals
    for k in range(count):
        sums[links[k].row].odds = sums[links[k].column].odds = 0.0
        sums[links[k].row].best_odds = sums[links[k].column].best_odds = 0.0
    for k in range(count):
        odds = links[k].gain = math.exp(min(links[k].gain, 30.0))
        sums[links[k].row].odds += odds
        sums[links[k].column].odds += odds
        sums[links[k].row].best_odds = max(sums[links[k].row].best_odds, odds)
        sums[links[k].column].best_odds = max(sums[links[k].column].best_odds, odds)
    for k in range(count):
        link, young = links[k], scene.tracks[links[k].row]
        own, other = sums[link.row], sums[link.column]
        total = 1.0 + own.odds + other.odds - link.gain
        chance, worth = link.gain / total, (link.gain - 1.0 - _MIX_UP * (total - 1.0 - link.gain)) / total
        link.chosen = (young.hits > 0) & (link.gain == max(own.best_odds, other.best_odds))
        link.chosen &= worth > margin + 1.0 / (1 + young.hits)
        if link.chosen:
            own.best_odds = other.best_odds = math.inf
        context = frame.per_detection_context[young.match]
        context.link = max(context.link, 0.0 if link.chosen else chance)


@routine
def join(young: Record, history: Record, trail: Floats, lost: Record, past: Record, past_trail: Floats) -> None:
    """A young track keeps its motion and takes the identity of a lost one, which is deleted."""
    young.id, young.serial, young.hits, young.age = lost.id, lost.serial, young.hits + lost.hits, lost.age
    young.class_id, young.class_lead, lost.status = lost.class_id, lost.class_lead, DELETED
    history.long_score, history.best_score = past.long_score, max(history.best_score, past.best_score)
    history.ending, history.belief = past.ending, max(history.belief, past.belief)
    write(trail, SPREAD, read(past_trail, SPREAD))


@inline_routine
def _find_links(scene: Scene, frame: Frame, stats: Record, histories: Records, trails: Floats, newborns: bool) -> int:
    """List the links that are possible, and rank them among their rivals by distance."""
    state, rules, tracks, links = scene.state[0], scene.rules[0], scene.tracks, frame.per_pair_found
    queries, items, rivals = frame.per_object_queries, frame.per_object_items, frame.per_object_rivals
    young_count = lost_count = 0
    for index in range(state.tracks):
        track = tracks[index]
        due = ((_CHECKS | newborns) >> min(track.hits, 63)) & 1
        if due & (track.match >= 0) and track.age < _MAX_AGE * rules.fps:
            if track.hits and histories[track.slot].belief < _LEAST_BELIEF:
                continue
            write(queries, young_count, quad(_birth_box(scene, track, trails[track.slot])))
            frame.per_object_young[young_count], young_count = index, young_count + 1
    for index in range(state.tracks if young_count else 0):
        track = tracks[index]
        if (track.match < 0) & (track.id > 0):
            history = histories[track.slot]
            pace = 2.0 + 1.5 * stats.step * rules.fps
            radius = math.sqrt(history.width * history.height) * min(1.0 + pace * track.unseen, _MAX_RADIUS)
            hull = enclosing_box(last_box(track), forecast(track, history, track.unseen))
            write(items, lost_count, quad(hull) + radius * quad((-1.0, -1.0, 1.0, 1.0)))
            frame.per_object_lost[lost_count], lost_count = index, lost_count + 1
            clear_rivals(rivals[index])
    if lost_count == 0:
        return 0
    for k in range(young_count):
        clear_rivals(rivals[frame.per_object_young[k]])

    room, count = 4 * state.tracks + 16, 0
    for k in range(min(find_overlaps(queries[:young_count], items[:lost_count], links[:room], scene.cells), room - 1)):
        row, column = frame.per_object_young[links[k].row], frame.per_object_lost[links[k].column]
        young, lost, birth = tracks[row], tracks[column], box_at(queries, links[k].row)
        history, past, gap = histories[young.slot], histories[lost.slot], lost.unseen - young.age / rules.fps
        ratio = history.width * history.height / (past.width * past.height)
        if (lost.hits <= young.hits) | (gap < -_MAX_OVERLAP) | (not 1.0 / _MAX_RATIO < ratio < _MAX_RATIO):
            continue
        box, label = box_at(scene.boxes, young.match), scene.detections[young.match].class_id
        if (turned_back(lost, past, birth, gap) and not is_closed(stats)) or not is_allowed(rules, lost, box, label):
            continue
        x, y, _, _ = lanes(quad(xyxy_to_cxcywh(birth)) - quad(xyxy_to_cxcywh(forecast(lost, past, max(gap, 0.0)))))
        apart = math.sqrt((x * x + y * y) / (past.width * past.height)) + max(ratio, 1.0 / ratio) - 1.0
        links[count].row, links[count].column, links[count].gain = row, column, apart
        rank_rival(rivals[row], apart, column)
        rank_rival(rivals[column], apart, row)
        count, rivals[row].offers, rivals[column].offers = count + 1, rivals[row].offers + 1, rivals[column].offers + 1
    return count


@inline_routine
def _birth_box(scene: Scene, track: Record, trail: Floats) -> Box:
    """A matched track's first box, moved as the camera has moved since."""
    x, y, width, height = lanes(quad(xyxy_to_cxcywh(box_at(scene.boxes, track.match))) + read(trail, BIRTH))
    return cxcywh_to_xyxy(x, y, max(width, 0.0), max(height, 0.0))


@inline_routine
def _describe_link(
    out: Float32s, scene: Scene, frame: Frame, model: SceneModel, histories: Records, trails: Floats, link: Record
) -> None:
    """The link network's inputs: see `trackline.core.matching.learned.features`."""
    young, lost, stats = scene.tracks[link.row], scene.tracks[link.column], model.memory[0]
    history, past, trail, past_trail = (
        histories[young.slot],
        histories[lost.slot],
        trails[young.slot],
        trails[lost.slot],
    )
    box, context, apart = box_at(scene.boxes, young.match), frame.per_detection_context[young.match], link.gain
    age = young.age / scene.rules[0].fps
    gap, birth, known = lost.unseen - age, _birth_box(scene, young, trail), young.hits > 0
    across, down = 2.0 / (history.width + past.width), 2.0 / (history.height + past.height)
    size, unit = math.sqrt(across * down), quad((math.copysign(across, past.vx_slow), down, across, down))
    first, last, now = quad(xyxy_to_cxcywh(birth)), quad(xyxy_to_cxcywh(last_box(lost))), quad(xyxy_to_cxcywh(box))
    gains, expected = unit * quad((1.0, 2.0, 4.0, 6.0)), forecast(lost, past, max(gap, 0.0))
    velocity = quad((history.vx_slow * known, history.vy_slow * known, 0.0, 0.0))
    past_velocity = quad((past.vx_alpha_beta, past.vy_alpha_beta, 0.0, 0.0))

    # Places and sizes: at the young track's birth, now, and in the long run.
    at = store_quad(out, 0, (first - last) * gains)
    at = store_quad(out, at, absolute((first - quad(xyxy_to_cxcywh(expected))) * gains))
    at = store_quad(out, at, absolute((now - quad(xyxy_to_cxcywh(forecast(lost, past, lost.unseen)))) * gains))
    usual_change = now + read(trail, LONG_RUN) - last - read(past_trail, LONG_RUN)
    at = store_quad(out, at, usual_change * gains)
    at = store_quad(out, at, 2.0 * read(past_trail, SPREAD) * absolute(gains))
    # What is left of the gap if either velocity, or their mean, carries the object across it.
    for weight in (0.0, 0.5, 1.0):
        x, y, _, _ = lanes(first - last - gap * (weight * velocity + (1.0 - weight) * past_velocity))
        at = store(out, at, (math.sqrt(x * x + y * y) * size,))
    (x, y, _, _), (vx, vy, _, _), (px, py, _, _) = lanes(first - last), lanes(velocity), lanes(past_velocity)
    moved, speed, past_speed = math.sqrt(x * x + y * y), math.sqrt(vx * vx + vy * vy), math.sqrt(px * px + py * py)
    slow, change = 0.2 / size, math.sqrt((vx - px) ** 2 + (vy - py) ** 2)
    at = store(out, at, (0.3 * moved * size, 0.4 * speed * size, 0.4 * past_speed * size, 0.5 * change * size))
    at = store(out, at, (2.0 * (vx * px + vy * py) / ((speed + slow) * (past_speed + slow)),))
    at = store(out, at, (2.0 * (x * px + y * py) / ((moved + slow) * (past_speed + slow)),))
    at = store(out, at, (2.0 * (x * vx + y * vy) / ((moved + slow) * (speed + slow)), 2.0 * iou(expected, birth)))
    usual_travel = (stats.step * scene.rules[0].fps + 0.2) * (abs(gap) + 0.1)
    at = store(
        out, at, (moved * size / usual_travel, 4.0 * moved / math.sqrt(area((stats.x1, stats.y1, stats.x2, stats.y2))))
    )
    at = store(
        out, at, (4.0 * abs(history.width - past.width) * across, 8.0 * abs(history.height - past.height) * down)
    )
    # Rivals.
    own, other = frame.per_object_rivals[link.row], frame.per_object_rivals[link.column]
    at = store(out, at, (0.5 * apart, (own.runner_up if apart <= own.nearest else own.nearest) - apart))
    at = store(out, at, ((other.runner_up if apart <= other.nearest else other.nearest) - apart,))
    # The two lives.
    at = store(
        out,
        at,
        (3.0 * gap, 0.3 * gap, 3.0 * age, 0.3 * young.hits, 0.1 * lost.hits, 0.2 * lost.age / scene.rules[0].fps),
    )
    at = store(out, at, (history.belief, past.belief, history.score, 4.0 * (history.score - past.long_score)))
    at = store(out, at, (4.0 * (lost.score / stats.top_score - past.long_score), 4.0 * (1.0 - history.hit_rate)))
    at = store(
        out, at, (4.0 * (1.0 - past.hit_rate), past.persistence, 0.5 * past.log_sigma_x, 3.0 * (past.shrink - 1.0))
    )
    # How the one ended and the other began.
    at = store(out, at, (past.edge, past.leaving, 2.0 * past.hidden, past.gone, past.returned, past.exposed))
    at = store(out, at, (2.0 * past.exposed / (lost.unseen + 1e-6), history.birth_edge, 2.0 * history.birth_hidden))
    at = store(out, at, (history.entrance, 2.0 * context.overlap, 2.0 * context.covered))
    label = scene.detections[young.match].class_id
    differs = label != lost.class_id
    at = store(
        out, at, (2.0 * differs, 0.3 * confusion(model, lost.class_id, label) * differs, 10.0 * past.class_flicker)
    )
    # The foot of a box tells its distance, even where the picture's side cuts it.
    _, lower, _, taller = lanes(usual_change)
    at = store(out, at, (10.0 * (birth[3] - lost.last_y2) * down, 10.0 * (lower + 0.5 * taller) * down))
    # Whether the lost object may be here already under another id, and who else the young track could be.
    at = store(out, at, (3.0 * (history.complete_mark - past.complete_mark), history.vacancy))
    newcomers = scene.state[0].ids - past.ids_mark - (young.id > 0)
    at = store(out, at, (0.5 * newcomers, 0.5 * (own.offers - 1), 0.5 * (other.offers - 1)))
    index = own.second if own.first == link.column else own.first
    rival, known = scene.tracks[max(index, 0)], index >= 0
    rivals_past = histories[rival.slot]
    at = store(out, at, (known * (rival.unseen - lost.unseen), known * (rival.hits - lost.hits) / (lost.hits + 3)))
    at = store(out, at, (known * 3.0 * (history.complete_mark - rivals_past.complete_mark),))
    store(out, at, (known * 8.0 * abs(history.height - rivals_past.height) * down,))
