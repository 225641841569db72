"""Scoring from files beside the other evaluators."""

import runpy
from functools import partial

import trackline
from benchmarks.harness import DATA, SHARED, TRACKLINE, best_seconds, run_command, table
from trackline.metrics.truth import Truth

TRUTH, RESULT = DATA / "boxes/mot17-val", DATA / "scored/boosttrack_mot17-val/data"


def run():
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
