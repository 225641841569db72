"""The labelled sets that accuracy is measured on, and their folds."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.harness import DATA
from trackline.io.tables.dataset import find_sequences
from trackline.io.tables.files import read_detections, read_truth
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth
from trackline.train.association.clips import Recording, read_sources

SUITE = (
    ("mot17-val", "yolox"),
    ("mot15", "frcnn"),
    ("dancetrack", "yolox"),
    ("kitti-car", "rrc"),
    ("kitti-ped", "rrc"),
)
WIDER_SUITE = (
    ("sportsmot-val", "posetrack-tracked"),
    ("bdd100k", "qdtrack-tracked"),
    ("sompt22", "public"),
    ("zef-heads", "yolox"),
    ("bee24", "simulated"),
    ("uavdt", "simulated"),
)
OTHER_DETECTORS = (
    ("mot17-val", "frcnn"),
    ("mot17-val", "sdp"),
    ("mot15", "acf"),
    ("kitti-car", "yolox"),
    ("kitti-car", "yolov3"),
    ("kitti-car", "permatrack"),
    ("kitti-ped", "yolox"),
    ("kitti-ped", "permatrack"),
)
FITTED = (*["dancetrack"] * 3, "mot17-train", "mot15", "kitti-car", "kitti-ped")
SAME_FOOTAGE = {
    "Venice-2": "MOT17-02",
    "ADL-Rundle-6": "MOT17-09",
    "ADL-Rundle-8": "MOT17-10",
    "ETH-Pedcross2": "MOT17-05",
}
NEVER_FITTED = {*SAME_FOOTAGE, "PETS09-S2L1"}
"""The first four hold frames of mot17-val."""
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path(__file__).with_name(".cache")))
"""Holds the folds' weights. Delete it after changing the training."""


def sequences(name):
    return find_sequences(DATA / "boxes" / name)


def fold_of(sequence):
    """The half of dancetrack that a sequence is in, for the weights that are fitted on that set alone."""
    names = [other.name for other in sequences("dancetrack")]
    return names.index(sequence.name) % 2 if sequence.name in names else None


def training_sources(fold):
    """The other half of dancetrack."""
    return [[Recording.read(sequence) for sequence in sequences("dancetrack") if fold_of(sequence) != fold]]


def quarter_of(sequence):
    """The fold of the default weights. Sequences that share footage share it."""
    footage = SAME_FOOTAGE.get(sequence.name, sequence.name)
    for name in ("dancetrack", "mot17-train", "kitti-car", "mot15"):
        if footage in (names := [other.name for other in sequences(name)]):
            return names.index(footage) % 4


def weights_for(sequence, kind="default"):
    """Auto's `weights` of either shipped kind, fitted as those are but not on this sequence's footage."""
    if (fold := fold_of(sequence) if kind == "open" else quarter_of(sequence)) is None:
        return kind
    if not (path := CACHE / f"association-{kind}{fold}.npz").exists():
        from trackline.train.association.training import fit_weights, write_weights

        if kind == "open":
            write_weights(path, fit_weights(training_sources(fold), simulated=0.6))
        else:
            held = {other.name for name in FITTED for other in sequences(name) if quarter_of(other) == fold}
            sources = read_sources([DATA / "boxes" / name for name in FITTED], held | NEVER_FITTED)
            write_weights(path, fit_weights(sources))
    return str(path)


def thinned(table, stride):
    """Every `stride`-th frame, renumbered."""
    if stride == 1:
        return table
    footage, table = table.footage, table.take((table.frame - 1) % stride == 0)
    footage = replace(footage, fps=footage.fps / stride, length=-(-footage.length // stride))
    return replace(table, frame=(table.frame - 1) // stride + 1, footage=footage)


@cache
def load(name, detector, stride=1):
    """(sequence, detections, truth) for each sequence of a set that has this detector."""
    return [
        (
            sequence,
            thinned(read_detections(path), stride),
            Truth(thinned(read_truth(sequence.truth), stride), name=sequence.name),
        )
        for sequence in sequences(name)
        if (path := sequence.folder / "det" / f"{detector}.txt").exists()
    ]


def score(job, name, detector, stride=1, hota_only=True):
    """The combined scores of ``job(sequence, detections) -> Tracks`` on a set."""
    return Scores.combine(
        {
            sequence.name: truth.score(job(sequence, detections), hota_only=hota_only)
            for sequence, detections, truth in load(name, detector, stride)
        }
    )
