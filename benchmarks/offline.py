"""The offline pass: what it adds to each tracker, what each of its steps gives, and its speed."""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks import suite
from benchmarks.harness import DATA, table
from trackline import Tracker, Tracks, read_tracks, refine, track
from trackline.trackers.sequence import track_detections

FITTED = "dancetrack-train", "sompt22"
"""The sets behind the shipped weights."""


@cache
def online(sequence, detections, preset="auto"):
    return track_detections(detections, Tracker(preset))


def unseen_weights(sequence):
    """The shipped weights (None); for sompt22, ones fitted in the same way without this sequence's half of it."""
    names = [other.name for other in suite.sequences(FITTED[-1])]
    if sequence.name not in names:
        return None
    fold = names.index(sequence.name) % 2
    if not (path := suite.CACHE / f"refinement-fold{fold}.npz").exists():
        from trackline.train.association.clips import read_sources
        from trackline.train.refinement import fit_weights, write_weights

        sources = read_sources([DATA / "boxes" / name for name in FITTED], leave_out=names[fold::2])
        suite.CACHE.mkdir(exist_ok=True)
        write_weights(path, fit_weights(sources, clips=8000, steps=10000))
    return path


def offline(sequence, detections, preset="auto", evidence=True, **settings):
    tracks = online(sequence, detections, preset)
    return refine(tracks if evidence else replace(tracks, evidence=None), weights=unseen_weights(sequence), **settings)


def boosttrack(finish=lambda tracks: tracks, folder="boosttrack_mot17-val"):
    """The scores of BoostTrack's published result files, after `finish`."""

    def job(sequence, _):
        path = DATA / "scored" / folder / "data" / f"{sequence.name}.txt"
        return finish(read_tracks(path, fps=sequence.footage.fps))

    return suite.score(job, "mot17-val", "yolox")


def _hota(job, sets, stride=1):
    return [suite.score(job, *pair, stride)["HOTA"] for pair in sets]


def _figures(values):
    return [f"{value:.1f}" for value in values]


SUITES = {"first suite": suite.SUITE, "wider suite": suite.WIDER_SUITE}
BYTETRACK = partial(online, preset="bytetrack"), partial(offline, preset="bytetrack", evidence=False)
WITHOUT = {
    "restoring rows and boxes": {"evidence": False},
    "relinking": {"relink": False},
    "dropping": {"drop": False},
    "filling": {"max_gap": 0},
    "smoothing": {"smooth": False},
}


def gains():
    """Each set before and after the pass, for the default tracker and for ByteTrack's rows alone."""
    rows = []
    for name, sets in SUITES.items():
        figures = np.transpose([_hota(job, sets) for job in (online, offline, *BYTETRACK)])
        rows += [[pair[0], *_figures(row)] for pair, row in zip(sets, figures)]
        rows.append([f"**{name}**", *_figures(figures.mean(axis=0))])
    table(["HOTA", "online", "offline", "bytetrack", "refined"], rows)


def steps():
    """The suites' means with one step left out at a time."""
    rows = [
        [name, *_figures(np.mean(_hota(partial(offline, **settings), sets)) for sets in SUITES.values())]
        for name, settings in WITHOUT.items()
    ]
    table(["HOTA without", *SUITES], rows)


def others():
    """Other detectors, a lower frame rate, and another tracker's published results."""
    inputs = {"eight other detectors": (suite.OTHER_DETECTORS, 1), "first suite, every fourth frame": (suite.SUITE, 4)}
    rows = [
        [name, *_figures(np.mean(_hota(job, *given)) for job in (online, offline))] for name, given in inputs.items()
    ]
    rows.append(["BoostTrack's files of mot17-val", *_figures([boosttrack()["HOTA"], boosttrack(refine)["HOTA"]])])
    table(["HOTA", "before", "after"], rows)
    print(f"With its own post-processing, BoostTrack has {boosttrack(folder='boosttrack-gbi_mot17-val')['HOTA']:.1f}.")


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
    for name, sets in SUITES.items():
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


PARTS = {part.__name__: part for part in (gains, steps, others, speed)}


def run(*parts):
    for name in parts or PARTS:
        PARTS[name]()
