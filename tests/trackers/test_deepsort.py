import numpy as np
import pytest

from trackline import InputError, Tracker

B = np.array([100.0, 100, 140, 180, 0.9])
RED, BLUE, GREEN = np.eye(3)


def at(shift):
    return B + (shift, 0, shift, 0, 0)


def turned(distance):
    """An embedding at this cosine distance from red."""
    return np.array([1 - distance, np.sqrt(1 - (1 - distance) ** 2), 0])


def see(tracker, *objects, frames=1):
    for _ in range(frames):
        ids = tracker.update([at(shift) for shift, _ in objects], embeddings=[vector for _, vector in objects])
    return ids.tolist()


def test_a_track_is_tentative_until_three_hits_and_dies_after_thirty_misses():
    tracker = Tracker("deepsort")
    assert [see(tracker, (0, RED)) for _ in range(3)] == [[-1], [-1], [1]]
    see(tracker, frames=30)
    assert see(tracker, (0, RED)) == [1]
    see(tracker, frames=31)
    assert see(tracker, (0, RED), frames=3) == [2]


@pytest.mark.parametrize("form", ["weighted", "mahalanobis"])
def test_embeddings_undo_a_swap_that_overlap_would_make(form):
    tracker = Tracker("deepsort", form=form)
    see(tracker, (0, RED), (6, BLUE), frames=5)
    assert see(tracker, (0, BLUE), (6, RED)) == [2, 1]


def test_the_cascade_serves_the_track_seen_most_recently():
    tracker = Tracker("deepsort")
    see(tracker, (0, RED), (8, turned(0.15)), frames=5)
    assert see(tracker, (8, turned(0.15)), frames=2) == [2]
    assert see(tracker, (0, RED)) == [2]  # though track 1 fits both place and appearance exactly


def test_the_overlap_pass_saves_a_sudden_change_of_appearance():
    tracker = Tracker("deepsort")
    see(tracker, (0, RED), frames=5)
    assert see(tracker, (2, BLUE)) == [1]
    see(tracker)
    assert see(tracker, (2, GREEN)) == [-1]  # only for a track seen in the frame before


@pytest.mark.parametrize(("weight", "expected"), [(0.1, [2, 1]), (0.5, [1, 2])])
def test_the_cost_is_a_weighted_sum(weight, expected):
    # Staying costs (1 - w) * 0.1 and swapping w * (1 - 30 / 50), so they swap for w under 0.2.
    tracker = Tracker("deepsort", iou_weight=weight)
    see(tracker, (0, RED), (10, turned(0.1)), frames=5)
    assert see(tracker, (0, turned(0.1)), (10, RED)) == expected


@pytest.mark.parametrize(("form", "expected"), [("weighted", [1]), ("mahalanobis", [-1])])
def test_the_papers_gate_refuses_a_sudden_change_of_height(form, expected):
    tracker = Tracker("deepsort", form=form)
    see(tracker, (0, RED), frames=20)
    see(tracker)
    assert tracker.update([[100, 100, 140, 140, 0.9]], embeddings=[RED]).tolist() == expected


@pytest.mark.parametrize(("since", "expected"), [(9, [1]), (10, [-1])])
def test_the_gallery_holds_exactly_its_size(since, expected):
    tracker = Tracker("deepsort", gallery_size=10)
    see(tracker, (0, RED), frames=25)
    see(tracker, (0, BLUE), frames=since)
    see(tracker)
    assert see(tracker, (0, RED)) == expected


def test_a_new_track_does_not_inherit_a_gallery():
    tracker = Tracker("deepsort", retention_frames=2)
    see(tracker, (0, RED), frames=5)
    see(tracker, frames=3)
    assert see(tracker, (0, BLUE), frames=3) == [2]
    see(tracker)
    assert see(tracker, (0, RED)) == [-1]


def test_it_needs_pixels_or_embeddings_that_fit():
    tracker = Tracker("deepsort")
    with pytest.raises(InputError, match="has no embeddings"):
        tracker.update([B])
    see(tracker, (0, RED), frames=3)
    with pytest.raises(InputError, match=r"shape \(2, 3\) for 1 detections"):
        tracker.update([B], embeddings=[RED, BLUE])
    with pytest.raises(InputError, match="have 2 values, but had 3"):
        tracker.update([B], embeddings=[[1, 0]])
    assert see(tracker, (0, RED)) == [1]


def test_given_pixels_it_goes_by_colour():
    red, blue = (np.full((300, 300, 3), colour, np.uint8) for colour in ((0, 0, 200), (200, 0, 0)))
    for returning, expected in ((red, [1]), (blue, [-1])):
        tracker = Tracker("deepsort")
        for detections in ([B], [B], [B], []):
            tracker.update(detections, image=red)
        assert tracker.update([B], image=returning).tolist() == expected
