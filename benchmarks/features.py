"""Every feature, as a call and as a command, at two sizes a factor of ten apart. Each part takes under 45 seconds."""

import logging
import shlex
import tempfile
import time
import warnings
from contextlib import chdir
from functools import partial

from benchmarks import feature_jobs as jobs
from benchmarks.harness import TRACKLINE, best_seconds, run_command, table
from benchmarks.scenes import SHAPES, crowd, standing


def figure(value):
    return f"{float(f'{value:.2g}'):,g}"


def call_seconds(call, clock=time.perf_counter):
    """The better of two runs, or one long run."""
    first = best_seconds(call, 1, clock)
    return first if first > 0.3 else min(first, best_seconds(call, 1, clock))


def in_new_folder(function):
    def moved(*arguments):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return function(*arguments)

    return moved


@in_new_folder
def time_jobs(make_jobs, size, warm_up):
    """By name: the call's seconds, and the command's seconds and peak memory. A job may lack either."""
    cells = {}
    for name, (call, command) in make_jobs(size).items():
        if call and warm_up:
            call()
        if isinstance(command, str):
            command = partial(run_command, *TRACKLINE, *shlex.split(command))
        cells[name] = call and call_seconds(call), *(command() if command else (None, None))
    return cells


def two_sizes(make_jobs, size, unit):
    small, large = time_jobs(make_jobs, size // 10, True), time_jobs(make_jobs, size, False)
    rows = []
    for name, (call, command, memory) in large.items():
        calls = (figure(call), f"{call / small[name][0]:.0f}x") if call else ("", "")
        commands = (figure(command), figure(small[name][1]), f"{memory:.0f}") if command else ("", "", "")
        rows.append([name, *calls, *commands])
    table([f"{size:,} {unit}", "call, s", "growth", "command, s", "on a tenth", "MB"], rows)


def of_crowd(make_jobs, rows):
    return partial(two_sizes, lambda size: make_jobs(crowd(size)), rows, "rows")


@in_new_folder
def awkward(shapes, count=1000):
    """Calls on five frames of boxes in awkward places: the CPU seconds, and their growth from a tenth of the boxes."""
    cells = {}
    for shape, size in [(shapes[0], 20), *((shape, size) for shape in shapes for size in (count // 10, count))]:
        truth = standing(shape, size)
        for name, (call, _) in (jobs.presets(truth) | jobs.tracking(truth) | jobs.analysis(truth)).items():
            if call:
                cells.setdefault(name, {})[shape, size] = call_seconds(call, time.process_time)
    rows = [
        [name, *(f"{figure(row[s, count])}, {row[s, count] / row[s, count // 10]:.0f}x" for s in shapes)]
        for name, row in cells.items()
    ]
    table([f"{count:,} boxes a frame: CPU s, growth", *shapes], rows)


PARTS = {
    "presets": of_crowd(jobs.presets, 100_000),
    "tracking": of_crowd(jobs.tracking, 100_000),
    "analysis": of_crowd(jobs.analysis, 100_000),
    "shapes": of_crowd(jobs.shapes, 20_000),
    "files": of_crowd(jobs.files, 100_000),
    "poses": of_crowd(jobs.pose_files, 10_000),
    "video": partial(two_sizes, jobs.video, 200, "frames"),
    "privacy": partial(two_sizes, jobs.privacy, 50, "frames"),
    "awkward": partial(awkward, SHAPES[:-1]),
    "pile": partial(awkward, SHAPES[-1:]),
}


def run(*parts):
    logging.getLogger("trackline").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        for part in parts or PARTS:
            PARTS[part]()
