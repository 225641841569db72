"""The pose files of SLEAP, through sleap-io, and of DeepLabCut. Their frames count from 0."""

import csv
import logging
import pickletools
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from trackline.errors import InputError, require
from trackline.io.tables.detector_files import number_pictures
from trackline.io.tables.sheet import Sheet
from trackline.io.tables.text import dump_csv, parse_rows, restored
from trackline.tables import Detections, Footage, Skeleton, Source, Tracks, ids_of
from trackline.types import Floats, Ints

_log = logging.getLogger(__name__)

_BODYPARTS_ROW = re.compile(r'(?:[^\n]*\n){0,16}?[ "]*bodyparts[ "]*([,;\t])', re.IGNORECASE)
_COORDS = ("x", "y", "likelihood")


def read_hdf5(path: Path) -> Sheet:
    """Read SLEAP's ``.slp`` or analysis ``.h5``, or DeepLabCut's ``.h5``."""
    is_slp = path.suffix.lower() == ".slp"
    format = "SLEAP's .slp" if is_slp else "SLEAP's or DeepLabCut's .h5"
    require("sleap_io", "h5py", purpose=f"reading {format}")
    import h5py
    import sleap_io

    try:
        if is_slp:
            return _from_sleap(str(path), sleap_io.load_slp(str(path.absolute()), open_videos=False))
        with h5py.File(path, "r") as file:
            if "track_occupancy" not in file:
                return _from_pandas_table(str(path), next(iter(file.values())))
            video = sleap_io.Video(file["video_path"][()].decode() if "video_path" in file else "", open_backend=False)
        return _from_sleap(str(path), sleap_io.load_analysis_h5(str(path.absolute()), video=video))
    except InputError:
        raise
    except Exception as error:  # HDF5 and sleap-io raise every kind for a file that is not theirs
        raise InputError(f"{path} is damaged, or not {format} ({error!r}): export it again, or as CSV") from error


def read_deeplabcut_csv(origin: str, text: str) -> Sheet | None:
    """Read DeepLabCut's predictions or labels, whose header is three or four rows. `None` for any other table."""
    if not (found := _BODYPARTS_ROW.match(text)):
        return None
    lines, separator = text.split("\n", 20), found[1]
    rows = [[restored(cell.strip()) for cell in row] or [""] for row in csv.reader(lines[:20], delimiter=separator)]
    levels = {row[0].lower(): place for place, row in reversed(list(enumerate(rows)))}
    coords = [cell.lower() for cell in rows[levels["coords"]]] if {"bodyparts", "coords"} <= levels.keys() else []
    if "x" not in coords:
        return None
    individuals = rows[levels["individuals"]] if "individuals" in levels else [""] * len(coords)
    places = [place for place, coord in enumerate(coords) if coord in _COORDS]
    if min(len(individuals), len(rows[levels["bodyparts"]])) <= places[-1]:
        raise InputError(f"{origin}: the header's rows differ in length: give each column a body part")
    names = [f"column {place + 1}" for place in range(len(coords))]
    start = levels["coords"] + 1
    sheet = parse_rows(origin, "\n".join(lines[start:]), start + 1, separator, names)
    index = zip(*(sheet.text(name) for name in names[: places[0]] if name in sheet.cells.columns))
    frames = number_pictures(origin, [re.sub(r"\.0$", "", "/".join(parts)) for parts in index])
    labels = [(individuals[place], rows[levels["bodyparts"]][place], coords[place]) for place in places]
    empty = np.full(len(sheet), np.nan)
    values = [sheet.numbers(names[at], optional=True) if names[at] in sheet.cells.columns else empty for at in places]
    return _from_deeplabcut(origin, frames, labels, np.column_stack(values))


def dump_deeplabcut(tracks: Detections, file: IO[bytes]) -> None:
    """Write DeepLabCut's CSV for several animals: a row per frame, and x, y and likelihood per id and keypoint."""
    tracks, (keypoints, skeleton) = _need_ids(tracks), tracks.poses()
    poses = tracks.to_array(keypoints)
    labels = [
        (name, part, coord) for name in _track_names(tracks).values() for part in skeleton.names for coord in _COORDS
    ]
    titles = ("scorer", "individuals", "bodyparts", "coords")
    header = {str(place): ["trackline", *label] for place, label in enumerate(labels)}
    dump_csv(pl.DataFrame({"title": titles} | header), file, header=False)
    columns = zip(header, poses.reshape(len(poses), len(labels)).T)
    dump_csv(pl.DataFrame({"frame": np.arange(len(poses))} | dict(columns), nan_to_null=True), file, header=False)


def write_sleap(tracks: Detections, path: Path, *, analysis: bool) -> None:
    """Write SLEAP's ``.slp``, or its `analysis` file. Rows with no keypoints are left out."""
    import sleap_io

    keypoints, own = tracks.poses()
    if analysis:
        _need_ids(tracks).to_array(keypoints)  # the file is this array, so refuse one that is too large
    skeleton = sleap_io.Skeleton(list(own.names), edges=list(own.edges), symmetries=list(own.symmetries))
    record = tracks.footage.video_record or {"filename": "unknown.mp4"}  # SLEAP asks where a missing video is
    video = sleap_io.Video(**record, open_backend=False)
    track_of = {id: sleap_io.Track(name) for id, name in _track_names(tracks).items()}
    ids = ids_of(tracks)
    by_user = np.isin(tracks.extra.get("user_labelled", np.zeros(len(tracks))).astype(str), ("True", "true"))
    by_user &= tracks.source == Source.DETECTED if isinstance(tracks, Tracks) else True

    def instance(row: Any) -> Any:
        points, track = keypoints[row], track_of.get(ids[row])
        if by_user[row]:
            return sleap_io.Instance.from_numpy(points[:, :2], skeleton, track=track)
        scores = {"point_scores": np.nan_to_num(points[:, 2]), "score": float(tracks.score[row])}
        return sleap_io.PredictedInstance.from_numpy(points[:, :2], skeleton, track=track, **scores)

    rows = np.flatnonzero(~np.isnan(keypoints[:, :, 0]).all(axis=1))
    if analysis and not len(rows):
        raise InputError("there are no tracks, and SLEAP's analysis file cannot be empty: write .slp or .csv")
    frames = [
        sleap_io.LabeledFrame(video, int(frame) - 1, [instance(row) for row in group])
        for frame, group in groupby(sorted(rows, key=tracks.frame.__getitem__), tracks.frame.__getitem__)
    ]
    labels = sleap_io.Labels(frames, videos=[video], skeletons=[skeleton], tracks=list(track_of.values()))
    with path.open("wb") as file:  # HDF5 crashes on a full disk, so find out first whether there is room
        for _ in range(1 + (32 * keypoints[:, :, 0].size + 128 * len(tracks) + 2**16) // 2**20):
            file.write(bytes(2**20))
    if analysis:
        sleap_io.save_analysis_h5(labels, str(path))
    else:
        sleap_io.save_slp(labels, str(path), verbose=False)


def _need_ids(tracks: Detections) -> Tracks:
    if not isinstance(tracks, Tracks):
        raise InputError("this format has a place for each id, and these are detections: track them first")
    return tracks


def _track_names(tracks: Detections) -> dict[int, str]:
    """By rising id: the names in the input if each is still one id's alone, and else the ids' numbers."""
    if not isinstance(tracks, Tracks):
        return {}
    ids = np.unique(tracks.id).tolist()
    given = zip(tracks.id.tolist(), tracks.extra.get("track_name", ()))
    pairs = sorted({(id, name) for id, name in given if name and isinstance(name, str)})
    if len(pairs) == len(ids) == len(dict(pairs)) == len({name for _, name in pairs}):
        return dict(pairs)
    return {id: f"track_{id}" for id in ids}


def _sheet(origin: str, columns: dict[str, Any], keypoints: Floats, skeleton: Skeleton) -> Sheet:
    """A row for each instance that has a keypoint."""
    sheet = Sheet.of(origin, columns | {"keypoints": keypoints}, first_frame=0, skeleton=skeleton)
    return replace(sheet, cells=sheet.cells.filter(pl.Series(np.asarray(~np.isnan(keypoints[:, :, 0]).all(axis=1)))))


def _from_sleap(origin: str, labels: Any) -> Sheet:
    """SLEAP's instances as a sheet. As in SLEAP, one that the user placed replaces the prediction that it corrects."""
    found = [(frame, each) for frame in labels for each in (*frame.user_instances, *frame.unused_predictions)]
    videos = list({id(frame.video): frame.video for frame, _ in found}.values()) or labels.videos[:1]
    if len(videos) > 1:
        raise InputError(f"{origin} holds {len(videos)} videos: export each as a file of its own")
    if len(skeletons := {tuple(each.skeleton.node_names): each.skeleton for _, each in found}) > 1:
        raise InputError(f"{origin} holds {len(skeletons)} skeletons: export each as a file of its own")
    if not found:
        return Sheet(origin, pl.DataFrame(), named=False)
    [(names, skeleton)] = skeletons.items()
    by_user = np.array([not hasattr(each, "score") for _, each in found])
    keypoints = np.ones((len(found), len(names), 3))
    for row, (_, each) in enumerate(found):
        keypoints[row, :, :2] = each.numpy()
        keypoints[row, :, 2] = 1.0 if by_user[row] else each.points["score"]
    score = np.array([getattr(each, "score", 1.0) for _, each in found], np.float64)
    columns: dict[str, Any] = {"frame": [frame.frame_idx for frame, _ in found], "user_labelled": by_user}
    columns["score"] = np.where(score == 0, np.nan, score)  # in an analysis file, 0 is "not predicted"
    keypoints[~np.nan_to_num(keypoints[:, :, 2]).any(axis=1), :, 2] = 1.0
    if labels.tracks:
        number = {id(track): place for place, track in enumerate(labels.tracks, 1)}
        columns["id"] = [number.get(id(each.track), -1) for _, each in found]
        columns["track_name"] = ["" if each.track is None else each.track.name for _, each in found]
    own = Skeleton(names, tuple(map(tuple, skeleton.edge_inds)), tuple(map(tuple, skeleton.symmetry_inds)))
    sheet = _sheet(origin, columns, keypoints, own)
    filename, backend = videos[0].filename, dict(videos[0].backend_metadata)
    if backend.get("filename") == ".":  # the pictures are inside the file that was read
        backend["filename"] = filename
    fps = backend.get("fps")
    record = {"filename": filename, "backend_metadata": backend}
    return replace(sheet, footage=Footage(fps=fps if fps and fps > 0 else None, video_record=record))


def _from_pandas_table(origin: str, group: Any) -> Sheet:
    """Read DeepLabCut's pandas table. Its column names are a pickle, whose strings are listed and never loaded."""
    table, strings, memo, last = group["table"], [], dict[Any, Any](), None
    for code, argument, _ in pickletools.genops(bytes(table.attrs["values_block_0_kind"])):
        if code.name.endswith("PUT"):
            memo[argument] = last
            continue
        last = memo[argument] if code.name.endswith("GET") else argument
        strings += [last] if isinstance(last, str) else []
    values = table["values_block_0"]
    levels = len(strings) // values.shape[1]
    labels = [("", *strings[at + 1 : at + levels])[-3:] for at in range(0, len(strings), levels)]
    if levels not in (3, 4) or len(labels) != values.shape[1] or table.dtype.names != ("index", "values_block_0"):
        raise ValueError("its columns are not scorer, individuals, bodyparts and coords")
    index = table["index"]
    frames = index if index.dtype.kind == "i" else number_pictures(origin, [name.decode() for name in index])
    return _from_deeplabcut(origin, frames, labels, values)


def _from_deeplabcut(origin: str, frames: Ints, labels: Sequence[tuple[str, ...]], values: Floats) -> Sheet:
    """A sheet from (frames, columns) `values`. An instance's score is its mean likelihood.

    `labels` are each column's individual, body part and coordinate.
    """
    individuals = list(dict.fromkeys(label[0] for label in labels))
    if "single" in individuals and len(individuals) > 1:
        _log.warning("%s: left out the unique body parts, which belong to no animal", origin)
        individuals.remove("single")
    parts = list(dict.fromkeys(part for individual, part, _ in labels if individual in individuals))
    poses = np.full((len(frames), len(individuals), len(parts), 3), (np.nan, np.nan, 1.0))
    for (individual, part, coord), column in zip(labels, values.T):
        if individual in individuals and coord in _COORDS:
            poses[:, individuals.index(individual), parts.index(part), _COORDS.index(coord)] = column
    keypoints = poses.reshape(-1, len(parts), 3)
    seen = ~np.isnan(keypoints[:, :, 0]) & ~(keypoints[:, :, 2] < 0)  # -1 stands for a point that was not found
    keypoints[~seen] = np.nan
    score = np.nan_to_num(keypoints[:, :, 2], nan=1).sum(axis=1, where=seen) / np.maximum(seen.sum(axis=1), 1)
    place = np.tile(np.arange(len(individuals)), len(frames))
    columns = {"frame": np.repeat(frames, len(individuals)), "id": place + 1, "score": score}
    columns |= {"track_name": np.array(individuals, object)[place]} if any(individuals) else {}
    return _sheet(origin, columns, keypoints, Skeleton(tuple(parts)))
