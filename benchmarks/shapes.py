"""Every preset on ordinary and awkward input, at one size and at ten times that."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import TRACKLINE, best_seconds, run_command, table
from trackline import Detections, Tracker, track, write_tracks
from trackline.trackers.presets import PRESETS

FRAMES = 8


def scene(shape, count, frames=FRAMES):
    """(frames, count, columns) rows."""
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, 200 * count**0.5, (count, 2))
    if shape == "one column":
        corner = np.column_stack([np.zeros(count), 150.0 * np.arange(count)])
    elif shape == "one pile":
        corner = rng.uniform(0, 10, (count, 2))
    corner = corner + np.arange(frames)[:, None, None] * rng.normal(0, 1, (count, 2))
    if shape == "points":
        return corner
    boxes = np.concatenate([corner, corner + [40, 100]], axis=2) + rng.normal(0, 1, (frames, count, 4))
    if shape == "one huge box":
        boxes[:, 0] = [-1e5, -1e5, 1e5, 1e5]
    return np.dstack([boxes, np.full((frames, count), 0.9), np.broadcast_to(np.arange(count) % 5, (frames, count))])


def frame_seconds(preset, shape, count):
    rows = scene(shape, count, 4 if shape == "one pile" else FRAMES)
    tracker, times = Tracker(preset, separate_classes=shape == "classes"), []
    looks = np.random.default_rng(0).normal(size=(count, 128)).astype(np.float32)
    options = {"embeddings": looks} if shape == "embeddings" or preset == "deepsort" else {}
    for frame in rows:
        start = time.perf_counter()
        tracker.update(frame, **options)
        times.append(time.perf_counter() - start)
    return min(times[2:])


def soak(frames=1_000_000):
    """A new object every ten frames, each living for fifty."""
    rows = []
    for preset in ("auto", "bytetrack"):
        tracker, lanes, marks = Tracker(preset), np.arange(5), []
        cycle = [
            np.column_stack([x := (k + 10 * lanes) % 50 * 8.0, y := lanes * 200.0, x + 40, y + 80]) for k in range(50)
        ]
        for _ in range(10):
            start = time.perf_counter()
            for frame in range(frames // 10):
                tracker.update(cycle[frame % 50])
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20
            marks.append(f"{(time.perf_counter() - start) * 1e7 / frames:.1f} µs, {resident:.0f} MB")
        rows.append([f"`{preset}`", f"{tracker.tracks.id.max():,}", marks[0], marks[-1]])
    table(["a million frames", "ids", "first tenth", "last tenth"], rows)


def whole_files():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for label, frames, first in (("100,000", 1000, 1), ("1,000,000", 10_000, 1), ("from frame 10⁹", 1000, 10**9)):
            boxes, path = scene("even", 100, frames).reshape(-1, 6), Path(folder, "detections.txt")
            detections = Detections.of(first + np.arange(len(boxes)) // 100, boxes[:, :4], score=boxes[:, 4])
            write_tracks(detections, path)
            seconds = best_seconds(lambda table=detections: track(table), 2)
            whole, memory = run_command(*TRACKLINE, "track", path, "-o", Path(folder, "tracks.txt"))
            rows.append([label, f"{seconds:.2f}", f"{whole:.2f}", f"{memory:.0f}"])
    table(["detections", "`trackline.track`, s", "`trackline track`, s", "MB"], rows)


def run():
    shapes = ("even", "points", "classes", "embeddings", "one column", "one huge box", "one pile")
    rows = [
        [f"`{preset}`"]
        + [
            " / ".join(f"{float(f'{1e3 * frame_seconds(preset, shape, count):.2g}'):,g}" for count in (200, 2000))
            for shape in shapes
        ]
        for preset in PRESETS
    ]
    table(["ms a frame, 200 / 2,000 objects", *shapes], rows)
    whole_files()
    soak()
