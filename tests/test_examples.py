import runpy
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from trackline import Tracks, evaluate, read_detections

EXAMPLES = Path(__file__).parents[1] / "examples"
# A walker, and clutter that scores too little to start a track.
FRAMES = [np.array([[150, 10, 160, 20, 0.15, 0], [20 + 2 * n, 30, 60 + 2 * n, 110, 0.9, 1]]) for n in range(8)]
IMAGE = np.zeros((120, 200, 3), np.uint8)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", ["with_pandas", "with_polars"])
def test_data_frames(name, tmp_path, monkeypatch):
    lines = [f"{n},{','.join(map(str, row[:5]))},n{n}" for n, rows in enumerate(FRAMES, 1) for row in rows]
    (tmp_path / "in.csv").write_text("\n".join(["frame,x1,y1,x2,y2,score,note", *lines]))
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "in.csv")])
    made = example(name)
    assert (set(made["tracks"]["id"]), list(made["tracks"]["note"])[-1]) == ({1}, "n8")
    assert list(made["detections"]["id"])[-2:] in ([-1, 1], [None, 1])


def test_supervision():
    sv = pytest.importorskip("supervision")
    found = [sv.Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int)) for rows in FRAMES]
    *_, (picture, tracked), (_, none) = example("with_supervision")["annotate"](
        (IMAGE, detections) for detections in [*found, sv.Detections.empty()]
    )
    assert (tracked.tracker_id.tolist(), tracked.xyxy.tolist(), len(none)) == ([1], [[34, 30, 74, 110]], 0)
    assert picture[110, 50].any()


def test_ultralytics(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    version = metadata.version  # Ultralytics reads torchvision's when it is imported; only its models use it
    monkeypatch.setattr(metadata, "version", lambda name: "0.28.0" if name == "torchvision" else version(name))
    results, torch = pytest.importorskip("ultralytics.engine.results"), pytest.importorskip("torch")
    found = [
        results.Results(IMAGE, "clip.mp4", {0: "dog", 1: "person"}, boxes=torch.tensor(rows, dtype=torch.float32))
        for rows in [*FRAMES, np.zeros((0, 6))]
    ]
    assert list(example("with_ultralytics")["follow"](found))[-2:] == [[(1, "person", [34, 30, 74, 110])], []]


def test_the_replacement_follows_the_bytetrack_it_replaces(shared):
    peer = pytest.importorskip("pyxtrackers").BYTETracker(frame_rate=30)
    table = read_detections(shared / "data/boxes/mot17-val/MOT17-09/det/yolox.txt")
    rows, results = np.column_stack([table.box, table.score]), []
    for tracker in (peer, example("replace_bytetrack")["ByteTrack"](frame_rate=30)):
        frames = {frame: tracker.update(rows[table.frame == frame]) for frame in np.unique(table.frame)}
        found = np.vstack(list(frames.values()))
        results.append(Tracks.of(np.repeat([*frames], [*map(len, frames.values())]), found[:, :4], id=found[:, 4]))
    assert evaluate(*results).idf1 > 90
