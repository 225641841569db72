"""ByteTrack's three passes (Zhang et al. 2022), and BoT-SORT's, which add appearance (Aharon et al. 2022)."""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.embeddings import clear, dot, ema_update, inverse_norms
from trackline.core.geometry import box_at, iou
from trackline.core.scene import DELETED, TENTATIVE, Scene, box_of, set_offer
from trackline.types import Box, Float32s, Floats, Record, Records, layout, record

BYTE_SETTINGS = layout(f8="high_score match_cost weak_cost tentative_cost", flags="fuse_score")
STRONG, WEAK, NEWCOMER = range(3)
"""The stages: confirmed tracks with high detections, those seen last frame with low ones, tentative with high."""

_GATES = layout(f8="look_cost look_iou")
_DUPLICATE_IOU = 0.85
_EMA_SHARE = 0.1  # of the newest embedding


class ByteTrackMatcher(NamedTuple):
    """A `Matcher` with cost 1 - IoU, in which low-scoring detections get a second chance."""

    settings: Records

    def reach(self, track: Record) -> Box:
        return box_of(track)

    def offer(self, scene: Scene) -> int:
        return _offer_by_overlap(scene, self.settings[0])

    def review(self, scene: Scene) -> None:
        _drop_duplicates(scene)


class BotSortMatcher(NamedTuple):
    """ByteTrack's passes with ReID: a pair that is near and similar costs min(1 - IoU, (1 - cosine) / 2)."""

    settings: Records
    gates: Records
    per_track_embedding: Float32s
    per_detection_scale: Floats

    def reach(self, track: Record) -> Box:
        return box_of(track)

    def offer(self, scene: Scene) -> int:
        count, gates = _offer_by_overlap(scene, self.settings[0]), self.gates[0]
        inverse_norms(scene, self.per_detection_scale)
        for k in range(count):
            offer = scene.offers[k]
            track, scale = scene.tracks[offer.row], self.per_detection_scale[offer.column]
            near = iou(box_of(track), box_at(scene.boxes, offer.column)) >= gates.look_iou
            if near and scale > 0.0 and offer.stage != WEAK:
                embedding = scene.embeddings[scene.detections[offer.column].row]
                cosine = scale * dot(self.per_track_embedding[track.slot], embedding)
                if cosine != 0.0 and (1.0 - cosine) / 2.0 <= gates.look_cost:
                    offer.cost = min(offer.cost, (1.0 - cosine) / 2.0)
        return count

    def review(self, scene: Scene) -> None:
        for column in range(scene.state[0].detections):
            detection, scale = scene.detections[column], self.per_detection_scale[column]
            if detection.track >= 0:
                track = scene.tracks[detection.track]
                if track.age == 0:
                    clear(self.per_track_embedding[track.slot])
                if scale > 0.0 and detection.score >= self.settings[0].high_score:
                    ema_update(self.per_track_embedding[track.slot], scene.embeddings[detection.row], scale, _EMA_SHARE)
        _drop_duplicates(scene)


def botsort_matcher(passes: Records, look_cost: float, look_iou: float, width: int) -> BotSortMatcher:
    """The matcher for embeddings of `width` values."""
    gates = record(_GATES, look_cost=look_cost, look_iou=look_iou)
    return BotSortMatcher(passes, gates, np.zeros((0, width), np.float32), np.zeros(0))


@routine
def _offer_by_overlap(scene: Scene, settings: Record) -> int:
    """Offer each pair in the one pass that it belongs to, if any."""
    count = 0
    for k in range(scene.state[0].pairs):
        pair = scene.pairs[k]
        track, score = scene.tracks[pair.row], scene.detections[pair.column].score
        high, tentative = score >= settings.high_score, track.status == TENTATIVE
        weight = min(score, 1.0) if high & settings.fuse_score else 1.0
        cost = 1.0 - weight * iou(box_of(track), box_at(scene.boxes, pair.column))
        stage = NEWCOMER if tentative else STRONG if high else WEAK
        limit = settings.tentative_cost if tentative else settings.match_cost if high else settings.weak_cost
        set_offer(scene.offers[count], pair, stage, cost, limit)
        count += high | ((track.misses == 0) & (not tentative))
    return count


@routine
def _drop_duplicates(scene: Scene) -> None:
    """Where a lost track and a matched one have nearly the same box, delete the younger."""
    for k in range(scene.state[0].pairs):
        lost, rival = scene.tracks[scene.pairs[k].row], scene.detections[scene.pairs[k].column].track
        if lost.match < 0 and lost.id and rival >= 0:
            active = scene.tracks[rival]
            if iou(box_of(lost), box_of(active)) > _DUPLICATE_IOU:
                (lost if active.age > lost.age - lost.misses - 1 else active).status = DELETED
