"""From a user's rows to the frame's usable detections. Points get a size, so that all parts treat them as boxes."""

import math

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.core.geometry import cxcywh_to_xyxy
from trackline.core.scene import CENTRE, TOP_LEFT
from trackline.types import Floats, Ints, Record, Records, layout

MAX_COORDINATE = 1e15
MIN_EXTENT = 1e-15
GAUGE = layout(f8="size stride spacing", i8="strides spacings samples")
"""The side of the squares, and the running means that it comes from: `stride` is the distance moved per frame, and
`spacing` the distance between neighbours. The integers count their samples."""

SAMPLES = 16
_MEMORY = 100  # frames
_STRIDES_PER_SIZE, _SPACING_SHARE = 3.0, 0.15


@routine
def read_rows(
    rules: Record, state: Record, step: Record, rows: Floats, detections: Records, boxes: Floats, ids: Ints
) -> None:
    """Keep the step's rows that are boxes and score enough, count those that are no box, and set their ids to -1."""
    count, columns = 0, rows.shape[1]
    state.busy_frames += state.detections > 0
    for row in range(step.start, step.start + state.detections):
        ids[row] = -1
        x1, y1, x2, y2 = rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3]
        if step.point_size > 0.0:
            x1, y1, x2, y2 = cxcywh_to_xyxy(x1, y1, step.point_size, step.point_size)
        elif rules.box_format == TOP_LEFT:
            x2, y2 = x1 + x2, y1 + y2
        elif rules.box_format == CENTRE:
            x1, y1, x2, y2 = cxcywh_to_xyxy(x1, y1, x2, y2)
        score = rows[row, 4] if columns > 4 else 1.0
        label = rows[row, 5] if columns > 5 else -1.0
        sound = (x2 - x1 > MIN_EXTENT) & (y2 - y1 > MIN_EXTENT)
        sound &= abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(score) < MAX_COORDINATE
        state.bad_rows += not sound
        detection = detections[count]
        detection.row, detection.score, detection.track = row, score, -1
        detection.class_id = int(label) if abs(label) < MAX_COORDINATE else -1
        detection.may_start = score >= rules.start_score
        boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = x1, y1, x2, y2
        count += sound & (score >= rules.min_score)
    state.detections = count


@lean_kernel
def size_points(gauges: Records, kept: Floats, rows: Floats, steps: Records) -> None:
    """Set each step's `point_size` from how far the points move per frame and how far apart they are.

    `kept` is (SAMPLES, 3): a sample of the previous frame's points, and scratch. A new size restarts the motion
    models, so the size changes only when the estimate has halved or doubled.
    """
    gauge = gauges[0]
    for step in steps:
        points = rows[step.start : step.stop]
        stride = _usual_distance(kept, gauge.samples, points, False, 0.75) / max(step.frames, 1.0)
        if stride < math.inf:
            gauge.strides = min(gauge.strides + 1, _MEMORY)
            usual = _STRIDES_PER_SIZE * gauge.stride + gauge.size  # one jump, as when an object leaves, is not motion
            gauge.stride += ((min(stride, usual) if gauge.stride else stride) - gauge.stride) / gauge.strides
        gauge.samples = min(len(points), SAMPLES)
        for k in range(gauge.samples):
            row = k * len(points) // gauge.samples
            kept[k, 0], kept[k, 1] = points[row, 0], points[row, 1]
        spacing = _usual_distance(kept, gauge.samples, points, True, 0.5)
        if spacing < math.inf:
            gauge.spacings = min(gauge.spacings + 1, _MEMORY)
            gauge.spacing += (spacing - gauge.spacing) / gauge.spacings
        size = max(_STRIDES_PER_SIZE * gauge.stride, _SPACING_SHARE * gauge.spacing)
        if size > 0.0 and not 0.5 * size < gauge.size < 2.0 * size:
            gauge.size = size
        step.point_size = gauge.size if gauge.size > 0.0 else 1.0  # one point that has not moved: any size will do


@routine
def _usual_distance(kept: Floats, count: int, points: Floats, others: bool, quantile: float) -> float:
    """A quantile of the distances from each kept point to its nearest one in `points`, or its nearest other."""
    for k in range(count):
        least = math.inf
        for row in range(len(points)):
            dx, dy = points[row, 0] - kept[k, 0], points[row, 1] - kept[k, 1]
            square = dx * dx + dy * dy
            least = square if (square < least) & ((square > 0.0) | (not others)) else least
        place = k
        while place and kept[place - 1, 2] > least:
            kept[place, 2] = kept[place - 1, 2]
            place -= 1
        kept[place, 2] = least
    return math.sqrt(kept[int(quantile * (count - 1) + 0.25), 2]) if count else math.inf
