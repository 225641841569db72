"""What trackline adds to a detector's own time, and to PyAV's own decoding and encoding."""

import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np

import trackline
from benchmarks.harness import DATA, MODELS, table
from trackline.cpus import usable_cores
from trackline.detect.choose import load_detector
from trackline.io.video import Video
from trackline.io.video.encode import _H264
from trackline.io.video_writer import write_video

CLIPS = (DATA / "video/pets09/video.avi", DATA / "video/mot17-09/video.mp4")
NETWORKS = (MODELS / "FastestDet.onnx", MODELS / "y5fu_640x_sim.onnx")
HEADER = ["bare, ms a frame", "trackline", "ratio", "ratio of CPU times"]


def compare(bare, ours, frames):
    """The cells of `HEADER`."""
    times = []
    for job in (bare, ours):
        start = np.array([time.perf_counter(), time.process_time()])
        job()
        times.append(([time.perf_counter(), time.process_time()] - start) * 1000 / frames)
    return [f"{times[0][0]:.1f}", f"{times[1][0]:.1f}", *(f"{ratio:.2f}" for ratio in times[1] / times[0])]


def detecting(clip, model, frames):
    """The network alone on a ready tensor, against `track` from the file."""
    network = load_detector(model).network
    batch = np.zeros((1, 3, *network.size[::-1]), np.float32)
    trackline.track(clip, detector=model, end=5)
    return compare(
        lambda: all(network(batch) for _ in range(frames)),
        lambda: trackline.track(clip, detector=model, end=frames),
        frames,
    )


def copying(clip, out, frames):
    """A plain PyAV loop with the same encoder settings, against the reader and writer."""
    video = Video(clip)

    def bare():
        with av.open(clip) as source, av.open(out, "w") as copy:
            stream = copy.add_stream("libx264", video.rate, dict(_H264), width=video.size[0], height=video.size[1])
            for codec in (source.streams.video[0].codec_context, stream.codec_context):
                codec.thread_type, codec.thread_count = "FRAME", usable_cores()
            for frame in islice(source.decode(video=0), frames):
                frame.pict_type = 0
                copy.mux(stream.encode(frame))
            copy.mux(stream.encode(None))

    def ours():
        with write_video(out, video) as writer:
            for frame in video.frames(end=frames):
                frame.planes()[0][:64, :64] = 0
                writer.write(frame)

    return compare(bare, ours, frames)


def run(frames=500):
    rows = [[clip.parent.name, model.stem, *detecting(clip, model, frames)] for clip in CLIPS for model in NETWORKS]
    table(["clip", "model", *HEADER], rows)
    with tempfile.TemporaryDirectory() as folder:
        table(["clip", *HEADER], [[clip.parent.name, *copying(clip, Path(folder, "a.mp4"), frames)] for clip in CLIPS])
