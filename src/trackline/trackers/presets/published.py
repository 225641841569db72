"""The SORT family, each with its paper's defaults: SORT, OC-SORT, DeepSORT, ByteTrack and BoT-SORT."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Amount, Count, Score, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.bytetrack import BYTE_SETTINGS, ByteTrackMatcher, botsort_matcher
from trackline.core.matching.deepsort import CASCADE_SETTINGS, deepsort_matcher
from trackline.core.matching.sort import sort_matcher
from trackline.core.motion.kalman import deepsort_filter, sort_filter, xywh_filter
from trackline.errors import InputError
from trackline.trackers.settings import Settings
from trackline.types import Float32s, Records, record


@dataclass(frozen=True, kw_only=True)
class Sort(Settings):
    """Bewley et al. 2016: a Kalman filter, and one assignment by overlap."""

    min_score: Score = 0.5
    confirm_frames: Count = 3
    retention_frames: Count | None = 1
    min_iou: Share = 0.3
    """A pair that overlaps less is rejected."""

    name = "sort"
    search = {"start_score": (0.1, 0.9), "min_iou": (0.05, 0.6), "retention_frames": (1, 60), "confirm_frames": (0, 4)}
    life = {"warmup_frames": 3, "tentative_frames": math.inf, "reconfirm": True}

    def own_motion(self) -> Motion:
        return sort_filter()

    def matcher(self, look_width: int) -> Matcher:
        return sort_matcher(self.min_iou)


@dataclass(frozen=True, kw_only=True)
class OcSort(Sort):
    """Cao et al. 2023: SORT that trusts observations over its filter through gaps and turns."""

    min_score: Score = 0.6
    start_score: Score = 0.6
    retention_frames: Count | None = 30
    momentum: Amount = 0.2
    """The reward for carrying on in the same direction."""

    name = "ocsort"
    boxes = "detected"
    search = {**Sort.search, "momentum": (0.0, 0.6)}

    def own_motion(self) -> Motion:
        return sort_filter(re_update=True)

    def matcher(self, look_width: int) -> Matcher:
        return sort_matcher(self.min_iou, self.momentum, recover=True)


@dataclass(frozen=True, kw_only=True)
class DeepSort(Settings):
    """Wojke, Bewley and Paulus 2017: a gallery of embeddings per track, matched in a cascade and then by overlap."""

    min_score: Score = 0.3
    start_score: Score = 0.3
    confirm_frames: Count = 2
    retention_frames: Count | None = 30
    form: Literal["weighted", "mahalanobis"] = "weighted"
    """The cascade's cost: a weighted sum of 1 - IoU and cosine distance, or the paper's gated cosine distance alone."""
    iou_weight: Share = 0.2
    """The share of 1 - IoU in the weighted cost. At 0.2 the two terms weigh about the same at their limits."""
    max_look_distance: Annotated[float, 0.0, 2.0] = 0.2
    """The highest cosine distance of a match in the cascade. Raise it if one object's embeddings vary more."""
    max_iou_distance: Share = 0.7
    """The highest 1 - IoU of a match in the last pass."""
    gallery_size: Annotated[int, 1, 10_000] = 100
    """How many of a track's latest embeddings are kept."""

    name = "deepsort"
    needs_embeddings = True
    """Given an image and no embeddings, `update` describes the colours in it."""
    search = {"start_score": (0.1, 0.9), "iou_weight": (0.0, 0.9), "max_look_distance": (0.05, 0.6)}
    life = {"warmup_frames": 0}

    def own_motion(self) -> Motion:
        return deepsort_filter()

    def matcher(self, look_width: int) -> Matcher:
        gated = self.form == "mahalanobis"
        settings = record(
            CASCADE_SETTINGS,
            iou_weight=0.0 if gated else self.iou_weight,
            max_look_distance=self.max_look_distance,
            max_iou_distance=self.max_iou_distance,
            mahalanobis=gated,
            aspect=self.motion == "own",
        )
        return deepsort_matcher(settings, self.gallery_size, look_width)

    def check_embeddings(self, count: int, embeddings: Float32s) -> None:
        if count and not embeddings.size:
            raise InputError(
                "deepsort matches by appearance and has no embeddings: give it the video (image=) or "
                "--embeddings (embeddings=), or choose another tracker"
            )


@dataclass(frozen=True, kw_only=True)
class ByteTrack(Settings):
    """Zhang et al. 2022: high-scoring detections first, then the low ones for the tracks left over."""

    start_score: Score = 0.7
    high_score: Score = 0.6
    """Detections that score this much, or `start_score`, are matched first and may revive lost tracks."""
    match_cost: Share = 0.9
    """The highest 1 - IoU x score of a match in the first pass. Raise it for faster objects."""
    weak_cost: Share = 0.5
    """The highest 1 - IoU of a match with a low-scoring detection."""
    tentative_cost: Share = 0.7
    """The highest cost of a new track's match."""
    fuse_score: bool = True
    """Weigh overlap by the detection's score. The authors turn this off for the dense crowds of MOT20."""

    name = "bytetrack"
    search = {
        "high_score": (0.2, 0.9),
        "start_score": (0.3, 0.95),
        "match_cost": (0.5, 0.99),
        "weak_cost": (0.2, 0.9),
        "tentative_cost": (0.4, 0.95),
        "retention": (0.2, 4.0),
    }

    def own_motion(self) -> Motion:
        return deepsort_filter()

    def matcher(self, look_width: int) -> Matcher:
        return ByteTrackMatcher(self.passes())

    def passes(self) -> Records:
        """The settings of the three passes, as the matcher reads them."""
        costs = {name: getattr(self, name) for name in ("match_cost", "weak_cost", "tentative_cost", "fuse_score")}
        return record(BYTE_SETTINGS, high_score=min(self.high_score, self.start_score), **costs)


@dataclass(frozen=True, kw_only=True)
class BotSort(ByteTrack):
    """Aharon et al. 2022: ByteTrack with a filter on width and height, camera motion, and embeddings if given."""

    match_cost: Share = 0.8
    look_cost: Share = 0.25
    """With embeddings, the highest (1 - cosine) / 2 that may replace a pair's cost."""
    look_iou: Share = 0.5
    """The least IoU of a pair whose embeddings are compared."""

    name = "botsort"
    uses_camera = True

    def own_motion(self) -> Motion:
        return xywh_filter()

    def matcher(self, look_width: int) -> Matcher:
        if not look_width:
            return ByteTrackMatcher(self.passes())
        return botsort_matcher(self.passes(), self.look_cost, self.look_iou, look_width)
