"""The update step: a track takes the position, velocity and shape of its pixels, and is confirmed or deleted."""

import math
from typing import NamedTuple

from trackline.blobs.association import (
    COAST,
    DWARFED,
    PARTLY_HIDDEN,
    agility,
    hidden_offset,
    on_axes,
    stride,
    too_far,
    whole_area,
    zoom_at,
)
from trackline.core.compiler.jit import routine
from trackline.detect.background.components import Covariance, axes, centre, covariance, from_axes
from trackline.types import Image, Record, Records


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


class _Life(NamedTuple):
    """Tuned constants of confirmation and deletion."""

    stirred: float = 0.4
    """Body sizes that a track of typical size must move to be confirmed."""
    moved: float = 1.5
    """Body sizes from its birthplace, beyond which a thing is no patch of bedding and no leaf."""
    typical: tuple[float, float] = (0.4, 2.5)
    """The least area, in mean areas, and the most, in largest areas."""
    solid: float = 0.4
    """The least contrast, from 0 at the threshold to 1 for a typical object."""
    jump: float = 12.0
    """Body sizes within which a new track takes a lost one's id."""
    grace: float = 0.2
    """Seconds for which any track may stay in a blob that is too small to include it."""
    margin: float = 0.3
    """Added round each box, in standard deviations across the body."""


_LIFE = _Life()


@routine
def update_tracks(state: Record, bodies: Records, blobs: Records, rows: Records, no_update_mask: Image) -> int:
    """Correct, confirm and delete tracks. Writes a row for each one seen, and returns their number."""
    count = 0
    for index in range(state.size):
        body = bodies[index]
        if body.gone:
            continue
        if body.mass == 0.0:
            body.misses += 1
            patience = COAST if body.id and not body.at_border else 0.15 * COAST if body.id else 0.0
            body.gone = body.misses > 2 and state.time - body.seen_time > patience
            continue
        shape = correct(state, body, blobs[body.blob])
        if not body.id and _should_confirm(state, body, blobs[body.blob]):
            body.id = _assign_id(state, bodies, body)
        if body.shared and body.seconds_unsupported > _patience(state, body, blobs[body.blob]):
            _release(bodies, blobs[body.blob])
            state.missing += 1
        _write_row(state, body, shape, rows[count])
        count += 1

    kept = found = 0
    for index in range(state.size):
        if not bodies[index].gone:
            bodies[kept] = bodies[index]
            found += _is_established(bodies[kept]) and bodies[kept].misses < 3
            kept += 1
    state.size, state.missing, state.opening, state.frames = kept, state.count - found, False, state.frames + 1
    mask_tracks(state, bodies, no_update_mask, 1)
    return count


@routine
def _is_typical(state: Record, body: Record) -> bool:
    area, (least, most) = body.mean_area / zoom_at(state, body.y) ** 2, _LIFE.typical
    sized = least * state.mean_area < area < most * state.largest or not state.measured
    return bool(sized and _is_solid(state, body))


@routine
def _is_solid(state: Record, body: Record) -> bool:
    """Whether a body stands out more than noise and shadows do, which barely pass the threshold."""
    return bool(body.strength > 1.0 + _LIFE.solid * (state.strength - 1.0))


@routine
def _should_confirm(state: Record, body: Record, blob: Record) -> bool:
    """Whether to confirm a track. One of the first frame needs a typical size; a later one must also have moved."""
    if blob.parent >= 0 or (state.measured and body.mean_area > 30.0 * state.largest):
        return False
    usual = _is_typical(state, body)
    if body.initial and not state.count and body.strength > 0.75 * state.strength:  # of a smaller kind, if sampled
        usual |= state.smallest > 20.0 * state.cell**2 and 0.6 * state.smallest < body.mean_area < state.mean_area
    sharing = body.shared and (body.hits == 1 or body.seconds_alone > _LIFE.grace)  # just split off, or seen alone
    if (sharing and _is_solid(state, body)) or (usual and (body.initial or (state.missing > 0 and body.hits >= 5))):
        return True
    if usual:
        return bool(body.hits >= 3 and body.travel > _LIFE.stirred)
    return bool(
        body.hits >= 5
        and _is_solid(state, body)
        and body.travel > _LIFE.moved
        and body.mean_area > 0.3 * state.smallest
    )


@routine
def _assign_id(state: Record, bodies: Records, body: Record) -> int:
    """The id of the nearest similar track that was lost in mid-picture just before this one began; else a new id."""
    nearest, least = -1, _LIFE.jump * math.sqrt(body.mean_area)
    for index in range(state.size):
        lost = bodies[index]
        if lost.gone or not lost.id or lost.at_border or lost.seen_time >= body.birth_time or lost.mass:
            continue
        distance = math.hypot(body.birth_x - lost.seen_x, body.birth_y - lost.seen_y)
        alike = lost.arena == body.arena and abs(math.log(body.mean_area / lost.mean_area)) < 0.7
        if alike and distance < least and not too_far(state, lost, body.birth_x, body.birth_y, body.birth_time):
            nearest, least = index, distance
    edge = min(body.birth_x, body.birth_y, state.width - body.birth_x, state.height - body.birth_y)
    if nearest < 0 or edge < body.major:
        state.ids += 1
        return int(state.ids)
    bodies[nearest].gone, body.travel = True, max(body.travel, bodies[nearest].travel)
    return int(bodies[nearest].id)


@routine
def _patience(state: Record, body: Record, blob: Record) -> float:
    """Seconds for which a track may stay in a blob whose area is too small to include it."""
    if state.count and state.missing >= 0:  # one object may lie on another, if it has been seen to exist
        return float(_LIFE.grace + body.seconds_alone)
    return float(
        _LIFE.grace
        + body.seconds_alone * (1.0 if body.mean_area < DWARFED * blob.mass else 0.0 if body.at_border else 0.25)
    )


@routine
def _release(bodies: Records, blob: Record) -> None:
    """Release the youngest of the tracks that a blob is too small to hold."""
    member, weakest = blob.member, -1
    for _ in range(blob.members):
        body = bodies[member]
        if body.seconds_unsupported and (
            weakest < 0 or (body.seconds_alone, -body.id) < (bodies[weakest].seconds_alone, -bodies[weakest].id)
        ):
            weakest = member
        body.seconds_unsupported, member = 0.0, body.next
    bodies[weakest].released = True


@routine
def _write_row(state: Record, body: Record, shape: Covariance, row: Record) -> None:
    margin = _LIFE.margin * body.minor
    half_width, half_height = 2.0 * math.sqrt(shape[0]) + margin, 2.0 * math.sqrt(shape[2]) + margin
    row.box[0], row.box[1] = body.x - half_width, body.y - half_height
    row.box[2], row.box[3] = body.x + half_width, body.y + half_height
    row.score = (0.9 if body.id else 0.45) if _is_typical(state, body) else (0.8 if body.id else 0.2)
    contrast = body.sum_strength / body.mass / state.strength  # low for shadows and mirror images
    row.belief = min(contrast, 1.0) * min(body.mean_area / (0.6 * state.smallest * zoom_at(state, body.y) ** 2), 1.0)
    row.area, row.angle, row.grey = body.mass, math.degrees(body.angle), body.sum_grey / body.mass
    row.serial, row.id, row.arena, row.shared = body.serial, body.id or -1, body.arena, body.shared


@routine
def _is_established(body: Record) -> bool:
    return bool(body.id and (body.initial or body.travel > _LIFE.moved))


@routine
def mask_tracks(state: Record, bodies: Records, no_update_mask: Image, value: int) -> None:
    """Keep the background from learning objects at rest, by a `value` of 1 round each; 0 takes that back.

    Objects that never moved join the background, unless fewer than `count` are found.
    """
    height, width = no_update_mask.shape
    for index in range(state.size):
        body = bodies[index]
        if body.misses == 0 and _is_solid(state, body) and (_is_established(body) or state.missing > 0):
            x, y, radius = int(body.x / state.cell), int(body.y / state.cell), int(3.0 * body.major / state.cell) + 2
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                row = no_update_mask[v, max(x - radius, 0) : max(min(x + radius + 1, width), 0)]
                for u in range(len(row)):
                    row[u] = value
