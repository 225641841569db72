"""Arenas: regions of the picture that no track leaves."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from trackline.checks import check
from trackline.errors import InputError
from trackline.indexing import renumber
from trackline.regions import Region, read_regions
from trackline.tables import Detections, Tracks
from trackline.types import Ints

MAX_COUNT = 1000
_MAX_ROWS, _MAX_COLUMNS = 52, 100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arena(Region):
    """A region that no track leaves."""

    count: int | None = None
    """The number of objects in it, if known."""

    def to_table(self) -> dict[str, Any]:
        """The table that `read_arenas` reads back."""
        return super().to_table() | ({} if self.count is None else {"count": self.count})


def read_arenas(tables: object) -> tuple[Arena, ...]:
    """Arenas from the tables of a settings file, or from `Region` objects.

    Besides its shape, a table may have a ``count``. With ``grid = [rows, columns]`` and ``step = [dx, dy]`` in pixels,
    the shape is the top left one of a grid, whose arenas are named NAME_A1, NAME_A2... row by row.
    """
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        return tuple(Arena(**vars(region)) for region in read_regions(tables, "arenas"))
    arenas: list[Arena] = []
    for name, table in tables.items():
        shape = {key: value for key, value in table.items() if key not in ("count", "grid", "step")}
        [region] = read_regions({name: shape}, "arenas")
        count = check(f"arenas.{name}.count", table.get("count"), Annotated[int, 0, MAX_COUNT] | None)
        arena = Arena(**vars(region), count=count)
        arenas += _grid(arena, table.get("grid"), table.get("step")) if table.keys() & {"grid", "step"} else [arena]
    names, uses = np.unique([arena.name for arena in arenas], return_counts=True)
    if uses.max(initial=0) > 1:
        raise InputError(f"two arenas are named {names[uses.argmax()]}: rename one")
    return tuple(arenas)


def _grid(first: Arena, grid: Any, step: Any) -> list[Arena]:
    place = f"arenas.{first.name}"
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in (grid, step)):
        raise InputError(f"{place} needs both grid = [rows, columns] and step = [dx, dy], in pixels between centres")
    rows = check(f"the rows of {place}.grid", grid[0], Annotated[int, 1, _MAX_ROWS])
    columns = check(f"the columns of {place}.grid", grid[1], Annotated[int, 1, _MAX_COLUMNS])
    dx, dy = (check(f"{place}.step", value, Annotated[float, -1e6, 1e6]) for value in step)
    if (columns > 1 and not dx) or (rows > 1 and not dy):
        raise InputError(f"{place}.step is {step}, so its arenas lie on one another: give [dx, dy] between centres")
    arenas = []
    for row, column in np.ndindex(rows, columns):
        shift = (column * dx, row * dy)
        numbers = np.add(first.numbers, (*shift, 0) if first.shape == "circle" else shift * (len(first.numbers) // 2))
        letters = "A" * (row // 26) + chr(ord("A") + row % 26)
        arenas.append(replace(first, name=f"{first.name}_{letters}{column + 1}", numbers=tuple(numbers.tolist())))
    return arenas


def arena_counts(arenas: Sequence[Region]) -> list[int]:
    """Each arena's count; an empty list if they have none."""
    counts = {arena.name: getattr(arena, "count", None) for arena in arenas}
    given = [count for count in counts.values() if count is not None]
    for name, count in counts.items():
        if given and count is None:
            raise InputError(f"arenas.{name} has no count, but another arena has: give every arena one, or none")
    return given


def total_count(count: int | None, arenas: Sequence[Region]) -> int | None:
    """The number of objects in all: the sum of the arenas' counts if they have them, else `count`."""
    if not (counts := arena_counts(arenas)):
        return count
    if not 1 <= sum(counts) <= MAX_COUNT:
        raise InputError(f"the arenas' counts add up to {sum(counts)}: the total must be from 1 to {MAX_COUNT:,}")
    if count not in (None, sum(counts)):
        raise InputError(f"--count is {count}, but the arenas' counts add up to {sum(counts)}: leave out --count")
    return sum(counts)


def warn_of_empty_arenas(tracks: Tracks, arenas: Sequence[Region]) -> None:
    """Name the arenas that have no row, unless their count is 0."""
    occupied = set(tracks.extra.get("arena", np.zeros(0)).tolist())
    if empty := [arena.name for arena in arenas if arena.name not in occupied and getattr(arena, "count", 1) != 0]:
        _log.warning("Nothing was found in arena %s. Look at --preview, and check the count.", listing(empty))


def listing(names: Sequence[object]) -> str:
    """The first few names with commas between, for a message."""
    return ", ".join(map(str, names[:10])) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def confine(tracks: Tracks, arenas: Sequence[Region]) -> Tracks:
    """`tracks` with an ``arena`` column, no row centred outside the arenas, and a new id wherever one crossed a wall.

    Where arenas overlap, the first counts. Ids are renumbered from 1 in order of appearance.
    """
    if not arenas:
        return tracks
    names, where = np.array([arena.name for arena in arenas]), _locate(tracks, arenas)
    inside, where = tracks.take(where >= 0), where[where >= 0]
    evidence = tracks.evidence
    if evidence is not None:
        found = _locate(evidence.detections, arenas)
        chain = np.where((found >= 0) & (evidence.track_serial > 0), _number(evidence.track_serial, found), 0)
        labelled = replace(evidence.detections, extra=evidence.detections.extra | {"arena": names[found]})
        evidence = replace(evidence, detections=labelled, track_serial=chain)
    extra = inside.extra | {"arena": names[where]}
    return replace(inside, id=_number(inside.id, where), extra=extra, evidence=evidence)


def _locate(table: Detections, arenas: Sequence[Region]) -> Ints:
    """The index of each row's arena, or -1."""
    where, centres = np.full(len(table), -1), table.centre
    for index, arena in reversed(list(enumerate(arenas))):
        where[arena.contains(centres)] = index
    return where


def _number(ids: Ints, where: Ints) -> Ints:
    """1, 2, 3... for each pair of id and arena, in order of appearance."""
    return renumber(np.unique(ids, return_inverse=True)[1] * (where.max(initial=0) + 2) + where)
