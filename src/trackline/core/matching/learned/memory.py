"""What the learned matcher remembers of each track and of the scene, and notes about each detection."""

import math

from trackline.core.arrays import Box, Record, Records, layout, record
from trackline.core.geometry import centred
from trackline.core.jit import routine
from trackline.core.scene import last_box

HISTORY = layout(
    f8="fast_x fast_y slow_x slow_y width height top bottom shrink score best_score overlap covered edge logit belief"
    " nearest runner_up",
    i8="candidates",
)
"""Per track.

fast, slow: running velocities, per second. width, height: running size. top, bottom: the running place of those edges,
relative to the last box. shrink: last area over the running one. score, overlap: running means of the detections'
scores and of their IoU with the prediction. covered, edge, logit, belief: as they were at the last match.
nearest, runner_up, candidates: this frame's two smallest distances, and the number of candidates.
"""

NOTE = layout(
    f8="score edge nearest runner_up covered overlap outscored hidden logit fit", i8="candidates nearest_track"
)
"""Per detection.

score: scaled to at most 1. edge: nearness to the picture's border. covered, overlap, outscored, hidden: the most that
another reported box covers it, overlaps it, overlaps it with a higher score, and covers it from in front.
logit, fit: of the chosen pair. The rest is as in `HISTORY`.
"""

SCENE = layout(
    f8="x1 y1 x2 y2 top_score usual_score low_score overlap miss_rate height births survivors",
)
"""x1..y2: the extent of all detections so far, which stands in for the picture. usual_score, overlap, miss_rate,
height: running means over established tracks. low_score: the lowest score seen. births, survivors: running counts of
confident newborn tracks, and of those that were matched again."""

FAST, SLOW = 0.08, 0.6
"""Time constants in seconds."""
SCENE_RATE = 0.01


def new_scene() -> Records:
    far = math.inf
    return record(
        SCENE, x1=far, y1=far, x2=-far, y2=-far, top_score=1, usual_score=-1, low_score=1, overlap=0.8, miss_rate=0.05
    )


@routine
def nearness_to_edge(scene: Record, box: Box) -> float:
    """1 at the border of the picture, as far as it is known, falling to 0 at half a box from it."""
    across = min(box[0] - scene.x1, scene.x2 - box[2]) / (box[2] - box[0])
    down = min(box[1] - scene.y1, scene.y2 - box[3]) / (box[3] - box[1])
    return max(1.0 - 2.0 * min(across, down), 0.0)


@routine
def begin_history(history: Record, note: Record, box: Box) -> None:
    history.fast_x = history.fast_y = history.slow_x = history.slow_y = history.top = history.bottom = 0.0
    history.width, history.height, history.shrink = box[2] - box[0], box[3] - box[1], 1.0
    history.score = history.best_score = note.score
    history.overlap = history.covered = history.logit = history.belief = 0.0
    history.edge = note.edge


@routine
def remember(history: Record, track: Record, note: Record, box: Box) -> None:
    """Add a matched detection to a track's history. A covered box says less about its object's size."""
    before, (x, y, width, height) = last_box(track), centred(box)
    seconds, newest = max(track.unseen, 1e-6), 1.0 / (track.hits + 1)
    first = 1.0 / max(track.hits, 1)
    vx, vy = (x - centred(before)[0]) / seconds, (y - centred(before)[1]) / seconds
    fast, slow = max(seconds / (seconds + FAST), first), max(seconds / (seconds + SLOW), first)
    history.fast_x, history.fast_y = _towards(history.fast_x, vx, fast), _towards(history.fast_y, vy, fast)
    history.slow_x, history.slow_y = _towards(history.slow_x, vx, slow), _towards(history.slow_y, vy, slow)
    rate = max(min(slow, 0.3) * (1.0 - 0.8 * note.hidden), newest)
    history.width, history.height = _towards(history.width, width, rate), _towards(history.height, height, rate)
    history.top = (1.0 - rate) * (history.top - (box[1] - before[1]))
    history.bottom = (1.0 - rate) * (history.bottom - (box[3] - before[3]))
    history.shrink = width * height / (history.width * history.height)
    history.score = _towards(history.score, note.score, max(0.15, newest))
    history.overlap = _towards(history.overlap, note.fit, max(0.15, first))
    history.best_score = max(history.best_score, note.score)
    history.covered, history.edge, history.logit = note.hidden, note.edge, note.logit


@routine
def _towards(old: float, new: float, rate: float) -> float:
    return old + rate * (new - old)
