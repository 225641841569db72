"""Tracking with oriented boxes, keypoints and masks, against the same detections as upright boxes."""

import subprocess
import time
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import trackline
from benchmarks import oriented_peers
from benchmarks.harness import DATA, PEERS_PYTHON, table
from trackline import Detections, Tracker, Tracks
from trackline.boxes import obb_corners, obb_hulls
from trackline.metrics.scores import Scores
from trackline.trackers.sequence import track_detections


@dataclass(frozen=True)
class Rods:
    """Long objects in a square arena. Lengths are in pixels, and rates are per frame."""

    count: int = 60
    side: float = 500
    length: float = 80
    width: float = 10
    speed: float = 5
    turning: float = 0.08
    """The deviation of the turn rate, in radians."""
    head_first: bool = True
    """Whether an object moves along its length. If not, it spins as it drifts."""
    noise: float = 1.5
    misses: float = 0.08


SCENES = {
    "swimming": Rods(),
    "tumbling": Rods(head_first=False, turning=0.15, speed=3),
    "darting, noisy": Rods(count=50, length=60, width=8, speed=10, turning=0.15, noise=2.5),
    "slow, packed": Rods(count=80, side=400, length=100, width=14, speed=2, turning=0.04, misses=0.15),
}


def simulate(rods, seed, frames=200):
    """The true tracks, and a detector's rows: with noise, lasting misses, false alarms, and either side first."""
    rng, count = np.random.default_rng(seed), rods.count
    place, (angle, course) = rng.uniform(0, rods.side, (count, 2)), rng.uniform(0, 2 * np.pi, (2, count))
    size, (spin, pace) = [rods.length, rods.width] * rng.lognormal(0, 0.1, (count, 2)), rng.normal(size=(2, count))
    hidden, true, seen = np.zeros(count, bool), [], []
    for frame in range(1, frames + 1):
        spin, pace = 0.9 * np.array([spin, pace]) + np.sqrt(1 - 0.9**2) * rng.normal(size=(2, count))
        inward = np.arctan2(*(rods.side / 2 - place).T[::-1])
        outside = (np.abs(place - rods.side / 2) > rods.side / 2).any(axis=1)
        course += rods.turning * (spin if rods.head_first else rng.normal(size=count))
        course += 0.2 * np.sin(inward - course) * outside
        angle = course if rods.head_first else angle + rods.turning * spin
        place = place + (rods.speed * np.exp(0.3 * pace) * [np.cos(course), np.sin(course)]).T
        obb = np.column_stack([place, size, angle])
        true.append(np.column_stack([np.full(count, frame), obb, np.arange(1, count + 1)]))

        hidden = rng.random(count) < np.where(hidden, 0.7, 0.3 * rods.misses / (1 - rods.misses))
        errors = rods.noise * rng.standard_t(5, (count, 5)) * [1, 1, 2, 0.5, 2 / rods.length]
        found = np.column_stack([obb + errors, rng.uniform(0.6, 0.95, count)])[~hidden]
        false = rng.uniform(0, [rods.side, rods.side, 1, 1, np.pi, 0.4], (rng.poisson(0.03 * count), 6))
        false[:, 2:4], false[:, 5] = [rods.length, rods.width] * (0.5 + false[:, 2:4]), 0.2 + false[:, 5]
        found = rng.permutation(np.vstack([found, false]))
        found[:, 2:4], found[:, 4] = np.maximum(found[:, 2:4], 1), found[:, 4] % np.pi
        swapped = found[:, 4] >= np.pi / 2  # as OpenCV and Ultralytics give them
        found[swapped, 2:5] = found[swapped][:, [3, 2, 4]] - [0, 0, np.pi / 2]
        seen.append(np.column_stack([np.full(len(found), frame), found]))
    true = np.vstack(true)
    return Tracks.of(true[:, 0], obb_hulls(true[:, 1:6]), id=true[:, 6], extra={"obb": true[:, 1:6]}), np.vstack(seen)


def as_table(rows):
    return Detections.of(rows[:, 0], obb_hulls(rows[:, 1:6]), score=rows[:, 6], extra={"obb": rows[:, 1:6]})


def update_seconds(rows, preset):
    tracker, seconds = Tracker(preset, box_format="cxcywhr"), []
    for frame in np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0])) + 1):
        start = time.thread_time()
        tracker.update(frame)
        seconds.append(time.thread_time() - start)
    return np.median(seconds)


def run_peer(name, truth, rows):
    """Its scores, with its own boxes or the detections', whichever has the higher HOTA; and its seconds a frame."""
    with TemporaryDirectory() as folder:
        np.save(source := Path(folder, "in.npy"), rows)
        command = [PEERS_PYTHON, oriented_peers.__file__, name, source, out := Path(folder, "out.npy")]
        seconds = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
        found = np.load(out)
    versions = [Tracks.of(found[:, 0], obb_hulls(obb), id=found[:, 6]) for obb in (found[:, 1:6], found[:, 7:])]
    return max((trackline.evaluate(truth, tracks) for tracks in versions), key=lambda scores: scores["HOTA"]), seconds


def oriented_scenes():
    return [simulate(rods, seed) for seed, rods in enumerate(SCENES.values(), 100)]


def cell(scores):
    return f"{scores['HOTA']:.1f} / {scores['IDSW']:,.0f}"


def oriented():
    scenes, rows = oriented_scenes(), []
    for preset in ("auto", "bytetrack"):
        for label, use in (("upright hulls", False), ("oriented", True if preset == "auto" else None)):
            results = (track_detections(as_table(found), Tracker(preset, use_shapes=use)) for _, found in scenes)
            cells = (cell(trackline.evaluate(truth, tracks)) for (truth, _), tracks in zip(scenes, results))
            micros = "" if use is False else f"{1e6 * update_seconds(scenes[0][1], preset):,.0f}"
            rows.append([f"`{preset}`, {label}", *cells, micros])
    table(["HOTA / switches", *SCENES, "µs a frame, swimming"], rows)


def oriented_boxmot():
    """They are slow, so all run on the first scene, and the best two of them on the others."""
    scenes = oriented_scenes()
    first = {name: run_peer(name, *scenes[0]) for name in oriented_peers.TRACKERS}
    rows = []
    for name, (scores, seconds) in sorted(first.items(), key=lambda item: -item[1][0]["HOTA"]):
        others = [cell(run_peer(name, *scene)[0]) if len(rows) < 2 else "" for scene in scenes[1:]]
        rows.append([f"boxmot {name}", cell(scores), *others, f"{1e6 * seconds:,.0f}"])
    table(["HOTA / switches", *SCENES, "µs a frame, swimming"], rows)


def score_poses(truth, share=0.0, seed=0, **settings):
    """Drop this share of the keypoints, track what is left with `update`, and compare the ids row by row."""
    keypoints = truth.keypoints.copy()
    keypoints[np.random.default_rng(seed).random(keypoints.shape[:2]) < share] = np.nan
    kept = np.isfinite(keypoints[:, :, 0]).any(axis=1)
    frame, keypoints, tracker = truth.frame[kept], keypoints[kept], Tracker(**settings)
    ids, rng = np.zeros(len(frame), int), np.random.default_rng(seed)
    for number in range(1, frame.max() + 1):
        rows = rng.permutation(np.flatnonzero(frame == number))
        ids[rows] = tracker.update(keypoints=keypoints[rows])
    places = np.arange(len(frame))[:, None] * 10.0 + [0, 0, 1, 1]  # so that an instance matches only itself
    true, found = (Tracks.of(frame, places, id=column).take(column > 0) for column in (truth.id[kept], ids))
    return trackline.evaluate(true, found)


def simulated_poses(seed=100):
    """Thirty rods that cross, each with a noisy head, middle and tail."""
    truth, _ = simulate(Rods(count=30, side=300), seed)
    corners = obb_corners(truth.obb)
    points = np.stack([corners[:, [0, 3]].mean(axis=1), corners.mean(axis=1), corners[:, 1:3].mean(axis=1)], axis=1)
    points += np.random.default_rng(seed).normal(0, 2, points.shape)
    return replace(truth, extra={"keypoints": np.dstack([points, np.ones(points.shape[:2])])})


def poses(seeds=5):
    truths = {path.stem: trackline.read_tracks(path) for path in sorted(DATA.glob("formats/*.slp"))}
    rows = []
    for name, truth in (truths | {"simulated rods": simulated_poses()}).items():
        for label, use in (("their boxes", False), ("keypoints", True)):
            whole = score_poses(truth, use_shapes=use)
            dropped = [score_poses(truth, 0.2, seed, use_shapes=use) for seed in range(seeds)]
            idf1, switches = ([scores[metric] for scores in dropped] for metric in ("IDF1", "IDSW"))
            cells = f"{whole['IDF1']:.1f}", f"{whole['IDSW']:.0f}", f"{min(idf1):.1f} to {max(idf1):.1f}"
            rows.append([name, label, *cells, f"{np.mean(switches):.0f}"])
    table(["poses", "tracked by", "IDF1", "switches", "IDF1, a fifth dropped", "switches, a fifth dropped"], rows)


def pose_files():
    """Whole files through `track`, with their instances' scores."""
    rows = []
    for path in sorted(DATA.glob("formats/*.slp")):
        poses, truth = trackline.read_detections(path), trackline.read_tracks(path)
        cells = []
        for options in ({}, {"count": len(np.unique(truth.id))}):
            tracks = trackline.track(poses, **options)
            tracks = tracks.take(tracks.row >= 0)
            cells.append(f"{trackline.evaluate(truth, replace(tracks, box=poses.box[tracks.row]))['IDF1']:.1f}")
        rows.append([path.stem, *cells])
    table(["IDF1", "`track`", "`track --count`"], rows)


def masks(names=("kitti-0002", "kitti-0014"), **settings):
    results = {}
    for folder in (DATA / "formats/mots" / name for name in names):
        theirs = trackline.read_tracks(folder / "track_rcnn.txt", fps=10)
        found = Detections(**{field.name: getattr(theirs, field.name) for field in fields(Detections)})
        versions = {"Track R-CNN's ids": theirs}
        for label, use in (("boxes", False), ("masks", True)):
            versions[label] = track_detections(found, Tracker(use_shapes=use, **settings))
        for label, tracks in versions.items():
            results.setdefault(label, {})[folder.name] = trackline.evaluate(folder / "gt/gt.txt", tracks)
    rows = []
    for label, by_name in results.items():
        for name, scores in [*by_name.items(), ("both", Scores.combine(by_name))]:
            figures = (f"{scores[metric]:.1f}" for metric in ("HOTA", "AssA", "IDF1", "sMOTA"))
            rows.append([name, label, *figures, f"{scores['IDSW']:.0f}"])
    table(["sequence", "tracked by", "HOTA", "AssA", "IDF1", "sMOTA", "switches"], sorted(rows, key=lambda row: row[0]))


PARTS = {part.__name__: part for part in (poses, pose_files, masks, oriented, oriented_boxmot)}


def run(*parts):
    for part in parts or PARTS:
        PARTS[part]()
