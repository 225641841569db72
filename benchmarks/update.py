"""Microseconds per `Tracker.update` call, beside the compiled peers, interleaved in one process."""

import sys

import numpy as np

import trackline
from benchmarks.harness import DATA, SHARED, table

sys.path.append(str(SHARED / "peers"))
import peers
import synth

PRESETS = ("bytetrack", "sort", "botsort", "ocsort", "gnn", "auto")
PEERS = ("trackforge-bytetrack", "pyxtrackers-bytetrack", "pyxtrackers-sort", "trackforge-tracktrack")


def adapter(name, fps, width, height):
    if name in peers.PEERS:
        return peers.PEERS[name](fps, width, height)
    return peers.Adapter(np.copy, trackline.Tracker(name, fps=fps).update, len)


def median_micros(names, sequences, repeats, skip=0):
    """The median over all frames of each frame's best time."""
    best = {name: [] for name in names}
    for frames, *footage in sequences:
        runs = [{name: peers.track(adapter(name, *footage), frames)[1] for name in names} for _ in range(repeats)]
        for name in names:
            best[name].append(np.min([times[name] for times in runs], axis=0)[skip:])
    return {name: np.median(np.concatenate(times)) for name, times in best.items()}


def run(presets=PRESETS, sizes=((100, 300, 3), (1000, 40, 2), (5000, 10, 1))):
    names = (*presets, *PEERS)
    sequences = [peers.load(path, "yolox") for path in sorted((DATA / "boxes/mot17-val").iterdir())]
    jobs = {"mot17-val": median_micros(names, sequences, 3)}
    for count, length, repeats in sizes:
        frames, side = synth.scene(count, length)
        jobs[f"{count:,} objects"] = median_micros(names, [(frames, 30, side, side)], repeats, skip=5)
    rows = [[name, *(f"{times[name]:,.1f}" for times in jobs.values())] for name in names]
    for preset, rivals, label in (("bytetrack", PEERS, "fastest peer"), ("auto", PEERS[-1:], PEERS[-1])):
        if preset in presets:
            ratios = (min(times[name] for name in rivals) / times[preset] for times in jobs.values())
            rows.append([f"**{label} / {preset}**", *(f"**{ratio:.1f}x**" for ratio in ratios)])
    table(["median µs a frame", *jobs], rows)
