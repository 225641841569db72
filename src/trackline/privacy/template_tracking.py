"""Template tracking: follow an object by its pixels through gaps in its detections, and beyond its track's ends."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from trackline.boxes import areas, clip, enclosing_boxes, grow
from trackline.detect.neural.preprocess import resize
from trackline.io.video import Video, fit, read_ahead
from trackline.privacy.plan.link import is_doubtful
from trackline.privacy.settings import CONFIDENT
from trackline.progress import progress
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.types import Float32s, Floats, Image, Ints

_SIDE = 32
"""The template's width and height. It shows the object with some of its surroundings, such as hair and neck."""
_CONTEXT, _WIDE_CONTEXT = 1.6, 8.0
"""Object sizes across the template, and across the coarse one that is tried when the match is under `_GOOD_MATCH`."""
_GOOD_MATCH = 0.85
_SEARCH = 18
"""Template pixels by which the object may move in a frame: nine tenths of its own size."""
_INNER = slice(6, 26)
_MOST_CHANGE = 0.05
"""Of the size's logarithm, and of the angle in radians, in one frame."""
_DAMPING = 600.0
"""Of that change, times the mismatch. A poor match says little about size and angle."""
_LEARNING = 0.25
"""The share of the template that each frame replaces."""
_DARK = 45.0
"""A mean grey level, of the object and of its surroundings. Black hair in good light is not darkness."""

_offsets = np.arange(-_SEARCH, _SEARCH + 1) / _SEARCH
_PENALTY = (0.08 * np.hypot(*np.meshgrid(_offsets, _offsets))).astype(np.float32)
_X, _Y = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2] * 2)
_WINDOW = np.exp(-(_X**2 + _Y**2) / (2 * (0.3 * _SIDE) ** 2))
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


class Template:
    """Finds the shift by normalised cross-correlation, then size and angle by one Gauss-Newton step (Lucas-Kanade)."""

    def __init__(self, grey: Image, box: Floats) -> None:
        self._centre, self._size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        self._velocity, self._angle = np.zeros(2), 0.0
        self._first = self._last = self._template = _unit(self._cut(grey, self._centre, _SIDE))
        self._surroundings = self._cut(grey, self._centre, _SIDE, _WIDE_CONTEXT)
        self.match = 1.0
        """Correlation with the recent frames."""
        self.match_with_first = 1.0
        """Correlation of the object itself with its first frame."""
        self.match_with_last = 1.0
        """Correlation of the object itself with the frame before."""
        self.dark = False

    @property
    def box(self) -> Floats:
        """(4,) the bounding box of the first box, moved, scaled and turned with the object."""
        half = np.abs(self._axes()).sum(axis=1) / 2
        return np.concatenate([self._centre - half, self._centre + half])

    @property
    def is_lost(self) -> bool:
        """Whether the last frame held no fair match. Noise lowers every match in the dark."""
        return self.match < 0.2 if self.dark else self.match < 0.45 or self.match_with_last < 0.3

    def step(self, grey: Image) -> None:
        """Move to the best match in the next frame, if there is a fair one."""
        centre, raw, self.match = self._find(grey, self._centre + self._velocity)
        if self.match < _GOOD_MATCH:  # the camera may have jumped, and the surroundings show how far
            around = self._search(grey, self._centre, self._surroundings, _WIDE_CONTEXT)
            other = self._find(grey, around)
            if other[2] > self.match + 0.05:
                centre, raw, self.match = other
                self._velocity, self._centre = np.zeros(2), centre
        patch = _unit(raw)
        self.match_with_first = _correlation(patch[_INNER, _INNER], self._first[_INNER, _INNER])
        self.match_with_last = _correlation(patch[_INNER, _INNER], self._last[_INNER, _INNER])
        self.dark = bool(max(cv2.mean(raw)[0], cv2.mean(self._surroundings)[0]) < _DARK)
        if self.match > 0.3:
            self._velocity = 0.7 * self._velocity + 0.15 * (centre - self._centre)
            growth, turn = self._refine(patch)
            self._centre, self._size, self._angle = centre, self._size * np.exp(growth), self._angle + turn
            self._last = patch = _unit(self._cut(grey, centre, _SIDE))
            self._template = (1 - _LEARNING) * self._template + _LEARNING * patch
            self._surroundings = self._cut(grey, centre, _SIDE, _WIDE_CONTEXT)

    def _find(self, grey: Image, expected: Floats) -> tuple[Floats, Float32s, float]:
        """The object's centre near the `expected` one, the patch there, and its correlation with the template."""
        centre = self._search(grey, expected, self._template, _CONTEXT)
        patch = self._cut(grey, centre, _SIDE)
        return centre, patch, _correlation(patch, self._template)

    def _search(self, grey: Image, expected: Floats, template: Float32s, context: float) -> Floats:
        window = self._cut(grey, expected, _SIDE + 2 * _SEARCH, context)
        scores = cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED) - _PENALTY
        _, _, _, (x, y) = cv2.minMaxLoc(scores)
        shift = np.array([x + _peak(scores[y], x), y + _peak(scores[:, x], y)]) - _SEARCH
        return np.asarray(expected + self._axes() @ shift * context / _SIDE)

    def _refine(self, patch: Float32s) -> Floats:
        """The change of log size and of angle that best maps `patch` to the template, by damped least squares."""
        both, aspect = patch + self._template, float(self._size[0] / self._size[1])
        dx, dy = (cv2.Sobel(both, cv2.CV_32F, x, 1 - x, scale=1 / 16) * _WINDOW for x in (1, 0))
        basis = np.stack([dx * _X + dy * _Y, dy * _X * aspect - dx * _Y / aspect, dx, dy]).reshape(4, -1)
        normal = basis @ basis.T + np.diag([1, 1, 0, 0]) * _DAMPING * (1 - self.match) + 1e-3 * np.eye(4)
        change = np.linalg.solve(normal, basis @ ((self._template - patch) * _WINDOW).ravel())
        return np.asarray(change[:2].clip(-_MOST_CHANGE, _MOST_CHANGE) * self.match**2)

    def _axes(self) -> Floats:
        """(2, 2) the object's width and height as column vectors in the picture."""
        cos, sin = np.cos(self._angle), np.sin(self._angle)
        return np.asarray(np.array([[cos, -sin], [sin, cos]]) * self._size)

    def _cut(self, grey: Image, centre: Floats, side: int, context: float = _CONTEXT) -> Float32s:
        """The picture around `centre`, sampled at twice the template's resolution and averaged down."""
        pitch = self._axes() * context / _SIDE / 2
        mapping = np.column_stack([pitch, centre - pitch.sum(axis=1) * (side - 0.5) - 0.5])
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
class _Search:
    """Template tracking from one detection (`row`, in `frame`), one frame at a time, up to the frame `last`."""

    row: int
    frame: int
    last: int
    in_gap: bool
    brief: int
    """Beyond a track's end, the steps after which only a plain match is followed."""
    boxes: dict[int, tuple[float, Floats]] = field(default_factory=dict)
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
        gone = areas(clip(template.box[None], (grey.shape[1], grey.shape[0])))[0] <= 0
        gives_up = self.frames_unlike > patience or (abs(frame - self.frame) > self.brief and not plain)
        going = not gone and (self.in_gap or not (vanished or gives_up))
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
            here = template.box[None] / scale
            if lost > _GRACE * video.rate or areas(clip(here, video.size))[0] <= 0:
                break
            found[number] = grow(here, _DRAWN_MARGIN + min(_DRIFT * mismatch, _MOST_DRIFT))[0]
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
    brief = np.where(sure > 0, brief, np.minimum(2 * hits, int(_DOUBTFUL * fps)))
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
    best: dict[tuple[int, int], tuple[float, Floats, int]] = {}
    for search in searches:
        for frame, (mismatch, box) in search.boxes.items():
            key = int(seen.id[search.row]), frame
            if key not in best or mismatch < best[key][0]:
                best[key] = mismatch, box, search.row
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
    columns = {
        "id": np.append(seen.id, track[~weak]),
        "row": np.append(seen.row, np.full(count, -1)),
        "score": np.append(scores, np.full(count, CONFIDENT)),
        "class_id": np.append(seen.class_id, seen.class_id[row[~weak]]),
        "source": np.append(seen.source, np.full(count, Source.PREDICTED)),
    }
    frames, boxes = np.append(seen.frame, frame[~weak]), np.vstack([boxes, box[~weak]])
    joined = Tracks.of(frames, boxes, **columns, class_names=seen.class_names, footage=seen.footage)
    return joined.sorted_by("id", "frame")
