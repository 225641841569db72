"""A simulated detector, with its faults drawn at random for each sequence."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from trackline.boxes import areas, as_points, clip, extents, padded, share_inside
from trackline.core.table_matching import overlapping_pairs
from trackline.indexing import expand
from trackline.tables import DEFAULT_FPS, Detections, Tracks
from trackline.train.simulation.noise import log_uniform, wander
from trackline.types import Bools, Floats, Ints

PART = 4
"""The class of a box that lies on another object, which does not hide it. Whole objects have classes 0 to 3."""

Drift = Callable[[int, float], Floats]
"""Gives (rows, columns) noise that changes along each object's life with a time constant of so many seconds."""


def detect(truth: Tracks, impostor: Bools, rng: Generator) -> Detections:
    """What a detector might find. `truth` is in frame order; its `score` is the share not hidden by scenery.

    Hidden and small objects score less, are missed more and get worse boxes, and errors last for several frames.
    The `impostor` rows are things that only look like the objects, and score less. Some detectors, more of them in
    sparse scenes, are clean: they make no false detection, and their scores, of whatever level, say nothing.
    """
    drift, (visible, blocker) = drift_along(truth.id, truth.footage.fps, rng), _visibility(truth, rng)
    model = _clean if rng.random() < (0.35 if len(truth) < 5 * np.ptp(truth.frame) else 0.1) else _faulty
    source, frame, box, score = model(truth, impostor, visible, blocker, drift, rng)
    size = extents(truth.box)
    if truth.box.min() >= 0 and truth.footage.size:
        box = clip(box, truth.footage.size)
    if np.ptp(size) < 1e-6:  # points
        box = padded(as_points(box), size[0])
        score = score if rng.random() < 0.3 else np.ones(len(score))
    classes = _classes(truth, drift, rng)[source]
    found = Detections.of(frame, box, score=score.round(3), class_id=classes, footage=truth.footage)
    return found.take(np.flatnonzero((box[:, 2:] > box[:, :2]).all(axis=1)))


def drift_along(ids: Ints, fps: float | None, rng: Generator) -> Drift:
    """The `Drift` of rows in frame order that belong to the objects `ids`."""
    by_object = np.argsort(ids, kind="stable")

    def drift(columns: int, seconds: float) -> Floats:
        noise = np.empty((len(ids), columns))
        noise[by_object] = wander(rng, noise.shape, seconds * (fps or DEFAULT_FPS))
        return noise

    return drift


def _clean(
    truth: Tracks, impostor: Bools, visible: Floats, blocker: Ints, drift: Drift, rng: Generator
) -> tuple[Ints, Ints, Floats, Floats]:
    """A good detector's rows, in the form of `_faulty`: white noise on the boxes, few misses, a score per class."""
    size = extents(truth.box)
    size = size if rng.random() < 0.5 else np.sqrt(size * np.median(size))
    box = truth.box + size * log_uniform(rng, 0.001, 0.05) * rng.standard_normal(size.shape)
    level = rng.uniform(0.25, 1, PART + 1)[truth.class_id]
    level += rng.choice([0, 0.1]) * rng.standard_normal(truth.id.max() + 1)[truth.id]
    score = np.clip(level + log_uniform(rng, 0.003, 0.15) * rng.uniform(-1, 1, len(truth)), 0.21, 1)
    missed = rng.random(len(truth)) < rng.choice([0, log_uniform(rng, 0.01, 0.2)])
    rows = np.flatnonzero(~missed & ~impostor & (visible * truth.score > rng.choice([0, rng.uniform(0.1, 0.6)])))
    return rows, truth.frame[rows], box[rows], score[rows]


def _faulty(
    truth: Tracks, impostor: Bools, visible: Floats, blocker: Ints, drift: Drift, rng: Generator
) -> tuple[Ints, Ints, Floats, Floats]:
    """Each detection's row of `truth`, frame, box and score, after a threshold and NMS."""
    size, objects = extents(truth.box), truth.id.max() + 1
    height, classes = size[:, 3], truth.class_id
    usual = np.array([np.median(height[classes == k]) if (classes == k).any() else 1 for k in range(PART + 1)])[classes]
    # The quality is the log-odds of being found.
    quality = (visible * truth.score - rng.uniform(0.03, 0.5)) * rng.uniform(5, 9)
    quality = np.minimum(
        np.minimum(quality, 4 * np.log(height / usual / log_uniform(rng, 0.15, 0.9)) + 1), rng.uniform(2.5, 5)
    )
    quality = np.where(impostor, np.minimum(quality, rng.normal(rng.uniform(-1, 0.9), 0.6, objects)[truth.id]), quality)
    quality += rng.uniform(0.1, 1.1) * drift(1, 0.8)[:, 0] + log_uniform(rng, 0.15, 1) * rng.standard_normal(len(truth))
    poor = 1 / (1 + np.exp(quality - 1))[:, None]

    # Most detectors' errors last, and are far larger where the score is low. Others only jitter.
    lasting = rng.uniform(0.4, 0.88) * (rng.random() < 0.87)
    error = lasting * drift(4, log_uniform(rng, 0.1, 0.8)) + (1 - lasting) * rng.standard_t(
        4 if lasting else 30, size.shape
    )
    error += lasting * rng.uniform(0, 0.8) * drift(4, 3)
    error[:, 2:] += rng.uniform(0, 0.6) * error[:, :2]
    noise = log_uniform(rng, 0.007, 0.08) * (usual / height)[:, None] ** 0.3
    noise = noise * (1 + rng.uniform(0, 2) * poor) + (lasting > 0) * rng.uniform(0.03, 0.27) * poor**2
    upright = np.clip(size[:, :1] / size[:, 1:2], 0.4, 1) ** (np.array([0, 0.8, 0, 0.6]) * (rng.random() < 0.8))
    box = truth.box + size * noise * error * upright
    pull = np.clip(rng.uniform(0, 0.35) * (1 - visible[:, None]) * (1 + drift(4, 0.3)), 0, 1)
    box += pull * np.clip(truth.box[blocker] - box, -size, size)  # towards the object in front
    quality -= rng.uniform(0, 2.5) * np.abs((box - truth.box) / size).sum(1) - 0.5

    # A part box lacks one side of its object. It comes in place of the whole box, or beside it.
    cut = np.eye(4)[rng.integers(4, size=objects)] * [1, 1, -1, -1] * rng.uniform(0.2, 0.55, (objects, 1))
    partial = box + cut[truth.id] * size
    prone = 2 * (1 - visible) + rng.normal(rng.uniform(-6, -2), 0.7, objects)[truth.id]
    box = np.where(prone[:, None] + drift(1, log_uniform(rng, 0.03, 0.4)) > 0, partial, box)
    second = np.flatnonzero(prone + drift(1, 0.5)[:, 0] > 0)
    seen = rng.random(len(truth)) > log_uniform(rng, 0.001, 0.12)
    seen &= drift(1, log_uniform(rng, 0.3, 3))[:, 0] < rng.choice([9, 9, rng.uniform(1.3, 2.5)])
    found = np.flatnonzero(seen & ~(impostor & (lasting == 0)))
    # A double lies beside its object, or halfway to the one in front, and may stay for a while.
    urge = drift(1, log_uniform(rng, 0.05, 1))[:, 0] + 0.5 * rng.standard_normal(len(truth)) + 1.5 * (1 - visible)
    extra = np.flatnonzero(urge > (rng.uniform(1, 3.5) if lasting else 4))
    double = size * (0.2 * drift(4, 0.6) + 0.25 * drift(1, 1.5) * [1, 0, 1, 0] + rng.normal(0, 0.05, size.shape))
    double = (double + box + rng.uniform(0, 0.5) * np.clip(truth.box[blocker] - box, -size, size))[extra]
    doubt = (rng.uniform(0.8, 2.2) + 0.8 * drift(1, 0.5)[:, 0] + 0.5 * rng.standard_normal(len(truth)))[extra]
    parts = [
        (found, truth.frame[found], box[found], quality[found]),
        (second, truth.frame[second], partial[second], quality[second] - rng.exponential(1.5, len(second))),
        (extra, truth.frame[extra], double, np.minimum(quality[extra], 1) - np.abs(doubt)),
        _clutter(truth, rng),
    ]
    source, frame, box, quality = (np.concatenate(column) for column in zip(*parts))
    order = np.argsort(frame, kind="stable")
    order = order[(box[order, 2:] > box[order, :2] + 1).all(1) & (quality[order] > -4)]
    source, frame, box, quality = source[order], frame[order], box[order], quality[order]

    saturated = rng.random() < 0.35
    score = 1 / (1 + np.exp(-quality * (rng.uniform(1.5, 3) if saturated else rng.uniform(0.8, 1.4))))
    if not saturated:  # the score of a clear object still tells how good its box is, and depends on class and size
        score *= rng.uniform(0.88, 0.98) - rng.uniform(0, 0.15) / (1 + np.exp(0.6 * (quality - 2)))
        score *= np.where(rng.random(PART + 1) < [0.08, *[0.3] * PART], rng.uniform(0.45, 1, PART + 1), 1)[
            classes[source]
        ]
        score *= np.clip(height[source] / np.quantile(height, 0.8), 0.1, 1) ** (
            rng.uniform(0, 0.45) * (rng.random() < (0.2 if lasting else 0.8))
        )
    keep = score > rng.choice([0.05, 0.1, 0.1, 0.1, 0.25, 0.3, 0.4, 0.5]) * score.max(initial=0)
    pairs = overlapping_pairs(frame, box, frame, box)
    beaten = (pairs["gain"] > rng.uniform(0.33, 0.8)) & (quality[pairs["column"]] > quality[pairs["row"]])
    keep[pairs["row"][beaten]] = False
    return source[keep], frame[keep], box[keep], score[keep]


def _visibility(truth: Tracks, rng: Generator) -> tuple[Floats, Ints]:
    """Each box's share that no box in front covers, and the box that covers most. A lower foot is in front.

    Some objects, such as insects, fill little of their boxes and hide little.
    """
    pairs, part = overlapping_pairs(truth.frame, truth.box, truth.frame, truth.box), truth.class_id == PART
    back, front = pairs["row"], pairs["column"]
    pairs = pairs[(truth.box[front, 3] > truth.box[back, 3]) & (part[front] == part[back])]
    back, front, area = pairs["row"], pairs["column"], areas(truth.box)
    cover = min(rng.uniform(0, 3.5), 0.92) * share_inside(pairs["gain"], area[back], area[front])
    blocker, order = np.arange(len(truth)), np.argsort(cover)
    blocker[back[order]] = front[order]
    return np.exp(np.bincount(back, np.log1p(-cover), len(truth))), blocker


def _classes(truth: Tracks, drift: Drift, rng: Generator) -> Ints:
    """The class given to each row: none at all, the true one, or for some objects a similar one now and then."""
    if rng.random() < 0.35:
        return np.full(len(truth), -1)
    objects = truth.id.max() + 1
    mixed = rng.integers(4, size=objects) * (rng.random(objects) < rng.choice([0, 0, 0.2, 1]))
    classes = truth.class_id if truth.class_id.any() else mixed[truth.id]
    prone = rng.normal(rng.uniform(-5, -1), 1, objects)[truth.id] + drift(1, log_uniform(rng, 0.02, 0.6))[:, 0]
    confused: Ints = np.where(prone > 0, classes ^ np.where(rng.random(objects) < 0.9, 1, 2)[truth.id], classes)
    return confused


def _clutter(truth: Tracks, rng: Generator) -> tuple[Ints, Ints, Floats, Floats]:
    """False alarms, from flashes to flickering ones that stay: the row each is shaped like, frame, box and quality."""
    fps = truth.footage.fps or DEFAULT_FPS
    count = rng.poisson(log_uniform(rng, 0.0005, 0.05) * len(truth))
    model = rng.integers(len(truth), size=count)
    lives = 1 + (fps * rng.choice([0, 0.06, 0.06, 0.06]) * rng.pareto(1.2, count)).astype(int)
    alarm, age = expand(np.minimum(lives, int(2 * fps)))
    size = extents(truth.box[model]) * rng.uniform(0.6, 1.1, (count, 1))
    corner = truth.box[model, :2] + size[:, :2] * rng.normal(0, [3, rng.choice([0.4, 3])], (count, 2))
    box = np.hstack([corner, corner + size[:, :2]])[alarm]
    box += size[alarm] * (rng.normal(0, 0.04, box.shape) + 0.05 * wander(rng, box.shape, 0.3 * fps))
    frame = truth.frame[model][alarm] + age
    quality = rng.normal(rng.uniform(-2, -0.3), 0.9, count)[alarm] + rng.normal(0, 0.7, len(alarm))
    within = frame <= truth.frame[-1]
    return model[alarm][within], frame[within], box[within], quality[within]
