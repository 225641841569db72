"""A simulated detector, with its faults drawn at random for each sequence."""

import numpy as np
from numpy.random import Generator

from trackline.boxes import areas, as_points, clip, extents, padded, share_inside
from trackline.core.table_matching import overlapping_pairs
from trackline.indexing import expand
from trackline.tables import DEFAULT_FPS, Detections, Tracks
from trackline.train.association.worlds import between, wander
from trackline.types import Bools, Floats, Ints


def detect(truth: Tracks, impostor: Bools, rng: Generator) -> Detections:
    """What a detector might find. `truth` is in frame order; its `score` is the share not hidden by scenery.

    Hidden and small objects score less, are missed more and get worse boxes, and errors last for several frames.
    The `impostor` rows are things that only look like the objects, and score less.
    """
    fps = truth.footage.fps or DEFAULT_FPS
    by_object = np.argsort(truth.id, kind="stable")

    def drift(columns: int, seconds: float) -> Floats:
        noise = np.empty((len(truth), columns))
        noise[by_object] = wander(rng, noise.shape, seconds * fps)
        return noise

    size = extents(truth.box)
    visible, blocker = _visibility(truth)
    height = size[:, 3]
    slight = np.log(height / np.median(height) / between(rng, 0.2, 0.9))
    quality = np.minimum((visible * truth.score - rng.uniform(0.08, 0.5)) * rng.uniform(5, 9), 4 * slight + 1)
    quality = np.minimum(quality, rng.uniform(2.5, 5))
    likeness = rng.normal(rng.uniform(-1, 0.8), 0.7, truth.id.max() + 1)[truth.id]
    quality = np.where(impostor, np.minimum(quality, likeness), quality)
    quality += rng.uniform(0.3, 1.1) * drift(1, 0.8)[:, 0] + between(rng, 0.15, 1) * rng.standard_normal(len(truth))
    poor = 1 / (1 + np.exp(quality - 1))[:, None]

    lasting = rng.uniform(0.3, 0.85)
    error = lasting * drift(4, between(rng, 0.1, 0.8)) + (1 - lasting) * rng.standard_t(4, size.shape)
    error[:, 2:] += 0.4 * error[:, :2]
    noise = between(rng, 0.015, 0.09) * (1 + rng.uniform(1, 4) * poor) * (np.median(height) / height[:, None]) ** 0.3
    upright = np.clip(size[:, :1] / size[:, 1:2], 0.4, 1) ** np.array([0, 0.8, 0, 0.6])
    box = truth.box + size * noise * error * upright
    pull = np.clip(rng.uniform(0, 0.35) * (1 - visible[:, None]) * (1 + drift(4, 0.3)), 0, 1)
    box += pull * np.clip(truth.box[blocker] - box, -size, size)  # towards the object in front
    quality -= rng.uniform(0, 2.5) * np.abs((box - truth.box) / size).sum(1) - 0.5

    found = rng.random(len(truth)) > between(rng, 0.001, 0.06)
    extra = np.flatnonzero(rng.random(len(truth)) < between(rng, 0.01, 0.5) * (0.15 + poor[:, 0]))
    double = box[extra] + size[extra] * rng.normal(0, 0.22, (len(extra), 4))
    parts = [
        (truth.frame[found], box[found], quality[found]),
        (truth.frame[extra], double, np.minimum(quality[extra], 1.5) - rng.exponential(1.5, len(extra))),
        _clutter(truth, rng),
    ]
    frame, box, quality = (np.concatenate(column) for column in zip(*parts))
    order = np.argsort(frame, kind="stable")
    order = order[(box[order, 2:] > box[order, :2] + 1).all(1) & (quality[order] > -4)]
    frame, box, quality = frame[order], box[order], quality[order]

    saturated = rng.random() < 0.4
    score = 1 / (1 + np.exp(-quality * (rng.uniform(1.5, 3) if saturated else rng.uniform(0.8, 1.4))))
    if not saturated:  # the score of a clear object still tells how good its box is
        score *= rng.uniform(0.88, 0.98) - rng.uniform(0, 0.15) / (1 + np.exp(0.6 * (quality - 2)))
    keep = score > rng.choice([0.05, 0.1, 0.1, 0.25, 0.3, 0.4, 0.5])
    pairs = overlapping_pairs(frame, box, frame, box)
    beaten = (pairs["gain"] > rng.uniform(0.35, 0.75)) & (quality[pairs["column"]] > quality[pairs["row"]])
    keep[pairs["row"][beaten]] = False
    if truth.box.min() >= 0 and truth.footage.size:
        box = clip(box, truth.footage.size)
        keep &= (box[:, 2:] > box[:, :2]).all(axis=1)
    if np.ptp(size) < 1e-6:  # points
        box = padded(as_points(box), size[0])
        score = score if rng.random() < 0.3 else np.ones(len(score))
    return Detections.of(frame[keep], box[keep], score=score[keep].round(3), footage=truth.footage)


def _visibility(truth: Tracks) -> tuple[Floats, Ints]:
    """Each box's share that no box in front covers, and the box that covers most. A lower foot is in front."""
    pairs = overlapping_pairs(truth.frame, truth.box, truth.frame, truth.box)
    pairs = pairs[truth.box[pairs["column"], 3] > truth.box[pairs["row"], 3]]
    area = areas(truth.box)
    back, front = pairs["row"], pairs["column"]
    cover = 0.92 * share_inside(pairs["gain"], area[back], area[front])
    blocker, order = np.arange(len(truth)), np.argsort(cover)
    blocker[back[order]] = front[order]
    return np.exp(np.bincount(back, np.log1p(-cover), len(truth))), blocker


def _clutter(truth: Tracks, rng: Generator) -> tuple[Ints, Floats, Floats]:
    """False alarms, from flashes to flickering ones that stay, shaped like the objects."""
    fps = truth.footage.fps or DEFAULT_FPS
    count = rng.poisson(between(rng, 0.002, 0.04) * len(truth))
    model, lives = rng.integers(len(truth), size=count), 1 + (fps * 0.06 * rng.pareto(1.2, count)).astype(int)
    alarm, age = expand(np.minimum(lives, int(4 * fps)))
    size = extents(truth.box[model]) * rng.uniform(0.6, 1.1, (count, 1))
    corner = truth.box[model, :2] + size[:, :2] * rng.normal(0, [3, 0.4], (count, 2))
    box = np.hstack([corner, corner + size[:, :2]])[alarm]
    box += size[alarm] * (rng.normal(0, 0.04, box.shape) + 0.05 * wander(rng, box.shape, 0.3 * fps))
    frame = truth.frame[model][alarm] + age
    quality = rng.normal(rng.uniform(-2, -0.3), 0.9, count)[alarm] + rng.normal(0, 0.7, len(alarm))
    within = frame <= truth.frame[-1]
    return frame[within], box[within], quality[within]
