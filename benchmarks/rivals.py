"""Runs the peers, at their defaults, on the same detections. Their results are kept, since they take minutes."""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import PEER_COMMAND
from benchmarks.suite import CACHE
from trackline.metrics.scores import Scores

PEERS = (
    "trackforge-tracktrack",
    "pyxtrackers-bytetrack",
    "trackers-cbiou",
    "trackers-botsort",
    "trackers-bytetrack",
    "ultralytics-tracktrack",
    "boxmot-botsort",
    "boxmot-occluboost",
)
"""Of the peers tried, every one that wins a set of the first suite, and the two best compiled ones."""


def peer_hota(peer, case, parts):
    """HOTA over a case's (sequence name, detections, truth) triples; NaN if the peer refuses the detections."""
    files = {name: CACHE / peer / f"{case} {name}.txt" for name, _, _ in parts}
    (CACHE / peer).mkdir(parents=True, exist_ok=True)
    for name, table, _ in parts:
        if files[name].exists():
            continue
        with tempfile.TemporaryDirectory() as folder:
            rows, footage = np.column_stack([table.frame, table.box, table.score]), table.footage
            np.savez(
                given := Path(folder, "in.npz"), rows=rows, fps=footage.fps, length=footage.length, size=footage.size
            )
            result = subprocess.run([*PEER_COMMAND, peer, given, files[name]], capture_output=True, text=True)
        if result.returncode:
            print(f"{peer} on {case}: {result.stderr.splitlines()[-1]}", file=sys.stderr)
            return math.nan
    return Scores.combine({name: truth.score(files[name], hota_only=True) for name, _, truth in parts})["HOTA"]
