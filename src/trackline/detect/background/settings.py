"""What a user may tell the motion detector instead of letting it find out."""

from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import check_fields
from trackline.io.output import PathLike


@dataclass(frozen=True, kw_only=True)
class MotionSettings:
    """Overrides for the motion detector. Whatever is left out is found from the video."""

    polarity: Literal["auto", "dark", "light", "both"] = "auto"
    """Whether the animals are ``"dark"`` or ``"light"`` against the background, or ``"both"``."""
    threshold: Annotated[float, 1.0, 254.0, "grey levels"] | None = None
    """Grey levels by which a pixel must differ from the background. Raise it to drop shadows and reflections."""
    body_size: Annotated[float, 2.0, 1e6, "pixels"] | None = None
    """The length of a usual body, in pixels. Much smaller things are ignored; much larger blobs are divided."""
    background: PathLike | None = None
    """A picture of the empty arena, for animals that never move."""

    def __post_init__(self) -> None:
        check_fields(self)
