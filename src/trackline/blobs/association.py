"""Prediction, and the cost of matching a track to a blob.

Several tracks may match one blob, which has a slot for each. An extra slot costs more unless the blob's area can
hold one more object. Costs are negative log likelihoods, in nats.
"""

import math
from typing import NamedTuple

from trackline.core.compiler.jit import routine
from trackline.detect.background.components import Covariance, from_axes
from trackline.detect.background.sizes import ZOOMS
from trackline.types import Floats, Record, Records

COAST = 2.0
"""Seconds for which an unseen body is looked for."""

DWARFED = 0.12
"""A body with less than this share of a blob's area may be in it without a sign."""

PARTLY_HIDDEN = 0.65
"""A body that shows less than this share of its mass is taken to be partly behind something."""


class _Costs(NamedTuple):
    """Tuned constants of the matching. Gains and costs are in nats."""

    confirmed: float = 15.0
    """The gain of matching a confirmed track."""
    tentative: float = 9.0
    """The same for a track that has no id yet."""
    crowded: float = 1.45
    """A blob this many times a track's area may hold others too."""
    first_slot: float = 3.0
    """For being anywhere in such a blob."""
    extra_slot: float = 5.5
    """For being a further member of a blob..."""
    no_room: float = 6.5
    """...and at most this much more if the blob is too small for that."""
    hidden: float = 1.5
    """The weight of the position and of the missing area, for a partly hidden object."""
    position: float = 2.2
    area: float = 1.2
    grey: float = 1.5
    """The weights of three Student t terms, each with four degrees of freedom."""
    turn: float = 6.0
    """For a quarter turn of a very slender object."""
    novelty: float = 0.6
    """The uncertainty of a new track, in body sizes."""
    shared: float = 1.5
    """The factor on the uncertainty of a track in a shared blob."""
    lost: float = 0.6
    """The uncertainty grows with this power of the frames missed."""


_COSTS = _Costs()


@routine
def predict(state: Record, bodies: Records, reach: Floats, blobs: Records, extents: Floats) -> None:
    """Constant-velocity prediction. Fills (N, 4) boxes: the tracks' gates (`reach`) and the blobs' `extents`."""
    for index in range(state.size):
        body = bodies[index]
        if body.misses:
            slowing = math.exp(-state.step / (0.5 * COAST))
            body.vx, body.vy = body.vx * slowing, body.vy * slowing
        body.x += persistence(state) * body.vx * state.step
        body.y += persistence(state) * body.vy * state.step
        size = math.sqrt(body.mean_area)
        doubt = (
            stride(state, body) * (1.0 + min(body.misses, 30)) ** _COSTS.lost * (_COSTS.shared if body.shared else 1.0)
        )
        novelty = _COSTS.novelty * size / body.hits**2
        body.along, body.across = state.along * doubt + novelty, state.across * doubt + novelty
        radius = 2.0 * (size + body.major) + 4.0 * max(body.along, body.across)
        reach[index, 0], reach[index, 1] = body.x - radius, body.y - radius
        reach[index, 2], reach[index, 3] = body.x + radius, body.y + radius
        body.blob = -1
    for index in range(len(blobs)):
        blob = blobs[index]
        extents[index, 0], extents[index, 1], extents[index, 2], extents[index, 3] = blob.x1, blob.y1, blob.x2, blob.y2
        blob.members, blob.member, blob.parent = 0, -1, -1


@routine
def persistence(state: Record) -> float:
    """The share of its velocity that an object keeps, by least squares: 1 for walkers, and 0 for Brownian particles."""
    return float(min(max(1.25 * state.step_products / (state.step_squares + 1e-12), 0.0), 1.0))


@routine
def whole_area(state: Record, body: Record) -> float:
    """A track's area, but no more than one object can have: the track may have begun on two that touched."""
    most = 1.15 * state.largest * zoom_at(state, body.y) ** 2
    return float(min(body.mean_area, most) if state.measured else body.mean_area)


@routine
def stride(state: Record, body: Record) -> float:
    """The unit of a track's prediction error, in pixels: its size plus twice its step."""
    return float(math.sqrt(body.mean_area) + 2.0 * math.hypot(body.vx, body.vy) * state.step)


@routine
def agility(state: Record) -> float:
    """How erratic the motion is: 0 for objects that hold their course, like walkers, to 1 for darting fish."""
    return float(min(max((max(state.along, state.across) - 0.07) / 0.04, 0.0), 1.0))


@routine
def zoom_at(state: Record, y: float) -> float:
    """How much larger than usual perspective makes a body in this row."""
    return float(min(max(1.0 + state.perspective * (y - state.middle), ZOOMS[0]), ZOOMS[1]))


@routine
def hidden_offset(body: Record, x: float, y: float, shape: Covariance) -> tuple[float, float]:
    """The least that a body must move to hold a fragment of it, seen at x, y, when the rest is hidden."""
    along, across = on_axes(body, x - body.x, y - body.y)
    cos, sin = math.cos(body.angle), math.sin(body.angle)
    lengthwise = shape[0] * cos * cos + 2.0 * shape[1] * cos * sin + shape[2] * sin * sin
    play = 1.7 * max(body.major - math.sqrt(lengthwise), 0.0)
    along -= min(max(along, -play), play)
    play = 1.7 * max(body.minor - math.sqrt(shape[0] + shape[2] - lengthwise), 0.0)
    across -= min(max(across, -play), play)
    return along * cos - across * sin, along * sin + across * cos


@routine
def on_axes(body: Record, dx: float, dy: float) -> tuple[float, float]:
    """An offset along and across a body."""
    cos, sin = math.cos(body.angle), math.sin(body.angle)
    return dx * cos + dy * sin, dy * cos - dx * sin


@routine
def too_far(state: Record, body: Record, x: float, y: float, time: float) -> bool:
    """Whether the maximum speed keeps a body from being at a place at that time."""
    return bool(math.hypot(x - body.seen_x, y - body.seen_y) > state.max_speed * (time - body.seen_time) + body.minor)


@routine
def list_candidates(
    state: Record, bodies: Records, blobs: Records, pixels: Records, near: Records, pairs: Records
) -> int:
    """Write the gain of each slot for each `near` track and blob, while `pairs` has room. Returns their number."""
    count = slots = 0
    for blob in blobs:
        blob.candidates = 0
    for pair in near:
        blobs[pair.column].candidates += 1
    for blob in blobs:
        blob.slot, slots = slots, slots + blob.candidates
    for pair in near:
        body, blob = bodies[pair.row], blobs[pair.column]
        if body.arena != blob.arena:
            continue
        x, y = _nearest_pixel(body, blob, pixels)
        if too_far(state, body, x, y, state.time):
            continue
        room = blob.mass / body.mean_area
        gain = _COSTS.confirmed if body.id else _COSTS.tentative
        inside = _position_cost(body, x, y)
        alone = _position_cost(body, blob.x, blob.y) + appearance_cost(state, body, blob)
        if body.id and 0.1 < room < PARTLY_HIDDEN:
            dx, dy = hidden_offset(body, blob.x, blob.y, from_axes(blob.major, blob.minor, blob.angle))
            # Well away from the prediction, so small a blob is more likely a fragment of someone else.
            alone = _COSTS.hidden * (_position_cost(body, body.x + dx, body.y + dy) + 1.0 - math.log(room))
        for slot in range(min(blob.candidates, int(room) + 2) if body.id and not body.released else 1):
            if slot:
                cost = inside + _COSTS.extra_slot + _COSTS.no_room * min(max(slot + 0.7 - room, 0.0), 1.0)
            elif room > _COSTS.crowded:
                cost = min(alone, inside + _COSTS.first_slot)
            else:
                cost = math.inf if too_far(state, body, blob.x, blob.y, state.time) else alone
            if cost < gain:
                candidate = pairs[min(count, len(pairs) - 1)]
                candidate.row, candidate.column, candidate.gain = pair.row, blob.slot + slot, gain - cost
                count += 1
    return count


@routine
def take_slots(state: Record, bodies: Records, blobs: Records, pairs: Records) -> None:
    """List the members of each blob. A tentative track shares a blob only if it has the size of a whole object."""
    for proven in (True, False):
        for candidate in pairs:
            body = bodies[candidate.row]
            if not candidate.chosen or proven != (body.id > 0 and not body.released):
                continue
            low, high = 0, len(blobs)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if blobs[middle].slot <= candidate.column else (low, middle)
            blob, whole = blobs[low], state.mean_area * zoom_at(state, body.y) ** 2
            if (
                proven
                or not blob.members
                or (body.mean_area > 0.6 * whole and blob.mass > (blob.members + 0.6) * whole)
            ):
                body.blob, body.next = low, blob.member
                blob.member, blob.members = candidate.row, blob.members + 1


@routine
def appearance_cost(state: Record, body: Record, blob: Record) -> float:
    """Minus the log likelihood of a blob's mass, grey level and direction, if it is this body alone."""
    mass = math.log(blob.mass / body.mean_area) / state.mass_error
    grey = (blob.sum_grey / blob.mass - body.grey) / state.grey_error
    slender = min(1.0 - body.minor / body.major, 1.0 - blob.minor / blob.major)
    turn = _COSTS.turn * slender * math.sin(blob.angle - body.angle) ** 2
    return float(_COSTS.area * math.log1p(mass * mass / 4.0) + _COSTS.grey * math.log1p(grey * grey / 4.0) + turn)


@routine
def _position_cost(body: Record, x: float, y: float) -> float:
    """Student's t, whose heavy tail allows for darts and jumps."""
    along, across = on_axes(body, x - body.x, y - body.y)
    vagueness = max(0.5 * math.log(body.along * body.across / (0.02 * body.mean_area)), 0.0)
    return _COSTS.position * math.log1p(((along / body.along) ** 2 + (across / body.across) ** 2) / 4.0) + vagueness


@routine
def _nearest_pixel(body: Record, blob: Record, pixels: Records) -> tuple[float, float]:
    least, nearest = math.inf, blob.first
    for index in range(blob.first, blob.stop, 1 + int(math.sqrt(blob.stop - blob.first)) // 8):
        distance = (pixels[index].x - body.x) ** 2 + (pixels[index].y - body.y) ** 2
        if distance < least:
            least, nearest = distance, index
    return float(pixels[nearest].x), float(pixels[nearest].y)
