"""The settings that every preset has, and how they are checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, get_args

from trackline.checks import BoxFormat, Count, Fps, Positive, Score, Seconds, check_fields, check_names
from trackline.core.interfaces import Matcher, Motion
from trackline.core.scene import RULES
from trackline.types import Float32s, Records, record

PEERS_NAMES = {
    **dict.fromkeys(("max_age", "track_buffer", "lost_track_buffer"), "retention_frames"),
    **dict.fromkeys(("min_hits", "n_init"), "confirm_frames"),
    "frame_rate": "fps",
    "iou_threshold": "min_iou",
    "match_thresh": "match_cost",
    "max_cosine_distance": "max_look_distance",
    "nn_budget": "gallery_size",
    "track_thresh": "high_score",
}
"""What other libraries call the settings, so that an error can suggest the right one."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of every tracker. A preset is a subclass that changes defaults and picks the loop's parts."""

    fps: Fps | None = None
    """Frames per second. Left out, it follows the `time` given to `update`, and is 30 without."""
    box_format: BoxFormat = "xyxy"
    """The layout of the boxes given to `update`. "cxcywhr" is oriented: centre, size and angle in radians."""
    min_score: Score = 0.1
    """Detections that score less are ignored."""
    start_score: Score = 0.5
    """Detections that score less may continue a track but not start one."""
    confirm_frames: Count | None = 1
    """Matched frames in a row, after the first, before a track gets its id. Raise it to hide more false alarms."""
    retention: Seconds | None = 1.0
    """Seconds that a lost track waits for its object. Raise it to bridge longer occlusions."""
    retention_frames: Count | None = None
    """The same in frames; it overrides `retention`. A track survives exactly this many misses."""
    motion: Literal["own", "kalman", "adaptive"] = "own"
    """The motion model: the preset's own, constant velocity, or one that also follows acceleration."""
    follow_shift: bool = False
    """Take camera motion from the boxes' common shift when neither an image nor `camera_motion` is given."""
    separate_classes: bool = False
    """Never match a detection to a track of another class."""
    max_speed: Positive | None = None
    """Pixels per second. No track takes a detection that it could reach only by going faster."""
    point_size: Positive | None = None
    """Pixels. Points are tracked as squares of this side; left out, it follows their motion and spacing."""
    use_shapes: bool | None = None
    """Whether oriented boxes, keypoints and masks help the association. Left out, only oriented boxes do."""

    name: ClassVar[str]
    cost_per_nat: ClassVar[float] = 0.05
    """What one nat of evidence from shapes takes off a pair's cost. The default suits a cost of 1 - IoU."""
    boxes: ClassVar[Literal["detected", "filtered"]] = "filtered"
    """The coordinates that a sequence's result has by default."""
    uses_camera: ClassVar[bool] = False
    """Whether `update` estimates camera motion from an `image`."""
    needs_embeddings: ClassVar[bool] = False
    """Whether `update`, given an `image` and no embeddings, describes the colours in it."""
    longest_wait: ClassVar[float] = 1.0
    """Seconds that a lost track may wait if `retention` is None."""
    search: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The settings worth tuning, with their ranges."""
    life: ClassVar[Mapping[str, float]] = {}
    """Life-cycle rules that are part of the method.

    warmup_frames: in the first so many frames, tracks are reported at once. tentative_frames: the misses that a track
    survives before it is reported. reconfirm: after a miss, a track must earn its report again. report_belief: a
    track believed less is not reported.
    """

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The preset with the user's settings. An unknown name is an error that suggests the nearest."""
        check_names(cls, given, f"{cls.name} setting", PEERS_NAMES)
        seconds: dict[str, Any] = {"retention_frames": None} if "retention" in given else {}
        return cls(**(seconds | dict(given)))

    @property
    def row_format(self) -> str:
        """The layout of the rows that the loop reads. Oriented boxes reach it as the corners of their hulls."""
        return "xyxy" if self.box_format == "cxcywhr" else self.box_format

    def own_motion(self) -> Motion:
        """The motion model of the method as published."""
        raise NotImplementedError

    def matcher(self, look_width: int) -> Matcher:
        """The matcher, for embeddings with this many values; 0 means none."""
        raise NotImplementedError

    def check_embeddings(self, count: int, embeddings: Float32s) -> None:
        """Raise if the preset cannot track `count` detections with these embeddings, which may be empty."""

    def parts(self, look_width: int) -> tuple[Motion, Matcher]:
        """New parts for the loop."""
        if self.motion == "adaptive":
            from trackline.core.motion.adaptive import adaptive_filter

            return adaptive_filter(), self.matcher(look_width)
        if self.motion == "kalman":
            from trackline.core.motion.kalman import xywh_filter

            return xywh_filter(), self.matcher(look_width)
        return self.own_motion(), self.matcher(look_width)

    def rules(self, fps: float) -> Records:
        """The life cycle's settings, as the loop reads them."""
        seconds = self.longest_wait if self.retention is None else self.retention
        retention = round(seconds * fps) if self.retention_frames is None else self.retention_frames
        life = {"warmup_frames": 1, "tentative_frames": 0, **self.life}
        life["tentative_frames"] = min(life["tentative_frames"], retention)
        return record(
            RULES,
            fps=fps,
            box_format=get_args(BoxFormat).index(self.row_format),
            min_score=min(self.min_score, self.start_score),
            start_score=self.start_score,
            confirm_frames=1 if self.confirm_frames is None else self.confirm_frames,
            retention_frames=min(retention, 10**15),
            follow_shift=self.follow_shift,
            separate_classes=self.separate_classes,
            max_speed=self.max_speed or 0.0,
            **life,
        )
