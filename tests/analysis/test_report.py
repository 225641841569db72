import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

av, cv2, _ = (pytest.importorskip(name) for name in ("av", "cv2", "jinja2"))

from tests.analysis.scenes import scene, straight  # noqa: E402
from tests.io.clips import make_clip  # noqa: E402
from trackline import Tracks, report, write_tracks  # noqa: E402
from trackline.demo.insects import simulate  # noqa: E402
from trackline.regions import read_regions  # noqa: E402
from trackline.tables import Footage  # noqa: E402

HOSTILE = "<img src=x onerror=document.title=1>{{7*7}}\"'&<script>document.title=2"
CROSSING = {1: straight(range(1, 22), (18, 36), (3, 0)), 2: straight(range(1, 22), (78, 36), (-3, 0))}


def in_chromium(page, tmp_path):
    """The page's document and a screenshot, from a browser that can resolve no name."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr", "--window-size=1280,900"]
    shown = subprocess.run(
        [browser, *options, "--dump-dom", f"--screenshot={tmp_path / 'shot.png'}", page.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    assert "CONSOLE" not in shown.stderr  # where a blocked request or a malformed path would show
    return shown.stdout, cv2.imread(str(tmp_path / "shot.png"))


def pictures(html):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', html)
    return [cv2.imdecode(np.frombuffer(b64decode(text), np.uint8), cv2.IMREAD_COLOR) for text in found]


def test_a_hostile_name_stays_text_and_the_page_needs_no_network(tmp_path):
    video = make_clip(tmp_path / f"{HOSTILE}.mp4", count=21)
    report(scene(CROSSING), tmp_path / "r.html", video=video, zones=read_regions({HOSTILE: {"circle": [40, 30, 20]}}))
    html, shot = in_chromium(tmp_path / "r.html", tmp_path)
    assert unescape(re.search("<h1>([^<]*)</h1>", html)[1]) == f"{HOSTILE}.mp4"
    assert unescape(re.search("<title>([^<]*)</title>", html)[1]).startswith(HOSTILE)
    assert "<script" not in html
    assert set(re.findall(r'<[^>]* (?:src|href)="?([^:" ]*)', html)) == {"data"}
    assert (shot.astype(int)[..., 1] - shot[..., 0] > 20).mean() > 0.01  # the video's green is on the screen


def test_an_hour_of_tracks_makes_a_small_page(tmp_path):
    frames, count = 108_000, 4
    wander = np.random.default_rng(0).normal(0, 2, (frames, count, 2)).cumsum(axis=0)
    centres = np.abs(wander % 1200 - 600).reshape(-1, 2)
    rows = np.repeat(np.arange(1, frames + 1), count), np.hstack([centres - 8, centres + 8])
    tracks = Tracks.of(*rows, id=np.tile(np.arange(1, count + 1), frames), footage=Footage(fps=30))
    report(tracks, tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2_500_000
    html, _ = in_chromium(tmp_path / "r.html", tmp_path)
    assert "1:00:00" in html
    assert html.count("<") < 2000


def test_a_doubtful_moment_shows_its_own_frames_and_its_cure(cli, tmp_path):
    write_tracks(scene(CROSSING, fps=None), tmp_path / "t.txt")
    video = make_clip(tmp_path / "a.mp4", count=21, rate=10)
    assert cli("report", tmp_path / "t.txt", "--video", video, "--scale", 10, "-o", tmp_path / "r.html").status == 0
    html = (tmp_path / "r.html").read_text("utf-8")
    assert "swap 1 2 from 11" in html
    assert "<b>3 <small>mm/s" in html  # at the video's rate
    numbers = [int(number) for number in re.findall(r"<figcaption>(\d+)", html)]
    assert numbers == [7, 11, 15]
    assert [round((image[165:175, 60:70].mean() - 8) / 8) for image in pictures(html)[2:]] == numbers


@pytest.mark.parametrize("side", [0, 10])
@pytest.mark.parametrize(
    "paths", [{}, {7: [(5, 5)]}, {1: {1: (-1e-3, 0), 10**9: (0, 0)}, 2: {2: (0, 0), 3: (0, 0)}}, {1: [(0, 0)] * 9}]
)
def test_empty_and_extreme_tables_make_a_page(tmp_path, paths, side):
    report(scene(paths, side=side), tmp_path / "r.html")
    html = re.sub(r'base64,[^"]+', "", (tmp_path / "r.html").read_text("utf-8"))
    assert ("There are no tracks" in html) == (not paths)
    assert not re.search(r"\b(nan|inf|None)\b(?!:)", html)


def test_a_box_far_larger_than_the_video_gets_its_thumbnail(tmp_path):
    simulate(tmp_path / "video.mp4", count=1, frames=10, size=(96, 64))
    tracks = scene({1: [(40, 30)] * 10, 2: [(42, 30)] * 10}, side=1e5)
    report(tracks, tmp_path / "page.html", video=tmp_path / "video.mp4")
    assert "1 and 2 meet" in (tmp_path / "page.html").read_text()


def test_the_report_counts_by_class_and_shows_the_ground_from_above(tmp_path):
    tracks = scene(CROSSING)
    tracks = replace(tracks, class_id=tracks.id - 1, class_names=("car", HOSTILE))
    ground = {"picture": [[0, 0], [100, 0], [100, 100], [0, 100]], "world": [[0, 10], [10, 10], [10, 0], [0, 0]]}
    report(tracks, tmp_path / "r.html", ground=ground, lines={"gate": {"line": [[50, 99], [50, 0]]}})
    html = (tmp_path / "r.html").read_text("utf-8")
    assert re.findall(r"<td>(\d)</td><td>(\d)</td><td><b>1</b>", html) == [("0", "1"), ("1", "0")]
    assert "<b>10.8 <small>km/h" in html
    assert "From above" in html
    assert "<script" not in html
