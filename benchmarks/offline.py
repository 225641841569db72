"""The offline pass: what it adds to each tracker, what each of its steps gives, and its speed."""

from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from benchmarks import suite
from benchmarks.harness import DATA, best_seconds, table
from trackline import Tracker, Tracks, read_tracks, refine
from trackline.trackers.sequence import track_detections

FITTED = ("dancetrack-train", "sompt22")


def weights_for(sequence):
    """Weights that never saw this sequence: the shipped ones, or for sompt22 a fit without the half that it is in."""
    names = [other.name for other in suite.sequences("sompt22")]
    if sequence.name not in names:
        return None
    fold = names.index(sequence.name) % 2
    if not (path := suite.CACHE / f"refinement{fold}.npz").exists():
        from trackline.train.association.clips import read_sources
        from trackline.train.refinement.training import fit_weights, write_weights

        sources = read_sources([DATA / "boxes" / name for name in FITTED], names[fold::2])
        write_weights(path, fit_weights(sources))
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


def _row(name, job, sets=suite.SUITE, stride=1):
    figures = [suite.score(job, *pair, stride)["HOTA"] for pair in sets]
    return [name, *(f"{figure:.1f}" for figure in figures), f"{np.mean(figures):.2f}"]


def _steps():
    yield _row("online", online)
    yield _row("**offline**", offline)
    yield _row("without restoring rows and boxes", partial(offline, evidence=False))
    yield _row("without relinking", partial(offline, relink=False))
    with patch("trackline.offline.refine.safe_steps", lambda tracks, _: np.diff(tracks.id) == 0):
        yield _row("without cutting (joining only)", offline)
    yield _row("without dropping", partial(offline, drop=False))
    yield _row("without filling", partial(offline, max_gap=0))
    yield _row("without smoothing", partial(offline, smooth=False))


def _repeated(tracks, rows):
    """The tracks again and again, one showing after another, until there are so many rows."""
    many = tracks.take(np.arange(rows) % len(tracks))
    showing = np.arange(rows) // len(tracks)
    frame, ids = many.frame + showing * tracks.frame.max(), many.id + showing * tracks.id.max()
    return Tracks.of(frame, many.box, id=ids, score=many.score, footage=replace(tracks.footage, length=None))


def _speed():
    for name, number in (("mot17-val", 1), ("dancetrack", 4)):
        sequence, detections, _ = suite.load(name, "yolox")[number]
        tracks = online(sequence, detections)
        refine(tracks)
        seconds = [best_seconds(partial(refine, _repeated(tracks, rows)), 1) for rows in (10**5, 10**6)]
        yield [sequence.name, *(f"{value:.2f} s" for value in seconds)]


def run():
    names = [name for name, _ in suite.SUITE]
    table(["HOTA", *names, "mean"], _steps())
    table(
        ["HOTA, with no evidence", *names, "mean"],
        [
            _row("bytetrack", partial(online, preset="bytetrack")),
            _row("bytetrack, refined", partial(offline, preset="bytetrack", evidence=False)),
        ],
    )
    table(
        ["HOTA, other detectors", *map(" ".join, suite.OTHER_DETECTORS), "mean"],
        [_row(job.__name__, job, suite.OTHER_DETECTORS) for job in (online, offline)],
    )
    table(
        ["HOTA, every fourth frame", *names, "mean"], [_row(job.__name__, job, stride=4) for job in (online, offline)]
    )
    results = boosttrack(), boosttrack(folder="boosttrack-gbi_mot17-val"), boosttrack(refine)
    table(
        ["mot17-val", "BoostTrack", "with its own post-processing", "refined instead"],
        [["HOTA", *(f"{scores['HOTA']:.1f}" for scores in results)]],
    )
    table(["tracks of", "100,000 rows", "1,000,000 rows"], _speed())
