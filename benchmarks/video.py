"""What trackline adds to PyAV's own decoding, and to a neural detector's own time.

Each is timed as a call, once all is loaded, and as a whole process against a script that does only the bare work.
Trackline is compiled to bytecode first, as an installed package is.
"""

import compileall
import sys
import tempfile
from pathlib import Path

import trackline
from benchmarks.harness import DATA, MODELS, TRACKLINE, best_seconds, run_command, table
from trackline.cpus import usable_cores

PARTS = ("motion", "detectors")
FIXED = {
    "flies-pair": ("video/flies-pair/video.mp4", 2),
    "zebrafish": ("video/zebrafish/video.mp4", 14),
    "mouse": ("video/mouse/video.mp4", 1),
    "zebrafish-eight": ("video/zebrafish-eight/video.avi", 8),
    "pets09": ("video/pets09/video.avi", None),
    "zebrafish-ten": ("video/zebrafish-ten/video.mp4", 10),
}
NEURAL = [
    ("y5fu_640x_sim", "video/pets09/video.avi", 200),
    ("y5fu_640x_sim", "video/mot17-09/video.mp4", 150),
    ("FastestDet", "video/pets09/video.avi", 795),
    ("FastestDet", "video/mot17-09/video.mp4", 300),
]

DECODE = """
import av
with av.open({path!r}) as file:
    file.streams.video[0].codec_context.thread_type = "AUTO"
    for frame in file.decode(video=0):
        pass
"""
INFER = """
from concurrent.futures import ThreadPoolExecutor
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession({path!r}, options)
[picture] = session.get_inputs()
feed = {{picture.name: numpy.zeros(picture.shape, "f4")}}
with ThreadPoolExecutor({cores}) as pool:
    for _ in range({frames}):
        pool.submit(lambda run=session.run, feed=feed: run(None, feed) and None)
"""
"""A frame for each core at once, which is quicker than giving all cores to each frame."""
HEADER = ["bare, seconds", "`trackline.track`", "the command"]


def compare(script, clip, **options):
    """The cells of `HEADER`, for a bare `script` and for tracking with these options."""
    options = {name: value for name, value in options.items() if value is not None}
    bare, call = (best_seconds(job, 1) for job in (lambda: exec(script), lambda: trackline.track(clip, **options)))
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = run_command(*TRACKLINE, "track", clip, "-o", Path(folder, "tracks.csv"), *flags)[0]
    return f"{bare:.2f}", f"{call / bare:.2f}x", f"{command / run_command(sys.executable, '-c', script)[0]:.2f}x"


def motion(names=FIXED):
    trackline.track(DATA / FIXED["zebrafish"][0], count=14)  # compiles
    clips = [(name, DATA / FIXED[name][0], FIXED[name][1]) for name in names]
    table(
        ["clip", *HEADER], [(name, *compare(DECODE.format(path=str(clip)), clip, count=n)) for name, clip, n in clips]
    )


def detectors(cases=NEURAL):
    rows = []
    for name, clip, frames in cases:
        model = MODELS / f"{name}.onnx"
        trackline.track(DATA / clip, detector=model, end=2)  # compiles
        cells = compare(
            INFER.format(path=str(model), frames=frames, cores=usable_cores()), DATA / clip, detector=model, end=frames
        )
        rows.append((name, Path(clip).parent.name, frames, *cells))
    table(["model", "clip", "frames", *HEADER], rows)


def run(*parts):
    compileall.compile_dir(Path(trackline.__file__).parent, quiet=2)
    for part in parts or PARTS:
        globals()[part]()
