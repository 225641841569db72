import struct
import threading
import zlib
from fractions import Fraction

import numpy as np
import pytest

av, cv2 = pytest.importorskip("av"), pytest.importorskip("cv2")

from tests.io.clips import difference, make_clip, make_photo, number_of, picture  # noqa: E402
from trackline import InputError  # noqa: E402
from trackline.io.video import Video  # noqa: E402

KINDS = {
    "a.mp4": {"options": {"crf": "10", "g": "8", "bf": "3"}, "muxing": {"movflags": "+faststart"}},
    "open.mp4": {"options": {"crf": "10", "x264-params": "keyint=8:open-gop=1:b-adapt=0"}},
    "pieces.mp4": {"options": {"crf": "10", "g": "8"}, "muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {"options": {"crf": "10", "g": "8"}},
    "a.avi": {"codec": "mpeg4"},
    "h264.avi": {},
    "a.ts": {},
    "keys.m2ts": {"options": {"crf": "10", "g": "8", "bf": "2"}},
    "a.mpg": {"codec": "mpeg1video"},
    "a.h264": {},
}


@pytest.mark.parametrize("name", KINDS)
def test_every_way_of_reading_gives_the_same_numbered_frames(tmp_path, name):
    video = Video(make_clip(tmp_path / name, count=29, **KINDS[name]))
    assert (video.size, video.footage.fps) == ((96, 64), 30)
    ways = {
        range(1, 30): video.frames(),
        range(7, 21): video.frames(7, 20),
        range(16, 30): video.frames(16, 99),
        (1, 2, 8, 9, 15, 29): video.pick([29, 2, 1, 9, 8, 15, 400]),
    }
    for numbers, frames in ways.items():
        frames = list(frames)
        assert [frame.number for frame in frames] == [number_of(frame) for frame in frames] == list(numbers)
        assert [frame.time for frame in frames] == pytest.approx((np.array(numbers) - 1) / 30, abs=1e-3)
    sample = list(Video(video.path).sample(4))
    assert [frame.number for frame in sample] == [number_of(frame) for frame in sample]
    assert [frame.number for frame in sample] == pytest.approx([4, 11, 19, 26], abs=3)
    assert Video(video.path).scan().times == pytest.approx(np.arange(29) / 30, abs=1e-3)
    with pytest.raises(InputError, match="has only 29 frames"):
        list(video.frames(30))


def test_a_transport_stream_is_sought_by_its_key_frames(tmp_path, monkeypatch):
    video = Video(make_clip(tmp_path / "a.ts", count=119, options={"crf": "10", "x264-params": "keyint=20:scenecut=0"}))
    assert video.key_frames() == list(range(1, 119, 20))
    assert [number_of(frame) for frame in video.frames(85, 87)] == [25, 26, 27]
    monkeypatch.setattr(video, "_decode", None)
    assert [number_of(frame) for frame in video.pick([3, 47, 101, 119])] == [3, 17, 11, 29]


def test_uneven_times_are_read_as_they_are(tmp_path):
    video = Video(make_clip(tmp_path / "a.mp4", pts=[0, 33, 100, 117], tick=Fraction(1, 1000)))
    assert [frame.time for frame in video.frames()] == [0, 0.033, 0.1, 0.117]
    assert video.footage.length == 4
    assert video.footage.times.tolist() == [0, 0.033, 0.1, 0.117]


def test_time_keeps_rising_across_joined_recordings(tmp_path):
    part = make_clip(tmp_path / "a.ts", count=48, options={"bf": "0"}).read_bytes()
    (tmp_path / "b.ts").write_bytes(part + part)
    assert [frame.time for frame in Video(tmp_path / "b.ts").frames()] == pytest.approx(np.arange(96) / 30)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_come_upright_and_boxes_map_back(tmp_path, degrees, mirrored):
    [frame] = Video(make_clip(tmp_path / "a.mp4", count=1, turn=(degrees, mirrored))).frames()
    expected = np.rot90(picture(), degrees // 90)[:, :: -1 if mirrored else 1]
    assert difference(frame.bgr(), expected) < 3
    assert frame.grey().shape == expected.shape[:2] == frame.size[::-1]
    half = (frame.size[0] // 2, frame.size[1] // 2)
    assert frame.bgr(half).shape[:2] == frame.grey(half).shape == half[::-1]
    rows, columns = np.nonzero(expected[..., 2] == 220)
    corner = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert frame.stored_boxes(np.array([corner])).tolist() == [[0, 0, 24, 16]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_opencv_turns_it(tmp_path, orientation):
    path = make_photo(tmp_path / "a.jpg", picture(), orientation)
    video = Video(path)
    [frame] = video.frames()
    assert video.is_still
    assert difference(frame.bgr(), cv2.imread(str(path))) < 2


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [("ffv1", "gray"), ("ffv1", "gray16le"), ("ffv1", "yuv420p10le"), ("ffv1", "bgr0"), ("mjpeg", "yuvj422p")]
    + [("rawvideo", "yuyv422"), ("rawvideo", "bgr24"), ("rawvideo", "nv12")],
)
def test_grey_is_the_brightness_in_any_pixel_format(tmp_path, codec, pix_fmt):
    [frame] = Video(make_clip(tmp_path / "a.avi", count=1, codec=codec, pix_fmt=pix_fmt)).frames()
    expected = cv2.cvtColor(picture(), cv2.COLOR_BGR2GRAY)
    assert difference(frame.grey(), expected) < 7
    assert difference(cv2.cvtColor(frame.bgr(), cv2.COLOR_BGR2GRAY), expected) < 2


def test_grey_copies_nothing_and_bgr_is_the_callers_own(tmp_path):
    [frame] = Video(make_clip(tmp_path / "a.mp4", count=1)).frames()
    assert np.shares_memory(frame.grey(), frame.grey())
    assert not np.shares_memory(frame.bgr(), frame.bgr())


def test_painting_on_one_frame_never_reaches_the_next(tmp_path):
    for frame in Video(make_clip(tmp_path / "a.mp4", count=60)).frames():
        assert frame.grey()[55:].min() > 50
        frame.planes()[0][:] = 0


def test_a_folder_is_read_in_natural_order_at_its_own_rate(tmp_path):
    (tmp_path / "img1").mkdir()
    for number in (10, 2, 1):
        cv2.imwrite(str(tmp_path / "img1" / f"shot {number}.PNG"), picture(number))
    (tmp_path / "img1" / "._shot 1.PNG").write_bytes(b"junk")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=5\n")
    for folder in (tmp_path, tmp_path / "img1"):
        assert [(number_of(frame), frame.time) for frame in Video(folder).frames()] == [(1, 0), (2, 0.2), (10, 0.4)]
    assert [frame.time for frame in Video(tmp_path, fps=1 / 3600).frames(2)] == [3600, 7200]
    assert Video(make_clip(tmp_path / "a.mp4")).footage.fps == 30
    cv2.imwrite(str(tmp_path / "img1" / "shot 11.png"), picture(size=(80, 64)))
    with pytest.raises(InputError, match=r"shot 11\.png is 80 x 64"):
        list(Video(tmp_path).frames())


@pytest.mark.parametrize("name", ["take:1.jpg", "100%d.jpg", "-é ü.jpg", "png inside.jpg"])
def test_a_file_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(cv2.imencode(".png" if "png" in name else ".jpg", picture(3))[1].tobytes())
    assert [number_of(frame) for frame in Video(name).frames()] == [3]


@pytest.mark.parametrize("name", ["a.mp4", "open.mp4", "pieces.mp4", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize("share", [0.55, 0.7, 0.8])
def test_a_cut_file_is_an_error_that_counts_the_frames(tmp_path, name, share):
    path = make_clip(tmp_path / name, count=90, **KINDS[name])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | 1])
    with pytest.raises(InputError, match=r"cut short.*\d+ frames were read"):
        list(Video(path).frames())


def test_a_cut_exactly_between_frames_is_noticed_and_the_rest_is_usable(tmp_path):
    path = make_clip(tmp_path / "a.mp4", count=20, options={"bf": "0"}, muxing={"movflags": "+faststart"})
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux()][12]
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match="12 frames were read"):
        list(Video(path).frames())
    assert len(list(Video(path).frames(end=12))) == Video(path).scan(12).length == 12


@pytest.mark.parametrize("spoilt", [slice(0, None), slice(12, None)])
def test_damage_in_the_middle_is_an_error(tmp_path, spoilt):
    path = make_clip(tmp_path / "a.mp4", count=20, size=(640, 480), options={"g": "10", "bf": "0"})
    with av.open(str(path)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][10]
    content = bytearray(path.read_bytes())
    np.frombuffer(content, np.uint8)[start : start + size][spoilt] = 0
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged.*: \d+ frames were read"):
        list(Video(path).frames())


@pytest.mark.parametrize("claimed", [3, 500])
def test_a_wrong_header_count_changes_nothing(tmp_path, claimed):
    path = make_clip(tmp_path / "a.avi", count=20, codec="mpeg4")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, claimed)
    struct.pack_into("<I", content, content.index(b"strh") + 40, claimed)
    path.write_bytes(content)
    video = Video(path)
    assert (video.expected_length, len(list(video.frames())), video.footage.length) == (claimed, 20, 20)


def test_a_tag_that_is_not_utf8_is_no_damage(tmp_path):
    make_clip(tmp_path / "clip.mp4")
    whole = (tmp_path / "clip.mp4").read_bytes()
    assert b"VideoHandler" in whole
    (tmp_path / "clip.mp4").write_bytes(whole.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(list(Video(tmp_path / "clip.mp4").frames())) == 12


def test_a_trailer_after_a_whole_file_is_no_damage(tmp_path):
    path = make_clip(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes() + b"a phone's own trailer")
    assert len(list(Video(path).frames())) == 12


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
def test_a_cut_picture_is_an_error(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)
    content = cv2.imencode(suffix, noise)[1].tobytes()
    (tmp_path / f"a{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="0 frames were read"):
        Video(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("name", ["empty.mp4", "text.mp4", "text.txt", "text.jpg", "absent.mp4", "."])
def test_what_is_no_video_is_refused_by_name(tmp_path, name):
    if name[0] in "et":
        (tmp_path / name).write_text("1,2,3,4,5,6\n" * 900 * name.startswith("text"))
    with pytest.raises(InputError, match=tmp_path.name):
        Video(tmp_path / name)


def test_a_picture_over_the_limit_is_refused_before_it_is_decoded(tmp_path):
    content = bytearray(cv2.imencode(".png", picture())[1].tobytes())
    struct.pack_into(">II", content, 16, 15_000, 15_000)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="134 million pixels"):
        Video(tmp_path / "a.png")


def test_spoilt_exif_does_not_spoil_a_photo(tmp_path):
    path = make_photo(tmp_path / "a.jpg", picture(3), 1)
    path.write_bytes(path.read_bytes().replace(b"MM\0*\0\0\0\x08\0\x02", b"MM\0*\0\0\0\x08\x7f\x02"))
    assert [number_of(frame) for frame in Video(path).frames()] == [3]


def test_many_pictures_in_one_file_are_never_taken_for_one(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(b"".join(cv2.imencode(".jpg", picture(n))[1].tobytes() for n in (1, 2, 3)))
    assert [number_of(frame) for frame in Video(tmp_path / "a.mjpeg").frames()] == [1, 2, 3]


def test_leaving_early_stops_the_decoding_thread(tmp_path):
    before, frames = threading.active_count(), Video(make_clip(tmp_path / "a.mp4", count=90)).frames()
    next(frames)
    frames.close()
    assert threading.active_count() <= before


def test_real_files_have_their_true_length_and_rate(shared):
    assert Video(shared / "data/video/david/video.mpg").scan().length == 761  # its header implies 760
    assert Video(shared / "data/video/pets09/video.avi").scan().fps == 10  # the seqinfo.ini beside it says 7


HOLED = {
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "4"}},
    "mjpeg.mov": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "muxing": {"movflags": "+faststart"}},
    "a.flv": {"codec": "flv", "options": {"g": "1"}},
    "a.ts": {"options": {"g": "1"}},
    "a.h264": {"options": {"g": "1", "qp": "0"}},
    "a.mpg": {"codec": "mpeg2video", "options": {"g": "1", "qmax": "2"}},
    "a.wmv": {"codec": "wmv2", "options": {"g": "1", "qmax": "2"}},
}


@pytest.mark.parametrize("name", HOLED)
@pytest.mark.parametrize("end", [0.8, 1])
def test_a_zeroed_middle_or_tail_is_an_error_and_what_came_before_is_usable(tmp_path, name, end):
    path = make_clip(tmp_path / name, count=60, **HOLED[name])
    assert len(list(Video(path).frames())) == 60
    content = np.fromfile(path, np.uint8)
    content[len(content) // 2 : int(end * len(content))] = 0
    content.tofile(path)
    for read in (lambda video: list(video.frames()), Video.scan):
        if read is Video.scan and name.endswith("mov"):  # its index is whole, so the times are right
            continue
        with pytest.raises(InputError, match=r"damaged.*: \d+ frames were read") as error:
            read(Video(path))
    count = int(str(error.value).split(" frames were")[0].split()[-1])
    assert 15 < count < 45 and len(list(Video(path).frames(end=count))) == count
