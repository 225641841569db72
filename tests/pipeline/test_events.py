"""Events, counts and real units, from files and from streams."""

import json
import shutil

import numpy as np
import pytest

import trackline
from trackline import InputError

BYTE = {"tracker": "bytetrack", "boxes": "detected"}
SETTINGS = """
tracker = "bytetrack"
boxes = "detected"
fps = 20

[ground]
picture = [[0, 0], [160, 0], [160, 120], [0, 120]]
world = [[0, 0], [16, 0], [16, 12], [0, 12]]
unit = "m"

[zones.feet]
rectangle = [40, 31, 70, 50]

[zones.middle]
rectangle = [40, 31, 70, 50]
anchor = "centre"

[lines.door]
line = [[61, 120], [61, 0]]
directions = ["right", "left"]
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "s.toml").write_text(SETTINGS)
    return tmp_path / "s.toml"


@pytest.fixture
def boxes(table, tmp_path):
    trackline.write_tracks(trackline.read_detections(table), tmp_path / "boxes.csv")
    return tmp_path / "boxes.csv"


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_file_gives_events_counts_and_ground_units(cli, boxes, settings, tmp_path):
    out, events, saved = tmp_path / "t.csv", tmp_path / "e.jsonl", tmp_path / "saved.toml"
    result = cli("track", boxes, "--config", settings, "-o", out, "--events", events, "--save-config", saved)
    assert "door: right 2 (bee: 1, ant: 1), left 0." in result.err
    happened = [(each["event"], each["class"], each["place"]) for each in parsed(events.read_text())]
    assert sorted(happened, key=str) == [
        ("crossing", "ant", "door"),
        ("crossing", "bee", "door"),
        ("end", "ant", None),
        ("end", "bee", None),
        ("enter", "ant", "feet"),
        ("exit", "ant", "feet"),
        ("start", "ant", None),
        ("start", "bee", None),
    ]
    tracks = trackline.read_tracks(out)
    assert (tracks["x_m"][0], tracks["y_m"][0]) == pytest.approx((2.0, 3.6))
    assert tracks["speed_km_per_h"][40:42] == pytest.approx([14.4, 21.6])
    assert cli("track", boxes, "--config", saved, "--events", "-").out == events.read_text()


def test_a_batch_writes_each_input_s_events(cli, boxes, settings, tmp_path):
    arguments = ["track", boxes, shutil.copy(boxes, tmp_path / "more.csv"), "--config", settings, "-o", tmp_path / "o"]
    assert cli(*arguments, "--events", tmp_path / "o").status == 0
    assert [len(parsed((tmp_path / f"o/{name}.events.jsonl").read_text())) for name in ("boxes", "more")] == [8, 8]
    assert "2 already finished" in cli(*arguments, "--events", tmp_path / "o").err
    assert "names a folder" in cli(*arguments, "--events", tmp_path / "e.jsonl").err


@pytest.mark.parametrize("more", [{}, {"start": 4, "end": 35, "detect_every": 2, "fps": 10}, {"offline": True}, None])
def test_track_live_on_a_file_gives_what_track_and_measure_give(video, find_squares, settings, more):
    lines = {"door": {"line": [[61, 120], [61, 0]]}}
    options = {"lines": lines} | ({} if more is None else BYTE | {"detector": find_squares} | more)
    events, counts, frames = [], [], []
    run = trackline.track_live(video, on_event=events.append, **options)
    for frame, tracks in run:
        assert (tracks.frame == frame.number).all() and tracks.time == pytest.approx(frame.time)
        frames.append(tracks)
        counts.append(run.counts["door"]["in"].get(None, 0))
    whole = trackline.track(video, **options)
    for name in ("frame", "id", "box", "source"):
        assert np.concatenate([tracks[name] for tracks in frames]) == pytest.approx(whole[name], abs=1e-6)
    assert sorted(set(counts)) == [0, 1, 2] and counts == sorted(counts)
    crossings = trackline.measure(whole, lines=lines).crossings
    assert [each["frame"] for each in events if each["event"] == "crossing"] == crossings["frame"].to_list()
    assert [each["event"] for each in events[-2:]] == ["end", "end"]


def test_a_detector_s_keypoints_come_through_frame_by_frame_as_from_the_whole_file(video, find_squares):
    def detect(image):
        rows = np.array(find_squares(image))
        return {"boxes": rows[:, :4], "scores": rows[:, 4], "keypoints": rows[:, :4].reshape(-1, 2, 2)}

    options = BYTE | {"detector": detect, "detect_every": 2}
    live = np.concatenate([tracks.keypoints for _, tracks in trackline.track_live(video, **options)])
    whole = trackline.track(video, **options)
    assert live == pytest.approx(whole.keypoints)
    assert live[..., :2].reshape(-1, 4) == pytest.approx(whole.box)


def test_leaving_the_loop_ends_the_tracks_and_a_stream_has_real_units(video, find_squares, settings):
    events = []
    run = trackline.track_live(video, config=settings, detector=find_squares, on_event=events.append)
    tracks = next(tracks for frame, tracks in run if frame.number == 30)
    assert tracks["speed_km_per_h"] == pytest.approx([14.4, 21.6], rel=0.03)
    assert tracks["y_m"] == pytest.approx([3.6, 8.6], abs=0.1)
    run.close()
    assert [(each["event"], each["frame"]) for each in events[-2:]] == [("end", 30)] * 2


def test_a_stream_writes_its_events_and_draws_its_counts(cli, video, settings, find_squares, tmp_path):
    from tests.pipeline.test_live import served

    events = tmp_path / "e.jsonl"
    with served(video, tmp_path) as url:
        written = {"events": events, "render": tmp_path / "v.mp4", "labels": "id,speed"}
        trackline.track_files(url, tmp_path / "t.jsonl", config=settings, detector=find_squares, **written)
        assert "exists" in cli("track", url, "--events", events).err
    trackline.track_files(
        video, tmp_path / "t.csv", config=settings, detector=find_squares, events=tmp_path / "f.jsonl"
    )
    live, whole = parsed(events.read_text()), parsed((tmp_path / "f.jsonl").read_text())
    assert len(live) == 8
    assert live == [each | {"time": pytest.approx(each["time"])} for each in whole]


def test_what_cannot_go_together_is_refused(boxes, settings):
    with pytest.raises(InputError, match=r"--scale does not apply together with \[ground\]"):
        trackline.track(boxes, config=settings, scale=3)
    with pytest.raises(InputError, match="for boxes, call track"):
        trackline.track_live(boxes)
    with pytest.raises(InputError, match="cannot hold events"):
        trackline.track_files(boxes, events=boxes.with_name("e.csv"))
