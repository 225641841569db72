"""Named places in the picture, as the settings file gives them: regions (zones, arenas) and lines."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackline.errors import InputError, unknown
from trackline.types import Floats, Size

MAX_CORNERS = 1000
ANCHORS = {"centre": 0.5, "bottom": 1.0, "top": 0.0}
"""The points of a box that a place can test, as shares of its height from the top, midway across."""
PATIENCE, PATIENCE_ROWS = 20.0, 30
"""For zones and lines, a track has ended once it is unseen for so many seconds, and so many tracked frames."""
_log = logging.getLogger(__name__)
_MAX_COORDINATE = 1e9

_FORMS = {
    "circle": "circle = [x, y, radius]",
    "rectangle": "rectangle = [x1, y1, x2, y2]",
    "polygon": "polygon = [[x, y], [x, y], [x, y], ...]",
    "line": "line = [[x1, y1], [x2, y2]]",
}


@dataclass(frozen=True)
class Region:
    """A circle, rectangle or polygon in upright pixels. Regions that share an edge share no point."""

    name: str
    shape: str
    """``circle``, ``rectangle`` or ``polygon``."""
    numbers: tuple[float, ...]
    """x, y, radius; or x1, y1, x2, y2; or x, y of each corner in turn."""
    anchor: str | None = field(default=None, kw_only=True)
    """The point of a box that is tested: one of `ANCHORS`. None is the centre, or the ground plane's anchor."""

    def contains(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Whether each of (N, 2) x, y points is inside."""
        x, y = np.asarray(points, np.float64).reshape(-1, 2).T
        return self._contains(x, y)

    def mask(self, size: Size, scale: float = 1.0) -> NDArray[np.bool_]:
        """(height, width): the pixels whose centres are inside, in a picture of `size` drawn at `scale`."""
        x, y = ((np.arange(side) + 0.5) / scale for side in size)
        return self._contains(x[None, :], y[:, None])

    @property
    def outline(self) -> Floats:
        """(K, 2) corners, for drawing."""
        if self.shape == "circle":
            x, y, radius = self.numbers
            angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
            return np.column_stack([x + radius * np.cos(angle), y + radius * np.sin(angle)])
        if self.shape == "rectangle":
            x1, y1, x2, y2 = self.numbers
            return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
        return np.reshape(self.numbers, (-1, 2))

    def to_table(self) -> dict[str, Any]:
        """The table that `read_regions` reads back."""
        numbers = self.outline.tolist() if self.shape == "polygon" else list(self.numbers)
        return {self.shape: numbers} | ({"anchor": self.anchor} if self.anchor else {})

    def _contains(self, x: Floats, y: Floats) -> NDArray[np.bool_]:
        if self.shape == "circle":
            centre_x, centre_y, radius = self.numbers
            return (x - centre_x) ** 2 + (y - centre_y) ** 2 < radius**2
        # Even-odd rule: count the edges that a ray to the right of the point crosses.
        corners = self.outline
        inside = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.bool_)
        for edge in zip(corners.tolist(), np.roll(corners, 1, axis=0).tolist()):
            (x1, y1), (x2, y2) = sorted(edge)  # either direction then rounds alike
            if y1 != y2:
                inside ^= ((y1 > y) != (y2 > y)) & (x < x1 + (y - y1) * (x2 - x1) / (y2 - y1))
        return inside


@dataclass(frozen=True)
class Line:
    """A segment whose crossings are counted.

    Facing from `start` to `end` on the screen, a crossing from left to right is the first of `directions`.
    """

    name: str
    start: tuple[float, float]
    end: tuple[float, float]
    directions: tuple[str, str] = ("in", "out")
    anchor: str | None = None
    """As for `Region`."""

    @property
    def outline(self) -> Floats:
        """(2, 2) its ends."""
        return np.array([self.start, self.end], np.float64)

    def to_table(self) -> dict[str, Any]:
        """The table that `read_lines` reads back."""
        table = {"line": self.outline.tolist(), "directions": list(self.directions)}
        return table | ({"anchor": self.anchor} if self.anchor else {})


Zones = Sequence[Region] | Mapping[str, Any]
Lines = Sequence[Line] | Mapping[str, Any]
Place = TypeVar("Place", bound=Region | Line)


def anchor_points(box: Floats, anchor: str | None) -> Floats:
    """(N, 2) the anchor of each of (N, 4) x1, y1, x2, y2 boxes."""
    share = ANCHORS[anchor or "centre"]
    return np.column_stack([(box[:, 0] + box[:, 2]) / 2, box[:, 1] * (1 - share) + box[:, 3] * share])


def with_anchors(places: Sequence[Place], default: str) -> tuple[Place, ...]:
    """The places, with the `default` anchor for those that name none."""
    return tuple(replace(place, anchor=place.anchor or default) for place in places)


def warn_of_stray_places(places: Sequence[Region | Line], size: Size | None, box: Floats | None = None) -> None:
    """Warn of places that are given in fractions, or lie outside the picture. With no `size`, outside all of `box`."""
    corners = np.empty((0, 2)) if box is None else box[np.isfinite(box).all(axis=1)].reshape(-1, 2)
    if not (places and (size or len(corners))):
        return
    low, high = np.array([(0, 0), size] if size else [corners.min(axis=0), corners.max(axis=0)])
    where = f"the picture, which is {size[0]} x {size[1]} pixels" if size else "the area that the tracks cover"
    for place in places:
        name = f"{'line' if isinstance(place, Line) else 'zone'} {place.name}"
        if np.abs(place.outline).max() <= 1.5 and high.max() > 10:
            _log.warning("The %s seems to be in fractions of the picture: give it in pixels.", name)
        elif (place.outline.min(axis=0) >= high).any() or (place.outline.max(axis=0) < low).any():
            _log.warning("The %s lies outside %s.", name, where)


def read_anchor(table: Mapping[str, Any], place: str) -> str | None:
    """The anchor that a table names, if any."""
    anchor = str(table["anchor"]).strip().lower().replace("center", "centre") if "anchor" in table else None
    if anchor is not None and anchor not in ANCHORS:
        raise unknown(f"anchor of {place}", table["anchor"], ANCHORS, {"feet": "bottom", "middle": "centre"})
    return anchor


def read_regions(tables: object, section: str = "zones") -> tuple[Region, ...]:
    """Regions from ``{name: {"circle" | "rectangle" | "polygon": numbers}}``, or as they are; errors name `section`."""
    if isinstance(tables, list | tuple | None) and all(isinstance(region, Region) for region in tables or ()):
        return tuple(tables or ())
    regions = []
    for name, table in _named_tables(tables, section, _FORMS["circle"]).items():
        place, shapes = f"{section}.{name}", ("circle", "rectangle", "polygon")
        anchor, table = read_anchor(table, place), {key: value for key, value in table.items() if key != "anchor"}
        if len(table) != 1 or next(iter(table)) not in shapes:
            forms = "; ".join(_FORMS[shape] for shape in shapes)
            raise InputError(f"{place} has {', '.join(table) or 'nothing'}, but needs exactly one of: {forms}")
        [(shape, value)] = table.items()
        numbers = _numbers(value, shape, place)
        region = Region(name, shape, tuple(numbers.ravel().tolist()), anchor=anchor)
        corners = region.outline
        if (shape == "circle" and numbers[2] <= 0) or np.linalg.matrix_rank(corners - corners[0]) < 2:
            raise InputError(f"{place} has no area: {shape} = {value}")
        if shape == "rectangle" and (numbers[2:] < numbers[:2]).any():
            raise InputError(f"{place} is {value}: give two corners, not a width and height, as in {_FORMS[shape]}")
        regions.append(region)
    return tuple(regions)


def read_lines(tables: object) -> tuple[Line, ...]:
    """Lines from ``{name: {"line": [[x1, y1], [x2, y2]], "directions": ["in", "out"]}}``, or as they are."""
    if isinstance(tables, list | tuple | None) and all(isinstance(line, Line) for line in tables or ()):
        return tuple(tables or ())
    lines = []
    for name, table in _named_tables(tables, "lines", _FORMS["line"]).items():
        place = f"lines.{name}"
        if "line" not in table or table.keys() - {"line", "directions", "anchor"}:
            raise InputError(f"{place} has {', '.join(table) or 'nothing'}, but needs {_FORMS['line']}")
        (x1, y1), (x2, y2) = _numbers(table["line"], "line", place).tolist()
        if (x1, y1) == (x2, y2):
            raise InputError(f"{place} has no length: give two different points")
        match table.get("directions", Line.directions):
            case [str(first), str(second)] if first != second:
                lines.append(Line(name, (x1, y1), (x2, y2), (first, second), read_anchor(table, place)))
            case other:
                raise InputError(f'{place}.directions is {other!r}: give two different names, such as ["in", "out"]')
    return tuple(lines)


def _named_tables(tables: object, section: str, example: str) -> Mapping[str, Mapping[str, Any]]:
    if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
        raise InputError(f"{section} must hold one named table each: write [{section}.NAME], and under it {example}")
    return tables


def _numbers(value: Any, shape: str, place: str) -> Floats:
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if shape == "polygon":
        fits = numbers.shape[1:] == (2,) and 3 <= len(numbers) <= MAX_CORNERS
    else:
        fits = numbers.shape == {"circle": (3,), "rectangle": (4,), "line": (2, 2)}[shape]
    if not fits or not (np.abs(numbers) < _MAX_COORDINATE).all():
        limit = f", with at most {MAX_CORNERS} corners" if shape == "polygon" else ""
        raise InputError(f"{place} is {value!r:.80}: write {_FORMS[shape]} in pixels{limit}")
    return numbers
