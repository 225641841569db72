"""ByteTrack and BoT-SORT."""

from dataclasses import dataclass

from trackline.checks import Score, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.bytetrack import BYTE_SETTINGS, ByteTrackMatcher, botsort_matcher
from trackline.core.motion.kalman import deepsort_filter, xywh_filter
from trackline.trackers.settings import Settings
from trackline.types import Records, record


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
