"""How much of the picture boxes cover, counting overlaps once."""

import numpy as np

from trackline.core.compiler.jit import kernel, routine
from trackline.types import Floats, Ints

_LINES_PER_BOX = 24
_GOLDEN = 0.6180339887
_CELLS = 96
_STRIP = 0.25


def covered_area(frame: Ints, box: Floats) -> float:
    """The area under the boxes, summed over frames. It is measured along scan lines that shift with the frame."""
    spacing = (box[:, 3] - box[:, 1]).sum() / max(len(box), 1) / _LINES_PER_BOX
    if not spacing > 0:
        return 0.0
    first, stop = np.ceil(box[:, 1::2].T / spacing - frame * _GOLDEN % 1).astype(np.int64)
    order = np.lexsort((box[:, 0], frame))
    return float(spacing * _scan(frame[order], box[order], first[order], stop[order]))


@kernel
def _scan(frame: Ints, box: Floats, first: Ints, stop: Ints) -> float:
    """The total length of the horizontal scan lines that lies under boxes, which are sorted by frame and left edge."""
    lines = 1 << 14
    reached, seen = np.empty(lines), np.full(lines, -1)
    total = 0.0
    for row in range(len(frame)):
        for line in range(first[row], min(stop[row], first[row] + lines)):
            slot = line & (lines - 1)
            start = max(box[row, 0], reached[slot]) if seen[slot] == frame[row] else box[row, 0]
            total += max(box[row, 2] - start, 0.0)
            reached[slot], seen[slot] = max(start, box[row, 2]), frame[row]
    return total


def crowding(frame: Ints, box: Floats, solid: Floats) -> Floats:
    """(N, 5) the share of each box, and of a strip outside each of its edges, that lies under other boxes.

    `solid` is 1 for the boxes that count as cover and 0 for the rest.
    """
    order = np.argsort(frame, kind="stable")
    starts = np.flatnonzero(np.diff(frame[order], prepend=-1, append=-1))
    shares = np.zeros((len(frame), 5))
    shares[order] = _crowding(starts, box[order], solid[order])
    return shares


@kernel
def _crowding(starts: Ints, box: Floats, solid: Floats) -> Floats:
    """Per frame, a summed-area table of the cover on a coarse grid, so that time is linear in the boxes."""
    shares = np.zeros((len(box), 5))
    cell = np.empty((len(box), 4), np.int64)
    count = np.empty((_CELLS + 2, _CELLS + 2), np.int32)
    sums = np.zeros((2, _CELLS + 2, _CELLS + 2), np.int64)
    for k in range(len(starts) - 1):
        first, stop = starts[k], starts[k + 1]
        if stop - first < 2:
            continue
        for axis in range(2):
            low, high = np.inf, -np.inf
            for row in range(first, stop):
                low, high = min(low, box[row, axis]), max(high, box[row, axis + 2])
            for row in range(first, stop):
                cell[row, axis] = min(int((box[row, axis] - low) / (high - low) * _CELLS + 0.5), _CELLS - 1)
                cell[row, axis + 2] = max(
                    int((box[row, axis + 2] - low) / (high - low) * _CELLS + 0.5), cell[row, axis] + 1
                )
        count.fill(0)
        for row in range(first, stop):
            for corner in range(4 * int(solid[row])):
                x, y = cell[row, corner & 2], cell[row, 1 + 2 * (corner & 1)]
                count[y + 1, x + 1] += 1 if corner in (0, 3) else -1
        for y in range(1, _CELLS + 1):
            running = once = twice = 0
            for x in range(1, _CELLS + 1):
                running += count[y, x]
                count[y, x] = running + count[y - 1, x]
                once, twice = once + (count[y, x] > 0), twice + (count[y, x] > 1)
                sums[0, y, x], sums[1, y, x] = sums[0, y - 1, x] + once, sums[1, y - 1, x] + twice
        for row in range(first, stop):
            x1, y1, x2, y2 = cell[row, 0], cell[row, 1], cell[row, 2], cell[row, 3]
            across, down = int((x2 - x1) * _STRIP) + 1, int((y2 - y1) * _STRIP) + 1
            shares[row, 0] = _share(sums, int(solid[row]), x1, y1, x2, y2)
            shares[row, 1] = _share(sums, 0, x1 - across, y1, x1, y2)
            shares[row, 2] = _share(sums, 0, x1, y1 - down, x2, y1)
            shares[row, 3] = _share(sums, 0, x2, y1, x2 + across, y2)
            shares[row, 4] = _share(sums, 0, x1, y2, x2, y2 + down)
    return shares


@routine
def _share(sums: Ints, layer: int, x1: int, y1: int, x2: int, y2: int) -> float:
    cells = (x2 - x1) * (y2 - y1)
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, _CELLS), min(y2, _CELLS)
    return float(sums[layer, y2, x2] - sums[layer, y1, x2] - sums[layer, y2, x1] + sums[layer, y1, x1]) / cells
