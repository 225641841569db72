"""Spend an allowance of masked area where it prevents the most leaks.

Area has a price, in leaks per box of average size. For any price, a small network gives each candidate's best margins
and says whether it is worth masking at all. The price is then set so that the masks use up the allowance.
"""

from typing import Any

import numpy as np

from trackline.boxes import areas, clip, grow, hull
from trackline.io.weights import SHIPPED, load_weights
from trackline.privacy.area import covered_area
from trackline.privacy.candidates import Candidates
from trackline.tables import Detections
from trackline.types import Bools, Float32s, Floats

MODEL = "margins"
LOG_PRICES = (-11.0, 0.0)
"""The range of the price's logarithm. Below it, more area buys nothing."""

Weights = dict[str, Any]
"""Arrays, or tensors in training: the functions that take them use only operators that both have."""

_CHUNK = 2048
_MEASURED_BOXES = 60_000
_BLINK = 2
"""A mask never goes off and on again within twice this many frames."""


def respond(weights: Weights, common: Any, edges: Any) -> Any:
    """(N, 4, 3) per edge: its margin's level, that level's fall with the price, and a part of the box's worth."""
    first = edges @ weights["own"] + edges[:, [2, 3, 0, 1]] @ weights["opposite"] + weights["side"][[0, 1, 0, 2]]
    hidden = (first + (common @ weights["common"])[:, None]).clip(min=0)
    hidden = hidden @ weights["second"] + (hidden.mean(1) @ weights["whole"])[:, None] + weights["bias"]
    return hidden.clip(min=0) @ weights["last"] + weights["level"]


def margins_at(response: Any, log_price: Any) -> Any:
    """(N, 4) margins in box sizes, from -0.1 to 1.1, for each box's own price."""
    level = response[..., 0] - (response[..., 1] ** 2 + 0.04) ** 0.5 * (log_price[..., None] + 4.5)
    rise = (level + (level**2 + 1) ** 0.5) / 8
    return rise / (1 + (rise / 1.2) ** 2) ** 0.5 - 0.1


def worth(response: Any) -> Any:
    """(N,) the logarithm of the highest price at which each box is still worth masking."""
    return response[..., 2].sum(-1)


def log_sizes(candidates: Candidates, seen: Detections) -> Floats:
    """How much dearer each candidate is than the average detection, as a logarithm."""
    return np.asarray(np.log(areas(candidates.box) / areas(seen.box).mean()))


def spend(
    candidates: Candidates, seen: Detections, allowance: float, weights: Weights | None = None
) -> tuple[Bools, Floats]:
    """Which candidates to mask, and every one's mask, to cover at most `allowance` times the area of `seen`.

    The required masks are made even if they alone exceed it.
    """
    response = _respond_in_chunks(
        weights or load_weights(SHIPPED / f"{MODEL}.npz", MODEL, lambda header: {})[1], candidates
    )
    dearness, size = log_sizes(candidates, seen), seen.footage.size
    limit = _without_blinks(np.where(candidates.required, np.inf, worth(response) - dearness), candidates)

    def masks(log_price: float, rows: Any) -> Floats:
        wanted = grow(candidates.box[rows], margins_at(response[rows], log_price + dearness[rows]))
        return clip(np.where(candidates.required[rows, None], hull(wanted, candidates.least[rows]), wanted), size)

    stride = len(limit) // _MEASURED_BOXES + 1
    frames = np.unique(candidates.frame)[::stride]
    measured, counted = np.isin(candidates.frame, frames), np.isin(seen.frame, frames)
    target = allowance * covered_area(seen.frame[counted], clip(seen.box[counted], size))
    cheap, dear = LOG_PRICES
    for _ in range(9):
        middle = (cheap + dear) / 2
        rows = np.flatnonzero(measured & (limit > middle))
        over = covered_area(candidates.frame[rows], masks(middle, rows)) > target
        cheap, dear = (middle, dear) if over else (cheap, middle)
    return limit > dear, masks(dear, slice(None))


def _respond_in_chunks(weights: Weights, candidates: Candidates) -> Float32s:
    parts = [slice(start, start + _CHUNK) for start in range(0, len(candidates.frame), _CHUNK)]
    return np.concatenate([respond(weights, *candidates.describe(part)) for part in parts])


def _without_blinks(limit: Floats, candidates: Candidates) -> Floats:
    """Raise short dips along each track to the level on both sides of them."""
    before, after = limit.copy(), limit.copy()
    for step in range(1, 2 * _BLINK + 1):
        same = candidates.track[step:] == candidates.track[:-step]
        before[step:] = np.maximum(before[step:], np.where(same, limit[:-step], -np.inf))
        after[:-step] = np.maximum(after[:-step], np.where(same, limit[step:], -np.inf))
    return np.minimum(before, after)
