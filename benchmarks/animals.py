"""The motion detector on real and simulated animals and on pedestrians, and its speed beside the textbook recipe.

The textbook recipe takes about a minute over the two long clips, so this section takes about six in all.
"""

import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

import trackline
from benchmarks.animal_scenes import SCENES, brownian, diffusion_constant, ground, random_scene, simulate
from benchmarks.harness import DATA, PEER_COMMAND, TRACKLINE, run_command, table
from trackline.boxes import as_points, padded
from trackline.core.table_matching import best_matches, overlapping_pairs
from trackline.io.tables.files import read_tracks, read_truth, write_tracks
from trackline.io.video import Video
from trackline.pipeline.inputs import Inputs
from trackline.pipeline.online import OnlinePipeline
from trackline.pipeline.options import Options
from trackline.pipeline.plan import make_plan
from trackline.pipeline.track import track_inputs
from trackline.tables import Tracks

VIDEOS = DATA / "video"
CLIPS = {
    "flies-pair": (2, 800),
    "flies-three": (3, 400),
    "mouse": (1, 400),
    "zebrafish": (14, 50),
    "zebrafish-ten": (10, 50),
    "zebrafish-eight": (8, 100),
}
"""Each clip's number of animals, and the smallest area that the textbook recipe is given."""

UNLABELLED = [
    ("video/zebrafish-eight/video.avi", 8),
    ("video/zebrafish/video.mp4", 14),
    ("clips/mouse_reflection.mp4", 1),
    ("clips/larvae.mp4", None),
    ("clips/intel_one_by_one.mp4", None),
    ("clips/home_cage.mp4", None),
    ("clips/ants_trail.mp4", None),
    ("clips/test_A.avi", 8),  # no constant was chosen on this one
]
HELD_OUT_SEEDS = range(100, 120)


class Backwards(Video):
    """A video played from its last frame to its first, with the very same pixels."""

    def __init__(self, path):
        super().__init__(path)
        self._forwards = Video(path)
        self.footage = self._forwards.scan()
        self.length = self.footage.length

    def scan(self, end=None):
        return self.footage

    def key_frames(self):
        return sorted(self.length + 1 - key for key in self._forwards.key_frames())

    def pick(self, numbers, threaded=True):
        wanted = [self.length + 1 - number for number in sorted(numbers)]
        for first in range(0, len(wanted), 128):
            yield from self._reversed(self._forwards.pick(wanted[first : first + 128]))

    def frames(self, start=None, end=None):
        low, high = self.length + 1 - (end or self.length), self.length + 2 - (start or 1)
        keys = sorted({low, high, *(key for key in self._forwards.key_frames() if low < key < high)})
        for first, stop in reversed(list(pairwise(keys))):
            yield from self._reversed(self._forwards.frames(first, stop - 1))

    def _reversed(self, frames):
        for frame in reversed(list(frames)):
            yield replace(frame, number=self.length + 1 - frame.number, time=self.footage.times[-frame.number])


def centre_idf1(sequence, result):
    """`agreement` of a MOT file or of tracks with a sequence's reference, in which every animal is always present.

    So where the reference lacks an animal, the rows of the track that follows it do not count.
    """
    tracks = read_tracks(result) if isinstance(result, Path) else result
    return round(agreement(read_truth(sequence / "gt" / "gt.txt"), tracks, excuse_gaps=True), 2)


def agreement(reference, tracks, excuse_gaps=False):
    """IDF1 between two tables: a centre agrees if it is within half of the reference box's longer side."""
    reach = (reference.box[:, 2:] - reference.box[:, :2]).max(axis=1) / 2
    near = overlapping_pairs(
        reference.frame, padded(as_points(reference.box), 2 * reach[:, None]), tracks.frame, tracks.box
    )
    a, b = near["row"], near["column"]
    close = np.hypot(*(reference.centre[a] - tracks.centre[b]).T) <= reach[a]
    pairs, frames = np.unique([reference.id[a[close]], tracks.id[b[close]]], axis=1, return_counts=True)
    chosen, rows = best_matches(*pairs, frames.astype(float)), len(reference) + len(tracks)
    if excuse_gaps:
        for animal, id in pairs.T[chosen]:
            rows -= (~np.isin(tracks.frame[tracks.id == id], reference.frame[reference.id == animal])).sum()
    return float(200 * frames[chosen].sum() / rows)


def track(video, out, *options):
    return run_command(*TRACKLINE, "track", video, "-o", out, "--overwrite", *options)


def real_animals(folder):
    out, rows = folder / "tracks.txt", []
    track(VIDEOS / "zebrafish" / "video.mp4", out, "--count", 14, "--end", 30)  # compiles
    for name, (count, _) in CLIPS.items():
        sequence, video = VIDEOS / name, next((VIDEOS / name).glob("video.*"))
        free = trackline.track(video)
        seconds, memory = track(video, out, "--count", count)
        times = f"{seconds:.1f}", f"{free.footage.length / free.footage.fps:.0f}", f"{memory:.0f}"
        rows.append((name, count, centre_idf1(sequence, out), centre_idf1(sequence, free), *times))
    table(("clip", "animals", "IDF1, --count", "IDF1", "seconds", "seconds of video", "MB"), rows)


def textbook(folder):
    out, rows = folder / "tracks.txt", []
    for name, (_, least_area) in CLIPS.items():
        seconds = run_command(*PEER_COMMAND, "textbook", next((VIDEOS / name).glob("video.*")), out, least_area)[0]
        rows.append((name, centre_idf1(VIDEOS / name, out), f"{seconds:.1f}"))
    table(("clip", "textbook IDF1", "seconds"), rows)


def streams(folder):
    rows = []
    for name in ("zebrafish", "zebrafish-eight"):
        video = Video(next((VIDEOS / name).glob("video.*")))
        pipeline = OnlinePipeline(make_plan(Options(), live=True), video.footage.fps)
        pipeline.warm_up()
        frames = [pipeline(frame) for frame in video.frames()]
        frame, box, id = (np.concatenate([getattr(each, key) for each in frames]) for key in ("frame", "box", "id"))
        rows.append((name, centre_idf1(VIDEOS / name, Tracks.of(frame, box, id=id))))
    table(("clip", "IDF1 as a stream"), rows)


def pedestrians(folder):
    out, rows = folder / "tracks.txt", []
    for options in ((), ("--offline",), ("--tracker", "bytetrack")):
        track(VIDEOS / "pets09" / "video.avi", out, *options)
        scores = trackline.evaluate(VIDEOS / "pets09" / "gt" / "gt.txt", out)
        rows.append((" ".join(options) or "none", *(f"{scores[name]:.1f}" for name in ("HOTA", "MOTA", "IDF1"))))
    table(("pets09, options", "HOTA", "MOTA", "IDF1"), rows)


def simulated_animals(folder):
    rows = []
    for index, (name, (animals, floor)) in enumerate(SCENES.items()):
        sequence, video = folder / str(index), folder / f"{index}.mp4"
        write_tracks(simulate(video, animals, ground((480, 360), **floor), 600, seed=100), sequence / "gt" / "gt.txt")
        scores = (centre_idf1(sequence, trackline.track(video, count=count)) for count in (len(animals), None))
        rows.append((name, len(animals), *scores))
    table(("simulated scene", "animals", "IDF1, --count", "IDF1"), rows)


def random_animals(folder):
    scores = []
    for seed in HELD_OUT_SEEDS:
        (animals, floor), video = random_scene(seed), folder / f"random-{seed}.mp4"
        truth = simulate(video, animals, floor, 400, seed)
        scores.append([agreement(truth, trackline.track(video, count=count)) for count in (len(animals), None)])
    summaries = {"mean": np.mean, "median": np.median, "worst": np.min}
    rows = [(name, *summary(scores, axis=0).round(1)) for name, summary in summaries.items()]
    table((f"{len(scores)} random scenes", "IDF1, --count", "IDF1"), rows)


def particles(folder):
    rows = []
    for diffusion, radius in ((0.1, 1.5), (0.5, 2.0), (2.0, 2.0)):
        brownian(folder / "particles.mp4", 400, diffusion, radius, seed=100)
        found = (diffusion_constant(trackline.track(folder / "particles.mp4", count=count)) for count in (400, None))
        rows.append((radius, diffusion, *(f"{value:.3f}" for value in found)))
    table(("radius", "true D", "D, --count", "D"), rows)


def without_labels(folder, clips=UNLABELLED):
    rows = []
    for name, count in clips:
        if not (DATA / name).exists():
            continue
        whole = trackline.track(DATA / name, count=count)
        last = whole.footage.length
        back = track_inputs(Inputs(video=Backwards(DATA / name)), Options(count=count))
        back = replace(back, frame=last + 1 - back.frame).take(slice(None, None, -1))
        third = trackline.track(DATA / name, count=count, end=last // 3)
        scores = agreement(whole, back), agreement(whole.take(whole.frame <= last // 3), third)
        rows.append((name, count or "none", len(np.unique(whole.id)), *(f"{score:.1f}" for score in scores)))
    table(("clip", "count", "ids", "backwards", "first third"), rows)


def growth(folder):
    rows = []
    for frames in (1000, 10_000):
        seconds, memory = track(VIDEOS / "mouse" / "video.mp4", folder / "tracks.txt", "--count", 1, "--end", frames)
        rows.append((frames, f"{seconds:.1f}", f"{memory:.0f}"))
    table(("frames of mouse", "seconds", "MB"), rows)


def run(*parts):
    with tempfile.TemporaryDirectory() as folder:
        for part in parts or PARTS:
            PARTS[part](Path(folder))


PARTS = {
    "real": real_animals,
    "textbook": textbook,
    "streams": streams,
    "pedestrians": pedestrians,
    "named": simulated_animals,
    "random": random_animals,
    "particles": particles,
    "unlabelled": without_labels,
    "growth": growth,
}
