"""SORT's matching by overlap (Bewley et al. 2016), and OC-SORT's momentum and recovery (Cao et al. 2023)."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, enclosing_box, iou, xyxy_to_cxcywh
from trackline.core.scene import Scene, box_of, last_box, set_offer
from trackline.types import Box, Floats, Ints, Record, Records, layout, record

_SETTINGS = layout(f8="min_iou momentum", flags="recover")
_HEADING = layout(f8="x y")
_SPAN = 3  # frames over which a heading is taken
_FIRST, _RECOVERY = range(2)


class SortMatcher(NamedTuple):
    """A `Matcher` that maximises the total IoU, and then rejects the pairs under `min_iou`."""

    settings: Records
    per_detection: Ints
    """(detections, 2) how many tracks each overlaps well, and at all."""
    per_track_heading: Records
    per_track_past: Floats
    """(tracks, 4, 3) age, x and y of the last observations, each at its age modulo 4."""

    def reach(self, track: Record) -> Box:
        return enclosing_box(box_of(track), last_box(track)) if self.settings[0].recover else box_of(track)

    def offer(self, scene: Scene) -> int:
        settings, pairs, offers = self.settings[0], scene.state[0].pairs, scene.offers
        for column in range(scene.state[0].detections):
            self.per_detection[column, 0] = self.per_detection[column, 1] = 0
        contested, last_row = False, -1
        for k in range(pairs):
            pair = scene.pairs[k]
            overlap = iou(box_of(scene.tracks[pair.row]), box_at(scene.boxes, pair.column))
            set_offer(offers[k], pair, _FIRST, 1.0 - overlap, 1.0)
            good = offers[k].valid = overlap >= settings.min_iou
            self.per_detection[pair.column, 0] += good
            self.per_detection[pair.column, 1] += 1
            contested |= good & ((pair.row == last_row) | (self.per_detection[pair.column, 0] > 1))
            last_row = pair.row if good else last_row

        count = pairs
        for k in range(pairs):
            pair, offer = scene.pairs[k], offers[k]
            rivals = (k > 0 and offers[k - 1].row == pair.row) or (k + 1 < pairs and offers[k + 1].row == pair.row)
            if offer.valid and not (contested and (rivals or self.per_detection[pair.column, 1] > 1)):
                continue  # certain to match
            track, box = scene.tracks[pair.row], box_at(scene.boxes, pair.column)
            if not contested:  # the good pairs are one-to-one: the papers' code takes them as they are
                offer.limit = 0.0
            elif settings.momentum and offer.cost < 1.0:
                x, y = _direction(self.per_track_past[track.slot], track, box)
                heading, score = self.per_track_heading[track.slot], min(scene.detections[pair.column].score, 1.0)
                agreement = min(max(x * heading.x + y * heading.y, -1.0), 1.0)
                offer.cost -= settings.momentum * score * math.asin(agreement) / math.pi
            if settings.recover and track.hits > 1:
                overlap = iou(last_box(track), box)
                set_offer(offers[count], pair, _RECOVERY, 1.0 - overlap, 1.0)
                offers[count].valid = overlap >= settings.min_iou
                count += overlap > 0.0
        return int(count)

    def review(self, scene: Scene) -> None:
        for index in range(scene.state[0].tracks if self.settings[0].momentum else 0):
            track = scene.tracks[index]
            if track.match < 0:
                continue
            past, heading = self.per_track_past[track.slot], self.per_track_heading[track.slot]
            for entry in range(_SPAN + 1 if track.age == 0 else 0):
                past[entry, 0] = math.nan
            box, now = box_at(scene.boxes, track.match), past[track.age & _SPAN]
            heading.x, heading.y = _direction(past, track, box)
            now[0], now[1], now[2] = float(track.age), xyxy_to_cxcywh(box)[0], xyxy_to_cxcywh(box)[1]


def sort_matcher(min_iou: float, momentum: float = 0.0, *, recover: bool = False) -> SortMatcher:
    """SORT's matcher; with `momentum` and `recover`, OC-SORT's."""
    settings = record(_SETTINGS, min_iou=min_iou, momentum=momentum, recover=recover)
    return SortMatcher(settings, np.zeros((0, 2), np.int64), np.zeros(0, _HEADING), np.zeros((0, _SPAN + 1, 3)))


@routine
def _direction(past: Floats, track: Record, box: Box) -> tuple[float, float]:
    """The unit vector to a box from the track's oldest observation within the span, or else from its last."""
    x, y, _, _ = xyxy_to_cxcywh(last_box(track))
    for age in range(track.age - 1, track.age - _SPAN - 1, -1):
        if past[age & _SPAN, 0] == age:
            x, y = past[age & _SPAN, 1], past[age & _SPAN, 2]
    x, y = xyxy_to_cxcywh(box)[0] - x, xyxy_to_cxcywh(box)[1] - y
    scale = 1.0 / (math.sqrt(x * x + y * y) + 1e-30)
    return x * scale, y * scale
