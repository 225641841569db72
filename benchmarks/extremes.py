"""A million frames, and the assignment in a pile beside SciPy's."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.harness import best_seconds, table
from benchmarks.scenes import noisy_copy, standing
from trackline import Tracker
from trackline.core.table_matching import best_pairs, overlapping_pairs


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


def pile():
    rows = []
    for count in (200, 2000):
        boxes, frame = noisy_copy(standing("one pile", count, 2)).box, np.zeros(count, np.int64)
        pairs = overlapping_pairs(frame, boxes[:count], frame, boxes[count:])
        gains = np.zeros((count, count))
        gains[pairs["row"], pairs["column"]] = pairs["gain"]
        jobs = partial(best_pairs, pairs), partial(linear_sum_assignment, gains, maximize=True)
        rows.append([f"{count:,}", *(f"{1e3 * best_seconds(job):,.1f}" for job in jobs)])
    table(["boxes in a pile", "trackline, ms", "SciPy's `linear_sum_assignment`, ms"], rows)


def run():
    pile()
    soak()
