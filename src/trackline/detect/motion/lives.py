"""Correcting the bodies, and deciding which are animals, which have left, and where the background must not learn."""

import math

from trackline.core.arrays import Image, Record, Records
from trackline.core.jit import lean_kernel, routine
from trackline.detect.motion.matching import COAST, PARTLY_HIDDEN, hidden_offset, on_axes, stride, too_far, zoom_at
from trackline.detect.motion.moments import Spread, axes, centre, from_axes, spread
from trackline.detect.motion.parting import note_alone, review

_ROVING = 1.5  # body sizes from its birthplace, beyond which a thing is no patch of bedding and no leaf
_MARGIN = 0.15  # of a body's half width, round its box


@lean_kernel
def conclude(herds: Records, bodies: Records, blobs: Records, rows: Records, shelter: Image) -> int:
    """Update every body from its sums, write a row for each one seen and return their number."""
    herd, count = herds[0], 0
    for index in range(herd.size):
        body = bodies[index]
        if body.gone:
            continue
        if body.mass == 0.0:
            body.misses += 1
            patience = COAST if body.id and not body.at_border else 0.15 * COAST if body.id else 0.0
            body.gone = body.misses > 2 and herd.time - body.seen_time > patience
            continue
        shape = _correct(herd, body, blobs[body.blob])
        if not body.id and _is_animal(herd, body, blobs[body.blob]):
            body.id = _identity(herd, bodies, body)
        if body.shared and (herd.missing < 0 or not herd.count) and body.carried > _patience(body, blobs[body.blob]):
            _evict(bodies, blobs[body.blob])
            herd.missing += 1
        _describe(herd, body, shape, rows[count])
        count += 1

    for index in range(herd.size):
        review(herd, bodies, bodies[index])
    kept = animals = 0
    for index in range(herd.size):
        if not bodies[index].gone:
            bodies[kept] = bodies[index]
            animals += _is_settled(bodies[kept]) and bodies[kept].misses < 3
            kept += 1
    herd.size, herd.missing, herd.opening, herd.frames = kept, herd.count - animals, False, herd.frames + 1
    _shelter(herd, bodies, shelter)
    return count


@routine
def _correct(herd: Record, body: Record, blob: Record) -> Spread:
    """Move a body to its pixels and learn from them. Returns its shape in this frame."""
    (x, y), shape = centre(body), spread(body, herd.cell)
    major, minor, angle = axes(shape)
    grey = body.sum_grey / body.mass
    body.at_border = min(blob.x1, blob.y1, herd.width - blob.x2, herd.height - blob.y2) < 2.0 * herd.cell
    body.at_border &= min(x, y, herd.width - x, herd.height - y) < 2.0 * body.major
    hidden = body.id and body.mass < PARTLY_HIDDEN * body.usual and not (body.shared or body.at_border)
    if hidden:
        dx, dy = hidden_offset(body, x, y, shape)
        x, y = body.x + dx + 0.15 * (x - body.x - dx), body.y + dy + 0.15 * (y - body.y - dy)
        angle = angle if major > 0.8 * body.major else body.angle
        shape = from_axes(body.major, body.minor, angle)
    if body.hits:
        if body.id and body.hits > 3 and not (body.shared or body.misses or hidden):
            _learn_errors(herd, body, x, y, grey)
        zoom = zoom_at(herd, y) / zoom_at(herd, body.seen_y)
        body.usual, body.major, body.minor = body.usual * zoom * zoom, body.major * zoom, body.minor * zoom
        blend = max(0.25 if body.shared or body.pieced or hidden else 0.6, 1.0 / body.hits)
        body.vx += blend * ((x - body.seen_x) / (herd.time - body.seen_time) - body.vx)
        body.vy += blend * ((y - body.seen_y) / (herd.time - body.seen_time) - body.vy)
    body.x, body.y, body.angle = x, y, angle
    body.seen_x, body.seen_y, body.seen_time = x, y, herd.time
    body.hits, body.misses = body.hits + 1, 0
    if body.shared:
        return shape
    if blob.host >= 0 and not body.id:  # it must prove itself away from its host
        body.birth_x, body.birth_y, body.travel = x, y, 0.0
    body.carried, body.evicted, body.credit = (
        0.0,
        False,
        body.credit + (herd.step if blob.host < 0 and not hidden else 0.0),
    )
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
    return shape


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


@routine
def _looks_usual(herd: Record, body: Record) -> bool:
    sized = 0.4 * herd.usual < body.usual / zoom_at(herd, body.y) ** 2 < 2.5 * herd.largest or not herd.measured
    return bool(sized and _is_solid(herd, body))


@routine
def _is_solid(herd: Record, body: Record) -> bool:
    """Whether a body stands out more than noise and shadows do, which barely pass the threshold."""
    return bool(body.strength > 1.0 + 0.25 * (herd.strength - 1.0))


@routine
def _is_animal(herd: Record, body: Record, blob: Record) -> bool:
    """What is there at the start must look like an animal. What appears later must move, farther if it is odd."""
    if blob.host >= 0 or (herd.measured and body.usual > 30.0 * herd.largest):
        return False
    usual = _looks_usual(herd, body)
    if (
        body.founder
        and herd.count == 0
        and body.usual > 0.6 * herd.smallest > 0.0
        and herd.smallest > 20.0 * herd.cell**2
        and body.strength > 0.75 * herd.strength
    ):
        return True
    if body.shared or (usual and (body.founder or (herd.missing > 0 and body.hits >= 5))):
        return True
    if usual:
        return bool(body.hits >= 3 and body.travel > 0.4)
    return bool(body.hits >= 5 and _is_solid(herd, body) and body.travel > _ROVING and body.usual > 0.3 * herd.smallest)


@routine
def _identity(herd: Record, bodies: Records, body: Record) -> int:
    """The id of the nearest like animal that vanished in mid-picture just before this one appeared; else a new one."""
    nearest, least = -1, 12.0 * math.sqrt(body.usual)
    for index in range(herd.size):
        lost = bodies[index]
        if lost.gone or not lost.id or lost.at_border or lost.seen_time >= body.birth_time or lost.mass:
            continue
        distance = math.hypot(body.birth_x - lost.seen_x, body.birth_y - lost.seen_y)
        alike = lost.arena == body.arena and abs(math.log(body.usual / lost.usual)) < 0.7
        if alike and distance < least and not too_far(herd, lost, body.birth_x, body.birth_y, body.birth_time):
            nearest, least = index, distance
    edge = min(body.birth_x, body.birth_y, herd.width - body.birth_x, herd.height - body.birth_y)
    if nearest < 0 or edge < body.major:
        herd.ids += 1
        return int(herd.ids)
    bodies[nearest].gone, body.travel = True, max(body.travel, bodies[nearest].travel)
    return int(bodies[nearest].id)


@routine
def _patience(body: Record, blob: Record) -> float:
    """Seconds for which a body may be in a blob that shows no sign of it. A very small one would show none anyway."""
    return float(0.2 + min(body.credit, 10.0 if body.usual < 0.12 * blob.mass else 0.1 if body.at_border else 0.6))


@routine
def _evict(bodies: Records, blob: Record) -> None:
    """Of the bodies that a blob shows no sign of, put the least proven out. The others then have room."""
    tenant, weakest = blob.tenant, -1
    for _ in range(blob.tenants):
        body = bodies[tenant]
        if body.carried and (weakest < 0 or (body.credit, -body.id) < (bodies[weakest].credit, -bodies[weakest].id)):
            weakest = tenant
        body.carried, tenant = 0.0, body.next
    bodies[weakest].evicted = True


@routine
def _describe(herd: Record, body: Record, shape: Spread, row: Record) -> None:
    margin = 2.0 * _MARGIN * body.minor
    half_width, half_height = 2.0 * math.sqrt(shape[0]) + margin, 2.0 * math.sqrt(shape[2]) + margin
    row.box[0], row.box[1] = body.x - half_width, body.y - half_height
    row.box[2], row.box[3] = body.x + half_width, body.y + half_height
    row.score = (0.9 if body.id else 0.45) if _looks_usual(herd, body) else (0.8 if body.id else 0.2)
    row.area, row.angle, row.grey = body.mass, math.degrees(body.angle), body.sum_grey / body.mass
    row.serial, row.id, row.arena, row.shared = body.serial, body.id or -1, body.arena, body.shared
    row.partner, row.overdue, body.overdue = body.partner, body.overdue, 0


@routine
def _is_settled(body: Record) -> bool:
    return bool(body.id and (body.founder or body.travel > _ROVING))


@routine
def _shelter(herd: Record, bodies: Records, shelter: Image) -> None:
    """Keep the background from learning animals at rest. Whatever has never roved is learnt, unless one is missing."""
    height, width = shelter.shape
    for y in range(height):
        for x in range(width):
            shelter[y, x] = 0
    for index in range(herd.size):
        body = bodies[index]
        if body.misses == 0 and _is_solid(herd, body) and (_is_settled(body) or herd.missing > 0):
            x, y, radius = int(body.x / herd.cell), int(body.y / herd.cell), int(3.0 * body.major / herd.cell) + 2
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    shelter[v, u] = 1
