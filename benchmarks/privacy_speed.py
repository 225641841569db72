"""The whole `anonymize` command against deface and against PyAV alone, and how its memory grows."""

import os
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.harness import DATA, TRACKLINE, run_command, table
from trackline.io.video.decode import open_stream
from trackline.io.video.encode import _H264, encoder_threads

DEFACE = Path(os.environ.get("DEFACE_PYTHON", sys.executable)).with_name("deface")
PARTS = ("deface", "codec", "memory")
DAVID, PORTRAIT = DATA / "video/david/video.mpg", DATA / "clips/egoblur_portrait.mp4"
CROWD = DATA / "video/mot17-09/video.mp4"
TRANSCODE = """
import sys, av
with av.open(sys.argv[1]) as source, av.open(sys.argv[2], "w") as copy:
    decoder = source.streams.video[0].codec_context
    stream = copy.add_stream("libx264", 30, {options}, width=decoder.width, height=decoder.height)
    decoder.thread_type, decoder.thread_count = "AUTO", {decoding}
    stream.codec_context.thread_type, stream.codec_context.thread_count = "FRAME", {encoding}
    for frame in source.decode(video=0):
        frame.pict_type = 0
        copy.mux(stream.encode(frame))
    copy.mux(stream.encode(None))
"""


def repeated(source, out, frames, size):
    """A clip of this length and size that plays the start of `source` again and again."""
    with av.open(str(source)) as file:
        pictures = [frame.reformat(*size) for _, frame in zip(range(30), file.decode(video=0))]
    with av.open(str(out), "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "ultrafast"}, width=size[0], height=size[1])
        for number in range(frames):
            picture = pictures[number % len(pictures)]
            picture.pts, picture.time_base = number, 1 / stream.codec_context.rate
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return out


def ours(clip, scratch):
    return run_command(*TRACKLINE, "anonymize", clip, "-o", scratch / "ours.mp4", "--overwrite")


def deface(scratch):
    peer = run_command(DEFACE, DAVID, "-o", scratch / "peer.mp4")[0] if DEFACE.exists() else float("nan")
    own = ours(DAVID, scratch)[0]
    table(("trackline, s", "deface 1.5, s", "times as fast"), [(f"{own:.1f}", f"{peer:.1f}", f"{peer / own:.1f}")])


def codec(scratch, clips=(PORTRAIT, CROWD)):
    rows = []
    for clip in clips:
        with open_stream(clip, threaded=True) as (_, stream):
            threads = {"decoding": stream.codec_context.thread_count, "encoding": encoder_threads()}
        bare = run_command(
            sys.executable, "-c", TRANSCODE.format(options=_H264, **threads), clip, scratch / "bare.mp4"
        )[0]
        own = ours(clip, scratch)[0]
        rows.append((clip.relative_to(DATA), f"{own:.1f}", f"{bare:.1f}", f"{own / bare:.1f}"))
    table(("clip", "trackline, s", "decoding and encoding, s", "ratio"), rows)


def memory(scratch):
    clips = {frames: repeated(PORTRAIT, scratch / f"{frames}.mp4", frames, (1080, 1920)) for frames in (40, 400)}
    table(("1080p frames", "peak MB"), [(frames, f"{ours(clip, scratch)[1]:.0f}") for frames, clip in clips.items()])


def run(*parts):
    with tempfile.TemporaryDirectory() as scratch:
        ours(DATA / "clips/face_rot90.mov", Path(scratch))  # compiles
        for part in parts or PARTS:
            globals()[part](Path(scratch))
