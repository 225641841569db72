"""Scoring from files beside the other evaluators, then large and awkward inputs."""

import runpy
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import trackline
from benchmarks.files import SIZES, crowd
from benchmarks.harness import DATA, SHARED, TRACKLINE, best_seconds, run_command, table
from trackline.metrics.truth import Truth

TRUTH, RESULT = DATA / "boxes/mot17-val", DATA / "scored/boosttrack_mot17-val/data"


def _against_peers():
    peer = runpy.run_path(str(SHARED / "peers/score.py"))["score"]
    jobs = {
        "trackline": partial(trackline.evaluate, TRUTH, RESULT),
        "trackline, `jobs=1`": partial(trackline.evaluate, TRUTH, RESULT, jobs=1),
        "motrics": partial(peer, TRUTH, RESULT, "motrics"),
        "TrackEval": partial(peer, TRUTH, RESULT, "trackeval"),
    }
    scores = {name: job() for name, job in jobs.items()}
    seconds = {name: best_seconds(job, 1 if name == "TrackEval" else 3) for name, job in jobs.items()}
    rows = [
        [name, f"{seconds[name]:.3f}", f"{seconds[name] / seconds['motrics']:.2f}"]
        + [round(scores[name][figure], 3) for figure in ("HOTA", "MOTA", "IDF1", "IDSW")]
        for name in jobs
    ]
    table(["mot17-val, from files", "s", "of motrics' time", "HOTA", "MOTA", "IDF1", "IDSW"], rows)
    pairs = [(Truth(TRUTH / path.stem / "gt/gt.txt"), trackline.read_tracks(path)) for path in RESULT.iterdir()]
    rows = [
        ["`Truth.score`, in memory", best_seconds(lambda: [truth.score(tracks) for truth, tracks in pairs])],
        ["the same, HOTA only", best_seconds(lambda: [truth.score(tracks, hota_only=True) for truth, tracks in pairs])],
        ["`trackline eval`, whole command", min(run_command(*TRACKLINE, "eval", TRUTH, RESULT)[0] for _ in range(3))],
    ]
    table(["mot17-val", "s"], [[name, f"{seconds:.3f}"] for name, seconds in rows])


def _shaken(truth):
    """A result: the truth with noise, and new ids in every 70th of its frames."""
    noise = np.random.default_rng(1).normal(0, 2, (len(truth), 2))
    id = np.unique(truth.id * 10**9 + np.unique(truth.frame, return_inverse=True)[1] // 70, return_inverse=True)[1]
    return replace(truth, box=truth.box + np.tile(noise, 2), id=id)


def _still(corners, frames, huge=False):
    box = np.hstack([corners, corners + [40, 100]])
    box[0] = [-1e6, -1e6, 1e6, 1e6] if huge else box[0]
    frame, id = np.divmod(np.arange(frames * len(box)), len(box))
    return trackline.Tracks.of(frame + 1, box[id], id=id)


def _shapes(rows):
    """Name, truth and settings. Each has `rows` rows, but for the pile."""
    usual, random = crowd(rows), np.random.default_rng(0)
    yield "50 boxes a frame", usual, {}
    yield "points", replace(usual, box=np.tile(usual.centre, 2), points=True), {"distance": 20}
    yield "frame numbers up to a billion", replace(usual, frame=usual.frame * (10**9 // usual.frame[-1])), {}
    yield "2,000 boxes in a column", _still(np.arange(2000)[:, None] * [0, 90], rows // 2000), {}
    yield "one huge box among 2,000", _still(random.random((2000, 2)) * 5000, rows // 2000, huge=True), {}
    yield "2,000 in a pile: 1 and 10 frames", _still(random.random((2000, 2)) * 30, rows // SIZES[0]), {}


def run():
    _against_peers()
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "truth.txt"), Path(folder, "result.txt")
        for size in SIZES:
            for name, truth, settings in _shapes(size):
                seconds = best_seconds(partial(trackline.evaluate, truth, _shaken(truth), **settings), 1)
                rows.setdefault(name, []).append(f"{seconds:.2f}")
            trackline.write_tracks(truth := crowd(size), paths[0])
            trackline.write_tracks(_shaken(truth), paths[1])
            seconds, _ = run_command(*TRACKLINE, "eval", *paths)
            rows.setdefault("`trackline eval`, 50 a frame", []).append(f"{seconds:.2f}")
    table(["s", *(f"{size:,} rows a side" for size in SIZES)], [[name, *cells] for name, cells in rows.items()])
