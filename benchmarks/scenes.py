"""Simulated tracks for timing. No setting or network was fitted to them."""

from dataclasses import replace

import numpy as np

from trackline.boxes import extents
from trackline.tables import Footage, Tracks

SHAPES = ("spread out", "one column", "one huge box", "from frame 10⁹", "one pile")


def crowd(rows, per_frame=50):
    """People who drift across a 1920 x 1080 picture, each for 200 frames."""
    random, frames = np.random.default_rng(0), rows // per_frame
    frame, place = np.divmod(np.arange(frames * per_frame), per_frame)
    life, age = np.divmod(frame + 4 * place, 200)
    id = life * per_frame + place
    start, speed = random.random((id.max() + 1, 2)) * [1920, 1080], random.normal(size=(id.max() + 1, 2))
    return _table(frame + 1, id, start[id] + speed[id] * age[:, None], (40, 100))


def walkers(count, frames):
    """Each frame's (N, 5) detections, and the side of the square in which each walker has 200 x 200 pixels.

    Edges have a pixel of noise. One walker in twenty is missed, and one in ten has a low score.
    """
    random, side = np.random.default_rng(0), 200 * count**0.5
    path = random.uniform(0, side, (count, 2)) + np.arange(frames)[:, None, None] * random.normal(0, 2, (count, 2))
    corner = side - np.abs(path % (2 * side) - side)  # They turn back at the walls.
    size = (40, 100) * random.uniform(0.8, 1.2, (count, 1))
    faint, luck = random.random((2, frames, count))
    score = np.where(faint < 0.1, 0.2 + 0.3 * luck, 0.8 + 0.2 * luck)
    rows = np.dstack([np.dstack([corner, corner + size]) + random.normal(size=(frames, count, 4)), score])
    return [found[random.permutation(count)[: random.binomial(count, 0.95)]] for found in rows], round(side + 130)


def standing(shape, count, frames=5):
    """So many boxes in one of the `SHAPES`, within 960 x 540 pixels."""
    random, size = np.random.default_rng(0), np.array([40, 100]) * (1 if shape == "one pile" else 2 / count**0.5)
    corner = random.random((count, 2)) * (30 if shape == "one pile" else (900, 500))
    if shape == "one column":
        size = np.array([40, 360 / count])
        corner = np.arange(count)[:, None] * size * (0, 1.5)
    frame, id = np.divmod(np.arange(frames * count), count)
    drift = random.normal(0, 0.02, (count, 2)) * size
    tracks = _table(frame + (10**9 if "frame" in shape else 1), id, corner[id] + drift[id] * frame[:, None], size)
    if shape == "one huge box":
        tracks.box[id == 0] = [-1e5, -1e5, 1e5, 1e5]
    return tracks


def noisy_copy(truth):
    """A tracker's result: the truth with noise on each edge, and new ids every 70 frames."""
    noise = np.random.default_rng(1).normal(0, 0.025 * np.median(extents(truth.box), axis=0), truth.box.shape)
    id = np.unique(truth.id * 10**9 + (truth.frame - truth.frame[0]) // 70, return_inverse=True)[1] + 1
    return replace(truth, box=(truth.box + noise).round(3), id=id)


def _table(frame, id, corner, size):
    score = np.random.default_rng(2).uniform(0.7, 1, len(id)).round(3)
    columns = {"class_id": np.zeros(len(id)), "class_names": ("Pedestrian",), "footage": Footage(fps=30)}
    return Tracks.of(frame, np.hstack([corner, corner + size]).round(3), id=id + 1, score=score, **columns)
