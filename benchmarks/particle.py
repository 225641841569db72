"""`gnn` beside `gnn-particle`: abrupt turns, and agreement on linear Gaussian motion."""

import numpy as np

import trackline
from benchmarks.harness import table
from trackline.tables import Detections, Tracks
from trackline.trackers.presets.gnn import Gnn
from trackline.trackers.sequence import track_detections

SIZE = 20.0


def darting(seed, turns, count=20, length=500, speed=0.5 * SIZE, side=50 * SIZE):
    """Truth and detections of boxes that fly straight, turn to a random heading now and then, and bounce off walls."""
    rng = np.random.default_rng(seed)
    turned = rng.random((length, count)) < turns
    turned[0] = True
    heading = np.cumsum(turned * rng.uniform(0, 2 * np.pi, turned.shape), 0)
    path = side * rng.random((count, 2)) + speed * np.cumsum(np.dstack([np.cos(heading), np.sin(heading)]), 0)
    centres = (np.abs(path % (2 * side) - side) if turns else path).reshape(-1, 2)
    frame, ids = np.repeat(np.arange(1, length + 1), count), np.tile(np.arange(1, count + 1), length)
    seen, noisy = rng.random(len(frame)) < 0.95, centres + rng.normal(0, 0.05 * SIZE, centres.shape)
    return Tracks.of(frame, boxes(centres), id=ids), Detections.of(frame[seen], boxes(noisy)[seen])


def boxes(centres):
    return np.hstack([centres - SIZE / 2, centres + SIZE / 2])


def gap_to_kalman(particles, count=50, length=100):
    """The root mean square distance between the two filters' means, and between the Kalman mean and the truth."""
    rng = np.random.default_rng(0)
    kicks = rng.normal(0, Gnn.agility * SIZE, (2, length, count, 2))
    path = np.cumsum(np.cumsum(kicks[0], 0) + kicks[1] / 2, 0) + 1000 * SIZE * np.arange(count)[:, None]
    noisy = (path + rng.normal(0, Gnn.jitter * SIZE, path.shape)).reshape(-1, 2)
    detections = Detections.of(np.repeat(np.arange(1, length + 1), count), boxes(noisy))
    kalman = track_detections(detections, trackline.Tracker("gnn", gate=50))
    cloud = track_detections(detections, trackline.Tracker("gnn-particle", gate=50, turns=0, particles=particles))
    assert np.array_equal(kalman.row, cloud.row)
    return [np.sqrt(np.mean((kalman.centre - other) ** 2)) for other in (cloud.centre, path.reshape(-1, 2)[kalman.row])]


def run():
    trackers = {
        "`gnn`": ("gnn", {}),
        "`gnn`, `agility=0.2`": ("gnn", {"agility": 0.2}),
        "`gnn-particle`": ("gnn-particle", {}),
    }
    rows = []
    for turns in (0.0, 0.03, 0.1):
        scenes = [darting(seed, turns) for seed in range(10, 15)]
        for label, (preset, settings) in trackers.items():
            tracker = trackline.Tracker(preset, **settings)
            scores = [trackline.evaluate(truth, track_detections(found, tracker)) for truth, found in scenes]
            means = (f"{np.mean([score[name] for score in scores]):.1f}" for name in ("HOTA", "IDF1", "IDSW"))
            rows.append([turns, label, *means])
    table(["turns per frame", "tracker", "HOTA", "IDF1", "switches"], rows)

    gaps = {particles: gap_to_kalman(particles) for particles in (512, 2048, 8192)}
    rows = [[particles, f"{gap:.3f}", f"{error:.2f}"] for particles, (gap, error) in gaps.items()]
    table(["particles", "px from the Kalman mean", "px from the Kalman mean to the truth"], rows)
