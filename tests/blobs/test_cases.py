"""The situations of a lab that other trackers get wrong, through the whole pipeline."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import trackline
from benchmarks.animal_scenes import Species, brownian, diffusion_constant, ground, paint, random_scene, simulate
from benchmarks.animals import agreement
from tests.blobs.scenes import BUG, FLOOR, SIZE, assert_one_id_each, clip, followers, line, loop, pictures
from trackline.blobs.detector import warn_of_fragments
from trackline.blobs.tracker import ROW
from trackline.io.video import Frame
from trackline.io.video_writer import write_video
from trackline.offline.count.live import LiveIdentities
from trackline.offline.count.reidentify import warn_of_doubtful_ids
from trackline.tables import Source, Tracks


def test_a_fly_that_rests_from_the_start_is_tracked_and_leaves_no_ghost(tmp_path):
    path = np.vstack([line((40, 60), (40, 60), 270), line((40, 60), (150, 70), 30)])
    tracks = trackline.track(clip(tmp_path, pictures([path])))
    assert tracks.frame.tolist() == list(range(1, 301))
    assert_one_id_each(tracks, [path])


def test_an_empty_arena_picture_reveals_an_animal_that_never_moves(tmp_path):
    paths = [line((40, 60), (40, 60), 120), loop((130, 64), 35, 120)]
    cv2.imwrite(tmp_path / "empty.png", FLOOR)
    assert_one_id_each(trackline.track(clip(tmp_path, pictures(paths)), background=tmp_path / "empty.png"), paths)


def test_the_count_reveals_a_still_animal_that_looks_like_the_others(tmp_path):
    paths = [line((40, 60), (40, 60), 60), loop((130, 64), 35, 60)]
    assert_one_id_each(trackline.track(clip(tmp_path, pictures(paths)), count=2), paths)


@pytest.mark.parametrize("count", [None, 2])
def test_two_ants_keep_their_ids_through_a_merge_that_is_flagged(tmp_path, count):
    upper = np.vstack([line((20, 30), (70, 61), 25), line((72, 61), (100, 61), 15), line((102, 61), (160, 25), 25)])
    paths = [upper, upper * (1, -1) + (0, 128)]
    tracks = trackline.track(clip(tmp_path, pictures(paths)), count=count)
    assert_one_id_each(tracks, paths)
    assert (tracks.source[(tracks.frame > 25) & (tracks.frame <= 40)] == Source.PREDICTED).all()
    assert (tracks.source[(tracks.frame < 15) | (tracks.frame > 50)] == Source.DETECTED).all()


def test_a_count_of_four_gives_four_ids_despite_misses_and_debris(tmp_path):
    paths = [loop((x, y), 18, 150, phase=x) for x in (48, 144) for y in (32, 96)]
    paths[0][40:120] = paths[3][:10] = np.nan
    debris = [line((96, 64), (96, 64), 150), line((96, 20), (96, 22), 150)]
    debris[0][:60] = debris[1][:90] = debris[1][100:] = np.nan
    kinds = [BUG] * 4 + [Species(10, 8, 50)] * 2
    tracks = trackline.track(clip(tmp_path, pictures(paths + debris, kinds)), count=4)
    assert len(tracks) == 4 * 150
    assert_one_id_each(tracks, paths)
    for path, number in zip(paths, followers(tracks, paths)):
        assert ((tracks.source[tracks.id == number] == Source.FILLED) == np.isnan(path[:, 0])).all()


@pytest.mark.parametrize(("level", "grey"), [(190, 40), (50, 200)], ids=["dark on light", "light on dark"])
@pytest.mark.parametrize("change", ["jump", "flicker", "one side"])
def test_changes_of_light_start_no_tracks(tmp_path, change, level, grey):
    paths, floor = [loop((50, 64), 30, 60), loop((140, 64), 30, 60)], ground(SIZE, level, 8.0)
    floor[:, :12] = 120
    gains = {
        "jump": [1.0] * 30 + [1.3] * 30,
        "flicker": [0.75, 1.0, 1.2] * 20,
        "one side": [1.0] * 30 + [np.linspace(0.7, 1.1, SIZE[0])] * 30,
    }[change]
    frames = (picture * gain for picture, gain in zip(pictures(paths, replace(BUG, grey=grey), floor), gains))
    assert_one_id_each(trackline.track(clip(tmp_path, frames)), paths, share=1.0)


@pytest.mark.parametrize("count", [None, 6])
def test_each_well_has_one_labelled_track_and_a_hand_has_none(tmp_path, count):
    wells = {f"{row}{column + 1}": (24 + 44 * column, y) for row, y in (("A", 40), ("B", 84)) for column in range(3)}
    # Neighbours circle in opposite senses, so they meet at the wall between them.
    paths = [loop(centre, 18, 80, (-1) ** index, np.pi * (index % 3)) for index, centre in enumerate(wells.values())]
    hand = line((170, 0), (165, 128), 80)
    video = clip(tmp_path, pictures([*paths, hand], [Species(12, 6, 40)] * 6 + [Species(70, 40, 20)]))
    config = tmp_path / "wells.toml"
    config.write_text("".join(f"[arenas.{name}]\ncircle = [{x}, {y}, 22]\n" for name, (x, y) in wells.items()))
    tracks = trackline.track(video, config=config, count=count)
    assert_one_id_each(tracks, paths)
    assert count is None or followers(tracks, paths) == [1, 2, 3, 4, 5, 6]
    for name, number in zip(wells, followers(tracks, paths)):
        assert set(tracks["arena"][tracks.id == number]) == {name}


@pytest.mark.parametrize("offset", [(0, 14), (3, 6)], ids=["reflection", "shadow"])
@pytest.mark.parametrize("grey", [140, 110])
def test_a_fainter_double_gets_no_track(tmp_path, offset, grey):
    fish = line((20, 50), (170, 60), 70)
    tracks = trackline.track(clip(tmp_path, pictures([fish + offset, fish], [replace(BUG, grey=grey), BUG])))
    assert_one_id_each(tracks, [fish], within=2.0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("grey", [70, 250])
def test_shifted_bedding_never_becomes_a_lasting_animal(tmp_path, grey, seed):
    dx, dy, longer, darker = np.random.default_rng(seed).uniform(-4, 4, 4) * (seed > 0)
    path = np.vstack([line((20, 64), (80, 64), 30), loop((125, 64), 45, 210, 0.8, np.pi)])
    bedding = line((70 + dx, 64 + dy), (70 + dx, 64 + dy), 240)
    bedding[:25] = np.nan
    kinds = [Species(22 + longer, 12, grey - int(abs(3 * darker))), Species(28, 14, 30)]
    video = clip(tmp_path, pictures([bedding, path], kinds, ground(SIZE, seed=seed)), seed)
    for count in (None, 1):
        tracks = trackline.track(video, count=count)
        (mouse,) = followers(tracks, [path], within=6.0, share=0.9 if seed else 0.95)
        assert tracks.frame[tracks.id != mouse].max(initial=0) < 25 + 4 * 30


def test_an_unreachable_ant_is_another_ant(tmp_path):
    first, second = line((30, 40), (110, 40), 80), line((60, 90), (140, 90), 80)
    first[40:] = second[:42] = np.nan
    video = clip(tmp_path, pictures([first, second]))
    assert_one_id_each(trackline.track(video, max_speed=60), [first, second], share=0.8)
    assert set(trackline.track(video).id) == {1}, "with no limit, it is taken for a jump"


def test_a_bump_is_followed_and_reported(tmp_path, caplog):
    floor = np.full(SIZE[::-1], 50, np.uint8)
    cv2.circle(floor, (96, 64), 56, 200, -1, cv2.LINE_AA)
    path = loop((96, 64), 35, 90)
    frames = list(pictures([path], floor=floor))
    frames[45:], path[45:] = np.roll(frames[45:], 3, axis=2), path[45:] + (3, 0)
    assert_one_id_each(trackline.track(clip(tmp_path, frames)), [path], within=1.5, share=1.0)
    assert "Frame 46: the camera has moved by 3 pixels" in caplog.text


def test_a_sliding_stage_with_only_faint_dust_is_reported(tmp_path, caplog):
    stage = ground((260, SIZE[1]), 150, 2.5, 4.0)
    paint(stage, Species(40, 5, 40), 120, 64)
    frames = (stage[:, shift : shift + SIZE[0]] for shift in np.clip(np.arange(90) - 40, 0, 24))
    trackline.track(clip(tmp_path, frames), count=1)
    assert "the ground starts to slide" in caplog.text


def test_a_place_where_one_visitor_after_another_stands_stays_background(tmp_path):
    visit = np.vstack([line((96, 140), (96, 60), 8), line((96, 60), (96, 60), 30), line((96, 60), (96, -20), 8)])
    visit = np.vstack([visit, np.full((14, 2), np.nan)])
    kinds = [Species(36, 22, 20), Species(40, 18, 90), Species(32, 26, 60)]
    frames = [picture for kind in kinds for picture in pictures([visit], kind)]
    tracks = trackline.track(clip(tmp_path, frames))
    standing = tracks.take(((tracks.frame - 1) % 60 >= 10) & ((tracks.frame - 1) % 60 < 36))
    assert standing.id.tolist() == [1] * 26 + [2] * 26 + [3] * 26
    assert standing["grey"] == pytest.approx(np.repeat([20, 90, 60], 26) * 219 / 255 + 16, abs=15)


@pytest.mark.parametrize(("step", "warned"), [(0.0, True), (1.0, False)])
def test_tracks_that_never_part_are_reported(caplog, step, warned):
    frame = np.repeat(np.arange(1, 41), 2)
    boxes = np.tile([[0, 0, 10, 10], [0, 8, 10, 18]], (40, 1)) + (step * frame * np.tile([0, 1], 40))[:, None]
    warn_of_fragments(Tracks.of(frame, boxes, id=np.tile([1, 2], 40)))
    assert ("may be parts of one object" in caplog.text) == warned


def test_a_swaying_leaf_is_no_animal(tmp_path):
    path = loop((130, 64), 35, 200)

    def frames():
        for frame, picture in enumerate(pictures([path])):
            paint(picture, Species(20, 8, 60), 40, 60 + 5 * np.sin(0.47 * frame))
            yield picture

    assert_one_id_each(trackline.track(clip(tmp_path, frames())), [path])


def test_a_resting_fly_is_found_in_its_tube_but_a_pen_mark_is_not(tmp_path, caplog):
    floor = FLOOR.copy()
    cv2.circle(floor, (60, 112), 7, 40, 2, cv2.LINE_AA)
    paths = [line((150, 16), (150, 16), 60), line((20, 48), (170, 48), 60), line((170, 80), (40, 80), 60)]
    video = clip(tmp_path, pictures(paths, floor=floor))
    tubes = {"tube": {"rectangle": [0, 0, 192, 32], "grid": [4, 1], "step": [0, 32], "count": 1}}
    for options in ({"arenas": tubes}, {"count": 4}):
        tracks = trackline.track(video, **options)
        assert_one_id_each(tracks, paths, share=1.0)
        assert "arenas" not in options or followers(tracks, paths) == [1, 2, 3]
    assert "Nothing was found in arena tube_D1" in caplog.text
    assert caplog.text.count("1 never") == 2


def test_a_large_animal_that_rests_is_not_taken_for_the_tip_of_its_leg(tmp_path):
    def frames():
        for frame in range(90):
            picture = FLOOR.copy()
            paint(picture, Species(60, 34, 40), 80, 64)
            if frame % 30 < 14:
                cv2.line(picture, (100, 70), (122, 72 + frame % 30), 40, 3, cv2.LINE_AA)
            yield picture

    assert_one_id_each(trackline.track(clip(tmp_path, frames()), count=1), [line((80, 64), (80, 64), 90)], within=5.0)


def test_a_tether_does_not_drag_the_centre(tmp_path):
    path = loop((96, 80), 35, 80)

    def frames():
        for place, picture in zip(path, pictures([path], Species(36, 18, 35))):
            yield cv2.line(picture, place.astype(int).tolist(), (int(190 - place[0]), 0), 50, 2, cv2.LINE_AA)

    assert_one_id_each(trackline.track(clip(tmp_path, frames()), count=1), [path])


def test_a_red_beetle_on_an_equally_bright_leaf_is_found(tmp_path):
    path = loop((96, 64), 35, 60)
    with write_video(tmp_path / "leaf.mp4", fps=30) as writer:
        for index, picture in enumerate(pictures([path], replace(BUG, grey=0), np.full_like(FLOOR, 255))):
            leaf = picture[..., None] / 255
            colours = leaf * (60, 130, 60) + (1 - leaf) * (60, 60, 230)
            writer.write(Frame.from_bgr(colours.astype(np.uint8), index + 1, index / 30))
    assert_one_id_each(trackline.track(tmp_path / "leaf.mp4"), [path])


def test_brownian_particles_give_their_diffusion_constant(tmp_path):
    brownian(tmp_path / "particles.mp4", count=100, diffusion=0.5, side=256, frames=80)
    tracks = trackline.track(tmp_path / "particles.mp4")
    assert diffusion_constant(tracks) == pytest.approx(0.5, rel=0.05)
    assert 90 < len(tracks) / 80 <= 100


def test_the_head_is_known_even_while_an_animal_backs_away(tmp_path):
    places = np.concatenate([np.linspace(160, 40, 60), np.linspace(40, 70, 20), np.full(10, 70)])

    def frames():
        for frame, x in enumerate(places):
            picture = FLOOR.copy()
            paint(picture, Species(36, 9, 40, "fish"), x, 64, np.pi, frame)
            yield picture

    assert np.abs(trackline.track(clip(tmp_path, frames()))["heading"]).min() > 160


@pytest.mark.parametrize("counted", [True, False])
def test_fish_with_faint_marks_keep_their_ids_through_crossings(tmp_path, counted):
    animals, floor = random_scene(1)
    truth = simulate(tmp_path / "fish.mp4", animals, floor, 300, seed=1)
    tracks = trackline.track(tmp_path / "fish.mp4", count=len(animals) if counted else None)
    assert agreement(truth, tracks) > 97


def crossing_pair(apart):
    """Rows of two objects that meet head on in frame 41. The blob tracker has them turn back, where they pass."""
    rows, frame = np.zeros((120, 2), ROW), np.arange(1, 121)[:, None]
    x = 200 + np.abs(frame - 41.0) * (-2, 2)
    rows["frame"], rows["id"], rows["serial"], rows["area"] = frame, (1, 2), (1, 2), 100
    rows["box"], rows["shared"] = np.dstack([x - 10, 0 * x + 40, x + 10, 0 * x + 50]), np.abs(frame - 41) < 5
    shade = np.where(frame < 41, (0, apart), (apart, 0))[..., None, None]
    rows["crop"] = shade + np.random.default_rng(0).normal(0, 4, rows["crop"].shape)
    return rows


@pytest.mark.parametrize(("apart", "ids"), [(30, [2, 1]), (0, [1, 2])])
def test_a_stream_undoes_a_swap_that_appearance_reveals(apart, ids):
    identities = LiveIdentities()
    reported = [identities.update(rows, (400, 100), 60.0 * rows["frame"][0]).tolist() for rows in crossing_pair(apart)]
    assert reported[:36] == [[1, 2]] * 36
    assert reported[70:] == [ids] * 50


def test_a_streams_ids_do_not_depend_on_the_processors_speed(monkeypatch):
    def ids():
        identities = LiveIdentities()
        return [identities.update(rows, (400, 100), rows["frame"][0] / 30).tolist() for rows in crossing_pair(30)]

    quick, seconds = ids(), iter(range(10**6))
    for clock in ("thread_time", "process_time", "perf_counter"):
        monkeypatch.setattr(f"time.{clock}", lambda: next(seconds))
    assert ids() == quick and quick[-1] == [2, 1]


@pytest.mark.parametrize(("confidence", "warned"), [([1.0, 0.9, np.nan], False), ([1.0, 0.5, np.nan], True)])
def test_ids_that_often_change_hands_are_reported(caplog, confidence, warned):
    warn_of_doubtful_ids(np.array(confidence))
    assert ("probability of only 75%" in caplog.text) == bool(caplog.text) == warned


def test_a_mouse_that_churns_up_its_bedding_is_one_mouse(tmp_path):
    path, floor, mouse = loop((96, 64), 32, 90, 2), ground(SIZE, 170, 40.0, 0.7), Species(44, 24, 20)

    def frames():
        for frame, (x, y) in enumerate(path.astype(int)):
            trodden = np.s_[max(y - 24, 0) : y + 24, x - 24 : x + 24]
            floor[trodden] = ground(SIZE, 170, 40.0, 0.7, seed=frame + 1)[trodden]
            picture = floor.copy()
            paint(picture, mouse, *path[frame])
            yield picture

    assert_one_id_each(trackline.track(clip(tmp_path, frames())), [path])
