"""What decides where the masks go."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np

from trackline.checks import Score, check_fields, check_names
from trackline.types import Floats

Policy = Literal["full", "live", "hold"]

Style = Literal["solid", "blur", "mosaic"]
CONFIDENT = 0.5
"""Inside the planners, scores are rescaled so that this is the least of a confident detection."""

_WITH_PIXELS = {"area": 2.1, "bridge": 2.0, "linger": 0.3}
_BOXES_ALONE = {"area": 1.68, "bridge": 0.5, "linger": 0.8}
_MARGINS = {"full": (0.17, 0.02), "live": (0.18, 0.02), "hold": (0.3, 0.15)}
"""With pixels, and for boxes alone."""
_Seconds = Annotated[float, 0.0, 60.0, "seconds"]


@dataclass(frozen=True, kw_only=True)
class MaskSettings:
    """The settings of the three policies. None takes the default for the policy and the input."""

    policy: Policy = "full"
    margin: Annotated[float, 0.0, 10.0] | None = None
    """The least margin on each side of a mask, as a share of the object's width or height."""
    area: Annotated[float, 1.0, 100.0] | None = None
    """`full` widens margins and lengthens tracks until the masks cover this many times the detections' area."""
    reach: _Seconds = 0.25
    """Seconds for which an object surely stays masked after its last detection and, with `full`, before its first."""
    linger: _Seconds | None = None
    """Seconds. Where that is worth the area, `full` reaches this far instead."""
    bridge: _Seconds | None = None
    """Seconds. `full` masks every gap in a track up to this long, and longer ones where that is worth the area."""
    confident: Score | None = None
    """Every detection that scores this much is masked. Weaker ones are masked when they continue a track."""
    hold_hits: Annotated[int, 1, 10**6] = 2
    """`hold` masks a lost track only if it was detected this often."""
    hold_frames: Annotated[int, 0, 10**6] = 5
    """`hold` masks a lost track for this many frames."""

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """The settings by name. An unknown name is an error that suggests the nearest."""
        check_names(cls, given, "setting")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def filled(self, *, pixels: bool) -> Self:
        """With the defaults for a picture's faces and plates, or for boxes alone.

        A face's box leaves out the ears and chin, and is a small part of the picture, so it gets more room.
        """
        usual = (_WITH_PIXELS if pixels else _BOXES_ALONE) | {"margin": _MARGINS[self.policy][not pixels]}
        missing: dict[str, Any] = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return replace(self, **missing)


def confident_score(score: Floats, share: float = CONFIDENT) -> float:
    """The least score of a confident detection in a table whose detector is unknown.

    It is `share` for probabilities. Percentages, unbounded scores and a detector that is never sure have that share
    of their best.
    """
    score = score[np.isfinite(score)]
    best = float(score.max(initial=0.0))
    if best <= 0:
        return float(score.min(initial=0.0))
    if best > 1:
        return min(best * share, float(np.median(score)))
    return share if best >= 0.7 else best * share


def rescaled(score: Floats, confident: float) -> Floats:
    """Scores from 0 to 1, on which `confident` has become `CONFIDENT`."""
    span = abs(confident) or 1.0
    return np.clip(CONFIDENT + (score - confident) / span * CONFIDENT, 0.0, 1.0)
