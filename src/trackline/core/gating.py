"""Gating: which pairs are candidates.

A spatial hash grid lists the boxes that touch, in time proportional to their number.
"""

import math

import numpy as np

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.core.compiler.simd import lowest_bit, touching_bits
from trackline.core.geometry import box_at, xyxy_to_cxcywh
from trackline.core.scene import last_box
from trackline.types import Box, Floats, Ints, Record, Records

SPACE_PER_ITEM = 24
"""`find_overlaps` needs this many integers of working space per item, and for one item more."""

_ENTRIES_PER_ITEM, _ITEMS_PER_CELL = 4, 16
_BLOCK, _ITEMS = 20, 16  # a block has the x1, y1, x2 and y2 of four items, and from `_ITEMS` on their numbers
_BLOCKS_PER_WORD = 15
_CELL = 7.0  # a cell's side, in usual sides of a query and an item together
_MOST_COUNTED = 2**24
_FEW = 64  # with fewer boxes than this on either side, one cell is quicker than a grid

Grid = tuple[float, float, int, int]
"""Cells per pixel along x and y, then the numbers of columns and rows. It wraps, so outliers do not stretch it."""


@lean_kernel
def find_overlaps(queries: Floats, items: Floats, pairs: Records, space: Ints) -> int:
    """List every (query, item) whose (N, 4) finite boxes touch, as `row` and `column` of `pairs`, by rising row.

    Returns their number. If that is not less than ``len(pairs)``, the list is incomplete: call again with more room.
    Counting stops some millions past the room, so that far too many pairs can be refused quickly.
    """
    count, room = 0, len(pairs) - 1
    grid = _plan_grid(queries, items) if min(len(items), len(queries)) >= _FEW else (0.0, 0.0, 1, 1)
    blocks = _fill_grid(grid, items, space)
    visits = blocks - len(items)
    for query in range(len(queries)):
        x1, y1, x2, y2 = box_at(queries, query)
        left, top, across, down = _span(grid, x1, y1, x2, y2)
        for y in range(top, top + down):
            for x in range(left, left + across):
                cell = _cell(grid, x, y)
                block, stop = space[cell] >> 2, space[cell + 1] >> 2
                while block < stop:
                    # The answers go into bits first: whether two boxes touch is too erratic for a branch to predict.
                    first, touching = blocks + _BLOCK * block, 0
                    for k in range(min(stop - block, _BLOCKS_PER_WORD)):
                        touching |= touching_bits(space, first + _BLOCK * k, (x1, y1, x2, y2)) << 4 * k
                    while touching:
                        bit, pair = lowest_bit(touching), pairs[min(count, room)]
                        item = space[first + _BLOCK * (bit >> 2) + _ITEMS + (bit & 3)]
                        touching &= touching - 1
                        pair.row, pair.column = query, item
                        count += space[visits + item] != query
                        space[visits + item] = query
                    block += _BLOCKS_PER_WORD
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
def _fill_grid(grid: Grid, items: Floats, space: Ints) -> int:
    """Enter each item in every cell it covers, and return where the blocks begin.

    `space` holds each cell's first entry, a mark per item, and the entries in blocks of four.
    """
    size, cells = len(items), grid[2] * grid[3]
    visits, blocks = cells + 1, cells + 1 + size
    for cell in range(cells + 1):
        space[cell] = 0
    for placing in range(2):
        for item in range(size - 1, -1, -1):
            space[visits + item], (x1, y1, x2, y2) = -1, box_at(items, item)
            left, top, across, down = _span(grid, x1, y1, x2, y2)
            for y in range(top, top + down):
                for x in range(left, left + across):
                    cell = _cell(grid, x, y)
                    entry = space[cell] = space[cell] + 1 - 2 * placing
                    if placing:
                        _enter(space, blocks, entry, item, (x1, y1, x2, y2))
        start = 0
        for cell in range(0 if placing else cells + 1):
            space[cell] += start
            start = (space[cell] + 3) & -4
            for entry in range(space[cell], start):
                _enter(space, blocks, entry, 0, (math.nan, math.nan, math.nan, math.nan))
    return blocks


@routine
def _enter(space: Ints, blocks: int, entry: int, item: int, box: Box) -> None:
    """Write one entry into its block, as `touching_bits` reads it."""
    place = blocks + _BLOCK * (entry >> 2) + (entry & 3)
    space[place], space[place + 4] = np.float64(box[0]).view(np.int64), np.float64(box[1]).view(np.int64)
    space[place + 8], space[place + 12] = np.float64(box[2]).view(np.int64), np.float64(box[3]).view(np.int64)
    space[place + _ITEMS] = item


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
    while columns * rows * _ITEMS_PER_CELL <= size:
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
