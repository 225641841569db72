"""Undoes identity swaps online: after sharing a blob, each track should look as it did before.

The cues are log area, log length, grey level and velocity, averaged over a window of frames alone. Their drift from
one window to the next is learned, so a cue that varies much counts for little.
"""

import math

from trackline.core.compiler.jit import routine
from trackline.types import Record, Records

_LEAST_ALONE, _WINDOW = 2, 16  # frames
_CUES = 5
_LEAST_DRIFT = (0.02, 0.02, 1.5, 0.05, 0.05)


@routine
def note_contact(body: Record, tags: int, cover: float) -> None:
    """Record that a body shares a blob which has `cover` of its bodies' mass; well under 1, they lie on one another."""
    if body.alone >= _WINDOW // 2:
        _end_window(body)
    body.cover = min(body.cover, cover) if body.met else cover
    body.met, body.alone = body.met | tags, 0


@routine
def note_alone(state: Record, body: Record, major: float, zoom: float) -> None:
    """Add this frame's cues to the track's current window."""
    body.alone += 1
    pace = state.step / math.sqrt(body.mean_area)
    cues = (
        math.log(body.mass / zoom**2),
        math.log(major / zoom),
        body.sum_grey / body.mass,
        body.vx * pace,
        body.vy * pace,
    )
    for cue in range(_CUES):
        body.after[cue] += (cues[cue] - body.after[cue]) / body.alone
    if body.alone == _WINDOW:
        for cue in range(_CUES if body.id and body.known else 0):
            drift = state.drift[cue]
            change = min(abs(body.after[cue] - body.before[cue]), 3.0 * drift)
            state.drift[cue] = max(math.sqrt(0.95 * drift * drift + 0.05 * change * change), _LEAST_DRIFT[cue])
        _end_window(body)


@routine
def _end_window(body: Record) -> None:
    for cue in range(_CUES):
        body.before[cue] = body.after[cue]
    body.known, body.met, body.alone = True, 0, 0


@routine
def check_swap(state: Record, bodies: Records, body: Record) -> None:
    """Exchange ids with a track that it has touched, if the cues since they parted clearly call for it."""
    for index in range(state.size if _is_ready(body) else 0):
        other = bodies[index]
        if not (body.met & other.tag and other.met & body.tag) or not _is_ready(other):
            continue
        gain = _change(state, body, body) - _change(state, other, body)
        other_gain = _change(state, other, other) - _change(state, body, other)
        needed = 6.0 + 25.0 * max(min(body.cover, other.cover, 1.0) - 0.8, 0.0)
        if min(gain, other_gain) > 1.5 and gain + other_gain > needed:
            body.partner, body.frames_swapped = body.id, min(body.alone, other.alone)
            body.id, other.id, body.serial, other.serial = other.id, body.id, other.serial, body.serial
            for cue in range(_CUES):
                body.before[cue], other.before[cue] = other.before[cue], body.before[cue]


@routine
def _is_ready(body: Record) -> bool:
    return bool(body.met and body.known and body.id and body.alone >= _LEAST_ALONE and not body.gone)


@routine
def _change(state: Record, earlier: Record, later: Record) -> float:
    """Negative log likelihood (Student t) that one object had the `earlier` cues before, and the `later` ones since."""
    body = course = 0.0
    for cue in range(_CUES):
        miss = ((later.after[cue] - earlier.before[cue]) / state.drift[cue]) ** 2 / 4.0
        body, course = (body + miss, course) if cue < 3 else (body, course + miss)
    return 3.5 * math.log1p(body / (1.0 + 3.0 / later.alone)) + 2.0 * math.log1p(course)
