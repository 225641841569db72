"""Adds the evidence of oriented boxes, keypoints and masks to another matcher's costs.

Each residual of `trackline.core.matching.shapes` follows a half Student distribution with 3 degrees of freedom. It has
one scale for a track and its own detection, and a larger one for a track and a neighbour's. Both scales are estimated
from the running sequence, so a shape that does not tell neighbours apart changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.jit import inline_routine, routine
from trackline.core.geometry import area, cxcywh_to_xyxy, enclosing_box, xyxy_to_cxcywh
from trackline.core.interfaces import Matcher
from trackline.core.matching.shapes import SHAPE, Shapes, compare_shapes, pose_distance, remember_shapes
from trackline.core.scene import Scene, last_box, set_offer
from trackline.types import Box, Floats, Record, Records, layout, record

_CUE = layout(f8="own other least weight")
"""Per residual: its two scales before any is measured, the least that either can be, and the weight of its evidence.
One that repeats another, or what the boxes say, weighs less than 1."""
_CUES = [
    (0.15, 0.6, 0.01, 1.0),  # ANGLE
    (0.08, 0.1, 0.01, 1.0),  # LENGTH
    (0.1, 0.1, 0.01, 1.0),  # WIDTH
    (0.5, 3.0, 0.05, 0.7),  # ROTATED_IOU
    (0.2, 1.0, 0.1, 0.7),  # KEYPOINT_PLACE
    (0.2, 0.3, 0.1, 0.7),  # KEYPOINT_POSE
    (0.5, 3.0, 0.5, 0.25),  # MASK_IOU
    (0.2, 0.3, 0.2, 0.25),  # MASK_OUTLINE
]

_MEAN = layout(f8="count log_residual")
_GAPS = 5
"""A track's own residuals are kept apart by the frames that it has missed: 0, 1 to 2, 3 to 6, 7 to 14, and more."""
_OTHER = _GAPS
_GAP_GROWTH = 1.6  # of the scale from one gap to the next, before it is measured
_PRIOR_SAMPLES, _WINDOW = 10.0, 2000.0
_MEAN_LOG = -0.451  # E[ln |t|] for 3 degrees of freedom, which turns a geometric mean into a scale

_CENSUS = layout(i8="count lead")
"""The usual number of poses in a frame. `lead` rises by 1 in a frame with that number, and falls in any other."""
_ODD_FRAME, _STEADY_LEAD, _MOST_LEAD = 4, 30, 600
"""A fall of 4 means that the number is steady if over 80% of the recent frames have it."""
_JUMP_SIZES, _JUMP_MISSES = 12.0, 5
"""How far a pose may jump in a steady group, in box sizes, and after how many missed frames at most."""
_LAST_STAGE = 2**31 - 1

_FRAME = layout(f8="cost_per_nat", i8="inner_offers")


class ShapeFusion(NamedTuple):
    """A `Matcher` that subtracts the shapes' log-likelihood ratio from each cost of the `inner` one."""

    inner: Matcher
    frame: Records
    cues: Records
    shapes: Shapes
    memory_census: Records
    memory_residuals: Records
    """(gaps + 1, residuals) running means. The last row is for neighbours."""
    scales: Floats
    """This frame's scales, in the same places."""
    per_pair_residuals: Floats
    """(pairs, 2, residuals), which is a row for each offer."""
    per_object_best: Floats
    """(objects, 2) the most evidence for any offer of track i, and of detection i."""

    def reach(self, track: Record) -> Box:
        usual = self.inner.reach(track)
        if not _may_jump(self, track):
            return usual
        (x, y, _, _), side = xyxy_to_cxcywh(last_box(track)), 2.0 * _JUMP_SIZES * math.sqrt(area(last_box(track)))
        return enclosing_box(usual, cxcywh_to_xyxy(x, y, side, side))

    def offer(self, scene: Scene) -> int:
        frame = self.frame[0]
        count = frame.inner_offers = self.inner.offer(scene)
        _estimate_scales(self.cues, self.memory_residuals, self.scales)
        _add_evidence(self, scene, count)
        if frame.cost_per_nat > 0.0 and len(scene.payload.keypoints):
            return _offer_jumps(self, scene, count)
        return count

    def review(self, scene: Scene) -> None:
        state = scene.state[0]
        state.offers = self.frame[0].inner_offers
        for k in range(state.offers):
            offer = scene.offers[k]
            track, owner = scene.tracks[offer.row], scene.detections[offer.column].track
            if track.id and track.match >= 0 and owner >= 0 and scene.tracks[owner].id:
                means = self.memory_residuals[_gap(track) if owner == offer.row else _OTHER]
                _add_sample(self.cues, means, self.per_pair_residuals[k // 2, k % 2])
        for index in range(state.tracks):
            if scene.tracks[index].match >= 0:
                remember_shapes(self.shapes, scene, scene.tracks[index])
        self.inner.review(scene)
        for index in range(state.tracks if _is_usual_group(self, scene) else 0):  # then no pose is a false alarm
            if scene.tracks[index].id and scene.tracks[index].match >= 0:
                scene.tracks[index].belief = 1.0


def shape_fusion(inner: Matcher, cost_per_nat: float, keypoints: int, mask_side: int) -> ShapeFusion:
    """`inner`, for poses of so many `keypoints` and masks of so many cells a side. Either may be 0."""
    return ShapeFusion(
        inner,
        record(_FRAME, cost_per_nat=cost_per_nat),
        np.array(_CUES, _CUE),
        Shapes(np.zeros(0, SHAPE), np.zeros((0, keypoints, 3)), np.zeros((0, mask_side, mask_side), np.uint8)),
        memory_census=np.zeros(1, _CENSUS),
        memory_residuals=np.zeros((_GAPS + 1, len(_CUES)), _MEAN),
        scales=np.zeros((_GAPS + 1, len(_CUES))),
        per_pair_residuals=np.zeros((0, 2, len(_CUES))),
        per_object_best=np.zeros((0, 2)),
    )


@inline_routine
def _add_evidence(fusion: ShapeFusion, scene: Scene, count: int) -> None:
    best, cost_per_nat = fusion.per_object_best, fusion.frame[0].cost_per_nat
    for k in range(count):
        best[scene.offers[k].row, 0] = best[scene.offers[k].column, 1] = -math.inf
    for k in range(count):
        offer, residuals = scene.offers[k], fusion.per_pair_residuals[k // 2, k % 2]
        track = scene.tracks[offer.row]
        compare_shapes(fusion.shapes, scene, track, offer.column, residuals)
        evidence = _log_likelihood_ratio(fusion.cues, residuals, fusion.scales, _gap(track))
        offer.cost -= cost_per_nat * evidence
        best[offer.row, 0] = max(best[offer.row, 0], evidence)
        best[offer.column, 1] = max(best[offer.column, 1], evidence)
    # If neither side has a candidate that fits, the object has more likely changed than been replaced. So the best
    # candidate is left to the boxes, and the others stay as far behind it as they were.
    for k in range(count):
        offer = scene.offers[k]
        offer.cost += cost_per_nat * min(max(best[offer.row, 0], best[offer.column, 1]), 0.0)


@inline_routine
def _offer_jumps(fusion: ShapeFusion, scene: Scene, count: int) -> int:
    """Add a last stage for a steady group of poses, such as animals in an arena.

    A pose model can put its points far off for a few frames. If the frame has no more poses than usual, one that is
    left over is no newcomer, and goes to a track that is left over too.
    """
    state, census = scene.state[0], fusion.memory_census[0]
    census.lead = min(census.lead + (1 if state.detections == census.count else -_ODD_FRAME), _MOST_LEAD)
    if census.lead < 0:
        census.count, census.lead = state.detections, 0
    for k in range(min(state.pairs, len(scene.offers) - count) if _is_usual_group(fusion, scene) else 0):
        pair = scene.pairs[k]
        track, detection = scene.tracks[pair.row], scene.detections[pair.column]
        if _may_jump(fusion, track):
            distance = pose_distance(fusion.shapes, track, scene.payload.keypoints[detection.row], 0.0)
            set_offer(scene.offers[count], pair, _LAST_STAGE, distance, _JUMP_SIZES)
            count += distance < _JUMP_SIZES
    return count


@inline_routine
def _is_usual_group(fusion: ShapeFusion, scene: Scene) -> bool:
    """Whether the number of poses is steady, and this frame has no more."""
    census = fusion.memory_census[0]
    return bool((census.lead >= _STEADY_LEAD) & (scene.state[0].detections <= census.count))


@inline_routine
def _may_jump(fusion: ShapeFusion, track: Record) -> bool:
    steady, posed = fusion.memory_census[0].lead >= _STEADY_LEAD, fusion.shapes.per_track_shape[track.slot].pose_hits
    return bool(steady & (posed > 0) & (track.id > 0) & (track.misses <= _JUMP_MISSES))


@routine
def _gap(track: Record) -> int:
    return int((track.misses > 0) + (track.misses > 2) + (track.misses > 6) + (track.misses > 14))


@routine
def _log_likelihood_ratio(cues: Records, residuals: Floats, scales: Floats, gap: int) -> float:
    """Σ weight · ln(p(r | own) / p(r | other)), with p(r | s) ∝ (1 + r² / 3s²)⁻² / s."""
    total = 0.0
    for kind in range(len(residuals)):
        own, other, third = scales[gap, kind], scales[_OTHER, kind], residuals[kind] * residuals[kind] / 3.0
        if own < other and third < 1e100:
            tails = (1.0 + third / (other * other)) / (1.0 + third / (own * own))
            total += cues[kind].weight * math.log(tails * tails * other / own)
    return total


@routine
def _add_sample(cues: Records, means: Records, residuals: Floats) -> None:
    for kind in range(len(cues)):
        if residuals[kind] < math.inf:
            mean, residual = means[kind], max(residuals[kind], 0.2 * cues[kind].least)
            mean.count = min(mean.count + 1.0, _WINDOW)
            mean.log_residual += (math.log(residual) - mean.log_residual) / mean.count


@routine
def _estimate_scales(cues: Records, means: Records, scales: Floats) -> None:
    """Each scale from its samples and its prior, which for a longer gap is the scale of the one before, enlarged."""
    for kind in range(len(cues)):
        prior = cues[kind].own
        for gap in range(_GAPS + 1):
            mean, prior = means[gap, kind], cues[kind].other if gap == _OTHER else prior
            trust = mean.count / (mean.count + _PRIOR_SAMPLES)
            scale = math.exp(trust * (mean.log_residual - _MEAN_LOG) + (1.0 - trust) * math.log(prior))
            scales[gap, kind] = max(scale, cues[kind].least)
            prior = _GAP_GROWTH * scales[gap, kind]
