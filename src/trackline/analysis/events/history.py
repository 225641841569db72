"""What is remembered of each track: its size, its recent motion, and the lost track that it may continue."""

import math

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.types import Box, Ints, Record, Records, layout

Point = tuple[float, float]
TRACK = layout(
    f8="time x1 y1 x2 y2 travel due sides jitter step_x step_y first_x first_y "
    "new_x1 new_y1 new_x2 new_y2 new_time old_x1 old_y1 old_x2 old_y2 old_time",
    i8="id frame row rows class_id votes",
    flags="moved inherited replaced",
)
"""`sides` and `jitter` are sums over `rows`. `new_` and `old_` are two earlier boxes, a quarter of a box apart."""
_POINT_BODY = 6.0
"""A point's body length, in mean second differences of its position. A quarter of it is 4.6 deviations of jitter."""
_CHECKPOINT = 0.25
"""The share of its width or height that an edge of a box moves between two checkpoints."""
_PINNED = 0.3
"""A box is cut off at an edge that moves less than this share of what the opposite edge moves."""
_HANDOVER_REACH, _HANDOVER_DRIFT, _HANDOVER_SIZE = 0.5, 0.5, 1.5
"""A new track continues a lost one within this share of its box from the predicted place, plus this share of the
predicted travel, and within this ratio of size."""
_PARKED_SECONDS, _PARKED_REACH = 1.0, 0.2
"""A track is parked if it has had no checkpoint for this long. Its successor begins within this share of its box."""


@routine
def find_slot(slots: Ints, tracks: Records, id: int) -> int:
    """The slot that holds an id, or the empty one where it belongs: Fibonacci hashing with linear probing."""
    slot = ((id * 2654435769) >> 16) & (len(slots) - 1)
    while slots[slot] >= 0 and tracks[slots[slot]].id != id:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@routine
def has_lapsed(now: Record, track: Record, frame: int, time: float) -> bool:
    """Whether a track has been unseen for so long that it has ended."""
    return bool(time - track.time > now.patience and (frame - track.frame > now.patience_frames or time == np.inf))


@routine
def vote_class(track: Record, class_id: int) -> None:
    """Boyer and Moore's majority vote."""
    if track.votes == 0:
        track.class_id = class_id
    track.votes += 1 if class_id == track.class_id else -1


@routine
def take_box(track: Record, x1: float, y1: float, x2: float, y2: float) -> None:
    """Take a new box. `travel` grows by at least the distance that any anchor has moved."""
    across, down = (x1 + x2 - track.x1 - track.x2) / 2, max(abs(y1 - track.y1), abs(y2 - track.y2))
    track.travel += math.sqrt(across * across + down * down)
    track.sides += max(x2 - x1, y2 - y1)
    if track.sides == 0:
        if track.rows > 1:
            track.jitter += math.hypot(x1 - track.x1 - track.step_x, y1 - track.y1 - track.step_y)
        track.step_x, track.step_y = x1 - track.x1, y1 - track.y1
    track.x1, track.y1, track.x2, track.y2 = x1, y1, x2, y2
    track.rows += 1
    track.replaced = False


@routine
def body_length(track: Record) -> float:
    """The mean longer side of the track's boxes so far."""
    return float(track.sides / track.rows if track.sides > 0 else _POINT_BODY * track.jitter / max(1, track.rows - 2))


@routine
def needs_checkpoint(track: Record) -> bool:
    """Whether the box has moved far enough from its last checkpoint for a new one."""
    across = max(abs(track.x1 - track.new_x1), abs(track.x2 - track.new_x2))
    down = max(abs(track.y1 - track.new_y1), abs(track.y2 - track.new_y2))
    return bool(across > _CHECKPOINT * (track.x2 - track.x1) or down > _CHECKPOINT * (track.y2 - track.y1))


@routine
def beyond_cut(point: Point, cut: Box, whole: Box) -> Point:
    """`point`, moved to the edge at which the box `cut` is cut off, if any: the one that it shares with `whole`."""
    x = _cut_edge(point[0], cut[0], cut[2], whole[0], whole[2])
    return x, _cut_edge(point[1], cut[1], cut[3], whole[1], whole[3])


@routine
def _cut_edge(otherwise: float, low: float, high: float, whole_low: float, whole_high: float) -> float:
    lost_low, lost_high, least = low - whole_low, whole_high - high, _CHECKPOINT * (high - low)
    if lost_low > least and abs(lost_high) < _PINNED * lost_low:
        return high
    return low if lost_high > least and abs(lost_low) < _PINNED * lost_high else otherwise


@routine
def find_predecessor(now: Record, tracks: Records, track: Record) -> int:
    """The lost track that a new one most likely continues, or -1. The new track's first box is its `new_` one.

    At birth only a parked track can match. A moving one must wait until the new track shows its direction.
    """
    width, height = track.new_x2 - track.new_x1, track.new_y2 - track.new_y1
    went_x = track.x1 + track.x2 - track.new_x1 - track.new_x2
    went_y = track.y1 + track.y2 - track.new_y1 - track.new_y2
    best, least = -1, 1.0
    for index in range(now.tracks if min(width, height) > 0 else 0):
        lost = tracks[index]
        if (
            lost.id < 0
            or lost.time >= track.new_time
            or lost.replaced
            or has_lapsed(now, lost, track.frame, track.time)
        ):
            continue
        x = y = 0.0
        reach = _PARKED_REACH
        if track.rows > 1 and lost.moved:
            ahead = (track.new_time - lost.time) / max(lost.time - lost.old_time, 1e-9)
            x = ahead * (lost.x1 + lost.x2 - lost.old_x1 - lost.old_x2) / 2
            y = ahead * (lost.y1 + lost.y2 - lost.old_y1 - lost.old_y2) / 2
            reach = _HANDOVER_REACH + min(_HANDOVER_DRIFT * math.hypot(x / width, y / height), 1.0)
            if x * went_x + y * went_y <= 0:
                continue
        elif lost.time - lost.new_time < _PARKED_SECONDS:
            continue
        miss_x = (track.new_x1 + track.new_x2 - lost.x1 - lost.x2) / 2 - x
        miss_y = (track.new_y1 + track.new_y2 - lost.y1 - lost.y2) / 2 - y
        cost = math.hypot(miss_x / width, miss_y / height) / reach
        if cost < least and 1 / _HANDOVER_SIZE < body_length(lost) / body_length(track) < _HANDOVER_SIZE:
            best, least = index, cost
    return best
