import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.privacy.scenes import B, boxes_alone, hidden, holds, moved, save, scene, table, texture
from trackline import InputError, LiveMasker, Source, Tracks, plan_masks
from trackline.privacy.plan import describe
from trackline.privacy.plan.area import covered_area, crowding
from trackline.privacy.plan.link import merge_duplicates
from trackline.privacy.template import Template


def test_a_gap_is_covered_along_the_path():
    masks = plan_masks(table([(f, moved(B, 6 * f)) for f in [*range(1, 11), *range(14, 21)]]))
    assert all(hidden(masks, f, moved(B, 6 * f)) for f in range(1, 21))
    assert set(masks.id) == {1}
    assert masks.frame[masks.source == Source.FILLED].tolist() == [11, 12, 13]
    assert not hidden(masks, 12, moved(B, 6))


def test_masks_reach_beyond_the_detections_and_then_stop():
    plate = np.array([50, 200, 110, 220])
    masks = plan_masks(table([(f, moved(plate, 8 * f, f)) for f in range(12, 25)], length=90))
    assert all(hidden(masks, f, moved(plate, 8 * f, f)) for f in range(5, 32))
    assert masks.frame.max() < 24 + 30


@pytest.mark.parametrize("policy", ["full", "live", "hold"])
def test_a_lone_detection_is_masked(policy):
    assert hidden(plan_masks(table([(17, B, 0.55)]), policy=policy), 17, B)


def test_a_jerk_within_a_gap_is_covered_whenever_it_happens():
    masks = plan_masks(table([(f, moved(B, 40 * (f > 13))) for f in [*range(1, 11), *range(14, 25)]]))
    assert all(hidden(masks, f, moved(B, dx)) for f in (11, 12, 13) for dx in (0, 20, 40))


def test_a_live_mask_widens_over_a_jerk():
    masker = LiveMasker(fps=30)
    for _ in range(10):
        steady = masker.update([[*B, 0.9]])
    assert not holds(steady, moved(B, 40))
    for missed in (1, 2, 3):
        boxes = masker.update([])
        assert holds(boxes, moved(B, 40 * missed / 3)) and holds(boxes, moved(B, 0, -40 * missed / 3))
    assert [len(masker.update([])) for _ in range(12)][-5:] == [0] * 5


def test_no_mask_crosses_a_cut(tmp_path):
    other = moved(B, 30)
    images = [scene((B, 1))] * 29 + [scene((other, 2), ground=(200, 150, 120))] * 20
    found = boxes_alone([(f, B) for f in range(1, 27)] + [(f, other) for f in range(34, 50)])
    masks = plan_masks(save(tmp_path / "in.mp4", images), detections=found)
    assert all(hidden(masks, f, B if f < 30 else other) for f in range(1, 50))
    assert masks.id.tolist() == [1] * 29 + [2] * 20
    assert not hidden(masks, 29, other) and not hidden(masks, 30, B)


def test_a_flash_is_no_cut(tmp_path):
    images = [scene((B, 1))] * 15 + [scene(ground=(255, 255, 255))] * 2 + [scene((B, 1))] * 15
    masks = plan_masks(
        save(tmp_path / "in.mp4", images), detections=boxes_alone([(f, B) for f in (*range(1, 12), 30, 31)])
    )
    assert masks.id.tolist() == [1] * 32


def test_pixels_are_followed_where_the_detector_is_blind_but_not_once_the_object_is_gone(tmp_path):
    path = [moved(B, 60 + 70 * np.sin(f / 8), -30 + 40 * np.cos(f / 5)) for f in range(111)]
    video = save(tmp_path / "in.mp4", [scene((box, 1)) for box in path[1:]] + [scene()] * 25)
    masks = plan_masks(video, detections=boxes_alone([(f, path[f]) for f in (*range(25, 40), *range(75, 90))]))
    assert all(hidden(masks, f, path[f]) for f in range(1, 111))
    assert masks.frame.max() <= 110 + 10
    assert np.prod(masks.box[:, 2:] - masks.box[:, :2], axis=1).mean() < 3 * 40 * 80


def test_weak_detections_count_beside_strong_ones_only(tmp_path):
    swerve = [(f, moved(B, 0, 4 * min(f - 10, 30 - f)), 0.2) for f in range(11, 30)]
    clutter = [(20, moved(B, 150), 0.2)]
    found = boxes_alone([(f, B) for f in (*range(1, 11), *range(30, 40))] + swerve + clutter)
    masks = plan_masks(save(tmp_path / "in.mp4", [scene()] * 40), detections=found)
    assert all(hidden(masks, f, box) for f, box, _ in swerve)
    assert not hidden(masks, 20, moved(B, 150))


@pytest.mark.parametrize("score", [0.25, 85.0, -0.5])
def test_scores_on_any_scale_are_masked(score):
    masks = plan_masks(table([(f, B, score) for f in range(1, 9)]))
    assert all(hidden(masks, f, B) for f in range(1, 9))


@pytest.mark.parametrize(
    ("hits", "settings", "held"),
    [(1, {}, 0), (2, {}, 5), (2, {"hold_hits": 3}, 0), (1, {"hold_hits": 1, "hold_frames": 8}, 8)],
)
def test_hold_is_the_published_rule(hits, settings, held):
    masks = plan_masks(table([(10 + f, B) for f in range(hits)]), policy="hold", **settings)
    assert masks.frame.tolist() == list(range(10, 10 + hits + held))


def test_live_never_looks_ahead():
    rows = [(f, moved(B, f * f / 8)) for f in range(1, 40) if f % 7]
    whole, part = (plan_masks(table(some), policy="live") for some in (rows, rows[:17]))
    assert np.array_equal(whole.box[whole.frame < 20], part.box[part.frame < 20])


def test_only_the_interviewer_is_spared_and_not_while_someone_crosses():
    still, walker = moved(B, 150), [moved(B, 6 * f - 20, 4) for f in range(61)]
    found = table([(f, walker[f]) for f in range(1, 61)] + [(f, still) for f in range(1, 61) if not 26 < f < 31])
    everyone = plan_masks(found)
    interviewer = int(everyone.id[(everyone.frame == 1) & (everyone.box[:, 0] > 200)][0])
    masks = plan_masks(found, keep=[interviewer])
    assert all(hidden(masks, f, walker[f]) for f in range(1, 61))
    assert [hidden(masks, f, still) for f in (1, 15, 28, 45, 60)] == [False, False, True, False, False]


def test_two_who_meet_and_may_have_swapped_stay_masked():
    apart = [min(abs(f - 30), 20) * 4 for f in range(61)]
    found = table([(f, moved(B, 150 + side * apart[f])) for f in range(1, 61) for side in (-1, 1)])
    masks = plan_masks(found, keep=[1])
    assert not hidden(masks, 5, moved(B, 70))
    assert all(hidden(masks, f, moved(B, 150 + side * apart[f])) for f in range(30, 61) for side in (-1, 1))


@pytest.mark.parametrize("policy", ["full", "live"])
@given(
    st.lists(
        st.tuples(*(st.integers(low, high) for low, high in ((1, 12), (-20, 600), (0, 400), (21, 90), (0, 10)))),
        min_size=1,
        max_size=25,
    )
)
def test_every_confident_detection_is_masked(policy, draws):
    rows = [(f, np.array([x, y, x + side, y + 50.0]), score / 10) for f, x, y, side, score in draws]
    masks = plan_masks(table(rows, length=12), policy=policy, confident=0.5)
    assert all(hidden(masks, f, box.clip(0, (640, 480) * 2)) for f, box, score in rows if score >= 0.5)
    assert len(set(zip(masks.frame, masks.id))) == len(masks)
    assert ((masks.frame >= 1) & (masks.frame <= 12)).all()


@pytest.mark.parametrize("policy", ["full", "live", "hold"])
def test_a_frame_number_of_a_billion_costs_nothing(policy):
    masks = plan_masks(table([(1, B), (10**9, B)], length=None, size=None), policy=policy)
    assert hidden(masks, 10**9, B) and len(masks) < 100


def test_real_detections_leak_far_less_than_grown_ones(shared):
    from benchmarks.privacy import score_sequence

    score = score_sequence(shared / "data/boxes/kitti-car/0002", "rrc", "full")
    assert score["area"] <= 1.7 * score["detections_area"]
    assert score["leaks"] <= score["baseline_leaks"] / 4


def test_overlaps_are_counted_once():
    frame, box = np.repeat(np.arange(1, 51), 2), np.tile([[0.0, 0, 40, 40], [20, 0, 60, 40]], (50, 1))
    assert covered_area(frame, box) == pytest.approx(50 * 60 * 40, rel=0.01)
    assert crowding(frame, box, np.ones(100))[0] == pytest.approx([0.5, 0, 0, 1, 0], abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "ful"}, "did you mean 'full'"),
        ({"margin": -1}, "margin must be"),
        ({"marging": 1}, "did you mean 'margin'"),
        ({"keep": [7]}, "no track 7"),
        ({"hide": "plates"}, "already detected"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        plan_masks(table([(1, B)]), **options)


@pytest.mark.parametrize("policy", ["full", "live", "hold"])
def test_frame_numbers_that_jump_by_a_trillion_are_refused_at_once(tmp_path, policy):
    (tmp_path / "d.csv").write_text(
        "frame,time,x,y,w,h\n" + "".join(f"{k * 10**12 + 1},{k / 30},1,1,9,9\n" for k in range(4))
    )
    with pytest.raises(InputError, match="number the frames 1, 2, 3"):
        plan_masks(tmp_path / "d.csv", policy=policy)


def test_the_summary_gives_the_share_of_the_picture():
    masks = Tracks.of([1, 1, 2], [[0, 0, 320, 240]] * 3, id=[1, 2, 1], footage=table([], length=4).footage)
    assert describe(masks).endswith("Share of the picture masked: 12.5%.")


def test_two_tracks_on_one_object_become_one_but_two_objects_seen_at_once_stay_two():
    frame, box = np.tile(np.arange(1, 11), 2), [B] * 10 + [moved(B, 5)] * 10
    tracks = Tracks.of(frame, box, id=np.repeat([1, 2], 10), source=[0] * 5 + [1] * 10 + [0] * 5)
    merged = merge_duplicates(tracks)
    assert merged.id.tolist() == [1] * 10 and not merged.source.any()
    assert len(merge_duplicates(Tracks.of(frame, box, id=tracks.id))) == 20


def test_a_template_follows_shift_size_and_angle():
    picture = cv2.GaussianBlur(texture(240, 240, 3, grain=8)[..., 0], (0, 0), 1.5)
    template = Template(picture, np.array([100.0, 100, 140, 140]))
    for step in range(1, 21):
        motion = cv2.getRotationMatrix2D((119.5, 119.5), step, 1.01**step)
        motion[:, 2] += 2 * step + 25 * (step > 10), -step  # with one jump
        template.step(cv2.warpAffine(picture, motion, (240, 240), borderMode=cv2.BORDER_REFLECT))
    half = 20 * 1.01**20 * (np.cos(np.radians(20)) + np.sin(np.radians(20)))
    assert template.box == pytest.approx((185 - half, 100 - half, 185 + half, 100 + half), abs=3)
    template.step(np.zeros_like(picture))
    assert template.is_lost
