"""Gating: which pairs are candidates.

A spatial hash grid lists the boxes that touch, in time proportional to their number.
"""

import math

import numpy as np

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.core.compiler.simd import none_above, quad, read
from trackline.core.geometry import box_at, xyxy_to_cxcywh
from trackline.core.scene import last_box
from trackline.types import Box, Floats, Ints, Record, Records

SPACE_PER_ITEM = 20
"""`find_overlaps` needs this many integers of working space per item, and for one item more."""

_ENTRIES_PER_ITEM = 8
_CELL = 2.5  # a cell's side, in usual sides of a query and an item together
_MOST_COUNTED = 2**24
_FEW = 48  # with fewer boxes than this on either side, one cell is quicker than a grid

Grid = tuple[float, float, int, int]
"""Cells per pixel along x and y, then the numbers of columns and rows. It wraps, so outliers do not stretch it."""


@lean_kernel
def find_overlaps(queries: Floats, items: Floats, pairs: Records, space: Ints) -> int:
    """List every (query, item) whose (N, 4) finite boxes touch, as `row` and `column` of `pairs`, by rising row.

    Returns their number. If that is not less than ``len(pairs)``, the list is incomplete: call again with more room.
    Counting stops some millions past the room, so that far too many pairs can be refused quickly.
    """
    size, count, room = len(items), 0, len(pairs) - 1
    grid = _fill_grid(queries, items, space)
    entries, visits = 2 * size + 2, (2 + _ENTRIES_PER_ITEM) * size + 2
    hits, signs = visits + size, quad((1.0, 1.0, -1.0, -1.0))
    for query in range(len(queries)):
        x1, y1, x2, y2 = box_at(queries, query)
        left, top, across, down = _span(grid, x1, y1, x2, y2)
        bounds, found = quad((x2, y2, -x1, -y1)), hits
        # Written without branches: whether two boxes touch is too erratic to predict.
        for y in range(top, top + down):
            for x in range(left, left + across):
                cell = _cell(grid, x, y)
                for item in space[entries + space[cell] : entries + space[cell + 1]]:
                    space[np.uint64(found)] = item
                    found += none_above(signs * read(items, item), bounds)
        for item in space[hits:found]:
            pair = pairs[min(count, room)]
            pair.row, pair.column = query, item
            count += space[visits + item] != query
            space[visits + item] = query
        if count > room + _MOST_COUNTED:
            break
    return count


@routine
def prune_pairs(
    rules: Record, state: Record, tracks: Records, detections: Records, boxes: Floats, pairs: Records
) -> None:
    """Drop the pairs that the user's rules forbid: another class, or too far to have travelled."""
    if not rules.separate_classes and rules.max_speed == 0.0:
        return
    kept = 0
    for k in range(state.pairs):
        row, column = pairs[k].row, pairs[k].column
        pairs[kept].row, pairs[kept].column = row, column
        kept += is_allowed(rules, tracks[row], box_at(boxes, column), detections[column].class_id)
    state.pairs = kept


@routine
def is_allowed(rules: Record, track: Record, box: Box, class_id: int) -> bool:
    """Whether `separate_classes` and `max_speed` let a track take this detection."""
    before, now = xyxy_to_cxcywh(last_box(track)), xyxy_to_cxcywh(box)
    dx, dy, furthest = now[0] - before[0], now[1] - before[1], rules.max_speed * track.unseen
    near = (rules.max_speed == 0.0) | (dx * dx + dy * dy <= furthest * furthest)
    return bool(near & ((not rules.separate_classes) | (track.class_id == class_id)))


@routine
def _fill_grid(queries: Floats, items: Floats, space: Ints) -> Grid:
    """Enter each item in every cell it covers. `space` holds cells' starts, entries, a mark per item, and hits."""
    size = len(items)
    entries, visits = 2 * size + 2, (2 + _ENTRIES_PER_ITEM) * size + 2
    grid = _plan_grid(queries, items) if min(size, len(queries)) >= _FEW else (0.0, 0.0, 1, 1)
    for cell in range(grid[2] * grid[3] + 1):
        space[cell] = 0
    for placing in range(2):
        for item in range(size - 1, -1, -1):
            space[visits + item] = -1
            left, top, across, down = _span(grid, items[item, 0], items[item, 1], items[item, 2], items[item, 3])
            for y in range(top, top + down):
                for x in range(left, left + across):
                    cell = _cell(grid, x, y)
                    space[cell] += 1 - 2 * placing
                    if placing:
                        space[entries + space[cell]] = item
        for cell in range(0 if placing else grid[2] * grid[3]):
            space[cell + 1] += space[cell]
    return grid


@routine
def _plan_grid(queries: Floats, items: Floats) -> Grid:
    """Cells that most boxes fit in, enlarged until the items' entries fit."""
    size = len(items)
    width = _CELL * (_usual_extent(queries, 0) + _usual_extent(items, 0))
    height = _CELL * (_usual_extent(queries, 1) + _usual_extent(items, 1))
    spread_x = spread_y = 0.0
    for item in range(0, size - 1, size // 16):  # far-apart rows, in case the items come sorted
        other = (item + size // 2) % size
        spread_x += abs(items[item, 0] - items[other, 0])
        spread_y += abs(items[item, 1] - items[other, 1])
    columns = rows = 1
    while columns * rows <= size:
        if spread_x / (width * columns) > spread_y / (height * rows):
            columns *= 2
        else:
            rows *= 2
    while True:
        grid, needed = (1.0 / width, 1.0 / height, columns, rows), 0
        for item in range(size):
            span = _span(grid, items[item, 0], items[item, 1], items[item, 2], items[item, 3])
            needed += span[2] * span[3]
        if needed <= _ENTRIES_PER_ITEM * size:
            return grid
        width, height = 2.0 * width, 2.0 * height


@routine
def _usual_extent(boxes: Floats, axis: int) -> float:
    """The geometric mean extent of a sample of the boxes, which one huge box hardly moves."""
    total, count = 0.0, 0
    for row in range(0, len(boxes), len(boxes) // 8):
        total += math.log(max(boxes[row, axis + 2] - boxes[row, axis], 1e-6))
        count += 1
    return math.exp(total / count)


@routine
def _span(grid: Grid, x1: float, y1: float, x2: float, y2: float) -> tuple[int, int, int, int]:
    """The first cell of a box along x and y, and how many it covers."""
    left, top = _index(x1 * grid[0]), _index(y1 * grid[1])
    return left, top, min(_index(x2 * grid[0]) - left + 1, grid[2]), min(_index(y2 * grid[1]) - top + 1, grid[3])


@routine
def _index(position: float) -> int:
    return int(min(max(position, -1e15), 1e15))


@routine
def _cell(grid: Grid, x: int, y: int) -> int:
    return (y & (grid[3] - 1)) * grid[2] + (x & (grid[2] - 1))
