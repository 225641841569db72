"""Labelled clips to train on: stretches of real sequences, varied at random, and simulated ones."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

import numpy as np
from numpy.random import Generator

from trackline.boxes import areas, extents
from trackline.core.table_matching import best_pairs, overlapping_pairs
from trackline.errors import InputError, unknown
from trackline.io.output import PathLike
from trackline.io.tables.dataset import Sequence, find_sequences, list_tables
from trackline.io.tables.files import read_detections, read_truth
from trackline.metrics.rules import choose_rules, select_truth
from trackline.tables import DEFAULT_FPS, Detections, Footage, Tracks
from trackline.train.simulation import draw_world
from trackline.train.simulation.detector import Drift, detect, drift_along
from trackline.train.simulation.noise import camera_path, log_uniform, wander
from trackline.types import Bools, Floats, Ints

FALSE, UNKNOWN = 0, -1
_CLIP_ROWS = 6000

Table = TypeVar("Table", bound=Detections)


@dataclass(frozen=True)
class Recording:
    """A real sequence: its truth in frame order, which of those rows are scored, and each detector's output."""

    truth: Tracks
    scored: Bools
    detections: tuple[Detections, ...]

    @classmethod
    def read(cls, sequence: Sequence, detector: str | None = None) -> Self:
        """A sequence folder's truth, and one file or every file in its ``det`` folder."""
        if sequence.truth is None:
            raise InputError(f"{sequence.folder} has no gt/gt.txt: training needs ground truth")
        truth = read_truth(sequence.truth)
        truth = truth.take(np.argsort(truth.frame, kind="stable"))
        truth = _with_area(truth)
        selection = select_truth(truth, str(sequence.truth), choose_rules(truth, sequence.name, None), None)[0]
        found = (
            read_detections(path) for path in list_tables(sequence.folder / "det") if detector in (None, path.stem)
        )
        usable = [_with_area(table) for table in found]
        return cls(truth, selection.scored, tuple(table for table in usable if len(table)))


@dataclass(frozen=True)
class Clip:
    """Detections in frame order, with what each of them really is."""

    truth: Tracks
    """The scored rows only."""
    detections: Detections
    identity: Ints
    """Per detection: the true id, from 1; `FALSE`; or `UNKNOWN` where it lies on truth that is not scored."""
    second: Ints
    """Another true id that the detection would pass for, as where one box covers two objects; or `FALSE`."""
    true_box: Floats
    overlap: Floats
    """The IoU with `true_box`."""
    lives: Ints
    """By true id, the number of frames that the object is in."""


def read_sources(folders: Iterable[PathLike], leave_out: Collection[str] = ()) -> list[list[Recording]]:
    """The recordings of each data set folder, but for the sequences named in `leave_out`."""
    sources, names, read = [], set(), cache(Recording.read)
    for folder in folders:
        sequences = find_sequences(folder)
        names |= {sequence.name for sequence in sequences}
        recordings = [read(sequence) for sequence in sequences if sequence.name not in leave_out]
        sources.append([recording for recording in recordings if recording.scored.any()])
        if not sources[-1]:
            raise InputError(f"{folder} has no labelled sequence: expected <sequence>/gt/gt.txt, and det/ beside it")
    for name in set(leave_out) - names:
        raise unknown("sequence", name, sorted(names))
    return sources


def draw_clip(sources: list[list[Recording]], simulated: float, rng: Generator) -> Clip:
    """A simulated clip with this probability, and else a real one. Each data set is as likely as any other."""
    if not sources or rng.random() < simulated:
        return simulated_clip(rng)
    source = sources[rng.integers(len(sources))]
    sizes = np.sqrt([recording.scored.sum() for recording in source])
    return real_clip(source[rng.choice(len(source), p=sizes / sizes.sum())], rng)


def simulated_clip(rng: Generator) -> Clip:
    """A simulated world through a simulated detector."""
    truth = draw_world(rng)
    return _varied(truth, np.ones(len(truth), bool), None, rng, cropped=0.0)


def real_clip(recording: Recording, rng: Generator) -> Clip:
    """A stretch of a recording, through one of its own detectors or through a simulated one."""
    truth, choice = recording.truth, rng.integers(max(len(recording.detections), 1))
    if recording.detections and rng.random() < 0.55:
        return _varied(truth, recording.scored, recording.detections[choice], rng)
    truth = truth.take(recording.scored)
    truth = replace(truth, score=np.ones(len(truth)), class_id=np.zeros(len(truth), np.int64))
    if rng.random() < 0.6:  # the same motions in new encounters
        objects = np.unique(truth.id, return_inverse=True)[1]
        shift = rng.normal(0, 1, (objects.max() + 1, 1)) * np.median(extents(truth.box)[:, 0]) * [1, 0, 1, 0]
        truth = replace(truth, box=truth.box + shift[objects], footage=replace(truth.footage, size=None))
    return _varied(truth, np.ones(len(truth), bool), None, rng)


def labelled(truth: Tracks, scored: Bools, detections: Detections) -> Clip:
    """Match detections to the truth in each frame. Loose matches count too, after the good ones."""
    pairs = overlapping_pairs(detections.frame, detections.box, truth.frame, truth.box)
    pairs = pairs[pairs["gain"] > 0.35]
    overlap = pairs["gain"].copy()
    pairs["tag"], pairs["gain"] = np.arange(len(pairs)), overlap**2 + 0.15 * _ranks(detections.score)[pairs["row"]]
    close = pairs[overlap > 0.5]
    pairs = best_pairs(pairs)
    rows, matches = pairs["row"], pairs["column"]
    identity, true_box, overlaps = np.full(len(detections), FALSE), detections.box.copy(), np.zeros(len(detections))
    ids = np.unique(truth.id, return_inverse=True)[1] + 1
    truth = replace(truth, id=ids)
    identity[rows] = np.where(scored[matches], ids[matches], UNKNOWN)
    true_box[rows], overlaps[rows] = truth.box[matches], overlap[pairs["tag"]]
    second, close = np.full(len(detections), FALSE), close[ids[close["column"]] != identity[close["row"]]]
    second[close["row"]] = ids[close["column"]]
    return Clip(truth.take(scored), detections, identity, second, true_box, overlaps, np.bincount(ids, minlength=1))


def _varied(truth: Tracks, scored: Bools, found: Detections | None, rng: Generator, cropped: float = 0.35) -> Clip:
    """A random stretch at a random frame rate, perhaps backwards, mirrored or shaken, with other scores and misses.

    With probability `cropped` the picture is narrowed, so that more objects leave it and come back.
    """
    fps = truth.footage.fps or DEFAULT_FPS
    stride = min(int(rng.choice([1] * 9 + [2, 2, 3, 4, 6])), max(int(min(fps / 2.4, 0.5 / _usual_step(truth))), 1))
    length = int(truth.frame[-1])
    span = min(length, stride * max(int(_CLIP_ROWS * length / scored.sum()), 150))
    frames = np.arange(span)[::stride] + rng.integers(length - span + 1) + 1
    numbers = np.zeros(max(length, 0 if found is None else int(found.frame.max(initial=0))) + 1, np.int64)
    numbers[frames[:: -1 if rng.random() < 0.25 else 1]] = np.arange(len(frames)) + 1
    footage = Footage(fps=fps / stride, length=len(frames), size=truth.footage.size)

    def cut(table: Table) -> tuple[Table, Ints]:
        rows = np.flatnonzero(numbers[table.frame])
        rows = rows[np.argsort(numbers[table.frame[rows]], kind="stable")]
        frame = numbers[table.frame[rows]]
        return replace(table.take(rows), frame=frame, time=footage.time_of(frame), footage=footage), rows

    truth, rows = cut(truth)
    scored = scored[rows]
    if found is not None:
        found = _degraded(_coarsened(labelled(truth, scored, cut(found)[0]), rng), rng)
        if len(found) and not np.ptp(found.score) and rng.random() < 0.75:
            found = _given_scores(labelled(truth, scored, found), rng)
    elif len(truth):
        impostor = _impostors(truth, rng)
        found = detect(truth, impostor, rng)
        truth, scored = truth.take(~impostor), scored[~impostor]
    else:
        found = Detections.of([], [], footage=footage)
    if len(truth) and rng.random() < cropped:
        left, right = np.quantile(truth.centre[:, 0], [rng.uniform(0, 0.15), rng.uniform(0.85, 1)])
        (truth, share), (found, found_share) = _cropped(truth, left, right), _cropped(found, left, right)
        truth, scored = truth.take(share > 0.08), scored[share > 0.08]
        found = replace(found, score=found.score * found_share ** (0.3 * (np.unique(found.score).size > 1)))
        found = found.take(found_share > rng.uniform(0.08, 0.3))
    found = _recalibrated(found, rng)
    zoom, shift = np.ones((len(frames) + 1, 1)), np.zeros((len(frames) + 1, 2))
    if len(truth) and rng.random() < 0.12:
        zoom, shift = camera_path(rng, len(frames) + 1, fps / stride, 0.5 * float(np.median(extents(truth.box))))
    zoom = zoom * [rng.choice([-1, 1]), 1]

    def moved(table: Table) -> Table:
        corners = (table.box.reshape(-1, 2, 2) - middle + shift[table.frame, None]) * zoom[table.frame, None] + middle
        return replace(table, box=np.sort(corners, axis=1).reshape(-1, 4))

    middle = np.array(footage.size or (0, 0)) / 2
    return labelled(moved(truth), scored, moved(found))


def _impostors(truth: Tracks, rng: Generator) -> Bools:
    """The rows that only look like objects: whole paths at random, and often whatever is too distant to count."""
    objects, height = np.unique(truth.id, return_inverse=True)[1], extents(truth.box)[:, 1]
    impostor: Bools = (rng.random(objects.max() + 1) < rng.uniform(-0.05, 0.45))[objects]
    if rng.random() < 0.65:
        for class_id in np.unique(truth.class_id):
            heights = height[rows := truth.class_id == class_id]
            # Height tells distance only under perspective. Seen from above, it tells which way an animal is turned.
            feet = truth.box[rows, 3]
            if np.mean((heights - heights.mean()) * (feet - feet.mean())) > 0.6 * heights.std() * feet.std():
                impostor[rows] |= heights < min(np.median(heights) * rng.uniform(0.5, 0.9), np.quantile(heights, 0.35))
    return impostor


def _usual_step(truth: Tracks) -> float:
    """How far the objects move in a frame, in their own sizes: the median, and never 0."""
    order = np.argsort(truth.id, kind="stable")
    steps = np.abs(np.diff(truth.centre[order], axis=0)) / extents(truth.box)[order[1:], :2]
    return float(np.median(np.append(steps.max(axis=1), 0))) + 1e-6


def _cropped(table: Table, left: float, right: float) -> tuple[Table, Floats]:
    """The boxes cut off at two upright lines, and the share of each that is left."""
    box = np.clip(table.box, [left, -np.inf] * 2, [right, np.inf] * 2)
    return replace(table, box=box), areas(box) / areas(table.box)


def _coarsened(clip: Clip, rng: Generator) -> Detections:
    """Detections that are unusually exact, as on a detector's own training set, with larger errors and doubles."""
    found, true = clip.detections, clip.identity > 0
    if not true.any() or np.median(clip.overlap[true]) < 0.92 or rng.random() < 0.2:
        return found
    factor, box = rng.uniform(1, 1.9), found.box.copy()
    drift = drift_along(clip.identity[true], found.footage.fps, rng)
    borrowed, overlap = _borrowed_edges(found.frame[true], clip.true_box[true], drift, rng)
    box[true] += borrowed
    box += (factor - 1) * (found.box - clip.true_box)
    score = found.score * np.clip(found.score, 0, 1) ** (factor - 1)

    urge = drift(1, 0.25)[:, 0] + 0.5 * rng.standard_normal(len(overlap)) + 2.5 * overlap - rng.uniform(2.2, 3.5)
    error = 0.2 * drift(4, 0.5) * [1, 0.5, 1, 0.5] + 0.2 * drift(1, 1.0) * [1, 0, 1, 0]
    rows, error, urge = np.flatnonzero(true)[urge > 0], error[urge > 0], urge[urge > 0]
    box = np.vstack([box, clip.true_box[rows] + error * extents(box[rows])])
    score = np.append(score, score[rows] * np.minimum(0.12 + 0.35 * urge, 0.85))
    order = np.argsort(source := np.append(np.arange(len(found)), rows), kind="stable")
    return replace(found.take(source[order]), box=box[order], score=score[order])


def _borrowed_edges(frame: Ints, box: Floats, drift: Drift, rng: Generator) -> tuple[Floats, Floats]:
    """The errors from now and then taking a neighbour's edge for an object's own; and that neighbour's IoU.

    It happens more the more they overlap, and more to the one behind.
    """
    pairs = overlapping_pairs(frame, box, frame, box)
    pairs = pairs[pairs["row"] != pairs["column"]]
    pairs = pairs[np.argsort(pairs["gain"])]
    neighbour, overlap = np.arange(len(box)), np.zeros(len(box))
    neighbour[pairs["row"]], overlap[pairs["row"]] = pairs["column"], pairs["gain"]
    urge = 2 * overlap + 0.6 * (box[neighbour, 3] > box[:, 3]) - rng.uniform(2.5, 3.6)
    share = np.clip(1.5 * (urge[:, None] + drift(4, log_uniform(rng, 0.1, 0.6))), 0, 1) * (overlap > 0.1)[:, None]
    most = 0.5 * extents(box)
    return share * np.clip(box[neighbour] - box, -most, most), overlap


def _degraded(found: Detections, rng: Generator) -> Detections:
    if rng.random() < 0.25:
        size = extents(found.box)
        found = replace(found, box=found.box + size * log_uniform(rng, 0.005, 0.04) * rng.standard_normal(size.shape))
    if rng.random() < 0.25:
        found = found.take(rng.random(len(found)) > log_uniform(rng, 0.01, 0.2))
    if rng.random() < 0.25:
        found = found.take(_ranks(found.score) > rng.uniform(0, 0.25))
    return _with_area(found)


def _given_scores(clip: Clip, rng: Generator) -> Detections:
    """Scores for a real detector that gave none. They are lower, by and large, where its box is poor."""
    found, order = clip.detections, np.argsort(clip.identity, kind="stable")
    quality = np.empty(len(found))
    quality[order] = rng.uniform(0.5, 1.2) * wander(rng, (len(found),), 0.7 * (found.footage.fps or DEFAULT_FPS))
    quality += rng.uniform(3, 6) * (np.maximum(clip.overlap, 0.3) - 0.4) + rng.normal(0, 0.4, len(found))
    saturated = rng.random() < 0.4
    return replace(found, score=(1 if saturated else 0.95) / (1 + np.exp(-quality * (2.2 if saturated else 1.1))))


def _recalibrated(found: Detections, rng: Generator) -> Detections:
    """Scores in the same order on another scale, or the same score for all that pass a threshold."""
    kind, score = rng.random(), found.score
    if kind < 0.72 or not len(score):
        return found
    if kind < 0.81:
        found = found.take(score >= rng.uniform(0.2, 0.6) * score.max())
        return replace(found, score=np.full(len(found), rng.choice([1.0, 0.9, rng.uniform(0.25, 1)])))
    if kind < 0.86:  # margins rather than probabilities
        return replace(found, score=2 - 30 * np.log(1.02 - _ranks(score)) * rng.uniform(0.6, 1.5))
    bent = np.clip(score / max(score.max(), 1), 0, 1) ** log_uniform(rng, 0.6, 1.8)
    return replace(found, score=bent * rng.uniform(0.65, 1))


def _ranks(score: Floats) -> Floats:
    return np.searchsorted(np.sort(score), score, "right") / max(len(score), 1)


def _with_area(table: Table) -> Table:
    return table.take((table.box[:, 2] > table.box[:, 0]) & (table.box[:, 3] > table.box[:, 1]))
