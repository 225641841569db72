import logging
import signal
from fractions import Fraction

import numpy as np
import pytest

av, cv2 = pytest.importorskip("av"), pytest.importorskip("cv2")

from tests.io.clips import (  # noqa: E402
    difference,
    frame_times,
    make_clip,
    make_photo,
    number_of,
    picture,
    sound_packets,
    tone_start,
)
from trackline import InputError  # noqa: E402
from trackline.io.video import Frame, Video  # noqa: E402
from trackline.io.video_writer import write_video  # noqa: E402

either_route = pytest.mark.parametrize("through_bgr", [False, True])


def copy(source, out, *, through_bgr=False, start=None, end=None, **options):
    video = Video(source)
    with write_video(out, video, **options) as writer:
        for frame in video.frames(start, end):
            writer.write(frame, frame.bgr() if through_bgr else None)
    return out


def first(path):
    return next(Video(path).pick([1]))


@either_route
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("turn", [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_playback_is_turned_exactly_once(tmp_path, turn, suffix, through_bgr):
    source = make_clip(tmp_path / "a.mov", count=2, turn=turn)
    out = copy(source, tmp_path / f"b{suffix}", through_bgr=through_bgr)
    assert difference(first(out).bgr(), first(source).bgr()) < 3


def test_uneven_times_count_and_duration_are_kept(tmp_path):
    source = make_clip(tmp_path / "a.mp4", pts=[0, 33, 100, 117], tick=Fraction(1, 1000), options={"bf": "0"})
    out = copy(source, tmp_path / "b.mp4")
    assert frame_times(out) == [Fraction(time, 1000) for time in (0, 33, 100, 117)]
    with av.open(str(source)) as before, av.open(str(out)) as after:
        assert after.duration == before.duration


def test_a_fractional_rate_stays_exact(tmp_path):
    out = copy(make_clip(tmp_path / "a.mp4", rate=Fraction(30000, 1001)), tmp_path / "b.mp4")
    assert frame_times(out) == [Fraction(1001 * n, 30000) for n in range(12)]
    assert Video(out).rate == Fraction(30000, 1001)


def test_a_late_start_against_the_sound_is_kept(tmp_path):
    source = make_clip(tmp_path / "a.mp4", pts=range(6, 12), sound="aac")
    out = copy(source, tmp_path / "b.mp4")
    assert frame_times(out) == frame_times(source)
    assert frame_times(out)[0] == Fraction(1, 5)


def test_sound_is_copied_bit_for_bit_or_removed(tmp_path):
    source = make_clip(tmp_path / "a.mp4", sound="aac")
    assert sound_packets(copy(source, tmp_path / "b.mp4")) == sound_packets(source)
    with av.open(str(copy(source, tmp_path / "c.mp4", sound=False))) as silent:
        assert not silent.streams.audio


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.avi", "mpeg4", "pcm_s16le"),
        ("a.ts", "libx264", "mp2"),
        ("a.mkv", "libx264", "aac"),
        ("a.wmv", "wmv2", "pcm_u8"),
    ],
)
def test_sound_of_any_format_stays_in_step(tmp_path, name, codec, sound):
    out = copy(make_clip(tmp_path / name, count=24, codec=codec, sound=sound), tmp_path / "b.mp4")
    assert tone_start(out) - frame_times(out)[0] == pytest.approx(0.2, abs=0.005)


def test_a_stretch_takes_its_own_sound_and_starts_at_zero(tmp_path):
    out = copy(make_clip(tmp_path / "a.mp4", count=60, sound="aac"), tmp_path / "b.mp4", start=4, end=18)
    assert frame_times(out) == [Fraction(n, 30) for n in range(15)]
    assert tone_start(out) == pytest.approx(0.1, abs=0.005)
    assert sound_packets(out)[-1][0] < 0.5


def test_cover_subtitles_and_tags_are_dropped(tmp_path):
    plain, source = make_clip(tmp_path / "plain.mp4", sound="aac"), tmp_path / "a.mkv"
    (tmp_path / "words.srt").write_text("1\n00:00:00,000 --> 00:00:00,200\nsecret words\n")
    with av.open(str(plain)) as clip, av.open(str(tmp_path / "words.srt")) as words, av.open(str(source), "w") as rich:
        rich.metadata["location"] = "secret place"
        streams = {
            stream: rich.add_stream_from_template(stream, opaque=True) for stream in (*clip.streams, *words.streams)
        }
        for stream in streams.values():
            stream.metadata["title"] = "secret name"
        rich.add_attachment("secret.jpg", "image/jpeg", cv2.imencode(".jpg", picture(size=(320, 240)))[1].tobytes())
        for packet in (*clip.demux(), *words.demux()):
            if packet.size:
                packet.stream = streams[packet.stream]
                rich.mux(packet)
    with av.open(str(source)) as rich:
        assert sorted(stream.type for stream in rich.streams) == ["audio", "subtitle", "video", "video"]
    out = copy(source, tmp_path / "b.mkv")
    with av.open(str(out)) as clean:
        assert [stream.type for stream in clean.streams] == ["video", "audio"]
    assert Video(out).size == (96, 64)
    assert b"secret" not in out.read_bytes()


@pytest.mark.parametrize("name", ["face_rot90.mov", "ios9_rot90.mov"])
def test_a_phone_clip_keeps_its_timing_and_loses_its_place(shared, tmp_path, name):
    source = shared / "data/clips" / name
    out = copy(source, tmp_path / "b.mov")
    with av.open(str(source)) as before, av.open(str(out)) as after:
        assert [stream.type for stream in after.streams] == ["video", "audio"]
        assert set(after.metadata) <= {"major_brand", "minor_version", "compatible_brands", "encoder"}
        assert after.streams.video[0].duration * after.streams.video[0].time_base == (
            before.streams.video[0].duration * before.streams.video[0].time_base
        )
    assert frame_times(out) == frame_times(source)
    assert sound_packets(out) == sound_packets(source)
    assert first(out).native.rotation == -90


@either_route
def test_depth_range_and_colour_tags_are_kept(tmp_path, caplog, through_bgr):
    tags = {"color_range": 1, "colorspace": 9, "color_primaries": 9, "color_trc": 16}
    source = make_clip(tmp_path / "a.mp4", count=2, pix_fmt="yuv420p10le", **tags)
    before, after = first(source), first(copy(source, tmp_path / "b.mp4", through_bgr=through_bgr))
    assert after.native.format.name == "yuv420p10le"
    assert {name: getattr(after.native, name) for name in tags} == tags
    assert all(difference(one, other) < 8 for one, other in zip(before.planes(), after.planes()))
    assert ("10 bits" in caplog.text) == through_bgr


def test_the_mastering_display_is_kept(tmp_path):
    hdr = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=900,300"
    options = {"preset": "ultrafast", "x265-params": f"{hdr}:log-level=none"}
    source = make_clip(tmp_path / "a.mp4", count=1, codec="libx265", options=options, pix_fmt="yuv420p10le")
    before, after = first(source).native.side_data, first(copy(source, tmp_path / "b.mp4")).native.side_data
    for name in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(after[name]) == bytes(before[name])


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_photo_keeps_its_colour_profile(tmp_path, suffix):
    image, cms = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageCms")
    profile = cms.ImageCmsProfile(cms.createProfile("sRGB")).tobytes()
    image.fromarray(picture()).save(tmp_path / "a.jpg", icc_profile=profile)
    with image.open(copy(tmp_path / "a.jpg", tmp_path / f"b{suffix}")) as out:
        assert out.info["icc_profile"] == profile


@either_route
@pytest.mark.parametrize(
    "source",
    [
        {"colorspace": 1, "color_range": 1},
        {"pix_fmt": "yuvj420p"},
        {"pix_fmt": "yuv444p"},
        {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
        {"codec": "ffv1", "pix_fmt": "gray"},
        {"codec": "ffv1", "pix_fmt": "bgr0"},
    ],
    ids=str,
)
def test_ordinary_output_is_420_h264_and_looks_unchanged(tmp_path, source, through_bgr):
    path = make_clip(tmp_path / "a.mkv", count=2, **source)
    out = copy(path, tmp_path / "b.mp4", through_bgr=through_bgr)
    with av.open(str(out)) as container:
        assert container.streams.video[0].name == "h264"
        assert container.streams.video[0].codec_context.pix_fmt in ("yuv420p", "yuvj420p")
    before, after = first(path).bgr().astype(int), first(out).bgr()
    for patch, noise in ((np.s_[2:10, 2:18], 5), (np.s_[30:42, 40:56], 2.5), (np.s_[52:, :], 2.5)):
        assert np.abs((after - before)[patch].mean(axis=(0, 1))).max() < noise


@either_route
def test_odd_sides_are_padded_not_stretched_and_reported(tmp_path, caplog, through_bgr):
    source = make_clip(tmp_path / "a.mkv", count=2, size=(853, 481), codec="ffv1")
    with caplog.at_level(logging.WARNING):
        after = first(copy(source, tmp_path / "b.mp4", through_bgr=through_bgr))
    assert after.size == (854, 482)
    assert "853 x 481 picture is padded to 854 x 482" in caplog.text
    assert difference(after.bgr()[:481, :853], first(source).bgr()) < 2


def test_wide_pixels_stay_wide(tmp_path):
    source = make_clip(tmp_path / "a.mp4", sample_aspect_ratio=Fraction(4, 3))
    assert Video(copy(source, tmp_path / "b.mp4")).pixel_aspect == Fraction(4, 3)


def test_the_source_is_never_the_output(tmp_path):
    source = make_clip(tmp_path / "a.mp4")
    (tmp_path / "link.mp4").symlink_to(source)
    for out in (source, tmp_path / "link.mp4"):
        with pytest.raises(InputError, match="also an input"):
            copy(source, out)
    with pytest.raises(InputError, match=r"end it in \.mp4"):
        copy(source, tmp_path / "b.jpg")


def test_a_cut_source_leaves_nothing_and_spares_the_old_output(tmp_path):
    source = make_clip(tmp_path / "a.mkv", count=90)
    source.write_bytes(source.read_bytes()[:-900])
    (tmp_path / "b.mp4").write_text("old")
    with pytest.raises(InputError, match="frames were read"):
        copy(source, tmp_path / "b.mp4")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mkv", "b.mp4"]
    assert (tmp_path / "b.mp4").read_text() == "old"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_full_disk_counts_the_frames_and_leaves_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    source, limits = make_clip(tmp_path / "a.mp4", count=30), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        with pytest.raises(OSError, match=r"failed after \d+ frames"):
            copy(source, tmp_path / f"b{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp", ".ppm"])
def test_a_still_comes_out_upright_with_no_metadata(tmp_path, suffix):
    source = make_photo(tmp_path / "a.jpg", picture(), 6)
    out = copy(source, tmp_path / f"b{suffix}", through_bgr=True)
    assert difference(cv2.imread(str(out), cv2.IMREAD_UNCHANGED), cv2.imread(str(source))) < 3
    assert difference(first(out).bgr(), first(source).bgr()) < 3
    assert b"Zq9" not in out.read_bytes()


def test_a_folder_becomes_a_video_at_its_rate(tmp_path):
    for number in (1, 2, 3):
        make_photo(tmp_path / f"{number}.jpg", picture(number), 1)
    out = copy(tmp_path, tmp_path / "b.mp4")
    assert [(number_of(frame), frame.time) for frame in Video(out).frames()] == [(1, 0), (2, 1 / 30), (3, 2 / 30)]


def test_frames_from_a_camera_keep_their_spacing(tmp_path):
    with write_video(tmp_path / "a.mp4", fps=10) as writer:
        for number, time in enumerate((5.0, 5.1, 5.5), 1):
            writer.write(Frame.from_bgr(picture(number), number, time))
    assert frame_times(tmp_path / "a.mp4") == [0, Fraction(1, 10), Fraction(1, 2)]


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_sound_that_an_edit_list_trimmed_off_is_not_brought_back(tmp_path, suffix):
    whole, trimmed = make_clip(tmp_path / "a.mp4", count=60, sound="aac", options={"bf": "0"}), tmp_path / "b.mp4"
    with av.open(str(whole)) as source, av.open(str(trimmed), "w") as out:  # as `ffmpeg -ss 1.5 -c copy` does
        streams = {stream: out.add_stream_from_template(stream) for stream in source.streams}
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts - round(1.5 / packet.time_base)
                packet.stream = streams[packet.stream]
                out.mux(packet)
    assert len(sound_packets(trimmed)) * 1024 / 16_000 > 1.4
    copied = copy(trimmed, tmp_path / f"c{suffix}")
    assert len(frame_times(copied)) == 15
    assert 0.5 <= len(sound_packets(copied)) * 1024 / 16_000 < 0.75  # with the packets that prime the decoder
