"""The best N paths through the pieces, as one assignment of pieces' ends to pieces' starts."""

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.indexing import expand
from trackline.offline.count.tracklets import Pieces
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import next_in_time
from trackline.types import Floats, Ints

_LINK = 3.0  # nats, for any link that the tracker did not make
_SWAP = 2.0  # for leaving a shared blob as the other animal
_ABSENCE = 12.0  # for a path that starts late, or ends early
_KEPT = 6  # links from each piece, of each kind
_PAIRS_AT_ONCE = 500_000


def find_paths(table: Tracks, pieces: Pieces, count: int, max_speed: float) -> Ints:
    """Each piece's path, from 0, or -1. The paths have the most worth less link costs of any `count` disjoint ones.

    Rows are the pieces' ends and then `count` sources. Columns are the pieces' starts, and then a sink for each row.
    A piece matched to itself is unused, and so is a source matched to its sink.
    """
    total, begins, ends = len(pieces.first), table.frame[pieces.first], table.frame[pieces.last]
    every, sources = np.arange(total), total + np.arange(count)
    births, deaths = every[~pieces.follows], every[~np.roll(pieces.follows, -1)]
    track_worth = np.add.reduceat(pieces.worth, births)
    strong = track_worth >= min(_ABSENCE, np.sort(track_worth)[-min(2 * count, len(births))])
    best, room = np.argsort(-track_worth)[: count + 32], count + 32
    openers = np.union1d(births[best], births[strong][np.argsort(begins[births[strong]])[:room]])
    closers = np.union1d(deaths[best], deaths[strong][np.argsort(-ends[deaths[strong]])[:room]])
    late = _absence(begins[openers] - begins.min())
    early = _absence(ends.max() - ends[closers])

    # Sources are all alike, so each needs only the openers that it could get if they took theirs in order.
    source, step = expand(np.full(min(count, len(openers)), max(len(openers) - count, 0) + 1))
    later = every[pieces.follows]
    links = [
        (later - 1, later, _look_costs(pieces, later - 1, later) + 0.2 * np.log(begins[later] - ends[later - 1])),
        *_other_links(table, pieces, every, min(max(24, 2 * count), 128), max_speed),
        *_other_links(table, pieces, births[strong], min(24 + count // 2, 128), max_speed),
        (every, every, pieces.worth),
        (total + source, openers[source + step], late[source + step]),
        (closers, total + closers, early),
        (sources, total + sources, np.full(count, 2 * _ABSENCE)),
    ]
    rows, columns, costs = (np.concatenate(column) for column in zip(*links))
    order = np.argsort((rows + count) % (total + count), kind="stable")  # with the sources first, the search is short
    # Gains above the cost of using nothing make the best matching one with every row and every start in it.
    ample = pieces.worth.sum() + 2 * _ABSENCE * count + costs.max() + 1
    gains = ample * (1 + (columns < total)) - costs
    successor = np.roll(columns[order][best_matches(rows[order], columns[order], gains[order])], -count).tolist()

    path = np.full(total, -1)
    for number, piece in enumerate(sorted((p for p in successor[total:] if p < total), key=lambda p: (begins[p], p))):
        while piece < total:
            path[piece], piece = number, successor[piece]
    return path


def _absence(frames: Ints) -> Floats:
    return np.minimum(4.0 * np.log1p(frames), _ABSENCE)


def _other_links(
    table: Tracks, pieces: Pieces, targets: Ints, window: int, max_speed: float
) -> list[tuple[Ints, Ints, Floats]]:
    """From each piece, the cheapest links to the next `window` of the `targets` to start in its arena."""
    frames = int(table.frame.max()) + 1
    begins, ends = (pieces.arena * frames + table.frame[rows] for rows in (pieces.first, pieces.last))
    centre, links = table.centre, []
    for earlier in np.array_split(np.arange(len(ends)), 1 + len(ends) * window // _PAIRS_AT_ONCE):
        a, b = next_in_time(ends[earlier], begins[targets], window)
        possible = pieces.arena[earlier[a]] == pieces.arena[targets[b]]
        a, b = earlier[a[possible]], targets[b[possible]]
        costs = _link_costs(table, centre, pieces, a, b, max_speed)
        kept = np.lexsort((costs, a))
        kept = kept[(np.arange(len(a)) - np.searchsorted(a, a) < _KEPT) & np.isfinite(costs[kept])]
        links.append((a[kept], b[kept], costs[kept]))
    return links


def _link_costs(table: Tracks, centre: Floats, pieces: Pieces, a: Ints, b: Ints, max_speed: float) -> Floats:
    """Minus the log odds, roughly, that piece `b` shows the animal of piece `a`."""
    end, start = pieces.last[a], pieces.first[b]
    gap, offset = table.frame[start] - table.frame[end], centre[start] - centre[end]
    size, distance = (pieces.size[a] + pieces.size[b]) / 2, np.hypot(*offset.T)
    # Velocity tells about the first few frames of a gap; after that the animal wanders.
    drift = (pieces.velocity_out[a] + pieces.velocity_in[b]) / 2 * np.minimum(gap, 8)[:, None]
    spread = 0.3 * size + (pieces.speed[a] + pieces.speed[b]) / 2 * gap**0.7
    miss = np.minimum(np.hypot(*(offset - drift).T), distance + 0.3 * np.hypot(*drift.T))
    cost = _LINK + 2.0 * np.log1p((miss / spread) ** 2) + 0.5 * np.log(gap)
    parting = (table.source[end] != Source.DETECTED) & (gap <= 5) & (distance < 1.2 * size)
    cost = np.where(parting, np.minimum(cost, _SWAP + 2.0 * distance / size), cost) + _look_costs(pieces, a, b)
    return np.where((distance - 0.5 * size) / max_speed > table.time[start] - table.time[end], np.inf, cost)


def _look_costs(pieces: Pieces, a: Ints, b: Ints) -> Floats:
    # Neighbouring rows are much alike, and looks drift, so a long piece's mean is only so much surer than one row.
    variance = sum(0.4 + 1.0 / (1e-9 + 0.2 * pieces.alone[piece]) for piece in (a, b))
    misses = (pieces.looks[a] - pieces.looks[b]) ** 2 / np.asarray(variance)[:, None]
    return np.asarray(3.0 * np.log1p(misses / 4.0).sum(axis=1))
