"""Follow the pixels through the frames in which the detector is blind: in gaps, and beyond each track's ends."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from trackline.boxes import areas, clip, grow, hull
from trackline.io.video import Video, fit
from trackline.privacy.settings import CONFIDENT
from trackline.progress import progress
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Float32s, Floats, Image, Ints

_LONGEST = 12.0
"""Seconds."""
_PATIENCE = 0.6
"""Seconds for which an object is followed though it no longer looks as it did, unless darkness explains that."""
_EARNED = 2.0
"""Seconds. While the pixels leave no doubt, a track is followed this much further for each detection but its first."""
_LONGEST_SIDE = 1280
_MEMORY = 200_000_000
"""Bytes of recent frames, kept for following backwards."""
_TRUSTED = 0.7
"""Following starts from detections this good. Weaker ones often have poor boxes."""


_SIDE = 32
"""The template's width and height. It shows the object with some of its surroundings, such as hair and neck."""
_CONTEXT = 1.6
_SEARCH = 18
"""Template pixels by which the object may move in a frame: nine tenths of its own size."""
_INNER = slice(6, 26)
_SCALES = (1.0, 0.95, 1.05)
_LEARNING = 0.25
_DARK = 45.0

_offsets = np.arange(-_SEARCH, _SEARCH + 1) / _SEARCH
_PENALTY = (0.08 * np.hypot(*np.meshgrid(_offsets, _offsets))).astype(np.float32)


class Template:
    """An object's look, matched by normalised correlation, which ignores brightness and contrast."""

    def __init__(self, grey: Image, box: Floats) -> None:
        self._centre, self._size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        self._velocity = np.zeros(2)
        self._first = self._last = self._look = _unit(self._cut(grey, self._centre, 1.0, _SIDE))
        self.match = 1.0
        """Correlation with the recent frames."""
        self.likeness = 1.0
        """Correlation of the object itself with its first look."""
        self.steadiness = 1.0
        """Correlation of the object itself with the frame before."""
        self.dark = False

    @property
    def box(self) -> Floats:
        return np.concatenate([self._centre - self._size / 2, self._centre + self._size / 2])

    def step(self, grey: Image) -> None:
        """Move to the best match in the next frame, if there is a fair one."""
        expected = self._centre + self._velocity
        window = self._cut(grey, expected, 1.0, _SIDE + 2 * _SEARCH)
        scores = cv2.matchTemplate(window, self._look, cv2.TM_CCOEFF_NORMED) - _PENALTY
        _, _, _, (x, y) = cv2.minMaxLoc(scores)
        shift = np.array([x + _peak(scores[y], x), y + _peak(scores[:, x], y)]) - _SEARCH
        centre = expected + shift * self._size * _CONTEXT / _SIDE
        patches = [self._cut(grey, centre, scale, _SIDE) for scale in _SCALES]
        matches = [_correlation(patch, self._look) - 0.004 * (scale != 1) for patch, scale in zip(patches, _SCALES)]
        best = int(np.argmax(matches))
        patch, self.match = _unit(patches[best]), matches[best]
        self.likeness = _correlation(patch[_INNER, _INNER], self._first[_INNER, _INNER])
        self.steadiness = _correlation(patch[_INNER, _INNER], self._last[_INNER, _INNER])
        self.dark = bool(patches[best].mean() < _DARK)
        if self.match > 0.3:
            self._velocity = 0.7 * self._velocity + 0.15 * (centre - self._centre)
            self._centre, self._size = centre, self._size * _SCALES[best] ** 0.5
            self._last, self._look = patch, (1 - _LEARNING) * self._look + _LEARNING * patch

    def _cut(self, grey: Image, centre: Floats, scale: float, side: int) -> Float32s:
        """The picture around `centre`, sampled at twice the template's resolution and averaged down."""
        pitch = self._size * scale * _CONTEXT / _SIDE / 2
        corner = centre - pitch * (side - 0.5) - 0.5
        mapping = np.array([[pitch[0], 0, corner[0]], [0, pitch[1], corner[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(grey, mapping, (2 * side, 2 * side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(fine.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA), np.float32)


def _unit(patch: Float32s) -> Float32s:
    mean, deviation = cv2.meanStdDev(patch)
    return (patch - float(mean[0, 0])) / (float(deviation[0, 0]) + 0.05)


def _correlation(a: Float32s, b: Float32s) -> float:
    return float(np.vdot(_unit(a), _unit(b))) / a.size


def _peak(scores: Float32s, place: int) -> float:
    """The offset of the top of a parabola through a score and its neighbours."""
    if not 0 < place < len(scores) - 1:
        return 0.0
    left, middle, right = scores[place - 1 : place + 2].tolist()
    return float((right - left) / (2 * (2 * middle - left - right) + 1e-9))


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
        plain = min(template.match, template.steadiness) > 0.7 and not template.dark
        self.strange = 0 if template.likeness > 0.6 else self.strange + (0 if template.dark else 0.5 if plain else 1)
        vanished = template.match < (0.2 if template.dark else 0.45) or (
            template.steadiness < 0.3 and not template.dark
        )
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
    outward = brief + (_EARNED * fps * (hits - 1)).astype(np.int64)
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
    box = grow(box / scale, np.minimum(0.015 * doubts, 0.12)[:, None])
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
