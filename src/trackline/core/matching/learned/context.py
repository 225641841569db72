"""A frame's context: which pairs are worth scoring, who their rivals are, and who covers whom."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.assignment import PAIR
from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.compiler.simd import quad, write
from trackline.core.gating import find_overlaps
from trackline.core.geometry import (
    area,
    box_at,
    cxcywh_to_xyxy,
    distance,
    enclosing_box,
    intersection,
    xyxy_to_cxcywh,
)
from trackline.core.matching.learned.history import forecast, turned_back
from trackline.core.matching.learned.scene_model import nearness_to_edge
from trackline.core.matching.shapes import has_shapes, shape_overlap
from trackline.core.scene import Scene, box_of, set_offer
from trackline.types import Box, Floats, Ints, Record, Records, layout

RIVALS = layout(f8="nearest runner_up limit cover odds best_odds", i4="first second candidates offers")
"""The candidates of a track or a detection, in this frame.

nearest, runner_up: the two smallest distances; first, second: those candidates' indices. candidates: how many are near.
offers: how many are scored. limit: no candidate further away is worth scoring. cover: the most of a lost track's
forecast box that a detection covers. odds, best_odds: their sum and maximum over a track's possible links.
"""

DETECTION_CONTEXT = layout(
    f8="score edge covered overlap outscored hidden twin class_covered class_overlap logit fit link", flags="plain"
)
"""Per detection.

score: scaled to at most 1. edge: nearness to the picture's border. covered, overlap, outscored, hidden: the most that
another tracked box covers it, overlaps it, overlaps it with a higher score, and covers it from in front. class_covered,
class_overlap: the first two, for boxes of its own class. twin: the most that a box with a better right to the object
overlaps it. logit, fit: log-odds of the chosen pair, and IoU with the filter's box. link: the probability that its
track continues a lost one. plain: it matched without the network.
"""

FAR = 16.0
"""The distance that stands for no candidate at all."""
ESTABLISHED = 5
"""Hits."""

_NEAR = 1.5
_MAX_DISTANCE = 6.0  # in box sizes, for a track that is known to be slow
_SHAPE_SLACK = 1.5  # shapes can overrule the boxes, so more rivals are scored
_WEAK_SECONDS = 0.3  # a track lost for longer takes no detection that is too weak to start one
_MAX_CANDIDATES = 40  # among more, as in a pile, only the nearest are scored


class Frame(NamedTuple):
    """Scratch arrays about the current frame. All are indexed by a track's, detection's or offer's place in it."""

    per_object_rivals: Records
    per_detection_rivals: Records
    per_detection_context: Records
    per_pair_distance: Floats
    per_object_predicted: Floats
    """The tracks' boxes before the filter's update."""
    per_object_queries: Floats
    per_object_items: Floats
    per_pair_found: Records
    """These three serve `find_overlaps`."""
    per_object_young: Ints
    per_object_lost: Ints
    """The tracks behind the queries and the items, when links are sought."""


def new_frame() -> Frame:
    """The arrays, with no rows."""
    rivals = np.zeros(0, RIVALS), np.zeros(0, RIVALS), np.zeros(0, DETECTION_CONTEXT)
    boxes = np.zeros((0, 4)), np.zeros((0, 4)), np.zeros((0, 4))
    return Frame(*rivals, np.zeros(0), *boxes, np.zeros(0, PAIR), np.zeros(0, np.int64), np.zeros(0, np.int64))


@inline_routine
def begin_frame(scene: Scene, frame: Frame, stats: Record) -> None:
    """Take the detections' extent and scores into the statistics, and clear the frame's records."""
    state, best = scene.state[0], 0.0
    extent, top = (stats.x1, stats.y1, stats.x2, stats.y2), stats.top_score
    for column in range(state.detections):
        extent, top = enclosing_box(extent, box_at(scene.boxes, column)), max(top, scene.detections[column].score)
    (stats.x1, stats.y1, stats.x2, stats.y2), stats.top_score = extent, top
    for column in range(state.detections):
        context = frame.per_detection_context[column]
        context.score = max(scene.detections[column].score, 0.0) / top
        context.edge = nearness_to_edge(stats, box_at(scene.boxes, column))
        context.covered = context.overlap = context.outscored = context.hidden = context.twin = 0.0
        context.class_covered = context.class_overlap = context.logit = context.fit = context.link = 0.0
        context.plain = False
        stats.low_score, best = min(stats.low_score, context.score), max(best, context.score)
        clear_rivals(frame.per_detection_rivals[column])
    for index in range(state.tracks):
        clear_rivals(frame.per_object_rivals[index])
        write(frame.per_object_predicted, index, quad(box_of(scene.tracks[index])))
    if stats.height == 0.0:  # no track is established yet
        stats.usual_score = max(stats.usual_score, best)


@routine
def clear_rivals(rivals: Record) -> None:
    """No candidates."""
    rivals.nearest, rivals.runner_up, rivals.limit, rivals.cover = FAR, FAR, math.inf, 0.0
    rivals.first, rivals.second, rivals.candidates, rivals.offers = -1, -1, 0, 0


@routine
def rank_rival(rivals: Record, apart: float, index: int) -> None:
    """Count a candidate at this distance."""
    first, second = apart < rivals.nearest, apart < rivals.runner_up
    rivals.second = rivals.first if first else index if second else rivals.second
    rivals.first = index if first else rivals.first
    rivals.runner_up, rivals.nearest = min(rivals.runner_up, max(rivals.nearest, apart)), min(rivals.nearest, apart)
    rivals.candidates += apart < _NEAR


@inline_routine
def shortlist(scene: Scene, frame: Frame, histories: Records, policy: Record, cost: float, limit: float) -> int:
    """Rank every pair among its rivals, and offer those that have a chance. Returns the number of offers.

    Each offer gets `cost` and `limit`, and its plain distance goes in ``frame.per_pair_distance``.
    """
    state, distances, row, expected = scene.state[0], frame.per_pair_distance, -1, (0.0, 0.0, 0.0, 0.0)
    least = _SHAPE_SLACK if has_shapes(scene) else policy.slack + policy.extra_slack
    for k in range(state.pairs):
        pair = scene.pairs[k]
        track, box = scene.tracks[pair.row], box_at(scene.boxes, pair.column)
        own, other = frame.per_object_rivals[pair.row], frame.per_detection_rivals[pair.column]
        followed = (track.misses == 0) & (track.hits > 1)
        if pair.row != row:
            row, expected = (
                pair.row,
                box_of(track) if followed else forecast(track, histories[track.slot], track.unseen),
            )
        apart = distances[k] = distance(expected, box)
        rank_rival(own, apart, pair.column)
        rank_rival(other, apart, pair.row)
        if followed:
            bound = least + policy.ratio * apart
            own.limit = min(own.limit, bound if scene.detections[pair.column].score > 0.7 * track.score else math.inf)
            other.limit = min(other.limit, bound if track.id else math.inf)
        elif track.misses:
            own.cover = max(own.cover, intersection(expected, box) / area(expected))

    count = 0
    for k in range(state.pairs):
        pair, apart = scene.pairs[k], distances[k]
        own, other = frame.per_object_rivals[pair.row], frame.per_detection_rivals[pair.column]
        if apart > min(own.limit, other.limit):
            continue
        track, nearest = scene.tracks[pair.row], max(own.nearest, other.nearest)
        if (track.unseen > _WEAK_SECONDS) & (track.misses > 1) & (not scene.detections[pair.column].may_start):
            continue
        slack = (0.6 + 0.4 * nearest) * min(_MAX_CANDIDATES / (own.candidates + 1), 1.0)
        if apart > nearest + slack or (apart > _MAX_DISTANCE and not _could_leap(track, histories[track.slot])):
            continue
        if not turned_back(track, histories[track.slot], box_at(scene.boxes, pair.column), track.unseen):
            set_offer(scene.offers[count], pair, 0, cost, limit)
            distances[count], own.offers, other.offers = apart, own.offers + 1, other.offers + 1
            count += 1
    return count


@routine
def _could_leap(track: Record, history: Record) -> bool:
    """Whether a track is so new or so fast that it may be further from its prediction than `_MAX_DISTANCE`."""
    step = track.unseen * (history.speed_x / history.width + history.speed_y / history.height)
    return bool((track.hits == 1) | ((step > 0.5) & (track.misses < 2)))


@inline_routine
def note_overlaps(scene: Scene, frame: Frame) -> None:
    """Note how each matched detection lies under the other tracked ones."""
    state, tracks, contexts = scene.state[0], scene.tracks, frame.per_detection_context
    for k in range(state.pairs):
        column, other = scene.pairs[k].column, tracks[scene.pairs[k].row].match
        if other >= 0 and other != column:
            _note_overlap(scene, contexts, column, other, True)

    # Newborn tracks, which come last, were no one's candidates. Those whose middles touch may be the same object.
    first, middles = state.tracks, frame.per_object_queries
    while first and tracks[first - 1].hits == 0:
        first -= 1
        x, y, width, height = xyxy_to_cxcywh(box_of(tracks[first]))
        middles[first, 0], middles[first, 1], middles[first, 2], middles[first, 3] = cxcywh_to_xyxy(
            x, y, 0.3 * width, 0.3 * height
        )
    if state.tracks - first < 2:
        return
    middles, pairs = middles[first : state.tracks], frame.per_pair_found[: 4 * (state.tracks - first) + 16]
    for k in range(min(find_overlaps(middles, middles, pairs, scene.cells), len(pairs) - 1)):
        column, other = tracks[first + pairs[k].row].match, tracks[first + pairs[k].column].match
        if other != column:
            _note_overlap(
                scene, contexts, column, other, (contexts[other].score, -other) > (contexts[column].score, -column)
            )


@inline_routine
def _note_overlap(scene: Scene, contexts: Records, column: int, other_column: int, has_priority: bool) -> None:
    box: Box = box_at(scene.boxes, column)
    other, context = box_at(scene.boxes, other_column), contexts[column]
    shared = intersection(box, other)
    covered, overlap = shared / area(box), shared / (area(box) + area(other) - shared)
    context.hidden = max(context.hidden, covered * (other[3] > box[3]))
    if has_shapes(scene) and overlap > 0.0:  # two objects that cross may have one box, and yet be no double
        rows = scene.detections[column].row, scene.detections[other_column].row
        share = min(shape_overlap(scene.payload, rows[0], box, rows[1], other) / overlap, 1.0)
        covered, overlap = share * covered, share * overlap
    alike = scene.detections[column].class_id == scene.detections[other_column].class_id
    context.covered, context.overlap = max(context.covered, covered), max(context.overlap, overlap)
    context.class_covered = max(context.class_covered, covered * alike)
    context.class_overlap = max(context.class_overlap, overlap * alike)
    context.outscored = max(context.outscored, overlap * (contexts[other_column].score > context.score))
    context.twin = max(context.twin, overlap * has_priority)
