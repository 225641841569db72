"""Candidates for identity switches (the `doubts`): the moments at which an id is most likely to be wrong."""

from typing import Any

import numpy as np
import polars as pl

from trackline.analysis.measure.paths import Paths
from trackline.indexing import groups, runs
from trackline.tables import Source
from trackline.types import Bools, Floats, Ints

_CLOSE = 0.7
"""Two tracks meet when their centres are nearer than this share of the distance at which their boxes touch."""
_CLOSE_IF_PREDICTED = 1.25
"""The same when both positions are estimates, as for animals that share a blob."""
_NEIGHBOURS = 48
"""How many of a row's neighbours along x are tested for a meeting."""
_SUCCESSORS = 16
"""How many of the tracks that begin after one has ended are tested as its continuation."""
_SUCCESSOR_SECONDS = 3.0
"""How soon a continuation must begin."""
_SURE = 0.99
"""An `id_confidence` from this on is no doubt."""

_KIND = pl.col("kind")
_EDIT = (
    pl.when(_KIND == "meeting").then(pl.format("swap {} {} from {}", "id", "other_id", "frame"))
    .when(_KIND.is_in(["unseen", "jump"])).then(pl.format("split {} from {}", "id", "last_frame"))
    .when(pl.col("other_id").is_not_null()).then(pl.format("join {} {}", "id", "other_id"))
    .otherwise(pl.format("delete {}", "id"))
)  # fmt: skip
_TITLES = {
    "identity": "{id} and {other_id} may be swapped",
    "meeting": "{id} and {other_id} meet",
    "unseen": "{id} is unseen between frames {first_frame} and {last_frame}",
    "jump": "{id} jumps",
    "continued": "{id} ends, and {other_id} begins nearby",
    "ends": "{id} ends in the middle of the picture",
    "begins": "{id} begins in the middle of the picture",
}


def find_doubts(paths: Paths) -> pl.DataFrame:
    """One row per moment, the most doubtful first.

    `kind` is identity, meeting, unseen, jump, ends or begins. `doubt`, from 0 to 1, is a rank and no probability.
    `before`, `row` and `after` are rows of `paths`; `other_id` is the second track, if one is involved.
    `edit` is what would mend the moment, if it is wrong.
    """
    one, other, apart = _close_pairs(paths)
    found = [
        _meetings(paths, one, other, apart),
        _unseen(paths, np.union1d(one, other)),
        _jumps(paths),
        *_ends_inside_picture(paths),
    ]
    doubts = pl.concat(found).with_columns(edit=_EDIT)
    confidence, alternative = (
        paths.table.extra.get(name, np.empty(0, object)) for name in ("id_confidence", "id_alternative")
    )
    if confidence.dtype.kind in "if" and alternative.dtype.kind in "if":
        confidence, alternative = np.nan_to_num(confidence, nan=1), np.nan_to_num(alternative).astype(np.int64)
        after = doubts["after"].to_numpy()
        after = np.minimum(after + 1, paths.last[paths.track[after]])
        unsure = np.maximum(1 - confidence[after], 1 - _SURE)
        doubts = doubts.with_columns((pl.col("doubt") * pl.Series(unsure)).round(4))
        doubts = pl.concat([doubts, _unsure_identities(paths, confidence, alternative)])
    return doubts.sort(["doubt", "frame", "id"], descending=[True, False, False])


def _unsure_identities(paths: Paths, confidence: Floats, alternative: Ints) -> pl.DataFrame:
    """Stretches whose id differs in the tracker's next best solution. Ids that would change together are one doubt."""
    table, unsure = paths.table, (alternative > 0) & (confidence < _SURE)
    first, last = runs(unsure, paths.follows & (alternative == np.roll(alternative, 1)))
    ids, starts, stops, others = table.id[first], table.frame[first], table.frame[last], alternative[first]
    doubt = np.array([1 - confidence[a : b + 1].min() for a, b in zip(first, last)])
    done, chosen, edits = ~np.isin(others, table.id[paths.first]), [], []
    for run in np.argsort(-doubt, kind="stable").tolist():
        if done[run]:
            continue
        cycle, members, middle = [int(others[run])], [run], (starts[run] + stops[run]) // 2
        while len(found := np.flatnonzero((ids == cycle[-1]) & (starts <= middle) & (stops >= middle) & ~done)):
            members.append(found[0])
            if others[found[0]] in (ids[run], *cycle):
                break
            cycle.append(int(others[found[0]]))
        done[members], stop = True, stops[members].max()
        during = f"from {starts[members].min()}" + (f" to {stop}" if stop < table.frame.max() else "")
        chosen.append(run)
        edits.append(" ".join(f"swap {ids[run]} {other} {during}" for other in cycle))
    rows = first[chosen]
    found_table = _table(paths, "identity", doubt[chosen], (rows - paths.follows[rows], rows, rows), others[chosen])
    return found_table.with_columns(edit=pl.Series(edits, dtype=pl.String))


def distinct(doubts: pl.DataFrame, count: int) -> list[dict[str, Any]]:
    """The first `count` doubts that repeat no earlier one (a shared id at the same time).

    Each gets a `title`, and the `wording` that it was made from.
    """
    chosen: list[dict[str, Any]] = []
    by_id: dict[int, list[tuple[int, int]]] = {}
    for moment in doubts.head(50 * count).iter_rows(named=True):
        spans = [by_id.setdefault(id, []) for id in (moment["id"], moment["other_id"]) if id is not None]
        first, last = moment["first_frame"], moment["last_frame"]
        if len(chosen) < count and not any(a <= last and first <= b for span in spans for a, b in span):
            kind = "continued" if moment["kind"] == "ends" and moment["other_id"] is not None else moment["kind"]
            chosen.append(moment | {"wording": _TITLES[kind], "title": _TITLES[kind].format(**moment)})
            for span in spans:
                span.append((first, last))
    return chosen


def _table(
    paths: Paths, kind: str, doubt: Floats, rows: tuple[Any, Any, Any], other: Ints | None = None
) -> pl.DataFrame:
    before, row, after = (np.asarray(part, np.int64) for part in rows)
    table = paths.table
    columns = {
        "frame": table.frame[row],
        "id": table.id[row],
        "other_id": np.full(len(row), -1) if other is None else other,
    }
    columns |= {"first_frame": table.frame[before], "last_frame": table.frame[after], "doubt": doubt.round(3)}
    return pl.DataFrame(columns | {"before": before, "row": row, "after": after}).with_columns(
        pl.col("other_id").replace(-1, None), kind=pl.lit(kind)
    )


def _saturate(amount: Floats, half: float) -> Floats:
    """Rises from 0 towards 1, and is 0.5 at `half`."""
    return amount / (amount + half)


def _meetings(paths: Paths, one: Ints, other: Ints, apart: Floats) -> pl.DataFrame:
    table = paths.table
    order = np.lexsort((one, table.id[other], table.id[one]))
    one, other, apart = one[order], other[order], apart[order]
    same = (table.id[one] == np.roll(table.id[one], 1)) & (table.id[other] == np.roll(table.id[other], 1))
    soon = table.time[one] - np.roll(table.time[one], 1) <= max(0.5, 1.5 * paths.interval)
    first, last = groups(same & soon)
    closest = np.lexsort((apart, np.repeat(np.arange(len(first)), last - first + 1)))[first]
    seconds = table.time[one[last]] - table.time[one[first]] + paths.interval
    doubt = 0.2 + 0.6 * (1 - apart[closest]) + 0.2 * _saturate(seconds, 0.5)
    return _table(paths, "meeting", doubt, (one[first], one[closest], one[last]), table.id[other[closest]])


def _close_pairs(paths: Paths) -> tuple[Ints, Ints, Floats]:
    """Rows of one frame that meet, and how far apart, from 0 to 1. To bound the work, only neighbours along x count."""
    table = paths.table
    order = np.lexsort((paths.position[:, 0], table.frame))
    extent = np.repeat(paths.body[:, None], 2, axis=1) if table.points else table.box[:, 2:] - table.box[:, :2]
    frame, (x, y), (width, height) = table.frame[order], paths.position[order].T, np.maximum(extent[order].T, 1e-9)
    reach = np.where(table.source[order] == Source.PREDICTED, _CLOSE_IF_PREDICTED, _CLOSE)
    left, pairs = np.arange(len(order)), []
    for skip in range(1, _NEIGHBOURS + 1):
        left = left[left + skip < len(order)]
        left = left[(frame[left] == frame[left + skip]) & (x[left + skip] - x[left] < 1.5 * reach[left] * width[left])]
        right = left + skip
        across = (x[right] - x[left]) / (width[left] + width[right])
        down = np.abs(y[right] - y[left]) / (height[left] + height[right])
        apart = 2 * np.maximum(across, down) / np.minimum(reach[left], reach[right])
        close = apart < 1
        pairs.append((order[left[close]], order[right[close]], apart[close]))
        if sum(len(pair[0]) for pair in pairs) > 2 * len(order):  # a pile, where everything is doubtful anyway
            break
    a, b, apart = map(np.concatenate, zip(*pairs))
    return np.minimum(a, b), np.maximum(a, b), apart


def _unseen(paths: Paths, meeting: Ints) -> pl.DataFrame:
    """Gaps in tracks. A predicted stretch is left out if its middle is one of the `meeting` rows."""
    middle = (paths.gaps["before"] + paths.gaps["after"]).to_numpy() // 2
    gaps = paths.gaps.filter((pl.col("kind") != "predicted") | pl.Series(~np.isin(middle, meeting)))
    before, after = gaps["before"].to_numpy(), gaps["after"].to_numpy()
    seconds = gaps["frames"].to_numpy() * paths.interval / paths.stride
    moved = np.linalg.norm(paths.position[after] - paths.position[before], axis=1) / paths.body[before]
    doubt = 0.15 + 0.5 * _saturate(seconds, 1.0) + 0.3 * _saturate(moved, 2.0)
    return _table(paths, "unseen", doubt, (before, (before + after) // 2, after))


def _jumps(paths: Paths) -> pl.DataFrame:
    limit = np.maximum(paths.body, 4 * paths.long_step)
    rows = np.flatnonzero(paths.unbroken & (paths.distance > limit))
    return _table(paths, "jump", 1 - 0.4 * limit[rows] / paths.distance[rows], (rows - 1, rows, rows))


def _ends_inside_picture(paths: Paths) -> list[pl.DataFrame]:
    """Tracks that end or begin away from the picture's edge and from the recording's."""
    table, margin = paths.table, max(0.5, 2 * paths.interval)
    weight = _saturate(table.time[paths.last] - table.time[paths.first] + paths.interval, 0.5)
    early = _inside(paths, paths.last) & (table.time[paths.last] < table.time.max(initial=0) - margin)
    late = _inside(paths, paths.first) & (table.time[paths.first] > table.time.min(initial=np.inf) + margin)
    ends, begins = paths.last[early], paths.first[late]
    successor = _successors(paths, ends)
    found = successor >= 0
    unexplained = ~np.isin(begins, successor)
    begins = begins[unexplained]
    doubt = weight[early] * np.where(found, 0.95, 0.55)
    return [
        _table(
            paths,
            "ends",
            doubt,
            (ends, ends, np.where(found, successor, ends)),
            np.where(found, table.id[successor], -1),
        ),
        _table(paths, "begins", 0.45 * weight[late][unexplained], (begins, begins, begins)),
    ]


def _inside(paths: Paths, rows: Ints) -> Bools:
    position, size = paths.position, paths.table.footage.size
    low, high = ((0, 0), size) if size else (position.min(axis=0, initial=np.inf), position.max(axis=0, initial=0))
    room = np.minimum(position[rows] - low, high - position[rows]).min(axis=1)
    return np.asarray(room > (1.0 if size else 0.5) * paths.body[rows])


def _successors(paths: Paths, ends: Ints) -> Ints:
    """For each last row, the first row of the nearest track that begins close by and soon after; else -1."""
    time = paths.table.time
    starts = paths.first[np.argsort(time[paths.first], kind="stable")]
    following = np.searchsorted(time[starts], time[ends], "right")[:, None] + np.arange(_SUCCESSORS)
    candidates = starts[np.minimum(following, len(starts) - 1)]
    wait = time[candidates] - time[ends, None]
    away = np.linalg.norm(paths.position[candidates] - paths.position[ends, None], axis=2)
    reach = paths.body[ends, None] + paths.long_step * wait / paths.interval
    away[(wait <= 0) | (wait > max(_SUCCESSOR_SECONDS, 3 * paths.interval)) | (away > reach)] = np.inf
    best = np.arange(len(ends)), away.argmin(axis=1)
    return np.where(np.isfinite(away[best]), candidates[best], -1)
