"""The CLEAR counts (Bernardin and Stiefelhagen, 2008), as TrackEval makes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from trackline.core.assignment import assign
from trackline.core.compiler.jit import lean_kernel
from trackline.core.table_matching import as_problem
from trackline.metrics.pairs import MATCH, Pairs
from trackline.metrics.task import Task
from trackline.types import Ints, Records

_CONTINUITY = 1000.0  # keeping last frame's match outweighs any overlap
_MEMORY = np.dtype([("partner", "i8"), ("step", "i8"), ("matches", "i8"), ("runs", "i8")])


def count_clear(task: Task, batches: Iterable[Pairs]) -> tuple[dict[str, Any], Ints]:
    """The counts, and a row per switch: frame, true id, the id it had, the id it has."""
    true, found = task.true, task.found
    # A frame in which either side is empty interrupts no run, so the others are numbered without it.
    step_of = np.searchsorted(np.intersect1d(true.busy_frames(), found.busy_frames(), assume_unique=True), true.frame)
    memory = np.zeros(len(true.ids), _MEMORY)
    memory["partner"], memory["step"] = -1, -2
    similarity, switches = 0.0, [np.zeros((0, 4), np.int64)]
    for batch in batches:
        close = batch.take(batch.similarity >= MATCH)
        pairs, nodes = as_problem(close.true, close.found, close.similarity)
        true_track, found_track = true.track[close.true], found.track[close.found]
        former = np.full(len(pairs), -1)
        _follow(pairs, nodes, step_of[close.true], true_track, found_track, memory, former)
        similarity += close.similarity[pairs["chosen"]].sum()
        at = np.flatnonzero((former >= 0) & (former != found_track))
        ids = true.ids[true_track[at]], found.ids[former[at]], found.ids[found_track[at]]
        switches.append(np.column_stack([true.frame[close.true[at]], *ids]))
    lengths = true.lengths()
    coverage = memory["matches"][lengths > 0] / lengths[lengths > 0]
    counts = {
        "TP": memory["matches"].sum(),
        "similarity": similarity,
        "IDSW": sum(map(len, switches)),
        "Frag": np.maximum(memory["runs"] - 1, 0).sum(),
        "MT": (coverage > 0.8).sum(),
        "ML": (coverage < 0.2).sum(),
    }
    return counts, np.concatenate(switches)


@lean_kernel
def _follow(
    pairs: Records, nodes: Records, step: Ints, true_track: Ints, found_track: Ints, memory: Records, former: Ints
) -> None:
    """Match frame by frame. Each match's `former` is the track that its object last had."""
    start = stop = 0
    while start < len(pairs):
        while stop < len(pairs) and step[stop] == step[start]:
            known = memory[true_track[stop]]
            if known.step == step[start] - 1 and known.partner == found_track[stop]:
                pairs[stop].gain += _CONTINUITY
            stop += 1
        assign(pairs[start:stop], stop - start, nodes)
        for k in range(start, stop):
            if pairs[k].chosen:
                known = memory[true_track[k]]
                former[k] = known.partner
                known.matches += 1
                known.runs += known.step != step[k] - 1
                known.partner, known.step = found_track[k], step[k]
        start = stop
