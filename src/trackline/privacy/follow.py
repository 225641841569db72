"""Follow an object by its pixels through gaps in its detections, and beyond its track's ends."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trackline.boxes import areas, enclosing_boxes, grow
from trackline.detect.neural.preprocess import resize
from trackline.detect.views import KEY_PERIOD
from trackline.io.video import Video, fit, read_ahead
from trackline.privacy.plan.link import is_doubtful
from trackline.privacy.settings import CONFIDENT
from trackline.privacy.template import Template
from trackline.progress import progress
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Floats, Image, Ints

_LONGEST = 12.0
"""Seconds."""
_PATIENCE = 0.6
"""Seconds for which an object is followed though it no longer looks as it did, unless darkness explains that."""
_EARNED = 2.0
"""Seconds. While the match is clear, a track is followed this much further for each confident detection.

The first does not count, unless the detections were verified.
"""
_DOUBTFUL = 0.35
"""Seconds for which a track with only doubtful detections is followed, at most."""
_CHEAP = 0.0006
"""Seconds times the share of the picture. A `_TRUSTED` detection is followed so far, even if it is the only one."""
_LONGEST_SIDE = 1280
_MEMORY = 200_000_000
"""Bytes of recent frames, kept for following backwards."""
_DRIFT, _MOST_DRIFT = 0.015, 0.12
"""The margin, in object sizes, that is added for each unit of summed mismatch, and its limit."""
_DRAWN_MARGIN, _GRACE = 0.12, 0.3
"""A rectangle that a user drew gets this margin, and may be lost for this many seconds."""
_TRUSTED = 0.7
"""Following starts from detections this good. Weaker ones often have poor boxes."""


@dataclass
class _Search:
    """Template tracking from one detection (`row`, in `frame`), one frame at a time, up to the frame `last`."""

    row: int
    frame: int
    last: int
    in_gap: bool
    brief: int
    """Beyond a track's end, the steps after which only a plain match is followed."""
    boxes: dict[int, tuple[float, tuple[float, ...]]] = field(default_factory=dict)
    """Per frame reached, the mismatch gathered so far and the box."""
    template: Template | None = None
    mismatch: float = 0.0
    frames_unlike: float = 0.0

    def step(self, frame: int, grey: Image, patience: float) -> bool:
        """Follow the object into the next frame. Returns False once the search is over."""
        template = self.template
        assert template is not None
        template.step(grey)
        self.mismatch += 1.02 - template.match
        plain = min(template.match, template.match_with_last) > (0.9 if template.dark else 0.7)
        self.frames_unlike = (
            0 if template.match_with_first > 0.6 else self.frames_unlike + (0 if template.dark else 0.5 if plain else 1)
        )
        vanished = template.is_lost
        gives_up = self.frames_unlike > patience or (abs(frame - self.frame) > self.brief and not plain)
        going = not template.has_left and (self.in_gap or not (vanished or gives_up))
        if going and not vanished:
            self.boxes[frame] = self.mismatch, template.box
        if not going or frame == self.last:
            self.template = None
        return self.template is not None


def follow(video: Video, seen: Tracks, cuts: Ints) -> Tracks:
    """`seen`, which is sorted by id and then frame, with rows for the frames that were reached by the pixels."""
    size, fps = fit(video.size, _LONGEST_SIDE), seen.footage.fps or DEFAULT_FPS
    longest = min(int(_LONGEST * fps), _MEMORY // (size[0] * size[1]))
    scale = np.tile(np.divide(size, video.size), 2)
    searches = _plan_searches(seen, cuts, longest, fps)
    if not searches:
        return seen
    starting = defaultdict(list)
    for search in searches:
        starting[search.frame].append(search)
    depth = np.zeros(max(max(w.frame, w.last) for w in searches) + 2, np.int64)
    for search in searches:
        depth[min(search.frame, search.last)] += 1
        depth[max(search.frame, search.last) + 1] -= 1
    needed = np.flatnonzero(np.cumsum(depth))
    greys = read_ahead(((one.number, resize(one.grey(), size).copy()) for one in video.pick(needed)), batch=4)
    recent: deque[Image] = deque(maxlen=max(1 + max(w.frame - w.last for w in searches), 1))
    active: list[_Search] = []
    for frame, grey in progress(greys, "Following", len(needed)):
        recent.appendleft(grey)
        active = [search for search in active if search.step(frame, grey, _PATIENCE * fps)]
        for search in starting.pop(frame, ()):
            search.template = Template(grey, seen.box[search.row] * scale)
            if search.last > search.frame:
                active.append(search)
                continue
            age = 1
            while search.step(frame - age, recent[age], _PATIENCE * fps):
                age += 1
    return _merged(seen, searches, scale)


def follow_both_ways(video: Video, frame: int, box: Floats, first: int, last: int) -> dict[int, Floats]:
    """The box, with a margin, in each frame from `first` to `last` that template tracking reaches from `frame`."""
    size = fit(video.size, _LONGEST_SIDE)
    scale, found = np.tile(np.divide(size, video.size), 2), {frame: grow(box[None], _DRAWN_MARGIN)[0]}
    chunk = max(_MEMORY // 4 // (size[0] * size[1]), 2)

    def greys(start: int, end: int) -> Iterator[tuple[int, Image]]:
        return ((one.number, resize(one.grey(), size).copy()) for one in video.frames(start, end))

    ends = range(frame, min(first, frame) - 1, -chunk)
    backward = (pair for end in ends for pair in reversed([*greys(max(end - chunk + 1, min(first, frame)), end)]))
    for way in (greys(frame, max(last, frame)), backward):
        template, mismatch, lost = Template(next(way)[1], box * scale), 0.0, 0
        for number, grey in progress(way, "Following"):
            template.step(grey)
            mismatch, lost = mismatch + 1 - template.match, lost + 1 if template.is_lost else 0
            if lost > _GRACE * video.rate or template.has_left:
                break
            margin = _DRAWN_MARGIN + min(_DRIFT * mismatch, _MOST_DRIFT)
            found[number] = grow(np.array([template.box]) / scale, margin)[0]
    return found


def _plan_searches(seen: Tracks, cuts: Ints, longest: int, fps: float) -> list[_Search]:
    """A search from each trusted detection towards the next and the previous. Longer tracks are followed further."""
    best = np.zeros(seen.id.max() + 1)
    np.maximum.at(best, seen.id, seen.score)
    rows = np.flatnonzero(seen.score >= np.clip(best[seen.id] - 0.1, CONFIDENT, _TRUSTED))
    if not len(rows):
        return []
    frame, track = seen.frame[rows], seen.id[rows]
    hits = np.bincount(track)[track]
    brief = (0.2 * fps + 2 * hits).astype(np.int64)
    sure = np.bincount(seen.id, ~is_doubtful(seen) & (seen.score >= CONFIDENT))[track]
    cheap = (_CHEAP * fps * np.prod(seen.footage.size or 1) / areas(seen.box[rows])).astype(np.int64)
    cheap *= seen.score[rows] >= _TRUSTED
    brief = np.where(sure > 0, brief, np.minimum(np.maximum(2 * hits, cheap), int(_DOUBTFUL * fps)))
    if "angle" in seen.extra:  # a face that is not upright is looked for only now and then
        brief = np.maximum(brief, (seen.extra["angle"][rows] != 0) * int(KEY_PERIOD * fps))
    outward = brief + (_EARNED * fps * np.maximum(sure - ("doubtful" not in seen.extra), 0)).astype(np.int64)
    bounds, shot = np.concatenate([[1], cuts, [(seen.footage.length or 0) + 1]]), np.searchsorted(cuts, frame, "right")
    searches = []
    for way, edge in ((1, bounds[shot + 1] - 1), (-1, bounds[shot])):
        in_gap = np.roll(track, -way) == track
        in_gap[-1 if way > 0 else 0] = False
        steps = np.where(in_gap, np.abs(np.roll(frame, -way) - frame) - 1, np.minimum(outward, np.abs(edge - frame)))
        last = frame + way * np.minimum(steps, longest)
        searches += [
            _Search(rows[k], int(frame[k]), int(last[k]), in_gap[k], brief[k]) for k in np.flatnonzero(last != frame)
        ]
    return searches


def _merged(seen: Tracks, searches: list[_Search], scale: Floats) -> Tracks:
    """`seen` with the searches' best matching box in each frame. It also covers a weak detection there."""
    best: dict[tuple[int, int], tuple[float, tuple[float, ...], int]] = {}
    for search in searches:
        for frame, (mismatch, reached) in search.boxes.items():
            key = int(seen.id[search.row]), frame
            if key not in best or mismatch < best[key][0]:
                best[key] = mismatch, reached, search.row
    if not best:
        return seen
    track, frame = np.array(list(best)).T
    mismatches, box, row = (np.array(column) for column in zip(*best.values()))
    box = grow(box / scale, np.minimum(_DRIFT * mismatches, _MOST_DRIFT)[:, None])
    span = max(seen.frame.max(), frame.max()) + 1
    place = np.searchsorted(keys := seen.id * span + seen.frame, track * span + frame).clip(max=len(seen) - 1)
    weak = keys[place] == track * span + frame
    boxes, scores = seen.box.copy(), seen.score.copy()
    boxes[place[weak]] = enclosing_boxes(boxes[place[weak]], box[weak])
    scores[place[weak]] = np.maximum(scores[place[weak]], CONFIDENT)
    count = int((~weak).sum())
    columns: dict[str, Any] = {
        "id": np.append(seen.id, track[~weak]),
        "row": np.append(seen.row, np.full(count, -1)),
        "score": np.append(scores, np.full(count, CONFIDENT)),
        "class_id": np.append(seen.class_id, seen.class_id[row[~weak]]),
        "source": np.append(seen.source, np.full(count, Source.PREDICTED)),
        "extra": {name: np.append(column, column[row[~weak]]) for name, column in seen.extra.items()},
    }
    frames, boxes = np.append(seen.frame, frame[~weak]), np.vstack([boxes, box[~weak]])
    joined = Tracks.of(frames, boxes, **columns, class_names=seen.class_names, footage=seen.footage)
    return joined.sorted_by("id", "frame")
