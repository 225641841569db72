"""ByteTrack's three passes, which BoT-SORT shares (Zhang et al. 2022; Aharon et al. 2022)."""

from typing import NamedTuple

from trackline.core.compiler.jit import routine
from trackline.core.geometry import box_at, iou
from trackline.core.scene import DELETED, TENTATIVE, Scene, box_of, set_offer
from trackline.types import Box, Record, Records, layout

BYTE_SETTINGS = layout(f8="high_score match_cost weak_cost tentative_cost", flags="fuse_score")
STRONG, WEAK, NEWCOMER = range(3)
"""The stages: confirmed tracks with high detections, those seen last frame with low ones, tentative with high."""

_DUPLICATE_IOU = 0.85


class Byte(NamedTuple):
    """A `Matcher` by overlap, in which low-scoring detections get a second chance."""

    settings: Records

    def reach(self, track: Record) -> Box:
        return box_of(track)

    def offer(self, scene: Scene) -> int:
        return offer_by_overlap(scene, self.settings[0])

    def review(self, scene: Scene) -> None:
        drop_duplicates(scene)


@routine
def offer_by_overlap(scene: Scene, settings: Record) -> int:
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
def drop_duplicates(scene: Scene) -> None:
    """Where a lost track lies on a matched one, delete the one with the shorter life."""
    for k in range(scene.state[0].pairs):
        lost, rival = scene.tracks[scene.pairs[k].row], scene.detections[scene.pairs[k].column].track
        if lost.match < 0 and lost.id and rival >= 0:
            active = scene.tracks[rival]
            if iou(box_of(lost), box_of(active)) > _DUPLICATE_IOU:
                (lost if active.age > lost.age - lost.misses - 1 else active).status = DELETED
