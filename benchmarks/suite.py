"""The labelled sets that accuracy is measured on."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.harness import DATA
from trackline.io.tables.dataset import find_sequences
from trackline.io.tables.files import read_detections, read_truth
from trackline.metrics.scores import Scores
from trackline.metrics.truth import Truth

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
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path(__file__).with_name(".cache")))
"""Holds the results of slow peers, and weights fitted on folds. Delete those after changing the training."""


def sequences(name):
    return find_sequences(DATA / "boxes" / name)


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
