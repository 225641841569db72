"""The networks' inputs. Lengths are shares of a box's size, and each value is squashed to between -1 and 1."""

import math

from trackline.core.arrays import Box, Record, Singles
from trackline.core.geometry import centred, iou
from trackline.core.jit import routine
from trackline.core.scene import box_of, last_box

PAIR_FEATURES, BOX_FEATURES = 56, 32


@routine
def distance(a: Box, b: Box) -> float:
    """A quick, hand-made distance between boxes. It ranks rivals, and rules out hopeless pairs."""
    across = (abs(a[0] - b[0]) + abs(a[2] - b[2])) / (a[2] - a[0] + b[2] - b[0])
    return across + 2.0 * (abs(a[1] - b[1]) + abs(a[3] - b[3])) / (a[3] - a[1] + b[3] - b[1])


@routine
def describe_pair(
    out: Singles, track: Record, history: Record, note: Record, box: Box, rival: Record, scene: Record, seconds: float
) -> None:
    """The features of a track and a detection. `rival` is the track nearest to the detection, perhaps this one."""
    guess, last = box_of(track), last_box(track)
    (x, y, width, height), (gx, gy, gw, gh), (lx, ly, lw, lh) = centred(box), centred(guess), centred(last)
    across, down = 2.0 / (width + gw), 2.0 / (height + gh)
    dx, dy, unseen = x - gx, y - gy, track.unseen
    left, right = abs(box[0] - guess[0]) * across, abs(box[2] - guess[2]) * across
    ahead, coast = math.copysign(across, history.slow_x), min(unseen, 0.25)
    apart = distance(guess, box)

    # Against the prediction.
    out[0], out[1], out[2] = iou(guess, box), 3.0 * abs(dx) * across, 6.0 * abs(dy) * down
    out[3], out[4] = 3.0 * (width - gw) * across, 6.0 * (height - gh) * down
    out[5], out[6] = 8.0 * abs(box[1] - guess[1]) * down, 8.0 * abs(box[3] - guess[3]) * down
    out[7], out[8], out[9] = 4.0 * min(left, right), 2.0 * max(left, right), 3.0 * dx * ahead
    # Against the track's usual errors.
    out[10], out[11] = 0.2 * dx * dx / track.var_x, 0.2 * dy * dy / track.var_y
    out[12], out[13] = 100.0 * track.var_x * across * across, 400.0 * track.var_y * down * down
    # Against the last box, and other guesses at the velocity.
    out[14], out[15], out[16] = iou(last, box), 3.0 * (x - lx) * ahead, 6.0 * abs(y - ly) * down
    out[17], out[18] = 3.0 * (width - lw) * across, 6.0 * (height - lh) * down
    out[19] = 3.0 * abs(x - lx - history.fast_x * coast) * across
    out[20] = 6.0 * abs(y - ly - history.fast_y * coast) * down
    out[21] = 3.0 * abs(x - lx - history.slow_x * unseen) * across
    out[22] = 6.0 * abs(y - ly - history.slow_y * unseen) * down
    out[23] = 3.0 * abs(history.slow_x) * unseen * across
    # Against its long-run size and place.
    out[24], out[25] = 3.0 * (width - history.width) * across, 6.0 * (height - history.height) * down
    out[26] = 8.0 * abs(box[1] - last[1] - history.top) * down
    out[27] = 8.0 * abs(box[3] - last[3] - history.bottom) * down
    out[28] = 3.0 * (history.shrink - 1.0)
    # Scores.
    out[29], out[30] = note.score, 4.0 * (note.score - scene.usual_score)
    out[31], out[32] = 4.0 * (note.score - track.score / scene.top_score), 4.0 * (note.score - history.score)
    out[33] = 4.0 * (history.score - scene.usual_score)
    # The track's life.
    out[34], out[35], out[36], out[37] = 2.0 * unseen, 0.5 * track.misses, 0.3 * (track.hits - 1), 0.02 * track.hits
    out[38], out[39], out[40], out[41] = history.belief, history.overlap, history.covered, 0.3 * history.logit
    out[42], out[43] = history.edge, note.edge
    # Rivals.
    row = history.runner_up if apart <= history.nearest else history.nearest
    column = note.runner_up if apart <= note.nearest else note.nearest
    out[44], out[45], out[46] = apart, 2.0 * (row - apart), 2.0 * (column - apart)
    out[47], out[48], out[49] = 0.5 * rival.misses, 0.1 * rival.hits, 0.3 * (note.candidates - 1)
    out[50] = 0.3 * (history.candidates - 1)
    # The scene.
    out[51], out[52], out[53] = 10.0 * seconds, 4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate
    out[54], out[55] = width * down, 0.25 * (track.id > 0)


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
    out[19] = 20.0 * (abs(smooth[1] - box[1]) - abs(smooth[3] - box[3])) * down
    out[20] = 0.5 * (abs(history.slow_x) + abs(history.slow_y)) * across
    # Neighbours.
    out[21], out[22], out[23], out[24] = note.covered, note.overlap, note.outscored, note.hidden
    out[25], out[26] = note.nearest, note.edge
    # The scene.
    out[27], out[28] = width * down, scene.height * down
    out[29], out[30], out[31] = 10.0 * seconds, 4.0 * (1.0 - scene.overlap), 8.0 * scene.miss_rate
