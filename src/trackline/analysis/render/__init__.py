"""Write a copy of a video with its tracks drawn on it."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.checks import Fps, FrameNumber, Seconds, checked, listed
from trackline.errors import require
from trackline.indexing import rows_equal_to
from trackline.io.output import PathLike
from trackline.io.tables.files import read_tracks
from trackline.progress import progress
from trackline.regions import Lines, Zones

if TYPE_CHECKING:
    from trackline.analysis.render.overlay import Overlay
    from trackline.io.video import Frame, Video
    from trackline.tables import Tracks
    from trackline.types import Image


@checked
def render(
    video: "PathLike | Video",
    tracks: Any,
    out: PathLike,
    *,
    style: str = "auto",
    trail: Seconds = 2.0,
    start: FrameNumber | None = None,
    end: FrameNumber | None = None,
    zones: Zones = (),
    lines: Lines = (),
    sound: bool = True,
    fps: Fps | None = None,
    **options: Any,
) -> None:
    """Write a copy of a video with its tracks drawn on it.

    Parameters
    ----------
    video, tracks, out
        The video or folder of pictures; `Tracks` or their file; and the .mp4, .mov or .mkv file to write.
    style
        "boxes"; "circles"; "broadcast", a ring on the ground and a trail that stays there as the camera moves;
        or "auto", which is boxes, and circles for points. Estimated positions are drawn faintly.
    trail
        Seconds that a trail takes to fade; 0 for none.
    start, end
        The first and last frame to write, from 1.
    zones, lines
        Places to outline, with their running counts.
    sound
        Whether to keep the video's sound.
    fps
        Frames captured a second, if that is not the video's rate. Speeds and trails follow it.
        With speed labels, the default is the tracks' own rate, as for `measure`.
    **options
        Those of `Overlay`: `labels`, `arenas`, and `ground`, `scale` and `unit` for the speeds.
    """
    require("av", "cv2")
    from trackline.analysis.render.overlay import Overlay
    from trackline.io.video import LargerFrameError, Video
    from trackline.io.video_writer import check_video_output, write_video

    new_overlay = partial(Overlay, style, trail=trail, zones=zones, lines=lines, **options)
    overlay = new_overlay()
    source = video if isinstance(video, Video) else Video(video)
    check_video_output(out, source)
    table = read_tracks(tracks, video=source)
    table = replace(table.sorted_by("frame"), evidence=None)
    if "speed" in map(str.lower, listed(options.get("labels") or ())) and table.footage.fps:
        fps = fps or (table.footage.fps if abs(table.footage.fps / source.rate - 1) > 0.02 else None)
    last, canvas = end or source.expected_length, source
    while True:
        try:
            with write_video(out, canvas, sound=sound) as writer:
                for frame in progress(canvas.whole_frames(start, end), "Rendering", last and last - (start or 1) + 1):
                    rows = table.take(rows_equal_to(table.frame, frame.number))
                    time = (frame.number - 1) / fps if fps else frame.time
                    writer.write(frame, _draw(overlay, frame, rows, time, source))
                canvas.check_reaches(table.frame.max(initial=0), "the tracks")
            return
        except LargerFrameError as larger:
            canvas, overlay = larger.video, new_overlay()


def _draw(overlay: "Overlay", frame: "Frame", tracks: "Tracks", time: float, source: "Video") -> "Image | None":
    """Draw on the frame's planes, or else return its picture. The frame may be larger than the tracks' `source`."""
    import cv2

    if frame.size == source.size:
        image = frame.bgr() if source.is_still else None
        overlay.annotate(frame if image is None else image, tracks, time=time)
        return image
    plain = (frame.original or frame).on_canvas(source.size, float(source.pixel_aspect)).bgr()
    overlay.annotate(drawn := plain.copy(), tracks, time=time)
    (scale, shift), touched = source.points_to(frame), (drawn != plain).any(axis=2).view(np.uint8)
    affine = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])  # OpenCV counts from pixels' centres
    larger, where = (cv2.warpAffine(picture, affine, frame.size) for picture in (drawn, touched))
    return np.asarray(cv2.copyTo(larger, where, frame.bgr()))
