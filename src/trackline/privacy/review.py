"""A page of the moments at which a plan is most likely to leak."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trackline.io.output import PathLike
from trackline.io.page import clock, write_page
from trackline.io.video import Frame, Video, fit
from trackline.io.video.stills import data_url
from trackline.privacy.paint import paint
from trackline.privacy.plan import describe
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Floats

MOST_MOMENTS = 60
_LONG_GAP = 0.25
"""Seconds."""
_APART = 0.4
"""Seconds between two listed moments of one object."""
_END_RISKS = {"mid-picture": 1.0, "at the border": 0.2, "at a cut": 0.05}
_THUMBNAIL = 480


@dataclass(frozen=True)
class Moment:
    """A frame to look at, and where in it."""

    risk: float
    frame: int
    id: int
    box: Floats
    reason: str

    def repeats(self, other: "Moment") -> bool:
        """Whether a moment at about the same time shows the same thing. One at a cut repeats any other."""
        overlap = (self.box[:2] < other.box[2:]).all() and (other.box[:2] < self.box[2:]).all()
        return bool(self.id == other.id or overlap or self.reason.endswith("at a cut"))


def risky_moments(masks: Tracks) -> list[Moment]:
    """Long stretches with no detection, and the first bare frames beside tracks that begin or end mid-picture.

    The riskiest come first: long gaps, and the ends of well-seen tracks. Of moments that are close in time and place,
    only the riskiest is listed.
    Where every track ends and others begin, the shot has changed, which is a small risk.
    """
    fps, size, length = masks.footage.fps or DEFAULT_FPS, masks.footage.size, masks.footage.length
    order, moments = np.lexsort((masks.frame, masks.id)), []
    runs_on = (np.diff(masks.id[order]) == 0) & (np.diff(masks.frame[order]) == 1)
    busy = np.unique(masks.frame)
    cuts = set(np.setdiff1d(busy[:-1][np.diff(busy) == 1], masks.frame[order[:-1][runs_on]]).tolist())
    for rows in np.split(order, np.flatnonzero(np.diff(masks.id[order])) + 1) if len(order) else ():
        id, frames = int(masks.id[rows[0]]), masks.frame[rows]
        seen = frames[masks.source[rows] == Source.DETECTED]
        weight = min(len(seen) / fps, 1.0)
        for k in np.flatnonzero(np.diff(seen) - 1 >= _LONG_GAP * fps):
            middle, seconds = int(seen[k] + seen[k + 1]) // 2, (seen[k + 1] - seen[k] - 1) / fps
            box = masks.box[rows[np.searchsorted(frames, middle)]]
            moments.append(Moment(seconds * (0.5 + weight), middle, id, box, f"is not detected for {seconds:.1f} s"))
        for row, step, reason in (
            (rows[0], -1, "begins in the next frame"),
            (rows[-1], 1, "ended in the frame before"),
        ):
            box, frame = masks.box[row], int(masks.frame[row]) + step
            at_border = size is not None and (box[:2].min() <= 0 or (box[2:] >= size).any())
            if 1 <= frame <= (length or frame):
                at_cut = min(frame, frame - step) in cuts
                where = "at a cut" if at_cut else "at the border" if at_border else "mid-picture"
                moments.append(Moment(weight * _END_RISKS[where], frame, id, box, f"{reason}, {where}"))
    return _distinct(moments, int(min(_APART * fps, 1000)))


def _distinct(moments: list[Moment], apart: int) -> list[Moment]:
    """The moments, riskiest first, less those within `apart` frames of a riskier one about the same object or cut."""
    listed, by_period = [], defaultdict[int, list[Moment]](list)
    for moment in sorted(moments, key=lambda moment: -moment.risk):
        period = moment.frame // (apart + 1)
        near = (other for step in (-1, 0, 1) for other in by_period[period + step])
        if not any(abs(other.frame - moment.frame) <= apart and moment.repeats(other) for other in near):
            listed.append(moment)
            by_period[period].append(moment)
    return listed


def write_review(masks: Tracks, video: PathLike | None, out: PathLike, *, title: str = "") -> None:
    """Write one self-contained page. Its thumbnails, which need `video`, have the masks painted on."""
    moments = risky_moments(masks)
    shown = moments[:MOST_MOMENTS]
    pictures: dict[int, str] = {}
    for frame in Video(video).pick(moment.frame for moment in shown) if video and shown else ():
        pictures |= {k: _thumbnail(frame, masks, one.box) for k, one in enumerate(shown) if one.frame == frame.number}
    times = masks.footage.time_of(np.array([moment.frame for moment in shown], np.int64))
    cards: list[dict[str, Any]] = [
        vars(moment) | {"time": clock(time, 2), "picture": pictures.get(k)}
        for k, (moment, time) in enumerate(zip(shown, times))
    ]
    values = {"title": title, "summary": describe(masks), "cards": cards, "total": len(moments)}
    write_page(out, Path(__file__).with_suffix(".html"), values)


def _thumbnail(frame: Frame, masks: Tracks, box: Floats) -> str:
    image, size = frame.bgr(), fit(frame.size, _THUMBNAIL)
    paint(image, masks.box[masks.frame == frame.number])
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    x1, y1, x2, y2 = (np.clip(box, 0, frame.size * 2) * size[0] / frame.size[0]).astype(int).tolist()
    cv2.rectangle(small, (x1 - 2, y1 - 2), (x2 + 2, y2 + 2), (0, 200, 255), 2)
    return data_url(np.asarray(small))
