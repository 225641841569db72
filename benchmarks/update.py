"""Microseconds per `Tracker.update` call, beside the compiled peers, interleaved in one process."""

import numpy as np

import trackline
from benchmarks import peers, suite
from benchmarks.harness import table
from benchmarks.scenes import walkers

PRESETS = ("bytetrack", "sort", "botsort", "ocsort", "gnn", "auto")
PEERS = ("trackforge-bytetrack", "pyxtrackers-bytetrack", "pyxtrackers-sort", "trackforge-tracktrack")


def adapter(name, fps, size):
    if name in PEERS:
        return peers.start(name, fps, size)
    return peers.Peer(np.copy, trackline.Tracker(name, fps=fps).update, len)


def as_frames(found):
    rows, footage = np.column_stack([found.box, found.score]), found.footage
    return peers.split_frames(found.frame, rows, footage.length), footage.fps, footage.size


def median_micros(names, sequences, repeats, skip=0):
    """The median over all frames of each frame's best time."""
    best = {name: [] for name in names}
    for frames, *footage in sequences:
        runs = [{name: peers.follow(adapter(name, *footage), frames)[1] for name in names} for _ in range(repeats)]
        for name in names:
            best[name].append(np.min([times[name] for times in runs], axis=0)[skip:])
    return {name: np.median(np.concatenate(times)) for name, times in best.items()}


def run(presets=PRESETS, sizes=((100, 300, 3), (1000, 40, 2), (5000, 10, 1))):
    names = (*presets, *PEERS)
    sequences = [as_frames(found) for _, found, _ in suite.load("mot17-val", "yolox")]
    jobs = {"mot17-val": median_micros(names, sequences, 3)}
    for count, length, repeats in sizes:
        frames, side = walkers(count, length)
        jobs[f"{count:,} objects"] = median_micros(names, [(frames, 30, (side, side))], repeats, skip=5)
    rows = [[name, *(f"{times[name]:,.1f}" for times in jobs.values())] for name in names]
    for preset, rivals, label in (("bytetrack", PEERS, "fastest peer"), ("auto", PEERS[-1:], PEERS[-1])):
        if preset in presets:
            ratios = (min(times[name] for name in rivals) / times[preset] for times in jobs.values())
            rows.append([f"**{label} / {preset}**", *(f"**{ratio:.1f}x**" for ratio in ratios)])
    table(["median µs a frame", *jobs], rows)
