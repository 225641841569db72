"""What the learned matcher remembers of each track and of the scene, and notes about each detection."""

import math

from trackline.core.compiler.jit import routine
from trackline.core.geometry import xyxy_to_cxcywh
from trackline.core.scene import last_box
from trackline.types import Box, Record, Records, layout, record

HISTORY = layout(
    f8="fast_x fast_y slow_x slow_y calm_x calm_y lag_x lag_y persistence width height top bottom shrink"
    " score best_score overlap hidden edge logit belief"
    " coast_x coast_y coast_width coast_height coast_vx coast_vy drag doubt_x doubt_y leaving"
    " guess_x1 guess_y1 guess_x2 guess_y2 nearest runner_up",
    i8="candidates",
)
"""Per track. Places are relative to its last box, so they follow the camera with it.

fast, slow, calm: running velocities, per second. lag: where the calm filter has the centre. persistence: how well
the slow velocity has foretold the next step. width, height, top, bottom: the running size, and places of those edges.
shrink: last area over the running one. score, overlap: running means of the detections' scores and of their IoU with
the prediction. hidden, edge, logit, belief: as they were at the last match.
coast, drag, doubt: the box network's forecast, should the track be lost: its box, velocity, how quickly that fades,
and the logarithm of its error. leaving: whether it was last seen going out of the picture.
guess: the forecast for this frame. nearest, runner_up, candidates: this frame's two smallest distances to
detections, and how many are near.
"""

NOTE = layout(
    f8="score edge nearest runner_up covered overlap outscored hidden twin logit fit",
    i8="candidates",
)
"""Per detection.

score: scaled to at most 1. edge: nearness to the picture's border. covered, overlap, outscored, hidden: the most that
another tracked box covers it, overlaps it, overlaps it with a higher score, and covers it from in front.
twin: the most that a box with a better right to the object overlaps it. logit, fit: log-odds and IoU of the chosen
pair. The rest is as in `HISTORY`.
"""

SCENE = layout(f8="x1 y1 x2 y2 top_score usual_score low_score overlap miss_rate height persistence")
"""x1..y2: the extent of all detections so far, which stands in for the picture. usual_score, overlap, miss_rate,
height, persistence: running means over established tracks. low_score: the lowest score seen."""

_FAST, _SLOW, _CALM = 0.08, 0.4, 0.3
"""Time constants in seconds."""


def new_scene() -> Records:
    """The `SCENE` before any frame, with usual values for its running means."""
    extent = {"x1": math.inf, "y1": math.inf, "x2": -math.inf, "y2": -math.inf}
    return record(SCENE, **extent, top_score=1, low_score=1, overlap=0.8, miss_rate=0.05, persistence=0.3)


@routine
def nearness_to_edge(scene: Record, box: Box) -> float:
    """1 at the border of the picture, as far as it is known, falling to 0 at half a box from it."""
    across = min(box[0] - scene.x1, scene.x2 - box[2]) / (box[2] - box[0])
    down = min(box[1] - scene.y1, scene.y2 - box[3]) / (box[3] - box[1])
    return max(1.0 - 2.0 * min(across, down), 0.0)


@routine
def begin_history(history: Record, note: Record, box: Box, scene: Record, vx: float, vy: float) -> None:
    """Start from a detection, and a neighbour's velocity as the best guess at its own."""
    history.fast_x = history.slow_x = history.calm_x = vx
    history.fast_y = history.slow_y = history.calm_y = vy
    history.lag_x = history.lag_y = history.top = history.bottom = 0.0
    history.width, history.height, history.shrink = box[2] - box[0], box[3] - box[1], 1.0
    history.score = history.best_score = note.score
    history.overlap = history.logit = history.belief = history.leaving = 0.0
    history.hidden, history.edge, history.persistence = note.hidden, note.edge, scene.persistence


@routine
def remember(history: Record, track: Record, note: Record, box: Box, scene: Record) -> None:
    """Add a matched detection to a track's history."""
    before, (x, y, width, height) = last_box(track), xyxy_to_cxcywh(box)
    seconds, newest, first = max(track.unseen, 1e-6), 1.0 / (track.hits + 1), 1.0 / track.hits
    dx, dy, per_second = x - xyxy_to_cxcywh(before)[0], y - xyxy_to_cxcywh(before)[1], 1.0 / seconds
    fast, slow = max(seconds / (seconds + _FAST), first), max(seconds / (seconds + _SLOW), first)
    history.fast_x += fast * (dx * per_second - history.fast_x)
    history.fast_y += fast * (dy * per_second - history.fast_y)
    agreement = history.fast_x * history.calm_x + history.fast_y * history.calm_y
    energy = history.fast_x**2 + history.fast_y**2 + history.calm_x**2 + history.calm_y**2 + 0.01 * width * width
    history.persistence += max(min(0.5 * seconds, 0.2), 0.5 * newest) * (2.0 * agreement / energy - history.persistence)
    history.slow_x += slow * (dx * per_second - history.slow_x)
    history.slow_y += slow * (dy * per_second - history.slow_y)

    # An alpha-beta filter, whose first gains are those of a straight-line fit.
    steady = seconds / (seconds + _CALM)
    fitted = newest / (track.hits + 2)
    alpha, beta = max(steady, (4 * track.hits + 2) * fitted), max(0.35 * steady * steady, 6.0 * fitted) * per_second
    miss_x, miss_y = dx - history.lag_x - history.calm_x * seconds, dy - history.lag_y - history.calm_y * seconds
    history.lag_x, history.lag_y = (alpha - 1.0) * miss_x, (alpha - 1.0) * miss_y
    history.calm_x, history.calm_y = history.calm_x + beta * miss_x, history.calm_y + beta * miss_y

    rate = max(min(0.6 * steady, 0.3), newest)
    history.width += rate * (width - history.width)
    history.height += rate * (height - history.height)
    history.top = (1.0 - rate) * (history.top - (box[1] - before[1]))
    history.bottom = (1.0 - rate) * (history.bottom - (box[3] - before[3]))
    history.shrink = width * height / (history.width * history.height)
    history.score += max(0.15, newest) * (note.score - history.score)
    history.overlap += max(0.15, first) * (note.fit - history.overlap)
    history.best_score = max(history.best_score, note.score)
    history.hidden, history.edge, history.logit = note.hidden, note.edge, note.logit

    margin, least = 0.05 * history.width, 0.5 * history.width
    outwards = max(history.calm_x * (box[2] > scene.x2 - margin), -history.calm_x * (box[0] < scene.x1 + margin))
    outwards = max(
        outwards, history.calm_y * (box[3] > scene.y2 - margin), -history.calm_y * (box[1] < scene.y1 + margin)
    )
    history.leaving = (outwards > least) * history.persistence
