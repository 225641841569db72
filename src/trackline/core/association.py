"""From candidate pairs to matches."""

from trackline.core.assignment import assign
from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, xyxy_to_cxcywh
from trackline.core.scene import last_box
from trackline.types import Box, Floats, Record, Records

_NO_STAGE = 2**31


@routine
def prune_pairs(
    rules: Record, state: Record, tracks: Records, detections: Records, boxes: Floats, pairs: Records
) -> None:
    """Drop the pairs that the user's rules forbid: another class, or too far to have travelled."""
    if not rules.separate_classes and rules.max_speed == 0.0:
        return
    kept = 0
    for k in range(state.pairs):
        row, column = pairs[k].row, pairs[k].column
        pairs[kept].row, pairs[kept].column = row, column
        kept += is_allowed(rules, tracks[row], box_at(boxes, column), detections[column].class_id)
    state.pairs = kept


@routine
def is_allowed(rules: Record, track: Record, box: Box, class_id: int) -> bool:
    """Whether `separate_classes` and `max_speed` let a track take this detection."""
    before, now = xyxy_to_cxcywh(last_box(track)), xyxy_to_cxcywh(box)
    dx, dy, furthest = now[0] - before[0], now[1] - before[1], rules.max_speed * track.unseen
    near = (rules.max_speed == 0.0) | (dx * dx + dy * dy <= furthest * furthest)
    return bool(near & ((not rules.separate_classes) | (track.class_id == class_id)))


@routine
def associate(
    offers: Records, count: int, tracks: Records, detections: Records, edges: Records, nodes: Records
) -> None:
    """Solve the offers stage by stage, and link each matched track and detection to the other."""
    stage = 0
    while stage < _NO_STAGE:
        size, following = 0, _NO_STAGE
        for k in range(count):
            offer, edge = offers[k], edges[size]
            free = (tracks[offer.row].match < 0) & (detections[offer.column].track < 0) & (offer.cost < offer.limit)
            edge.row, edge.column, edge.gain, edge.tag = offer.row, offer.column, offer.limit - offer.cost, k
            size += free & (offer.stage == stage)
            following = min(following, offer.stage if free & (offer.stage > stage) else _NO_STAGE)
        assign(edges, size, nodes)
        for k in range(size):
            edge = edges[k]
            if edge.chosen and offers[edge.tag].valid:
                tracks[edge.row].match, detections[edge.column].track = edge.column, edge.row
        stage = following
