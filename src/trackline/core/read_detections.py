"""From a user's rows to the frame's usable detections."""

from trackline.core.compiler.jit import routine
from trackline.core.geometry import cxcywh_to_xyxy
from trackline.core.scene import CENTRE, TOP_LEFT
from trackline.types import Floats, Ints, Record, Records

MAX_COORDINATE = 1e15
MIN_EXTENT = 1e-15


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
