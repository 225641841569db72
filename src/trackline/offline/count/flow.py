"""Min-cost flow: the best K disjoint paths through the segments, solved as one linear assignment."""

import numpy as np

from trackline.core.table_matching import best_matches
from trackline.indexing import expand
from trackline.offline.count.tracklets import Segments
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import next_in_time
from trackline.types import Floats, Ints

_LINK = 3.0  # nats, for any link that the tracker did not make
_SWAP = 2.0  # for leaving a shared blob as the other object
_ABSENCE = 12.0  # for a path that starts late, or ends early
_KEPT = 6  # links from each segment, of each kind
_PAIRS_AT_ONCE = 500_000


def find_paths(table: Tracks, segments: Segments, count: int, max_speed: float) -> Ints:
    """Each segment's path, from 0, or -1. The `count` disjoint paths maximise reward minus link costs.

    Rows are the segments' ends and then `count` sources. Columns are the segments' starts, then a sink for each row.
    A segment matched to itself is unused, and so is a source matched to its sink.
    """
    total, begins, ends = len(segments.first), table.frame[segments.first], table.frame[segments.last]
    every, sources = np.arange(total), total + np.arange(count)
    births, deaths = every[~segments.follows], every[~np.roll(segments.follows, -1)]
    track_reward = np.add.reduceat(segments.reward, births)
    strong = track_reward >= min(_ABSENCE, np.sort(track_reward)[-min(2 * count, len(births))])
    best, room = np.argsort(-track_reward)[: count + 32], count + 32
    openers = np.union1d(births[best], births[strong][np.argsort(begins[births[strong]])[:room]])
    closers = np.union1d(deaths[best], deaths[strong][np.argsort(-ends[deaths[strong]])[:room]])
    late = _absence(begins[openers] - begins.min())
    early = _absence(ends.max() - ends[closers])

    # Sources are all alike, so each needs only the openers that it could get if they took theirs in order.
    source, step = expand(np.full(min(count, len(openers)), max(len(openers) - count, 0) + 1))
    later = every[segments.follows]
    links = [
        (
            later - 1,
            later,
            _appearance_costs(segments, later - 1, later) + 0.2 * np.log(begins[later] - ends[later - 1]),
        ),
        *_other_links(table, segments, every, min(max(24, 2 * count), 128), max_speed),
        *_other_links(table, segments, births[strong], min(24 + count // 2, 128), max_speed),
        (every, every, segments.reward),
        (total + source, openers[source + step], late[source + step]),
        (closers, total + closers, early),
        (sources, total + sources, np.full(count, 2 * _ABSENCE)),
    ]
    rows, columns, costs = (np.concatenate(column) for column in zip(*links))
    order = np.argsort((rows + count) % (total + count), kind="stable")  # with the sources first, the search is short
    # Gains above the cost of using nothing make the best matching one with every row and every start in it.
    ample = segments.reward.sum() + 2 * _ABSENCE * count + costs.max() + 1
    gains = ample * (1 + (columns < total)) - costs
    successor = np.roll(columns[order][best_matches(rows[order], columns[order], gains[order])], -count).tolist()

    path = np.full(total, -1)
    for number, segment in enumerate(sorted((p for p in successor[total:] if p < total), key=lambda p: (begins[p], p))):
        while segment < total:
            path[segment], segment = number, successor[segment]
    return path


def _absence(frames: Ints) -> Floats:
    return np.minimum(4.0 * np.log1p(frames), _ABSENCE)


def _other_links(
    table: Tracks, segments: Segments, targets: Ints, window: int, max_speed: float
) -> list[tuple[Ints, Ints, Floats]]:
    """From each segment, the cheapest links to the next `window` of the `targets` to start in its arena."""
    frames = int(table.frame.max()) + 1
    begins, ends = (segments.arena * frames + table.frame[rows] for rows in (segments.first, segments.last))
    centre, links = table.centre, []
    for earlier in np.array_split(np.arange(len(ends)), 1 + len(ends) * window // _PAIRS_AT_ONCE):
        a, b = next_in_time(ends[earlier], begins[targets], window)
        possible = segments.arena[earlier[a]] == segments.arena[targets[b]]
        a, b = earlier[a[possible]], targets[b[possible]]
        costs = _link_costs(table, centre, segments, a, b, max_speed)
        kept = np.lexsort((costs, a))
        kept = kept[(np.arange(len(a)) - np.searchsorted(a, a) < _KEPT) & np.isfinite(costs[kept])]
        links.append((a[kept], b[kept], costs[kept]))
    return links


def _link_costs(table: Tracks, centre: Floats, segments: Segments, a: Ints, b: Ints, max_speed: float) -> Floats:
    """Minus the log odds, roughly, that segment `b` shows the object of segment `a`."""
    end, start = segments.last[a], segments.first[b]
    gap, offset = table.frame[start] - table.frame[end], centre[start] - centre[end]
    size, distance = (segments.size[a] + segments.size[b]) / 2, np.hypot(*offset.T)
    # Velocity tells about the first few frames of a gap; after that the object wanders.
    drift = (segments.velocity_out[a] + segments.velocity_in[b]) / 2 * np.minimum(gap, 8)[:, None]
    spread = 0.3 * size + (segments.speed[a] + segments.speed[b]) / 2 * gap**0.7
    miss = np.minimum(np.hypot(*(offset - drift).T), distance + 0.3 * np.hypot(*drift.T))
    cost = _LINK + 2.0 * np.log1p((miss / spread) ** 2) + 0.5 * np.log(gap)
    parting = (table.source[end] != Source.DETECTED) & (gap <= 5) & (distance < 1.2 * size)
    cost = np.where(parting, np.minimum(cost, _SWAP + 2.0 * distance / size), cost) + _appearance_costs(segments, a, b)
    return np.where((distance - 0.5 * size) / max_speed > table.time[start] - table.time[end], np.inf, cost)


def _appearance_costs(segments: Segments, a: Ints, b: Ints) -> Floats:
    # Neighbouring rows are much alike, and appearance drifts, so even a long segment's mean is uncertain.
    variance = sum(0.4 + 1.0 / (1e-9 + 0.2 * segments.alone[segment]) for segment in (a, b))
    misses = (segments.appearance[a] - segments.appearance[b]) ** 2 / np.asarray(variance)[:, None]
    return np.asarray(3.0 * np.log1p(misses / 4.0).sum(axis=1))
