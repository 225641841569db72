"""The networks' inputs. Lengths are shares of a box's size; the scorer squashes each value to between -1 and 1."""

import math

from trackline.core.arrays import Box, Record, Singles
from trackline.core.geometry import centred, iou
from trackline.core.jit import routine
from trackline.core.matching.learned.forecast import guess_of
from trackline.core.scene import box_of, last_box

PAIR_FEATURES, BOX_FEATURES = 64, 40
DISTANCE = 0
"""Where the plain distance is among a pair's features."""


@routine
def describe_pair(
    out: Singles, track: Record, history: Record, note: Record, box: Box, apart: float, scene: Record, seconds: float
) -> None:
    """The features of a track and a detection that lie `apart` by the plain distance."""
    guess, last, coast = box_of(track), last_box(track), guess_of(history)
    (x, y, width, height), (gx, gy, gw, gh), (lx, ly, lw, lh) = centred(box), centred(guess), centred(last)
    across, down = 2.0 / (width + lw), 2.0 / (height + lh)
    dx, dy, unseen = x - gx, y - gy, track.unseen
    left, right = abs(box[0] - guess[0]) * across, abs(box[2] - guess[2]) * across
    ahead, brief = math.copysign(across, history.slow_x), min(unseen, 0.25)

    # Rivals.
    row = history.runner_up if apart <= history.nearest else history.nearest
    column = note.runner_up if apart <= note.nearest else note.nearest
    out[0], out[1], out[2] = apart, 2.0 * (row - apart), 2.0 * (column - apart)
    out[3], out[4] = 0.3 * (note.candidates - 1), 0.3 * (history.candidates - 1)
    # Against the motion model's prediction, and its usual errors.
    out[5], out[6], out[7] = iou(guess, box), 3.0 * abs(dx) * across, 6.0 * abs(dy) * down
    out[8], out[9] = 3.0 * (width - gw) * across, 6.0 * (height - gh) * down
    out[10], out[11] = 8.0 * abs(box[1] - guess[1]) * down, 8.0 * abs(box[3] - guess[3]) * down
    out[12], out[13], out[14] = 4.0 * min(left, right), 2.0 * max(left, right), 3.0 * dx * ahead
    out[15], out[16] = 0.2 * dx * dx / track.var_x, 0.2 * dy * dy / track.var_y
    out[17], out[18] = 100.0 * track.var_x * across * across, 400.0 * track.var_y * down * down
    # Against the forecast.
    cx, cy, cw, ch = centred(coast)
    out[19], out[20], out[21] = iou(coast, box), 2.0 * abs(x - cx) * across, 6.0 * abs(y - cy) * down
    out[22], out[23] = 3.0 * abs(width - cw) * across, 6.0 * abs(height - ch) * down
    out[24], out[25] = 0.5 * history.doubt_x, 0.5 * (history.doubt_y + 2.0)
    # Against the last box, and other guesses at the velocity.
    out[26], out[27], out[28] = iou(last, box), 3.0 * (x - lx) * ahead, 6.0 * abs(y - ly) * down
    out[29], out[30] = 3.0 * abs(width - lw) * across, 6.0 * abs(height - lh) * down
    out[31] = 3.0 * abs(x - lx - history.fast_x * brief) * across
    out[32] = 6.0 * abs(y - ly - history.fast_y * brief) * down
    out[33] = 3.0 * abs(x - lx - history.lag_x - history.calm_x * unseen) * across
    out[34] = 6.0 * abs(y - ly - history.lag_y - history.calm_y * unseen) * down
    out[35] = 3.0 * abs(history.slow_x) * unseen * across
    # Against its long-run size and place.
    out[36], out[37] = 3.0 * (width - history.width) * across, 6.0 * (height - history.height) * down
    out[38] = 8.0 * abs(box[1] - last[1] - history.top) * down
    out[39] = 8.0 * abs(box[3] - last[3] - history.bottom) * down
    out[40], out[41] = 3.0 * (history.shrink - 1.0), 6.0 * (box[3] - last[3]) * down
    # Scores.
    out[42], out[43] = note.score, 4.0 * (note.score - scene.usual_score)
    out[44], out[45] = 6.0 * abs(note.score - track.score / scene.top_score), 4.0 * (note.score - history.score)
    out[46], out[47] = 4.0 * (history.score - scene.usual_score), 4.0 * (track.score / scene.top_score - history.score)
    # The track's life.
    out[48], out[49], out[50], out[51] = 2.0 * unseen, 0.5 * track.misses, 0.3 * (track.hits - 1), 0.02 * track.hits
    out[52], out[53], out[54], out[55] = history.belief, history.overlap, history.hidden, 0.3 * history.logit
    out[56], out[57], out[58] = history.edge, note.edge, history.leaving
    # The scene.
    out[59], out[60], out[61] = 10.0 * seconds, 4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate
    out[62], out[63] = width * down, scene.persistence


@routine
def describe_box(
    out: Singles, track: Record, history: Record, note: Record, box: Box, scene: Record, seconds: float
) -> None:
    """The features of a track that has just been corrected by, or started from, this detection."""
    smooth, (_, _, width, height) = box_of(track), centred(box)
    across, down = 1.0 / width, 1.0 / height
    # Scores.
    out[0], out[1], out[2] = note.score, 4.0 * (note.score - scene.usual_score), 0.02 / (1.01 - note.score)
    out[3], out[4], out[5] = 4.0 * (note.score - history.score), history.score, history.best_score
    out[6], out[7] = scene.usual_score, scene.low_score
    # The track's life.
    out[8], out[9], out[10], out[11] = 0.7 * track.hits, 0.05 * track.hits, 0.5 * track.misses, history.belief
    out[12], out[13] = 4.0 * (track.age - track.hits) / (track.age + 1), 0.3 * note.logit
    # Agreement with the past.
    out[14], out[15], out[16] = note.fit, history.overlap, 8.0 * (1.0 - iou(smooth, box))
    out[17], out[18] = 4.0 * (width - history.width) * across, 8.0 * (height - history.height) * down
    out[19], out[20] = 20.0 * (abs(history.top) - abs(history.bottom)) * down, 0.5 * track.noise
    # Motion.
    out[21], out[22] = 0.5 * abs(history.calm_x) * across, 2.0 * abs(history.calm_y) * down
    out[23], out[24] = 0.7 * abs(history.fast_x - history.calm_x) * across, 2.0 * abs(history.fast_y - history.calm_y) * down
    out[25], out[26], out[27] = 4.0 * abs(history.lag_x) * across, history.persistence, 2.0 * track.vh * down
    # Neighbours.
    out[28], out[29], out[30], out[31] = note.covered, note.overlap, note.outscored, note.hidden
    out[32], out[33] = note.nearest, note.edge
    # The scene.
    out[34], out[35], out[36] = width * down, scene.height * down, scene.persistence
    out[37], out[38], out[39] = 10.0 * seconds, 4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate
