"""SORT and OC-SORT."""

import math
from dataclasses import dataclass

from trackline.checks import Amount, Count, Score, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.sort import sort_matcher
from trackline.core.motion.kalman import sort_filter
from trackline.trackers.settings import Settings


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
