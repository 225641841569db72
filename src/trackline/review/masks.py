"""The masks under review: the journal's corrections applied to them, and what the page shows of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trackline.boxes import clip, whole_pixels
from trackline.errors import InputError
from trackline.indexing import rows_by, rows_equal_to
from trackline.io.video import Video
from trackline.privacy.edit import add_masks, drop_tracks, exempt
from trackline.privacy.mask_file import read_masks
from trackline.privacy.plan import masked_share
from trackline.privacy.review import risky_moments
from trackline.privacy.validate import on_video
from trackline.review.journal import Choice, Cover, Followed, Trim
from trackline.review.tracks import Json, marks_of, spans_of
from trackline.tables import Source, Tracks
from trackline.types import Floats

_MOST_MOMENTS = 100


class MaskDocument:
    """Masks as `planned`, with what was added and trimmed; and those that are `painted`, after dropping and keeping."""

    def __init__(self, path: Path | None, video: Video, work: Path) -> None:
        self.path, self._video, self._work = path, video, work
        masks = Tracks.of([], np.empty((0, 4))) if path is None else read_masks(path, video)
        masks = on_video(masks, video, "the masks")
        loose = masks.id < 0  # rows added by hand may have no id
        self._base = replace(masks, id=np.where(loose, masks.id.max(initial=0) + 1, masks.id), footage=video.scan())
        self._steps: list[Any] | None = None

    def apply(self, steps: list[Choice | Trim | Cover | Followed]) -> None:
        """Work out the masks after these steps."""
        if steps == self._steps:
            return
        masks, choices, drawn = self._base, dict[int, str](), set()
        for step in steps:
            if isinstance(step, Choice):
                choices |= dict.fromkeys(step.ids, step.do)
            elif isinstance(step, Trim):
                masks = masks.take((masks.id != step.id) | (masks.frame < step.first) | (masks.frame > step.last))
            else:
                masks = add_masks(masks, self._added(step))
                drawn.add(new := int(masks.id.max()))
                choices.pop(new, None)  # it was made for a track that has since been trimmed away
        masks = replace(masks, row=np.arange(len(masks)))
        present = set(np.unique(masks.id).tolist())
        dropped, kept = ([id for id in present if choices.get(id) == word] for word in ("drop", "keep"))
        painted = exempt(drop_tracks(masks, dropped), kept)
        self._shown = masks, np.isin(masks.row, painted.row)
        self.planned, self.painted, self._choices, self._drawn, self._steps = masks, painted, choices, drawn, steps
        self._summary = self._summarise()

    def marks(self, frame: int) -> Json:
        """What to draw on a frame. A mask that will not be painted is faint."""
        masks, is_painted = self._shown
        return marks_of(masks, masks.id, frame, faint=~is_painted[rows_equal_to(masks.frame, frame)])

    def painted_boxes(self, frame: int) -> Floats:
        """The rectangles that an export paints on a frame."""
        return self.painted.box[rows_equal_to(self.painted.frame, frame)]

    def portrait(self, id: int) -> tuple[int, Floats]:
        """A frame that shows a track well, and its box there. Key frames are quickest to read."""
        own = self.planned.take(self.planned.id == id)
        if not len(own):
            raise InputError(f"there is no track {id}")
        central = -np.abs(np.arange(len(own)) - len(own) / 2)
        best = np.lexsort((central, np.isin(own.frame, self._video.key_frames()), own.source == Source.DETECTED))[-1]
        return int(own.frame[best]), own.box[best]

    def summary(self) -> Json:
        """The gallery and the risky moments."""
        return self._summary

    def _summarise(self) -> Json:
        (masks, is_painted), lanes = self._shown, []
        for id, rows in rows_by(masks.id).items():
            lane = {"id": id, "spans": spans_of(masks, rows), "choice": self._choices.get(id, "hide")}
            lanes.append(lane | {"painted": int(is_painted[rows].sum()), "drawn": id in self._drawn})
        moments = [
            {"title": f"Mask {each.id} {each.reason}", "frame": each.frame, "ids": [each.id], "box": each.box.tolist()}
            for each in risky_moments(self.painted)[:_MOST_MOMENTS]
        ]
        return {
            "lanes": lanes,
            "moments": moments,
            "share": masked_share(self.painted),
            "source": self.path and ascii(self.path.name),
        }

    def _added(self, step: Cover | Followed) -> Tracks:
        if isinstance(step, Followed):
            return read_masks(self._work / step.file)
        frames = np.arange(step.first, min(step.last, self._video.length or 0) + 1)
        box = whole_pixels(clip(np.array([step.box]), self._video.size))
        if not len(frames) or not (box[0, 2:] > box[0, :2]).all():
            raise InputError("the rectangle covers nothing: draw it inside the picture")
        return Tracks.of(frames, np.repeat(box, len(frames), axis=0), id=np.ones(len(frames)))
