"""What the sections share: where the data and peers are, clocks, and Markdown tables."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).resolve().parents[1] / "data"))
"""Laid out as docs/benchmarks/data.md says. The option `--data` sets it."""
MODELS = Path(os.environ.get("TRACKLINE_MODELS", DATA / "models"))
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)
"""The Python of an environment that holds the peers."""
PEER_COMMAND = [PEERS_PYTHON, "-P", Path(__file__).with_name("peers.py")]
TRACKLINE = [sys.executable, "-m", "trackline"]

# A child's peak memory starts at its parent's, so commands are started from a small process.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def best_seconds(job, repeats=3, clock=time.perf_counter):
    """The shortest time of several calls."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def run_command(*arguments, **options):
    """Run a program to its end; return its wall seconds and peak memory in MB."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    result = subprocess.run(launcher, capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{arguments} failed: {result.stderr[-2000:]}")
    seconds, kilobytes = map(float, result.stdout.split())
    return seconds, kilobytes / 1024


def table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
