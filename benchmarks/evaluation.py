"""Scoring from files beside the other evaluators."""

import contextlib
import io
from functools import partial
from importlib import import_module

import numpy as np

import trackline
from benchmarks.harness import DATA, TRACKLINE, best_seconds, run_command, table
from trackline.metrics.truth import Truth

TRUTH, RESULT = DATA / "boxes/mot17-val", DATA / "scored/boosttrack_mot17-val/data"


def peer(module):
    """The scores by TrackEval, or by a module with its interface."""
    library, names = import_module(module), [path.stem for path in RESULT.iterdir()]
    folders = {"GT_FOLDER": str(TRUTH), "TRACKERS_FOLDER": str(RESULT.parent), "TRACKERS_TO_EVAL": [RESULT.name]}
    layout = {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "SEQ_INFO": dict.fromkeys(names), "BENCHMARK": "MOT17"}
    with contextlib.redirect_stdout(io.StringIO()):
        files, scores = library.datasets.MotChallenge2DBox(folders | layout), {}
        data = {
            name: files.get_preprocessed_seq_data(files.get_raw_seq_data(RESULT.name, name), "pedestrian")
            for name in names
        }
        for metric in (library.metrics.HOTA(), library.metrics.CLEAR(), library.metrics.Identity()):
            scores |= metric.combine_sequences({name: metric.eval_sequence(data[name]) for name in names})
    return {name: 100 * np.mean(scores[name]) for name in ("HOTA", "MOTA", "IDF1")} | {"IDSW": int(scores["IDSW"])}


def run():
    jobs = {
        "trackline": partial(trackline.evaluate, TRUTH, RESULT),
        "trackline, `jobs=1`": partial(trackline.evaluate, TRUTH, RESULT, jobs=1),
        "motrics": partial(peer, "motrics.compat.trackeval"),
        "TrackEval": partial(peer, "trackeval"),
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
