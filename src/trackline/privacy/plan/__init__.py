"""`plan_masks`: from a video, a picture or a table of detections to the rectangles that will be hidden."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from trackline.boxes import areas, clip, enclosing_boxes, grow, whole_pixels
from trackline.cpus import preloading
from trackline.errors import InputError
from trackline.indexing import renumber
from trackline.io.kinds import is_table
from trackline.io.output import PathLike
from trackline.privacy.edit import exempt
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.privacy.validate import confident_score, on_video, prepared
from trackline.tables import Detections, Footage, Source, Tracks
from trackline.types import Floats, Ints

if TYPE_CHECKING:
    from trackline.detect.found import Detector
    from trackline.io.video import Video
    from trackline.privacy.detect import Finder

_log = logging.getLogger(__name__)
_STILL_SHARES, _FACE_MARGINS, _OTHER_MARGINS = (0.001, 0.03), (2.2, 1.0), (2.32, 1.45)
"""In a still, a box with this share of the picture gets this many times the least margin. Small boxes err more."""
_MOSTLY_MASKED = 0.6
_NO_CUTS = np.zeros(0, np.int64)


def plan_masks(
    source: Any,
    *,
    hide: str | Iterable[str] | None = None,
    detector: PathLike | Detector | None = None,
    classes: str | Iterable[str | int] | None = None,
    tile: int | None = None,
    detections: Any = None,
    fps: float | None = None,
    keep: Iterable[int] = (),
    **settings: Any,
) -> Tracks:
    """Plan the rectangles to hide in every frame, margins included.

    Parameters
    ----------
    source
        A video, a still or a folder of frames; or detections, as a file or a table.
    hide
        "faces" (the default), "plates" or "faces,plates".
    detector, classes, tile
        Your own detector: an ONNX file, "objects", "hf:NAME" or a function. All that it finds is hidden, or just its
        `classes`. With `tile`, it also looks at tiles of that many pixels.
    detections
        For a video: take the boxes from this file or table, and only the pixels from the video.
    fps
        Frames a second of a table or a folder of frames.
    keep
        Ids of tracks to leave visible.
    **settings
        `policy` ("full", "live" or "hold") and the other fields of `MaskSettings`.

    Returns
    -------
    Tracks
        One row per mask, in frame order. Ids are the same on every run with the same input and settings.
    """
    chosen = MaskSettings.of(**settings)
    may_count_from_0 = False
    looking = hide is not None or detector is not None or tile is not None
    if looking and (detections is not None or is_table(source)):
        raise InputError("these boxes are already detected, and all are hidden: leave out hide, detector and tile")
    if is_table(source):
        if detections is not None:
            raise InputError("the input is already a table of detections: give a video, or leave out detections")
        chosen, found, video, cuts = chosen.filled(pixels=False), _read(source, fps, classes), None, _NO_CUTS
    else:
        from trackline.io.video import Video
        from trackline.privacy.detect import Finder, find_all

        video = source if isinstance(source, Video) else Video(source, fps=fps)
        chosen = chosen.filled(pixels=True, still=video.is_still)
        if detections is None:
            finder = Finder(hide, detector, classes=classes, tile=tile, threads=0 if video.is_still else 1)
            _log.info(finder.summary())
            found, cuts = _detect(video, finder, chosen)
            chosen = replace(chosen, confident=CONFIDENT if chosen.confident is None else chosen.confident)
        else:
            found = _read(detections, video.footage.fps, classes, video)
            cuts = find_all(video, None)[1]
            may_count_from_0 = found.footage.first_frame is None
            found = on_video(found, video, "the detections")
            if chosen.confident is None:  # as low a threshold as for the user's own detector
                chosen = replace(chosen, confident=confident_score(found.score, share=0.3))
    found = prepared(found, chosen)
    if video and settings.get("area") is None and len(sure := found.take(found.score >= CONFIDENT)):
        chosen = replace(chosen, area=min(chosen.area or 1, _close_up_area(sure, video)))
    masks = _plan(found, video, cuts, chosen)
    if may_count_from_0:
        masks = _also_one_frame_later(masks)
    if video:
        masks = replace(masks, box=whole_pixels(masks.box))
    masks = exempt(_numbered(masks), keep)
    _log.log(logging.INFO if len(masks) else logging.WARNING, describe(masks))
    if video and masked_share(masks) > _MOSTLY_MASKED:
        _log.warning("Most of the picture is masked. If it is no close-up, look for false tracks with --review.")
    return masks


def describe(masks: Tracks) -> str:
    """How much a plan hides, in a sentence."""
    if not len(masks):
        return "There are no masks: nothing is hidden."
    guessed, length = int((masks.source != Source.DETECTED).sum()), masks.footage.length
    return (
        f"Masks: {len(masks):,}, of which {guessed:,} have no detection. Tracks: {len(np.unique(masks.id)):,}. "
        f"Frames with a mask: {len(np.unique(masks.frame)):,}{f' of {length:,}' if length else ''}."
        + (f" Share of the picture masked: {masked_share(masks):.1%}." if masks.footage.size and length else "")
    )


def masked_share(masks: Tracks) -> float:
    """The mean share of the picture that is masked, from 0 to 1. The footage's size and length must be known."""
    from trackline.privacy.plan.area import covered_area

    size, length = masks.footage.size, masks.footage.length
    if not (size and length):
        raise InputError("the masks do not say what footage they are for, so their share of it is unknown")
    return min(covered_area(masks.frame, clip(masks.box, size)) / (size[0] * size[1] * length), 1.0)


def _detect(video: Video, finder: Finder, settings: MaskSettings) -> tuple[Detections, Ints]:
    """The detections that are to be masked, with scores on the common scale, and the cuts. Numba loads meanwhile."""
    from trackline.privacy.detect import find_all

    def weigh(*stretch: Any) -> Floats:
        from trackline.privacy.verify import weigh

        return weigh(video, finder, *stretch)

    is_verified = settings.policy == "full" or video.is_still
    with preloading("trackline.privacy.verify", _load_numba):
        found, cuts = find_all(video, finder, skip=settings.policy == "full", weigh=weigh if is_verified else None)
    if not is_verified:
        return replace(found, score=finder.common_scale(found.score, found.class_id)), cuts
    from trackline.privacy.verify import verified

    return verified(video, finder, found, cuts, settings.confident), cuts


def _load_numba() -> None:
    """The first call of any kernel takes a quarter of a second."""
    masked_share(Tracks.of([1], [[0, 0, 1, 1]], id=[1], footage=Footage(length=1, size=(1, 1))))


def _close_up_area(found: Detections, video: Video) -> float:
    """The area budget that adds a fifth of the picture to the detections: more would blank a close-up entirely."""
    picture = video.size[0] * video.size[1] * len(np.unique(found.frame))
    return float(1 + 0.2 * picture / areas(clip(found.box, video.size)).sum())


def _read(
    source: Any, fps: float | None, classes: str | Iterable[str | int] | None, video: Video | None = None
) -> Detections:
    from trackline.detect.choose import class_numbers
    from trackline.io.tables.files import read_detections

    found = replace(read_detections(source, fps=fps, video=video), extra={})
    _log.info("Looked for nothing: only the given detections are used.")
    return found if classes is None else found.take(np.isin(found.class_id, class_numbers(classes, found.class_names)))


def _plan(found: Detections, video: Video | None, cuts: Ints, settings: MaskSettings) -> Tracks:
    assert settings.margin is not None
    if not len(found) or (video and video.is_still):
        # One picture has no other frame to speak for a doubtful detection, so the threshold is lower.
        found = found.take(found.score >= 0.6 * CONFIDENT)
        share = areas(found.box) / np.prod(found.footage.size or 1)
        face, other = (np.interp(np.log(share), np.log(_STILL_SHARES), one) for one in (_FACE_MARGINS, _OTHER_MARGINS))
        is_face = (found.class_id == 0) & (found.class_names[:1] == ("face",))
        margin = np.where(is_face, face, other) * settings.margin
        box = clip(grow(found.box, margin[:, None]), found.footage.size)
        shared = {"class_id": found.class_id, "class_names": found.class_names, "footage": found.footage}
        return Tracks.of(found.frame, box, id=np.arange(1, len(found) + 1), **shared)
    if settings.policy != "full":
        from trackline.privacy.plan.online import plan_online

        return plan_online(found, settings)

    from trackline.privacy.plan.link import credible, link_detections, merge_duplicates
    from trackline.privacy.plan.margins import plan_full

    seen = link_detections(found, cuts)
    if video and len(seen := credible(seen)):
        from trackline.privacy.follow import follow

        seen = merge_duplicates(follow(video, seen, cuts))
    return plan_full(seen, cuts, settings) if len(seen) else seen


def _also_one_frame_later(masks: Tracks) -> Tracks:
    """Masks that also hold their track's mask of the frame before, for detections that may count frames from 0.

    The reader settles that wherever the table or the video shows it. Where neither does, no guess is safe.
    """
    masks = masks.sorted_by("id", "frame")
    goes_on = (np.diff(masks.id, append=-1) == 0) & (np.diff(masks.frame, append=0) == 1) & (masks.id > 0)
    box, later = masks.box.copy(), 1 + np.flatnonzero(goes_on)
    box[later] = enclosing_boxes(box[later], box[later - 1])
    ends = np.flatnonzero(~goes_on & (masks.frame < (masks.footage.length or 0)))
    masks = replace(masks, box=box).take(np.append(np.arange(len(box)), ends))
    added = np.arange(len(masks)) >= len(box)
    frame = masks.frame + added
    row, source = np.where(added, -1, masks.row), np.where(added, Source.PREDICTED, masks.source)
    return replace(masks, frame=frame, time=masks.footage.time_of(frame), row=row, source=source)


def _numbered(masks: Tracks) -> Tracks:
    """The masks that show, in frame order, with ids from 1 in order of appearance."""
    shown = np.flatnonzero(areas(masks.box) > 0)
    masks = masks.take(shown[np.lexsort((masks.box[shown, 0], masks.frame[shown]))])
    masks = replace(masks, id=renumber(np.where(masks.id > 0, masks.id, -np.arange(len(masks)))))
    return masks.sorted_by("frame", "id")
