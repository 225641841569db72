"""The records that the loop and its parts share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackline.core.compiler.jit import routine
from trackline.types import Box, Float32s, Floats, Ints, Record, Records, layout

TENTATIVE, CONFIRMED, LOST, DELETED = range(4)
CORNERS, TOP_LEFT, CENTRE = range(3)

TRACK = layout(
    f8="x1 y1 x2 y2 last_x1 last_y1 last_x2 last_y2 vx vy vw vh var_x var_y var_w var_h score belief unseen",
    i8="id serial class_id class_lead hits streak misses age",
    i4="slot status match",
)
"""One track.

x1..y2: the motion model's box, predicted and then corrected. last_x1..last_y2: the last matched detection.
vx..vh: velocity of centre and size, per second. var_x..var_h: variance of the next measurement about the prediction,
in the motion model's own four coordinates. score: of the last detection. belief: probability of being real.
unseen: seconds since the last detection, this frame included. id: 0 until first reported. serial: counts all tracks.
hits: detections so far. streak: matches in a row, not counting birth. misses: frames missed before this one.
age: frames since birth. slot: the track's row in its parts' `per_track` arrays, fixed for life.
match: this frame's detection, or -1.
"""

DETECTION = layout(f8="score", i8="class_id row", i4="track", flags="may_start")
"""One usable detection of this frame. row: its place in the input. track: the index of its track, or -1."""

OFFER = layout(f8="cost limit", i4="row column stage", flags="valid")
"""One entry of the sparse cost matrix: a matcher's proposal to join track `row` and detection `column`.

Stages are solved in rising order, each among what the earlier ones left, for the largest sum of limit - cost.
An offer that is not `valid` takes part in the solve, but is rejected if chosen.
"""

RULES = layout(
    f8="fps min_score start_score report_belief max_speed",
    i8="retention_frames confirm_frames warmup_frames tentative_frames box_format",
    flags="reconfirm separate_classes follow_shift pause",
)
"""The settings of the life cycle: see `trackline.trackers.settings.Settings`."""

STATE = layout(
    f8="point_size seconds shift_variance_x shift_variance_y shift_mean_x shift_mean_y",
    i8="tracks detections pairs offers ids serials frames busy_frames step phase bad_rows",
)
"""Counters. seconds: since the previous frame. shift_variance, shift_mean: of the boxes' common shift.
busy_frames: frames that had rows. step, phase: where `run` resumes."""

STEP = layout(f8="frames point_size a b tx c d ty", i8="start stop", flags="camera")
"""One frame to run: its rows, the frame intervals since the last one and, if `camera`, the picture's affine motion.

Without `camera`, the loop leaves in `tx` and `ty` the shift that it took from the boxes.
"""

TRACE = layout(f8="x1 y1 x2 y2 belief", i8="serial")
"""For each input row: its track's corrected box, belief and serial number."""


MASK_SIDE = 16


class Payload(NamedTuple):
    """What detections carry beside their boxes, by a detection's `row`. A kind that they lack has no rows."""

    keypoints: Floats
    """(rows, K, 3) x, y and confidence; NaN for a missing point."""
    obb: Floats
    """(rows, 5) oriented boxes: cx, cy, w, h and the angle in radians."""
    masks: NDArray[np.uint8]
    """(rows, MASK_SIDE, MASK_SIDE) a grid over each mask's own box: how full each cell is, from 0 to 4."""


NO_PAYLOAD = Payload(np.zeros((0, 0, 3)), np.zeros((0, 5)), np.zeros((0, 0, 0), np.uint8))


class Scene(NamedTuple):
    """All that the loop works on. The arrays are longer than needed; `state` holds the counts in use."""

    rules: Records
    state: Records
    tracks: Records
    detections: Records
    boxes: Floats
    """(capacity, 4) the detections' boxes."""
    areas: Floats
    """(capacity, 4) each track's search area: a detection that touches it is a candidate."""
    pairs: Records
    """The candidate pairs: `row` is a track and `column` a detection. A track's pairs are adjacent."""
    offers: Records
    """Room for two per pair. Within a stage, a track's offers must be adjacent."""
    cells: Ints
    """Working space for `find_overlaps`."""
    embeddings: Float32s
    """(rows, width) embeddings by a detection's `row`; empty if there are none."""
    payload: Payload = NO_PAYLOAD


class Workspace(NamedTuple):
    """Scratch arrays for the assignment."""

    edges: Records
    nodes: Records
    gil_flag: Ints
    """See `trackline.core.compiler.gil_handoff`."""


@routine
def box_of(track: Record) -> Box:
    """The motion model's box: predicted before the match, and corrected after it."""
    return track.x1, track.y1, track.x2, track.y2


@routine
def set_box(track: Record, box: Box) -> None:
    """Set the motion model's box, x1, y1, x2, y2."""
    track.x1, track.y1, track.x2, track.y2 = box


@routine
def last_box(track: Record) -> Box:
    """The last detection that the track took."""
    return track.last_x1, track.last_y1, track.last_x2, track.last_y2


@routine
def set_last_box(track: Record, box: Box) -> None:
    """Set the box of the last detection that the track took."""
    track.last_x1, track.last_y1, track.last_x2, track.last_y2 = box


@routine
def set_offer(offer: Record, pair: Record, stage: int, cost: float, limit: float) -> None:
    """Propose a pair for this stage. It can match only if `cost` is under `limit`."""
    offer.row, offer.column, offer.stage = pair.row, pair.column, stage
    offer.cost, offer.limit, offer.valid = cost, limit, True
