"""`anonymize`: write a video or a picture with its masks painted on."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from trackline.checks import Fps, checked
from trackline.errors import InputError
from trackline.indexing import rows_equal_to
from trackline.io.kinds import is_table, paths_among
from trackline.io.output import PathLike, check_output
from trackline.io.video import LargerFrameError, Video
from trackline.io.video_writer import Writer, check_video_output, write_video
from trackline.privacy.edit import exempt
from trackline.privacy.paint import paint, paint_frame
from trackline.privacy.plan import describe, plan_masks
from trackline.privacy.settings import Style
from trackline.privacy.validate import on_video
from trackline.progress import progress
from trackline.tables import Tracks

_log = logging.getLogger(__name__)


@checked
def anonymize(
    video: PathLike,
    out: PathLike,
    *,
    masks: Any = None,
    style: Style = "solid",
    keep: Iterable[int] = (),
    sound: bool = True,
    overwrite: bool = False,
    fps: Fps | None = None,
    **planning: Any,
) -> Tracks:
    """Write a copy of a video or still in which faces or plates are hidden. It appears whole or not at all.

    Sound, timing, rotation and colour are kept. Tags, thumbnails, subtitles and data streams are not.

    Parameters
    ----------
    video, out
        A video or a folder of frames, and a .mp4, .mov or .mkv file; or two pictures.
    masks
        The result of `plan_masks`, or a masks file. Exactly these rectangles are painted. By default they are planned.
    style
        "solid" leaves nothing of what it covers. "blur" and "mosaic" leave a few average colours.
    keep
        Ids of tracks to leave visible.
    sound
        Whether to keep the sound.
    overwrite
        Whether `out` may be replaced. It may never be an input.
    fps
        Frames a second of a folder of frames.
    **planning
        `hide`, `detections`, `policy` and the other options of `plan_masks`.

    Returns
    -------
    Tracks
        The masks that were painted.
    """
    if is_table(video):
        raise InputError("anonymize needs a video or a picture: give that first, and the table as masks or detections")
    source = Video(video, fps=fps)
    check_output(out, paths_among(masks, *planning.values()))
    check_video_output(out, source, overwrite=overwrite)
    if masks is None:
        masks = plan_masks(source, keep=keep, **planning)
    elif given := [name for name, value in planning.items() if value is not None]:
        raise InputError(f"{given[0]} has no effect on masks that are already planned: leave one of them out")
    else:
        from trackline.privacy.mask_file import read_masks

        masks = exempt(on_video(read_masks(masks, source), source, "the masks"), keep)
        _log.info("Looked for nothing: only the given masks are painted. %s", describe(masks))
    canvas = source
    while True:
        try:
            with write_video(out, canvas, sound=sound, overwrite=overwrite) as writer:
                _paint_all(source, canvas, masks, style, writer)
            return masks  # type: ignore[no-any-return]
        except LargerFrameError as larger:
            canvas = larger.video


def _paint_all(source: Video, canvas: Video, masks: Tracks, style: Style, writer: Writer) -> None:
    """Write the frames of `canvas` with the masks of `source`, which is the same recording at no larger a size."""
    for frame in progress(canvas.whole_frames(), "Painting", masks.footage.length):
        boxes = masks.box[rows_equal_to(masks.frame, frame.number)]
        if canvas is not source and len(boxes):
            scale, shift = np.tile(source.points_to(frame), 2)
            boxes = boxes * scale + shift
        image = frame.bgr() if source.is_still else None
        if image is not None:
            paint(image, boxes, style)
        elif len(boxes):
            paint_frame(frame, boxes, style)
        writer.write(frame, image)
    canvas.check_reaches(masks.frame.max(initial=0), "the masks")
