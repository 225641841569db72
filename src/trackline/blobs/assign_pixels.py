"""The measurement step: each track gets a whole blob, several fragments, or a share of a blob."""

import math
from typing import NamedTuple

from trackline.blobs.association import DWARFED, agility, on_axes, take_slots, whole_area, zoom_at
from trackline.blobs.split_em import fit_parts, init_part, split_without_prior
from trackline.core.compiler.jit import routine
from trackline.detect.background.components import add_sums, axes, centre, clear, covariance
from trackline.types import Record, Records

MAX_SPLIT = 8
"""The most bodies into which a blob is divided with no prediction."""


class _Sharing(NamedTuple):
    """Tuned constants for blobs that hold several objects, and objects that fall into several blobs."""

    pull: tuple[float, float] = (0.22, 0.06)
    """The weight of a track's prediction against its pixels in a shared blob: if steady, and if agile."""
    lost_pull: float = 1.5
    """The same inside a far larger object, where the pixels say nothing."""
    support: float = 0.35
    """The share of its area that a track must add to a blob, to count as being there."""
    within: float = 1.2
    """A blob this near, in radii of a track's ellipse, may be a fragment of it..."""
    beside: float = 1.8
    """...and a small one this near is a crumb of it, which starts no track."""
    faint: float = 0.8
    """Under this share of a neighbour's contrast, a blob is its shadow or mirror image."""
    oversize: float = 1.35
    """A blob this many times the largest object is split, if that fits..."""
    split_gain: float = 0.08
    """...better by so many nats a pixel."""


_SHARING = _Sharing()


@routine
def assign_pixels(
    state: Record, bodies: Records, blobs: Records, pixels: Records, near: Records, pairs: Records, parts: Records
) -> None:
    """Fill each matched track's moments, and start tracks in the other blobs. `bodies` must have room for those."""
    take_slots(state, bodies, blobs, pairs)
    for index in range(state.size):
        body = bodies[index]
        clear(body)
        body.shared = body.fragmented = False
    for blob in blobs:
        if blob.members == 1:
            add_sums(bodies[blob.member], blob)
        elif blob.members:
            _share(state, bodies, blob, pixels, parts)
    _join_fragments(state, bodies, blobs, near)
    for index in range(len(blobs)):
        blob = blobs[index]
        if blob.members == 0 and state.size < len(bodies):
            blob.member, blob.members = state.size, 1
            _start(state, bodies, blob, index, blob.arena)
            state.missing -= state.opening and blob.mass > 0.4 * state.mean_area
    for index in range(len(blobs)):
        if blobs[index].members == 1:
            _split_if_several(state, bodies, blobs[index], index, pixels, parts)


@routine
def _share(state: Record, bodies: Records, blob: Record, pixels: Records, parts: Records) -> None:
    member, expected = blob.member, 0.0
    for index in range(blob.members):
        body = bodies[member]
        pull = _SHARING.pull[0] + (_SHARING.pull[1] - _SHARING.pull[0]) * agility(state)
        if body.mean_area < DWARFED * blob.mass / (blob.members - 1):
            pull = _SHARING.lost_pull
        init_part(parts[index], body, 1.0, body.x, body.y, body.angle, pull)
        member, expected = body.next, expected + _claim(state, body)
    fit_parts(parts, blob.members, blob, pixels, state.cell)
    member = blob.member
    for index in range(blob.members):
        body, part = bodies[member], parts[index]
        if part.mass > 0.05 * body.mean_area:
            _adopt(body, part)
        claim = _claim(state, body)
        spare = blob.mass - (expected - claim)
        shows = claim > DWARFED * blob.mass / blob.members and spare > _SHARING.support * claim
        body.seconds_unsupported = max(body.seconds_unsupported + (-2.0 if shows else 1.0) * state.step, 0.0)
        member = body.next


@routine
def _claim(state: Record, body: Record) -> float:
    """The area that a track needs in a blob. A young track may be a fragment, so it needs that of a whole object."""
    whole = state.mean_area * zoom_at(state, body.y) ** 2
    return float(
        body.mean_area
        if body.seconds_alone > 2.0 and body.mean_area < 0.2 * whole
        else max(body.mean_area, 0.9 * whole)
    )


@routine
def _adopt(body: Record, part: Record) -> None:
    """Give a track the moments of a fitted ellipse."""
    mass, body.shared = part.mass, True
    body.mass, body.sum_strength, body.sum_grey = mass, part.sum_strength, part.sum_grey
    body.sum_x, body.sum_y, body.sum_xy = mass * part.x, mass * part.y, mass * (part.xy + part.x * part.y)
    body.sum_xx, body.sum_yy = mass * (part.xx + part.x * part.x), mass * (part.yy + part.y * part.y)


@routine
def _join_fragments(state: Record, bodies: Records, blobs: Records, near: Records) -> None:
    """Add to a body the unclaimed blobs that lie where it should be, while it lacks their mass."""
    for pair in near:
        body, blob = bodies[pair.row], blobs[pair.column]
        if body.blob < 0 or body.blob == pair.column or blob.members > 1 or body.arena != blob.arena:
            continue
        if body.gone or blob.members < 0:
            continue
        if blob.members and (bodies[blob.member].id or (not body.id and blob.mass >= body.mass)):
            continue
        zoom = zoom_at(state, body.y)
        whole = state.mean_area * zoom * zoom
        along, across = on_axes(body, blob.x - body.x, blob.y - body.y)
        outside = math.hypot(along / (2.0 * body.major + body.along), across / (2.0 * body.minor + body.across))
        if 0.25 * whole < body.mean_area < 0.75 * whole and body.seconds_alone < 2.0:  # it may itself be a fragment
            outside = min(outside, math.hypot(along / (2.5 * zoom * state.major), across / (2.5 * zoom * state.minor)))
        full = max(whole_area(state, body), 0.85 * whole)
        if (
            outside < _SHARING.within
            and not body.shared
            and body.mass < 0.92 * full
            and body.mass + blob.mass < 1.3 * full
        ):
            add_sums(body, blob)
            if blob.members:
                bodies[blob.member].gone = True
            body.fragmented, blob.members = True, -1
            continue
        crumb = blob.mass < 0.5 * min(max(body.mean_area, body.mass), whole) and outside < _SHARING.beside
        faint = blob.sum_strength / blob.mass < _SHARING.faint * body.strength and blob.mass < 2.0 * body.mean_area
        if body.id and (crumb or faint):
            blob.parent = pair.row


@routine
def _start(state: Record, bodies: Records, sums: Record, blob: int, arena: int) -> None:
    body = bodies[state.size]
    state.size, state.serials = state.size + 1, state.serials + 1
    clear(body)
    add_sums(body, sums)
    body.birth_x, body.birth_y = body.x, body.y = centre(body)
    body.major, body.minor, body.angle = axes(covariance(body, state.cell))
    body.mean_area, body.grey, body.strength = body.mass, body.sum_grey / body.mass, body.sum_strength / body.mass
    body.vx = body.vy = body.travel = body.seconds_unsupported = 0.0
    body.seconds_alone = 3.0 * state.opening
    body.serial, body.id, body.arena, body.blob, body.hits, body.misses = state.serials, 0, arena, blob, 0, 0
    body.birth_time, body.birth_area, body.initial = state.time, body.mass, state.opening
    body.shared = body.fragmented = body.released = body.at_border = body.gone = False


@routine
def _split_if_several(
    state: Record, bodies: Records, blob: Record, index: int, pixels: Records, parts: Records
) -> None:
    """Replace one track by several, if its blob is too large and several typical ellipses fit it better."""
    old = bodies[blob.member]
    zoom = zoom_at(state, blob.y)
    usual, large = state.mean_area * zoom * zoom, blob.mass > _SHARING.oversize * state.largest * zoom * zoom
    count = int(blob.mass / usual + 0.55)
    lacking = state.missing > 0 and blob.mass > 1.15 * state.largest * zoom * zoom
    if state.count:
        count = min(count, state.missing + 1)
    if not state.measured or old.fragmented or not 2 <= count <= min(MAX_SPLIT, len(bodies) - state.size):
        return
    if (old.hits and (state.frames + old.serial) % 4) or not (lacking or large):
        return
    if split_without_prior(parts, count, blob, pixels, state, zoom) < _SHARING.split_gain:
        return
    heir, faintest, boldest = 0, math.inf, 0.0
    for place in range(count):
        part = parts[place]
        if part.mass < 0.5 * usual:
            return
        faintest, boldest = min(faintest, part.sum_strength / part.mass), max(boldest, part.sum_strength / part.mass)
        if _claim_to_id(old, part) > _claim_to_id(old, parts[heir]):
            heir = place
    if faintest < _SHARING.faint * boldest:  # an object and its shadow or reflection
        return
    for place in range(count):
        _start(state, bodies, parts[place], index, blob.arena)
        body = bodies[state.size - 1]
        body.shared, body.vx, body.vy = True, old.vx, old.vy
        body.initial = old.initial and old.birth_area > 0.8 * blob.mass  # else this part was not there at the start
        if place == heir:
            body.serial, body.id, body.travel, body.seconds_alone = old.serial, old.id, old.travel, old.seconds_alone
            body.initial = old.initial
    old.gone, state.missing = True, state.missing - (count - 1)


@routine
def _claim_to_id(old: Record, part: Record) -> float:
    """Which part keeps the id of a track that is split: the nearest one with the most contrast."""
    return float(part.sum_strength / (math.sqrt(old.mean_area) + math.hypot(part.x - old.x, part.y - old.y)))
