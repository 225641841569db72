"""BoT-SORT's use of appearance (Aharon et al. 2022): a near and similar pair costs its look distance at most."""

from typing import NamedTuple

import numpy as np

from trackline.core.embeddings import absorb, dot, forget, measure_looks
from trackline.core.geometry import box_at, iou
from trackline.core.matching.bytetrack import WEAK, drop_duplicates, offer_by_overlap
from trackline.core.scene import Scene, box_of
from trackline.types import Box, Float32s, Floats, Record, Records, layout, record

_GATES = layout(f8="look_cost look_iou")
_NEW_SHARE = 0.1


class ByteLooks(NamedTuple):
    """A `Matcher` with ByteTrack's passes, and a running mean of each track's embeddings."""

    settings: Records
    gates: Records
    per_track_look: Float32s
    per_detection_scale: Floats

    def reach(self, track: Record) -> Box:
        return box_of(track)

    def offer(self, scene: Scene) -> int:
        count, gates = offer_by_overlap(scene, self.settings[0]), self.gates[0]
        measure_looks(scene, self.per_detection_scale)
        for k in range(count):
            offer = scene.offers[k]
            track, scale = scene.tracks[offer.row], self.per_detection_scale[offer.column]
            near = iou(box_of(track), box_at(scene.boxes, offer.column)) >= gates.look_iou
            if near and scale > 0.0 and offer.stage != WEAK:
                look = scene.looks[scene.detections[offer.column].row]
                cosine = scale * dot(self.per_track_look[track.slot], look)
                if cosine != 0.0 and (1.0 - cosine) / 2.0 <= gates.look_cost:
                    offer.cost = min(offer.cost, (1.0 - cosine) / 2.0)
        return count

    def review(self, scene: Scene) -> None:
        for column in range(scene.state[0].detections):
            detection, scale = scene.detections[column], self.per_detection_scale[column]
            if detection.track >= 0:
                track = scene.tracks[detection.track]
                if track.age == 0:
                    forget(self.per_track_look[track.slot])
                if scale > 0.0 and detection.score >= self.settings[0].high_score:
                    absorb(self.per_track_look[track.slot], scene.looks[detection.row], scale, _NEW_SHARE)
        drop_duplicates(scene)


def byte_looks_matcher(passes: Records, look_cost: float, look_iou: float, width: int) -> ByteLooks:
    """The matcher for embeddings of `width` values."""
    gates = record(_GATES, look_cost=look_cost, look_iou=look_iou)
    return ByteLooks(passes, gates, np.zeros((0, width), np.float32), np.zeros(0))
