"""Match tracks with the video that they were made from."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from trackline.errors import InputError
from trackline.tables import Tracks

if TYPE_CHECKING:
    from trackline.io.video import Video


def is_timed(tracks: Tracks) -> bool:
    """Whether the tracks' times are known, rather than assumed."""
    return bool(tracks.footage.fps) or tracks.footage.times is not None


def check_length(tracks: Tracks, video: Video) -> None:
    """Refuse tracks that outlast the video, once its true length is known."""
    if video.length is not None and tracks.frame.max(initial=0) > video.length:
        raise InputError(
            f"the tracks reach frame {tracks.frame.max()}, but {video.path} has {video.length} frames: "
            "give the video that they were made from"
        )


def on_video(tracks: Tracks, video: Video) -> Tracks:
    """The tracks with the video's picture size, and its times if they have none."""
    footage = video.scan(int(tracks.frame.max(initial=1)))
    check_length(tracks, video)
    if is_timed(tracks):
        return replace(tracks, footage=replace(tracks.footage, size=video.size))
    return replace(tracks, footage=footage, time=footage.time_of(tracks.frame))
