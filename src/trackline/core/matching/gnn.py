"""Global nearest neighbour: pairs are scored by the distance between centres."""

import math
from typing import NamedTuple

from trackline.core.geometry import area, box_at, cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.scene import TENTATIVE, Scene, box_of, set_offer
from trackline.types import Box, Floats, Record

_MISS_COST = 30.0  # far above any gated pair's, so that a track takes a detection in its gate if it can


class Nearest(NamedTuple):
    """A `Matcher` with cost yᵀS⁻¹y + ln|S|. The logarithm stops an uncertain track from stealing detections."""

    gate: Floats
    """The largest squared Mahalanobis distance of a candidate."""

    def reach(self, track: Record) -> Box:
        x, y, _, _ = xyxy_to_cxcywh(box_of(track))
        return cxcywh_to_xyxy(
            x, y, 2.0 * math.sqrt(self.gate[0] * track.var_x), 2.0 * math.sqrt(self.gate[0] * track.var_y)
        )

    def offer(self, scene: Scene) -> int:
        count = 0
        for k in range(scene.state[0].pairs):
            pair = scene.pairs[k]
            track, box = scene.tracks[pair.row], box_at(scene.boxes, pair.column)
            dx, dy = (
                xyxy_to_cxcywh(box)[0] - xyxy_to_cxcywh(box_of(track))[0],
                xyxy_to_cxcywh(box)[1] - xyxy_to_cxcywh(box_of(track))[1],
            )
            distance = dx * dx / track.var_x + dy * dy / track.var_y
            if distance <= self.gate[0]:
                spread = math.log(track.var_x * track.var_y / area(box) ** 2)  # relative to the box: free of scale
                set_offer(scene.offers[count], pair, int(track.status == TENTATIVE), distance + spread, _MISS_COST)
                count += 1
        return count

    def review(self, scene: Scene) -> None:
        pass
