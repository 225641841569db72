"""The records that the kernels which follow bodies share."""

import numpy as np

from trackline.detect.background.moments import SUMS


def _fields(kind: str, *names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names]


BODY = np.dtype(
    [
        *SUMS,  # of this frame's pixels
        *_fields("f8", "x", "y", "vx", "vy", "angle"),  # predicted, then corrected; velocity per second
        *_fields("f8", "along", "across"),  # the prediction's standard deviations, on the body's axes
        *_fields("f8", "usual", "major", "minor", "grey", "strength"),  # its mass and looks when alone
        *_fields("f8", "birth_x", "birth_y", "birth_time", "travel"),  # travel: farthest from birth, in body sizes
        *_fields("f8", "seen_x", "seen_y", "seen_time"),
        ("credit", "f8"),  # seconds for which it has been seen on its own
        ("carried", "f8"),  # seconds for which it has been in a blob that shows no sign of it
        ("before", "f8", 5),  # its looks in the last spell alone, if `known`
        ("after", "f8", 5),  # and in this one
        ("cover", "f8"),
        # One bit, seldom a neighbour's; those of the bodies it met; frames since.
        *_fields("i8", "tag", "met", "alone"),
        *_fields("i8", "partner", "overdue"),  # the id that it has just exchanged, and for how many frames it was wrong
        *_fields("i8", "serial", "id", "arena", "hits", "misses"),  # id is 0 until it is confirmed
        *_fields("i8", "blob", "next"),  # this frame's blob and the next body in it, or -1
        *_fields("?", "founder", "known", "shared", "pieced", "evicted", "at_border", "gone"),
    ],
    align=True,
)
"""One animal, as a moving ellipse. A founder was there when the video began."""

HERD = np.dtype(
    [
        *_fields("f8", "cell", "width", "height", "time", "step", "max_speed"),
        # As in `Sizes`.
        *_fields("f8", "usual", "smallest", "largest", "major", "minor", "strength", "middle", "perspective"),
        *_fields("f8", "along", "across", "mass_error", "grey_error"),  # how far off predictions have been
        ("drift", "f8", 5),  # of looks, from one spell to the next
        *_fields("i8", "count", "size", "serials", "ids", "frames", "missing"),  # count is 0 if unknown
        *_fields("?", "opening", "measured"),
    ],
    align=True,
)
"""What holds for all the bodies. `size` is their number; `missing`, how many of `count` are unaccounted for."""

ROW = np.dtype(
    [
        ("box", "f8", 4),
        *_fields("f4", "score", "area", "angle", "grey"),
        *_fields("i4", "frame", "serial", "id", "arena", "partner", "overdue"),
        ("shared", "?"),
    ],
    align=True,
)
"""One body seen in one frame."""
