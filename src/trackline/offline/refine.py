"""The offline pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackline.io.files import read_tracks
from trackline.offline.fill import fill_gaps
from trackline.offline.restore import restore
from trackline.offline.smooth import spline
from trackline.tables import Tracks


def refine(
    tracks: Any, *, fps: float | None = None, max_gap: float = 1.5, smooth: bool = True, embeddings: Any = None
) -> Tracks:
    """Improve finished tracks by looking at the whole sequence."""
    table = restore(read_tracks(tracks, fps=fps))
    table = table.take(np.lexsort((table.frame, table.id)))
    _, index, lengths = np.unique(table.id, return_inverse=True, return_counts=True)
    table = table.take(lengths[index] >= 3)
    if smooth:
        time, weight = table.frame.astype(float), np.ones(len(table))
        sides = [spline(table.id, time, side.copy(), weight, 2.0) for side in table.box.T]
        table = replace(table, box=np.column_stack(sides))
    table = fill_gaps(table, np.diff(table.time) <= max_gap)
    return replace(table.take(np.lexsort((table.id, table.frame))), evidence=None)
