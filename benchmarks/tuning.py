"""How long 200 trials take, and what they gain on sequences that the search never saw."""

import time

from benchmarks.harness import DATA, table
from trackline.train.tune import tune

RUNS = (("mot17-val", "bytetrack"), ("dancetrack", "bytetrack"))


def run():
    rows = []
    tune(DATA / "boxes/mot17-val", "bytetrack", detector="yolox", trials=1)  # compiles
    for dataset, tracker in RUNS:
        start = time.perf_counter()
        result = tune(DATA / "boxes" / dataset, tracker, detector="yolox", trials=200)
        parts = (result.fitted, result.held_out)
        gains = [f"{part.before:.2f} to {part.after:.2f} ({len(part.sequences)} sequences)" for part in parts]
        rows.append([dataset, tracker, f"{time.perf_counter() - start:.0f}", *gains])
    table(["data", "tracker", "s", "HOTA, fitted", "HOTA, held out"], rows)
