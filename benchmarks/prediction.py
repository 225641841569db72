"""How far a motion model's box is from the truth five frames after the last detection."""

import numpy as np

from benchmarks.harness import table
from benchmarks.suite import sequences
from trackline.core.compiler.jit import lean_kernel
from trackline.core.geometry import box_at
from trackline.core.scene import box_of, set_box, set_last_box
from trackline.trackers.engine import Engine
from trackline.trackers.presets.published import BotSort
from trackline.train.association.clips import Recording, labelled

AHEAD, SETTLED = 5, 10


@lean_kernel
def follow(motion, tracks, fps, seen, stop, guesses):
    """Feed one object's boxes up to row `stop`, then miss it for five frames. `guesses` gets the predicted boxes."""
    track = tracks[0]
    track.misses, track.unseen = 0, 1 / fps
    for row in range(stop):
        if row:
            motion.predict(track, 1.0, fps)
            motion.correct(track, box_at(seen, row), fps)
        set_last_box(track, box_at(seen, row))
        if not row:
            set_box(track, box_at(seen, 0))
            motion.start(track, fps)
        track.hits = row + 1
    for step in range(AHEAD):
        track.misses = step
        motion.predict(track, 1.0, fps)
        guesses[step, 0], guesses[step, 1], guesses[step, 2], guesses[step, 3] = box_of(track)


def errors(engine, paths):
    """The mean error of the edges at each of the five frames, in box sizes."""
    guesses, found = np.zeros((AHEAD, 4)), []
    for fps, seen, true in paths:
        follow(engine.motion, engine.scene.tracks, fps, seen, len(seen) - AHEAD, guesses)
        size = np.sqrt(np.prod(true[-1, 2:] - true[-1, :2]))
        found.append(np.abs(guesses - true[-AHEAD:]).mean(axis=1) / size)
    return np.mean(found, axis=0)


def simulated(kind, rng, count=300, fps=30.0):
    """Paths of half a second to two seconds, with 1 px of noise on each edge."""
    for _ in range(count):
        time = np.arange(rng.integers(SETTLED + AHEAD, 60))[:, None] / fps
        heading = rng.normal(size=2)
        heading /= np.hypot(*heading)
        if kind == "accelerating":
            centre, size = rng.normal(0, 60, 2) * time + heading * rng.uniform(100, 600) * time**2 / 2, [80, 60]
        elif kind == "oncoming":
            depth = rng.uniform(8, 15) + rng.uniform(8, 25) * (time[-1] - time)
            centre, size = 900 * np.array([rng.uniform(-5, -2), 0.7]) / depth, 900 * np.array([1.8, 1.5]) / depth
        else:
            centre, size = heading * rng.uniform(10, 90) * time, [40, 100]
        true = np.hstack([centre - np.divide(size, 2), centre + np.divide(size, 2)])
        yield fps, true + rng.normal(0, 1, true.shape), true


def real(name, detector, every=5):
    """Unbroken runs of the detections that match each true object."""
    for sequence in sequences(name):
        recording = Recording.read(sequence, detector)
        for detections in recording.detections:
            clip = labelled(
                recording.truth, recording.scored, detections.take(np.argsort(detections.frame, stable=True))
            )
            for identity in np.unique(clip.identity[clip.identity > 0]):
                rows = np.flatnonzero((clip.identity == identity) & (clip.overlap > 0.5))
                for run in np.split(rows, np.flatnonzero(np.diff(clip.detections.frame[rows]) > 1) + 1):
                    for end in range(SETTLED + AHEAD, len(run), every):
                        part = run[max(end - 60, 0) : end]
                        yield detections.footage.fps, clip.detections.box[part], clip.true_box[part]


def run():
    rng = np.random.default_rng(0)
    cases = {f"simulated, {kind}": simulated(kind, rng) for kind in ("accelerating", "oncoming", "steady walkers")}
    cases |= {f"{name}, {det}": real(name, det) for name, det in (("kitti-car", "rrc"), ("mot17-val", "yolox"))}
    rows = []
    for name, paths in cases.items():
        paths = list(paths)
        plain, adaptive = (errors(Engine(BotSort(motion=motion), 30), paths)[-1] for motion in ("kalman", "adaptive"))
        rows.append([name, f"{plain:.3f}", f"{adaptive:.3f}", f"{adaptive / plain:.2f}"])
    table(["mean edge error, in box sizes", "constant velocity", "adaptive", "ratio"], rows)
