"""The jobs that `features` times. Each function writes its inputs into the working folder.

It returns, by name, a call on tables in memory and the command that does the same from file to file.
"""

import re
import time
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pillow_heif
import polars as pl
import tomli_w
from PIL import Image

import trackline
from benchmarks.scenes import noisy_copy
from tests.review.serving import Server
from trackline import rle
from trackline.boxes import as_points
from trackline.demo.insects import simulate
from trackline.io.video import Video
from trackline.trackers.presets import PRESETS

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
TABLES = (
    "frames",
    "gaps",
    "doubts",
    "bins",
    "counts",
    "visits",
    "occupancy",
    "rests",
    "neighbours",
    "contacts",
    "group",
)

track = partial(partial, trackline.track)


def lay_out(truth):
    """A tracker's result and its detections, also as tracks.csv and boxes.csv."""
    result = noisy_copy(truth)
    found = trackline.Detections.of(
        truth.frame, result.box, score=result.score, class_id=truth.id % 5, footage=truth.footage
    )
    trackline.write_tracks(result, "tracks.csv")
    trackline.write_tracks(found, "boxes.csv")
    Path("places.toml").write_text(tomli_w.dumps(PLACES))
    return result, found


def embeddings(truth):
    np.save(
        "embeddings.npy",
        vectors := np.random.default_rng(0).normal(size=(truth.id.max() + 1, 128)).astype("f4")[truth.id],
    )
    return vectors


def presets(truth):
    found, command = lay_out(truth)[1], "track boxes.csv -o out.csv --tracker"
    jobs = {f"`{name}`": (track(found, name), f"{command} {name}") for name in PRESETS}
    deepsort = track(found, "deepsort", embeddings=embeddings(truth)), f"{command} deepsort --embeddings embeddings.npy"
    return jobs | {"`deepsort`": deepsort}


def tracking(truth):
    (result, found), vectors, first = lay_out(truth), embeddings(truth), truth.frame[0]
    trackline.write_tracks(points := replace(found, box=as_points(found.box), points=True), "points.csv")
    trackline.write_tracks(truth, "truth.txt")
    count, command = int((truth.frame == first).sum()), "track boxes.csv -o out.csv"
    return {
        "points": (track(points), "track points.csv -o out.csv"),
        "embeddings, re-entry": (
            track(found, embeddings=vectors, reentry=True),
            f"{command} --embeddings embeddings.npy --reentry",
        ),
        "offline": (track(found, offline=True), f"{command} --offline"),
        "count": (track(found, count=count, start=first), f"{command} --count {count} --start {first}"),
        "refine": (partial(trackline.refine, result), "refine tracks.csv -o out.csv"),
        "eval": (partial(trackline.evaluate, truth, result), "eval truth.txt tracks.csv"),
        "masks": (partial(trackline.plan_masks, found), "masks boxes.csv -o masks.csv"),
        "masks, `live`": (
            partial(trackline.plan_masks, found, policy="live"),
            "masks boxes.csv --policy live -o live.csv",
        ),
    }


def analysis(truth):
    result, found = lay_out(truth)
    Path("experiment").mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(result)), 10)):
        trackline.write_tracks(result.take(rows), f"experiment/{number}.csv")

    def events():
        events = trackline.Events(**PLACES)
        return events.feed(trackline.track(found, **PLACES)) + events.finish()

    def every_table():
        measured = trackline.measure(result, **PLACES)
        return [getattr(measured, name) for name in TABLES]

    tables = "".join(f" --{name} {name}.csv" for name in TABLES)
    return {
        "events, ground plane": (events, "track boxes.csv --config places.toml --events events.jsonl -o out.csv"),
        "measure": (lambda: trackline.measure(result).tracks, "measure tracks.csv"),
        "measure, ten files": (lambda: trackline.measure("experiment").tracks, "measure experiment"),
        "measure, every table": (every_table, f"measure tracks.csv --config places.toml {tables}"),
        "report": (partial(trackline.report, result, "page.html"), "report tracks.csv -o page.html"),
        "edit": (partial(trackline.edit, result, "delete 1"), "edit tracks.csv 'delete 1' -o out.csv"),
    }


def box_mask(box):
    """A box as a run-length mask, moved so that it lies within the picture."""
    (height, width), (x1, y1, x2, y2) = MASK_SIZE, (box + 1000).astype(int)
    edges = (np.arange(x1, x2)[:, None] * height + (y1, y2)).ravel()
    return rle.text_of(rle.run_lengths(edges, height * width))


def payloads(truth):
    """The extra columns for 17 keypoints, a turning oriented box, and a mask."""
    size, count = truth.box[:, 2:] - truth.box[:, :2], len(truth)
    pose = np.random.default_rng(0).random((truth.id.max() + 1, 17, 2))[truth.id]
    return {
        "keypoints": {"keypoints": np.dstack([truth.box[:, None, :2] + pose * size[:, None], np.ones((count, 17))])},
        "oriented boxes": {"obb": np.column_stack([truth.centre, size, truth.id + truth.frame / 50])},
        "masks": {"mask": np.array([*map(box_mask, truth.box)], object), "mask_size": np.tile(MASK_SIZE, (count, 1))},
    }


def shapes(truth):
    (result, found), jobs = lay_out(truth), {}
    for name, extra in payloads(result).items():
        trackline.write_tracks(shaped := replace(found, extra=extra), path := f"{next(iter(extra))}.parquet")
        jobs[name] = track(shaped), f"track {path} -o out.parquet"
        jobs[f"{name}, offline"] = track(shaped, offline=True), f"track {path} --offline -o out.parquet"
    trackline.write_tracks(masked := replace(result, extra=extra), "masked.parquet")
    jobs["eval, masks"] = partial(trackline.evaluate, masked, masked), "eval masked.parquet masked.parquet"
    return jobs | other_libraries(found)


def other_libraries(found):
    """Frame by frame, from the results of the libraries that are installed. They have no command."""
    frames = np.split(
        np.column_stack([found.box, found.score, found.class_id]), np.flatnonzero(np.diff(found.frame)) + 1
    )

    def job(method, results):
        return lambda: list(map(getattr(trackline.Tracker(), method), results)), None

    dictionaries = [{"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]} for rows in frames]
    jobs = {"torchvision's results": job("update", dictionaries)}
    if find_spec("supervision"):
        from supervision import Detections

        results = [Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int)) for rows in frames]
        jobs["supervision's results"] = job("update_with_detections", results)
    if find_spec("ultralytics") and find_spec("torchvision"):
        from torch import from_numpy
        from ultralytics.engine.results import Results

        image, names = np.zeros((1080, 1920, 3), np.uint8), dict(enumerate("abcde"))
        jobs["Ultralytics' results"] = job("update", [Results(image, "", names, from_numpy(rows)) for rows in frames])
    return jobs


def conversion(source, out):
    """Read tracks and write them again."""
    return lambda: trackline.write_tracks(trackline.read_tracks(source), out), f"edit {source} 'delete 1' -o {out}"


def files(truth):
    """Formats that are only read are written as Parquet."""
    jobs = {}
    for name, suffix in {
        "MOT": "txt",
        "KITTI": "kitti",
        "CSV": "csv",
        "Parquet": "parquet",
        "JSON lines": "jsonl",
    }.items():
        trackline.write_tracks(truth, f"in.{suffix}")
        jobs[name] = conversion(f"in.{suffix}", f"out.{suffix}")
    rows, col = truth.to_polars(), pl.col
    rows.select("frame", "id", *"xywh", flag=1, kind=4, cut=0, covered=1).write_csv("drone.txt", include_header=False)
    rows.select(image_id="frame", track_id="id", bbox=pl.concat_list(*"xywh"), score="score").write_json("coco.json")
    rows.select(TRACK_ID="id", QUALITY="score", POSITION_X="x", POSITION_Y="y", FRAME="frame").write_csv("spots.csv")
    rows.select(col("id").alias("Track n°"), col("frame").alias("Slice n°"), X="x", Y="y").write_csv("imagej.csv")
    Path("labels").mkdir()
    for (frame,), part in rows.group_by("frame"):
        labels = part.select(pl.lit(0), col("cx", "cy", "w", "h") / 2000, "score", "id")
        labels.write_csv(f"labels/clip_{frame}.txt", include_header=False, separator=" ", float_precision=6)
    read = {
        "VisDrone": "drone.txt",
        "COCO": "coco.json",
        "YOLO": "labels",
        "TrackMate": "spots.csv",
        "ImageJ": "imagej.csv",
    }
    return jobs | {name: conversion(path, "out.parquet") for name, path in read.items()}


def pose_files(truth):
    """Each is read, tracked and written."""
    extras, jobs = payloads(truth), {}
    for name, path, format, payload in (
        ("SLEAP", "poses.slp", "slp", "keypoints"),
        ("SLEAP analysis", "poses.h5", "sleap-analysis", "keypoints"),
        ("DeepLabCut", "poses.csv", "dlc", "keypoints"),
        ("MOTS", "masks.txt", "mots", "masks"),
    ):
        trackline.write_tracks(replace(truth, id=truth.id % 50 + 1, extra=extras[payload]), path, format=format)
        call = partial(trackline.track_files, path, f"out-{path}", format=format)
        jobs[name] = call, f"track {path} --format {format} -o out-{path}"
    return jobs


def film(frames):
    return lay_out(simulate("video.mp4", count=14, frames=frames, size=(960, 540)))


def review():
    """The seconds until the server has read the tracks and listed their doubts, and its peak memory."""
    start = time.perf_counter()
    with Server("video.mp4", "tracks.csv") as server:
        server.settled()
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return time.perf_counter() - start, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def video(frames):
    result, found = film(frames)
    arenas = {"well": {"rectangle": [0, 0, 479, 540], "grid": [1, 2], "step": [480, 0], "count": 7}}
    Path("wells.toml").write_text(tomli_w.dumps({"arenas": arenas}))
    every_shape = {
        name: column for extra in payloads(result).values() for name, column in extra.items() if "mask" not in name
    }
    trackline.write_tracks(shaped := replace(result, extra=every_shape), "shaped.parquet")
    draw, command = partial(partial, trackline.render, "video.mp4", out="out.mp4"), "track video.mp4 -o out.csv"

    def live():
        overlay = trackline.Overlay(**PLACES)
        for frame, tracks in trackline.track_live("video.mp4", **PLACES):
            overlay.annotate(frame, tracks)

    return {
        "motion detector": (track("video.mp4"), command),
        "with a count": (track("video.mp4", count=14), f"{command} --count 14"),
        "with arenas": (track("video.mp4", arenas=arenas), f"{command} --config wells.toml"),
        "colours, camera motion": (
            track("video.mp4", detections=found, appearance="colour"),
            f"{command} --detections boxes.csv --appearance colour",
        ),
        "`track_live`, `Overlay`": (live, None),
        "render": (draw(result), "render video.mp4 tracks.csv -o out.mp4"),
        "render shapes, counts, speeds": (
            draw(shaped, labels="id,speed", **PLACES),
            "render video.mp4 shaped.parquet --config places.toml --labels id,speed -o out.mp4",
        ),
        "review": (None, review),
    }


def privacy(frames):
    """There is a photo in each format for every five frames."""
    result, found = film(frames)
    trackline.write_tracks(masks := trackline.plan_masks(found), "masks.csv")
    x1, y1, x2, y2 = result.box[0]
    Path("follow.csv").write_text(
        f"frame,x,y,w,h,source\n1,{x1},{y1},{x2 - x1},{y2 - y1},follow\n1-{frames},0,0,90,40,\n"
    )
    picture = Image.fromarray(next(Video("video.mp4").frames()).bgr()).reduce(4)
    pillow_heif.register_heif_opener()
    Path("photos").mkdir()
    for suffix, options in {"avif": {}, "heic": {}, "tif": {"save_all": True, "append_images": [picture]}}.items():
        picture.save(original := Path(f"photo.{suffix}"), **options)
        for number in range(frames // 5):
            Path(f"photos/{suffix}{number}.{suffix}").write_bytes(original.read_bytes())

    def hide(flags="", **options):
        call = partial(trackline.anonymize, "video.mp4", "out.mp4", overwrite=True, **options)
        return call, f"anonymize video.mp4 --overwrite -o out.mp4 {flags}"

    def hide_photos():
        for path in Path("photos").iterdir():
            trackline.anonymize(path, f"out{path.suffix}", overwrite=True)

    return {
        "anonymize faces": hide(),
        "plates": hide("--hide plates", hide="plates"),
        "given detections, one kept": hide("--detections boxes.csv --keep 1", detections=found, keep=[1]),
        "given masks, blurred": hide("--masks masks.csv --style blur", masks=masks, style="blur"),
        "a followed row and a range": hide("--masks follow.csv", masks="follow.csv"),
        "AVIF, HEIC and TIFF photos": (hide_photos, "anonymize photos -o public --jobs 1"),
    }
