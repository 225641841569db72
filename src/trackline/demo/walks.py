"""How the simulated insects walk: they wander, pause, turn from the walls and brush past one another."""

from dataclasses import dataclass

import numpy as np

from trackline.tables import Detections, Footage, Tracks
from trackline.types import Floats, Size

FPS = 30.0
BODY_WIDTH = 0.62
"""As a share of the body's length."""


@dataclass(frozen=True)
class Walks:
    """Every insect's pose in every frame."""

    size: Size
    length: Floats
    """(insects,) body lengths in pixels."""
    position: Floats
    """(frames, insects, 2) centres."""
    heading: Floats
    """(frames, insects) radians, clockwise on the screen from the right."""

    def truth(self) -> Tracks:
        """The box around each body, without its legs."""
        frames, count = self.heading.shape
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        reach = np.stack([np.hypot(cos, BODY_WIDTH * sin), np.hypot(sin, BODY_WIDTH * cos)], axis=2)
        reach *= self.length[:, None] / 2
        return Tracks.of(
            np.repeat(np.arange(1, frames + 1), count),
            np.concatenate([self.position - reach, self.position + reach], axis=2).reshape(-1, 4),
            id=np.tile(np.arange(1, count + 1), frames),
            footage=Footage(fps=FPS, length=frames, size=self.size),
        )

    def noisy_detections(self, seed: int = 0) -> Detections:
        """The truth as a middling detector would give it: jittered, with misses and false alarms."""
        random, truth = np.random.default_rng(seed), self.truth()
        seen = truth.take(random.random(len(truth)) > 0.08)
        false = truth.take(random.random(len(truth)) < 0.03)
        moved = random.uniform((0, 0), self.size, (len(false), 2)) - false.centre
        boxes = np.vstack([seen.box, false.box + np.tile(moved, 2)])
        return Detections.of(
            np.concatenate([seen.frame, false.frame]),
            boxes + random.normal(0, 0.025 * self.length.mean(), boxes.shape),
            score=np.concatenate([random.uniform(0.6, 1, len(seen)), random.uniform(0.1, 0.5, len(false))]),
            footage=truth.footage,
        )


def walk(*, seed: int = 0, count: int = 8, frames: int = 150, size: Size = (640, 360)) -> Walks:
    """Simulate `count` insects for `frames` frames in a picture of `size` (width, height)."""
    random, extent = np.random.default_rng(seed), np.array(size, np.float64)
    body = min(0.062 * min(size), 0.22 * np.sqrt(extent.prod() / count))
    length = body * random.uniform(0.9, 1.1, count)
    position, heading = _scatter(random, count, extent), random.uniform(0, 2 * np.pi, count)
    pace = body * random.uniform(2.6, 4.2, count) / FPS
    speed, turn, pause = pace.copy(), np.zeros(count), np.zeros(count, np.int64)
    positions, headings = np.empty((frames, count, 2)), np.empty((frames, count))
    for frame in range(frames):
        positions[frame], headings[frame] = position, heading
        pause = np.where(random.random(count) < 0.006, random.integers(15, 50, count), np.maximum(pause - 1, 0))
        speed += 0.25 * (np.where(pause > 0, 0, pace) - speed)
        turn = 0.92 * turn + random.normal(0, 0.017, count)
        apart = position[:, None] - position[None]
        distance = np.linalg.norm(apart, axis=2, keepdims=True) + 1e-9
        away = (apart / distance * np.clip(1 - distance / (2 * body), 0, 1)).sum(axis=1)
        away += np.clip(1 - position / (2.6 * body), 0, 1) - np.clip(1 - (extent - position) / (2.6 * body), 0, 1)
        steer = np.sin(np.arctan2(away[:, 1], away[:, 0]) - heading)
        heading = heading + (turn + 0.35 * np.sign(steer) * np.abs(steer) ** 0.5 * np.hypot(*away.T)) * speed / pace
        shove = (apart / distance * np.clip(0.85 * body - distance, 0, None) / 2).sum(axis=1)
        position = position + speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading)]) + shove
        position = np.clip(position, 0.8 * body, extent - 0.8 * body)
    return Walks(size, length, positions, headings)


def _scatter(random: np.random.Generator, count: int, extent: Floats) -> Floats:
    """Starting places, each in a cell of its own."""
    columns = int(np.ceil(np.sqrt(count * extent[0] / extent[1])))
    grid = np.array([columns, -(-count // columns)])
    row, column = np.divmod(random.permutation(int(grid.prod()))[:count], columns)
    places: Floats = (np.column_stack([column, row]) + random.uniform(0.3, 0.7, (count, 2))) * extent / grid
    return places
