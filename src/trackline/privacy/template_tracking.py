"""Template tracking through the frames that have no detection: in gaps, and beyond each track's ends."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trackline.boxes import areas, clip, grow, hull
from trackline.io.video import Video, fit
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
class _Walk:
    """A walk from one detection, one frame at a time, in the direction of `last`."""

    row: int
    frame: int
    last: int
    in_gap: bool
    brief: int
    """Beyond a track's end, the steps after which only a plain match is followed."""
    boxes: dict[int, tuple[float, Floats]] = field(default_factory=dict)
    """Per frame reached, the doubt gathered so far and the box."""
    template: Template | None = None
    doubt: float = 0.0
    strange: float = 0.0

    def step(self, frame: int, grey: Image, patience: float) -> bool:
        """Look at the next frame; False once the walk is over."""
        template = self.template
        assert template is not None
        template.step(grey)
        self.doubt += 1.02 - template.match
        plain = min(template.match, template.steadiness) > (0.9 if template.dark else 0.7)
        self.strange = 0 if template.likeness > 0.6 else self.strange + (0 if template.dark else 0.5 if plain else 1)
        vanished = template.is_lost
        gone = areas(clip(template.box[None], (grey.shape[1], grey.shape[0])))[0] <= 0
        tired = self.strange > patience or (abs(frame - self.frame) > self.brief and not plain)
        going = not gone and (self.in_gap or not (vanished or tired))
        if going and not vanished:
            self.boxes[frame] = self.doubt, template.box
        if not going or frame == self.last:
            self.template = None
        return self.template is not None


def follow(video: Video, seen: Tracks, cuts: Ints) -> Tracks:
    """`seen`, which is sorted by id and then frame, with rows for the frames that were reached by the pixels."""
    size, fps = fit(video.size, _LONGEST_SIDE), seen.footage.fps or DEFAULT_FPS
    longest = min(int(_LONGEST * fps), _MEMORY // (size[0] * size[1]))
    scale = np.tile(np.divide(size, video.size), 2)
    walks = _plan_walks(seen, cuts, longest, fps)
    if not walks:
        return seen
    starting = defaultdict(list)
    for walk in walks:
        starting[walk.frame].append(walk)
    first, last = min(min(w.frame, w.last) for w in walks), max(max(w.frame, w.last) for w in walks)
    recent: deque[Image] = deque(maxlen=max(1 + max(w.frame - w.last for w in walks), 1))
    active: list[_Walk] = []
    for frame in progress(video.frames(first, last), "Following", last - first + 1):
        grey = frame.grey(size).copy()
        recent.appendleft(grey)
        active = [walk for walk in active if walk.step(frame.number, grey, _PATIENCE * fps)]
        for walk in starting.pop(frame.number, ()):
            walk.template = Template(grey, seen.box[walk.row] * scale)
            if walk.last > walk.frame:
                active.append(walk)
                continue
            age = 1
            while walk.step(frame.number - age, recent[age], _PATIENCE * fps):
                age += 1
    return _merged(seen, walks, scale)


def follow_both_ways(video: Video, frame: int, box: Floats, first: int, last: int) -> dict[int, Floats]:
    """The box, with a margin, in each frame from `first` to `last` that template tracking reaches from `frame`."""
    size = fit(video.size, _LONGEST_SIDE)
    scale, found = np.tile(np.divide(size, video.size), 2), {frame: grow(box[None], _DRAWN_MARGIN)[0]}
    chunk = max(_MEMORY // 4 // (size[0] * size[1]), 2)

    def greys(start: int, end: int) -> Iterator[tuple[int, Image]]:
        return ((one.number, one.grey(size).copy()) for one in video.frames(start, end))

    ends = range(frame, min(first, frame) - 1, -chunk)
    backward = (pair for end in ends for pair in reversed([*greys(max(end - chunk + 1, min(first, frame)), end)]))
    for way in (greys(frame, max(last, frame)), backward):
        template, doubt, lost = Template(next(way)[1], box * scale), 0.0, 0
        for number, grey in progress(way, "Following"):
            template.step(grey)
            doubt, lost = doubt + 1 - template.match, lost + 1 if template.is_lost else 0
            here = template.box[None] / scale
            if lost > _GRACE * video.rate or areas(clip(here, video.size))[0] <= 0:
                break
            found[number] = grow(here, _DRAWN_MARGIN + min(_DRIFT * doubt, _MOST_DRIFT))[0]
    return found


def _plan_walks(seen: Tracks, cuts: Ints, longest: int, fps: float) -> list[_Walk]:
    """From each trusted detection towards the next and the previous. A longer track is followed further out."""
    best = np.zeros(seen.id.max() + 1)
    np.maximum.at(best, seen.id, seen.score)
    rows = np.flatnonzero(seen.score >= np.clip(best[seen.id] - 0.1, CONFIDENT, _TRUSTED))
    if not len(rows):
        return []
    frame, track = seen.frame[rows], seen.id[rows]
    hits = np.bincount(track)[track]
    brief = (0.2 * fps + 2 * hits).astype(np.int64)
    sure = np.bincount(seen.id, ~is_doubtful(seen) & (seen.score >= CONFIDENT))[track]
    brief = np.where(sure > 0, brief, np.minimum(2 * hits, int(_DOUBTFUL * fps)))
    outward = brief + (_EARNED * fps * np.maximum(sure - ("doubtful" not in seen.extra), 0)).astype(np.int64)
    bounds, shot = np.concatenate([[1], cuts, [(seen.footage.length or 0) + 1]]), np.searchsorted(cuts, frame, "right")
    walks = []
    for way, edge in ((1, bounds[shot + 1] - 1), (-1, bounds[shot])):
        in_gap = np.roll(track, -way) == track
        in_gap[-1 if way > 0 else 0] = False
        steps = np.where(in_gap, np.abs(np.roll(frame, -way) - frame) - 1, np.minimum(outward, np.abs(edge - frame)))
        last = frame + way * np.minimum(steps, longest)
        walks += [
            _Walk(rows[k], int(frame[k]), int(last[k]), in_gap[k], brief[k]) for k in np.flatnonzero(last != frame)
        ]
    return walks


def _merged(seen: Tracks, walks: list[_Walk], scale: Floats) -> Tracks:
    """In each frame, the surer walk's box. It joins a weak detection's box, since either may be the right one."""
    best: dict[tuple[int, int], tuple[float, Floats, int]] = {}
    for walk in walks:
        for frame, (doubt, box) in walk.boxes.items():
            key = int(seen.id[walk.row]), frame
            if key not in best or doubt < best[key][0]:
                best[key] = doubt, box, walk.row
    if not best:
        return seen
    track, frame = np.array(list(best)).T
    doubts, box, row = (np.array(column) for column in zip(*best.values()))
    box = grow(box / scale, np.minimum(_DRIFT * doubts, _MOST_DRIFT)[:, None])
    span = max(seen.frame.max(), frame.max()) + 1
    place = np.searchsorted(keys := seen.id * span + seen.frame, track * span + frame).clip(max=len(seen) - 1)
    weak = keys[place] == track * span + frame
    boxes, scores = seen.box.copy(), seen.score.copy()
    boxes[place[weak]] = hull(boxes[place[weak]], box[weak])
    scores[place[weak]] = np.maximum(scores[place[weak]], CONFIDENT)
    count = int((~weak).sum())
    columns = {
        "id": np.append(seen.id, track[~weak]),
        "row": np.append(seen.row, np.full(count, -1)),
        "score": np.append(scores, np.full(count, CONFIDENT)),
        "class_id": np.append(seen.class_id, seen.class_id[row[~weak]]),
        "source": np.append(seen.source, np.full(count, Source.PREDICTED)),
    }
    frames, boxes = np.append(seen.frame, frame[~weak]), np.vstack([boxes, box[~weak]])
    joined = Tracks.of(frames, boxes, **columns, class_names=seen.class_names, footage=seen.footage)
    return joined.take(np.lexsort((joined.frame, joined.id)))
