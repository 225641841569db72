"""Global nearest neighbour (GNN): a pair costs the negative log-likelihood of the detection's centre."""

import math
from typing import NamedTuple

from trackline.core.compiler.jit import routine
from trackline.core.geometry import area, box_at, cxcywh_to_xyxy, xyxy_to_cxcywh
from trackline.core.motion.particle import FARTHEST, X, Y, likelihood
from trackline.core.scene import TENTATIVE, Scene, box_of, set_offer
from trackline.types import Box, Float32s, Floats, Record

_MISS_COST = 30.0  # far above any gated pair's, so that a track takes a detection in its gate if it can


class MahalanobisMatcher(NamedTuple):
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
            seen, predicted = xyxy_to_cxcywh(box), xyxy_to_cxcywh(box_of(track))
            dx, dy = seen[0] - predicted[0], seen[1] - predicted[1]
            distance = dx * dx / track.var_x + dy * dy / track.var_y
            if distance <= self.gate[0]:
                spread = math.log(track.var_x * track.var_y / area(box) ** 2)  # relative to the box: free of scale
                set_offer(scene.offers[count], pair, int(track.status == TENTATIVE), distance + spread, _MISS_COST)
                count += 1
        return count

    def review(self, scene: Scene) -> None:
        pass


class ParticleMatcher(NamedTuple):
    """A `Matcher` with cost -2 ln Σ wᵢ p(z | xᵢ). It shares the particle clouds with the motion model."""

    gate: Floats
    """A detection must be as likely as if one particle, of mean weight, lay at this squared distance."""
    per_track_cloud: Float32s
    terms: Float32s

    def reach(self, track: Record) -> Box:
        cloud, (x, y, _, _) = self.per_track_cloud[track.slot], xyxy_to_cxcywh(box_of(track))
        (left, right), (top, bottom) = _extent(cloud[X]), _extent(cloud[Y])
        across, down = math.sqrt(self.gate[0] * track.var_w), math.sqrt(self.gate[0] * track.var_h)
        return x + left - across, y + top - down, x + right + across, y + bottom + down

    def offer(self, scene: Scene) -> int:
        count, limit = 0, min(self.gate[0] + 2.0 * math.log(len(self.terms)), float(FARTHEST))
        for k in range(scene.state[0].pairs):
            pair = scene.pairs[k]
            track, box = scene.tracks[pair.row], box_at(scene.boxes, pair.column)
            cost = -2.0 * math.log(likelihood(self.per_track_cloud[track.slot], track, box, self.terms))
            set_offer(scene.offers[count], pair, int(track.status == TENTATIVE), cost, limit)
            count += cost < limit
        return count

    def review(self, scene: Scene) -> None:
        pass


@routine
def _extent(offsets: Float32s) -> tuple[float, float]:
    low = high = offsets[0]
    for offset in offsets:
        low, high = min(low, offset), max(high, offset)
    return float(low), float(high)
