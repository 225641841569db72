"""The boxes that the policy `full` may mask: detections, and boxes interpolated in gaps or extrapolated at ends."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trackline.boxes import OUTWARD, areas, clip, enclosing_boxes, extents, grow
from trackline.indexing import expand
from trackline.privacy.plan.area import crowding
from trackline.privacy.plan.link import is_doubtful
from trackline.privacy.settings import CONFIDENT, MaskSettings
from trackline.tables import DEFAULT_FPS, Source, Tracks
from trackline.tracklets import Tracklets
from trackline.tracklets.lines import Window, fit_lines
from trackline.types import Bools, Float32s, Floats, Ints

_JERK = 0.15
"""Seconds. In a gap this short, the object may have made its whole move in any one frame."""
_WIDENING = 0.3
"""Box sizes per second by which the least margin grows away from a detection."""
_DOUBTFUL_REACH = 0.3
"""The share of the reach that is required of a doubtful track. It gets the rest where that is worth the area."""
_LAST_FRAME = 2**62


@dataclass(frozen=True, eq=False)
class Candidates:
    """Columns, sorted by track and then frame."""

    frame: Ints
    track: Ints
    box: Floats
    """The best guess at the object's box."""
    before: Ints
    """The track's nearest detection at or before this frame, or -1."""
    after: Ints
    """Its nearest one at or after this frame, or -1."""
    required: Bools
    """Whether the box is masked whatever it costs."""
    least: Floats
    """The box that a required mask must hold."""
    describe: Callable[[slice], tuple[Float32s, Float32s]]
    """What the margin network knows of some rows: (N, C) of the box, and (N, 4, E) of each edge, measured outwards."""


def list_candidates(seen: Tracks, cuts: Ints, settings: MaskSettings) -> Candidates:
    """The candidates of detections sorted by id and then frame. `cuts` are the first frames of new shots."""
    assert settings.margin is not None and settings.bridge is not None and settings.linger is not None
    history = _History(seen)
    frame, before, after = _places(seen, cuts, history.trust, max(settings.linger, settings.reach))
    a, b = np.where(before < 0, after, before), np.where(after < 0, before, after)
    time = seen.footage.time_of(frame)
    since, until = time - history.time[a], time - history.time[b]
    onward, backward = (
        _extrapolate(seen.box[a], history.leaving[a], since),
        _extrapolate(seen.box[b], history.arriving[b], until),
    )
    gap = since - until
    share = np.divide(since, gap, out=np.zeros(len(gap)), where=gap > 0)[:, None]
    box = (1 - share) * seen.box[a] + share * seen.box[b]
    box[after < 0], box[before < 0] = onward[after < 0], backward[before < 0]
    onward[before < 0], backward[after < 0] = box[before < 0], box[after < 0]

    unseen, trust = np.minimum(np.abs(since), np.abs(until)), np.maximum(history.trust[a], history.trust[b])
    sure = np.bincount(seen.id, ~is_doubtful(seen))[seen.id[a]] > 0
    required = unseen <= settings.reach * trust * np.where(sure, 1, _DOUBTFUL_REACH) + 1e-6
    required = (required | ((a < b) & (gap <= settings.bridge * trust))) & (trust > 0)
    sudden = ((a < b) & (gap <= _JERK))[:, None]
    least = np.where(sudden, enclosing_boxes(box, enclosing_boxes(onward, backward)), box)
    least = grow(least, settings.margin + _WIDENING * np.minimum(unseen, 0.5)[:, None])

    solid = (before == after) & (seen.score[a] >= CONFIDENT)
    cover, usual = crowding(frame, box, solid.astype(np.float64)), areas(seen.box).mean()
    kept = np.flatnonzero(areas(clip(least, seen.footage.size)) > 0)

    def describe(part: slice) -> tuple[Float32s, Float32s]:
        rows = kept[part]
        own, size, first, last = box[rows], extents(box[rows]), a[rows], b[rows]
        near = np.where(np.abs(since[rows]) <= np.abs(until[rows]), first, last)
        limits = np.array([0, 0, *seen.footage.size]) if seen.footage.size else own + OUTWARD * 100 * size
        others = onward[rows], backward[rows], seen.box[first], seen.box[last]
        of_edges = [
            *((other - own) * OUTWARD / size for other in others),
            *(offset[near] / size for offset in history.offsets),
            cover[rows, 1:],
            1 / (1 + 4 * np.maximum((limits - own) * OUTWARD / size, 0)),
        ]
        kinds = [before[rows] == after[rows], first < last, before[rows] < 0, after[rows] < 0, required[rows]]
        timing = [np.sqrt(unseen[rows]), np.sqrt(gap[rows]), np.minimum(share[rows], 1 - share[rows])]
        rest = [np.log(areas(own) / usual) / 4, cover[rows, 0], seen.score[first], seen.score[last]]
        common = np.column_stack([*kinds, *timing, *rest, history.common[near]]).astype(np.float32)
        return common, np.arcsinh(4 * np.stack(of_edges, axis=2, dtype=np.float32)).clip(-3, 3) / 2

    return Candidates(
        frame[kept], seen.id[a[kept]], box[kept], before[kept], after[kept], required[kept], least[kept], describe
    )


class _History:
    """Features of each detection that come from its track: velocity, jitter, scores and length."""

    def __init__(self, seen: Tracks) -> None:
        self.time = time = seen.footage.time_of(seen.frame)
        inputs = Tracklets.of_steps(np.diff(seen.id) == 0), time, seen.box, seen.score + 0.05, np.arange(len(seen))
        self.leaving, self.arriving = (fit_lines(*inputs, Window(*fade)).slope for fade in ((0.25, 0), (0, 0.25)))
        quick, slow = (fit_lines(*inputs, Window(fade, fade)) for fade in (0.08, 0.5))

        # Within a second either way: tracks are kept apart by setting each one after the one before.
        clock = time - time.min() + seen.id * (np.ptp(time) + 4)
        first, stop = np.searchsorted(clock, clock - 1), np.searchsorted(clock, clock + 1, "right")

        def nearby(values: Floats) -> Floats:
            totals = np.append(0, np.cumsum(values))
            return np.asarray(totals[stop] - totals[first])

        followed = seen.source != Source.DETECTED
        evidence = nearby(np.where(followed, 0, np.maximum(seen.score - 0.3, 0))) / 1.5
        trust = np.where(nearby(np.where(seen.score >= CONFIDENT, 1.0, 0.0)) > 0, np.clip(evidence, 0.01, 1), 0)
        np.maximum.at(best := np.zeros(seen.id[-1] + 1), seen.id, trust)
        self.trust = np.where(followed, best[seen.id], trust)
        """From 0 for a detection with no confident one near it, to 1 for as much evidence as three strong ones."""

        hits, fps, size = np.bincount(seen.id), seen.footage.fps or DEFAULT_FPS, extents(seen.box)
        usual = np.column_stack([np.bincount(seen.id, side)[seen.id] / hits[seen.id] for side in size.T])
        shape = np.log(size[:, 0] / size[:, 1])
        offsets = [
            *((fitted.level - seen.box) * OUTWARD for fitted in (quick, slow)),
            quick.scatter,
            slow.scatter,
            0.2 * slow.slope * OUTWARD,
            0.25 * (usual - size),
        ]
        self.offsets = [offset.astype(np.float32) for offset in offsets]
        ends = time[np.searchsorted(seen.id, seen.id)], time[np.searchsorted(seen.id, seen.id, "right") - 1]
        self.common = np.column_stack(
            [
                self.trust,
                nearby(seen.score) / (stop - first),
                (stop - first) / (2 * fps + 1),
                np.log(hits[seen.id]) / 4,
                np.log(seen.score + 0.01) / 3,
                (np.bincount(seen.id, seen.score)[seen.id] / hits[seen.id]),
                *(1 / (1 + 3 * np.abs(time - end)) for end in ends),
                np.clip(shape - np.median(shape), -1.5, 1.5),
                np.clip(shape, -1.5, 0.7),
                np.full(len(time), np.clip(np.log(fps / 20), -1, 0.5)),
            ]
        ).astype(np.float32)


def _places(seen: Tracks, cuts: Ints, trust: Floats, reach: float) -> tuple[Ints, Ints, Ints]:
    """Each candidate's frame, and the rows of the detections before and after it."""
    starts, ends = np.diff(seen.id, prepend=-1) != 0, np.diff(seen.id, append=-1) != 0
    bounds = np.concatenate([[1], cuts, [(seen.footage.length or _LAST_FRAME) + 1]])
    shot = np.searchsorted(cuts, seen.frame, "right")
    longest = (reach * (seen.footage.fps or DEFAULT_FPS) * np.sqrt(np.maximum(trust, 0.1 * seen.score)) + 0.5) // 1
    longest = np.where((trust > 0) | ~(starts & ends), longest, 0).astype(np.int64)
    early = starts * np.minimum(longest, seen.frame - bounds[shot])
    late = np.where(ends, np.minimum(longest, bounds[shot + 1] - 1 - seen.frame), np.diff(seen.frame, append=0) - 1)
    row, step = expand(early + 1 + late)
    step -= early[row]
    return (
        seen.frame[row] + step,
        np.where(step < 0, -1, row),
        np.where(step <= 0, row, np.where(ends[row], -1, row + 1)),
    )


def _extrapolate(box: Floats, velocity: Floats, seconds: Floats) -> Floats:
    """Boxes after some seconds, which may be negative. The size changes by half its trend, and never vanishes."""
    size, moved = extents(box)[:, :2], velocity * seconds[:, None]
    centre = (box[:, :2] + box[:, 2:] + moved[:, :2] + moved[:, 2:]) / 2
    half = size / 2 * np.exp(0.5 * np.tanh((moved[:, 2:] - moved[:, :2]) / size))
    return np.hstack([centre - half, centre + half])
