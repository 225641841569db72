"""A frame's context: each detection's score and rivals, who covers whom, and the scene's running statistics."""

from trackline.core.compiler.jit import routine
from trackline.core.gating import find_overlaps
from trackline.core.geometry import (
    area,
    box_at,
    cxcywh_to_xyxy,
    distance,
    enclosing_box,
    intersection,
    iou,
    xyxy_to_cxcywh,
)
from trackline.core.matching.learned.forecast import guess_of
from trackline.core.matching.learned.history import nearness_to_edge
from trackline.core.scene import Scene, box_of
from trackline.types import Box, Record, Records

FAR = 16.0
"""The distance that stands for no candidate at all."""
ESTABLISHED = 5
"""Hits."""

_NEAR = 1.5
_SCENE_RATE = 0.01
_NEIGHBOURS = 32


@routine
def note_candidates(scene: Scene, memory: Record, histories: Records, notes: Records) -> None:
    """Begin each detection's note, leave each pair's distance in its `gain`, and rank the rivals on both sides."""
    state, best = scene.state[0], 0.0
    for column in range(state.detections):
        extent = enclosing_box((memory.x1, memory.y1, memory.x2, memory.y2), box_at(scene.boxes, column))
        memory.x1, memory.y1, memory.x2, memory.y2 = extent
        memory.top_score = max(memory.top_score, scene.detections[column].score)
    for column in range(state.detections):
        note = notes[column]
        note.score = max(scene.detections[column].score, 0.0) / memory.top_score
        note.edge = nearness_to_edge(memory, box_at(scene.boxes, column))
        note.nearest, note.runner_up, note.candidates = FAR, FAR, 0
        note.covered = note.overlap = note.outscored = note.hidden = note.twin = note.logit = note.fit = 0.0
        memory.low_score, best = min(memory.low_score, note.score), max(best, note.score)
    if memory.height == 0.0:  # no track is established yet
        memory.usual_score = max(memory.usual_score, best)

    for k in range(state.pairs):
        pair = scene.pairs[k]
        track, note, box = scene.tracks[pair.row], notes[pair.column], box_at(scene.boxes, pair.column)
        history = histories[track.slot]
        apart = pair.gain = distance(guess_of(history) if track.misses else box_of(track), box)
        history.runner_up = min(history.runner_up, max(history.nearest, apart))
        note.runner_up = min(note.runner_up, max(note.nearest, apart))
        history.nearest, note.nearest = min(history.nearest, apart), min(note.nearest, apart)
        history.candidates += apart < _NEAR
        note.candidates += apart < _NEAR


@routine
def note_matches(scene: Scene, notes: Records) -> None:
    """Note each match's log-odds, and how each detection lies under the other tracked ones. Uses up the pairs."""
    state, tracks, pairs = scene.state[0], scene.tracks, scene.pairs
    for k in range(state.offers):
        offer = scene.offers[k]
        if tracks[offer.row].match == offer.column:
            note = notes[offer.column]
            note.logit, note.fit = -offer.cost, iou(box_of(tracks[offer.row]), box_at(scene.boxes, offer.column))
    for k in range(state.pairs):
        column, other = pairs[k].column, tracks[pairs[k].row].match
        if other >= 0 and other != column:
            _note_cover(notes[column], box_at(scene.boxes, column), notes[other], box_at(scene.boxes, other), True)

    # Newborn tracks, which come last, were no one's candidates. Those whose middles touch may be the same object.
    first = state.tracks
    while first and tracks[first - 1].hits == 0:
        first -= 1
        x, y, width, height = xyxy_to_cxcywh(box_of(tracks[first]))
        middle = scene.areas[first]
        middle[0], middle[1], middle[2], middle[3] = cxcywh_to_xyxy(x, y, 0.3 * width, 0.3 * height)
    middles, room = scene.areas[first : state.tracks], min(4 * (state.tracks - first) + 16, len(pairs))
    for k in range(min(find_overlaps(middles, middles, pairs[:room], scene.cells), room - 1)):
        column, other = tracks[first + pairs[k].row].match, tracks[first + pairs[k].column].match
        if other != column:
            prior = (notes[other].score, -other) > (notes[column].score, -column)
            _note_cover(notes[column], box_at(scene.boxes, column), notes[other], box_at(scene.boxes, other), prior)


@routine
def _note_cover(note: Record, box: Box, other_note: Record, other: Box, prior: bool) -> None:
    shared = intersection(box, other)
    covered, overlap = shared / area(box), shared / (area(box) + area(other) - shared)
    note.covered, note.overlap = max(note.covered, covered), max(note.overlap, overlap)
    note.outscored = max(note.outscored, overlap * (other_note.score > note.score))
    note.hidden, note.twin = max(note.hidden, covered * (other[3] > box[3])), max(note.twin, overlap * prior)


@routine
def neighbour_velocity(tracks: Records, count: int, box: Box) -> tuple[float, float]:
    """The velocity of the established track most like this box in place and size, from a sample of the tracks."""
    least, vx, vy = 1.5 * FAR, 0.0, 0.0
    for index in range(min(count, _NEIGHBOURS)):
        track = tracks[index]
        apart = distance(box_of(track), box)
        if (apart < least) & (track.hits >= 2) & (track.match >= 0) & (track.id > 0):
            least, vx, vy = apart, track.vx, track.vy
    return vx, vy


@routine
def observe_scene(memory: Record, track: Record, history: Record) -> None:
    """Add one track's fate in this frame to the scene's statistics."""
    if track.hits >= ESTABLISHED and track.misses == 0 and history.belief > 0.5:
        rate = _SCENE_RATE if memory.height else 1.0
        memory.usual_score += rate * (history.score - memory.usual_score)
        memory.height += rate * (history.height - memory.height)
        memory.overlap += _SCENE_RATE * (history.overlap - memory.overlap)
        memory.persistence += _SCENE_RATE * (history.persistence - memory.persistence)
        memory.miss_rate += _SCENE_RATE * ((track.match < 0) - memory.miss_rate)
