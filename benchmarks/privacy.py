"""Leaks, masked area, speed and memory of the anonymiser. `privacy_speed` times it against deface."""

import configparser
import tarfile
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.coverage import Labels, read_boxes, score_masks, score_photos
from benchmarks.harness import DATA, table
from trackline import plan_masks
from trackline.io.tables.dataset import find_sequences
from trackline.io.video import Video
from trackline.io.video.frame import planes_of
from trackline.pipeline.anonymize import write_masks

DAVID = DATA / "video/david"
SETS = [("kitti-car", "rrc"), ("kitti-ped", "rrc"), ("mot17-val", "frcnn"), ("mot17-val", "yolox")]
CLIPS = {"arm-wrestling": "faces", "stage": "faces", "street": "faces", "motorcycle": "plates"}
STILLS = {"faces": "faces", "plates-dashcam": "plates", "plates-us": "plates"}
CHANGES = ("darkened", "blurred", "shaken", "upside down")


def score_sequence(folder, detector, policy):
    """`score_masks` of the masks planned from a sequence's detection file."""
    path = folder / "det" / f"{detector}.txt"
    return score_masks(folder, plan_masks(path, policy=policy), path)


def score_set(name, detector, plan, baseline=True):
    """Object-frames, leaks, the grown detections' leaks, and the area ratio of `plan(sequence, detections path)`."""
    totals = np.zeros(5)
    for sequence in find_sequences(DATA / "boxes" / name):
        truth, found, own_area = _truth(sequence.folder, path := sequence.detections(detector))
        masks = plan(sequence, path)
        area = truth.area(masks)
        grown = truth.grown_leaks(found, area) if baseline else 0
        totals += len(truth.box), truth.leaks(masks), grown, area * truth.length, own_area * truth.length
    return (*totals[:3].astype(int), totals[3] / totals[4])


@cache
def _truth(folder, path):
    found = read_boxes(path)
    truth = Labels(folder, found)
    return truth, found, truth.area(found)


def print_full(plan):
    """The table of the `full` policy."""
    scores = [score_set(name, detector, plan) for name, detector in SETS]
    rows = [
        (*pair, n, f"{area:.2f}", leaks, grown, f"{leaks / grown:.2f}")
        for pair, (n, leaks, grown, area) in zip(SETS, scores)
    ]
    mean = np.exp(np.mean([np.log(leaks / grown) for _, leaks, grown, _ in scores]))
    header = ("set", "detector", "object-frames", "area", "leaks", "leaks of grown detections", "ratio")
    table(header, [*rows, ("geometric mean", *[""] * 5, f"{mean:.3f}")])


def degraded(folder, out, change, frames=None):
    """A copy of a sequence at a quarter of the brightness, smeared over 15 pixels, jumping by up to 14, or turned."""
    truth, random = np.loadtxt(folder / "gt/gt.txt", delimiter=",")[:frames], np.random.default_rng(0)
    video = Video(folder / "video.mpg")
    (out / "gt").mkdir(parents=True)
    with av.open(str(out / "video.mp4"), "w") as file:
        stream = file.add_stream(
            "libx264", 25, {"crf": "21", "preset": "superfast"}, width=video.size[0], height=video.size[1]
        )
        for frame, row in zip(video.frames(end=len(truth)), truth):
            image = frame.bgr()
            if change == "shaken":
                row[2:4] += (shift := random.integers(-14, 15, 2))
                image = cv2.warpAffine(
                    image, np.column_stack([np.eye(2), shift]), video.size, borderMode=cv2.BORDER_REFLECT
                )
            elif change == "upside down":
                row[2:4] = video.size - row[2:4] - row[4:6]
                image = cv2.rotate(image, cv2.ROTATE_180)
            else:
                image = image // 4 if change == "darkened" else cv2.blur(image, (15, 1))
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        file.mux(stream.encode())
    np.savetxt(out / "gt/gt.txt", truth, "%g", ",")
    info = configparser.ConfigParser()
    info["Sequence"] = {"seqLength": len(truth), "imWidth": video.size[0], "imHeight": video.size[1]}
    with (out / "seqinfo.ini").open("w") as file:
        info.write(file)
    return out


def score_mirrored(folder, scratch):
    """`score_masks` of the masks that are planned on a lossless mirror image of a clip."""
    video, path = Video(folder / "video.mp4"), scratch / "mirrored.mp4"
    width, height = video.size
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", video.rate, {"qp": "0", "preset": "ultrafast"}, width=width, height=height)
        stream.codec_context.sample_aspect_ratio = video.pixel_aspect
        for frame in video.frames():
            picture = av.VideoFrame(width, height, "yuv420p")
            for target, source in zip(planes_of(picture), frame.planes()):
                target[:] = source[:, ::-1]
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    masks = plan_masks(path)
    return score_masks(folder, replace(masks, box=masks.box[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)))


def covered_plates(folder, every=1):
    """How many of the OpenALPR stills have their plate nine tenths covered, and how many were tried."""
    with tarfile.open(DATA / "openalpr_eu.tar") as archive:
        archive.extractall(folder, filter="data")
    labels, covered = sorted(folder.rglob("*.txt"))[::every], 0
    for label in labels:
        name, *box = label.read_text().split()[:5]
        x, y, w, h = map(int, box)
        masks = plan_masks(label.with_name(name), hide="plates")
        hidden = np.zeros(masks.footage.size[::-1], bool)
        for x1, y1, x2, y2 in masks.box.astype(int):
            hidden[y1:y2, x1:x2] = True
        covered += int(hidden[y : y + h, x : x + w].mean() >= 0.9)
    return covered, len(labels)


def score_stills(name, hide, out):
    """`score_photos` of a set whose masks are written to the folder `out`."""
    for picture in (DATA / "stills" / name / "pictures").iterdir():
        write_masks(picture, out / f"{picture.stem}.csv", hide=hide)
    return score_photos(DATA / "stills" / name, out)


def run():
    with tempfile.TemporaryDirectory() as scratch:
        scores = {}
        for name, hide in CLIPS.items():
            scores[name] = score_masks(folder := DATA / "video" / name, plan_masks(folder / "video.mp4", hide=hide))
            if hide == "faces":
                scores[f"{name}, mirrored"] = score_mirrored(folder, Path(scratch))
        rows = [(name, s["object_frames"], s["leaks"], f"{s['area']:.1%}") for name, s in scores.items()]
        table(("clip", "labels", "leaks", "picture masked"), rows)
        scores = {name: score_stills(name, hide, Path(scratch, name)) for name, hide in STILLS.items()}
        rows = [(name, s["objects"], s["exposed"], s["partly"], f"{s['area']:.1%}") for name, s in scores.items()]
        table(("photos", "labels", "under half covered", "under 90% covered", "picture masked"), rows)
        clips = {"as it is": DAVID} | {change: degraded(DAVID, Path(scratch, change), change) for change in CHANGES}
        scores = {name: score_masks(folder, plan_masks(next(folder.glob("video.*")))) for name, folder in clips.items()}
        table(
            ("david", "leaks", "picture masked"), [(name, s["leaks"], f"{s['area']:.1%}") for name, s in scores.items()]
        )
        print("Plates covered: {} of {}.\n".format(*covered_plates(Path(scratch, "plates"))))
    print_full(lambda _, path: plan_masks(path))
    rows = []
    for pair in SETS:
        hold, live = (
            score_set(*pair, lambda _, path, policy=policy: plan_masks(path, policy=policy), baseline=False)
            for policy in ("hold", "live")
        )
        rows.append((*pair, f"{hold[3]:.2f}", hold[1], f"{live[3]:.2f}", live[1]))
    table(("set", "detector", "hold: area", "leaks", "live: area", "leaks"), rows)
