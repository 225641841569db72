"""When tracks cross a line, and which way."""

import numpy as np

from trackline.analysis.paths import Paths
from trackline.regions import Line
from trackline.types import Ints

_CLEARANCE = 0.25
"""Body lengths that an animal must get past the line, so that one sitting on it does not cross at every jitter."""


def find_crossings(paths: Paths, line: Line) -> tuple[Ints, Ints]:
    """The first row past the line of each crossing, and the index of its direction in `line.directions`."""
    along = np.subtract(line.end, line.start)
    length = np.hypot(*along)
    offset = paths.position - line.start
    progress, side = offset @ along / length**2, offset @ (-along[1], along[0]) / length
    right = side > 0
    clear = np.abs(side) > _CLEARANCE * paths.body
    for ends in (paths.first, paths.last):  # a bee that vanishes just inside the entrance has still gone in
        clear[ends] = side[ends] != 0
    rows = np.flatnonzero(clear)
    before, after = rows[:-1], rows[1:]
    after = after[(paths.track[before] == paths.track[after]) & (right[before] != right[after])]
    flips = np.flatnonzero(right[1:] != right[:-1]) + 1
    past = flips[np.searchsorted(flips, after, "right") - 1]
    share = side[past - 1] / (side[past - 1] - side[past])
    met = progress[past - 1] + share * (progress[past] - progress[past - 1])
    past = past[(met >= 0) & (met <= 1)]
    return past, np.where(right[past], 0, 1)
