"""The ground plane: a homography from the picture to flat ground, fitted to four or more marked places."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackline.checks import check, check_unit
from trackline.errors import InputError, unknown
from trackline.regions import MAX_CORNERS, read_anchor
from trackline.types import Floats

KM_PER_H = 3.6
"""In a metre a second."""

_KEYS = ("picture", "world", "unit", "anchor")
_FORM = 'picture = [[x, y], ...] in pixels, world = [[x, y], ...] on the ground, and unit = "m"'
_LEAST_SPREAD = 0.01
"""Places count as in a line if the second smallest singular value of their equations is under this share of the first.
"""
_MOST_ERROR = 0.1
"""A fit is refused if its error is more than this share of the places' distance from their middle."""
_FARTHEST = 20
"""Positions are left out from this many times the depth of the farthest place, where one pixel covers too much."""

_Points = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Ground:
    """The same places in the picture, in pixels, and on the ground, in `unit`."""

    picture: _Points
    world: _Points
    unit: str = "m"
    anchor: str = "bottom"
    """The point of a box that touches the ground. It is also the default for zones and lines."""

    @cached_property
    def to_picture_matrix(self) -> Floats:
        """(3, 3) homography from the ground to the picture. The third coordinate grows with depth."""
        return _fit(np.array(self.world), np.array(self.picture))

    def to_world(self, points: ArrayLike) -> Floats:
        """(N, 2) ground positions of (N, 2) pixel positions; NaN at and beyond the horizon."""
        inverse = np.asarray(np.linalg.inv(self.to_picture_matrix), np.float64)
        nearness = _project(inverse, self.picture)[1].min()
        world, weight = _project(inverse, points)
        return np.where(weight[:, None] > nearness / _FARTHEST, world, np.nan)

    def to_picture(self, points: ArrayLike) -> Floats:
        """(N, 2) pixel positions of (N, 2) ground positions; NaN behind the camera."""
        picture, depth = _project(self.to_picture_matrix, points)
        return np.where(depth[:, None] > 0, picture, np.nan)

    @property
    def errors(self) -> Floats:
        """Per place, how far the fit puts it from its stated position, in `unit`. Four places always fit exactly."""
        return np.asarray(np.linalg.norm(self.to_world(self.picture) - self.world, axis=1))

    @property
    def error(self) -> float:
        """The root mean square of `errors`."""
        return float(np.sqrt(np.mean(self.errors**2)))

    def describe(self) -> str:
        """How well the places fit, in a sentence."""
        if len(self.world) == 4:
            return "The ground has 4 places, which always fit exactly: mark a fifth to check them."
        return f"The ground fits its {len(self.world)} places with an error of {self.error:.2g} {self.unit} (RMS)."

    def to_table(self) -> dict[str, Any]:
        """The table that `read_ground` reads back."""
        places = {name: np.array(getattr(self, name)).tolist() for name in ("picture", "world")}
        return places | {"unit": self.unit} | ({} if self.anchor == "bottom" else {"anchor": self.anchor})


def read_ground(table: object) -> Ground | None:
    """A `Ground` from ``{"picture": [[x, y], ...], "world": [[x, y], ...], "unit": "m"}``, or as it is."""
    if table is None or isinstance(table, Ground):
        return table
    if not isinstance(table, Mapping):
        raise InputError(f"ground must be a table: write [ground], and under it {_FORM}")
    for key in table.keys() - set(_KEYS):
        raise unknown("key of ground", key, _KEYS)
    picture, world = (_places(table.get(name), name) for name in ("picture", "world"))
    if len(picture) != len(world):
        raise InputError(f"ground has {len(picture)} places in picture and {len(world)} in world: give each in both")
    check_unit(unit := check("ground.unit", table.get("unit", "m"), str))
    ground = Ground(picture, world, unit, read_anchor(table, "ground") or "bottom")
    if not (_project(ground.to_picture_matrix, world)[1] > 0).all() or not np.isfinite(ground.errors).all():
        raise InputError("ground's places cannot lie on one plane: list them in the same order in picture and world")
    if ground.error > _MOST_ERROR / _normaliser(np.array(world))[0, 0]:
        raise InputError(
            f"ground's places do not fit one plane: the error is {ground.error:.2g} {unit}, and largest at place "
            f"{ground.errors.argmax() + 1}. Check the numbers, and their order in picture and world"
        )
    return ground


def _places(value: Any, name: str) -> _Points:
    try:
        points = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not 4 <= len(points) <= MAX_CORNERS or not (np.abs(points) < 1e12).all():
        raise InputError(f"ground.{name} is {value!r:.80}: give 4 to {MAX_CORNERS} places, as {_FORM}")
    # Each axis is scaled to one spread, so that a long, narrow road passes and a slanted line does not.
    unit, extent, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    even = unit * np.sqrt(len(points))
    strength = np.linalg.svd(_equations(even, even), compute_uv=False)
    if extent[1] <= 0.2 * _LEAST_SPREAD * extent[0] or strength[7] < _LEAST_SPREAD * strength[0]:
        raise InputError(f"ground.{name} has its places in a line: mark four of which no three are in a line")
    return tuple((x, y) for x, y in points.tolist())


def _project(matrix: Floats, points: ArrayLike) -> tuple[Floats, Floats]:
    """The (N, 2) images of points under a homography, and their third coordinates before the division."""
    mapped = np.asarray(points, np.float64).reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        return mapped[:, :2] / mapped[:, 2:], mapped[:, 2]


def _normaliser(points: Floats) -> Floats:
    """The similarity that moves points to a mean of 0 and a root mean square distance of 1."""
    middle = points.mean(axis=0)
    scale = 1 / np.sqrt(((points - middle) ** 2).sum(axis=1).mean())
    return np.array([[scale, 0, -scale * middle[0]], [0, scale, -scale * middle[1]], [0, 0, 1]])


def _equations(source: Floats, target: Floats) -> Floats:
    """(2N, 9) rows A with A h = 0, for the homography h from `source` to `target`."""
    ones = np.column_stack([source, np.ones(len(source))])
    return np.block([[ones, 0 * ones, -target[:, :1] * ones], [0 * ones, ones, -target[:, 1:] * ones]])


def _fit(world: Floats, picture: Floats) -> Floats:
    """The normalised direct linear transform (DLT), reweighted so that it minimises the error in pixels."""
    from_world, from_picture = _normaliser(world), _normaliser(picture)
    source, target = _project(from_world, world)[0], _project(from_picture, picture)[0]
    equations, depth = _equations(source, target), np.ones(len(world))
    for _ in range(5):
        weighted = equations / np.tile(np.maximum(np.abs(depth), 1e-6), 2)[:, None]
        matrix = np.linalg.eigh(weighted.T @ weighted)[1][:, 0].reshape(3, 3)
        depth = _project(matrix, source)[1]
    return np.asarray(np.linalg.inv(from_picture) @ matrix @ from_world * np.sign(np.median(depth)))
