"""What the default tracker learns about the scene as it runs, and the summary of it that every network reads."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import squash, store
from trackline.core.compiler.jit import inline_routine, routine, simd_routine
from trackline.core.geometry import area, xyxy_to_cxcywh
from trackline.types import Box, Float32s, Floats, Record, Records, layout, record

SEQUENCE_STATS = layout(
    f8="x1 y1 x2 y2 top_score low_score usual_score score_spread overlap miss_rate height persistence crowding step"
    " centre_jitter size_jitter centre_square size_square centre_lagged size_lagged class_flicker samples"
    " seconds present peak shortfall lost unmatched track_seconds births survivors losses returns leap"
    " flashes headcount group completeness complete_seconds",
    i8="entrances endings flows",
)
"""Statistics of the sequence so far.

x1..y2: the extent of all detections, which stands in for the picture. top_score: the highest score, and at least 1.
low_score: the lowest, as a share of it. seconds: the time tracked. leap: the box sizes that a new track searches.

Running means over `samples` of established tracks. usual_score, score_spread: the score and its mean deviation.
overlap: IoU with the prediction. miss_rate, height, persistence: as in `HISTORY`. crowding: IoU with a neighbour.
step: box sizes moved in a frame. jitter, square, lagged: of the second difference of a box's centre and size, the mean
magnitude, mean square and lag-one product; white noise has lagged / square = -2/3. class_flicker: changes of class.

present, peak, lost: the reported tracks now seen, the most that were seen at once, and those now lost.
shortfall: the mean of peak - present. unmatched: the
share of detections that no reported track takes. births, survivors: recent new tracks that scored as usual, and those
of them that lasted. losses, returns: recent tracks that were lost for a while, and those that came back.
flashes: the share of detections that start a track and are gone in the next frame.

headcount: the reported tracks seen, smoothed. group: its recent maximum. completeness, complete_seconds: the share of
recent time, and all the time, in which the whole group was seen. Whoever was missing then belongs to it no more.

entrances, endings, flows: how many entries were written to each place memory.
"""

ENTRANCES, ENDINGS, FLOWS = range(3)
"""The place memories: where tracks began, where they were lost, and how they moved."""
PLACES = 64
SCENE_FEATURES = 32

_GROUP = layout(f8="score weight")
_CLASSES, _OCTAVES = 16, 8  # class numbers and sizes wrap round
_FAR_AWAY = 1e30
_HEADCOUNT_SECONDS, _GROUP_DECAY = 0.6, 0.002  # a time constant; a share per second
_CLOSED, _LEAST_GROUP, _LEAST_SECONDS = 0.55, 3.5, 4.0


class SceneModel(NamedTuple):
    """The arrays that hold what is known of the scene."""

    memory: Records
    """One `SEQUENCE_STATS` record."""
    memory_score_groups: Records
    """(classes, octaves of size) the usual score of an established track, and the samples behind it."""
    memory_confusion: Floats
    """(classes, classes) how often a track of one class has taken a detection of another."""
    memory_places: Floats
    """(3, 4, `PLACES`) rings of x, y and two values: a weight and 0; gone and returned; or a velocity."""
    summary: Float32s
    """(`SCENE_FEATURES`,) the statistics as squashed network inputs."""


def new_scene_model() -> SceneModel:
    """The model before any frame. Running means start at usual values."""
    extent = {"x1": math.inf, "y1": math.inf, "x2": -math.inf, "y2": -math.inf}
    stats = record(
        SEQUENCE_STATS, **extent, top_score=1, low_score=1, overlap=0.8, miss_rate=0.05, persistence=0.3, leap=3
    )
    places = np.zeros((3, 4, PLACES))
    places[:, 0] = _FAR_AWAY
    groups, confusion = np.zeros((_CLASSES, _OCTAVES), _GROUP), np.zeros((_CLASSES, _CLASSES))
    return SceneModel(stats, groups, confusion, places, np.zeros(SCENE_FEATURES, np.float32))


@routine
def summarise(out: Float32s, stats: Record, state: Record) -> None:
    """Write the `SCENE_FEATURES` inputs that describe the scene."""
    deficit, peak, size = stats.peak - stats.present, stats.peak + 1.0, 1.0 / (stats.height + 1e-300)
    known = stats.height > 0.0
    at = store(out, 0, (10.0 * state.seconds, 4.0 * (1.0 - stats.overlap), 8.0 * stats.miss_rate, stats.persistence))
    # The detector.
    at = store(out, at, (stats.usual_score, stats.low_score))
    at = store(out, at, (15.0 * stats.centre_jitter, 15.0 * stats.size_jitter, 10.0 * stats.score_spread))
    at = store(out, at, (2.0 * stats.centre_lagged / (stats.centre_square + 1e-9), 2.0 * openness(stats)))
    at = store(out, at, (2.0 * stats.size_lagged / (stats.size_square + 1e-9), 1.0 * is_unscored(stats)))
    at = store(out, at, (2.0 * (stats.usual_score - stats.low_score), 20.0 * stats.class_flicker))
    at = store(out, at, (4.0 * stats.unmatched, 3.0 * survival_rate(stats) - 1.5))
    # The objects and the camera.
    camera_shake = math.sqrt(max(state.shift_variance_x + state.shift_variance_y, 0.0)) * size * known
    room = area((stats.x1, stats.y1, stats.x2, stats.y2)) if known else 0.0
    at = store(
        out, at, (5.0 * stats.step, 5.0 * stats.crowding, 20.0 * camera_shake, 0.2 * math.sqrt(room / peak) * size)
    )
    # Whether they come and go.
    at = store(out, at, (0.1 * stats.present, stats.group - stats.headcount, 4.0 * deficit / peak, 0.3 * stats.lost))
    at = store(out, at, (0.2 * stats.seconds,))
    turnover = max(state.ids - stats.peak, 0.0)
    at = store(out, at, (turnover / peak, 10.0 * (turnover + 0.2) / (stats.track_seconds + 2.0), 0.2 * stats.losses))
    store(out, at, (3.0 * return_rate(stats) - 1.5, 3.0 * stats.completeness - 1.0, 30.0 * stats.flashes))
    squash(out, SCENE_FEATURES)


@routine
def count_heads(stats: Record, seen: int, seconds: float, frames: int) -> None:
    """Take in the number of reported tracks seen in this frame, which came so many `seconds` after the last."""
    stats.headcount += max(seconds / (seconds + _HEADCOUNT_SECONDS), min(3.0 / frames, 1.0)) * (seen - stats.headcount)
    stats.group = max(stats.group * (1.0 - _GROUP_DECAY * min(seconds, 1.0)), stats.headcount)
    complete = seen > stats.group - 0.6
    stats.complete_seconds += complete * seconds
    stats.completeness += max(0.04 * min(seconds, 1.0), 1.0 / frames) * (complete - stats.completeness)


@routine
def survival_rate(stats: Record) -> float:
    """The share of new tracks with a usual score that prove real."""
    return float((stats.survivors + 1.0) / (stats.births + 2.0))


@routine
def return_rate(stats: Record) -> float:
    """The share of lost tracks that are found again."""
    return float((stats.returns + 1.0) / (stats.losses + 2.0))


@routine
def openness(stats: Record) -> float:
    """How much the number of objects varies: near 2 if they come and go at random, and near 0 for a fixed group."""
    return float(stats.shortfall / math.sqrt(stats.peak + 1.0))


@routine
def is_closed(stats: Record) -> bool:
    """Whether the scene seems to hold a fixed group, such as a team, so that whoever leaves it will come back."""
    return bool((openness(stats) < _CLOSED) & (stats.peak > _LEAST_GROUP) & (stats.seconds > _LEAST_SECONDS))


@routine
def is_unscored(stats: Record) -> bool:
    """Whether all scores are the same. Such boxes were chosen by the user, so they are taken to be real."""
    return bool(stats.usual_score < stats.low_score + 1e-9)


@routine
def nearness_to_edge(stats: Record, box: Box) -> float:
    """1 at the border of the picture, as far as it is known, falling to 0 at half a box from it."""
    across = min(box[0] - stats.x1, stats.x2 - box[2]) / (box[2] - box[0])
    down = min(box[1] - stats.y1, stats.y2 - box[3]) / (box[3] - box[1])
    return max(1.0 - 2.0 * min(across, down), 0.0)


@inline_routine
def score_group(model: SceneModel, class_id: int, box: Box) -> Record:
    """The record for objects of this class and about this size."""
    octave = math.frexp(area(box))[1] >> 1
    return model.memory_score_groups[class_id & (_CLASSES - 1), octave & (_OCTAVES - 1)]


@routine
def trust_in(group: Record) -> float:
    """How far a `score_group` is known: 0 with no samples, and near 1 with many."""
    return float(group.weight / (group.weight + 3.0))


@inline_routine
def confusion(model: SceneModel, track_class: int, class_id: int) -> float:
    """How often the detector has confused these two classes, either way round."""
    a, b = track_class & (_CLASSES - 1), class_id & (_CLASSES - 1)
    return float(model.memory_confusion[a, b] + model.memory_confusion[b, a])


@inline_routine
def class_change(model: SceneModel, track: Record, class_id: int) -> float:
    """How surprising a class is for a track, up to 1: more after a long loss, less if the two were confused before."""
    if class_id == track.class_id:
        return 0.0
    return float(min(track.unseen * min(track.misses, 2), 1.0) / (1.0 + confusion(model, track.class_id, class_id)))


@inline_routine
def count_confusion(model: SceneModel, track_class: int, class_id: int) -> None:
    """Count one detection whose class is not its track's."""
    model.memory_confusion[track_class & (_CLASSES - 1), class_id & (_CLASSES - 1)] += 1.0


@routine
def add_place(ring: Floats, number: int, box: Box, first: float, second: float) -> None:
    """Write entry `number` of a place memory, over the oldest one."""
    slot, (x, y, _, _) = number & (PLACES - 1), xyxy_to_cxcywh(box)
    ring[0, slot], ring[1, slot], ring[2, slot], ring[3, slot] = x, y, first, second


@simd_routine
def sum_places(ring: Floats, box: Box) -> tuple[float, float, float, float]:
    """Σk, Σk·a, Σk·b and Σk·(a² + b²) over a place memory's entries with values a and b.

    The kernel is k = 1 / (1 + d² / s²)², for the distance d from the box's centre and s = (width + height) / 2.
    """
    x, y, width, height = xyxy_to_cxcywh(box)
    scale = 4.0 / ((width + height) * (width + height))
    total = first = second = squares = 0.0
    for slot in range(PLACES):
        dx, dy, a, b = ring[0, slot] - x, ring[1, slot] - y, ring[2, slot], ring[3, slot]
        near = 1.0 / (1.0 + (dx * dx + dy * dy) * scale)
        weight = near * near
        total, first, second = total + weight, first + weight * a, second + weight * b
        squares += weight * (a * a + b * b)
    return total, first, second, squares
