"""Moving a body to its pixels, and learning its velocity and looks from them."""

import math

from trackline.blobs.association import PARTLY_HIDDEN, agility, hidden_offset, on_axes, stride, zoom_at
from trackline.blobs.swap_check import note_alone
from trackline.core.compiler.jit import routine
from trackline.detect.background.moments import Spread, axes, centre, from_axes, spread
from trackline.types import Record


@routine
def correct(herd: Record, body: Record, blob: Record) -> Spread:
    """Move a body to its pixels and learn from them. Returns its shape in this frame."""
    (x, y), shape = centre(body), spread(body, herd.cell)
    major, minor, angle = axes(shape)
    body.at_border = min(blob.x1, blob.y1, herd.width - blob.x2, herd.height - blob.y2) < 2.0 * herd.cell
    body.at_border &= min(x, y, herd.width - x, herd.height - y) < 2.0 * body.major
    hidden = body.id > 0 and body.mass < PARTLY_HIDDEN * body.usual and not (body.shared or body.at_border)
    if hidden:
        dx, dy = hidden_offset(body, x, y, shape)
        x, y = body.x + dx + 0.2 * (x - body.x - dx), body.y + dy + 0.2 * (y - body.y - dy)
        angle = angle if major > 0.8 * body.major else body.angle
        shape = from_axes(body.major, body.minor, angle)
    if body.hits:
        if body.id and body.hits > 3 and not (body.shared or body.misses or hidden):
            _learn_errors(herd, body, x, y, body.sum_grey / body.mass)
        zoom = zoom_at(herd, y) / zoom_at(herd, body.seen_y)
        body.usual, body.major, body.minor = body.usual * zoom * zoom, body.major * zoom, body.minor * zoom
        blend = max(0.08 + 0.17 * agility(herd) if body.shared or body.pieced or hidden else 0.5, 1.0 / body.hits)
        body.vx += blend * ((x - body.seen_x) / (herd.time - body.seen_time) - body.vx)
        body.vy += blend * ((y - body.seen_y) / (herd.time - body.seen_time) - body.vy)
    body.x, body.y, body.angle = x, y, angle
    body.seen_x, body.seen_y, body.seen_time = x, y, herd.time
    body.hits, body.misses = body.hits + 1, 0
    if not body.shared:
        _learn_alone(herd, body, blob, major, minor, hidden)
    return shape


@routine
def _learn_alone(herd: Record, body: Record, blob: Record, major: float, minor: float, hidden: bool) -> None:
    x, y, grey = body.x, body.y, body.sum_grey / body.mass
    if blob.host >= 0 and not body.id:  # it must prove itself away from its host
        body.birth_x, body.birth_y, body.travel = x, y, 0.0
    body.carried, body.evicted = 0.0, False
    body.credit += herd.step if blob.host < 0 and not hidden else 0.0
    if not (hidden or body.pieced or min(blob.x1, blob.y1, herd.width - blob.x2, herd.height - blob.y2) < herd.cell):
        note_alone(herd, body, major, zoom_at(herd, y))
    moved = math.hypot(x - body.birth_x, y - body.birth_y)
    body.travel = max(body.travel, moved / math.sqrt(max(body.usual, body.mass, 0.3 * herd.usual)))
    # A sudden change of mass is more often a stranger or an obstacle than growth.
    steady = abs(math.log(body.mass / body.usual)) < 0.35 and not body.pieced
    rate = max(0.1 if steady else 0.015 if hidden else 0.03, 1.0 / body.hits)
    if body.at_border or body.credit < 0.5:
        rate = max(rate, 0.5 if body.mass > body.usual else 0.0)
    if body.pieced and body.usual > 0.75 * herd.usual * zoom_at(herd, y) ** 2:
        rate = 0.0  # or its outline would stretch to hold two things that drift apart
    body.usual += rate * (body.mass - body.usual)
    body.major += rate * (major - body.major)
    body.minor += rate * (minor - body.minor)
    body.grey += rate * (grey - body.grey)
    body.strength += rate * (body.sum_strength / body.mass - body.strength)


@routine
def _learn_errors(herd: Record, body: Record, x: float, y: float, grey: float) -> None:
    """Fish err along their length and walkers across theirs; some outlines are constant and some are not."""
    along, across = on_axes(body, x - body.x, y - body.y)
    herd.along = _towards(herd.along, along / stride(herd, body), 0.06)
    herd.across = _towards(herd.across, across / stride(herd, body), 0.06)
    herd.mass_error = _towards(herd.mass_error, math.log(body.mass / body.usual), 0.04)
    herd.grey_error = _towards(herd.grey_error, grey - body.grey, 2.0)


@routine
def _towards(scale: float, error: float, least: float) -> float:
    return max(scale + 0.01 * (min(1.25 * abs(error), 4.0 * scale) - scale), least)
