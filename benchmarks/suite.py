"""The labelled sets that accuracy is measured on, and their folds."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.harness import DATA
from trackline.io.dataset import find_sequences
from trackline.io.files import read_detections, read_truth
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth

SUITE = (
    ("mot17-val", "yolox"),
    ("mot15", "frcnn"),
    ("dancetrack", "yolox"),
    ("kitti-car", "rrc"),
    ("kitti-ped", "rrc"),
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
FOLDS = 2
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path(__file__).with_name(".cache")))
"""Holds the folds' weights. Delete it after changing the training."""


def sequences(name):
    return find_sequences(DATA / "boxes" / name)


def fold_of(sequence):
    """Only dancetrack is fitted on, so only its sequences need weights from the other half."""
    names = [other.name for other in sequences("dancetrack")]
    return names.index(sequence.name) % FOLDS if sequence.name in names else None


def training_sources(fold):
    """The recordings that may be fitted on to score this fold."""
    from trackline.train.association.clips import Recording

    return [[Recording.read(sequence) for sequence in sequences("dancetrack") if fold_of(sequence) != fold]]


def weights_for(sequence):
    """The `weights` setting of auto that never saw this sequence. A fold's are fitted on first use."""
    if (fold := fold_of(sequence)) is None:
        return "default"
    if not (path := CACHE / f"association{fold}.npz").exists():
        from trackline.train.association.training import fit_weights, write_weights

        write_weights(path, fit_weights(training_sources(fold)))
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
