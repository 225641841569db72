"""Correct identities by hand: swap, join, split or delete tracks, over all or some of their frames."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from trackline.analysis.measure.paths import Paths
from trackline.analysis.measure.rows import speed_columns
from trackline.checks import check
from trackline.errors import InputError
from trackline.io.tables.files import read_tracks
from trackline.tables import Source, Tracks
from trackline.types import Bools

log = logging.getLogger(__name__)

_NUMBER = r"(\d{1,18})"
_EDIT = re.compile(rf"(swap|join|split|delete) {_NUMBER}(?: {_NUMBER})?(?: from {_NUMBER})?(?: to {_NUMBER})?")
_SETTLED = {"id_confidence": 1.0, "id_alternative": 0}
_FORMS = "write 'swap A B', 'join A B', 'split A from FRAME' or 'delete A'; each may end in 'from FRAME' and 'to FRAME'"


def edit(tracks: Any, *edits: str) -> Tracks:
    """A corrected copy of the tracks, in frame order.

    Parameters
    ----------
    tracks
        `Tracks`, or anything that `read_tracks` takes.
    *edits
        They apply in order, each to the result of the last. ``"swap 3 5"`` exchanges two ids. ``"join 3 7"`` gives 7's
        rows to 3. ``"split 3 from 80"`` gives 3's later rows a new id. ``"delete 9"`` removes rows. Any edit may end in
        ``from FRAME``, ``to FRAME`` or both, inclusive.
    """
    typed = " ".join(check("each edit", text, str) for text in edits)
    words = " ".join(typed.lower().replace(",", " ").replace(";", " ").split())
    steps = [_parse(text) for text in re.split(r" (?=swap|join|split|delete)", words)]
    table = read_tracks(tracks)
    for text, verb, ids, first, last in steps:
        table = _apply(table, text, verb, ids, (table.frame >= first) & (table.frame <= last))
    return _with_fresh_speeds(replace(table.sorted_by("frame", "id"), evidence=None))


def _parse(text: str) -> tuple[str, str, list[int], int, int]:
    match = _EDIT.fullmatch(text)
    if match is None:
        raise InputError(f"{text!r} is not an edit: {_FORMS}")
    verb, one, other, first, last = match.groups()
    ids = [int(id) for id in (one, other) if id]
    if len(set(ids)) != (2 if verb in ("swap", "join") else 1) or (verb == "split" and not (first or last)):
        raise InputError(f"{text!r} is not an edit: {_FORMS}")
    return text, verb, ids, int(first or 0), int(last or np.iinfo(np.int64).max)


def _apply(table: Tracks, text: str, verb: str, ids: list[int], during: Bools) -> Tracks:
    for id in ids:
        if id not in table.id:
            raise InputError(f"{text!r}: there is no track {id}")
    changed = during & np.isin(table.id, ids if verb == "swap" else ids[-1:])
    if not changed.any():
        frames = table.frame[table.id == ids[-1]]
        raise InputError(f"{text!r} changes nothing: track {ids[-1]} runs from frame {frames.min()} to {frames.max()}")
    if verb == "delete":
        log.info("%s: %d rows removed", text, changed.sum())
        return table.take(~changed)
    new = sum(ids) - table.id if verb == "swap" else ids[0] if verb == "join" else int(table.id.max()) + 1
    log.info("%s: %d rows %s", text, changed.sum(), "changed id" if verb == "swap" else f"now have id {new}")
    settled = {name: np.where(changed, value, table[name]) for name, value in _SETTLED.items() if name in table.extra}
    edited = replace(table, id=np.where(changed, new, table.id), extra=table.extra | settled)
    return _one_row_a_frame(edited, text, ids[0]) if verb == "join" else edited


def _one_row_a_frame(table: Tracks, text: str, id: int) -> Tracks:
    """Keep one row of a joined track in each frame, a detection before an estimate. Two detections are an error."""
    rows = np.flatnonzero(table.id == id)
    rows = rows[np.lexsort((table.source[rows], table.frame[rows]))]
    spare = rows[1:][np.diff(table.frame[rows]) == 0]
    clashes = table.frame[spare[table.source[spare] == Source.DETECTED]]
    if len(clashes):
        raise InputError(
            f"{text!r}: both tracks are detected in {len(clashes)} frames, from {clashes[0]} to {clashes[-1]}; "
            "delete one of them there first, or swap them instead"
        )
    return table.take(np.delete(np.arange(len(table)), spare))


def _with_fresh_speeds(table: Tracks) -> Tracks:
    """Recompute the speed columns of `add_units`, which would still show the jump that an edit has removed."""
    fresh: dict[str, Any] = {}
    for name in table.extra:
        match = re.fullmatch(r"speed_(\w+)_per_(s|frame)", name)
        position = [table.extra.get(f"{axis}_{match[1]}") for axis in "xy"] if match else []
        if match and all(axis is not None and axis.dtype.kind in "if" for axis in position):
            time = table.time if match[2] == "s" else table.frame
            paths = Paths(Tracks.of(table.frame, np.array(position).T, id=table.id, time=time))
            fresh |= speed_columns("", paths.in_input_order(paths.speed), name.removeprefix("speed_"))
    return replace(table, extra={name: fresh.get(name, column) for name, column in table.extra.items()})
