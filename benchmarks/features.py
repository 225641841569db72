"""Every feature, through the API and the command, at two sizes and on awkward shapes.

``python -m benchmarks.features PART...`` runs some of the parts: tables, payloads, files, video, shapes.
"""

import logging
import sys
import tempfile
import warnings
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w

import trackline
from benchmarks.harness import TRACKLINE, best_seconds, run_command, table
from benchmarks.scenes import SHAPES, crowd, noisy_copy, standing
from trackline import rle
from trackline.boxes import as_points
from trackline.demo.insects import simulate
from trackline.trackers.presets import PRESETS

ROWS = (50_000, 500_000)
PAYLOAD_ROWS = (5_000, 50_000)
MASK_SIZE = (4000, 4000)
PLACES = {
    "ground": {
        "picture": [[0, 0], [1920, 0], [1920, 1080], [0, 1080]],
        "world": [[-10, 30], [30, 30], [20, 0], [0, 0]],
        "unit": "m",
    },
    "zones": {f"zone{k}": {"circle": [100 + 200 * k, 300, 90]} for k in range(5)},
    "lines": {f"line{k}": {"line": [[100 + 200 * k, 0], [100 + 200 * k, 1080]]} for k in range(5)},
}
TABLES = ("bins", "counts", "visits", "occupancy", "rests", "neighbours", "contacts", "group")


def lay_out(truth):
    """Write the files that the commands read, and return the same as tables."""
    result = noisy_copy(truth)
    columns = {"score": result.score, "class_id": truth.id % 5, "footage": truth.footage}
    found = trackline.Detections.of(truth.frame, result.box, **columns)
    points = replace(found, box=as_points(found.box), points=True)
    np.save(
        "embeddings.npy",
        vectors := np.random.default_rng(0).normal(size=(truth.id.max() + 1, 128))[truth.id].astype("f4"),
    )
    for name, each in {"truth.txt": truth, "tracks.csv": result, "boxes.csv": found, "points.csv": points}.items():
        trackline.write_tracks(each, name)
    Path("places.toml").write_text(tomli_w.dumps(PLACES))
    return result, found, points, vectors


def measure_all(tracks):
    measured = trackline.measure(tracks)
    return measured.tracks, measured.frames, measured.gaps, measured.doubts


def measure_places(tracks):
    measured = trackline.measure(tracks, **PLACES)
    return [getattr(measured, name) for name in TABLES]


def track_events(detections):
    events = trackline.Events(**PLACES)
    return events.feed(trackline.track(detections, **PLACES)) + events.finish()


def table_jobs(truth):
    """By name: a call on tables in memory, and the command that does the same from file to file."""
    result, found, points, vectors = lay_out(truth)
    track, count = partial(partial, trackline.track), min(int((truth.frame == truth.frame[0]).sum()), 1000)
    jobs = {
        f"`{name}`": (track(found, name), f"track boxes.csv --tracker {name} -o out.csv")
        for name in PRESETS
        if name != "deepsort"
    }
    for label, name in (("`deepsort`", "deepsort"), ("embeddings", "auto")):
        command = f"track boxes.csv --tracker {name} --embeddings embeddings.npy -o out.csv"
        jobs[label] = track(found, name, embeddings=vectors), command
    jobs |= {
        "points": (track(points), "track points.csv -o out.csv"),
        "classes": (track(found, separate_classes=True), "track boxes.csv --set separate_classes=true -o out.csv"),
        "offline": (track(found, offline=True), "track boxes.csv --offline -o out.csv"),
        "count": (
            track(found, count=count, start=truth.frame[0]),
            f"track boxes.csv --count {count} --start {truth.frame[0]} -o out.csv",
        ),
        "ground plane and events": (
            partial(track_events, found),
            "track boxes.csv --config places.toml --events events.jsonl -o out.csv",
        ),
        "refine": (partial(trackline.refine, result), "refine tracks.csv -o out.csv"),
        "eval": (partial(trackline.evaluate, truth, result), "eval truth.txt tracks.csv"),
    }
    for policy in ("full", "live", "hold"):
        command = f"masks boxes.csv --policy {policy} --overwrite -o masks.csv"
        jobs[f"masks, `{policy}`"] = partial(trackline.plan_masks, found, policy=policy), command
    return jobs | {
        "measure": (partial(measure_all, result), "measure tracks.csv --frames f.csv --gaps g.csv --doubts d.csv"),
        "measure places, rests and contacts": (
            partial(measure_places, result),
            "measure tracks.csv --config places.toml" + "".join(f" --{name} {name}.csv" for name in TABLES),
        ),
        "report": (partial(trackline.report, result, "page.html"), "report tracks.csv -o page.html"),
        "edit": (partial(trackline.edit, result, "delete 1"), "edit tracks.csv delete 1 -o out.csv"),
    }


def box_mask(box):
    """A box as a run-length mask, moved so that it lies within the picture."""
    (height, width), (x1, y1, x2, y2) = MASK_SIZE, (box + 1000).astype(int)
    edges = (np.arange(x1, x2)[:, None] * height + (y1, y2)).ravel()
    return rle.text_of(rle.run_lengths(edges, height * width))


def payload_jobs(truth):
    """The same for boxes with 17 keypoints, a turning oriented box or a mask."""
    found, count = lay_out(truth)[1], len(truth)
    size = found.box[:, 2:] - found.box[:, :2]
    pose = np.random.default_rng(0).random((truth.id.max() + 1, 17, 2))[truth.id]
    keypoints = found.box[:, None, :2] + pose * size[:, None]
    payloads = {
        "keypoints": {"keypoints": np.dstack([keypoints, np.ones((count, 17))])},
        "oriented boxes": {"obb": np.column_stack([found.centre, size, truth.id + truth.frame / 50])},
        "masks": {"mask": np.array([*map(box_mask, found.box)], object), "mask_size": np.tile(MASK_SIZE, (count, 1))},
    }
    jobs = {}
    for name, extra in payloads.items():
        trackline.write_tracks(shaped := replace(found, extra=extra), path := f"{next(iter(extra))}.parquet")
        for label, offline in ((name, False), (f"{name}, offline", True)):
            command = f"track {path} {'--offline' * offline} -o out.parquet"
            jobs[label] = partial(trackline.track, shaped, offline=offline), command
    for label, path, format in (("SLEAP", "poses.slp", "slp"), ("DeepLabCut", "poses.csv", "dlc")):
        poses = replace(truth, id=truth.id % 50 + 1, extra=payloads["keypoints"])
        trackline.write_tracks(poses, path, format=format)
        call = partial(trackline.track_files, path, f"out-{path}", format=format)
        jobs[f"{label}, file to file"] = call, f"track {path} --format {format} -o out-{path}"
    return jobs


def video_jobs(frames, truth=None):
    """The same for a simulated video. `truth` gives other boxes than its insects'."""
    insects = simulate("video.mp4", count=14, frames=frames, size=(960, 540))
    truth = insects if truth is None else truth
    result, found, _, _ = lay_out(truth)
    masks = trackline.plan_masks(found)
    trackline.write_tracks(masks, "masks.csv")
    hide, out = partial(partial, trackline.anonymize, "video.mp4", "out.mp4", overwrite=True), "--overwrite -o out.mp4"
    jobs = {
        "track with colours and camera motion": (
            partial(trackline.track, "video.mp4", detections=found, appearance="colour"),
            "track video.mp4 --detections boxes.csv --appearance colour -o out.csv",
        ),
        "anonymize given detections": (hide(detections=found), f"anonymize video.mp4 --detections boxes.csv {out}"),
    }
    for style in ("solid", "blur", "mosaic"):
        command = f"anonymize video.mp4 --masks masks.csv --style {style} {out}"
        jobs[f"paint, `{style}`"] = hide(masks=masks, style=style), command
    for style in ("boxes", "circles", "broadcast"):
        draw = partial(trackline.render, "video.mp4", result, "out.mp4", style=style)
        jobs[f"render, `{style}`"] = draw, f"render video.mp4 tracks.csv --style {style} -o out.mp4"
    draw = partial(trackline.render, "video.mp4", result, "out.mp4", labels="id,speed", **PLACES)
    command = "render video.mp4 tracks.csv --config places.toml --labels id,speed -o out.mp4"
    jobs["render counts and speeds"] = draw, command
    page = partial(trackline.report, result, "page.html", video="video.mp4")
    jobs["report with video"] = page, "report tracks.csv --video video.mp4 -o page.html"
    if truth is insects:
        jobs["motion detector"] = partial(trackline.track, "video.mp4"), "track video.mp4 -o out.csv"
        counted = partial(trackline.track, "video.mp4", count=14)
        jobs["motion detector, with a count"] = counted, "track video.mp4 --count 14 -o out.csv"
        jobs["anonymize faces"] = hide(), f"anonymize video.mp4 {out}"
    return jobs


def figure(value):
    return f"{float(f'{value:.2g}'):,g}"


def call_seconds(call):
    """The better of two runs, or one long run."""
    first = best_seconds(call, 1)
    return first if first > 2 else min(first, best_seconds(call, 1))


def warm_up():
    for call, _ in (*table_jobs(crowd(1000)).values(), *payload_jobs(crowd(500)).values(), *video_jobs(30).values()):
        call()


def both_ways(heading, jobs_at, sizes):
    cells = {}
    for size in sizes:
        for name, (call, command) in jobs_at(size).items():
            cells.setdefault(name, []).append((call_seconds(call), *run_command(*TRACKLINE, *command.split())))
    rows = [
        [
            name,
            figure(a[0]),
            figure(b[0]),
            f"{b[0] / a[0]:.0f}x",
            figure(a[1]),
            figure(b[1]),
            f"{a[2]:.0f} / {b[2]:.0f}",
        ]
        for name, (a, b) in cells.items()
    ]
    table([heading, "call, s", "ten times", "growth", "command, s", "ten times", "command, MB"], rows)


def tables():
    both_ways(f"{ROWS[0]:,} rows", lambda rows: table_jobs(crowd(rows)), ROWS)


def payloads():
    both_ways(f"{PAYLOAD_ROWS[0]:,} rows", lambda rows: payload_jobs(crowd(rows)), PAYLOAD_ROWS)


def video():
    both_ways("60 frames", video_jobs, (60, 600))


def files():
    cells = {}
    for tracks in map(crowd, ROWS):
        for name, suffix in zip(
            ("MOT", "KITTI", "CSV", "Parquet", "JSON lines"), ("txt", "kitti", "csv", "parquet", "jsonl")
        ):
            path = f"tracks.{suffix}"
            write, read = partial(trackline.write_tracks, tracks, path), partial(trackline.read_tracks, path)
            times = call_seconds(write), call_seconds(read)
            command = run_command(*TRACKLINE, "edit", path, "delete 1", "-o", f"out.{suffix}")[0]
            cells.setdefault(name, []).append((*times, command))
        Path("commas.csv").write_text(Path("tracks.csv").read_text().replace(",", ";").replace(".", ","))
        read = call_seconds(partial(trackline.read_tracks, "commas.csv"))
        cells.setdefault("CSV with decimal commas", []).append((0, read, 0))
        for name, convert in (("Polars", tracks.to_polars), ("pandas", tracks.to_pandas)):
            read = call_seconds(partial(trackline.read_tracks, convert()))
            cells.setdefault(name, []).append((call_seconds(convert), read, 0))
    rows = [
        [name, *(f"{figure(a)} / {figure(b)}" if a else "" for a, b in zip(*sizes))] for name, sizes in cells.items()
    ]
    table([f"s, {ROWS[0]:,} / {ROWS[1]:,} rows", "write", "read", "`trackline edit`, both"], rows)


def shapes():
    cells = {}
    for shape in SHAPES:
        for count in (200, 2000):
            truth = standing(shape, count)
            jobs = table_jobs(truth) | ({} if truth.frame[0] > 1 else video_jobs(truth.frame[-1], truth))
            for name, (call, _) in jobs.items():
                cells.setdefault(name, {}).setdefault(shape, []).append(figure(call_seconds(call)))
    rows = [[name, *(" / ".join(row.get(shape, ())) for shape in SHAPES)] for name, row in cells.items()]
    table(["s, 200 / 2,000 boxes a frame", *SHAPES], rows)


def run(parts=("tables", "payloads", "files", "video", "shapes")):
    logging.getLogger("trackline").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        warm_up()
        for part in parts:
            globals()[part]()


if __name__ == "__main__":
    run(sys.argv[1:])
