import runpy
import sys
from importlib import metadata
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from trackline import Tracker, Tracks, attach, evaluate, read_detections
from trackline.boxes import obb_corners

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


def test_supervision_keeps_every_field_and_leaves_its_input_alone():
    sv = pytest.importorskip("supervision")
    masks = np.zeros((2, 120, 200), bool)
    masks[0, 10:20, 150:160] = masks[1, 30:110, 20:60] = True
    corners = obb_corners(np.array([[155, 15, 10, 10, 0], [40, 70, 70, 10, 1.2]]))
    rows, data = FRAMES[0], {"class_name": np.array(["dog", "person"]), "xyxyxyxy": corners}
    found = sv.Detections(rows[:, :4], masks, rows[:, 4], rows[:, 5].astype(int), data=data, metadata={"camera": 3})
    tracker = Tracker()
    tracked = tracker.update_with_detections(found)
    assert (tracked.tracker_id.tolist(), tracked["class_name"].tolist(), found.tracker_id) == ([1], ["person"], None)
    assert np.array_equal(tracked.mask, masks[1:]) and tracked.metadata == {"camera": 3}
    assert np.allclose(tracker.tracks.obb, [[40, 70, 70, 10, 1.2]])


def test_supervisions_keypoints_are_tracked():
    sv = pytest.importorskip("supervision")
    tracker, points = Tracker(), np.array([[[20.0, 30], [60, 110], [0, 0]]])
    assert tracker.update(sv.KeyPoints(points)).tolist() == [1]
    assert np.allclose(tracker.tracks.keypoints[0, :, 0], [20, 60, np.nan], equal_nan=True)


@pytest.fixture
def yolo(tmp_path, monkeypatch):
    """Makes a real, untrained model for a task. Its results are replaced by those of `FRAMES`, over and over."""
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    version = metadata.version  # Ultralytics reads torchvision's when it is imported; these models do not use it
    monkeypatch.setattr(metadata, "version", lambda name: "0.28.0" if name == "torchvision" else version(name))
    ultralytics, torch = pytest.importorskip("ultralytics"), pytest.importorskip("torch")
    if find_spec("torchvision") is None:  # it is imported for its NMS, which an untrained model never reaches
        monkeypatch.setitem(sys.modules, "torchvision", ModuleType("torchvision"))

    def make(task):
        model, frames = ultralytics.YOLO(f"yolo26n{task}.yaml"), cycle(FRAMES)
        model.overrides.update(imgsz=64, verbose=False, project=str(tmp_path))

        def detect(predictor):
            result, rows = predictor.results[0], torch.tensor(next(frames), dtype=torch.float32)
            centre, size = (rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]
            result.names = {0: "dog", 1: "person"}
            if task == "-obb":
                result.update(obb=torch.hstack([centre, size, torch.full((2, 1), 0.3), rows[:, 4:]]))
            else:
                result.update(boxes=rows)
            if task == "-pose":
                result.update(keypoints=torch.dstack([rows[:, :4].view(2, 2, 2), torch.ones(2, 2)]))
            if task == "-seg":
                result.update(masks=torch.ones(2, 64, 64, dtype=torch.uint8))

        model.add_callback("on_predict_postprocess_end", detect)
        return model

    return make


def test_the_ultralytics_example_tracks_a_video(yolo, tmp_path):
    cv2, model, path = pytest.importorskip("cv2"), yolo(""), str(tmp_path / "clip.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 12, IMAGE.shape[1::-1])
    for _ in range(4):
        writer.write(IMAGE)
    writer.release()
    assert list(example("with_ultralytics")["follow"](model, path)) == [[(1, "person")]] * 4
    assert model.predict(IMAGE)[0].boxes.id is None


@pytest.mark.parametrize("task", ["-pose", "-seg", "-obb"])
def test_ultralytics_results_get_ids_and_keep_their_shapes(yolo, task):
    model = attach(yolo(task))
    (result,) = [model.track(IMAGE, persist=True) for _ in FRAMES][-1]
    found = result.obb if task == "-obb" else result.boxes
    assert (found.id.tolist(), found.cls.tolist(), found.conf.tolist()) == ([1], [1], [pytest.approx(0.9)])
    if task == "-pose":
        assert result.keypoints.xy.tolist() == [[[34, 30], [74, 110]]]
    elif task == "-seg":
        assert len(result.masks) == 1
    else:
        assert np.allclose(found.xywhr, [[54, 70, 40, 80, 0.3]])
    assert result.plot().any()


def test_the_replacement_follows_the_bytetrack_it_replaces(shared):
    peer = pytest.importorskip("pyxtrackers").BYTETracker(frame_rate=30)
    table = read_detections(shared / "data/boxes/mot17-val/MOT17-09/det/yolox.txt")
    rows, results = np.column_stack([table.box, table.score]), []
    for tracker in (peer, example("replace_bytetrack")["ByteTrack"](frame_rate=30)):
        frames = {frame: tracker.update(rows[table.frame == frame]) for frame in np.unique(table.frame)}
        found = np.vstack(list(frames.values()))
        results.append(Tracks.of(np.repeat([*frames], [*map(len, frames.values())]), found[:, :4], id=found[:, 4]))
    assert evaluate(*results).idf1 > 90
