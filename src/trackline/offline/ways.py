"""What lies on an object's way across a gap: boxes that could hide it, or that could be the object itself."""

from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import store
from trackline.core.compiler.jit import lean_kernel
from trackline.core.compiler.simd import lanes, read
from trackline.core.geometry import area, box_at, intersection
from trackline.types import Float32s, Floats, Ints


class BoxIndex(NamedTuple):
    """Boxes by frame and then left edge. A key is a frame plus ``scale[0] * (x - scale[1])``, which is under 1."""

    frame: Ints
    box: Floats
    left: Floats
    """The keys of the left edges."""
    right: Floats
    """The running maximum of the keys of the right edges."""
    scale: Floats


def index_boxes(frame: Ints, box: Floats, picture: Floats) -> BoxIndex:
    """Index (N, 4) boxes that lie within the box `picture`."""
    scale = np.array([0.5 / (picture[2] - picture[0]), picture[0]])
    left, right = (frame + scale[0] * (box[:, side] - scale[1]) for side in (0, 2))
    order = left.argsort()
    return BoxIndex(frame[order], box.take(order, 0), left[order], np.maximum.accumulate(right[order]), scale)


@lean_kernel
def describe_ways(rows: Ints, frame: Ints, box: Floats, shown: BoxIndex, out: Float32s) -> None:
    """Write the last three columns of `out`, for links between (2, K) `rows`, from three stops on each straight way.

    They are the mean and the least share of the object that a `shown` box hides, and the mean of the best IoU.
    """
    for k in range(len(out)):
        first, last, before = frame[rows[0, k]], frame[rows[1, k]], read(box, rows[0, k])
        cover, least, match = 0.0, 1.0 * (last - first > 1), 0.0
        for stop in range(1, 4 if last - first > 1 else 1):
            when = min(max(np.rint(first + stop / 4 * (last - first)), first + 1), last - 1)
            own, hidden, fit = lanes(before + stop / 4 * (read(box, rows[1, k]) - before)), 0.0, 0.0
            left = when + shown.scale[0] * (own[0] - shown.scale[1])
            right = when + shown.scale[0] * (own[2] - shown.scale[1])
            other, count = 0, len(shown.left)
            while count > 1:  # a binary search
                other += count // 2 * (shown.right[other + count // 2] < left)
                count -= count // 2
            while other < len(shown.left) and shown.left[other] <= right:
                theirs = box_at(shown.box, other)
                shared = intersection(own, theirs) * (shown.frame[other] == when)
                hidden, fit = max(hidden, shared / area(own)), max(fit, shared / (area(own) + area(theirs) - shared))
                other += 1
            cover, least, match = cover + hidden / 3, min(least, hidden), match + fit / 3
        store(out[k], out.shape[1] - 3, (cover, least, match))
