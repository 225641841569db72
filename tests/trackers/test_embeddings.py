"""Embeddings in the presets that take them."""

import numpy as np
import pytest

from trackline import Tracker, evaluate, read_detections, refine, track
from trackline.trackers.sequence import track_detections

B = np.array([100.0, 100, 140, 180, 0.9])
RED, BLUE = np.eye(2)
PRESETS = ["auto", "botsort", "deepsort"]


def see(tracker, *objects, frames=1):
    for _ in range(frames):
        boxes = [B + (shift, 0, shift, 0, 0) for shift, _ in objects]
        ids = tracker.update(boxes, embeddings=[vector for _, vector in objects])
    return ids.tolist()


def acquainted(preset):
    """A tracker that has watched red and blue come close, and then lost sight of both for a moment."""
    tracker = Tracker(preset)
    for shift in np.linspace(60, 10, 40).tolist() + [10] * 30:
        ids = see(tracker, (0, RED), (shift, BLUE))
    see(tracker, frames=3)
    assert ids == [1, 2]
    return tracker


@pytest.mark.parametrize("preset", PRESETS)
def test_embeddings_decide_a_close_call_whatever_their_length(preset):
    assert see(acquainted(preset), (4, RED), (6, BLUE)) == [1, 2]
    assert see(acquainted(preset), (4, 1e-3 * BLUE), (6, 1e3 * RED)) == [2, 1]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("bad", [(0, 0), (np.nan, 1), (np.inf, 0)])
def test_an_unusable_vector_leaves_the_match_to_motion(preset, bad):
    tracker = acquainted(preset)
    assert see(tracker, (0, bad), (10, BLUE), frames=3) == [1, 2]
    assert see(tracker, (0, bad), (10, bad)) == [1, 2]
    assert all(np.isfinite(array).all() for _, array in tracker.engine.stored() if array.dtype == np.float32)
    see(tracker, frames=3)
    assert see(tracker, (4, BLUE), (6, RED)) == [2, 1]


@pytest.mark.parametrize("preset", PRESETS)
def test_embeddings_are_saved(preset, tmp_path):
    acquainted(preset).save(tmp_path / "state")
    assert see(Tracker.load(tmp_path / "state"), (4, BLUE), (6, RED)) == [2, 1]


@pytest.mark.parametrize("preset", ["auto", "botsort"])
def test_a_frame_may_come_without_embeddings(preset):
    assert acquainted(preset).update([B]).tolist() == [1]


def test_colours_on_pets09(shared):
    pytest.importorskip("av")
    folder = shared / "data/video/pets09"
    boxes, truth = read_detections(folder / "det/frcnn.txt"), folder / "gt/gt.txt"
    coloured = track(folder / "video.avi", detections=boxes, appearance="colour", fps=7, camera_motion="off")
    plain = evaluate(truth, track_detections(boxes, Tracker()))
    assert evaluate(truth, coloured)["IDF1"] >= plain["IDF1"] + 5
    assert evaluate(truth, refine(coloured))["IDF1"] >= plain["IDF1"] + 10
    noise = np.random.default_rng(0).normal(size=(len(boxes), 128))
    assert evaluate(truth, track_detections(boxes, Tracker(), embeddings=noise))["HOTA"] >= plain["HOTA"] - 0.3


@pytest.mark.parametrize("companions", [0, 2])
@pytest.mark.parametrize(("reentry", "same", "back"), [(True, True, True), (True, False, False), (False, True, False)])
def test_with_reentry_whoever_comes_back_gets_their_id(companions, reentry, same, back):
    rng, tracker = np.random.default_rng(0), Tracker(reentry=reentry)
    people = rng.normal(size=(4, 32))

    def frame(*visitor):
        shown = [*visitor, *((-300 * (k + 1), k + 2) for k in range(companions))]
        vectors = people[[person for _, person in shown]] + rng.normal(0, 0.2, (len(shown), 32))
        return tracker.update([B + (x, 0, x, 0, 0) for x, _ in shown], embeddings=vectors).tolist()

    first = [frame((5 * k, 0)) for k in range(100)][-1][0]
    for _ in range(900):
        frame()
    assert ([frame((200, 0 if same else 1)) for _ in range(10)][-1][0] == first) == back


def test_embeddings_gain_on_mot17_09(shared):
    """One swap moves this clip's HOTA by two points, so the gain is a mean over copies that lack a few detections."""
    folder, gains = shared / "data/video/mot17-09", []
    boxes, vectors = read_detections(folder / "det/frcnn.txt"), np.load(folder / "frcnn-embeddings.npy")
    for seed in range(8):
        kept = np.random.default_rng(seed).random(len(boxes)) > 0.04
        plain, helped = (
            evaluate(folder / "gt/gt.txt", track_detections(boxes.take(kept), Tracker(), embeddings=given))["HOTA"]
            for given in (None, vectors[kept])
        )
        gains.append(helped - plain)
    assert np.mean(gains) > 1
