"""`Truth`: one sequence's ground truth, read once and scored against any number of results."""

import logging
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
from trackline.metrics.pairs import Comparison, TrackRows
from trackline.metrics.rules import Selection, choose_rules, excused_by_kitti, of_class, select_truth
from trackline.metrics.scores import Scores, Switch, pooled
from trackline.tables import Tracks
from trackline.types import Floats

_log = logging.getLogger(__name__)


class Truth:
    """Ground truth under a benchmark's rules. `score` may be called from several threads at once.

    `source` is anything `read_tracks` takes. See `evaluate` for the settings.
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
        self._selections = select_truth(self.table, self.origin, self.rules, wanted)
        self._rows = [self._true_rows(selection) for selection in self._selections]

    def score(self, tracks: Any, *, hota_only: bool = False) -> Scores:
        """Score a result: `Tracks`, or anything `read_tracks` takes. `hota_only` skips CLEAR and Identity."""
        origin = name_of(tracks, "the result")
        found = _checked(read_tracks(tracks), origin)
        self._check_fit(found, origin, quiet=hota_only)
        by_distance = self.distance is not None or self.table.points or found.points
        parts = {}
        for selection, side in zip(self._selections, self._rows):
            try:
                counts, switches = count(self._comparison(selection, side, found, by_distance), hota_only=hota_only)
            except InputError as error:
                raise InputError(f"{origin}: {error}") from error
            listed = [Switch(self.name, *switch) for switch in switches.tolist()]
            parts[selection.name or ""] = Scores(counts, self.rules, "nearness" if by_distance else "overlap", listed)
        return pooled(parts.values(), classes=parts if self.rules == "kitti" else {})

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
        excused = excused_by_kitti(self.table, found) if self.rules == "kitti" else np.zeros(len(found), bool)
        if by_distance:
            true = TrackRows(true.frame, self._match_squares(true.box), true.ids, true.track, true.scored)
        side = TrackRows.of(found.frame, as_points(found.box) if by_distance else found.box, found.id, ~excused)
        side.refuse_repeats(np.ones(len(found), bool))
        return Comparison(
            true, side, NEARNESS if by_distance else OVERLAP, selection.distractor[selection.matched], excused
        )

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
        last, length = found.frame[-1], self.table.footage.length
        if length is not None and last > length:
            raise InputError(
                f"{origin} goes on to frame {last}, but {self.name} has {length} frames: is it this result?"
            )
        if length is None and last > self.table.frame[-1] and self.rules != "kitti" and not quiet:
            message = "%s goes on to frame %d, but the ground truth ends at frame %d: later rows are false positives"
            _log.warning(message, origin, last, self.table.frame[-1])
        names = [selection.name or "" for selection in self._selections]
        if self.rules == "kitti" and len(names) > 1 and not found.class_names:
            raise InputError(f"{origin} names no classes, and KITTI scores each apart: pass --class car or pedestrian")
        if classes_named(self.table, *names) and not found.class_names and (found.class_id >= 0).any():
            raise InputError(f"{origin} numbers its classes, but the ground truth names them: name them, or drop them")


def _sequence_name(source: Any) -> str:
    path = Path(name_of(source, "sequence")).absolute()
    if path.parent.name == "gt" and path.stem.startswith("gt"):
        return path.parent.parent.name
    return path.parent.name if path.stem == "gt" else path.stem


def _checked(table: Tracks, origin: str) -> Tracks:
    """A table made in memory has not been through the reader."""
    if not np.isfinite(table.box).all():
        raise InputError(f"{origin} has a box that is not finite: leave such rows out")
    return table if (np.diff(table.frame) >= 0).all() else table.take(np.argsort(table.frame, kind="stable"))
