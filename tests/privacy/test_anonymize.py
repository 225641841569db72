"""Each case is checked on the decoded output."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from tests.privacy.scenes import B, boxes_alone, hidden, is_painted, moved, played, save, scene, texture
from trackline import LiveMasker, anonymize
from trackline.privacy.mask_file import read_masks
from trackline.privacy.paint import paint
from trackline.privacy.review import write_review


@pytest.fixture
def clips(shared, monkeypatch):
    monkeypatch.setenv("TRACKLINE_MODELS", str(shared / "models"))
    return shared / "data/clips"


@pytest.fixture
def video(tmp_path):
    return save(tmp_path / "in.mp4", [scene((B, 1))] * 20)


@pytest.fixture
def masks(tmp_path):
    path = tmp_path / "masks.csv"
    path.write_text("frame,id,x,y,w,h,source\n1,1,100,100,40,80,detected\n")
    return path


def timing(path, kind="video"):
    with av.open(str(path)) as file:
        return sorted(float(p.pts * p.time_base) for p in file.demux(**{kind: 0}) if p.size)


def test_david_has_no_leak_and_every_rectangle_is_painted(clips, cli, tmp_path):
    from benchmarks.privacy import score_masks

    david = clips.parent / "video/david"
    planned = cli("masks", david / "video.mpg", "-o", tmp_path / "m.csv", "--review", tmp_path / "r.html")
    assert "Looked for: faces. Not looked for: plates" in planned.err
    score = score_masks(david, masks := read_masks(tmp_path / "m.csv"))
    assert score["leaks"] == 0 and score["area"] <= 0.15
    assert cli("anonymize", david / "video.mpg", "-o", tmp_path / "o.mp4", "--masks", tmp_path / "m.csv").status == 0
    frames = played(tmp_path / "o.mp4")
    assert len(frames) == 761
    assert all(is_painted(frames[frame - 1], box) for frame, box in zip(masks.frame, masks.box))
    assert "Share of the picture masked" in (tmp_path / "r.html").read_text()
    write_review(masks.take(masks.frame < 400), david / "video.mpg", tmp_path / "cut.html")  # a track that ends early
    assert "data:image/jpeg" in (tmp_path / "cut.html").read_text()


@pytest.mark.parametrize("change", ["darkened", "blurred", "shaken"])
def test_the_darkest_part_of_david_has_no_leak_when_made_worse(clips, tmp_path, change):
    from benchmarks.privacy import degraded, score_masks
    from trackline import plan_masks

    folder = degraded(clips.parent / "video/david", tmp_path, change, frames=260)
    assert score_masks(folder, plan_masks(folder / "video.mp4"))["leaks"] == 0


def test_a_face_in_the_corner_is_covered_to_the_edge(tmp_path):
    source = save(tmp_path / "in.mp4", [scene(((0, 0, 40, 50), 1))] * 3)
    anonymize(source, tmp_path / "o.mp4", detections=boxes_alone([(2, (-15, -10, 40, 50))]))
    assert all(is_painted(image, (0, 0, 40, 50)) for image in played(tmp_path / "o.mp4"))


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_tagged_clip_is_searched_upright_and_turned_once(tmp_path, rotation):
    upright, looked = scene((B, 1)), []
    source = save(tmp_path / "in.mp4", [np.rot90(upright, -rotation // 90)] * 3, rotation=rotation)
    anonymize(source, tmp_path / "o.mp4", detector=lambda image: looked.append(image) or [[*B, 0.9]])
    image = played(tmp_path / "o.mp4")[1]
    assert np.abs(looked[0].astype(int) - upright).mean() < 6
    assert image.shape == upright.shape and is_painted(image, B) and not is_painted(image, moved(B, 100))


def test_a_real_phone_clip_keeps_its_turn_and_sound(clips, tmp_path):
    source, out = clips / "face_rot90.mov", tmp_path / "o.mov"
    anonymize(source, out)
    frames = played(out)
    assert frames[0].shape == (640, 480, 3)
    assert all(is_painted(image, (100, 220, 370, 520)) for image in frames)
    assert timing(out, "audio") == pytest.approx(timing(source, "audio"), abs=1e-3)
    assert timing(out) == pytest.approx(timing(source), abs=1e-3)


def test_uneven_times_and_exact_rates_are_kept(tmp_path, masks):
    anonymize(save(tmp_path / "a.mp4", [scene()] * 4, times=[0, 33, 100, 117]), tmp_path / "ao.mp4", masks=masks)
    assert timing(tmp_path / "ao.mp4") == pytest.approx([0, 0.033, 0.1, 0.117], abs=1e-6)
    anonymize(save(tmp_path / "b.mp4", [scene()] * 9, rate=Fraction(30000, 1001)), tmp_path / "bo.mp4", masks=masks)
    with av.open(str(tmp_path / "b.mp4")) as before, av.open(str(tmp_path / "bo.mp4")) as after:
        assert after.streams.video[0].average_rate == Fraction(30000, 1001) and after.duration == before.duration


def test_sound_can_be_left_out(clips, cli, tmp_path, masks):
    assert (
        cli("anonymize", clips / "face_rot90.mov", "-o", tmp_path / "o.mp4", "--masks", masks, "--no-sound").status == 0
    )
    with av.open(str(tmp_path / "o.mp4")) as file:
        assert [stream.type for stream in file.streams] == ["video"]


@pytest.mark.parametrize("name", ["ios9_rot90.mov", "android_vfr_dog.mp4"])
def test_phone_clips_keep_their_times_and_lose_their_place(clips, tmp_path, masks, name):
    with av.open(str(clips / name)) as file:
        place = next(value for key, value in file.metadata.items() if "location" in key)
    anonymize(clips / name, out := tmp_path / "o.mp4", masks=masks)
    with av.open(str(out)) as file:
        assert [stream.type for stream in file.streams] == ["video", "audio"]
    assert place.encode()[:7] not in out.read_bytes()
    assert timing(out) == pytest.approx(timing(clips / name), abs=1e-4)


def test_a_second_picture_does_not_survive(tmp_path, masks):
    with av.open(str(tmp_path / "in.mkv"), "w") as file:
        streams = [file.add_stream(codec, 30, width=320, height=240) for codec in ("libx264", "mpeg4")]
        file.add_attachment("cover.jpg", "image/jpeg", cv2.imencode(".jpg", scene((B, 1)))[1].tobytes())
        for stream in streams:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(scene((B, 1)), format="bgr24")) + stream.encode())
    anonymize(tmp_path / "in.mkv", tmp_path / "o.mkv", masks=masks)
    with av.open(str(tmp_path / "o.mkv")) as file:
        assert len(file.streams) == 1
    assert is_painted(played(tmp_path / "o.mkv")[0], B)


@pytest.mark.parametrize("style", ["solid", "blur"])
def test_hdr_keeps_its_depth_and_tags(tmp_path, masks, style):
    tags = {"color_primaries": 9, "color_trc": 18, "colorspace": 9, "color_range": 1}
    source = save(tmp_path / "in.mp4", [scene((B, 1))] * 2, pix_fmt="yuv420p10le", **tags)
    anonymize(source, tmp_path / "o.mp4", masks=masks, style=style)
    with av.open(str(source)) as old, av.open(str(tmp_path / "o.mp4")) as new:
        before, after = next(old.decode(video=0)), next(new.decode(video=0))
    assert after.format.name == "yuv420p10le" and {name: getattr(after, name) for name in tags} == tags
    was, now = (np.frombuffer(f.planes[0], np.uint16).reshape(240, -1)[:, :320].astype(int) for f in (before, after))
    assert np.abs(now - was)[:, 180:].max() <= 4
    assert np.abs(np.diff(now[100:180, 100:140])).mean() < np.abs(np.diff(was[100:180, 100:140])).mean() / 4


@pytest.mark.parametrize(("size", "written"), [((1920, 1080), (1920, 1080)), ((853, 481), (854, 482))])
def test_nothing_is_stretched_and_padding_is_reported(tmp_path, cli, size, written):
    corner = (size[0] - 41, size[1] - 41, *size)
    source = save(tmp_path / "in.mkv", [scene((corner, 1), size=size)], codec="ffv1", pix_fmt="yuv444p")
    (tmp_path / "m.csv").write_text(f"frame,x,y,w,h\n1,{corner[0]},{corner[1]},41,41\n")
    result = cli("anonymize", source, "-o", tmp_path / "o.mp4", "--masks", tmp_path / "m.csv")
    image = played(tmp_path / "o.mp4")[0]
    assert image.shape[1::-1] == written and ("padded" in result.err) == (size != written)
    assert is_painted(image, (*corner[:2], *written))


def test_the_default_leaves_nothing_of_the_face(tmp_path):
    face = (50, 50, 650, 650)
    for seed in (1, 2):
        cv2.imwrite(str(tmp_path / f"{seed}.png"), scene((face, seed), size=(700, 700)))
        anonymize(tmp_path / f"{seed}.png", tmp_path / f"o{seed}.png", masks=boxes_alone([(1, face)]))
    assert (tmp_path / "o1.png").read_bytes() == (tmp_path / "o2.png").read_bytes()


@pytest.mark.parametrize("style", ["blur", "mosaic"])
@pytest.mark.parametrize("side", [60, 600])
def test_blur_and_mosaic_scale_with_the_face_up_to_its_rim(style, side):
    checks = (np.indices((3 * side, 3 * side)) // (side // 30)).sum(axis=0) % 2 * 200
    image = checks.astype(np.uint8)
    paint(image, np.array([[side, side, 2 * side, 2 * side]], float), style)
    assert np.abs(image[side : 2 * side, side : 2 * side].astype(int) - 100).max() < 12
    assert np.array_equal(image[: side // 2], checks[: side // 2])


def test_the_original_is_never_replaced(cli, tmp_path, video, masks):
    original = video.read_bytes()
    (tmp_path / "soft.mp4").symlink_to(video)
    (tmp_path / "hard.mp4").hardlink_to(video)
    for name in ("in.mp4", "soft.mp4", "hard.mp4"):
        assert cli("anonymize", video, "-o", tmp_path / name, "--masks", masks, "--overwrite").status == 2
    assert video.read_bytes() == original
    again = ("anonymize", video, "-o", tmp_path / "o.mp4", "--masks", masks)
    assert [cli(*again).status, cli(*again).status, cli(*again, "--overwrite").status] == [0, 2, 0]


def test_a_cut_file_fails_and_leaves_nothing(cli, tmp_path, masks):
    whole = save(tmp_path / "in.mkv", [texture(320, 240, seed) for seed in range(30)]).read_bytes()
    (tmp_path / "in.mkv").write_bytes(whole[: len(whole) // 2])
    result = cli("anonymize", tmp_path / "in.mkv", "-o", tmp_path / "out" / "o.mp4", "--masks", masks)
    assert result.status == 2 and "frames were read" in result.err
    assert not list(tmp_path.glob("out/*"))


def test_a_failed_write_leaves_nothing(cli, tmp_path, masks):
    resource = pytest.importorskip("resource")
    source = save(tmp_path / "in.mp4", [texture(320, 240, seed) for seed in range(30)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        result = cli("anonymize", source, "-o", tmp_path / "out" / "o.mp4", "--masks", masks)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1 and "frames" in result.err
    assert not list(tmp_path.glob("out/*"))


def test_a_wrong_header_count_shortens_nothing(tmp_path, masks):
    data = bytearray(save(tmp_path / "in.avi", [scene()] * 20, codec="mpeg4").read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        data[data.index(tag) + offset] = 5
    (tmp_path / "in.avi").write_bytes(data)
    anonymize(tmp_path / "in.avi", tmp_path / "o.mp4", masks=masks)
    assert len(played(tmp_path / "o.mp4")) == 20


def test_tiny_and_huge_faces_in_4k(clips, tmp_path):
    portrait, face = played(clips / "face_rot90.mov")[0], np.array([70, 160, 400, 600])
    image, places = np.full((2160, 3840, 3), 60, np.uint8), []
    for height, x, y in ((1500, 100, 0), (16, 1990, 1050), (16, 3500, 300)):
        scale = height / 440
        small = cv2.resize(portrait, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)[: 2160 - y]
        image[y : y + len(small), x : x + small.shape[1]] = small
        places.append(moved(face * scale, x, y))
    cv2.imwrite(str(tmp_path / "in.bmp"), image)
    anonymize(tmp_path / "in.bmp", tmp_path / "o.bmp")
    out = cv2.imread(str(tmp_path / "o.bmp"))
    assert [is_painted(out, place) for place in places] == [True] * 3
    assert (out[:, 2200:3400] == 60).all()


def test_the_kept_track_is_visible_in_the_output(cli, tmp_path):
    other = moved(B, 120)
    source = save(tmp_path / "in.mp4", [scene((B, 1), (other, 2))] * 10)
    (tmp_path / "d.txt").write_text("".join(f"{f},-1,{x},100,40,80,0.9\n" for f in range(1, 11) for x in (220, 100)))
    assert (
        cli("anonymize", source, "-o", tmp_path / "o.mp4", "--detections", tmp_path / "d.txt", "--keep", 1).status == 0
    )
    assert all(is_painted(image, other) and not is_painted(image, B) for image in played(tmp_path / "o.mp4"))


def test_plates_in_stills_are_covered(clips, tmp_path):
    from benchmarks.privacy import covered_plates

    assert covered_plates(tmp_path, every=18) == (6, 6)


def test_a_live_masker_paints_a_copy_and_outlasts_a_miss(clips):
    image, face = played(clips / "face_rot90.mov")[0].copy(), (100, 220, 370, 520)
    masker, before = LiveMasker(), image.copy()
    assert all(is_painted(masker(image), face) for _ in range(3))
    assert is_painted(masker(image, []), face)
    assert np.array_equal(image, before)


def test_a_folder_is_painted_with_each_video_s_own_masks(cli, tmp_path):
    for folder in ("in", "masks"):
        (tmp_path / folder).mkdir()
    for name in "abc":
        save(tmp_path / f"in/{name}.mp4", [scene()])
    for name, x in (("a", 100), ("b", 200)):
        (tmp_path / f"masks/{name}.csv").write_text(f"frame,x,y,w,h\n1,{x},100,40,80\n")
    command = ("anonymize", tmp_path / "in", "-o", tmp_path / "out", "--masks", tmp_path / "masks", "--jobs", 1)
    result = cli(*command)
    assert result.status == 2 and "c.csv does not exist" in result.err
    assert sorted(path.name for path in tmp_path.glob("out/*.mp4")) == ["a.mp4", "b.mp4"]
    assert [is_painted(played(tmp_path / f"out/{name}.mp4")[0], B) for name in "ab"] == [True, False]
    assert "2 already finished" in cli(*command).err


def test_a_tiny_face_that_only_the_enlarged_views_find_is_covered_in_every_frame(clips, tmp_path):
    small = cv2.resize(played(clips / "face_rot90.mov")[0], (18, 24), interpolation=cv2.INTER_AREA)
    images = [scene(ground=(130, 130, 130)) for _ in range(40)]
    for step, image in enumerate(images):
        image[100:124, 50 + step : 68 + step] = small
    masks = anonymize(save(tmp_path / "in.mp4", images), tmp_path / "o.mp4")
    assert all(hidden(masks, step + 1, (53 + step, 106, 65 + step, 122)) for step in range(40))
