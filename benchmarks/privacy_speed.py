"""The whole `anonymize` command against deface, and how its time and memory grow. deface alone takes minutes."""

import os
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.harness import DATA, TRACKLINE, run_command, table

DEFACE = Path(os.environ.get("DEFACE_PYTHON", sys.executable)).with_name("deface")
CLIPS = [DATA / "video/david/video.mpg", DATA / "clips/egoblur_portrait.mp4"]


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


def run():
    with tempfile.TemporaryDirectory() as scratch:

        def ours(clip):
            return run_command(*TRACKLINE, "anonymize", clip, "-o", Path(scratch, "ours.mp4"), "--overwrite")

        ours(CLIPS[0])  # compiles
        rows = []
        for clip in CLIPS:
            seconds = ours(clip)[0]
            peer = run_command(DEFACE, clip, "-o", Path(scratch, "peer.mp4"))[0] if DEFACE.exists() else float("nan")
            rows.append((clip.relative_to(DATA), f"{seconds:.1f}", f"{peer:.1f}", f"{peer / seconds:.1f}"))
        table(("clip", "trackline, s", "deface 1.5, s", "times as fast"), rows)
        rows = []
        for frames in (40, 400):
            seconds, memory = ours(repeated(CLIPS[1], Path(scratch, "long.mp4"), frames, (1080, 1920)))
            rows.append((frames, f"{seconds:.1f}", f"{memory:.0f}"))
        table(("1080p frames", "seconds", "peak MB"), rows)
