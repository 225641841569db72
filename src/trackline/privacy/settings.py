"""The settings of mask planning. The commands load this module for their help, so it imports nothing heavy."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from trackline.checks import Help, Score, check_fields, check_names

Policy = Literal["full", "live", "hold"]

Style = Literal["solid", "blur", "mosaic"]
CONFIDENT = 0.5
"""Inside the planners, scores are rescaled so that this is the least of a confident detection."""

_WITH_PIXELS = {"area": 2.0, "bridge": 2.0, "linger": 0.3}
_BOXES_ALONE = {"area": 1.68, "bridge": 0.5, "linger": 0.8}
_MARGINS = {"full": (0.17, 0.02), "live": (0.18, 0.02), "hold": (0.3, 0.15)}
"""With pixels, and for boxes alone."""
_STILL_MARGIN = 0.09
_Seconds = Annotated[float, 0.0, 60.0, "seconds"]
_Sizes = Annotated[float, 0.0, 10.0]
_Times = Annotated[float, 1.0, 100.0]
_Hits = Annotated[int, 1, 10**6]
_Frames = Annotated[int, 0, 10**6]


@dataclass(frozen=True, kw_only=True)
class MaskSettings:
    """The settings of the three policies. None takes the default for the policy and the input."""

    policy: Annotated[Policy, Help("NAME", "full looks both ways; live and hold never look ahead.")] = "full"
    margin: Annotated[_Sizes | None, Help("SHARE", "Least margin per side, in object sizes.")] = None
    area: Annotated[_Times | None, Help("TIMES", "full: the masked area, as a multiple of the detections'.")] = None
    reach: Annotated[_Seconds, Help("SECONDS", "Time that is surely masked beyond a track's detections.")] = 0.25
    linger: Annotated[_Seconds | None, Help("SECONDS", "full: the reach, where it is worth the area.")] = None
    bridge: Annotated[_Seconds | None, Help("SECONDS", "full: gaps up to this long are surely masked.")] = None
    confident: Annotated[
        Score | None, Help("SCORE", "Every detection that scores this much is masked, unverified.")
    ] = None
    hold_hits: Annotated[_Hits, Help("N", "hold: detections that a lost track needs to be masked.")] = 2
    hold_frames: Annotated[_Frames, Help("FRAMES", "hold: how long a lost track is masked.")] = 5

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """The settings by name. An unknown name is an error that suggests the nearest."""
        check_names(cls, given, "setting")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def filled(self, *, pixels: bool, still: bool = False) -> Self:
        """With the defaults for a picture's faces and plates, or for boxes alone.

        A face's box leaves out the ears and chin, and is a small part of the picture, so it gets more room.
        """
        usual = (_WITH_PIXELS if pixels else _BOXES_ALONE) | {"margin": _MARGINS[self.policy][not pixels]}
        usual |= {"margin": _STILL_MARGIN} if still else {}
        missing: dict[str, Any] = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return replace(self, **missing)
