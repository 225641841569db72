"""How long 200 trials take, and what they gain on sequences that the search never saw."""

import time

from benchmarks.harness import DATA, table
from trackline.train.tune import tune

RUNS = (("mot17-val", "yolox"), ("dancetrack", "yolox"), ("kitti-car", "rrc"), ("mot15", "frcnn"))


def run():
    rows = []
    tune(DATA / "boxes/mot17-val", "bytetrack", detector="yolox", trials=10)  # compiles
    for dataset, detector in RUNS:
        start = time.perf_counter()
        result = tune(DATA / "boxes" / dataset, "bytetrack", detector=detector, trials=200)
        parts = (result.fitted, result.held_out)
        gains = [f"{part.before:.2f} to {part.after:.2f} ({len(part.sequences)} sequences)" for part in parts]
        rows.append([dataset, f"{time.perf_counter() - start:.0f}", *gains])
    table(["`bytetrack` on", "s", "HOTA, fitted", "HOTA, held out"], rows)
