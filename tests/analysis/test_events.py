import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.scenes import scene, straight
from trackline import InputError, Tracks, measure
from trackline.analysis.events import Events
from trackline.tables import Footage

LINES = {"gate": {"line": [[0, 50], [100, 50]]}}
ZONES = {
    "yard": {"polygon": [[20, 60], [80, 60], [70, 90], [30, 80]]},
    "pond": {"circle": [40, 30, 15], "anchor": "bottom"},
}


def crossings(tracks, lines=LINES):
    return measure(tracks, lines=lines).crossings["direction"].to_list()


def test_a_walk_gives_its_events_in_order_with_running_counts():
    events, found = Events({"yard": ZONES["yard"]}, LINES, fps=10, class_names=["person"], patience=10), []
    for frame in range(1, 200):
        y = 2 * frame + 0.5
        new = events.update([4], [[45, y - 5, 55, y + 5, 0.9, 0]]) if frame <= 50 else events.update([], [])
        found += [(event["event"], event["frame"], frame) for event in new]
        if frame == 27:
            crossing = {"event": "crossing", "frame": 25, "time": 2.4, "id": 4, "class": "person", "place": "gate"}
            assert json.loads(json.dumps(new)) == [crossing | {"direction": "in", "count": 1}]
    assert found[:4] == [("start", 1, 1), ("crossing", 25, 27), ("enter", 30, 31), ("exit", 43, 43)]
    assert found[4:] == [("end", 50, pytest.approx(153, abs=3))]
    assert events.counts == {
        "yard": {"enter": {"person": 1}, "exit": {"person": 1}},
        "gate": {"in": {"person": 1}, "out": {}},
    }
    assert events.finish() == []


@given(st.integers(0, 10**6), st.sampled_from([0, 10, 30]), st.sampled_from([1, 40]))
def test_streamed_events_equal_those_of_measure(seed, side, count):
    rng = np.random.default_rng(seed)
    seen = np.repeat(rng.random((12, count)) < 0.5, 10, axis=0) & (rng.random((120, count)) < 0.9)
    centres = np.abs((rng.normal(0, 4, (120, count, 2)).cumsum(axis=0) + rng.uniform(0, 200, (count, 2))) % 200 - 100)
    frame, id = np.nonzero(seen)
    boxes = np.hstack([centres[seen] - side / 2, centres[seen] + side * rng.uniform(0.3, 0.7, (len(id), 2))])
    tracks = Tracks.of(frame + 1, boxes, id=id * 7919, class_id=rng.integers(0, 2, len(id)), footage=Footage(fps=1))
    events, found = Events(ZONES, LINES, fps=1), []
    for number in range(1, 121):
        rows = tracks.frame == number
        found += events.update(tracks.id[rows], tracks.box[rows], classes=tracks.class_id[rows])
    found += events.finish()
    measured = measure(tracks, zones=ZONES, lines=LINES)
    table = measured.events.rename({"time_s": "time"})
    assert sorted((tuple(event[name] for name in table.columns) for event in found), key=str) == sorted(
        table.rows(), key=str
    )
    assert sum(sum(way.values()) for way in events.counts["gate"].values()) == len(measured.crossings)
    assert (measured.visits["duration_s"] > 0).all()
    assert measured.occupancy["count"].ge(0).all()


@pytest.mark.parametrize("side", [0, 60])
@pytest.mark.parametrize("seed", range(3))
def test_something_parked_on_a_line_or_an_edge_makes_no_events_however_often_its_id_changes(seed, side):
    jitter = np.random.default_rng(seed).normal(50, 1, (900, 2))
    paths = {id: {frame: jitter[frame] for frame in range(150 * id + 1, 150 * id + 100)} for id in range(6)}
    assert crossings(scene(paths, side=side)) == []
    assert len(measure(scene({1: jitter}, side=side), zones={"z": {"rectangle": [0, 50, 99, 99]}}).visits) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_a_car_that_waits_on_the_line_under_several_ids_crosses_once(seed):
    y = np.r_[np.linspace(-50, 50, 40), np.full(400, 50), np.linspace(50, 150, 40)]
    y += np.random.default_rng(seed).normal(0, 1, len(y))
    paths = {id: {f + 1: (50, y[f]) for f in range(100 * id, 100 * id + 70)} for id in range(5)}
    assert crossings(scene(paths, side=60)) == ["in"]


def test_a_change_of_id_on_the_line_loses_no_crossing_but_one_in_and_another_out_are_two():
    before, after = (straight(frames, (50, 0.5), (0, 2)) for frames in (range(1, 24), range(29, 50)))
    assert crossings(scene({1: before, 2: after})) == ["in"]
    going_in, coming_out = straight(range(1, 27), (50, 1), (0, 2)), straight(range(28, 50), (50, 105), (0, -2))
    assert crossings(scene({1: going_in, 2: coming_out})) == ["in", "out"]


@pytest.mark.parametrize("anchor", ["centre", "bottom"])
@pytest.mark.parametrize("height", [8, 25, 375, 392])
def test_a_line_close_to_the_edge_counts_boxes_that_the_picture_cuts_off(height, anchor):
    top = np.arange(-100, 400, 4.0)
    boxes = np.column_stack([np.full_like(top, 30), top, np.full_like(top, 70), top + 100]).clip(0, 400)
    boxes = boxes[boxes[:, 3] - boxes[:, 1] > 40]  # a detector misses what is mostly out of view
    down = Tracks.of(np.arange(len(boxes)) + 5, boxes, id=np.ones(len(boxes)), footage=Footage(fps=25))
    lines = {"edge": {"line": [[0, height], [100, height]], "anchor": anchor}}
    assert crossings(down, lines) == ["in"]
    assert crossings(replace(down, box=boxes[::-1]), lines) == ["out"]


def test_memory_does_not_grow_with_the_tracks_that_have_ended():
    events, sizes = Events(ZONES, LINES), []
    for frame in range(20_000):
        events.update(np.array([frame // 20]), np.array([[45.0, 5 * (frame % 20), 55, 5 * (frame % 20) + 10]]))
        if frame in (2000, 19_999):
            sizes.append(sum(value.nbytes for value in vars(events).values() if isinstance(value, np.ndarray)))
    assert sizes[0] == sizes[1]
    assert events.counts["gate"]["in"] == {None: 1000}


def test_wrong_input_is_named():
    events = Events(lines=LINES)
    with pytest.raises(InputError, match="a number for each of the 2 boxes"):
        events.update(np.array([1]), np.zeros((2, 4)))
    assert events.update([-1, 3], [[0, 0, 9, 9], [np.nan] * 4], time=5) == []
    with pytest.raises(InputError, match="in order"):
        events.update([], [], time=4)


@pytest.mark.parametrize(
    "box_format, rest", [("xywh", [8, 10, 0.9]), ("cxcywh", [8, 10, 0.9]), ("cxcywhr", [8, 10, 0.3, 0.9])]
)
def test_boxes_that_are_not_corners_count_with_their_format_and_are_refused_without(box_format, rest):
    events = Events(lines=LINES, box_format=box_format)
    for y in range(20, 80):
        events.update(np.array([1]), np.array([[40.0, y, *rest]]))
    assert events.counts["gate"] == {"in": {None: 1}, "out": {}}
    for boxes in ([[40.0, 20, *rest]], np.array([[40.0, 20, *rest]])):
        with pytest.raises(InputError, match="box_format"):
            Events(lines=LINES).update(np.array([1]), boxes)


def test_the_time_in_a_zone_is_the_sum_of_the_visits():
    x = np.array([0, 10, 30, 40, 40, 19.5, 40, 40, 70, 90])  # one row is just outside, by less than the margin
    tracks = Tracks.of(np.arange(1, 11), np.column_stack([x - 5, x * 0, x + 5, x * 0 + 10]), id=np.ones(10))
    measured = measure(tracks, zones={"a": {"rectangle": [20, -50, 60, 50]}}, fps=10)
    assert measured.visits["duration_s"].to_list() == pytest.approx([0.6])
    assert measured.tracks["time_in_a_s"].to_list() == pytest.approx([0.6])


@pytest.mark.parametrize(
    "line, said", [([[0.5, 1], [0.5, 0]], "in fractions"), ([[900, 0], [900, 99]], "lies outside"), (None, "")]
)
def test_a_line_that_no_track_can_reach_is_named(caplog, line, said):
    tracks = Tracks.of([1, 2], [[0, 0, 20, 20], [50, 60, 70, 80]], id=[1, 1])
    measure(tracks, lines={"gate": {"line": line}} if line else LINES, fps=10)
    assert said in caplog.text and ("gate" in caplog.text) == bool(said)
