import shutil
import subprocess
import time
from fractions import Fraction
from itertools import islice
from types import SimpleNamespace

import pytest

av = pytest.importorskip("av")
pytest.importorskip("cv2")

from tests.io.clips import make_clip, number_of  # noqa: E402
from tests.io.servers import certificate, files, hls, rtsp, serving  # noqa: E402
from tests.io.test_changing_size import joined  # noqa: E402
from trackline import InputError  # noqa: E402
from trackline.io.video.stream import Stream  # noqa: E402


def read(address, count=200, seconds_each=0):
    frames = Stream(address).frames()
    found = [time.sleep(seconds_each) or frame for frame in islice(frames, count)]
    frames.close()
    return found


def test_a_reader_that_keeps_up_gets_every_frame_of_a_live_playlist_once(tmp_path):
    with serving(hls(tmp_path)) as (port, _):
        frames = read(f"http://127.0.0.1:{port}/live.m3u8", seconds_each=0.015)
    assert [frame.number for frame in frames] == list(range(1, 41))
    assert [frame.time for frame in frames] == pytest.approx([number / 25 for number in range(40)])


def test_a_slow_reader_skips_through_a_playlist(tmp_path):
    with serving(hls(tmp_path)) as (port, _):
        frames = read(f"http://127.0.0.1:{port}/live.m3u8", seconds_each=0.2)
    assert len(frames) < 20 and frames[-1].number == 40


@pytest.mark.parametrize("sized", [True, False])
def test_a_finished_transport_stream_is_read_once_without_range_requests(tmp_path, sized):
    content = make_clip(tmp_path / "a.ts", count=25, rate=2).read_bytes()
    with serving(files(lambda name: content, sized=sized)) as (port, _):
        assert [number_of(frame) for frame in read(f"http://127.0.0.1:{port}/a.ts")] == list(range(1, 26))


def test_a_stream_that_changes_shape_is_not_squeezed(tmp_path, caplog):
    content = joined(tmp_path, {"size": (64, 128)}, {"size": (128, 64)}).read_bytes()
    with serving(files(lambda name: content)) as (port, _):
        last = read(f"http://127.0.0.1:{port}/a.ts")[-1]
    assert (last.size, last.shown().shape) == ((64, 128), (64, 128, 3))
    assert "changes to 128 x 64 at frame 13" in caplog.text


def test_an_rtsp_camera_gives_its_frames_and_times(tmp_path):
    with serving(rtsp(tmp_path)) as (port, _):
        frames = read(f"rtsp://me:secret@127.0.0.1:{port}/main", 8)
    assert [number_of(frame) for frame in frames] == [frame.number for frame in frames]
    assert frames[-1].time - frames[-2].time == pytest.approx((frames[-1].number - frames[-2].number) / 50)


@pytest.mark.skipif(not shutil.which("openssl"), reason="makes the certificates")
class TestCertificates:
    @pytest.mark.parametrize("address", ["https://{}/a.ts", "https://{}/a.m3u8", "rtsps://{}/main"])
    def test_a_password_goes_only_to_a_server_that_proves_its_name(self, tmp_path, monkeypatch, address):
        content = make_clip(tmp_path / "a.ts").read_bytes()
        answer = {"ts": files(lambda name: content), "u8": hls(tmp_path), "in": rtsp(tmp_path)}[address[-2:]]
        own, stranger, misnamed = (certificate(tmp_path, *names) for names in (["a"], ["b"], ["c", "camera.test"]))
        for trusted, presented in ((own, stranger), (misnamed, misnamed)):
            monkeypatch.setenv("SSL_CERT_FILE", str(trusted[0]))
            with serving(answer, presented[1]) as (port, requests), pytest.raises(InputError) as error:
                read(address.format(f"me:secret@127.0.0.1:{port}"), 1)
            assert not requests and "SSL_CERT_FILE" in str(error.value) and "secret" not in str(error.value)
        for setting, presented in ((("SSL_CERT_FILE", own[0]), own), (("TRACKLINE_ANY_CERTIFICATE", 1), stranger)):
            monkeypatch.setenv(*map(str, setting))
            with serving(answer, presented[1]) as (port, _):
                assert len(read(address.format(f"me:secret@127.0.0.1:{port}"), 3)) == 3

    @pytest.mark.parametrize("login, name", [("me:secret@", "a.m3u8"), ("", "a.m3u8?token=1"), ("", "live")])
    def test_a_playlists_later_requests_are_checked_too(self, tmp_path, monkeypatch, login, name):
        own, stranger = certificate(tmp_path, "a"), certificate(tmp_path, "b")
        monkeypatch.setenv("SSL_CERT_FILE", str(own[0]))
        playlist = hls(tmp_path, base=lambda: f"https://{login}127.0.0.1:{other}/")

        def typed(request, send):
            playlist(request, lambda reply: send(reply.replace(b"OK", b"OK\r\nContent-Type: audio/mpegurl", 1)))

        with (
            serving(hls(tmp_path), stranger[1]) as (other, requests),
            serving(typed, own[1]) as (port, _),
            pytest.raises(InputError, match="certificate"),
        ):
            read(f"https://{login}127.0.0.1:{port}/{name}", 1)
        assert not requests

    def test_a_checked_playlist_may_redirect_set_a_cookie_and_encrypt(self, tmp_path, monkeypatch):
        own, key = certificate(tmp_path, "a"), "0f" * 16
        monkeypatch.setenv("SSL_CERT_FILE", str(own[0]))
        command = ["openssl", "aes-128-cbc", "-K", key, "-iv", "00" * 16, "-in", make_clip(tmp_path / "a.ts", count=9)]
        playlist = b'#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-KEY:METHOD=AES-128,URI="key"\n#EXTINF:1,\n0.ts\n'
        content = {"b/a.m3u8": playlist + b"#EXT-X-ENDLIST\n", "b/key": bytes.fromhex(key)}
        content["b/0.ts"] = subprocess.check_output(command)

        def answer(request, send):
            if "pass=1" in request:
                return files(content.__getitem__)(request, send)
            send(b"HTTP/1.1 302 Found\r\nLocation: /b/a.m3u8\r\nSet-Cookie: pass=1\r\nContent-Length: 0\r\n\r\n")

        with serving(answer, own[1]) as (port, _):
            frames = read(f"https://127.0.0.1:{port}/a.m3u8")
        assert [number_of(frame) for frame in frames] == list(range(1, 10))


def test_a_protocol_that_pyav_lacks_is_named(monkeypatch):
    def lacking(*_, **__):
        raise av.ProtocolNotFoundError(1, "Protocol not found")

    monkeypatch.setattr(av, "open", lacking)
    with pytest.raises(InputError, match=r"reads rtsp, .*rtp, so relay it"):
        read("srt://127.0.0.1:9000")


class Webcam:
    """Stands in for a device that answers "try again" between its frames, as AVFoundation does."""

    def __init__(self, path):
        self._file = av.open(path)
        self._packets, self.streams = self._file.demux(), self._file.streams
        self.format, self.size, self.name = SimpleNamespace(name="avfoundation"), 0, "0:none"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def demux(self, stream):
        yield from islice(self._packets, 1)
        raise av.BlockingIOError(11, "Resource temporarily unavailable")


@pytest.mark.parametrize(
    ("platform", "expected"), [("darwin", ("1:none", "avfoundation")), ("win32", ("video=rear", "dshow"))]
)
def test_a_local_camera_is_opened_once_with_its_systems_driver(tmp_path, monkeypatch, caplog, platform, expected):
    camera, opened = Webcam(make_clip(tmp_path / "a.mp4", rate=Fraction(1), options={"bf": "0"})), []
    kinds = {"front": "video", "microphone": "audio", "rear": "video"}
    devices = [av.DeviceInfo(name, "", False, [kind]) for name, kind in kinds.items()]
    monkeypatch.setattr("trackline.io.video.connect.sys", SimpleNamespace(platform=platform), raising=False)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda format: devices)
    monkeypatch.setattr(av, "open", lambda address, format, **_: opened.append((address, format)) or camera)
    assert [number_of(frame) for frame in read(1, 5)] == [1, 2, 3, 4, 5]
    assert opened == [expected] and "Lost" not in caplog.text
