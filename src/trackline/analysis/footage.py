"""Match tracks with the video that they were made from."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.io.video import Video


def is_timed(tracks: Tracks) -> bool:
    """Whether the tracks' times are known, rather than assumed."""
    return bool(tracks.footage.fps) or tracks.footage.times is not None


def on_video(tracks: Tracks, video: Video) -> Tracks:
    """The tracks with the video's picture size, and its times if they have none."""
    footage = video.scan(last := int(tracks.frame.max(initial=1)))
    video.check_reaches(last, "the tracks")
    if is_timed(tracks):
        return replace(tracks, footage=replace(tracks.footage, size=video.size))
    return replace(tracks, footage=footage, time=footage.time_of(tracks.frame))
