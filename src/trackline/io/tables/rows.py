"""From recognised columns to `Detections` and `Tracks`, with the checks that keep a misread from passing."""

import logging
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trackline.boxes import to_corners
from trackline.errors import InputError
from trackline.io.tables.columns import Layout
from trackline.io.tables.sheet import Sheet, key
from trackline.tables import DEFAULT_FPS, SOURCE_NAMES, Detections, Footage, Tracks
from trackline.types import Bools, Floats, Ints

_log = logging.getLogger(__name__)

_RESERVED = {"frame", "time", "id", "box", "score", "class", "class_id", "source", "row"}
_MOT_HINT = "with no header, the columns must be MOT's frame, id, x, y, w, h, score; add a header for other layouts"


def detections_of(layout: Layout, footage: Footage, *, timed: bool = True) -> Detections:
    """Every row, in order. A row that is no box stays, for the tracker to report."""
    sheet, roles = layout.sheet, layout.roles
    columns = _common_columns(layout, footage, timed)
    if "score" in columns:
        sheet.refuse(~np.isfinite(columns["score"]) & _is_finite(columns["box"]), roles["score"], "a number is needed")
    if "id" in roles and sheet.named and not sheet.text(roles["id"]).is_in(["", "-1", "-1.0"]).all():
        _keep_as(columns["extra"], "input_id", sheet.values(roles["id"]))
    elif "id" in roles and not sheet.named:
        sheet.refuse(sheet.numbers(roles["id"]) % 1 != 0, roles["id"], _MOT_HINT)
    return Detections.of(**columns)


def tracks_of(layout: Layout, footage: Footage, *, timed: bool = True, keep_regions: bool = False) -> Tracks:
    """The rows that have a position and an id, in frame order."""
    sheet, roles = layout.sheet, layout.roles
    if "id" not in roles:
        raise InputError(f"{sheet.origin} has no column named id: track these detections first")
    columns = _common_columns(layout, footage, timed)
    columns["id"] = _ids(sheet, roles["id"], columns["extra"])
    if key(roles["frame"]).startswith("slice"):
        columns["id"] = _split_restarts(sheet.origin, columns["frame"], columns["id"])
    columns["row"] = sheet.integers(roles["row"], empty=-1) if "row" in roles else np.arange(len(sheet))
    if "source" in roles:
        names = sheet.text(roles["source"]).str.to_lowercase()
        columns["source"] = source_codes(names)
        if others := sorted(set(names.unique()) - {"", "manual", *SOURCE_NAMES}):
            _log.warning("%s: rows whose source is %r count as detected", sheet.origin, others[0])
    tracks = Tracks.of(**columns)
    placed, tracked = _is_finite(tracks.box), tracks.id >= 0
    if not placed.all():
        absent = np.isnan(tracks.box).all(axis=1)
        for name in layout.coordinates:
            sheet.refuse(~absent & ~np.isfinite(sheet.numbers(name, optional=True)), name, "a number is needed")
    regions = (tracks.score == 0) | np.isin(tracks.class_id, classes_named(tracks, "dontcare"))
    if (untracked := ~tracked & ~regions & placed).any():
        if not tracked.any():
            raise InputError(f"{sheet.origin} has no ids (all are -1 or empty): track these detections first")
        _log.warning("%s: left out %d rows that have no id", sheet.origin, untracked.sum())
    _refuse_repeats(layout, tracks, np.flatnonzero(placed & tracked & ~(regions & (tracks.class_id == 0))))
    if sheet.named and len(tracks) >= 20 and np.ptp(tracks.frame) and (np.diff(tracks.id) == 1).all():
        _log.warning(
            "%s: %s numbers the rows, so each is a track of its own: track them first", sheet.origin, roles["id"]
        )
    rows = np.flatnonzero(placed & (tracked | (regions & keep_regions)))
    if len(rows) == len(tracks) and (np.diff(tracks.frame) >= 0).all():
        return tracks
    return tracks.take(rows[np.argsort(tracks.frame[rows], kind="stable")])


def source_codes(words: pl.Series) -> NDArray[Any]:
    """The `Source` of each lower-case word. An empty or other word, such as "manual", counts as detected."""
    return words.cast(pl.Enum(SOURCE_NAMES), strict=False).to_physical().fill_null(0).to_numpy()


def classes_named(table: Detections, *names: str) -> list[int]:
    """The ids of the classes that have these lower-case names."""
    return [id for id, name in enumerate(table.class_names) if name.lower() in names]


def _common_columns(layout: Layout, footage: Footage, timed: bool) -> dict[str, Any]:
    sheet, roles = layout.sheet, layout.roles
    footage = replace(footage, first_frame=layout.first_frame)
    frame, box = _frames(layout, footage), _boxes(layout)
    points = layout.shape == "point" or (len(box) > 0 and np.array_equal(box[:, :2], box[:, 2:]))
    extra: dict[str, Any] = {}
    for own in layout.extra:
        _keep_as(extra, f"input_{own}" if own in _RESERVED else own, sheet.values(own))
    columns: dict[str, Any] = {"frame": frame, "box": box, "points": points, "footage": footage}
    columns |= {"extra": extra | layout.payloads.arrays, "skeleton": layout.payloads.skeleton}
    if "score" in roles and ((score := sheet.numbers(roles["score"], optional=True)) != -1).any():
        # A row added by hand to trackline's output has no score, and nor has a pose that a user labelled.
        columns["score"] = np.where(np.isnan(score), 1.0, score) if "source" in roles or not layout.shape else score
    if "class" in roles:
        columns["class_id"], columns["class_names"] = _classes(sheet, roles["class"])
    if timed and len(frame) and (name := roles.get("time") or roles.get("clock")):
        time = _times(sheet, name, frame) if "time" in roles else _clock_times(sheet, name, frame)
        if time is not None:
            columns["time"], columns["footage"] = time, replace(footage, fps=_rate(sheet, frame, time) or footage.fps)
    for name in layout.extra:
        if key(name) in ("z", "positionz") and sheet.text(name).n_unique() > 1:
            _log.warning(
                "%s: column %s is only carried along: tracks, scores and distances use x and y", sheet.origin, name
            )
    if name := roles.get("sequence"):
        pairs = pl.DataFrame({"frame": frame, "name": sheet.text(name)}).unique()
        if pairs["frame"].is_duplicated().any():
            raise InputError(f"{sheet.origin} mixes several sequences (see column {name!r}): give one at a time")
    return columns


def _keep_as(extra: dict[str, Any], name: str, values: Any) -> None:
    """Add a column. One that had the name gets the prefix input_."""
    if name in extra:
        _keep_as(extra, f"input_{name}", extra.pop(name))
    extra[name] = values


def _frames(layout: Layout, footage: Footage) -> Ints:
    sheet, name = layout.sheet, layout.roles["frame"]
    frame = sheet.integers(name) + (layout.first_frame == 0)
    sheet.refuse(frame < 1, name, f"frames count from {0 if layout.first_frame == 0 else 1}")
    if footage.length is not None:
        sheet.refuse(frame > footage.length, name, f"seqinfo.ini gives the sequence only {footage.length} frames")
    return frame


def _boxes(layout: Layout) -> Floats:
    sheet, names = layout.sheet, layout.coordinates
    if not names:
        return layout.payloads.boxes()
    values = [sheet.numbers(name, optional=True) for name in names]
    if sheet.separator and any(np.isnan(column).any() for column in values):
        absent = np.isnan(values).all(axis=0)
        for name, column in zip(names, values):  # a detector may emit NaN, but it leaves no cell out
            is_nan = sheet.text(name).str.to_lowercase().str.ends_with("nan").to_numpy()
            sheet.refuse(np.isnan(column) & ~is_nan & ~absent, name, "the row is incomplete")
    x, y, *rest = values
    if layout.shape == "point":
        return np.column_stack([x, y, x, y])
    if layout.shape == "corners":
        return np.column_stack(values)
    if not sheet.named and len(x):
        _refuse_other_layouts(layout, x, y, *rest)
    with np.errstate(invalid="ignore", over="ignore"):
        return to_corners(np.column_stack(values), centred=layout.shape == "centre")


def _refuse_other_layouts(layout: Layout, x: Floats, y: Floats, w: Floats, h: Floats) -> None:
    """Columns with no header are read as MOT's. Refuse those whose values show that they are something else."""
    sheet = layout.sheet
    with np.errstate(all="ignore"):
        second = sheet.numbers(layout.roles["id"], optional=True)
        if 0 < h.max() <= 1 and np.median(w) > 2:
            raise sheet.error(0, f"every height is at most 1, like a score: {_MOT_HINT}")
        if "visibility" not in layout.extra and second.max() >= 16 and (y > second).all() and (w > x).all():
            raise sheet.error(0, f"columns 2 to 5 look like the corners x1, y1, x2, y2: {_MOT_HINT}")
        if h.max() <= 100 and second.max() >= 16 and _has_no_score(layout):
            frame = sheet.numbers(layout.roles["frame"])
            if np.ptp(second) >= 16 and _looks_like_x(frame, second):
                raise sheet.error(0, f"column 2 changes in every frame, like an x and unlike an id: {_MOT_HINT}")
            if _looks_like_still_boxes(frame, second, np.column_stack([x, y, w, h])):
                raise sheet.error(0, f"column 2 looks like an x, and column 6 like a score in percent: {_MOT_HINT}")
        # A far corner moves with the near one, so their difference varies much less than it does. A size does not.
        moves_along = len(x) >= 10 and np.var(w - x) + np.var(h - y) < 0.25 * (np.var(w) + np.var(h))
        if moves_along and (w > x).all() and (h > y).all():
            raise sheet.error(0, f"columns 3 to 6 look like the corners x1, y1, x2, y2: {_MOT_HINT}")


def _has_no_score(layout: Layout) -> bool:
    """Whether there is no seventh column, or it is the last and could be a class."""
    if "score" not in layout.roles:
        return True
    last = layout.sheet.numbers(layout.roles["score"], optional=True)
    return bool(layout.sheet.cells.width == 7 and np.isin(last, range(1000)).all() and (last != 1).any())


def _looks_like_still_boxes(frame: Floats, second: Floats, rest: Floats) -> bool:
    """Whether the ids are as sparse as places are, and no value but the last changes much from frame to frame."""
    order = np.lexsort((frame, second))
    steps = np.abs(np.diff(rest[order], axis=0))[np.diff(second[order]) == 0]
    is_sparse = second.min() >= 0 and 8 * (len(second) - len(steps)) < second.max()
    return bool(is_sparse and len(steps) >= 2 and steps[:, 3].mean() >= 2 * steps[:, :3].mean(axis=0).max())


def _looks_like_x(frame: Floats, second: Floats) -> bool:
    """Whether the second column seldom keeps a value from one frame to the next, as ids do, and numbers no rows."""
    step = np.unique(frame, return_inverse=True)[1]
    values, first, code = np.unique(second, return_index=True, return_inverse=True)
    if len(second) < 10 or step.max() < 2 or values[0] < 0 or np.mean(np.diff(values[np.argsort(first)]) == 1) > 0.9:
        return False
    keys = step * len(values) + code
    return bool(np.isin(keys[step < step.max()] + len(values), keys).mean() < 0.5)


def _is_finite(box: Floats) -> Bools:
    finite = np.isfinite(box)
    return np.ones(len(box), bool) if finite.all() else np.asarray(finite.all(axis=1))


def _number_names(text: pl.Series) -> tuple[Ints, tuple[str, ...]]:
    """Number the distinct texts in alphabetical order, from 0; the empty one is -1."""
    names = [name for name in text.unique().sort() if name]
    codes = text.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    return codes.to_numpy(writable=True), tuple(names)


def _classes(sheet: Sheet, name: str) -> tuple[Ints, tuple[str, ...]]:
    if sheet.is_numeric(name):
        return np.maximum(sheet.integers(name, empty=-1), -1), ()
    text = sheet.text(name)
    spellings: dict[str, str] = {}
    usual = {
        label: spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        for label in text.unique(maintain_order=True)
    }
    return _number_names(text if len(usual) == len(spellings) else text.replace(usual))


def _ids(sheet: Sheet, name: str, extra: dict[str, Any]) -> Ints:
    """Ids that are names, such as "fly_a", are numbered from 1 and kept as the column input_id."""
    if not sheet.named or sheet.has_numbers(name) or sheet.is_numeric(name):
        return sheet.integers(name, empty=-1 if sheet.named else None)
    _keep_as(extra, "input_id", sheet.values(name))
    codes = _number_names(sheet.text(name))[0]
    return codes + (codes >= 0)


def _split_restarts(origin: str, frame: Ints, ids: Ints) -> Ints:
    """The ids of an ImageJ file, with a new one wherever a track repeats its own frames, as when a cell divides."""
    split = ids.copy()
    for rows in np.split(np.arange(len(ids)), np.flatnonzero((np.diff(ids) != 0) | (np.diff(frame) <= 0)) + 1)[1:]:
        first = rows[0]
        goes_back = ids[first] == ids[first - 1] and frame[first] < frame[first - 1]
        if goes_back and np.isin(frame[rows], frame[:first][split[:first] == ids[first]]).any():
            split[rows] = split.max() + 1
            _log.warning(
                "%s: track %d starts again at slice %d, as id %d", origin, ids[first], frame[first], split[first]
            )
    return split


def _times(sheet: Sheet, name: str, frame: Ints) -> Floats:
    time = sheet.numbers(name, optional=True) / (1000 if key(name) == "timems" else 1)
    if (empty := np.isnan(time)).any():  # rows added by hand take their time from the others
        known, first = np.unique(frame[~empty], return_index=True)
        times, between = time[~empty][first], frame[empty].clip(known[0], known[-1])
        period = np.ptp(times) / np.ptp(known) if len(known) > 1 else 1 / DEFAULT_FPS
        time[empty] = np.interp(between, known, times) + (frame[empty] - between) * period
    sheet.refuse(np.isinf(time), name, "a number is needed")
    cure = "each frame needs one time, later than the frame before; or give --fps (fps=) instead"
    sheet.refuse(_out_of_step(frame, time), name, cure)
    return time


def _clock_times(sheet: Sheet, name: str, frame: Ints) -> Floats | None:
    """Seconds from durations, dates or text like 0:01:02.5, unless they are too coarse to tell the frames apart."""
    time = sheet.seconds(name)
    if np.isfinite(time).all() and not _out_of_step(frame, time).any():
        return time
    _log.warning(
        "%s: %s is not seconds, dates or h:mm:ss that rise with each frame, so it is only carried along",
        sheet.origin,
        name,
    )
    return None


def _out_of_step(frame: Ints, time: Floats) -> Bools:
    order, wrong = np.argsort(frame, kind="stable"), np.zeros(len(frame), bool)
    wrong[order[1:]] = np.sign(np.diff(time[order])) != np.sign(np.diff(frame[order]))
    return wrong


def _rate(sheet: Sheet, frame: Ints, time: Floats) -> float | None:
    """The mean frame rate."""
    if frame.min() == frame.max():
        return None
    fps = float(f"{np.ptp(frame) / np.ptp(time):.5g}")
    if fps < 0.1:
        _log.warning("%s: the time is read as seconds, which makes %g frames a second", sheet.origin, fps)
    return fps


def _refuse_repeats(layout: Layout, tracks: Tracks, rows: Ints) -> None:
    parts = [tracks.frame, tracks.id, *([tracks.class_id] if layout.ids_per_class else [])]
    keys = pl.DataFrame([part[rows] for part in parts], orient="col")
    if keys.hash_rows().n_unique() < len(rows):
        for row in rows[~keys.to_struct().is_first_distinct().to_numpy()][:1]:
            frame = tracks.frame[row] - (layout.first_frame == 0)
            raise layout.sheet.error(
                row, f"id {tracks.id[row]} appears twice in frame {frame}: an id has one box a frame"
            )
