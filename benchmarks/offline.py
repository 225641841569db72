"""The offline pass: what it adds to each tracker, what each of its steps gives, and its speed."""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks import suite
from benchmarks.harness import DATA, table
from trackline import Tracker, Tracks, read_tracks, refine, track
from trackline.trackers.sequence import track_detections

FITTED = ("dancetrack-train", "dancetrack", "sompt22")


def weights_for(sequence):
    """Weights that never saw this sequence: the shipped ones, or ones fitted in the same way without its fold."""
    if (fold := suite.fold_of(sequence)) is None:
        return None
    if not (path := suite.CACHE / f"refinement{fold}.npz").exists():
        from trackline.train.association.clips import read_sources
        from trackline.train.refinement.training import fit_weights, write_weights

        held = {other.name for name in FITTED for other in suite.sequences(name) if suite.fold_of(other) == fold}
        sources = read_sources([DATA / "boxes" / name for name in FITTED], held)
        write_weights(path, fit_weights(sources, association=suite.weights_for(sequence)))
    return path


@cache
def online(sequence, detections, preset="auto"):
    settings = {"weights": suite.weights_for(sequence)} if preset == "auto" else {}
    return track_detections(detections, Tracker(preset, **settings))


def offline(sequence, detections, preset="auto", evidence=True, **settings):
    tracks = online(sequence, detections, preset)
    return refine(tracks if evidence else replace(tracks, evidence=None), weights=weights_for(sequence), **settings)


def boosttrack(finish=lambda tracks: tracks, folder="boosttrack_mot17-val"):
    """The scores of BoostTrack's published result files, after `finish`."""

    def job(sequence, _):
        path = DATA / "scored" / folder / "data" / f"{sequence.name}.txt"
        return finish(read_tracks(path, fps=sequence.footage.fps))

    return suite.score(job, "mot17-val", "yolox")


def _compare(title, jobs, sets, stride=1, label=lambda pair: pair[0]):
    """A table of each job's HOTA on each set."""
    rows = []
    for name, job in jobs.items():
        figures = [suite.score(job, *pair, stride)["HOTA"] for pair in sets]
        rows.append([name, *(f"{figure:.1f}" for figure in (*figures, np.mean(figures)))])
    table([title, *map(label, sets), "mean"], rows)


STEPS = {
    "online": online,
    "**offline**": offline,
    "without restoring rows and boxes": partial(offline, evidence=False),
    "without relinking": partial(offline, relink=False),
    "without dropping": partial(offline, drop=False),
    "without filling": partial(offline, max_gap=0),
    "without smoothing": partial(offline, smooth=False),
}


def _repeated(tracks, rows):
    """The tracks again and again, one showing after another, until there are so many rows."""
    many = tracks.take(np.arange(rows) % len(tracks))
    showing = np.arange(rows) // len(tracks)
    frame, ids = many.frame + showing * tracks.frame.max(), many.id + showing * tracks.id.max()
    return Tracks.of(frame, many.box, id=ids, score=many.score, footage=replace(tracks.footage, length=None))


def _cpu_seconds(job, *arguments):
    start = time.process_time()
    return job(*arguments), time.process_time() - start


def speed():
    """CPU time of `track` and of `refine` on the same sequences, and of `refine` on long tables."""
    rows = []
    for name, sets in (("the suite", suite.SUITE), ("the wider suite", suite.WIDER_SUITE)):
        inputs = [detections for pair in sets for _, detections, _ in suite.load(*pair)]
        refine(track(inputs[0]))
        tracks, first = _cpu_seconds(list, map(track, inputs))
        second = _cpu_seconds(list, map(refine, tracks))[1]
        rows.append([name, f"{sum(map(len, inputs)):,}", f"{first:.2f} s", f"{second:.2f} s", f"{second / first:.1f}x"])
    table(["CPU time", "detections", "`track`", "`refine`", "ratio"], rows)
    rows = []
    for name, number in (("mot17-val", 1), ("dancetrack", 4)):
        sequence, detections, _ = suite.load(name, "yolox")[number]
        long = (_repeated(track(detections), count) for count in (10**5, 10**6))
        rows.append([sequence.name, *(f"{_cpu_seconds(refine, tracks)[1]:.2f} s" for tracks in long)])
    table(["`refine` on the tracks of", "100,000 rows", "1,000,000 rows"], rows)


def run():
    both, other = {"online": online, "offline": offline}, {"preset": "bytetrack"}
    for sets in (suite.SUITE, suite.WIDER_SUITE):
        _compare("HOTA", STEPS, sets)
    jobs = {"bytetrack": partial(online, **other), "refined": partial(offline, **other, evidence=False)}
    for sets in (suite.SUITE, suite.WIDER_SUITE):
        _compare("HOTA", jobs, sets)
    results = boosttrack(), boosttrack(folder="boosttrack-gbi_mot17-val"), boosttrack(refine)
    table(
        ["mot17-val", "BoostTrack", "with its own post-processing", "refined instead"],
        [["HOTA", *(f"{scores['HOTA']:.1f}" for scores in results)]],
    )
    _compare("HOTA, other detectors", both, suite.OTHER_DETECTORS, label=" ".join)
    _compare("HOTA, every fourth frame", both, suite.SUITE, stride=4)
    speed()
