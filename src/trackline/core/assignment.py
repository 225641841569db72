"""The linear assignment problem (Hungarian matching), solved exactly on sparse costs.

The method is Jonker and Volgenant's shortest augmenting path, extended so that any row or column may stay unmatched.
"""

import numpy as np

from trackline.core.compiler.jit import lean_kernel, routine
from trackline.types import Records

PAIR = np.dtype([("row", "i4"), ("column", "i4"), ("gain", "f8"), ("tag", "i4"), ("chosen", "?")], align=True)
"""A possible match, and what choosing it gains over leaving both sides unmatched. `tag` is the caller's."""

NODE = np.dtype(
    [
        *[(name, "i4") for name in ("first", "stop", "pair")],  # node i as a row: its pairs, and the one it holds
        *[(name, "i4") for name in ("owner", "via", "mark")],  # node i as a column
        ("queue", "i8"),
        ("price", "f8"),
        ("distance", "f8"),
    ],
    align=True,
)
"""Working space of `assign`: one per row or column, whichever are more. Its content on entry is irrelevant."""

_FRESH, _QUEUED, _SETTLED = 0, 1, 2
_NO_STAGE = 2**31


@lean_kernel
def assign(pairs: Records, count: int, nodes: Records) -> None:
    """Set `chosen` on the one-to-one subset of ``pairs[:count]`` with the largest total gain.

    Each row's pairs must be adjacent. Pairs that gain nothing are never chosen. Time depends on the pairs alone,
    not on the numbers of rows and columns: a row whose best column is free costs one look at its pairs.
    """
    for k in range(count):
        pair = pairs[k]
        pair.chosen = False
        row, column = nodes[pair.row], nodes[pair.column]
        if k == 0 or pairs[k - 1].row != pair.row:
            row.first, row.pair = k, -1
        row.stop = k + 1
        column.owner, column.mark, column.price = -1, _FRESH, 0.0
    k = 0
    while k < count:
        _augment(pairs, nodes, pairs[k].row)
        k = nodes[pairs[k].row].stop


@routine
def associate(
    offers: Records, count: int, tracks: Records, detections: Records, edges: Records, nodes: Records
) -> None:
    """Solve the offers stage by stage, and link each matched track and detection to the other."""
    stage = 0
    while stage < _NO_STAGE:
        size, following = 0, _NO_STAGE
        for k in range(count):
            offer, edge = offers[k], edges[size]
            free = (tracks[offer.row].match < 0) & (detections[offer.column].track < 0) & (offer.cost < offer.limit)
            edge.row, edge.column, edge.gain, edge.tag = offer.row, offer.column, offer.limit - offer.cost, k
            size += free & (offer.stage == stage)
            following = min(following, offer.stage if free & (offer.stage > stage) else _NO_STAGE)
        assign(edges, size, nodes)
        for k in range(size):
            edge = edges[k]
            if edge.chosen and offers[edge.tag].valid:
                tracks[edge.row].match, detections[edge.column].track = edge.column, edge.row
        stage = following


@routine
def _augment(pairs: Records, nodes: Records, start: int) -> None:
    """Add one row to an optimal assignment along the shortest augmenting path (Dijkstra on column prices).

    A path ends at a free column, or at a row that gives up its column and stays unmatched.
    """
    shortest, last_pair, quitter = 0.0, -1, start
    row, reached, settled, queued = start, 0.0, 0, 0
    while True:
        for k in range(nodes[row].first, nodes[row].stop):
            column = nodes[pairs[k].column]
            distance = reached + column.price - pairs[k].gain
            if not distance < shortest or column.mark == _SETTLED:
                continue
            if column.owner < 0:
                shortest, last_pair = distance, k
            elif column.mark == _FRESH or distance < column.distance:
                if column.mark == _FRESH:
                    nodes[queued].queue = pairs[k].column
                    queued += 1
                column.mark, column.distance, column.via = _QUEUED, distance, k
        nearest, least = -1, shortest
        for place in range(settled, queued):
            if nodes[nodes[place].queue].distance < least:
                nearest, least = place, nodes[nodes[place].queue].distance
        if nearest < 0:
            break
        column = nodes[nodes[nearest].queue]
        nodes[nearest].queue, nodes[settled].queue = nodes[settled].queue, nodes[nearest].queue
        column.mark = _SETTLED
        settled += 1
        row = column.owner
        reached = least + pairs[nodes[row].pair].gain - column.price
        if reached < shortest:
            shortest, last_pair, quitter = reached, -1, row

    for place in range(queued):
        column = nodes[nodes[place].queue]
        if place < settled:
            column.price += shortest - column.distance
        column.mark = _FRESH

    k, row = last_pair, quitter if last_pair < 0 else pairs[last_pair].row
    while True:
        given_up, nodes[row].pair = nodes[row].pair, k
        if k >= 0:
            pairs[k].chosen, nodes[pairs[k].column].owner = True, row
        if given_up < 0:
            break
        pairs[given_up].chosen = False
        k = nodes[pairs[given_up].column].via
        row = pairs[k].row
