"""What changes from frame to frame: scene cuts, and the regions that motion does not explain.

The detector skips the rest, and its finds are carried over what it skipped.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trackline.boxes import areas, enclosing_boxes, ious
from trackline.detect.neural.preprocess import resize
from trackline.detect.views import CALL_COST, EVERYWHERE, KEY_PERIOD, Changed, Span, gain_for, is_due
from trackline.io.video import Frame
from trackline.types import Float32s, Floats, Image, Ints

_SHRINK, _WINDOW = 4, 5
"""Frames are compared at a quarter of their size, in windows of so many of those pixels: about the smallest face."""
_SMALLEST = 128
"""Pixels. A picture with a shorter side has too few for the flow, and is searched whole."""
_SUDDEN = 12
"""Grey levels. A window whose difference rises by this much in one frame is searched at once."""
_NOISE, _GRADUAL, _GRADUAL_PERIOD = 4, 10, 0.125
"""Differences beyond the first level add up. A window that reaches the second is searched within so many seconds."""
_CELL = 4
"""Regions are made of cells of so many compared pixels, and reach one cell beyond the change."""
_SPOT_SIDES, _SPOT_FILL, _MOST_SPOTS = (6, 20), 0.6, 8
"""A sudden change is a spot if its box has sides of so many compared pixels, and it fills this share of that."""
_SAME_IOU = 0.5
"""A find that the flow predicts worse is left to linking and template tracking."""
_UPHEAVAL = 0.25
"""When this share of the picture changes at once, as at a cut, the frame before is the last chance to see it."""
_THUMBNAIL = (16, 12)
_LEAST_CHANGE = 14.0
"""Mean difference of the thumbnails, of 255."""
_SPIKE = 3.0
_FLASH = 3
"""A picture that comes back within this many frames was only interrupted."""


class Job(NamedTuple):
    """A frame, and where to search it."""

    frame: Frame
    span: Span
    changed: Changed = EVERYWHERE
    flow: Float32s | None = None
    """(H, W, 2) the shift of each compared pixel back to the frame before, if one continues the other."""

    def whole(self) -> "Job":
        """The same, with the whole picture to be searched."""
        return self._replace(changed=self.changed._replace(regions=None))


def narrowed(jobs: Iterable[Job]) -> Iterator[Job]:
    """The jobs with their flow and, but for key frames and the last of a shot, only the regions that have changed."""
    changes, held = _Changes(), None
    for job in jobs:
        job = changes.step(job)
        if held:
            yield held.whole() if job.flow is None else held
        held = job
    if held:
        yield held.whole()


class _Changes:
    """Warps the frame before by optical flow (DIS; Kroeger et al., 2016), and subtracts it from the next."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._flow.setPatchStride(6)
        self._last: Any = None
        self._usual: Any = None
        self._sums: Any = None
        self._caught_up = 0.0

    def step(self, job: Job) -> Job:
        (width, height), span = job.frame.size, job.span
        if span is None or min(height, width) < _SMALLEST:
            return job
        last, small = self._last, resize(job.frame.grey(), (width // _SHRINK, height // _SHRINK))
        self._last = small
        if last is None:
            self._usual, self._sums = np.zeros_like(small), np.zeros_like(small)
            return job
        flow: Any = self._flow.calc(small, last, None)  # type: ignore[call-overload]
        moved = cv2.remap(last, flow + _grid(*small.shape), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        difference: Any = cv2.convertScaleAbs(cv2.absdiff(small, moved), alpha=gain_for(small))
        difference = cv2.blur(difference, (_WINDOW, _WINDOW))
        self._sums = cv2.add(self._sums, np.maximum(difference, _NOISE) - _NOISE)
        changed = cv2.subtract(difference, self._usual) >= _SUDDEN
        self._usual = cv2.dilate(difference, np.ones((_WINDOW, _WINDOW), np.uint8))
        if np.count_nonzero(changed) > _UPHEAVAL * changed.size:
            self._sums[:], self._caught_up = 0, span[0]
            return job
        spots = _spots(changed) * _SHRINK
        if span[1] - self._caught_up > _GRADUAL_PERIOD + 1e-3:  # the next frame would be too late
            self._caught_up = span[0]
            changed |= self._sums >= _GRADUAL
        self._sums[changed] = 0
        regions = _regions(changed) * _SHRINK
        if is_due(span, KEY_PERIOD) or (areas(regions) + CALL_COST).sum() > 0.8 * width * height:
            self._sums[:], self._caught_up, regions = 0, span[0], None
        return job._replace(changed=Changed(regions, spots), flow=flow)


@lru_cache(maxsize=1)
def _grid(height: int, width: int) -> Float32s:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def _regions(changed: Any) -> Any:
    """(N, 4) boxes around the changed pixels. They may reach beyond the right and the bottom."""
    y, x = np.divmod(np.flatnonzero(changed), changed.shape[1])
    if not len(x):
        return np.zeros((0, 4), np.int64)
    cells = np.zeros([side // _CELL + 2 for side in changed.shape], np.uint8)
    cells[y // _CELL, x // _CELL] = 1
    return _components(cv2.dilate(cells, np.ones((3, 3), np.uint8)))[0] * _CELL


def _spots(sudden: Any) -> Ints:
    """(N, 4) boxes around the patches of these pixels that have a small face's size, the largest first."""
    if np.count_nonzero(sudden) < _SPOT_SIDES[0] ** 2 / 2:
        return EVERYWHERE.spots
    box, filled = _components(sudden.view(np.uint8))
    size = box[:, 2:] - box[:, :2]
    box = box[((size >= _SPOT_SIDES[0]) & (size <= _SPOT_SIDES[1])).all(axis=1) & (filled >= _SPOT_FILL)]
    return np.asarray(box[np.argsort(-areas(box), kind="stable")[:_MOST_SPOTS]])


def _components(marked: Any) -> tuple[Any, Floats]:
    """(N, 4) the box of each connected component, and (N,) the share of it that the component fills."""
    stats = cv2.connectedComponentsWithStats(marked)[2][1:].astype(np.int64)
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]), stats[:, 4] / stats[:, 2:4].prod(axis=1)


class Carrier:
    """Moves each find with the flow. If the detector finds it again there, the frames between get a row for it too."""

    def __init__(self) -> None:
        self._paths = np.zeros((0, 1, 6))
        """(N, frames, 6) each find's row in the recent frames, with a score of 0 before it was found."""

    def step(self, job: Job, found: Floats) -> Floats:
        """(N, 7) frame and row, for the earlier frames that this frame's (N, 6) finds vouch for."""
        paths, filled = self._paths, [np.zeros((0, 7))]
        if job.flow is None:
            paths = paths[:0]
        elif len(paths):
            now = paths[:, -1].copy()
            x, y = ((now[:, :2] + now[:, 2:4]) / (2 * _SHRINK)).astype(int).T
            flow = job.flow[y.clip(0, len(job.flow) - 1), x.clip(0, job.flow.shape[1] - 1)]
            now[:, :4] -= _SHRINK * np.hstack([flow, flow])
            paths = np.concatenate([paths, now[:, None]], axis=1)
            if len(found):
                a, b = np.repeat(now[:, :4], len(found), axis=0), np.tile(found[:, :4], (len(now), 1))
                iou = ious(a, b).reshape(len(now), -1)
                best = iou.argmax(axis=1)
                same = (iou.max(axis=1) > _SAME_IOU) & (iou.argmax(axis=0)[best] == np.arange(len(now)))
                filled += [_between(path, row, job.frame.number) for path, row in zip(paths[same], found[best[same]])]
                paths = paths[~same]
        if job.changed.regions is None or not len(paths):
            self._paths = found[:, None]
        else:
            new = np.zeros((len(found), paths.shape[1], 6))
            new[:, -1] = found
            self._paths = np.concatenate([paths, new])
        return np.concatenate(filled)


def _between(path: Floats, found: Floats, frame: int) -> Floats:
    """The rows between a path's first find and this one. They hold the box both as carried and as corrected."""
    path = path[path[:, 4] > 0]
    steps = np.arange(1, len(path) - 1)
    rows = path[1:-1] + (found - path[-1]) * steps[:, None] / (len(path) - 1)
    rows[:, :4], rows[:, 5] = enclosing_boxes(rows[:, :4], path[1:-1, :4]), found[5]
    return np.column_stack([frame - steps[::-1], rows])


def thumbnail(image: Image) -> Float32s:
    """What `CutFinder` keeps of a BGR frame."""
    coarse = cv2.resize(image, (4 * _THUMBNAIL[0], 4 * _THUMBNAIL[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(coarse, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)


class CutFinder:
    """Finds hard cuts. A false cut would end a mask too early, so flashes, shakes and quick pans do not count."""

    def __init__(self) -> None:
        self._recent: deque[Float32s] = deque(maxlen=_FLASH + 1)
        self._change: list[float] = []
        self._new: list[bool] = []

    def add(self, small: Float32s) -> None:
        """Take the next frame's `thumbnail`."""
        self._change.append(_distance(small, self._recent[-1]) if self._recent else 0.0)
        self._new.append(self._change[-1] > _LEAST_CHANGE and not _alike(small, self._recent[-1]))
        for age, earlier in enumerate(reversed(self._recent)):
            if age and any(self._new[-age - 1 :]) and _distance(small, earlier) < _LEAST_CHANGE:
                self._new[-age - 1 :] = [False] * (age + 1)
        self._recent.append(small)

    def cuts(self) -> Ints:
        """The first frame of each shot but the first."""
        change = np.array(self._change)
        usual = np.median(sliding_window_view(np.pad(change, 4, "reflect"), 9), axis=1)
        return np.flatnonzero(np.array(self._new) & (change > _SPIKE * usual)) + 1


def _distance(a: Float32s, b: Float32s) -> float:
    return float(cv2.norm(a, b, cv2.NORM_L1) / a.size)


def _alike(a: Float32s, b: Float32s) -> bool:
    """Whether two thumbnails differ mostly in brightness, contrast and a small shift."""
    middle = b[2:-2, 2:-2]
    return bool(middle.std(axis=(0, 1)).max() > 1 and cv2.matchTemplate(a, middle, cv2.TM_CCOEFF_NORMED).max() > 0.75)
