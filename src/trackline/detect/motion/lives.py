"""Correcting the bodies, and deciding which are animals, which have left, and where the background must not learn."""

import math

from trackline.core.arrays import Image, Record, Records
from trackline.core.jit import lean_kernel, routine
from trackline.detect.motion.matching import COAST, on_axes, stride, too_far
from trackline.detect.motion.moments import Spread, axes, centre, spread

_ROVING = 1.5  # body sizes from its birthplace, beyond which a thing is no patch of bedding and no leaf
_MOST_CARRIED = 3.0  # seconds
_MARGIN = 0.25  # of a body's half width, round its box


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
        shape = spread(body, herd.cell)
        _correct(herd, body, blobs[body.blob], shape)
        if not body.id and _is_animal(herd, body, blobs[body.blob]):
            body.id = _identity(herd, bodies, body)
        if body.shared and (herd.missing < 0 or not herd.count):
            body.gone = body.carried > (_MOST_CARRIED if body.apart else 0.1 * _MOST_CARRIED)
            herd.missing += body.gone
            if body.gone:
                _relieve(bodies, blobs[body.blob])
        _describe(herd, body, shape, rows[count])
        count += 1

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
def _correct(herd: Record, body: Record, blob: Record, shape: Spread) -> None:
    x, y = centre(body)
    major, minor, angle = axes(shape)
    grey = body.sum_grey / body.mass
    if body.hits:
        if body.id and body.hits > 3 and not (body.shared or body.misses):
            _learn_errors(herd, body, x, y, grey)
        blend = max(0.25 if body.shared or body.pieced else 0.6, 1.0 / body.hits)
        body.vx += blend * ((x - body.seen_x) / (herd.time - body.seen_time) - body.vx)
        body.vy += blend * ((y - body.seen_y) / (herd.time - body.seen_time) - body.vy)
    body.x, body.y, body.angle = x, y, angle
    body.seen_x, body.seen_y, body.seen_time = x, y, herd.time
    body.hits, body.misses = body.hits + 1, 0
    body.at_border = min(blob.x1, blob.y1, herd.width - blob.x2, herd.height - blob.y2) < 2.0 * herd.cell
    body.at_border &= min(x, y, herd.width - x, herd.height - y) < 2.0 * body.major
    if body.shared:
        return
    body.carried, body.apart = 0.0, body.apart or (blob.host < 0 and blob.suitors <= 1)
    moved = math.hypot(x - body.birth_x, y - body.birth_y)
    body.travel = max(body.travel, moved / math.sqrt(max(body.usual, body.mass, 0.3 * herd.usual)))
    # A sudden change of mass is more often a stranger or an obstacle than growth.
    steady = abs(math.log(body.mass / body.usual)) < 0.35 and not body.pieced
    rate = max(0.1 if steady else 0.03, 1.0 / body.hits, 0.5 if body.at_border and body.mass > body.usual else 0.0)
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
    herd.mass_error = _towards(herd.mass_error, math.log(body.mass / body.usual), 0.06)
    herd.grey_error = _towards(herd.grey_error, grey - body.grey, 2.0)


@routine
def _towards(scale: float, error: float, least: float) -> float:
    return max(scale + 0.01 * (min(1.25 * abs(error), 4.0 * scale) - scale), least)


@routine
def _looks_usual(herd: Record, body: Record) -> bool:
    sized = 0.4 * herd.usual < body.usual < 2.5 * herd.largest or not herd.measured
    return bool(sized and body.strength > 1.0 + 0.3 * (herd.strength - 1.0))


@routine
def _is_animal(herd: Record, body: Record, blob: Record) -> bool:
    """What is there at the start must look like an animal. What appears later must move, the farther the odder it is."""
    if blob.host >= 0 or (herd.measured and body.usual > 30.0 * herd.largest):
        return False
    usual = _looks_usual(herd, body)
    if body.shared or (usual and (body.founder or (herd.missing > 0 and body.hits >= 5))):
        return True
    if usual:
        return bool(body.hits >= 3 and body.travel > 0.4)
    return bool(body.hits >= 5 and body.travel > _ROVING and body.usual > 0.3 * herd.smallest)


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
def _relieve(bodies: Records, blob: Record) -> None:
    """One body has left an overfull blob, so the others now have room."""
    tenant = blob.tenant
    for _ in range(blob.tenants):
        bodies[tenant].carried, tenant = 0.0, bodies[tenant].next


@routine
def _describe(herd: Record, body: Record, shape: Spread, row: Record) -> None:
    margin = 2.0 * _MARGIN * body.minor
    half_width, half_height = 1.8 * math.sqrt(shape[0]) + margin, 1.8 * math.sqrt(shape[2]) + margin
    row.box[0], row.box[1] = body.x - half_width, body.y - half_height
    row.box[2], row.box[3] = body.x + half_width, body.y + half_height
    row.score = (0.9 if body.id else 0.45) if _looks_usual(herd, body) else (0.8 if body.id else 0.2)
    row.area, row.angle, row.grey = body.mass, math.degrees(body.angle), body.sum_grey / body.mass
    row.serial, row.id, row.arena, row.shared = body.serial, body.id or -1, body.arena, body.shared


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
        if body.misses == 0 and (_is_settled(body) or (herd.missing > 0 and body.strength > 1.3)):
            x, y, radius = int(body.x / herd.cell), int(body.y / herd.cell), int(3.0 * body.major / herd.cell) + 2
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    shelter[v, u] = 1
