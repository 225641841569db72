"""What the default tracker remembers of each track, and its forecast of where a lost track is."""

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import routine
from trackline.core.compiler.simd import Quad, absolute, at_most, lanes, quad, read, write
from trackline.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.scene import box_of, last_box
from trackline.types import Box, Float32s, Floats, Record, layout

HISTORY = layout(
    f8="vx_fast vy_fast vx_slow vy_slow vx_alpha_beta vy_alpha_beta lag_x lag_y speed_x speed_y persistence"
    " width height top bottom shrink score long_score best_score overlap hit_rate steady class_flicker"
    " hidden edge logit belief leaving birth_edge birth_hidden entrance flow_coherence flow_weight"
    " coast_x coast_y coast_width coast_height coast_vx coast_vy drag log_sigma_x log_sigma_y sigma_x sigma_y"
    " exposed gone returned vacancy complete_mark",
    i8="hits last_class ending ids_mark",
)
"""Per track. Places are relative to its last box, so they follow the camera with it.

vx, vy: running velocities per second, with a short memory, a long one, and from an alpha-beta filter. lag: where that
filter has the centre. speed: the running speed along each axis. persistence: how well the filter's velocity agrees
with the short one. width, height, top, bottom: the running size, and places of those edges. shrink: the last area over
the running one.

Running means: score and long_score; overlap, the IoU with the prediction; hit_rate; class_flicker, how often the class
changes. steady: seconds of detection, less three times the seconds without. hits: the detections behind these means.

hidden, edge, logit, belief: as they were at the last match. leaving: whether it was going out of the picture.
birth_edge, birth_hidden: the same at the first detection. entrance, flow: what the place memories said there.

coast, drag, sigma: the box network's forecast, should the track be lost: its box and velocity, how quickly that
fades, and its error. exposed: seconds lost with nothing covering its place. gone, returned: the earlier losses near
where it was lost. ending: 1 + the number of its entry in that place memory, or 0.

vacancy: how many of the scene's group were missing at its birth. complete_mark, ids_mark: the scene's
`complete_seconds` and number of ids, at its birth or latest loss.
"""

STEP, ACCELERATION, RECENT, LONG_RUN, SPREAD, BIRTH, ERROR, ERROR_NOW = range(8)
TRAIL_ROWS = 8
"""A track's trail has a row of centre x, y, width and height for each of: the last step and its change, per frame;
running means of the box over a short and a long time, less the last box; the mean deviation from the long one; and the
first box less the last. The two ERROR rows are of the left, top, right and bottom edges: how far they lie from the
prediction, as shares of the size, on average and in the last match."""

WORTH, FILTERED, SIZED, PACE_X, PACE_Y, DRAG, LOG_SIGMA = 0, 1, 4, 7, 10, 13, 14
"""Where each output of the box network begins: the log-odds that reporting pays; the weights of the corrections and
velocities in `list_options` (for the sides, the top and the bottom); and the forecast's drag and error."""
BOX_OUTPUTS = 16
OPTIONS = 14

_FAST, _SLOW, _ALPHA_BETA, _RECENT, _LONG_RUN = 0.08, 0.4, 0.3, 0.2, 3.0
"""Time constants, in seconds."""


@routine
def begin_history(history: Record, trail: Floats, context: Record, box: Box, stats: Record, velocity: Box) -> None:
    """Start from a detection. `velocity` holds the flow at its place: x, y, coherence and weight."""
    history.vx_fast = history.vx_slow = history.vx_alpha_beta = velocity[0]
    history.vy_fast = history.vy_slow = history.vy_alpha_beta = velocity[1]
    history.flow_coherence, history.flow_weight = velocity[2], velocity[3]
    history.lag_x = history.lag_y = history.top = history.bottom = history.steady = history.class_flicker = 0.0
    history.width, history.height, history.shrink = box[2] - box[0], box[3] - box[1], 1.0
    history.score = history.long_score = history.best_score = context.score
    history.overlap = history.logit = history.belief = history.leaving = 0.0
    history.exposed = history.gone = history.returned = 0.0
    history.sigma_x = history.sigma_y = 1.0
    history.hidden = history.birth_hidden = context.hidden
    history.edge = history.birth_edge = context.edge
    history.speed_x = history.speed_y = 0.0
    history.vacancy, history.complete_mark = stats.group - stats.headcount, stats.complete_seconds
    history.persistence, history.hit_rate, history.hits, history.ending = stats.persistence, 1.0, 1, 0
    for row in range(TRAIL_ROWS):
        write(trail, row, quad((0.0, 0.0, 0.0, 0.0)))


@routine
def update_history(history: Record, trail: Floats, track: Record, context: Record, box: Box, stats: Record) -> None:
    """Add a matched detection. The filter's prediction must already be compared with it, in `context` and the trail."""
    before, (x, y, width, height) = last_box(track), xyxy_to_cxcywh(box)
    seconds, hits = max(track.unseen, 1e-6), history.hits
    dx, dy = x - xyxy_to_cxcywh(before)[0], y - xyxy_to_cxcywh(before)[1]
    newest, first, per_second = 1.0 / (hits + 1), 1.0 / hits, 1.0 / seconds
    history.hits += 1

    fast, slow = max(seconds / (seconds + _FAST), first), max(seconds / (seconds + _SLOW), first)
    history.vx_fast += fast * (dx * per_second - history.vx_fast)
    history.vy_fast += fast * (dy * per_second - history.vy_fast)
    history.vx_slow += slow * (dx * per_second - history.vx_slow)
    history.vy_slow += slow * (dy * per_second - history.vy_slow)
    history.speed_x += max(0.15, first) * (abs(dx) * per_second - history.speed_x)
    history.speed_y += max(0.15, first) * (abs(dy) * per_second - history.speed_y)
    vx, vy = history.vx_alpha_beta, history.vy_alpha_beta
    energy = history.vx_fast**2 + history.vy_fast**2 + vx * vx + vy * vy + 0.01 * width * width
    agreement = 2.0 * (history.vx_fast * vx + history.vy_fast * vy) / energy
    history.persistence += max(min(0.5 * seconds, 0.2), 0.5 * newest) * (agreement - history.persistence)

    # An alpha-beta filter, whose first gains are those of a straight-line fit.
    steady, fitted = seconds / (seconds + _ALPHA_BETA), newest / (hits + 2)
    alpha, beta = max(steady, (4 * hits + 2) * fitted), max(0.35 * steady * steady, 6.0 * fitted) * per_second
    miss_x, miss_y = dx - history.lag_x - vx * seconds, dy - history.lag_y - vy * seconds
    history.lag_x, history.lag_y = (alpha - 1.0) * miss_x, (alpha - 1.0) * miss_y
    history.vx_alpha_beta, history.vy_alpha_beta = vx, vy = vx + beta * miss_x, vy + beta * miss_y

    rate, long_rate = max(min(0.6 * steady, 0.3), newest), max(min(seconds * (1.0 / _LONG_RUN), 0.1), newest)
    history.width += rate * (width - history.width)
    history.height += rate * (height - history.height)
    history.top = (1.0 - rate) * (history.top - (box[1] - before[1]))
    history.bottom = (1.0 - rate) * (history.bottom - (box[3] - before[3]))
    history.shrink = width * height / (history.width * history.height)
    history.score += max(0.15, newest) * (context.score - history.score)
    history.long_score += long_rate * (context.score - history.long_score)
    history.overlap += max(0.15, first) * (context.fit - history.overlap)
    history.best_score = max(history.best_score, context.score)
    history.hidden, history.edge, history.logit = context.hidden, context.edge, context.logit
    history.hit_rate += 0.1 * (1.0 - history.hit_rate)

    move = quad((x, y, width, height)) - quad(xyxy_to_cxcywh(before))
    step, long_run = move * (1.0 / (track.misses + 1) if track.misses else 1.0), read(trail, LONG_RUN) - move
    write(trail, ACCELERATION, step - read(trail, STEP))
    write(trail, STEP, step)
    write(trail, RECENT, (1.0 - min(seconds * (1.0 / _RECENT), 0.5)) * (read(trail, RECENT) - move))
    write(trail, LONG_RUN, (1.0 - long_rate) * long_run)
    write(trail, SPREAD, read(trail, SPREAD) + long_rate * (absolute(long_run) - read(trail, SPREAD)))
    write(trail, BIRTH, read(trail, BIRTH) - move)
    write(trail, ERROR, read(trail, ERROR) + max(0.12, first) * (read(trail, ERROR_NOW) - read(trail, ERROR)))

    margin = 0.05 * history.width
    outwards = max(vx * (box[2] > stats.x2 - margin), -vx * (box[0] < stats.x1 + margin))
    outwards = max(outwards, vy * (box[3] > stats.y2 - margin), -vy * (box[1] < stats.y1 + margin))
    history.leaving = (outwards > 0.5 * history.width) * history.persistence


@routine
def edge_errors(predicted: Box, box: Box) -> Quad:
    """How far each edge of a box lies from the prediction, as a share of the box's size, up to 1."""
    across, down = 1.0 / (box[2] - box[0]), 1.0 / (box[3] - box[1])
    return at_most(absolute(quad(box) - quad(predicted)) * quad((across, down, across, down)), 1.0)


@routine
def list_options(options: Float32s, track: Record, history: Record, box: Box) -> None:
    """What the box network weighs: two corrections to the edges (the filter's and the running size's), 3 velocities."""
    filtered, narrower = box_of(track), 0.5 * (box[2] - box[0] - history.width)
    store(options, 0, (filtered[0] - box[0], filtered[1] - box[1], filtered[2] - box[2], filtered[3] - box[3]))
    store(options, 4, (narrower, history.top, -narrower, history.bottom))
    store(options, 8, (track.vx, history.vx_slow, history.vx_alpha_beta))
    store(options, 11, (track.vy, history.vy_slow, history.vy_alpha_beta))


@routine
def apply_outputs(outputs: Float32s, options: Float32s, history: Record, box: Box) -> Box:
    """Store the box network's forecast, and return its corrected box."""
    x1 = box[0] + outputs[FILTERED] * options[0] + outputs[SIZED] * options[4]
    y1 = box[1] + outputs[FILTERED + 1] * options[1] + outputs[SIZED + 1] * options[5]
    x2 = box[2] + outputs[FILTERED] * options[2] + outputs[SIZED] * options[6]
    y2 = box[3] + outputs[FILTERED + 2] * options[3] + outputs[SIZED + 2] * options[7]
    better = (x1, y1, x2, y2) if (x2 > x1) & (y2 > y1) else box
    x, y, history.coast_width, history.coast_height = xyxy_to_cxcywh(better)
    history.coast_x, history.coast_y = x - xyxy_to_cxcywh(box)[0], y - xyxy_to_cxcywh(box)[1]
    history.coast_vx = (
        outputs[PACE_X] * options[8] + outputs[PACE_X + 1] * options[9] + outputs[PACE_X + 2] * options[10]
    )
    history.coast_vy = (
        outputs[PACE_Y] * options[11] + outputs[PACE_Y + 1] * options[12] + outputs[PACE_Y + 2] * options[13]
    )
    history.drag, history.log_sigma_x, history.log_sigma_y = (
        abs(outputs[DRAG]),
        outputs[LOG_SIGMA],
        outputs[LOG_SIGMA + 1],
    )
    return better


@routine
def forecast(track: Record, history: Record, seconds: float) -> Box:
    """Where the object is so many seconds after its last detection: it has moved by v·t / (1 + drag·t)."""
    (x, y, _, _), travel = xyxy_to_cxcywh(last_box(track)), seconds / (1.0 + history.drag * seconds)
    x, y = x + history.coast_x + travel * history.coast_vx, y + history.coast_y + travel * history.coast_vy
    return cxcywh_to_xyxy(x, y, history.coast_width, history.coast_height)


@routine
def is_rebound(track: Record, history: Record, box: Box) -> bool:
    """Whether a fast object, seen in the last frame, is at `box` if it rebounded from a level or upright wall.

    Along the wall it keeps its velocity. Across the wall it keeps at most its speed, in either direction.
    """
    step_x, step_y = history.speed_x * track.unseen, history.speed_y * track.unseen
    fast_x, fast_y = step_x > 0.4 * history.width, step_y > 0.4 * history.height
    if not (fast_x | fast_y) & (track.misses == 0) & (track.hits > 3):
        return False
    dx, dy, wider, taller = lanes(quad(xyxy_to_cxcywh(box)) - quad(xyxy_to_cxcywh(last_box(track))))
    slack = 0.1 * (history.width + step_x + step_y)
    sideways = fast_x & (abs(dx) < 1.2 * step_x + slack) & (abs(dy - history.vy_fast * track.unseen) < slack)
    upwards = fast_y & (abs(dy) < 1.2 * step_y + slack) & (abs(dx - history.vx_fast * track.unseen) < slack)
    return bool((sideways | upwards) & (abs(wider) + abs(taller) < 0.15 * (history.width + history.height)))


@routine
def turned_back(track: Record, history: Record, box: Box, seconds: float) -> bool:
    """Whether a track that was steadily leaving the picture must have stopped or turned, to be at `box` by then."""
    if (history.leaving < 0.5) | (track.misses < 2) | (seconds < 0.15):
        return False
    (x, y, _, _), (last_x, last_y, _, _) = xyxy_to_cxcywh(box), xyxy_to_cxcywh(last_box(track))
    vx, vy = history.vx_alpha_beta, history.vy_alpha_beta
    return bool((x - last_x) * vx + (y - last_y) * vy < 0.25 * (vx * vx + vy * vy) * seconds)
