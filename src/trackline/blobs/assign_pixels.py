"""Giving each body its pixels: a blob of its own, several pieces, or a share of a blob."""

import math

from trackline.blobs.association import agility, on_axes, take_places, zoom_at
from trackline.blobs.split_em import divide_afresh, expect, fit
from trackline.blobs.swap_check import note_meeting
from trackline.core.compiler.jit import lean_kernel, routine
from trackline.detect.background.moments import add_sums, axes, centre, clear, spread
from trackline.types import Record, Records

MOST_AFRESH = 8
"""The most bodies into which a blob is divided with no prediction."""

# How much a prediction counts against a body's pixels in a shared blob.
_STEADY_PULL, _AGILE_PULL = 0.22, 0.06
_LOST_PULL = 1.5  # inside a far larger body the pixels say nothing


@lean_kernel
def measure(
    herds: Records, bodies: Records, blobs: Records, pixels: Records, near: Records, offers: Records, parts: Records
) -> None:
    """Fill each matched body's sums, and start bodies in what is left. `bodies` must have room for those."""
    herd = herds[0]
    take_places(herd, bodies, blobs, offers)
    for index in range(herd.size):
        body = bodies[index]
        clear(body)
        body.shared = body.pieced = False
    for blob in blobs:
        if blob.tenants == 1:
            add_sums(bodies[blob.tenant], blob)
        elif blob.tenants:
            _share(herd, bodies, blob, pixels, parts)
    _join_pieces(herd, bodies, blobs, near)
    for index in range(len(blobs)):
        blob = blobs[index]
        if blob.tenants == 0 and herd.size < len(bodies):
            blob.tenant, blob.tenants = herd.size, 1
            _start(herd, bodies, blob, index, blob.arena)
            herd.missing -= herd.opening and blob.mass > 0.4 * herd.usual
    for index in range(len(blobs)):
        if blobs[index].tenants == 1:
            _divide_if_several(herd, bodies, blobs[index], index, pixels, parts)


@routine
def _share(herd: Record, bodies: Records, blob: Record, pixels: Records, parts: Records) -> None:
    tenant, expected, usual, tags = blob.tenant, 0.0, 0.0, 0
    for index in range(blob.tenants):
        body = bodies[tenant]
        pull = _STEADY_PULL + (_AGILE_PULL - _STEADY_PULL) * agility(herd)
        if body.usual < 0.12 * blob.mass / (blob.tenants - 1):
            pull = _LOST_PULL
        expect(parts[index], body, 1.0, body.x, body.y, body.angle, pull)
        tenant, expected, usual = body.next, expected + _claim(herd, body), usual + body.usual
        tags |= body.tag
    plainly_several = fit(parts, blob.tenants, blob, pixels, herd.cell) > 0.15
    tenant = blob.tenant
    for index in range(blob.tenants):
        body, part = bodies[tenant], parts[index]
        if part.mass > 0.05 * body.usual:
            _adopt(body, part)
        note_meeting(body, tags, blob.mass / usual)
        claim = _claim(herd, body)
        spare = blob.mass - (expected - claim)
        shows = claim > 0.12 * blob.mass / blob.tenants and spare > (0.25 if plainly_several else 0.45) * claim
        body.carried = max(body.carried + (-2.0 if shows else 1.0) * herd.step, 0.0)
        tenant = body.next


@routine
def _claim(herd: Record, body: Record) -> float:
    """The mass that a body needs in a blob. One hardly seen alone may be a piece, so it needs a whole's."""
    whole = herd.usual * zoom_at(herd, body.y) ** 2
    return float(body.usual if body.credit > 2.0 and body.usual < 0.2 * whole else max(body.usual, 0.9 * whole))


@routine
def _adopt(body: Record, part: Record) -> None:
    """Give a body the sums of a part's fitted ellipse."""
    mass, body.shared = part.mass, True
    body.mass, body.sum_strength, body.sum_grey = mass, part.sum_strength, part.sum_grey
    body.sum_x, body.sum_y, body.sum_xy = mass * part.x, mass * part.y, mass * (part.xy + part.x * part.y)
    body.sum_xx, body.sum_yy = mass * (part.xx + part.x * part.x), mass * (part.yy + part.y * part.y)


@routine
def _join_pieces(herd: Record, bodies: Records, blobs: Records, near: Records) -> None:
    """Add to a body the unclaimed blobs that lie where it should be, while it lacks their mass."""
    for pair in near:
        body, blob = bodies[pair.row], blobs[pair.column]
        if body.blob < 0 or body.blob == pair.column or blob.tenants > 1 or body.arena != blob.arena:
            continue
        if body.gone or blob.tenants < 0:
            continue
        if blob.tenants and (bodies[blob.tenant].id or (not body.id and blob.mass >= body.mass)):
            continue
        zoom = zoom_at(herd, body.y)
        whole = herd.usual * zoom * zoom
        along, across = on_axes(body, blob.x - body.x, blob.y - body.y)
        outside = math.hypot(along / (2.0 * body.major + body.along), across / (2.0 * body.minor + body.across))
        if 0.25 * whole < body.usual < 0.75 * whole and body.credit < 2.0:  # it may itself be a piece
            outside = min(outside, math.hypot(along / (2.5 * zoom * herd.major), across / (2.5 * zoom * herd.minor)))
        full = max(min(body.usual, 1.15 * herd.largest * zoom * zoom) if herd.measured else body.usual, 0.85 * whole)
        if outside < 1.2 and not body.shared and body.mass < 0.92 * full and body.mass + blob.mass < 1.3 * full:
            add_sums(body, blob)
            if blob.tenants:
                bodies[blob.tenant].gone = True
            body.pieced, blob.tenants = True, -1
            continue
        crumb = blob.mass < (0.7 if outside < 1.2 else 0.4) * min(max(body.usual, body.mass), whole) and outside < 1.8
        faint = blob.sum_strength / blob.mass < 0.72 * body.strength and blob.mass < 2.0 * body.usual
        if body.id and (crumb or faint):
            blob.host = pair.row


@routine
def _start(herd: Record, bodies: Records, sums: Record, blob: int, arena: int) -> None:
    body = bodies[herd.size]
    herd.size, herd.serials = herd.size + 1, herd.serials + 1
    clear(body)
    add_sums(body, sums)
    body.birth_x, body.birth_y = body.x, body.y = centre(body)
    body.major, body.minor, body.angle = axes(spread(body, herd.cell))
    body.usual, body.grey, body.strength = body.mass, body.sum_grey / body.mass, body.sum_strength / body.mass
    body.vx = body.vy = body.travel = body.carried = 0.0
    body.tag = 1 << herd.serials % 62
    body.credit, body.met, body.alone, body.overdue, body.known = 3.0 * herd.opening, 0, 0, 0, False
    body.serial, body.id, body.arena, body.blob, body.hits, body.misses = herd.serials, 0, arena, blob, 0, 0
    body.birth_time, body.founder = herd.time, herd.opening
    body.shared = body.pieced = body.evicted = body.at_border = body.gone = False


@routine
def _divide_if_several(
    herd: Record, bodies: Records, blob: Record, index: int, pixels: Records, parts: Records
) -> None:
    """Replace one body by several, if its blob is too large for one and several usual bodies fit it better."""
    old = bodies[blob.tenant]
    zoom = zoom_at(herd, blob.y)
    usual, large = herd.usual * zoom * zoom, blob.mass > 1.35 * herd.largest * zoom * zoom
    count = int(blob.mass / usual + 0.55)
    lacking = herd.missing > 0
    if herd.count:
        count = min(count, herd.missing + 1)
    if not herd.measured or old.pieced or not 2 <= count <= min(MOST_AFRESH, len(bodies) - herd.size):
        return
    if (old.hits and (herd.frames + old.serial) % 4) or not (lacking or large):
        return
    if divide_afresh(parts, count, blob, pixels, herd, zoom) < (0.02 if large and lacking else 0.08):
        return
    heir, faintest, boldest = 0, math.inf, 0.0
    for place in range(count):
        part = parts[place]
        if part.mass < 0.5 * usual:
            return
        faintest, boldest = min(faintest, part.sum_strength / part.mass), max(boldest, part.sum_strength / part.mass)
        if _title(old, part) > _title(old, parts[heir]):
            heir = place
    if faintest < 0.72 * boldest:  # an animal and its shadow or reflection
        return
    for place in range(count):
        _start(herd, bodies, parts[place], index, blob.arena)
        body = bodies[herd.size - 1]
        body.shared, body.vx, body.vy, body.founder = True, old.vx, old.vy, old.founder and old.usual > 0.8 * blob.mass
        if place == heir:
            body.serial, body.id, body.travel, body.credit = old.serial, old.id, old.travel, old.credit
            body.founder = old.founder
    old.gone, herd.missing = True, herd.missing - (count - 1)


@routine
def _title(old: Record, part: Record) -> float:
    """A part's claim to the id of the body that was divided: the bolder and the nearer, the better."""
    return float(part.sum_strength / (math.sqrt(old.usual) + math.hypot(part.x - old.x, part.y - old.y)))
