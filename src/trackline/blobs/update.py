"""The correction step: a track takes the position, velocity and shape of its pixels."""

import math
from typing import NamedTuple

from trackline.blobs.association import PARTLY_HIDDEN, agility, hidden_offset, on_axes, stride, whole_area, zoom_at
from trackline.core.compiler.jit import routine
from trackline.detect.background.components import Covariance, axes, centre, covariance, from_axes
from trackline.types import Record


class _Rates(NamedTuple):
    """The share of each new measurement that is taken up."""

    velocity: float = 0.5
    unsure_velocity: tuple[float, float] = (0.08, 0.25)
    """In a shared blob, in fragments or half hidden: for steady objects, and for agile ones."""
    shape: float = 0.1
    unsure_shape: float = 0.03
    """When the area has jumped, which is more often a stranger or an obstacle than growth."""
    growth: float = 0.5
    """For an object that is still coming into view."""
    errors: float = 0.01
    persistence: float = 0.002


_RATES = _Rates()
_LARGE = 0.15  # of the picture's shorter side; a larger body has no room to prove itself by its own size


@routine
def correct(state: Record, body: Record, blob: Record) -> Covariance:
    """Update a track from the moments of its pixels. Returns the covariance of its ellipse in this frame."""
    (x, y), shape = centre(body), covariance(body, state.cell)
    major, minor, angle = axes(shape)
    body.at_border = min(blob.x1, blob.y1, state.width - blob.x2, state.height - blob.y2) < 2.0 * state.cell
    body.at_border &= min(x, y, state.width - x, state.height - y) < 2.0 * body.major
    hidden = body.id > 0 and body.mass < PARTLY_HIDDEN * whole_area(state, body) and not (body.shared or body.at_border)
    if hidden:
        dx, dy = hidden_offset(body, x, y, shape)
        x, y = body.x + dx, body.y + dy
        angle = body.angle
        shape = from_axes(body.major, body.minor, angle)
    if body.hits:
        if body.id and body.hits > 3 and not (body.shared or body.misses or hidden):
            _learn_errors(state, body, x, y, body.sum_grey / body.mass)
        zoom = zoom_at(state, y) / zoom_at(state, body.seen_y)
        body.mean_area, body.major, body.minor = body.mean_area * zoom * zoom, body.major * zoom, body.minor * zoom
        steady, agile = _RATES.unsure_velocity
        unsure = body.shared or body.fragmented or hidden
        blend = max(steady + (agile - steady) * agility(state) if unsure else _RATES.velocity, 1.0 / body.hits)
        body.vx += blend * ((x - body.seen_x) / (state.time - body.seen_time) - body.vx)
        body.vy += blend * ((y - body.seen_y) / (state.time - body.seen_time) - body.vy)
    body.x, body.y, body.angle = x, y, angle
    body.seen_x, body.seen_y, body.seen_time = x, y, state.time
    body.hits, body.misses = body.hits + 1, 0
    if not body.shared:
        _learn_alone(state, body, blob, major, minor, hidden)
    return shape


@routine
def _learn_alone(state: Record, body: Record, blob: Record, major: float, minor: float, hidden: bool) -> None:
    x, y, grey = body.x, body.y, body.sum_grey / body.mass
    if blob.parent >= 0 and not body.id:  # it must prove itself away from its parent
        body.birth_x, body.birth_y, body.travel = x, y, 0.0
    body.seconds_unsupported, body.released = 0.0, False
    body.seconds_alone += state.step if blob.parent < 0 and not hidden else 0.0
    moved = math.hypot(x - body.birth_x, y - body.birth_y)
    size = math.sqrt(max(body.mean_area, body.mass, 0.3 * state.mean_area))
    body.travel = max(body.travel, moved / min(size, _LARGE * min(state.width, state.height)))
    steady = abs(math.log(body.mass / body.mean_area)) < 0.35 and not body.fragmented
    rate = max(_RATES.shape if steady else _RATES.unsure_shape, 1.0 / body.hits)
    if body.at_border or body.seconds_alone < 0.5:
        rate = max(rate, _RATES.growth if body.mass > body.mean_area else 0.0)
    zoom = zoom_at(state, y)
    if body.fragmented and (body.mean_area > 0.75 * state.mean_area * zoom**2 or body.major > state.major * zoom):
        rate = 0.0  # or its outline would stretch to hold two things that drift apart
    body.mean_area += rate * (body.mass - body.mean_area)
    body.major += rate * (major - body.major)
    body.minor += rate * (minor - body.minor)
    body.grey += rate * (grey - body.grey)
    body.strength += rate * (body.sum_strength / body.mass - body.strength)


@routine
def _learn_errors(state: Record, body: Record, x: float, y: float, grey: float) -> None:
    """Update the running scales of the prediction errors, which all tracks share."""
    along, across = on_axes(body, x - body.x, y - body.y)
    dx, dy, scale = body.vx * state.step, body.vy * state.step, stride(state, body) ** 2
    state.step_products += _RATES.persistence * (
        (dx * (x - body.seen_x) + dy * (y - body.seen_y)) / scale - state.step_products
    )
    state.step_squares += _RATES.persistence * ((dx * dx + dy * dy) / scale - state.step_squares)
    state.along = _towards(state.along, along / stride(state, body), 0.06)
    state.across = _towards(state.across, across / stride(state, body), 0.06)
    state.mass_error = _towards(state.mass_error, math.log(body.mass / body.mean_area), 0.04)
    state.grey_error = _towards(state.grey_error, grey - body.grey, 2.0)


@routine
def _towards(scale: float, error: float, least: float) -> float:
    return max(scale + _RATES.errors * (min(1.25 * abs(error), 4.0 * scale) - scale), least)
