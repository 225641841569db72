"""How examples are batched and thinned for the two networks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from trackline.indexing import expand
from trackline.train.association.examples import Examples
from trackline.train.dense import descend

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and targets to a loss per row."""

_BATCH, _PAIR_BATCH = 1024, 2048
_RATE = 1e-2


def fit(model: nn.Sequential, examples: Examples, loss: Loss, steps: int) -> float:
    """Train for so many batches, and return the mean loss of the last tenth."""
    inputs, targets, weights = (torch.from_numpy(array) for array in vars(examples).values())
    weights = weights / weights.mean()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(inputs), (_BATCH,))
        return (loss(model(inputs.index_select(0, rows)), targets.index_select(0, rows)) * weights[rows]).mean()

    return descend(model, batch_loss, steps, _RATE)


def fit_contests(model: nn.Sequential, examples: Examples, loss: Loss, steps: int) -> float:
    """`fit` on pairs, in batches of whole contests."""
    starts = np.append(np.flatnonzero(examples.targets[:, 1]), len(examples.inputs))
    order = torch.randperm(len(starts) - 1).numpy()
    sizes = np.diff(starts)[order]
    ends = np.cumsum(sizes)
    contest, step = expand(sizes)
    shuffled = examples.take(starts[order][contest] + step)
    inputs, targets, weights = (torch.from_numpy(array) for array in vars(shuffled).values())
    weights, bounds = weights / weights.mean(), np.append(0, ends)

    def batch_loss() -> Tensor:
        begin = int(torch.randint(max(len(inputs) - _PAIR_BATCH, 1), ()))
        rows = slice(*bounds[np.minimum(np.searchsorted(bounds, [begin, begin + _PAIR_BATCH]), len(ends))])
        return (loss(model(inputs[rows]), targets[rows]) * weights[rows]).sum() / _PAIR_BATCH

    return descend(model, batch_loss, steps, _RATE)


def thinned(model: nn.Sequential, examples: Examples, loss: Loss) -> Examples:
    """A sample in which the contests that the model finds easy are rarer, and weigh more to make up for it."""
    with torch.no_grad():
        losses = loss(model(torch.from_numpy(examples.inputs)), torch.from_numpy(examples.targets)).numpy()
    contest = np.cumsum(examples.targets[:, 1], dtype=np.int64) - 1
    chance = np.minimum(0.1 + 12 * np.bincount(contest, losses * examples.weights) / np.bincount(contest), 1)
    kept = torch.rand(len(chance)).numpy() < chance
    return replace(examples, weights=(examples.weights / chance[contest]).astype(np.float32)).take(kept[contest])
