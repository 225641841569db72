"""Training pictures cut from a video by its tracks, with no labels."""

from pathlib import Path

import numpy as np

from trackline.appearance.neural import cut_out
from trackline.core.table_matching import overlapping_pairs
from trackline.errors import InputError
from trackline.io.video import Video
from trackline.progress import progress
from trackline.tables import Source, Tracks
from trackline.train.reid.crops import SIZE, Crops, thin

_PER_TRACK, _IN_ALL = 200, 60_000
_MIN_PER_TRACK = 4
_MAX_IOU = 0.15


def cut_crops(path: Path, tracks: Tracks) -> Crops:
    """Pictures from along each track, where no other box covers it. A track's two halves count as two cameras."""
    if tracks.points:
        raise InputError("the tracks are points, which have no picture: give tracks with boxes")
    tracks = tracks.take(np.flatnonzero(tracks.source == Source.DETECTED))
    tracks = tracks.take(np.argsort(tracks.frame, kind="stable"))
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
