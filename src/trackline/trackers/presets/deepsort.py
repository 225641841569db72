"""DeepSORT."""

from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Count, Score, Share
from trackline.core.interfaces import Matcher, Motion
from trackline.core.matching.deepsort import CASCADE_SETTINGS, deepsort_matcher
from trackline.core.motion.kalman import deepsort_filter
from trackline.errors import InputError
from trackline.trackers.settings import Settings
from trackline.types import Float32s, record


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
