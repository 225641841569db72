import logging
import re

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackline
from benchmarks.animal_scenes import Species, film, ground, paint
from tests.blobs.scenes import BUG, FLOOR, SIZE, assert_one_id_each, clip, followers, line, loop, pictures
from trackline.blobs.detector import MotionDetector
from trackline.detect.background import MotionSettings
from trackline.detect.background.initial import Quartiles
from trackline.detect.background.mog import MixtureOfGaussians
from trackline.detect.background.sampling import HeldFrame, SampledVideo
from trackline.errors import InputError
from trackline.io.video import Frame, Video
from trackline.io.video.seek import seek_frames
from trackline.tables import Source

PATHS = [loop((50, 64), 30, 60), loop((140, 64), 30, 60)]


@pytest.fixture(scope="module")
def two_bugs(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("bugs"), pictures(PATHS))


@given(st.integers(1, 33))
def test_the_sorting_network_finds_the_quartiles(count):
    stack = np.random.default_rng(count).integers(0, 256, (count, 130, 130), np.uint8)
    ranks = [0, count // 4, count // 2, 3 * count // 4, -1]
    assert np.array_equal(Quartiles.of(list(stack)), np.sort(stack, axis=0)[ranks])


def test_the_mixture_learns_a_second_mode_except_under_shelter():
    light, dark = np.full((4, 8), 200, np.uint8), np.full((4, 8), 90, np.uint8)
    mixture = MixtureOfGaussians(light, 2.0, np.zeros_like(light), np.full((2, 256), 20, np.int16))
    mixture.no_update_mask[:, :4] = 1
    for lesson in range(40):
        mixture.learn(dark if lesson % 2 else light, 0.5)
    assert not len(mixture.compare(light))
    assert len(mixture.compare(np.full((4, 8), 145, np.uint8))) == 32
    assert mixture.compare(dark).tolist() == [8 * y + x for y in range(4) for x in range(4)]
    assert (mixture.strength > 0).tolist() == [[True] * 4 + [False] * 4] * 4


def test_the_findings_are_printed_and_can_be_overridden(two_bugs, cli, tmp_path):
    outcome = cli("track", two_bugs, "-o", tmp_path / "found.csv")
    threshold, size = map(int, re.search(r"polarity dark, threshold (\d+), body size (\d+)", outcome.err).groups())
    assert 35 <= threshold <= 60
    assert abs(size - BUG.length) <= 2
    outcome = cli("track", two_bugs, "-o", tmp_path / "set.csv", "--threshold", 70, "--body-size", 20)
    assert "threshold 70, body size 20" in outcome.err
    assert not len(trackline.track(two_bugs, polarity="light"))
    assert not len(trackline.track(two_bugs, threshold=200))
    assert not len(trackline.track(two_bugs, body_size=100))


def test_the_preview_shows_what_is_found(two_bugs, tmp_path):
    MotionDetector().preview(Video(two_bugs), tmp_path / "preview.png")
    sheet = cv2.imread(tmp_path / "preview.png").astype(int)
    assert sheet.shape == (960, 2160, 3)
    tinted, zoom = sheet[..., 2] - sheet[..., 0] > 60, 720 / SIZE[0]
    assert not tinted[:480, :720].any(), "the background is empty"
    assert all(tinted[round(y * zoom), 720 + round(x * zoom)] for x, y in (path[0] for path in PATHS))
    with pytest.raises(InputError, match=r"end it in \.png"):
        MotionDetector().preview(Video(two_bugs), tmp_path / "preview.mp4")


def test_a_stretch_is_tracked_alone(two_bugs):
    tracks = trackline.track(two_bugs, start=11, end=50, count=2)
    assert tracks.frame.tolist() == np.repeat(np.arange(11, 51), 2).tolist()
    assert_one_id_each(tracks, PATHS, share=0.66)


def test_a_stream_learns_its_background_and_keeps_ids():
    paths, detector, ids = [loop((50, 64), 30, 150, 2), loop((140, 64), 30, 150, 2)], MotionDetector(), []
    for index, picture in enumerate(pictures(paths)):
        seen = detector.detect(Frame.from_bgr(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR), index + 1, index / 30))
        if index >= 25:
            order = np.argsort(seen.rows[:, 0])
            assert (seen.rows[order, :2] + seen.rows[order, 2:4]) / 2 == pytest.approx(np.array(paths)[:, index], abs=2)
            ids.append(seen.id[order].tolist())
    assert ids in ([[1, 2]] * 125, [[2, 1]] * 125)


@pytest.mark.parametrize("count", [None, 2])
def test_animals_of_very_different_size_pass_one_over_the_other(tmp_path, count):
    paths = [line((50, 64), (140, 64), 90), line((170, 40), (20, 90), 90)]
    video = clip(tmp_path, pictures(paths, [Species(56, 26, 50), Species(10, 5, 40)]))
    assert_one_id_each(trackline.track(video, count=count), paths, within=12.0, share=0.85)


def test_dark_and_light_animals_are_found_together(tmp_path):
    video = clip(tmp_path, pictures(PATHS, [Species(18, 8, 30), Species(18, 8, 235)], ground(SIZE, 130)))
    assert_one_id_each(trackline.track(video), PATHS)


def test_animals_that_touch_from_the_start_are_divided(tmp_path):
    upper = np.vstack([line((20, 58), (50, 58), 15), line((52, 58), (170, 20), 45)])
    paths = [upper, upper * (1, -1) + (8, 123)]
    assert_one_id_each(trackline.track(clip(tmp_path, pictures(paths))), paths, share=1.0)


def test_an_animal_that_only_fidgets_is_found(tmp_path):
    def frames():
        for frame in range(60):
            picture = FLOOR.copy()
            paint(picture, Species(24, 12, 40), 96 + 2 * np.cos(frame / 10), 64 + 2 * np.sin(frame / 10))
            yield picture

    assert_one_id_each(trackline.track(clip(tmp_path, frames())), [line((96, 64), (96, 64), 60)])


def test_a_body_cut_in_two_by_a_wire_stays_one(tmp_path):
    path = line((30, 64), (160, 64), 80)
    frames = np.array(list(pictures([path], Species(30, 12, 40))))
    frames[:, :, 93:99] = 230
    tracks = trackline.track(clip(tmp_path, frames))
    assert_one_id_each(tracks, [path], within=6.0, share=1.0)
    assert (tracks.source == Source.DETECTED).all()


def test_a_time_lapse_in_which_animals_outrun_their_length(tmp_path):
    paths = [loop((50, 64), 35, 40, 4), loop((140, 64), 35, 40, 4)]
    assert_one_id_each(trackline.track(film(tmp_path / "slow.mp4", pictures(paths), fps=1), count=2), paths)


@pytest.mark.parametrize(("size", "frames"), [((2, 2), 5), ((300, 4), 5), (SIZE, 1), (SIZE, 2)])
def test_the_smallest_videos_give_empty_results(tmp_path, size, frames):
    assert not len(trackline.track(clip(tmp_path, [ground(size)] * frames)))


def test_animals_enter_and_leave(tmp_path):
    paths = [line((20, 40), (380, 40), 120), line((380, 90), (20, 90), 120)]
    tracks = trackline.track(clip(tmp_path, pictures(paths)))
    assert set(tracks.id) == {1, 2}
    assert followers(tracks, paths, share=0.4) == [1, 2]


def test_an_empty_scene_has_no_tracks_and_a_count_says_so(tmp_path, caplog):
    video = clip(tmp_path, [FLOOR] * 20)
    assert not len(trackline.track(video))
    assert not len(trackline.track(video, count=2))
    assert "2 never" in caplog.text


def test_a_moving_camera_is_refused_with_the_cure(tmp_path, cli):
    landscape = ground((600, SIZE[1]), 130, 35.0, 3.0)
    video = clip(tmp_path, (landscape[:, 5 * frame : 5 * frame + SIZE[0]] for frame in range(80)))
    outcome = cli("track", video, "-o", tmp_path / "tracks.csv")
    assert outcome.status == 2
    assert "needs a fixed camera" in outcome.err
    assert "--detector" in outcome.err
    assert not (tmp_path / "tracks.csv").exists()


def test_a_second_view_gets_its_own_background_and_a_blackout_is_reported(tmp_path, caplog):
    path, floors = loop((96, 64), 35, 60), [ground(SIZE, 160, 30.0, 3.0, seed) for seed in (1, 2)]
    frames = [picture for floor in floors for picture in pictures([path], Species(20, 10, 10), floor)]
    frames[20:23] = [np.zeros_like(FLOOR)] * 3
    with caplog.at_level(logging.INFO, "trackline"):
        tracks = trackline.track(film(tmp_path / "cut.mp4", frames))
    assert tracks.id.tolist() == [1] * 57 + [2] * 60
    assert "From frame 61" in caplog.text
    assert "3 frames between 21 and 23" in caplog.text


def test_a_background_from_another_camera_is_refused(two_bugs, tmp_path):
    cv2.imwrite(tmp_path / "small.png", FLOOR[:100])
    with pytest.raises(InputError, match="is 192 x 100 pixels, but the video is 192 x 128"):
        trackline.track(two_bugs, background=tmp_path / "small.png")


@pytest.mark.parametrize(
    "setting", [{"polarity": "drak"}, {"threshold": 0}, {"threshold": "9"}, {"body_size": float("nan")}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MotionSettings(**setting)


@pytest.mark.parametrize(
    ("name", "count", "least"), [("flies-three", 3, 90), ("zebrafish", 14, 95), ("zebrafish-eight", 8, 98)]
)
def test_real_animals(shared, name, count, least):
    from benchmarks.animals import centre_idf1

    folder = shared / "data" / "video" / name
    assert centre_idf1(folder, trackline.track(next(folder.glob("video.*")), count=count)) >= least


def test_cars_under_automatic_exposure_are_counted_and_a_dashcam_is_refused(shared):
    cars = trackline.track(shared / "data" / "clips" / "intel_cars.mp4")
    assert [np.count_nonzero(np.diff(cars.centre[cars.id == number, 1] > 216)) for number in set(cars.id)] == [1] * 4
    with pytest.raises(InputError, match="--detector objects"):
        trackline.track(shared / "data" / "clips" / "udacity_highway.mp4")


def test_twelve_bits_in_sixteen_bit_pictures_are_not_taken_for_black(tmp_path):
    for number, picture in enumerate(pictures(PATHS)):
        cv2.imwrite(tmp_path / f"{number}.png", picture.astype(np.uint16) * 16)
    assert abs(np.median(next(Video(tmp_path).pick([2])).grey()) - np.median(FLOOR)) <= 1
    assert_one_id_each(trackline.track(tmp_path), PATHS)


def test_specks_in_a_large_picture_are_looked_for_at_full_size(tmp_path, monkeypatch):
    monkeypatch.setattr("trackline.detect.background.sampling._MOST_PIXELS", 1000)
    assert_one_id_each(trackline.track(clip(tmp_path, pictures(PATHS, Species(7, 4, 20)))), PATHS)


@pytest.mark.parametrize("stretch", [(None, None), (13, 50)])
@pytest.mark.parametrize("how", ["held", "by runs", "in order"])
def test_frames_are_the_same_whether_they_are_held_or_decoded_again(tmp_path, monkeypatch, stretch, how):
    settings = {"_CHEAP_SEEKING": 0 if how == "held" else 9, "_HELD_BYTES": 0 if how == "in order" else 10**8}
    for name, value in (settings | {"_LEAST_RUN": 8, "usable_cores": lambda: 2}).items():
        monkeypatch.setattr(f"trackline.detect.background.sampling.{name}", value)
    held = how != "in order"
    with av.open(tmp_path / "keys.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"x264-params": "keyint=9"}, width=SIZE[0] - 6, height=SIZE[1])
        for picture in pictures(PATHS):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture[:, 6:].copy(), "gray")))
        file.mux(stream.encode(None))
    video, plain = Video(tmp_path / "keys.mp4"), Video(tmp_path / "keys.mp4")
    sampled = SampledVideo(video, *stretch, 1)
    expected = {frame.number: (frame.time, frame.grey()) for frame in plain.frames(*stretch)}
    frames = [f._replace(picture=f.picture.copy()) if isinstance(f, HeldFrame) else f for f in sampled.frames(1)]
    assert all(isinstance(frame, HeldFrame) == held for frame in frames)
    assert [frame.number for frame in frames] == list(expected)
    np.testing.assert_equal({f.number: (f.time, f.picture if held else f.grey()) for f in frames}, expected)
    np.testing.assert_equal(video.footage.times, plain.footage.times)
    assert len(sampled.samples) > 20
    assert all(np.array_equal(sample.picture, expected[sample.number][1]) for sample in sampled.samples)


def test_a_large_animal_that_comes_in_and_rests_is_not_lost(tmp_path):
    path = np.vstack([np.full((150, 2), np.nan), line((96, 110), (96, 60), 20), line((96, 60), (96, 60), 100)])
    tracks = trackline.track(clip(tmp_path, pictures([path], Species(70, 44, 40))))
    assert tracks.id[tracks.frame > 170].tolist() == [1] * 100


def test_seeking_in_444_video_from_an_old_x264(shared):
    video = Video(shared / "data" / "clips" / "mouse_reflection.mp4")
    assert len(list(seek_frames(video.path, video._index, np.array([182])))) == 1


@pytest.mark.parametrize("ink", [0, 255])
def test_a_clock_in_the_picture_is_no_object(tmp_path, ink):
    def frames():
        for number, picture in enumerate(pictures(PATHS, floor=np.full(SIZE[::-1], 130.0))):
            yield cv2.putText(picture.astype(np.uint8), f"12:00:00.{number // 4:02d}", (30, 15), 0, 0.6, ink, 2)

    assert_one_id_each(trackline.track(clip(tmp_path, frames())), PATHS)


def test_black_frames_do_not_wipe_the_walls_off_the_background(tmp_path):
    floor = np.broadcast_to(np.where(np.arange(SIZE[0]) < 12, 140.0, 180.0), SIZE[::-1]).copy()
    frames = [picture * (1 < number < 59) for number, picture in enumerate(pictures(PATHS, floor=floor))]
    tracks = trackline.track(clip(tmp_path, frames))
    assert_one_id_each(tracks, PATHS, share=0.85)
    assert (tracks.frame.min(), tracks.frame.max()) == (3, 59)


def test_damage_is_an_error_when_runs_are_decoded_apart(tmp_path, monkeypatch):
    for name, value in {"_LEAST_RUN": 8, "usable_cores": lambda: 2}.items():
        monkeypatch.setattr(f"trackline.detect.background.sampling.{name}", value)
    with av.open(path := tmp_path / "keys.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"x264-params": "keyint=9", "crf": "5"}, width=SIZE[0], height=SIZE[1])
        for picture in pictures(PATHS):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        file.mux(stream.encode(None))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(len(data) // 8) + data[len(data) // 2 + len(data) // 8 :])
    with pytest.raises(InputError, match=r"damaged .*: \d\d frames were read"):
        trackline.track(path)
