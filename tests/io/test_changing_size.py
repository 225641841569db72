"""Recordings whose pictures change size or shape part way."""

from fractions import Fraction

import numpy as np
import pytest

av, cv2 = pytest.importorskip("av"), pytest.importorskip("cv2")

import trackline  # noqa: E402
from tests.detect.test_scan import red_corner  # noqa: E402
from tests.io.clips import difference, make_clip, picture  # noqa: E402
from trackline.detect.scan import scan  # noqa: E402
from trackline.io.video import Frame, Orientation, Video  # noqa: E402
from trackline.io.video_writer import write_video  # noqa: E402


def joined(folder, *parts, suffix=".ts"):
    """Transport streams one after the other, as ``cat`` joins them; or those packets in another container."""
    options = {"crf": "10", "g": "5", "bf": "0"}
    clips = [make_clip(folder / "part.ts", options=options, **part).read_bytes() for part in parts]
    (folder / "a.ts").write_bytes(b"".join(clips))
    if suffix != ".ts":
        with av.open(folder / "a.ts") as source, av.open(folder / f"a{suffix}", "w") as copy:
            stream = copy.add_stream_from_template(source.streams.video[0])
            for number, packet in enumerate(packet for packet in source.demux() if packet.size):
                packet.stream, packet.pts, packet.dts = stream, 3000 * number, 3000 * number
                copy.mux(packet)
    return folder / f"a{suffix}"


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv"])
def test_each_frame_is_detected_in_its_own_shape_and_none_is_shrunk(tmp_path, suffix):
    video = Video(joined(tmp_path, {"size": (64, 128), "count": 20}, {"size": (256, 128), "count": 20}, suffix=suffix))
    shapes = []
    found = scan(video, lambda image: shapes.append(image.shape[:2]) or red_corner(image))
    assert video.size == (256, 128)
    assert shapes == [(128, 64)] * 20 + [(128, 256)] * 20
    np.testing.assert_allclose(found.box, [[96, 0, 120, 16]] * 20 + [[0, 0, 24, 16]] * 20, atol=1)
    with write_video(tmp_path / "out.mp4", video) as writer:
        for frame in video.frames():
            writer.write(frame)
    first, *_, last = (frame.bgr() for frame in Video(tmp_path / "out.mp4").frames())
    assert difference(first[:, 96:160], picture(1, (64, 128))) < 4 and first[:, :90].max() < 8
    assert difference(last, picture(20, (256, 128))) < 4


def test_wide_pixels_and_square_ones_share_a_canvas(tmp_path):
    wide = {"size": (64, 64), "count": 20, "sample_aspect_ratio": Fraction(2)}
    video = Video(joined(tmp_path, wide, {"size": (256, 128), "count": 20}))
    assert (video.size, video.pixel_aspect) == ((256, 128), 1)
    np.testing.assert_allclose(scan(video, red_corner).box[[0, -1]], [[0, 0, 96, 32], [0, 0, 24, 16]], atol=4)


def test_a_larger_part_too_short_to_be_found_in_advance_is_reported(tmp_path, caplog):
    video = Video(joined(tmp_path, {"count": 2}, {"size": (384, 128), "count": 1}, {"count": 300}, suffix=".mp4"))
    shapes = []
    scan(video, lambda image: shapes.append(image.shape[:2]) or [], end=4)
    assert shapes == [(64, 96), (64, 96), (128, 384), (64, 96)]
    assert "changes to 384 x 128 at frame 3" in caplog.text


@pytest.mark.parametrize("turn", [Orientation(), Orientation(True, True, False), Orientation(False, True, True)])
def test_points_of_the_shown_picture_map_onto_the_canvas(turn):
    frame = Frame(1, 0, av.VideoFrame.from_ndarray(picture(), "bgr24"), turn).on_canvas((300, 100), 1)
    scale, shift = frame.shown_to_frame()
    expected = np.reshape(red_corner(frame.shown())[0][:4], (2, 2)) * scale + shift
    np.testing.assert_allclose(red_corner(frame.bgr())[0][:4], expected.ravel(), atol=2)


def test_faces_stay_hidden_when_a_video_turns_from_portrait_to_landscape(shared, tmp_path, monkeypatch):
    from trackline.detect.choose import load_detector

    monkeypatch.setenv("TRACKLINE_MODELS", str(shared / "models"))
    face = next(Video(shared / "data/video/david/video.mpg").pick([420])).bgr()
    with (tmp_path / "a.ts").open("wb") as file:
        for image in (np.zeros((480, 120, 3), np.uint8), cv2.copyMakeBorder(face, 0, 0, 80, 80, cv2.BORDER_CONSTANT)):
            with av.open(file, "w", "mpegts") as container:
                stream = container.add_stream("libx264", 10, {"g": "2"}, width=image.shape[1], height=len(image))
                for _ in range(6):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
                container.mux(stream.encode(None))
    trackline.anonymize(tmp_path / "a.ts", tmp_path / "b.mp4")
    faces = load_detector("faces", min_score=0.7)
    before, after = (scan(Video(tmp_path / name), faces, start=7) for name in ("a.ts", "b.mp4"))
    assert (len(before), len(after)) == (6, 0)
    assert after.footage.size[0] == 480


def test_render_keeps_a_brief_larger_part_whole_and_draws_in_the_right_place(tmp_path):
    path = joined(tmp_path, {"count": 2}, {"size": (384, 128), "count": 1}, {"count": 300}, suffix=".mp4")
    tracks = trackline.Tracks.of([3], [[60, 26, 84, 42]], id=[1])  # frame 3 is a quarter of its size there, 16 down
    trackline.render(path, tracks, tmp_path / "out.mp4", end=4, labels=[])
    drawn, plain = next(Video(tmp_path / "out.mp4").pick([3])).bgr(), picture(1, (384, 128))
    assert drawn.shape == plain.shape and difference(drawn[:, :200], plain[:, :200]) < 4
    y, x = np.nonzero(cv2.absdiff(drawn, plain)[:, 200:].max(axis=2) > 60)
    np.testing.assert_allclose([x.min() + 200, y.min(), x.max() + 200, y.max()], [240, 40, 336, 104], atol=8)
