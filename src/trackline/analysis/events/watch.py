"""The state machine behind zones and lines. It sees one frame at a time, and keeps a record per track and place.

A track is on one `side` of each place. When its anchor passes the place's edge, the pass is noted. It becomes an event
once the anchor is clear of the edge, so jitter makes none; the event keeps the frame of the pass.

A place is tested again only when the track has travelled as far as the place then was, so most tracks cost little.
"""

import math

import numpy as np

from trackline.analysis.events.history import (
    Point,
    beyond_cut,
    body_length,
    find_predecessor,
    find_slot,
    has_lapsed,
    needs_checkpoint,
    take_box,
    vote_class,
)
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Box, Floats, Ints, Record, Records, layout

START, ENTER, CROSSING, EXIT, END = range(5)
LINE, CIRCLE, POLYGON = range(3)
NEEDS_ROOM, INVERTED = -1, -2

STATE = layout(f8="patience sweep_time", i8="patience_frames tracks events lines")
PLACE = layout(f8="anchor most_margin", i8="shape first last")
"""`anchor` is the share of a box's height from its top. `first` and `last` are rows of the corners."""
SIDE = layout(f8="due origin time", i8="frame row rows", i4="side now", flags="through passed")
"""`side` is the confirmed side and `now` the present one: 1 inside or to the right, -1 outside or left, 0 unknown.
`origin` is the signed distance where the track began, and infinite once it has been clear of the edge."""
EVENT = layout(f8="time", i8="kind frame id class_id place way row")
"""`way` is the index of a crossing's direction. For an exit, it is 1 if the track ended inside."""

_LINE_MARGIN = 0.25
"""Body lengths that an anchor must get past a line, and a point past any edge."""
_ZONE_MARGIN = 0.1
"""Body lengths that an anchor must get past the edge of a zone..."""
_ZONE_SECONDS, _ZONE_ROWS = 1.0, 10
"""...unless it stays on the new side for this long, and this many rows."""
_TRAVELLER, _TRAVELLER_MARGIN = 0.5, 0.1
"""A box that ends this many body lengths from its start was not parked. Its last pass needs this share of a margin."""
_SWEEP_SECONDS = 0.5


@lean_kernel
def watch_frame(
    state: Records, places: Records, corners: Floats, tracks: Records, sides: Records, slots: Ints, events: Records,
    ids: Ints, boxes: Floats, frame: int, time: float, first_row: int,
) -> int:  # fmt: skip
    """Take in one frame's ids and (N, 4 to 6) rows. Returns the number of `events` so far.

    It returns `NEEDS_ROOM` if the arrays are too short, and `INVERTED` for a box with a negative side.
    `slots` is a hash table from ids to rows of `tracks`. A `time` of infinity ends every track.
    """
    now = state[0]
    needed = now.tracks + len(ids)
    if needed > len(tracks) or now.events + needed * (2 * len(places) + 2) > len(events):
        return NEEDS_ROOM
    if time >= now.sweep_time:
        _sweep(now, places, corners, tracks, sides, slots, events, frame, time)
    known = now.tracks
    for row in range(len(ids)):
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        if ids[row] < 0 or not math.isfinite(x1 + y1 + x2 + y2):
            continue
        if x2 < x1 or y2 < y1:
            return INVERTED
        slot = find_slot(slots, tracks, ids[row])
        index = slots[slot]
        if index >= 0 and has_lapsed(now, tracks[index], frame, time):
            _end(now, places, corners, tracks[index], sides[index], events)
            tracks[index].id, index = -1, -1
        if index < 0:
            index = slots[slot] = now.tracks
            now.tracks += 1
            _reset(tracks[index], sides[index], places, ids[row], x1, y1, x2, y2, time)
        track = tracks[index]
        track.frame, track.time, track.row = frame, time, first_row + row
        if boxes.shape[1] > 5 and boxes[row, 5] >= 0:
            vote_class(track, int(boxes[row, 5]))
        before = track.x1, track.y1, track.x2, track.y2
        take_box(track, x1, y1, x2, y2)
        if track.rows == 1:
            _emit(now, events, START, track, -1, 0, track)
        if now.lines and needs_checkpoint(track):
            if not (track.moved or track.inherited):
                _inherit(now, places, corners, tracks, sides, index)
            _checkpoint(places, corners, track, sides[index])
        if track.travel >= track.due:
            _test_places(now, places, corners, track, sides[index], events, before)
    for index in range(known, now.tracks if now.lines else known):
        _inherit(now, places, corners, tracks, sides, index)
    return int(now.events)


@lean_kernel
def watch_frames(
    state: Records, places: Records, corners: Floats, tracks: Records, sides: Records, slots: Ints, events: Records,
    ids: Ints, boxes: Floats, frames: Ints, times: Floats, start: int,
) -> int:  # fmt: skip
    """`watch_frame` for a table in frame order, from the row `start`. Returns the row at which it stopped."""
    while start < len(ids):
        stop = start + 1
        while stop < len(ids) and frames[stop] == frames[start]:
            stop += 1
        if watch_frame(
            state, places, corners, tracks, sides, slots, events,
            ids[start:stop], boxes[start:stop], frames[start], times[start], start,
        ) < 0:  # fmt: skip
            break
        start = stop
    return start


@routine
def _sweep(
    now: Record, places: Records, corners: Floats, tracks: Records, sides: Records, slots: Ints, events: Records,
    frame: int, time: float,
) -> None:  # fmt: skip
    """End the tracks that have been unseen for too long, close up the rest, and fill the hash table again."""
    kept = 0
    for slot in range(len(slots)):
        slots[slot] = -1
    for index in range(now.tracks):
        if tracks[index].id >= 0 and has_lapsed(now, tracks[index], frame, time):
            _end(now, places, corners, tracks[index], sides[index], events)
        elif tracks[index].id >= 0:
            if kept != index:
                tracks[kept] = tracks[index]
                for place in range(len(places)):
                    sides[kept, place] = sides[index, place]
            slots[find_slot(slots, tracks, tracks[kept].id)] = kept
            kept += 1
    now.tracks, now.sweep_time = kept, time + _SWEEP_SECONDS if time < np.inf else -np.inf


@routine
def _reset(
    track: Record, sides: Records, places: Records, id: int, x1: float, y1: float, x2: float, y2: float, time: float
) -> None:
    track.id, track.rows, track.class_id, track.votes = id, 0, -1, 0
    track.travel = track.due = track.sides = track.jitter = 0.0
    track.moved = track.inherited = False
    track.first_x, track.first_y = (x1 + x2) / 2, (y1 + y2) / 2
    track.x1, track.y1, track.x2, track.y2 = x1, y1, x2, y2
    track.new_x1, track.new_y1, track.new_x2, track.new_y2, track.new_time = x1, y1, x2, y2, time
    track.old_x1, track.old_y1, track.old_x2, track.old_y2, track.old_time = x1, y1, x2, y2, time
    for place in range(len(places)):
        side = sides[place]
        side.side = side.now = 0 if places[place].shape == LINE else -1
        side.due, side.origin, side.passed = 0.0, np.inf, False


@routine
def _anchor(place: Record, box: Box) -> Point:
    return (box[0] + box[2]) / 2, box[1] * (1 - place.anchor) + box[3] * place.anchor


@routine
def _distance(place: Record, corners: Floats, x: float, y: float) -> float:
    """The signed distance to a place's edge: positive inside a zone, and to the right of a line."""
    x1, y1, x2, y2 = corners[place.first, 0], corners[place.first, 1], corners[place.last, 0], corners[place.last, 1]
    if place.shape == LINE:
        return float(((y - y1) * (x2 - x1) - (x - x1) * (y2 - y1)) / math.sqrt((x2 - x1) ** 2 + (y2 - y1) ** 2))
    if place.shape == CIRCLE:  # its second corner holds the radius
        return float(x2 - math.sqrt((x - x1) ** 2 + (y - y1) ** 2)) or -1e-300
    inside, nearest = False, np.inf
    for corner in range(place.first, place.last + 1):
        x1, y1, x2, y2 = x2, y2, corners[corner, 0], corners[corner, 1]
        along_x, along_y = x2 - x1, y2 - y1
        if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * along_x / along_y:
            inside = not inside
        share = min(max(((x - x1) * along_x + (y - y1) * along_y) / (along_x**2 + along_y**2 + 1e-300), 0.0), 1.0)
        nearest = min(nearest, (x - x1 - share * along_x) ** 2 + (y - y1 - share * along_y) ** 2)
    return max(math.sqrt(nearest), 1e-300) * (1 if inside else -1)


@routine
def _meets(place: Record, corners: Floats, start: Point, end: Point) -> bool:
    """Whether the straight line through two points passes between the ends of a line."""
    x, y = end[0] - start[0], end[1] - start[1]
    first = (corners[place.first, 1] - start[1]) * x - (corners[place.first, 0] - start[0]) * y
    last = (corners[place.last, 1] - start[1]) * x - (corners[place.last, 0] - start[0]) * y
    return bool(first * last <= 0)


@routine
def _note_pass(side: Record, track: Record, now: int, through: bool) -> None:
    side.now, side.through, side.passed = now, through, True
    side.frame, side.time, side.row, side.rows = track.frame, track.time, track.row, track.rows


@routine
def _margin(place: Record, track: Record) -> float:
    share = _ZONE_MARGIN if place.shape != LINE and track.sides > 0 else _LINE_MARGIN
    return float(min(share * body_length(track), place.most_margin))


@routine
def _test_places(
    now: Record, places: Records, corners: Floats, track: Record, sides: Records, events: Records,
    before: Box,
) -> None:  # fmt: skip
    due = np.inf
    for index in range(len(places)):
        place, side = places[index], sides[index]
        if track.travel >= side.due:
            point = _anchor(place, (track.x1, track.y1, track.x2, track.y2))
            distance = _distance(place, corners, point[0], point[1])
            sign = 1 if distance > 0 else -1 if distance < 0 else side.now
            if side.now == 0:
                _note_pass(side, track, sign, False)
                side.side, side.origin, side.passed = sign, distance, False
            elif sign != side.now:
                through = place.shape != LINE or _meets(place, corners, _anchor(place, before), point)
                _note_pass(side, track, sign, through)
            clear = abs(distance) > _margin(place, track) and (track.sides > 0 or track.rows > 4)
            if place.shape != LINE and side.now != side.side:
                clear = clear or (track.time - side.time >= _ZONE_SECONDS and track.rows - side.rows >= _ZONE_ROWS)
            if clear:
                _confirm(now, events, track, side, place, index)
            settled = side.now == side.side and side.origin == np.inf
            side.due = track.travel + 0.999 * abs(distance) if settled else 0.0
        due = min(due, side.due)
    track.due = due


@routine
def _confirm(now: Record, events: Records, track: Record, side: Record, place: Record, index: int) -> None:
    if side.now != side.side and side.through:
        if place.shape == LINE:
            _emit(now, events, CROSSING, track, index, 0 if side.now > 0 else 1, side)
        else:
            _emit(now, events, ENTER if side.now > 0 else EXIT, track, index, 0, side)
    side.side, side.origin = side.now, np.inf


@routine
def _emit(now: Record, events: Records, kind: int, track: Record, place: int, way: int, when: Record) -> None:
    event = events[now.events]
    event.kind, event.id, event.class_id, event.place, event.way = kind, track.id, track.class_id, place, way
    event.frame, event.time, event.row = when.frame, when.time, when.row
    now.events += 1


@routine
def _end(now: Record, places: Records, corners: Floats, track: Record, sides: Records, events: Records) -> None:
    """End a track. An unconfirmed pass of an edge counts if the track has moved across by the margin in all."""
    box = track.x1, track.y1, track.x2, track.y2
    net = math.hypot((track.x1 + track.x2) / 2 - track.first_x, (track.y1 + track.y2) / 2 - track.first_y)
    share = _TRAVELLER_MARGIN if net > _TRAVELLER * body_length(track) and track.sides > 0 else 1.0
    for index in range(len(places)):
        place, side = places[index], sides[index]
        point = last = _anchor(place, box)
        if place.shape == LINE and side.now == side.side != 0 and track.moved and not track.replaced:
            last = beyond_cut(point, box, (track.old_x1, track.old_y1, track.old_x2, track.old_y2))
            if _distance(place, corners, last[0], last[1]) * side.now < 0:
                _note_pass(side, track, -side.now, _meets(place, corners, point, last))
        if abs(_distance(place, corners, last[0], last[1]) - side.origin) > share * _margin(place, track):
            _confirm(now, events, track, side, place, index)
        if place.shape != LINE and side.side > 0:
            _emit(now, events, EXIT, track, index, 1, track)
    _emit(now, events, END, track, -1, 0, track)


@routine
def _checkpoint(places: Records, corners: Floats, track: Record, sides: Records) -> None:
    """Store the box as a checkpoint. At the first, a box that grew out of the picture's edge has come from there."""
    if not (track.moved or track.inherited):
        first = track.new_x1, track.new_y1, track.new_x2, track.new_y2
        for index in range(len(places)):
            place, side = places[index], sides[index]
            if place.shape == LINE and not side.passed:
                point = _anchor(place, first)
                origin = beyond_cut(point, first, (track.x1, track.y1, track.x2, track.y2))
                _come_from(place, corners, track, side, origin, point)
    track.old_x1, track.old_y1, track.old_x2, track.old_y2 = track.new_x1, track.new_y1, track.new_x2, track.new_y2
    track.new_x1, track.new_y1, track.new_x2, track.new_y2 = track.x1, track.y1, track.x2, track.y2
    track.old_time, track.new_time, track.moved = track.new_time, track.time, True


@routine
def _come_from(place: Record, corners: Floats, track: Record, side: Record, origin: Point, point: Point) -> None:
    """Note a pass in the track's first frame, if the line lies between its `origin` and its first `point`."""
    if _distance(place, corners, origin[0], origin[1]) * side.now < 0:
        side.side, side.through, side.origin = -side.now, _meets(place, corners, origin, point), np.inf
        side.due = track.due = 0.0


@routine
def _inherit(now: Record, places: Records, corners: Floats, tracks: Records, sides: Records, index: int) -> None:
    """Give a new track the sides of the lost one that it continues, so that a change of id loses no crossing."""
    track = tracks[index]
    other = find_predecessor(now, tracks, track)
    if other < 0:
        return
    lost, first = tracks[other], (track.new_x1, track.new_y1, track.new_x2, track.new_y2)
    track.inherited = lost.replaced = True
    for number in range(len(places)):
        place, side, old = places[number], sides[index, number], sides[other, number]
        if place.shape != LINE or old.side == 0 or side.now == 0:
            continue
        if not side.passed:
            last = _anchor(place, (lost.x1, lost.y1, lost.x2, lost.y2))
            side.through = old.through if side.now == old.now else _meets(place, corners, last, _anchor(place, first))
            side.side, side.origin, side.due, track.due = old.side, old.origin, 0.0, 0.0
        if side.now != old.side or old.now != old.side:  # the crossing is now the new track's to count
            old.side = old.now = 0
            old.due = lost.due = 0.0
