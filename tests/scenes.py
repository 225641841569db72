"""Small scenes for the tracker tests."""

import numpy as np

from trackline import Tracker

B = [100, 100, 140, 180, 0.9]


class Blind:
    """A tracker that is given the same embedding for every detection."""

    def __init__(self, tracker):
        self.tracker = tracker

    def __getattr__(self, name):
        return getattr(self.__dict__.get("tracker"), name)

    def update(self, rows, **options):
        count = len(np.atleast_2d(rows)) if np.size(rows) else 0
        return self.tracker.update(rows, embeddings=np.ones((count, 2)), **options)


def make(preset, **settings):
    tracker = preset if isinstance(preset, Tracker) else Tracker(preset, **settings)
    return Blind(tracker) if tracker.settings.name == "deepsort" else tracker


def ids_of(tracker, frames):
    return [tracker.update(rows).tolist() for rows in frames]


def shifted(row, x, y=0):
    return [row[0] + x, row[1] + y, row[2] + x, row[3] + y, *row[4:]]


def walkers(seed, frames=60, count=12):
    """Noisy boxes that cross, are missed, and are replaced by newcomers every so often."""
    rng = np.random.default_rng(seed)
    place, velocity, scene = rng.uniform(0, 600, (count, 2)), rng.normal(0, 2, (count, 2)), []
    for frame in range(frames):
        place += velocity
        if frame % 9 == 8:
            place[rng.integers(count)] = rng.uniform(0, 600, 2)
        boxes = np.hstack([place, place + [40, 90]]) + rng.normal(0, 1, (count, 4))
        rows = np.column_stack([boxes, rng.uniform(0.55, 1, count)])
        scene.append(rng.permutation(rows[rng.random(count) > 0.08]))
    return scene
