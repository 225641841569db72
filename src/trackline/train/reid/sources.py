"""Where ReID crops come from: Market-1501, MARS, one folder per individual, or a video and its tracks."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from trackline.appearance.neural import cut_out
from trackline.core.table_matching import overlapping_pairs
from trackline.detect.neural.preprocess import resize
from trackline.errors import InputError
from trackline.io.kinds import pictures_in
from trackline.io.video import Video
from trackline.progress import progress
from trackline.tables import Source, Tracks
from trackline.train.reid.crops import SIZE, Crops, thin

_MARKET = re.compile(r"(-?\d{1,9})_c(\d{1,9})")
_MARS = re.compile(r"(00-1|\d{4})C(\d)T(\d{4})F\d+")
_JUNK, _DISTRACTOR = -1, 0
_PER_TRACKLET = 8
"""Neighbouring frames of a MARS tracklet are near copies, and all of them would take 12 GB."""


_PER_TRACK, _IN_ALL = 200, 60_000
_MIN_PER_TRACK = 4
_MAX_IOU = 0.15


def read_folder(folder: Path) -> tuple[Crops, tuple[Crops, Crops] | None]:
    """The training pictures, and the queries and gallery if the data set has them."""
    root = next((place for place in (folder, *_subfolders(folder)) if _training_folder(place) != place), folder)
    training = _read(_training_folder(root), training=True)
    if not (root / "query").is_dir():
        return training, None
    if not (root / "bounding_box_test").is_dir():
        raise InputError(f"{root} has query but no bounding_box_test: restore it, or remove query")
    return training, (_read(root / "query"), _read(root / "bounding_box_test"))


def _training_folder(root: Path) -> Path:
    return next((root / name for name in ("bounding_box_train", "bbox_train") if (root / name).is_dir()), root)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX")))


def _read(folder: Path, *, training: bool = False) -> Crops:
    paths, labels = _label_by_folder(folder)
    if not paths:
        paths, labels = _label_by_name(folder)
    if not paths:
        raise InputError(
            f"{folder} has no pictures: give a Market-1501 or MARS folder, or one with a subfolder per individual"
        )
    identity, camera, tracklet = np.array(labels).T
    rows = thin(tracklet, _PER_TRACKLET)
    rows = rows[(identity[rows] != _JUNK) & ~(training & (identity[rows] == _DISTRACTOR))]
    images = np.empty((len(rows), SIZE[1], SIZE[0], 3), np.uint8)

    def load(place: int) -> None:
        images[place] = resize(_decode(paths[rows[place]]), SIZE)

    with ThreadPoolExecutor() as pool:
        for _ in progress(pool.map(load, range(len(rows))), f"Reading {folder.name}", len(rows)):
            pass
    return Crops(images, identity[rows], camera[rows], np.zeros((len(rows), 2), np.int64))


def _label_by_name(folder: Path) -> tuple[list[Path], list[tuple[int, int, int]]]:
    paths, labels = pictures_in(folder), []
    for number, path in enumerate(paths):
        if not (found := _MARKET.match(path.name)):
            raise InputError(
                f"{path} is not named IDENTITY_cCAMERA..., like 0002_c1s1_000451_03.jpg: rename or move it"
            )
        labels.append((int(found[1]), int(found[2]), number))
    return paths, labels


def _label_by_folder(folder: Path) -> tuple[list[Path], list[tuple[int, int, int]]]:
    """Label pictures by their folder. Without a MARS name, each picture counts as its own camera and tracklet."""
    paths: list[Path] = []
    labels = []
    for identity, subfolder in enumerate(_subfolders(folder), 1):
        for path in pictures_in(subfolder):
            if found := _MARS.fullmatch(path.stem):
                person = _JUNK if found[1] == "00-1" else int(found[1])
                labels.append((person, int(found[2]), -1 - int(f"{identity}{found[2]}{found[3]}")))
            else:
                labels.append((identity, len(paths), len(paths)))
            paths.append(path)
    return paths, labels


def _decode(path: Path) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR)
    except cv2.error:  # an empty file, or one past OpenCV's limit on pixels
        image = None
    if image is None:
        raise InputError(f"{path} is not a readable picture: replace it or remove it")
    return image


def cut_crops(path: Path, tracks: Tracks) -> Crops:
    """Pictures from along each track, where no other box covers it. A track's two halves count as two cameras."""
    if tracks.points:
        raise InputError("the tracks are points, which have no picture: give tracks with boxes")
    tracks = tracks.take(np.flatnonzero(tracks.source == Source.DETECTED))
    tracks = tracks.sorted_by("frame")
    names, number = np.unique(tracks.id, return_inverse=True)
    span = np.tile(np.array([np.iinfo(np.int64).max, 0]), (len(names), 1))
    np.minimum.at(span[:, 0], number, tracks.frame)
    np.maximum.at(span[:, 1], number, tracks.frame)

    pairs = overlapping_pairs(tracks.frame, tracks.box, tracks.frame, tracks.box)
    covered = pairs["row"][(pairs["gain"] > _MAX_IOU) & (pairs["row"] != pairs["column"])]
    rows = np.setdiff1d(np.arange(len(tracks)), covered)
    rows = rows[np.bincount(number[rows])[number[rows]] >= _MIN_PER_TRACK]
    if not len(rows):
        raise InputError(f"no track has {_MIN_PER_TRACK} boxes clear of the others: give longer tracks")
    rows = rows[thin(number[rows], int(np.clip(_IN_ALL // len(names), _MIN_PER_TRACK, _PER_TRACK)))]

    images, seen = np.empty((len(rows), SIZE[1], SIZE[0], 3), np.uint8), np.zeros(len(rows), np.bool_)
    frames, video = tracks.frame[rows], Video(path)
    video.scan(int(frames[-1]))
    video.check_reaches(frames[-1], "the tracks")
    for frame in progress(video.pick(frames.tolist()), "Cutting crops", len(np.unique(frames))):
        image = frame.bgr()
        for place in range(*np.searchsorted(frames, (frame.number, frame.number + 1))):
            if (crop := cut_out(image, tracks.box[rows[place]], SIZE)) is not None:
                images[place], seen[place] = crop, True
    spans = span[number[rows]]
    return Crops(images, number[rows], (2 * frames > spans.sum(axis=1)).astype(np.int64), spans).take(seen)
