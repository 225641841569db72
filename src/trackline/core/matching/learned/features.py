"""The networks' inputs. Lengths are shares of a box's size; the scorer squashes each value to between -1 and 1."""

import math

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import routine
from trackline.core.geometry import iou, xyxy_to_cxcywh
from trackline.core.matching.learned.forecast import guess_of
from trackline.core.scene import box_of, last_box
from trackline.types import Box, Float32s, Record

PAIR_FEATURES, BOX_FEATURES = 64, 40
DISTANCE = 0
"""Where the plain distance is among a pair's features."""


@routine
def describe_pair(
    out: Float32s, track: Record, history: Record, note: Record, box: Box, apart: float, scene: Record, seconds: float
) -> None:
    """The features of a track and a detection that lie `apart` by the plain distance."""
    guess, last, coast = box_of(track), last_box(track), guess_of(history)
    (x, y, width, height), (gx, gy, gw, gh), (lx, ly, lw, lh) = (
        xyxy_to_cxcywh(box),
        xyxy_to_cxcywh(guess),
        xyxy_to_cxcywh(last),
    )
    across, down = 2.0 / (width + lw), 2.0 / (height + lh)
    dx, dy, unseen = x - gx, y - gy, track.unseen
    left, right = abs(box[0] - guess[0]) * across, abs(box[2] - guess[2]) * across
    ahead, brief = math.copysign(across, history.slow_x), min(unseen, 0.25)

    # Rivals.
    row = history.runner_up if apart <= history.nearest else history.nearest
    column = note.runner_up if apart <= note.nearest else note.nearest
    at = store(out, 0, (apart, 2.0 * (row - apart), 2.0 * (column - apart), 0.3 * (note.candidates - 1)))
    at = store(out, at, (0.3 * (history.candidates - 1),))
    # Against the motion model's prediction, and its usual errors.
    at = store(out, at, (iou(guess, box), 3.0 * abs(dx) * across, 6.0 * abs(dy) * down, 3.0 * (width - gw) * across))
    at = store(out, at, (6.0 * (height - gh) * down, 8.0 * abs(box[1] - guess[1]) * down))
    at = store(out, at, (8.0 * abs(box[3] - guess[3]) * down, 4.0 * min(left, right), 2.0 * max(left, right)))
    at = store(out, at, (3.0 * dx * ahead, 0.2 * dx * dx / track.var_x, 0.2 * dy * dy / track.var_y))
    at = store(out, at, (100.0 * track.var_x * across * across, 400.0 * track.var_y * down * down))
    # Against the forecast.
    cx, cy, cw, ch = xyxy_to_cxcywh(coast)
    at = store(out, at, (iou(coast, box), 2.0 * abs(x - cx) * across, 6.0 * abs(y - cy) * down))
    at = store(out, at, (3.0 * abs(width - cw) * across, 6.0 * abs(height - ch) * down, 0.5 * history.doubt_x))
    at = store(out, at, (0.5 * (history.doubt_y + 2.0),))
    # Against the last box, and other guesses at the velocity.
    at = store(out, at, (iou(last, box), 3.0 * (x - lx) * ahead, 6.0 * abs(y - ly) * down))
    at = store(out, at, (3.0 * abs(width - lw) * across, 6.0 * abs(height - lh) * down))
    at = store(out, at, (3.0 * abs(x - lx - history.fast_x * brief) * across,))
    at = store(out, at, (6.0 * abs(y - ly - history.fast_y * brief) * down,))
    at = store(out, at, (3.0 * abs(x - lx - history.lag_x - history.calm_x * unseen) * across,))
    at = store(out, at, (6.0 * abs(y - ly - history.lag_y - history.calm_y * unseen) * down,))
    at = store(out, at, (3.0 * abs(history.slow_x) * unseen * across,))
    # Against its long-run size and place.
    at = store(out, at, (3.0 * (width - history.width) * across, 6.0 * (height - history.height) * down))
    at = store(out, at, (8.0 * abs(box[1] - last[1] - history.top) * down,))
    at = store(out, at, (8.0 * abs(box[3] - last[3] - history.bottom) * down, 3.0 * (history.shrink - 1.0)))
    at = store(out, at, (6.0 * (box[3] - last[3]) * down,))
    # Scores.
    at = store(out, at, (note.score, 4.0 * (note.score - scene.usual_score)))
    at = store(out, at, (6.0 * abs(note.score - track.score / scene.top_score), 4.0 * (note.score - history.score)))
    at = store(out, at, (4.0 * (history.score - scene.usual_score),))
    at = store(out, at, (4.0 * (track.score / scene.top_score - history.score),))
    # The track's life.
    at = store(out, at, (2.0 * unseen, 0.5 * track.misses, 0.3 * (track.hits - 1), 0.02 * track.hits, history.belief))
    at = store(out, at, (history.overlap, history.hidden, 0.3 * history.logit, history.edge, note.edge))
    at = store(out, at, (history.leaving,))
    # The scene.
    at = store(out, at, (10.0 * seconds, 4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate, width * down))
    store(out, at, (scene.persistence,))


@routine
def describe_box(
    out: Float32s, track: Record, history: Record, note: Record, box: Box, scene: Record, seconds: float
) -> None:
    """The features of a track that has just been corrected by, or started from, this detection."""
    smooth, (_, _, width, height) = box_of(track), xyxy_to_cxcywh(box)
    across, down = 1.0 / width, 1.0 / height
    # Scores.
    at = store(out, 0, (note.score, 4.0 * (note.score - scene.usual_score), 0.02 / (1.01 - note.score)))
    at = store(out, at, (4.0 * (note.score - history.score), history.score, history.best_score, scene.usual_score))
    at = store(out, at, (scene.low_score,))
    # The track's life.
    at = store(out, at, (0.7 * track.hits, 0.05 * track.hits, 0.5 * track.misses, history.belief))
    at = store(out, at, (4.0 * (track.age - track.hits) / (track.age + 1), 0.3 * note.logit))
    # Agreement with the past.
    at = store(out, at, (note.fit, history.overlap, 8.0 * (1.0 - iou(smooth, box))))
    at = store(out, at, (4.0 * (width - history.width) * across, 8.0 * (height - history.height) * down))
    at = store(out, at, (20.0 * (abs(history.top) - abs(history.bottom)) * down, abs(track.vw) * across))
    # Motion.
    at = store(out, at, (0.5 * abs(history.calm_x) * across, 2.0 * abs(history.calm_y) * down))
    at = store(out, at, (0.7 * abs(history.fast_x - history.calm_x) * across,))
    at = store(out, at, (2.0 * abs(history.fast_y - history.calm_y) * down, 4.0 * abs(history.lag_x) * across))
    at = store(out, at, (history.persistence, 2.0 * track.vh * down))
    # Neighbours.
    at = store(out, at, (note.covered, note.overlap, note.outscored, note.hidden, note.nearest, note.edge))
    # The scene.
    at = store(out, at, (width * down, scene.height * down, scene.persistence, 10.0 * seconds))
    store(out, at, (4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate))
