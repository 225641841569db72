"""Runs the peers, at their defaults, on the same detections. Their results are kept, since they take minutes."""

import subprocess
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


def peer_scores(peer, cases):
    """HOTA by case. `cases` maps a name to its (sequence name, detections, truth) triples."""
    folder = CACHE / peer
    files = {(case, name): folder / f"{case} {name}.txt" for case, parts in cases.items() for name, _, _ in parts}
    missing = [(files[case, name], table) for case, parts in cases.items() for name, table, _ in parts]
    if missing := [(path, table) for path, table in missing if not path.exists()]:
        with tempfile.TemporaryDirectory() as inputs:
            for path, table in missing:
                sequence, footage = Path(inputs, path.stem), table.footage
                write_tracks(table, sequence / "det/det.txt")
                (sequence / "seqinfo.ini").write_text(
                    f"[Sequence]\nframeRate={footage.fps}\nseqLength={footage.length}\n"
                    f"imWidth={footage.size[0]}\nimHeight={footage.size[1]}\n"
                )
            command = [PEERS_PYTHON, SHARED / "peers/peers.py", peer, inputs, "det", folder, "--repeats", "1"]
            subprocess.run(command, check=True, capture_output=True)
    return {
        case: Scores.combine({name: truth.score(files[case, name], hota_only=True) for name, _, truth in parts})["HOTA"]
        for case, parts in cases.items()
    }
