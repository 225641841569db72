"""Background subtraction for a fixed camera, and what a user may tell it instead of letting it find out."""

from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Help, check_fields
from trackline.io.output import PathLike


@dataclass(frozen=True, kw_only=True)
class MotionSettings:
    """Overrides for the motion detector. Whatever is left out is found from the video."""

    polarity: Annotated[
        Literal["auto", "dark", "light", "both"],
        Help("KIND", "Motion detector: the objects are dark or light against the background, or both."),
    ] = "auto"
    threshold: Annotated[
        Annotated[float, 1.0, 254.0, "grey levels"] | None,
        Help("LEVELS", "Motion detector: grey levels off the background. Raise it to drop shadows and reflections."),
    ] = None
    body_size: Annotated[
        Annotated[float, 2.0, 1e6, "pixels"] | None,
        Help("PIXELS", "Motion detector: a usual body's length. Much smaller things are ignored, and larger divided."),
    ] = None
    background: Annotated[
        PathLike | None, Help("IMAGE", "Motion detector: a picture of the empty arena, for objects that never move.")
    ] = None

    def __post_init__(self) -> None:
        check_fields(self)
