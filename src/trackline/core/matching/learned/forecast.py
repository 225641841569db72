"""What the box network's outputs mean: a better box now, and where the object will be if it is lost.

The network gives weights, not places. It weighs the corrections and velocities that `list_options` offers.
"""

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import routine
from trackline.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.scene import box_of, last_box
from trackline.types import Box, Float32s, Record

WORTH, FILTERED, SIZED, PACE_X, PACE_Y, DRAG, DOUBT = 0, 1, 4, 7, 10, 13, 14
"""Where each output begins. FILTERED and SIZED have one for the sides, the top and the bottom."""
BOX_OUTPUTS = 16
OPTIONS = 14


@routine
def list_options(options: Float32s, track: Record, history: Record, box: Box) -> None:
    """Two corrections to the four edges (the filter's, and towards the running size), and three velocities."""
    filtered, narrower = box_of(track), 0.5 * (box[2] - box[0] - history.width)
    store(options, 0, (filtered[0] - box[0], filtered[1] - box[1], filtered[2] - box[2], filtered[3] - box[3]))
    store(options, 4, (narrower, history.top, -narrower, history.bottom, track.vx, history.slow_x, history.calm_x))
    store(options, 11, (track.vy, history.slow_y, history.calm_y))


@routine
def apply_outputs(outputs: Float32s, options: Float32s, history: Record, box: Box) -> Box:
    """Store the forecast, and return the better box."""
    x1 = box[0] + outputs[FILTERED] * options[0] + outputs[SIZED] * options[4]
    y1 = box[1] + outputs[FILTERED + 1] * options[1] + outputs[SIZED + 1] * options[5]
    x2 = box[2] + outputs[FILTERED] * options[2] + outputs[SIZED] * options[6]
    y2 = box[3] + outputs[FILTERED + 2] * options[3] + outputs[SIZED + 2] * options[7]
    better = (x1, y1, x2, y2) if (x2 > x1) & (y2 > y1) else box
    x, y, history.coast_width, history.coast_height = xyxy_to_cxcywh(better)
    history.coast_x, history.coast_y = x - xyxy_to_cxcywh(box)[0], y - xyxy_to_cxcywh(box)[1]
    history.coast_vx = history.coast_vy = 0.0
    for k in range(3):
        history.coast_vx += outputs[PACE_X + k] * options[8 + k]
        history.coast_vy += outputs[PACE_Y + k] * options[11 + k]
    history.drag, history.doubt_x, history.doubt_y = abs(outputs[DRAG]), outputs[DOUBT], outputs[DOUBT + 1]
    return better


@routine
def forecast(track: Record, history: Record) -> Box:
    """Work out this frame's `guess`."""
    (x, y, _, _), travel = xyxy_to_cxcywh(last_box(track)), track.unseen / (1.0 + history.drag * track.unseen)
    x, y = x + history.coast_x + travel * history.coast_vx, y + history.coast_y + travel * history.coast_vy
    guess = cxcywh_to_xyxy(x, y, history.coast_width, history.coast_height)
    history.guess_x1, history.guess_y1, history.guess_x2, history.guess_y2 = guess
    return guess


@routine
def guess_of(history: Record) -> Box:
    """The box that `forecast` last gave."""
    return history.guess_x1, history.guess_y1, history.guess_x2, history.guess_y2
