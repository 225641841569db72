"""Start-up, many files, many trackers, a live stream, and what one core gets through. No part takes over 45 seconds."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import trackline
from benchmarks.harness import DATA, TRACKLINE, run_command, table
from benchmarks.loopback import Camera
from benchmarks.scenes import walkers
from trackline.demo.insects import simulate
from trackline.io.video import Video

CLIPS = 8
ONE_CORE = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}


def outputs(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.csv")}


def copies(folder):
    (folder / "clips").mkdir()
    for number in range(CLIPS):
        shutil.copy(DATA / "video/flies-pair/video.mp4", folder / f"clips/{number}.mp4")
    return [*TRACKLINE, "track", folder / "clips", "--count", 2, "--end", 600, "-o"]


def workers(folder):
    command = copies(folder)
    run_command(*TRACKLINE, "track", folder / "clips/0.mp4", "--count", 2, "--end", 30)
    one, _ = run_command(*command, folder / "one", "--jobs", 1, **ONE_CORE)
    before = sum(os.times()[2:4])
    two, _ = run_command(*command, folder / "two", "--jobs", 2)
    cores = (sum(os.times()[2:4]) - before) / two
    again, _ = run_command(*command, folder / "two")
    same = len(outputs(folder / "one")) == CLIPS and outputs(folder / "one") == outputs(folder / "two")
    row = [f"{one:.1f} s", f"{two:.1f} s", f"**{one / two:.2f}x**", f"{cores:.2f}", same, f"{again:.2f} s"]
    table(["one worker on one core", "two workers", "gain", "cores used", "identical", "second run"], [row])


def threads(_, presets=("auto", "bytetrack")):
    """As a server would, each thread takes one frame of each of its cameras in turn. The first 30 are not timed."""
    scene = walkers(100, 130)[0]
    cameras = [[np.roll(rows, camera, axis=0) for rows in scene] for camera in range(64)]

    def serve(updates, share, first, last):
        return [[update(frames[number]) for update, frames in zip(updates, share)] for number in range(first, last)]

    def on_threads(preset, count):
        updates, size = [trackline.Tracker(preset).update for _ in cameras], 64 // count
        serve(updates, cameras, 0, 30)
        begin = time.perf_counter()
        with ThreadPoolExecutor(count) as pool:
            shares = [slice(first, first + size) for first in range(0, 64, size)]
            parts = list(pool.map(lambda share: serve(updates[share], cameras[share], 30, len(scene)), shares))
        return time.perf_counter() - begin, [np.concatenate(ids) for part in parts for ids in zip(*part)]

    rows = []
    for preset in presets:
        solo = [list(map(trackline.Tracker(preset).update, frames))[30:] for frames in cameras]
        runs = [[on_threads(preset, count) for count in (1, 2)] for _ in range(3)]
        same = all(np.array_equal(np.concatenate(a), b) for _, (_, ids) in runs for a, b in zip(solo, ids, strict=True))
        one, two = (min(seconds for seconds, _ in timings) for timings in zip(*runs))
        rates = (f"{64 * (len(scene) - 30) / seconds:,.0f}" for seconds in (one, two))
        rows.append([preset, *rates, f"**{one / two:.2f}x**", same])
    table(["64 trackers, 100 objects each", "frames/s, one thread", "two threads", "gain", "ids as solo"], rows)


def live(folder, seconds=20):
    """The delay runs from the server sending a frame to its line being read. The server restarts halfway."""
    simulate(folder / "insects.mp4", count=4, size=(320, 180))
    images = [frame.bgr() for frame in Video(folder / "insects.mp4").frames()]
    camera, lines, memory = Camera(images + images[::-1]), {}, []

    def listen():
        for line in process.stdout:
            lines.setdefault(json.loads(line)["frame"], time.monotonic())

    def watch():
        for _ in range(int(seconds) // 2):
            time.sleep(1)
            memory.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"))

    with camera:
        process = subprocess.Popen([*TRACKLINE, "track", camera.url], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        threading.Thread(target=listen, daemon=True).start()
        while not lines and process.poll() is None:
            time.sleep(0.1)
        watch()
    before = len(camera.sent)
    time.sleep(3)
    with camera:
        watch()
        process.send_signal(signal.SIGINT)
        process.wait()
    delays = np.array([read - camera.sent[frame - 1] for frame, read in lines.items()]) * 1000
    rows = {
        "seconds": seconds,
        "frames sent": len(camera.sent),
        "frames with tracks": f"{len(lines)}, of which {sum(frame > before for frame in lines)} after the restart",
        "delay: median, 99%, 99.9%, longest": ", ".join(
            f"{ms:.0f}" for ms in np.percentile(delays, [50, 99, 99.9, 100])
        )
        + " ms",
        "frames later than 200 ms": int((delays > 200).sum()),
        "memory at 10%, 45%, 60% and the end": ", ".join(
            f"{memory[int(share * (len(memory) - 1))] / 2**20:.1f}" for share in (0.1, 0.45, 0.6, 1)
        )
        + " MB",
        "exit status after Ctrl-C": process.returncode,
    }
    table(["live run", ""], rows.items())


def throughput(folder):
    """One core. Start-up is paid once per worker, so it is taken out by subtracting a run of the first 20 frames."""
    phone, objects = DATA / "clips/egoblur_portrait.mp4", ["--detector", "objects"]
    jobs = [
        (DATA / "video/mouse/video.mp4", 2000, ["--count", 1]),
        (DATA / "video/flies-pair/video.mp4", 1000, ["--count", 2]),
        (DATA / "video/pets09/video.avi", 795, []),
        (phone, 300, objects),
    ]
    run_command(*TRACKLINE, "track", phone, *objects, "--end", 5)  # compiles
    rows = []
    for path, frames, options in jobs:
        command = [*TRACKLINE, "track", path, *options, "-o", folder / "t.csv", "--end"]
        short = run_command(*command, 20, **ONE_CORE)[0]
        long, peak = run_command(*command, frames, **ONE_CORE)
        name = " ".join(map(str, [path.parent.name if path.stem == "video" else path.stem, *options]))
        size, written = " x ".join(map(str, Video(path).size)), (folder / "t.csv").stat().st_size
        rows.append([name, size, f"{(frames - 20) / (long - short):,.0f}", f"{peak:.0f}", f"{written / frames:.0f}"])
    table(["one core", "pixels", "frames/s", "peak MB", "CSV bytes a frame"], rows)


def start(folder):
    command = [*TRACKLINE, "track", DATA / "boxes/mot15/TUD-Campus/det/frcnn.txt", "-o", folder / "t.txt"]
    rows = []
    for preset in ("auto", "bytetrack"):
        empty = os.environ | {"NUMBA_CACHE_DIR": str(folder / preset)}
        times = [run_command(*command, "--tracker", preset, env=empty)[0] for _ in range(3)]
        rows.append([preset, f"{times[0]:.1f} s", f"{min(times[1:]):.2f} s"])
    table(["a small detection file", "first run", "later runs"], rows)


PARTS = {part.__name__: part for part in (start, workers, threads, live, throughput)}


def run(*parts):
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))
