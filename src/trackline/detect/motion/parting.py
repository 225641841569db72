"""A second look at animals that have shared a blob: once apart, each should look as it did before.

Looks are the logarithms of mass and length, and the grey level, averaged over spells of a body's frames alone. How much
they drift from one spell to the next is learnt from all the bodies, so they count for little where they vary much.
"""

import math

from trackline.core.arrays import Record, Records
from trackline.core.jit import routine

_LEAST_ALONE, _SPELL = 3, 16  # frames


@routine
def note_meeting(body: Record, meeting: int, cover: float) -> None:
    """Record that a body shares a blob which has `cover` of its bodies' mass; well under 1, they lie on one another."""
    if body.alone >= 2 * _LEAST_ALONE:
        _end_spell(body)
    body.cover = min(body.cover, cover) if body.meeting else cover
    body.meeting, body.alone = meeting, 0


@routine
def note_alone(herd: Record, body: Record, major: float, zoom: float) -> None:
    """Add this frame to a body's present spell."""
    body.alone += 1
    looks = math.log(body.mass / zoom**2), math.log(major / zoom), body.sum_grey / body.mass
    for cue in range(3):
        body.after[cue] += (looks[cue] - body.after[cue]) / body.alone
    if body.alone == _SPELL:
        for cue in range(3 if body.id and body.known else 0):
            drift = herd.drift[cue]
            change = min(abs(body.after[cue] - body.before[cue]), 3.0 * drift)
            herd.drift[cue] = max(math.sqrt(0.95 * drift * drift + 0.05 * change * change), 1.5 if cue == 2 else 0.02)
        _end_spell(body)


@routine
def _end_spell(body: Record) -> None:
    for cue in range(3):
        body.before[cue] = body.after[cue]
    body.known, body.meeting, body.alone = True, 0, 0


@routine
def review(herd: Record, bodies: Records, body: Record) -> None:
    """Exchange ids with another body from the same meeting, if their looks since parting plainly call for it."""
    for index in range(herd.size if _is_ready(body) else 0):
        other = bodies[index]
        if other.meeting != body.meeting or not _is_ready(other):
            continue
        gain = _change(herd, body, body) - _change(herd, other, body)
        other_gain = _change(herd, other, other) - _change(herd, body, other)
        needed = 3.0 + 25.0 * max(min(body.cover, other.cover, 1.0) - 0.8, 0.0)
        if min(gain, other_gain) > 0.0 and gain + other_gain > needed:
            body.partner, body.overdue = body.id, min(body.alone, other.alone)
            body.id, other.id, body.serial, other.serial = other.id, body.id, other.serial, body.serial
            for cue in range(3):
                body.before[cue], other.before[cue] = other.before[cue], body.before[cue]


@routine
def _is_ready(body: Record) -> bool:
    return bool(body.meeting and body.known and body.id and body.alone >= _LEAST_ALONE and not body.gone)


@routine
def _change(herd: Record, earlier: Record, later: Record) -> float:
    """Minus the log likelihood, by Student's t, that one animal had the one's looks before and the other's since."""
    misses = 0.0
    for cue in range(3):
        misses += ((later.after[cue] - earlier.before[cue]) / herd.drift[cue]) ** 2
    return 3.5 * math.log1p(misses / (4.0 * (1.0 + 3.0 / later.alone)))
