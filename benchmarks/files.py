"""Each reader and writer, on 100,000 rows and on a million."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import trackline
from benchmarks.harness import TRACKLINE, best_seconds, run_command, table
from trackline.tables import Footage

SIZES = (100_000, 1_000_000)


def crowd(rows, per_frame=50, seed=0):
    """People who drift across a 1920 x 1080 picture, each for 200 frames."""
    random, frames = np.random.default_rng(seed), rows // per_frame
    frame, place = np.divmod(np.arange(frames * per_frame), per_frame)
    life, age = np.divmod(frame + 4 * place, 200)
    id = life * per_frame + place
    start, speed = random.random((id.max() + 1, 2)) * [1920, 1080], random.normal(size=(id.max() + 1, 2))
    corner = (start[id] + speed[id] * age[:, None]).round(2)
    return trackline.Tracks.of(
        frame + 1,
        np.hstack([corner, corner + [40, 100]]),
        id=id + 1,
        score=random.uniform(0.7, 1, len(id)).round(3),
        class_id=np.zeros(len(id)),
        class_names=("Pedestrian",),
        footage=Footage(fps=30),
    )


def _times(tracks, folder):
    """Seconds to write and to read, by format."""
    clock = partial(best_seconds, repeats=2)
    times = {}
    for name, suffix in (("MOT", "txt"), ("KITTI", "kitti"), ("CSV", "csv"), ("Parquet", "parquet")):
        path = folder / f"tracks.{suffix}"
        write = clock(partial(trackline.write_tracks, tracks, path))
        times[name] = write, clock(partial(trackline.read_tracks, path))
    european = folder / "european.csv"
    european.write_text((folder / "tracks.csv").read_text().replace(",", ";").replace(".", ","))
    times["CSV with decimal commas"] = None, clock(partial(trackline.read_tracks, european))
    for name, convert in (("Polars", tracks.to_polars), ("pandas", tracks.to_pandas)):
        times[name] = clock(convert), clock(partial(trackline.read_tracks, convert()))
    return times


def run():
    with tempfile.TemporaryDirectory() as name:
        folder, times, commands = Path(name), [], []
        for rows in SIZES:
            times.append(_times(crowd(rows), folder))
            command = [*TRACKLINE, "track", folder / "tracks.txt", "--tracker", "sort", "-o", folder / "out.txt"]
            seconds, _ = min(run_command(*command) for _ in range(2))
            commands.append([f"{rows:,}", f"{seconds:.2f}"])
    table(
        ["ms", *(f"{verb} {rows:,}" for verb in ("write", "read") for rows in SIZES)],
        [
            [name, *(f"{1000 * each[name][k]:.0f}" if each[name][k] else "" for k in (0, 1) for each in times)]
            for name in times[0]
        ],
    )
    table(["`trackline track --tracker sort`, MOT to MOT: rows", "s"], commands)
