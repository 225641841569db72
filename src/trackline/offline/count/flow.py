"""Min-cost flow for a known count.

Tracks are split into segments (short tracklets) wherever an identity might switch. The best K disjoint paths through
the segments are then found as one linear assignment.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trackline.boxes import areas, as_points, padded
from trackline.core.table_matching import best_matches, overlapping_pairs
from trackline.indexing import expand
from trackline.tables import Source, Tracks
from trackline.tracklets.candidates import next_in_time
from trackline.tracklets.lines import finite_difference
from trackline.types import Bools, Floats, Ints

_RECENT = 3  # rows over which a segment's velocity is measured
_LONG_REST = 30  # rows
_CLEAR = 5  # rows alone that end an encounter
_STILL_REWARD = 8.0  # the most that a thing earns that turns up late and never moves: less than a detour to it
_LINK = 3.0  # nats, for any link that the tracker did not make
_SWAP = 2.0  # for leaving a shared blob as the other object
_ABSENCE = 12.0  # for a path that starts late, or ends early
_CLEAR_MARGIN = 3.0  # nats by which two links must beat their exchange, or they are in doubt
_SELDOM = 0.05  # of the frames
_KEPT = 6  # links from each segment, of each kind
_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Segments:
    """One entry per segment, in order of track and then time."""

    first: Ints
    last: Ints
    """Its rows."""
    follows: Bools
    """Whether it continues the segment before it, on the same track."""
    reward: Floats
    """What an identity gains by passing through it, in nats."""
    arena: Ints
    size: Floats
    """The side of a square of its area."""
    velocity_in: Floats
    velocity_out: Floats
    """(P, 2) pixels a frame."""
    speed: Floats
    """Its track's usual step, in pixels a frame."""
    appearance: Floats
    """(P, L) means, while alone, of what tells objects apart, each in units of its scatter within a segment."""
    alone: Floats
    """The number of rows behind `appearance`."""


def candidate_rows(tracks: Tracks) -> tuple[Tracks, Floats]:
    """Every row that the tracker followed, reported or not, by track and then frame; and the belief in each."""
    if (evidence := tracks.evidence) is None:
        table = replace(tracks.take(tracks.source != Source.FILLED), evidence=None)
        belief = np.clip(table.score / max(table.score.max(initial=0.0), 1e-9), 0.05, 1.0)
    else:
        source = np.full(len(evidence.track_serial), Source.DETECTED, np.int8)
        source[tracks.row[tracks.row >= 0]] = tracks.source[tracks.row >= 0]
        table = Tracks(**vars(evidence.detections), id=evidence.track_serial, row=np.arange(len(source)), source=source)
        table, belief = table.take(evidence.track_serial > 0), evidence.belief[evidence.track_serial > 0]
    order = np.lexsort((table.frame, table.id))
    return table.take(order), belief[order]


def split_tracks(table: Tracks, belief: Floats, count: int, max_speed: float) -> Segments:
    """Cut `table`, which is sorted by id and then frame. `belief` is the probability that each row is real."""
    centre, size, alone = table.centre, body_sizes(table), table.source == Source.DETECTED
    names = table.extra["arena"].astype(str) if "arena" in table.extra else np.zeros(len(table), np.int8)
    arena = np.unique(names, return_inverse=True)[1]
    born = np.append(True, (np.diff(table.id) != 0) | (np.diff(arena) != 0))
    step, gap = np.append(0.0, np.hypot(*np.diff(centre, axis=0).T)), np.diff(table.frame, prepend=0)
    born[1:] |= (step[1:] - 0.5 * size[1:]) / max_speed > np.abs(np.diff(table.time))
    # A moment alone in the midst of an encounter is too short to tell anyone by.
    run = np.cumsum(born | (alone != np.roll(alone, 1)))
    clear = alone & (np.bincount(run)[run] >= _CLEAR)
    parted = clear & ~np.roll(clear, 1) & ~born
    cut = born | (gap > 1) | (step > 2 * size) | (_beside(table, size, parted) & ~np.roll(clear, 1))
    cut |= _beside(table, size, born) | np.roll(_beside(table, size, np.roll(born, -1)), 1)
    first = np.flatnonzero(cut)
    last, segment, track = np.append(first[1:], len(table)) - 1, np.cumsum(cut) - 1, np.cumsum(born) - 1

    # If a detector hardly ever finds more things than there are objects, its faint and still ones are objects too.
    # The motion detector's, which have a grey level, may be debris even then.
    surplus = "grey" in table.extra or np.mean(np.unique(table.frame, return_counts=True)[1] > count) > _SELDOM
    weights = belief * _weights(table, size, cut, born | (step > 2 * size)) if surplus else np.ones(len(table))
    steps = np.where(born, 0.0, step / np.maximum(gap, 1))
    appearance, counted = _appearance(table, size, segment, clear & is_whole(table))
    # A segment that is never alone keeps the appearance of the last one on its track that was.
    latest = np.maximum.accumulate(np.where((counted > 0) | born[first], np.arange(len(first)), 0))
    return Segments(
        first=first,
        last=last,
        follows=~born[first],
        reward=np.add.reduceat(np.where(alone, 1.0, 0.6) * weights, first),
        arena=arena[first],
        size=_mean(size, segment),
        velocity_in=finite_difference(table.frame, centre, first, np.minimum(first + _RECENT, last)),
        velocity_out=finite_difference(table.frame, centre, np.maximum(last - _RECENT, first), last),
        speed=_mean(steps, track)[track[first]],
        appearance=appearance[latest],
        alone=counted[latest],
    )


def body_sizes(table: Tracks) -> Floats:
    """The side of a square of each box's area. The table is sorted by id and then frame."""
    if table.points:  # no size to go by, so a few usual steps stand in for one
        steps = np.hypot(*np.diff(table.centre, axis=0).T)[np.diff(table.id) == 0]
        return np.full(len(table), 4 * float(steps.mean() if len(steps) else 0.0) or 1.0)
    return np.asarray(np.sqrt(np.maximum(areas(table.box), 1e-12)))


def _beside(table: Tracks, size: Floats, chosen: Bools) -> Bools:
    """The rows that are near one of the `chosen` rows, in its frame."""
    near, by_frame = np.zeros(len(table), np.bool_), np.argsort(table.frame, kind="stable")
    rows = by_frame[chosen[by_frame]]
    by_frame = by_frame[np.isin(table.frame[by_frame], table.frame[rows])]
    reach = padded(as_points(table.box), 3 * size[:, None])
    pairs = overlapping_pairs(table.frame[rows], reach[rows], table.frame[by_frame], reach[by_frame])
    near[by_frame[pairs["column"]]] = True
    return near


def _weights(table: Tracks, size: Floats, cut: Bools, arrived: Bools) -> Floats:
    """How much each row counts: less in a segment that goes nowhere, and little if it has been still since it came."""

    def still(starts: Bools) -> Bools:
        first, group = np.flatnonzero(starts), np.cumsum(starts) - 1
        span = np.maximum.reduceat(table.centre, first) - np.minimum.reduceat(table.centre, first)
        return np.asarray((np.hypot(*span.T) < _mean(size, group))[group])

    stay = np.cumsum(arrived) - 1
    planted = still(arrived) & (table.frame[arrived] > table.frame.min())[stay]
    segment = np.cumsum(cut) - 1
    resting = still(cut) & (np.bincount(segment)[segment] > _LONG_REST)
    return np.where(planted, np.minimum(_STILL_REWARD / np.bincount(stay)[stay], 0.5), np.where(resting, 0.5, 1.0))


def is_whole(table: Tracks) -> Bools:
    """The rows that the picture's edge does not cut."""
    if table.footage.size is None:
        return np.ones(len(table), np.bool_)
    inset = 0.1 * (table.box[:, 2:] - table.box[:, :2])
    return np.asarray(((table.box[:, :2] + inset > 0) & (table.box[:, 2:] - inset < table.footage.size)).all(axis=1))


def _appearance(table: Tracks, size: Floats, segment: Ints, alone: Bools) -> tuple[Floats, Floats]:
    measured = [table.extra.get(name) for name in ("area", "grey")]
    area, grey = (c if c is not None and c.dtype.kind == "f" and np.isfinite(c).all() else None for c in measured)
    cues = [(np.log(size**2 if area is None else np.maximum(area, 1e-12)), 0.03)]
    cues += [] if grey is None else [(grey, 1.0)]
    counted, means = np.bincount(segment, alone), []
    for values, least in cues:
        mean = np.bincount(segment, values * alone) / np.maximum(counted, 1)
        misses = np.abs(values - mean[segment])[alone & (counted[segment] >= 5)]
        means.append(mean / max(1.25 * misses.mean() if len(misses) else 5 * least, least))
    return np.column_stack(means), counted.astype(np.float64)


def _mean(values: Floats, group: Ints) -> Floats:
    return np.bincount(group, values) / np.bincount(group)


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
        (later - 1, later, _link_costs(table, table.centre, segments, later - 1, later, max_speed)),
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
        first = np.flatnonzero(np.diff(a, prepend=-1))
        row, place = expand(np.diff(first, append=len(a)))
        grid = np.full((len(first), max(window, _KEPT)), np.inf)
        grid[row, place] = costs
        cheapest = np.argpartition(grid, _KEPT - 1)[:, :_KEPT]
        kept = (first[:, None] + cheapest)[np.isfinite(np.take_along_axis(grid, cheapest, 1))]
        links.append((a[kept], b[kept], costs[kept]))
    return links


def _link_costs(table: Tracks, centre: Floats, segments: Segments, a: Ints, b: Ints, max_speed: float) -> Floats:
    """Minus the log odds, roughly, that segment `b` shows the object of segment `a`."""
    end, start = segments.last[a], segments.first[b]
    gap, offset = table.frame[start] - table.frame[end], centre.take(start, 0) - centre.take(end, 0)
    size, distance = (segments.size[a] + segments.size[b]) / 2, _lengths(offset)
    # Velocity tells about the first few frames of a gap; after that the object wanders.
    drift = (segments.velocity_out.take(a, 0) + segments.velocity_in.take(b, 0)) * (np.minimum(gap, 8) / 2)[:, None]
    spread = 0.3 * size + (segments.speed[a] + segments.speed[b]) / 2 * gap**0.7
    miss = np.minimum(_lengths(offset - drift), distance + 0.3 * _lengths(drift))
    cost = _LINK + 2.0 * np.log1p((miss / spread) ** 2) + 0.5 * np.log(gap)
    parting = (table.source[end] != Source.DETECTED) & (gap <= 5) & (distance < 1.2 * size)
    cost = np.where(parting, np.minimum(cost, _SWAP + 2.0 * distance / size), cost)
    cost[(distance - 0.5 * size) / max_speed > table.time[start] - table.time[end]] = np.inf
    own = (b == a + 1) & segments.follows[b]  # the tracker made this link
    cost[own] = np.minimum(cost[own], 0.2 * np.log(gap[own]))
    return np.asarray(cost + _appearance_costs(segments, a, b))


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))  # several times as quick as hypot


def doubtful_links(table: Tracks, segments: Segments, path: Ints, max_speed: float) -> Ints:
    """(D, 4) two paths that might as well have exchanged their objects, and the frames between which."""
    begins, ends = table.frame[segments.first], table.frame[segments.last]
    order = np.lexsort((begins, path))
    linked = (path[order[:-1]] >= 0) & (np.diff(path[order]) == 0)
    a, b = order[:-1][linked], order[1:][linked]
    gaps = np.column_stack([ends[a] + 0.25, segments.arena[a], begins[b] - 0.25, segments.arena[a] + 0.5])
    pairs = overlapping_pairs(np.zeros(len(a), np.int64), gaps, np.zeros(len(a), np.int64), gaps)
    one, other = (pairs[side][pairs["row"] < pairs["column"]] for side in ("row", "column"))
    cost = partial(_link_costs, table, table.centre, segments, max_speed=max_speed)
    chosen = cost(a, b)
    close = cost(a[one], b[other]) + cost(a[other], b[one]) < chosen[one] + chosen[other] + _CLEAR_MARGIN
    one, other = one[close], other[close]
    frames = np.maximum(ends[a[one]], ends[a[other]]), np.minimum(begins[b[one]], begins[b[other]])
    return np.column_stack([path[a[one]], path[a[other]], *frames])


def _appearance_costs(segments: Segments, a: Ints, b: Ints) -> Floats:
    # Neighbouring rows are much alike, and appearance drifts, so even a long segment's mean is uncertain.
    variance = sum(0.4 + 1.0 / (1e-9 + 0.2 * segments.alone[segment]) for segment in (a, b))
    misses = (segments.appearance.take(a, 0) - segments.appearance.take(b, 0)) ** 2 / np.asarray(variance)[:, None]
    return np.asarray(3.0 * np.log1p(misses / 4.0).sum(axis=1))
