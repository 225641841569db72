"""A second look at animals that have shared a blob: once apart, each should look as it did before.

Looks are the logarithms of mass and length, the grey level and the velocity, averaged over spells of frames alone.
How much they drift from one spell to the next is learnt, so they count for little where they vary much.
"""

import math

from trackline.core.compiler.jit import routine
from trackline.types import Record, Records

_LEAST_ALONE, _SPELL = 2, 16  # frames
_CUES = 5
_LEAST_DRIFT = (0.02, 0.02, 1.5, 0.05, 0.05)


@routine
def note_meeting(body: Record, tags: int, cover: float) -> None:
    """Record that a body shares a blob which has `cover` of its bodies' mass; well under 1, they lie on one another."""
    if body.alone >= _SPELL // 2:
        _end_spell(body)
    body.cover = min(body.cover, cover) if body.met else cover
    body.met, body.alone = body.met | tags, 0


@routine
def note_alone(herd: Record, body: Record, major: float, zoom: float) -> None:
    """Add this frame to a body's present spell."""
    body.alone += 1
    pace = herd.step / math.sqrt(body.usual)
    looks = (
        math.log(body.mass / zoom**2),
        math.log(major / zoom),
        body.sum_grey / body.mass,
        body.vx * pace,
        body.vy * pace,
    )
    for cue in range(_CUES):
        body.after[cue] += (looks[cue] - body.after[cue]) / body.alone
    if body.alone == _SPELL:
        for cue in range(_CUES if body.id and body.known else 0):
            drift = herd.drift[cue]
            change = min(abs(body.after[cue] - body.before[cue]), 3.0 * drift)
            herd.drift[cue] = max(math.sqrt(0.95 * drift * drift + 0.05 * change * change), _LEAST_DRIFT[cue])
        _end_spell(body)


@routine
def _end_spell(body: Record) -> None:
    for cue in range(_CUES):
        body.before[cue] = body.after[cue]
    body.known, body.met, body.alone = True, 0, 0


@routine
def review(herd: Record, bodies: Records, body: Record) -> None:
    """Exchange ids with a body that it has met, if their looks since parting plainly call for it."""
    for index in range(herd.size if _is_ready(body) else 0):
        other = bodies[index]
        if not (body.met & other.tag and other.met & body.tag) or not _is_ready(other):
            continue
        gain = _change(herd, body, body) - _change(herd, other, body)
        other_gain = _change(herd, other, other) - _change(herd, body, other)
        needed = 6.0 + 25.0 * max(min(body.cover, other.cover, 1.0) - 0.8, 0.0)
        if min(gain, other_gain) > 1.5 and gain + other_gain > needed:
            body.partner, body.overdue = body.id, min(body.alone, other.alone)
            body.id, other.id, body.serial, other.serial = other.id, body.id, other.serial, body.serial
            for cue in range(_CUES):
                body.before[cue], other.before[cue] = other.before[cue], body.before[cue]


@routine
def _is_ready(body: Record) -> bool:
    return bool(body.met and body.known and body.id and body.alone >= _LEAST_ALONE and not body.gone)


@routine
def _change(herd: Record, earlier: Record, later: Record) -> float:
    """Minus the log likelihood, by Student's t, that one animal had the one's looks before and the other's since."""
    body = course = 0.0
    for cue in range(_CUES):
        miss = ((later.after[cue] - earlier.before[cue]) / herd.drift[cue]) ** 2 / 4.0
        body, course = (body + miss, course) if cue < 3 else (body, course + miss)
    return 3.5 * math.log1p(body / (1.0 + 3.0 / later.alone)) + 2.0 * math.log1p(course)
