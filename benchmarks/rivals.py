"""Runs the peers, at their defaults, on the same detections. Their results are kept, since they take minutes."""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import PEERS_PYTHON, SHARED
from benchmarks.suite import CACHE
from trackline import write_tracks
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
"""The best of ../shared/peers/README.md: every one that wins a set, and the two best compiled ones."""


def peer_hota(peer, case, parts):
    """HOTA over a case's (sequence name, detections, truth) triples; NaN if the peer refuses the detections."""
    files = {name: CACHE / peer / f"{case} {name}.txt" for name, _, _ in parts}
    if missing := [(files[name], table) for name, table, _ in parts if not files[name].exists()]:
        with tempfile.TemporaryDirectory() as inputs:
            for path, table in missing:
                sequence, footage = Path(inputs, path.stem), table.footage
                write_tracks(table, sequence / "det/det.txt")
                (sequence / "seqinfo.ini").write_text(
                    f"[Sequence]\nframeRate={footage.fps}\nseqLength={footage.length}\n"
                    f"imWidth={footage.size[0]}\nimHeight={footage.size[1]}\n"
                )
            command = [PEERS_PYTHON, SHARED / "peers/peers.py", peer, inputs, "det", CACHE / peer, "--repeats", "1"]
            if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
                print(f"{peer} on {case}: {result.stderr.splitlines()[-1]}", file=sys.stderr)
                return math.nan
    return Scores.combine({name: truth.score(files[name], hota_only=True) for name, _, truth in parts})["HOTA"]
