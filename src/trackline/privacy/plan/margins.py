"""The `full` policy's margins: use a budget of masked area where it prevents the most leaks.

The planner minimises ``leaks + lambda * area``, with area counted in detections of average size. For any Lagrange
multiplier lambda, a small network gives each candidate's best margins, and says whether to mask it at all. Bisection
then finds the lambda at which the masks use up the budget. `trackline.train.margins` fits the network.
"""

from typing import Any

import numpy as np

from trackline.boxes import areas, clip, enclosing_boxes, grow
from trackline.io.archive import SHIPPED, load_weights
from trackline.privacy.plan.area import covered_area
from trackline.privacy.plan.candidates import Candidates, list_candidates
from trackline.privacy.settings import MaskSettings
from trackline.tables import Detections, Source, Tracks
from trackline.types import Bools, Float32s, Floats, Ints

MODEL = "margins"
LOG_LAMBDAS = (-11.0, 0.0)
"""The range of log(lambda) that is searched. Below it, more area prevents no more leaks."""

Weights = dict[str, Any]
"""Arrays, or tensors in training: the functions that take them use only operators that both have."""

_CHUNK = 2048
_MEASURED_BOXES = 60_000
_BLINK = 2
"""A mask never goes off and on again within twice this many frames."""


def forward(weights: Weights, common: Any, edges: Any) -> Any:
    """The network, on the (N, C) and (N, 4, E) features from `Candidates.describe`.

    It gives (N, 4, 3): for each edge the level of its margin, the fall of that level with log(lambda), and one quarter
    of `max_log_lambda`. The four edges share their weights.
    """
    first = edges @ weights["own"] + edges[:, [2, 3, 0, 1]] @ weights["opposite"] + weights["side"][[0, 1, 0, 2]]
    hidden = (first + (common @ weights["common"])[:, None]).clip(min=0)
    hidden = hidden @ weights["second"] + (hidden.mean(1) @ weights["whole"])[:, None] + weights["bias"]
    return hidden.clip(min=0) @ weights["last"] + weights["level"]


def margins_at(outputs: Any, log_lambda: Any) -> Any:
    """(N, 4) margins in box sizes, from -0.1 to 1.1, for each box's own log(lambda)."""
    level = outputs[..., 0] - (outputs[..., 1] ** 2 + 0.04) ** 0.5 * (log_lambda[..., None] + 4.5)
    rise = (level + (level**2 + 1) ** 0.5) / 8
    return rise / (1 + (rise / 1.2) ** 2) ** 0.5 - 0.1


def max_log_lambda(outputs: Any) -> Any:
    """(N,) the highest log(lambda) at which each box is still masked."""
    return outputs[..., 2].sum(-1)


def log_relative_areas(candidates: Candidates, seen: Detections) -> Floats:
    """(N,) log(candidate's area / mean area of the detections). It adds to log(lambda)."""
    return np.asarray(np.log(areas(candidates.box) / areas(seen.box).mean()))


def plan_full(seen: Tracks, cuts: Ints, settings: MaskSettings) -> Tracks:
    """The masks for the result of `link_detections`, whose scores are `rescaled`."""
    candidates = list_candidates(seen, cuts, settings)
    assert settings.area is not None
    chosen, box = fit_area_budget(candidates, seen, settings.area)
    before, after = candidates.before[chosen], candidates.after[chosen]
    near = np.maximum(before, after)
    guessed = np.where(np.minimum(before, after) < 0, Source.PREDICTED, Source.FILLED)
    return Tracks.of(
        candidates.frame[chosen],
        box[chosen],
        id=candidates.track[chosen],
        row=np.where(before == after, seen.row[near], -1),
        source=np.where(before == after, seen.source[near], guessed),
        class_id=seen.class_id[near],
        class_names=seen.class_names,
        footage=seen.footage,
    )


def fit_area_budget(
    candidates: Candidates, seen: Detections, budget: float, weights: Weights | None = None
) -> tuple[Bools, Floats]:
    """Which candidates to mask, and every one's mask, to cover at most `budget` times the area of `seen`.

    The required masks are made even if they alone exceed it.
    """
    outputs = _forward_in_chunks(
        weights or load_weights(SHIPPED / f"{MODEL}.npz", MODEL, lambda header: {})[1], candidates
    )
    log_relative_area, size = log_relative_areas(candidates, seen), seen.footage.size
    limit = _without_blinks(
        np.where(candidates.required, np.inf, max_log_lambda(outputs) - log_relative_area), candidates
    )

    def masks(log_lambda: float, rows: Any) -> Floats:
        wanted = grow(candidates.box[rows], margins_at(outputs[rows], log_lambda + log_relative_area[rows]))
        return clip(
            np.where(candidates.required[rows, None], enclosing_boxes(wanted, candidates.least[rows]), wanted), size
        )

    stride = len(limit) // _MEASURED_BOXES + 1
    frames = np.unique(candidates.frame)[::stride]
    measured, counted = np.isin(candidates.frame, frames), np.isin(seen.frame, frames)
    target = budget * covered_area(seen.frame[counted], clip(seen.box[counted], size))
    low, high = LOG_LAMBDAS
    for _ in range(9):
        middle = (low + high) / 2
        rows = np.flatnonzero(measured & (limit > middle))
        over = covered_area(candidates.frame[rows], masks(middle, rows)) > target
        low, high = (middle, high) if over else (low, middle)
    return limit > high, masks(high, slice(None))


def _forward_in_chunks(weights: Weights, candidates: Candidates) -> Float32s:
    parts = [slice(start, start + _CHUNK) for start in range(0, len(candidates.frame), _CHUNK)]
    return np.concatenate([forward(weights, *candidates.describe(part)) for part in parts])


def _without_blinks(limit: Floats, candidates: Candidates) -> Floats:
    """Raise short dips along each track to the level on both sides of them."""
    before, after = limit.copy(), limit.copy()
    for step in range(1, 2 * _BLINK + 1):
        same = candidates.track[step:] == candidates.track[:-step]
        before[step:] = np.maximum(before[step:], np.where(same, limit[:-step], -np.inf))
        after[:-step] = np.maximum(after[:-step], np.where(same, limit[step:], -np.inf))
    return np.minimum(before, after)
