"""DeepSORT's matching cascade and final pass by overlap (Wojke, Bewley and Paulus 2017)."""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import routine
from trackline.core.embeddings import blend, dot, inverse_norms
from trackline.core.geometry import box_at, cxcywh_to_xyxy, enclosing_box, iou, xyxy_to_cxcywh
from trackline.core.scene import TENTATIVE, Scene, box_of, set_offer
from trackline.types import Box, Float32s, Floats, Ints, Record, Records, layout

CASCADE_SETTINGS = layout(f8="iou_weight max_look_distance max_iou_distance", flags="mahalanobis aspect")
"""aspect: the motion model's third coordinate is width over height, not width."""

_GATE = 9.4877  # chi-square's 95% point for four degrees of freedom
_SLACK = 1e-5
_OVERLAP_STAGE = 2**30  # after every level of the cascade


class DeepSortMatcher(NamedTuple):
    """A `Matcher` by cosine distance to each track's ReID gallery. The tracks seen most recently choose first."""

    settings: Records
    per_track_gallery: Float32s
    """(tracks, gallery size, width) a ring of each track's latest unit embeddings."""
    per_track_entries: Ints
    """How many embeddings have entered the ring."""
    per_detection_scale: Floats
    per_detection_claims: Ints
    """How many of the cascade's offers name each detection."""

    def reach(self, track: Record) -> Box:
        x, y, _, _ = xyxy_to_cxcywh(box_of(track))
        gate = cxcywh_to_xyxy(x, y, 2.0 * math.sqrt(_GATE * track.var_x), 2.0 * math.sqrt(_GATE * track.var_y))
        return enclosing_box(box_of(track), gate)

    def offer(self, scene: Scene) -> int:
        settings, offers, claims = self.settings[0], scene.offers, self.per_detection_claims
        inverse_norms(scene, self.per_detection_scale)
        count = _offer_by_motion(scene, settings, claims)
        for k in range(count):
            offer = offers[k]
            track, scale = scene.tracks[offer.row], self.per_detection_scale[offer.column]
            entries, apart = self.per_track_entries[track.slot], offer.cost
            if scale > 0.0 and entries > 0:
                # A pair with no rival is matched at any allowed distance, so the first such entry settles it.
                alone = (k == 0 or offers[k - 1].row != offer.row) and claims[offer.column] == 1
                alone = alone and (k + 1 == count or offers[k + 1].row != offer.row)
                enough = settings.max_look_distance if alone else -math.inf
                embedding = scene.embeddings[scene.detections[offer.column].row]
                distance = _nearest(self.per_track_gallery[track.slot], entries, embedding, scale, enough)
            else:  # no embedding to compare: overlap stands in for it
                distance = settings.max_look_distance * apart if apart <= settings.max_iou_distance else math.inf
            offer.cost = settings.iou_weight * apart + (1.0 - settings.iou_weight) * distance
            if not distance <= settings.max_look_distance:
                offer.cost = math.inf
        return _offer_by_overlap(scene, settings, count)

    def review(self, scene: Scene) -> None:
        for column in range(scene.state[0].detections):
            detection = scene.detections[column]
            if detection.track < 0:
                continue
            track, scale = scene.tracks[detection.track], self.per_detection_scale[column]
            gallery, entries = self.per_track_gallery[track.slot], self.per_track_entries[track.slot] * (track.age > 0)
            if scale > 0.0:
                blend(gallery[entries % len(gallery)], 0.0, scene.embeddings[detection.row], scale)
            self.per_track_entries[track.slot] = entries + (scale > 0.0)


def deepsort_matcher(settings: Records, gallery_size: int, width: int) -> DeepSortMatcher:
    """The matcher for embeddings of `width` values."""
    gallery = np.zeros((0, gallery_size, width), np.float32)
    return DeepSortMatcher(settings, gallery, np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))


@routine
def _offer_by_motion(scene: Scene, settings: Record, claims: Ints) -> int:
    """Offer the confirmed tracks' plausible pairs, each at its track's level, with 1 - IoU as the cost for now."""
    for column in range(scene.state[0].detections):
        claims[column] = 0
    count, limit = 0, settings.iou_weight + (1.0 - settings.iou_weight) * settings.max_look_distance + _SLACK
    for k in range(scene.state[0].pairs):
        pair = scene.pairs[k]
        track, box = scene.tracks[pair.row], box_at(scene.boxes, pair.column)
        apart = 1.0 - iou(box_of(track), box)
        plausible = _mahalanobis(track, box, settings.aspect) <= _GATE
        plausible |= (apart <= settings.max_iou_distance) & (not settings.mahalanobis)
        plausible &= track.status != TENTATIVE
        set_offer(scene.offers[count], pair, min(track.misses, _OVERLAP_STAGE - 1), apart, limit)
        claims[pair.column] += plausible
        count += plausible
    return count


@routine
def _offer_by_overlap(scene: Scene, settings: Record, count: int) -> int:
    """Add the last pass, for the tracks seen in the previous frame: the new ones, and those whose embedding changed."""
    for k in range(scene.state[0].pairs):
        pair = scene.pairs[k]
        track = scene.tracks[pair.row]
        apart = 1.0 - iou(box_of(track), box_at(scene.boxes, pair.column))
        set_offer(scene.offers[count], pair, _OVERLAP_STAGE, apart, settings.max_iou_distance + _SLACK)
        count += (track.misses == 0) & (apart <= settings.max_iou_distance)
    return count


@routine
def _mahalanobis(track: Record, box: Box, aspect: bool) -> float:
    """The squared distance of a detection from the prediction."""
    x, y, width, height = xyxy_to_cxcywh(box_of(track))
    seen = xyxy_to_cxcywh(box)
    dx, dy, dh = seen[0] - x, seen[1] - y, seen[3] - height
    dw = seen[2] / seen[3] - width / height if aspect else seen[2] - width
    return dx * dx / track.var_x + dy * dy / track.var_y + dw * dw / track.var_w + dh * dh / track.var_h  # type: ignore[no-any-return]


@routine
def _nearest(gallery: Float32s, entries: int, embedding: Float32s, scale: float, enough: float) -> float:
    """The least cosine distance to the gallery, searched from the newest entry until one is near `enough`."""
    least, place = math.inf, entries % len(gallery)
    for _ in range(min(entries, len(gallery))):
        place = (place if place else len(gallery)) - 1
        least = min(least, 1.0 - scale * dot(gallery[place], embedding))
        if least <= enough:
            break
    return least
