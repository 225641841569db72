"""`trackline review` with an hour of 720p video and 100 ids: opening, seeking, playing and editing, in Chromium."""

import time

import av
import numpy as np

import trackline
from benchmarks.harness import DATA, table
from benchmarks.suite import CACHE
from tests.review.serving import Screen, Server, chromium
from trackline.io.video import Video
from trackline.tables import Footage

FRAMES, SIZE, RATE = 108_000, (1280, 720), 30

SEEK = """(frame) => new Promise((done) => {
    const [stage, field] = [document.getElementById("stage"), document.querySelector("[aria-label=Frame]")];
    const start = performance.now();
    const check = () => stage.dataset.frame == frame && done(performance.now() - start);
    new MutationObserver(check).observe(stage, { attributes: true });
    field.value = frame;
    field.dispatchEvent(new Event("change"));
})"""
PLAY = """() => new Promise((done) => {
    const [stage, seen] = [document.getElementById("stage"), new Set()];
    const observer = new MutationObserver(() => seen.add(stage.dataset.frame));
    setTimeout(() => observer.observe(stage, { attributes: true }), 1000);
    setTimeout(() => done(seen.size / 5), 6000);
})"""


def hour_of_video(path):
    """Real footage, encoded once with x264's defaults (a key frame every 250), and its packets repeated."""
    piece = path.with_name("piece.mp4")
    with av.open(str(piece), "w") as out:
        stream = out.add_stream("libx264", rate=RATE, width=SIZE[0], height=SIZE[1])
        for frame in Video(DATA / "video/pets09/video.avi").frames(end=250):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frame.bgr(SIZE), format="bgr24")))
        out.mux(stream.encode())
    with av.open(str(path), "w") as out:
        for repeat in range(FRAMES // 250):
            with av.open(str(piece)) as source:
                stream = out.streams.video[0] if repeat else out.add_stream_from_template(source.streams.video[0])
                for packet in (packet for packet in source.demux(video=0) if packet.size):
                    shift = round(repeat * 250 / RATE / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    out.mux(packet)


def hour_of_tracks(path, at_once):
    """100 ids, of which `at_once` are in view at a time."""
    rng = np.random.default_rng(0)
    walks = rng.uniform(0, SIZE, (at_once, 2)) + np.arange(FRAMES)[:, None, None] * rng.normal(0, 1, (at_once, 2))
    centres = np.abs(walks % np.multiply(SIZE, 2) - SIZE).reshape(-1, 2).round(1)
    frame = np.repeat(np.arange(FRAMES), at_once)
    ids = np.tile(np.arange(at_once), FRAMES) + at_once * (frame * (100 // at_once) // FRAMES) + 1
    boxes = np.hstack([centres - 10, centres + 10])
    trackline.write_tracks(trackline.Tracks.of(frame + 1, boxes, id=ids, footage=Footage(fps=RATE)), path)


PARTS = {"ten": (10, "csv"), "hundred": (100, "parquet")}
"""How many ids are in view at a time, and the format of their table."""


def run(*parts):
    folder, rows = CACHE / "review", []
    folder.mkdir(parents=True, exist_ok=True)
    if not (video := folder / "hour.mp4").exists():
        hour_of_video(video)
    with chromium() as browser:
        for at_once, suffix in map(PARTS.get, parts or PARTS):
            if not (tracks := folder / f"tracks-{at_once}.{suffix}").exists():
                hour_of_tracks(tracks, at_once)
            start = time.perf_counter()
            with Server(video, tracks) as server:
                screen = Screen(browser, server.address, SIZE, (1440, 900))
                page, marks = screen.page, [time.perf_counter()]
                page.wait_for_selector(f'#stage[data-marks="{at_once}"]')
                marks.append(time.perf_counter())
                screen.see("Start checking")
                marks.append(time.perf_counter())
                seeks = [
                    page.evaluate(SEEK, int(frame)) for frame in np.random.default_rng(1).integers(2, FRAMES - 300, 30)
                ]
                page.keyboard.press("Space")
                rate = page.evaluate(PLAY)
                page.close()
                revision, before = server.settled()["revision"], time.perf_counter()
                assert server.ask(f"do?revision={revision}", {"do": "edit", "text": "swap 1 2 from 500"})[0] == 200
                edit = time.perf_counter() - before
                server.post("do", do="undo")
            opening = [f"{mark - start:.1f} s" for mark in marks]
            seeking = f"{np.median(seeks):.0f} ms, {max(seeks):.0f} ms"
            rows.append([f"{at_once} at a time, {suffix}", *opening, seeking, f"{rate:.1f}", f"{edit:.2f} s"])
    header = [
        "100 ids",
        "first picture",
        "tracks drawn",
        "doubts listed",
        "seek: median, worst",
        "frames a second",
        "an edit",
    ]
    table(header, rows)
