"""Whether masks or detections can be those of a picture. Ones that are not would leave it uncovered."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from trackline.boxes import areas, clip
from trackline.errors import InputError
from trackline.privacy.rows import are_boxes
from trackline.tables import Detections, Source, Tracks
from trackline.types import Floats

if TYPE_CHECKING:
    from trackline.io.video import Video

T = TypeVar("T", bound=Detections)
_log = logging.getLogger(__name__)


def check_in_pixels(box: Floats, what: str) -> None:
    """Refuse boxes that are shares of the picture's size."""
    sound = box[are_boxes(box)]
    if len(sound) and sound.max() <= 1.5 and sound.min() >= -0.5:
        raise InputError(f"{what} are at most 1.5 pixels wide: multiply them by the picture's width and height")


def on_video(table: T, video: "Video", what: str) -> T:
    """A table with a video's length, size and times, after checking that it can have come from that video.

    Masks planned without the video may coast past its end or its border, so only the detected rows are checked.
    """
    footage = video.footage if video.footage.times is not None else video.scan()
    assert footage.length is not None
    seen = table.take(table.source == Source.DETECTED) if isinstance(table, Tracks) else table
    video.check_reaches(seen.frame.max(initial=0), what)
    (width, height), length = table.footage.size or video.size, table.footage.length or footage.length
    mismatch = (
        f"{what} were made for {length} frames of {width} x {height} pixels, but {video.path} has "
        f"{footage.length} of {video.size[0]} x {video.size[1]}"
    )
    if (width, height) != video.size or (length < footage.length and isinstance(table, Tracks)):
        raise InputError(f"{mismatch}: make them again from this video, or correct their footage column or seqinfo.ini")
    if length < footage.length:  # planning still follows the pixels beyond them
        _log.warning("Check the end of the result: %s.", mismatch)
    check_in_pixels(seen.box, what)
    seen = seen.take(are_boxes(seen.box))
    outside = seen.frame[areas(clip(seen.box, video.size)) <= 0]
    where = f"outside the upright picture of {video.path}, which is {width} x {height}"
    if len(outside) > len(seen) / 4:
        raise InputError(f"many of {what} lie {where}: scale them to that size")
    if len(outside):
        _log.warning("%d of %s lie %s, the first in frame %d.", len(outside), what, where, outside.min())
    table = table.take(table.frame <= footage.length)
    return replace(table, footage=footage, time=footage.time_of(table.frame))
