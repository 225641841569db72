"""HOTA of the presets and the peers: both suites, other detectors, a quarter of the frame rate, and a dense crowd."""

import numpy as np

from benchmarks import suite
from benchmarks.harness import table
from benchmarks.rivals import PEERS, peer_hota
from trackline import Tracker
from trackline.io.tables.files import read_camera_motion
from trackline.metrics.scores import Scores
from trackline.trackers.sequence import track_detections

SORT_SEQUENCES = ("TUD-Campus", "ETH-Sunnyday", "ETH-Pedcross2", "ADL-Rundle-8", "Venice-2", "KITTI-17")
CLASSIC = ("sort", "bytetrack", "botsort", "ocsort", "gnn")


def preset(name, *, camera=False, boxes=None, **settings):
    """A job for `suite.score`."""

    def job(sequence, detections):
        motion = read_camera_motion(sequence.folder / "gmc.txt") if camera else None
        return track_detections(detections, Tracker(name, **settings), boxes=boxes, camera_motion=motion)

    return job


def hota(job, parts):
    scores = {
        str(k): truth.score(job(sequence, found), hota_only=True) for k, (sequence, found, truth) in enumerate(parts)
    }
    return Scores.combine(scores)["HOTA"]


def groups():
    """Each table's columns: a name, and the (sequence, detections, truth) triples behind it."""
    crowded = [part for part in suite.load("mot17-val", "yolox") if part[0].name == "MOT17-04"]
    return {
        "other detectors": {f"{name} {det}": suite.load(name, det) for name, det in suite.OTHER_DETECTORS},
        "quarter rate": {f"{name} quarter": suite.load(name, det, 4) for name, det in suite.SUITE},
        "crowds": {"MOT17-04": crowded},
        "suite": {name: suite.load(name, det) for name, det in suite.SUITE},
        "wider suite": {name: suite.load(name, det) for name, det in suite.WIDER_SUITE},
    }


def named(parts):
    return [(sequence.name, found, truth) for sequence, found, truth in parts]


def row(name, figures):
    return [name, *(f"{figure:.1f}" for figure in figures), f"{np.mean(figures):.1f}"]


def published():
    scores = suite.score(preset("sort"), "mot15", "frcnn", hota_only=False).sequences
    rows = [
        ["sort, six MOT15 sequences", "MOTA", Scores.combine({name: scores[name] for name in SORT_SEQUENCES})["MOTA"]]
    ]
    for name, camera in (("bytetrack", False), ("ocsort", False), ("botsort", False), ("botsort", True)):
        figure = suite.score(preset(name, camera=camera), "mot17-val", "yolox")["HOTA"]
        rows.append([f"{name}{' with gmc.txt' * camera}, mot17-val", "HOTA", figure])
    table(["preset", "measure", "score"], [[*labels, f"{figure:.2f}"] for *labels, figure in rows])


def run():
    published()
    for title, cases in groups().items():
        jobs = {name: preset(name) for name in ("auto", *CLASSIC)}
        rows = [row(f"`{name}`", [hota(job, parts) for parts in cases.values()]) for name, job in jobs.items()]
        rows += [row(peer, [peer_hota(peer, case, named(parts)) for case, parts in cases.items()]) for peer in PEERS]
        table([title, *cases, "mean"], rows)
