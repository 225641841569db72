import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import islice

import numpy as np
import pytest

import trackline
from benchmarks.loopback import Camera
from trackline import Source
from trackline.io.kinds import public_name
from trackline.io.video.stream import StreamClock
from trackline.pipeline.live import track_live


@pytest.fixture
def options(find_squares):
    return {"tracker": "bytetrack", "boxes": "detected", "detector": find_squares}


def test_an_overloaded_tracker_drops_frames_and_keeps_true_times(images, options, truth):
    with Camera(images, fps=50) as camera:
        seen = []
        for frame, tracks in islice(track_live(camera.url, **options, confirm_frames=0), 6):
            seen.append((frame, tracks, len(camera.sent)))
            time.sleep(0.25)
    assert seen[-1][0].number > 40
    assert np.median([sent - frame.number for frame, _, sent in seen]) < 25
    for frame, tracks, _ in seen:
        assert frame.time == pytest.approx((frame.number - 1) / 50)
        assert tracks.box == pytest.approx(truth((frame.number - 1) % 40 + 1), abs=1)


@pytest.mark.parametrize("jpeg", [False, True])
def test_it_reconnects_counts_the_outage_and_logs_no_password(images, options, caplog, jpeg):
    with Camera(images, fps=50, jpeg=jpeg) as camera:
        frames = track_live(camera.url.replace("//", "//me:secret@") + "?key=secret", **options)
        next(frames)
    before = len(camera.sent)
    time.sleep(0.5)
    with camera:
        frame, _ = next(pair for pair in frames if pair[0].number > before + 10)
        frames.close()
    assert frame.time == pytest.approx(camera.sent[frame.number - 1] - camera.sent[0], abs=0.4)
    assert frame.time > 0.5
    assert f"Lost http://127.0.0.1:{camera.port} " in caplog.text and "secret" not in caplog.text


def test_a_stall_and_a_restart_both_count_as_time():
    clock, first, second = StreamClock(), object(), object()
    frames = [
        (7.0, 100.0, first),
        (7.1, 100.13, first),
        (7.2, 105.2, first),
        (0.0, 108.0, second),
        (0.1, 108.1, second),
    ]
    assert [clock.read(*frame) for frame in frames] == pytest.approx([0, 0.1, 0.2, 8, 8.1], abs=0.01)


@contextmanager
def served(video, tmp_path):
    """The address of a copy of the video, on a server of the test's own."""
    import av

    with av.open(video) as source, av.open(tmp_path / "v.mkv", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v.mkv"
        server.shutdown()


def test_a_recording_at_a_url_loses_no_frame_and_matches_the_file(video, options, tmp_path):
    with served(video, tmp_path) as url:
        live = [tracks for _, tracks in track_live(url, **options, detect_every=2)]
    whole = trackline.track(video, **options, detect_every=2)
    assert live[1].source.tolist() == [Source.PREDICTED] * 2
    for name in ("frame", "id", "box", "time", "source"):
        assert np.concatenate([tracks[name] for tracks in live]) == pytest.approx(whole[name], abs=1e-6)


def test_ctrl_c_leaves_whole_lines_and_a_playable_video(images, tmp_path):
    from trackline.io.video import Video

    out = tmp_path / "live.jsonl"
    with Camera(images) as camera:
        command = [sys.executable, "-m", "trackline", "track", camera.url, "-o", out, "--render", tmp_path / "v.mp4"]
        with subprocess.Popen(command) as run:
            while run.poll() is None and not (out.exists() and out.read_text().count("\n") > 10):
                time.sleep(0.05)
            run.send_signal(signal.SIGINT)
    assert run.returncode == 0
    assert len([json.loads(line) for line in out.read_text().splitlines()]) == len(trackline.read_tracks(out)) > 10
    assert Video(tmp_path / "v.mp4").scan().length > 5


def test_a_live_record_is_not_replaced_and_a_dead_address_shows_no_password(cli, images, tmp_path):
    with Camera(images) as camera:
        url = camera.url.replace("//", "//me:secret@")
    (tmp_path / "live.jsonl").write_text("{}\n")
    attempts = {
        "exists": [url, "-o", tmp_path / "live.jsonl"],
        "cannot open": [url, "-o", tmp_path / "live.jsonl", "--overwrite"],
        "give it alone": [url, url, "-o", tmp_path / "out"],
    }
    for message, arguments in attempts.items():
        result = cli("track", *arguments)
        assert result.status == 2 and message in result.err and "secret" not in result.err
    assert (tmp_path / "live.jsonl").read_text() == "{}\n"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:pw@cam.example:554/main", "rtsp://cam.example:554"),
        ("rtsp://admin:p@w@cam.example/main", "rtsp://cam.example"),
        ("rtsp://admin:12/34@cam.example/main", "rtsp://..."),
        ("rtsp://cam.example/user=admin&password=pw", "rtsp://cam.example"),
        ("srt://[::1]:9000?passphrase=pw", "srt://[::1]:9000"),
        ("rtsp:/admin:pw@cam.example", "rtsp://cam.example"),
    ],
)
def test_only_the_host_of_an_address_is_shown(url, shown):
    assert public_name(url) == shown
