"""The demonstration: run the whole product on simulated insects with known truth, and say how it went."""

import logging
from pathlib import Path

import numpy as np

from trackline.demo.walks import walk
from trackline.errors import InputError, MissingExtraError, require
from trackline.io.tables.files import write_tracks
from trackline.metrics.evaluate import evaluate
from trackline.pipeline.track import track
from trackline.regions import read_lines, read_regions
from trackline.tables import Tracks

log = logging.getLogger(__name__)

_COUNT = 14
_SIZE = (960, 540)
_PIXELS_PER_MM = 4.5
_ZONES = read_regions({"centre": {"circle": [480, 270, 130]}})
_LINES = read_lines({"midline": {"line": [[480, 540], [480, 0]], "directions": ["rightwards", "leftwards"]}})

_Results = tuple[Tracks, Tracks, dict[Path, str]]
"""The truth, the tracks, and what each file that was written holds."""


def run_demo(folder: Path, *, seed: int = 0, frames: int = 300) -> str:
    """Write the demonstration's files into `folder`; return its scores and a list of the files, for printing."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give --out a folder")
    try:
        require("av", "cv2", "jinja2")
        run, advice = _from_video, []
    except MissingExtraError as missing:
        run, advice = _from_boxes, ["", "These were simulated boxes. The demo can also make a video, but", str(missing)]
    truth, tracks, files = run(folder, seed, frames)
    for table, name, content in ((tracks, "tracks.csv", "the tracks"), (truth, "truth.txt", "the true tracks")):
        write_tracks(table, folder / f"insects-{name}")
        files[folder / f"insects-{name}"] = content
    width = max(len(str(path)) for path in files)
    listing = [f"{path!s:{width}}  {content}" for path, content in files.items()]
    return "\n".join([*_score(truth, tracks), "", *listing, *advice])


def _score(truth: Tracks, tracks: Tracks) -> list[str]:
    """The lines of scores, by overlap and by centre. True boxes leave out the legs, so overlap alone is too strict."""
    half_body = float(np.median(truth.box[:, 2:] - truth.box[:, :2])) / 2
    ways = {"by centre": evaluate(truth, tracks, distance=half_body), "by overlap": evaluate(truth, tracks)}
    found, switches = len(np.unique(tracks.id)), ways["by centre"]["IDSW"]
    lines = [f"{_COUNT} insects, {truth.frame.max()} frames: {found} tracks, {switches} identity switches"]
    for way, scores in ways.items():
        figures = "   ".join(f"{name} {scores[name]:.1f}" for name in ("HOTA", "MOTA", "IDF1"))
        lines.append(f"Matched {way + ':':12}{figures}")
    return [*lines, "Overlap is the stricter test: a found box is seldom drawn just as the true one is."]


def _from_boxes(folder: Path, seed: int, frames: int) -> _Results:
    walks, path = walk(seed=seed, count=_COUNT, frames=frames, size=_SIZE), folder / "insects-detections.csv"
    write_tracks(walks.noisy_detections(seed), path)
    return walks.truth(), track(path), {path: "noisy detections, with misses and false alarms"}


def _from_video(folder: Path, seed: int, frames: int) -> _Results:
    from trackline.analysis.render import render
    from trackline.analysis.report import report
    from trackline.demo.insects import simulate
    from trackline.io.video import Video
    from trackline.io.video.stills import write_picture

    video, overlay, still, page = (folder / f"insects{end}" for end in (".mp4", "-tracked.mp4", ".jpg", "-report.html"))
    log.info("Simulating a video of %d insects.", _COUNT)
    truth = simulate(video, seed=seed, count=_COUNT, frames=frames, size=_SIZE)
    log.info("Detecting and tracking them, with no settings.")
    tracks = track(video)
    log.info("Drawing the tracks and the report.")
    render(video, tracks, overlay, style="circles", trail=3.0)
    report(tracks, page, video=video, scale=_PIXELS_PER_MM, zones=_ZONES, lines=_LINES)
    write_picture(still, next(Video(overlay).pick([frames // 2])).bgr())
    files = {overlay: "the video with its tracks", page: "the report", still: "one frame", video: "the plain video"}
    return truth, tracks, files
