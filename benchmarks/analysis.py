"""Reading video, and how well the doubtful moments point at identity switches."""

from collections import deque

import av
import numpy as np

import trackline
from benchmarks.harness import DATA, best_seconds, table
from trackline.io.video import Video


def plain_pyav(path):
    with av.open(str(path)) as container:
        deque((frame.to_ndarray(format="gray") for frame in container.decode(video=0)), 0)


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
    reading()
    doubts()
