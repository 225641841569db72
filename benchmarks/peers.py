"""Other people's trackers behind one call, at their defaults and without pictures. It does not import trackline.

As a script it runs in the peers' own environment, and writes a MOT result file:

    peers.py NAME DETECTIONS.npz OUT.txt      the arrays `rows` (frame, x1, y1, x2, y2, score), `fps`, `length`, `size`
    peers.py textbook VIDEO OUT.txt MIN_AREA  OpenCV's MOG2 and connected components, into ByteTrack
"""

import os
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np


class Peer(NamedTuple):
    """A new tracker. Only `update` is timed."""

    convert: Callable
    """From (N, 5) corners and scores to the tracker's own input."""
    update: Callable
    read: Callable
    """From its output to rows that begin x1, y1, x2, y2, id."""


def start(name, fps, size):
    """The peer called `PACKAGE-ALGORITHM`."""
    package, algorithm = name.split("-")
    return _PACKAGES[package](algorithm, fps, size)


def follow(peer, frames):
    """Each frame's result, and the microseconds that its update took."""
    results, micros = [], []
    for detections in frames:
        given = peer.convert(detections)
        begin = time.perf_counter()
        output = peer.update(given)
        micros.append(1e6 * (time.perf_counter() - begin))
        results.append(peer.read(output))
        del output  # Freeing it is no part of the next update.
    return results, np.array(micros)


def split_frames(frame, rows, length):
    """The rows of each frame from 1 to `length`, less boxes with no area. They must be sorted by frame."""
    solid = (rows[:, 2:4] > rows[:, :2]).all(axis=1)
    return np.split(rows[solid], np.searchsorted(frame[solid], np.arange(2, length + 1)))


def _classed(detections):
    return np.pad(detections, ((0, 0), (0, 1))).astype(np.float32)


def _trackforge(algorithm, *_):
    import trackforge

    return Peer(
        lambda detections: [([x1, y1, x2 - x1, y2 - y1], score, 0) for x1, y1, x2, y2, score in detections.tolist()],
        getattr(trackforge, algorithm.upper())().update,
        lambda tracks: [(x, y, x + w, y + h, id) for id, (x, y, w, h), *_ in tracks],
    )


def _pyxtrackers(algorithm, fps, _):
    import pyxtrackers

    tracker = pyxtrackers.Sort() if algorithm == "sort" else pyxtrackers.BYTETracker(frame_rate=round(fps))
    return Peer(np.copy, tracker.update, np.array)


def _roboflow(algorithm, fps, _):
    import supervision
    import trackers

    kind = next(getattr(trackers, name) for name in dir(trackers) if name.lower() == f"{algorithm}tracker")
    return Peer(
        lambda found: supervision.Detections(
            np.float32(found[:, :4]), confidence=np.float32(found[:, 4]), class_id=np.zeros(len(found), int)
        ),
        kind(frame_rate=fps, **({"enable_cmc": False} if algorithm == "botsort" else {})).update,
        lambda tracks: [(*box, id) for box, *_, id, _ in tracks if id >= 0],
    )


def _boxmot(algorithm, fps, _):
    from boxmot import create_tracker
    from boxmot.trackers.specs import TrackerSpec

    options = {"use_cmc": False, "use_embeddings": False} | (
        {"frame_rate": round(fps)} if algorithm == "botsort" else {}
    )
    return Peer(
        _classed, create_tracker(TrackerSpec(algorithm, options=tuple(sorted(options.items())))).update, np.array
    )


def _ultralytics(algorithm, _, size):
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML

    settings = YAML.load(ROOT / f"cfg/trackers/{algorithm}.yaml") | {"gmc_method": None}
    tracker = TRACKER_MAP[algorithm](args=SimpleNamespace(**settings))
    return Peer(lambda detections: Boxes(_classed(detections), size[::-1]), tracker.update, np.array)


_PACKAGES = {
    "trackforge": _trackforge,
    "pyxtrackers": _pyxtrackers,
    "trackers": _roboflow,
    "boxmot": _boxmot,
    "ultralytics": _ultralytics,
}


def _moving_blobs(video, min_area):
    import cv2

    reader, background, square = cv2.VideoCapture(video), cv2.createBackgroundSubtractorMOG2(), np.ones((3, 3), "u1")
    while reader.grab():
        moving = np.uint8(background.apply(reader.retrieve()[1]) == 255)  # 127 is shadow.
        for operation, times in ((cv2.MORPH_OPEN, 1), (cv2.MORPH_CLOSE, 3)):
            moving = cv2.morphologyEx(moving, operation, square, iterations=times)
        blobs = cv2.connectedComponentsWithStats(moving)[2][1:]
        yield np.reshape([(x, y, x + w, y + h, 0.9) for x, y, w, h, area in blobs if area >= min_area], (-1, 5))


def _track_file(name, source, out, min_area=0):
    if name == "textbook":
        peer, frames = start("trackforge-bytetrack", 25, None), _moving_blobs(source, int(min_area))
    else:
        given = np.load(source)
        peer = start(name, float(given["fps"]), tuple(given["size"].tolist()))
        frames = split_frames(given["rows"][:, 0], given["rows"][:, 1:], int(given["length"]))
    lines = [
        f"{frame},{id + 1:.0f},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},1,-1,-1,-1\n"
        for frame, tracks in enumerate(follow(peer, frames)[0], 1)
        for x1, y1, x2, y2, id, *_ in tracks
        if np.isfinite(x1 + y1 + x2 + y2)
    ]
    with open(out, "w") as file:  # noqa: PTH123
        file.writelines(lines)


if __name__ == "__main__":
    _track_file(*sys.argv[1:])
