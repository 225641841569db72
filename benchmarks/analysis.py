"""Reading and writing video, and render, measure, report and edit, on a small input and one ten times larger."""

import tempfile
from collections import deque
from pathlib import Path

import av
import numpy as np

import trackline
from benchmarks.harness import DATA, TRACKLINE, best_seconds, run_command, table
from trackline.analysis.overlay import Overlay
from trackline.demo.insects import simulate
from trackline.io.video import Video
from trackline.io.video_writer import write_video
from trackline.regions import read_lines, read_regions
from trackline.tables import Footage, Tracks

PLACES = {
    "zones": read_regions({"corner": {"polygon": [[0, 0], [400, 0], [300, 300], [0, 400]]}}),
    "lines": read_lines({"middle": {"line": [[500, 0], [500, 1000]]}}),
}


def wandering(frames, count, *, spread=(1000, 1000), life=None):
    """Boxes of 20 px on random walks; with `life`, each takes a new id after so many frames."""
    random = np.random.default_rng(0)
    walks = random.normal(0, 2, (frames, count, 2)).cumsum(axis=0) + random.uniform(0, 2000, (count, 2))
    centres = np.abs(walks % np.multiply(spread, 2) - spread).reshape(-1, 2)
    frame, id = np.repeat(np.arange(frames), count), np.tile(np.arange(count), frames)
    id += count * (frame // (life or frames))
    return Tracks.of(frame + 1, np.hstack([centres - 10, centres + 10]), id=id + 1, footage=Footage(fps=30))


def measure_everything(tracks):
    measured = trackline.measure(tracks, **PLACES)
    return measured.tracks, measured.frames, measured.crossings, measured.gaps, measured.doubts


def copy(path, out):
    video = Video(path)
    with write_video(out, video) as writer:
        for frame in video.frames():
            writer.write(frame)


def plain_pyav(path):
    with av.open(str(path)) as container:
        deque((frame.to_ndarray(format="gray") for frame in container.decode(video=0)), 0)


def api(job):
    return f"{best_seconds(job, 1):.2f} s"


def command(*arguments):
    return f"{run_command(*TRACKLINE, *arguments)[0]:.2f} s"


def reading():
    rows = []
    for name in ("video/pets09/video.avi", "clips/egoblur_portrait.mp4"):
        path = DATA / name
        jobs = (
            lambda path=path: plain_pyav(path),
            lambda path=path: deque((frame.grey() for frame in Video(path).frames()), 0),
            lambda path=path: deque((frame.bgr() for frame in Video(path).frames()), 0),
        )
        length = Video(path).scan().length
        rows.append([name, *(f"{length / best_seconds(job, 1):,.0f}" for job in jobs)])
    table(["frames a second", "plain PyAV loop, grey", "`grey()`", "`bgr()`"], rows)


def with_video(folder, frames):
    video, tracks, out = folder / "a.mp4", folder / "t.csv", folder / "b.mp4"
    trackline.write_tracks(simulate(video, count=14, frames=frames), tracks)
    return {
        "read": api(lambda: deque(Video(video).frames(), 0)),
        "read and write": api(lambda: copy(video, out)),
        "`render`": api(lambda: trackline.render(video, tracks, out)),
        '`render(style="broadcast")`': api(lambda: trackline.render(video, tracks, out, style="broadcast")),
        "`trackline render`": command("render", video, tracks, "-o", out),
        "`trackline report --video`": command("report", tracks, "--video", video, "-o", folder / "r.html"),
    }


def with_tracks(folder, frames):
    tracks, path, page = wandering(frames, 10), folder / "t.csv", folder / "r.html"
    trackline.write_tracks(tracks, path)
    return {
        "`measure`, all five tables": api(lambda: measure_everything(tracks)),
        "`report`": api(lambda: trackline.report(tracks, page, **PLACES)),
        "size of the page": f"{page.stat().st_size / 1e6:.1f} MB",
        "`edit`": api(lambda: trackline.edit(tracks, "swap 1 2 from 100")),
        "`trackline measure`": command("measure", path),
        "`trackline report`": command("report", path, "-o", page),
        "`trackline edit`": command("edit", path, "swap 1 2 from 100", "-o", folder / "u.csv"),
    }


def awkward(folder):
    shapes = {
        "spread out": wandering(50, 2000),
        "in one pile": wandering(50, 2000, spread=(10, 10)),
        "in one column": wandering(50, 2000, spread=(1e-3, 1000)),
        "a new id every 5 frames": wandering(50, 2000, life=5),
    }
    rows = []
    for name, tracks in shapes.items():
        overlay, image = Overlay(), np.zeros((1080, 1920, 3), np.uint8)
        for frame in range(1, 9):
            now = tracks.take(tracks.frame == frame)
            seconds = best_seconds(lambda now=now, to=overlay, on=image: to.draw(on, now.time[0], now.id, now.box), 1)
        measuring = api(lambda tracks=tracks: measure_everything(tracks))
        rows.append([name, measuring, api(lambda t=tracks: trackline.report(t, folder / "r.html")), f"{seconds:.2f} s"])
    table(["2,000 boxes a frame, 50 frames", "`measure`", "`report`", "drawing frame 8, 1080p"], rows)


def doubts():
    """How well the doubtful moments point at a tracker's real identity switches."""
    rows = []
    for name in ("PETS09-S2L1", "TUD-Stadtmitte", "ETH-Sunnyday"):
        folder = DATA / "boxes/mot15" / name
        tracks = trackline.track(folder / "det/frcnn.txt", "bytetrack")
        switches = trackline.evaluate(folder / "gt/gt.txt", tracks).switches
        moments = trackline.measure(tracks).doubts.to_dicts()
        hits = np.array([[points_at(moment, switch) for switch in switches] for moment in moments])
        rows.append([name, len(switches), hits.any(axis=0).sum(), len(moments), hits[:12].any(axis=1).sum()])
    table(["sequence", "switches", "at a listed moment", "moments listed", "of the first 12, at a switch"], rows)


def points_at(moment, switch):
    same_track = {moment["id"], moment["other_id"]} & {switch.old_id, switch.new_id}
    return bool(same_track) and moment["first_frame"] - 7 <= switch.frame <= moment["last_frame"] + 7


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trackline.report(wandering(30, 2), folder / "r.html")  # loads the libraries
        reading()
        for header, jobs, size in (
            (["14 insects, 640 x 360", "60 frames", "600 frames"], with_video, 60),
            (["10 tracks", "6 minutes, 108,000 rows", "an hour, 1,080,000 rows"], with_tracks, 10_800),
        ):
            small, large = jobs(folder, size), jobs(folder, 10 * size)
            table(header, [[job, small[job], large[job]] for job in small])
        awkward(folder)
    doubts()
