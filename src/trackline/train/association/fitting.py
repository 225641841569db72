"""The losses of the default tracker's networks, and their minimisation. `examples` lays out the targets."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trackline.core.matching.learned.history import DRAG, FILTERED, LOG_SIGMA, PACE_X, SIZED, WORTH
from trackline.indexing import expand
from trackline.train.association.examples import Examples
from trackline.train.dense import descend
from trackline.types import Ints

_RATE = 1e-2
_DECAY_STEPS = 1500  # over the number of steps, the weight decay
_LEVELS = 127.0
_ITERATIONS = 2
_BOX_TARGETS = [1, 1, 1, 4, 1, 2, 4, 4, 6]

Loss = Callable[[Tensor, Tensor], Tensor]


class Shard(NamedTuple):
    """The examples of several clips, shuffled."""

    examples: Examples
    bounds: Ints
    """The rows at which a batch may begin or end."""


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


def thinned(model: nn.Sequential, examples: Examples, least: float) -> Examples:
    """A sample of one clip's contests. Easy ones are kept with probability `least`, and weigh more to make up for it.

    A clip with many mistakes weighs less, since each of them costs less there.
    """
    with torch.no_grad():
        losses = pair_loss(model(torch.from_numpy(examples.inputs)), torch.from_numpy(examples.targets)).numpy()
    contest = np.cumsum(examples.targets[:, 1], dtype=np.int64) - 1
    losses = np.bincount(contest, losses * examples.weights)
    importance = (0.08 + losses.sum() / 100) ** -0.55
    chance = np.minimum((least + 6 * losses / np.bincount(contest) ** 0.5) * min(importance, 1), 1)
    kept = torch.rand(len(chance)).numpy() < chance
    weights = importance * examples.weights / chance[contest]
    return replace(examples, weights=weights.astype(np.float32)).take(kept[contest])


def packed(examples: Examples) -> Examples:
    """The examples with their inputs, which lie between -1 and 1, in one byte each."""
    return replace(examples, inputs=np.rint(examples.inputs * _LEVELS).astype(np.int8))


def shuffled(parts: list[Examples], contests: bool) -> Shard:
    """`packed` examples in random order. With `contests`, the rows of a contest stay together."""
    examples = Examples.joined(parts)
    starts = np.flatnonzero(examples.targets[:, 1]) if contests else np.arange(len(examples.inputs))
    order = torch.randperm(len(starts)).numpy()
    sizes = np.diff(starts, append=len(examples.inputs))[order]
    contest, step = expand(sizes)
    return Shard(examples.take(starts[order][contest] + step), np.append(0, np.cumsum(sizes)))


def fit(model: nn.Sequential, shards: list[Shard], loss: Loss, steps: int, batch: int) -> float:
    """Minimise `loss` on random stretches of the shards, and return its mean over the last tenth of the steps."""
    ends = np.cumsum([0, *(shard.bounds[-1] for shard in shards)])[1:]
    if not ends.any():
        return 0.0
    scale = ends[-1] / sum(float(shard.examples.weights.sum()) for shard in shards) / batch

    def batch_loss() -> Tensor:
        examples, bounds = shards[int(np.searchsorted(ends, int(torch.randint(ends[-1], ())), "right"))]
        begin = int(torch.randint(max(bounds[-1] - batch, 1), ()))
        rows = slice(*bounds[np.minimum(np.searchsorted(bounds, [begin, begin + batch]), len(bounds) - 1)])
        inputs, targets, weights = (torch.from_numpy(array[rows]) for array in vars(examples).values())
        return (loss(model(inputs / _LEVELS), targets) * weights).sum() * float(scale)

    return descend(model, batch_loss, steps, _RATE, min(max(_DECAY_STEPS / steps, 0.02), 0.3))
