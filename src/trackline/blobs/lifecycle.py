"""Deciding which bodies are animals, which have left, and where the background must not learn."""

import math

from trackline.blobs.association import COAST, too_far, zoom_at
from trackline.blobs.swap_check import review
from trackline.blobs.update import correct
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.detect.background.moments import Spread
from trackline.types import Image, Record, Records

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
        shape = correct(herd, body, blobs[body.blob])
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
    if body.founder and not herd.count and body.strength > 0.75 * herd.strength:  # of a smaller kind, if sampled
        usual |= herd.smallest > 20.0 * herd.cell**2 and 0.6 * herd.smallest < body.usual < herd.usual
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
