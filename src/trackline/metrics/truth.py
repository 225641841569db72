"""`Truth`: one sequence's ground truth, read once and scored against any number of results."""

import logging
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from trackline.boxes import as_points, centres, sizes
from trackline.checks import Positive, checked
from trackline.core.table_matching import NEARNESS, OVERLAP
from trackline.errors import InputError
from trackline.io.kinds import name_of
from trackline.io.tables.files import read_tracks, read_truth
from trackline.io.tables.rows import classes_named
from trackline.metrics.counts import count
from trackline.metrics.pairs import MATCH, Comparison, TrackRows, list_pairs
from trackline.metrics.rules import Selection, choose_rules, find_excused, in_benchmark_terms, of_class, select_truth
from trackline.metrics.scores import Scores, Switch, pooled
from trackline.rle import Runs
from trackline.tables import Tracks
from trackline.types import Floats

_log = logging.getLogger(__name__)

_CLEARLY = 1.02  # how much better another frame numbering must fit


class Truth:
    """Ground truth under a benchmark's rules. `score` may be called from several threads at once.

    Parameters
    ----------
    source
        Any file or table that `read_tracks` takes.
    rules, only_class, distance
        As for `evaluate`.
    name
        The sequence's name in the list of switches. By default it comes from the path.
    """

    @checked
    def __init__(
        self,
        source: Any,
        *,
        rules: str | None = None,
        only_class: str | int | None = None,
        distance: Positive | None = None,
        name: str | None = None,
    ) -> None:
        self.origin = name_of(source, "the ground truth")
        self.name = name or _sequence_name(source)
        self.table = _checked(read_truth(source), self.origin)
        if not isinstance(only_class, str | Real | None):
            raise InputError(f"only_class must be one class's name or number, not this {type(only_class).__name__}")
        wanted = None if only_class is None else str(only_class).lower()
        self.rules = rules.lower() if rules else choose_rules(self.table, self.name, wanted)
        self.distance = distance
        self._by_masks = self.rules == "mots"
        if self._by_masks and distance is not None:
            raise InputError("MOTS rules match masks, so --distance does not apply: add --rules mot15")
        self.table = self._prepared(self.table, self.origin)
        if self._by_masks and wanted in ("1", "2") and self.table.class_names[:1] == ("",):
            wanted = self.table.class_names[int(wanted)]
        self._selections = select_truth(self.table, self.origin, self.rules, wanted)
        self._rows = [self._true_rows(selection) for selection in self._selections]

    def score(self, tracks: Any, *, hota_only: bool = False) -> Scores:
        """Score a result: `Tracks`, or anything `read_tracks` takes. `hota_only` skips CLEAR and Identity."""
        origin = name_of(tracks, "the result")
        found = self._prepared(_checked(read_tracks(tracks), origin), origin)
        by_distance = not self._by_masks and (self.distance is not None or self.table.points or found.points)
        similarity = "mask overlap" if self._by_masks else "nearness" if by_distance else "overlap"
        found = self._align_frames(found, origin, by_distance, quiet=hota_only)
        self._check_fit(found, origin, quiet=hota_only)
        parts = {}
        for selection, side in zip(self._selections, self._rows):
            try:
                counts, switches = count(self._comparison(selection, side, found, by_distance), hota_only=hota_only)
            except InputError as error:
                raise InputError(f"{origin}: {error}") from error
            listed = [Switch(self.name, *switch) for switch in switches.tolist()]
            parts[selection.name or ""] = Scores(counts, self.rules, similarity, listed)
        classes = {name: part for name, part in parts.items() if name and (part["Dets"] or part["GT_Dets"])}
        return pooled(parts.values(), classes=parts if self.rules == "kitti" else classes if self._by_masks else {})

    def _prepared(self, table: Tracks, origin: str) -> Tracks:
        """With the rules' class names. For MOTS, only the rows that have a mask, with the box around it."""
        table = in_benchmark_terms(table, self.rules)
        if not self._by_masks:
            return table
        if table.masks is None and len(table):
            raise InputError(f"{origin} has no masks, which MOTS rules score: to score boxes, pass --rules mot15")
        if table.masks is None:
            return replace(table, extra={"mask": np.zeros(0, object), "mask_size": np.zeros((0, 2), np.int64)})
        runs = Runs.parse(table.masks)
        box = np.nan_to_num(runs.boxes(np.nan_to_num(table["mask_size"][:, 0].astype(float)).astype(np.int64)))
        return replace(table, box=box).take(runs.pixels > 0)

    def _align_frames(self, found: Tracks, origin: str, by_distance: bool, quiet: bool) -> Tracks:
        """`found` with its frames numbered like the truth's, where one file counts from 0 and the other does not say.

        MOTS results count as their truth does, and others from 1, unless the other numbering fits clearly better.
        """
        if {self.table.footage.first_frame, found.footage.first_frame} != {0, None}:
            return found
        true = self._match_squares(self.table.box) if by_distance else np.array(self.table.box)
        box, measure = (as_points(found.box), NEARNESS) if by_distance else (np.array(found.box), OVERLAP)

        def fit(shift: int) -> float:
            batches = list_pairs(self.table.frame, true, found.frame + shift, box, measure)
            return sum(float((pairs.similarity - MATCH).clip(0).sum()) for pairs in batches)

        same = 1 if found.footage.first_frame is None else -1
        shift, other = (same, 0) if self._by_masks else (0, same)
        if fit(other) > _CLEARLY * fit(shift):
            shift = other
            if not quiet:
                unsure, first = origin if same == 1 else self.origin, 0 if shift else 1
                _log.warning("%s has no frame 0, but fits best when counted from %d: it is scored so", unsure, first)
        return replace(found, frame=found.frame + shift)

    def _true_rows(self, selection: Selection) -> TrackRows:
        table, rows = self.table, selection.matched
        side = TrackRows.of(table.frame[rows], table.box[rows], table.id[rows], selection.scored[rows])
        try:
            side.refuse_repeats(side.scored)
        except InputError as error:
            raise InputError(f"{self.origin}: {error}") from error
        return side

    def _comparison(self, selection: Selection, true: TrackRows, found: Tracks, by_distance: bool) -> Comparison:
        if not (rows := of_class(found, selection.name) & (found.id >= 0)).all():
            found = found.take(rows)
        excused = find_excused(self.table, found, self.rules)
        if by_distance:
            true = TrackRows(true.frame, self._match_squares(true.box), true.ids, true.track, true.scored)
        side = TrackRows.of(found.frame, as_points(found.box) if by_distance else found.box, found.id, ~excused)
        side.refuse_repeats(np.ones(len(found), bool))
        masks = (
            (Runs.parse(self.table["mask"][selection.matched]), Runs.parse(found["mask"])) if self._by_masks else None
        )
        measure = NEARNESS if by_distance else OVERLAP
        return Comparison(true, side, measure, selection.distractor[selection.matched], excused, masks)

    def _match_squares(self, box: Floats) -> Floats:
        """A square around each true centre. Nearness is 1 at the centre, 0.5 at the match distance, 0 at the side."""
        centre, size = centres(box), sizes(box)
        reach = size.max(axis=1, keepdims=True) if self.distance is None else 2 * self.distance
        return np.hstack([centre - reach, centre + reach])

    def _check_fit(self, found: Tracks, origin: str, quiet: bool) -> None:
        if self.table.points and self.distance is None:
            raise InputError(f"{self.origin} holds points: say how far off a match may be, with --distance (distance=)")
        if not len(found) or not len(self.table):
            return
        is_named_so = _is_named_gt(origin) and not _is_named_gt(self.origin)
        if not quiet and (is_named_so or ((self.table.score % 1).any() and np.isin(found.score, (0, 1)).all())):
            _log.warning("%s looks like ground truth, and %s like a result: give the truth first", origin, self.origin)
        last, length = found.frame[-1], self.table.footage.length
        if length is not None and last > length:
            raise InputError(
                f"{origin} goes on to frame {last}, but {self.name} has {length} frames: is it this result?"
            )
        if length is None and last > self.table.frame[-1] and self.rules not in ("kitti", "mots") and not quiet:
            message = "%s goes on to frame %d, but the ground truth ends at frame %d: later rows are false positives"
            _log.warning(message, origin, last, self.table.frame[-1])
        names = [selection.name or "" for selection in self._selections]
        if len(names) > 1 and not found.class_names:
            raise InputError(
                f"{origin} names no classes, and {self.rules.upper()} scores each apart: pass --class car or pedestrian"
            )
        if self._by_masks and not {*map(tuple, found["mask_size"])} <= {*map(tuple, self.table["mask_size"])}:
            raise InputError(f"{origin} has masks of another picture size than the ground truth's: is it this result?")
        if classes_named(self.table, *names) and not found.class_names and (found.class_id >= 0).any():
            raise InputError(f"{origin} numbers its classes, but the ground truth names them: name them, or drop them")


def _is_named_gt(origin: str) -> bool:
    return "gt" in (Path(origin).stem, Path(origin).parent.name)


def _sequence_name(source: Any) -> str:
    path = Path(name_of(source, "sequence")).absolute()
    if path.parent.name == "gt" and path.stem.startswith("gt"):
        return path.parent.parent.name
    return path.parent.name if path.stem == "gt" else path.stem


def _checked(table: Tracks, origin: str) -> Tracks:
    """The table in frame order, checked for boxes that are not finite. One made in memory has not been checked yet."""
    if not np.isfinite(table.box).all():
        raise InputError(f"{origin} has a box that is not finite: leave such rows out")
    return table if (np.diff(table.frame) >= 0).all() else table.sorted_by("frame")
