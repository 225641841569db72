"""What a user may tell the motion detector instead of letting it find out."""

import math
import os
from dataclasses import dataclass
from numbers import Real

from trackline.errors import InputError, unknown

POLARITIES = ("auto", "dark", "light", "both")


@dataclass(frozen=True, kw_only=True)
class MotionSettings:
    """Overrides for the motion detector. Whatever is left out is found from the video."""

    polarity: str = "auto"
    """Whether the animals are ``"dark"`` or ``"light"`` against the background, or ``"both"``."""
    threshold: float | None = None
    """Grey levels by which a pixel must differ from the background. Raise it to drop shadows and reflections."""
    body_size: float | None = None
    """The length of a usual body, in pixels. Much smaller things are ignored; much larger blobs are divided."""
    background: str | os.PathLike[str] | None = None
    """A picture of the empty arena, for animals that never move."""

    def __post_init__(self) -> None:
        if self.polarity not in POLARITIES:
            raise unknown("polarity", self.polarity, POLARITIES)
        _check("threshold", self.threshold, 1, 254, "a number of grey levels from 1 to 254")
        _check("body_size", self.body_size, 2, math.inf, "a body's length in pixels, 2 or more")


def _check(name: str, value: object, least: float, most: float, wanted: str) -> None:
    if value is not None and not (isinstance(value, Real) and least <= float(value) <= most and math.isfinite(value)):
        raise InputError(f"{name} is {value!r}: give {wanted}")
