"""What the sections share: where the data and peers are, clocks, and Markdown tables."""

import os
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)
"""The Python of an environment that holds ../shared/peers/requirements.txt."""
TRACKLINE = [sys.executable, "-m", "trackline"]


def best_seconds(job, repeats=3):
    """The shortest wall time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run_command(*arguments, **options):
    """Run a program to its end; return its wall seconds and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [str(argument) for argument in arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed: {messages.decode()[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)
    print()
