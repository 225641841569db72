"""The losses of the default tracker's networks, and their minimisation. `examples` lays out the targets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trackline.core.matching.learned.history import DRAG, FILTERED, LOG_SIGMA, PACE_X, SIZED, WORTH
from trackline.indexing import expand
from trackline.train.association.examples import Examples
from trackline.train.dense import descend
from trackline.types import Ints

_BATCH = 2048
_RATE = 1e-2
_ITERATIONS = 2
_BOX_TARGETS = [1, 1, 1, 4, 1, 2, 4, 4, 6]


def pair_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of each pair's probability in its contest.

    The tracker takes the assignment with the largest sum of logits, so the logits are trained as potentials of a
    distribution over assignments. Its marginals come from belief propagation (Williams and Lau 2014).
    """
    track, detection = (torch.arange(len(targets))[:, None] + targets[:, 2:].long()).unbind(1)
    logit = outputs[:, 0].double()
    odds = logit.clamp(-15, 15).exp()

    def others(values: Tensor, side: Tensor) -> Tensor:
        return 1 + torch.zeros_like(values).index_add(0, side, values).index_select(0, side) - values

    in_row = others(odds, track)
    for _ in range(_ITERATIONS):
        in_column = others(odds / in_row, detection)
        in_row = others(odds / in_column, track)
    marginal = (logit - (in_row * in_column).log()).float()
    return functional.binary_cross_entropy_with_logits(marginal, targets[:, 0], reduction="none")


def box_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """The worth of reporting the box, the error of its edges, and the Laplace likelihood of the forecast."""
    gain, harm, overlap, edges, horizon, shift, filtered, sized, paces = torch.split(targets, _BOX_TARGETS, 1)
    worth = outputs[:, WORTH : WORTH + 1]
    report = gain * functional.softplus(-worth) + harm * functional.softplus(worth)

    edge = torch.tensor([0, 1, 0, 2])
    moved = outputs.index_select(1, FILTERED + edge) * filtered + outputs.index_select(1, SIZED + edge) * sized
    place = 8 * overlap * (moved - edges).abs().sum(1, keepdim=True)

    velocity = (outputs[:, PACE_X : PACE_X + 6] * paces).view(-1, 2, 3).sum(2)
    travel = horizon / (1 + outputs[:, DRAG : DRAG + 1].abs() * horizon)
    miss = ((moved[:, :2] + moved[:, 2:]).detach() / 2 + velocity * travel - shift).abs().clamp(max=5) / (horizon + 0.1)
    log_sigma = outputs[:, LOG_SIGMA : LOG_SIGMA + 2].clamp(-5, 4)
    future = 0.25 * (horizon > 0) * (miss * torch.exp(-log_sigma) + log_sigma).sum(1, keepdim=True)
    return (report + place + future)[:, 0]


def fit_boxes(model: nn.Sequential, examples: Examples, steps: int) -> float:
    """Minimise `box_loss` over so many batches, and return the mean loss of the last tenth."""
    order = torch.randperm(len(examples.inputs)).numpy()
    return _fit(model, examples.take(order), np.arange(len(order) + 1), box_loss, steps, _BATCH // 2)


def fit_contests(model: nn.Sequential, examples: Examples, steps: int) -> float:
    """`fit_boxes` for `pair_loss`, in batches of whole contests."""
    starts = np.append(np.flatnonzero(examples.targets[:, 1]), len(examples.inputs))
    order = torch.randperm(len(starts) - 1).numpy()
    sizes = np.diff(starts)[order]
    contest, step = expand(sizes)
    return _fit(
        model, examples.take(starts[order][contest] + step), np.append(0, np.cumsum(sizes)), pair_loss, steps, _BATCH
    )


def thinned(model: nn.Sequential, examples: Examples, least: float) -> Examples:
    """A sample of one clip's contests. Easy ones are kept with probability `least`, and weigh more to make up for it.

    A clip with many mistakes weighs less, since each of them costs less there.
    """
    with torch.no_grad():
        losses = pair_loss(model(torch.from_numpy(examples.inputs).float()), torch.from_numpy(examples.targets)).numpy()
    contest = np.cumsum(examples.targets[:, 1], dtype=np.int64) - 1
    losses = np.bincount(contest, losses * examples.weights)
    importance = (0.08 + losses.sum() / 100) ** -0.55
    chance = np.minimum((least + 6 * losses / np.bincount(contest) ** 0.5) * min(importance, 1), 1)
    kept = torch.rand(len(chance)).numpy() < chance
    weights = importance * examples.weights / chance[contest]
    return replace(examples, weights=weights.astype(np.float32)).take(kept[contest])


def _fit(
    model: nn.Sequential,
    examples: Examples,
    bounds: Ints,
    loss: Callable[[Tensor, Tensor], Tensor],
    steps: int,
    batch: int,
) -> float:
    """Train on random stretches of shuffled examples. A stretch begins and ends at one of the `bounds`."""
    inputs, targets, weights = (torch.from_numpy(array) for array in vars(examples).values())
    weights = weights / weights.mean()

    def batch_loss() -> Tensor:
        begin = int(torch.randint(max(len(inputs) - batch, 1), ()))
        rows = slice(*bounds[np.minimum(np.searchsorted(bounds, [begin, begin + batch]), len(bounds) - 1)])
        return (loss(model(inputs[rows].float()), targets[rows]) * weights[rows]).sum() / batch

    return descend(model, batch_loss, steps, _RATE) if len(inputs) else 0.0
