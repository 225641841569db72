"""Gradient descent on the small networks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from trackline.core.arrays import Singles
from trackline.core.network import LANES
from trackline.train.association.examples import Examples

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and targets to a loss per row."""

_BATCH, _PAIR_BATCH = 1024, 2048
_RATE = 1e-2


def network(inputs: int, hidden: tuple[int, int], outputs: int) -> nn.Sequential:
    first, second = hidden
    return nn.Sequential(
        nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, outputs)
    )


def layers(model: nn.Sequential) -> list[Singles]:
    """The layers as `trackline.core.network` reads them."""
    linear = [layer for layer in model if isinstance(layer, nn.Linear)]
    stacked = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in linear]
    return [np.ascontiguousarray(np.pad(layer, ((0, 0), (0, -layer.shape[1] % LANES)))) for layer in stacked]


def fit(model: nn.Sequential, examples: Examples, loss: Loss, steps: int) -> float:
    """Train for so many batches, and return the mean loss of the last tenth."""
    inputs, targets, weights = (torch.from_numpy(array) for array in vars(examples).values())
    weights = weights / weights.mean()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(inputs), (_BATCH,))
        return (loss(model(inputs.index_select(0, rows)), targets.index_select(0, rows)) * weights[rows]).mean()

    return descend(model, batch_loss, steps, _RATE)


def descend(model: nn.Module, batch_loss: Callable[[], Tensor], steps: int, rate: float) -> float:
    """Minimise the loss of random batches, and return its mean over the last tenth of the steps."""
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    losses = []
    for _ in range(steps):
        value = batch_loss()
        optimiser.zero_grad()
        value.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        losses.append(value.item())
    return float(np.mean(losses[-steps // 10 :]))


def fit_contests(model: nn.Sequential, examples: Examples, loss: Loss, steps: int) -> float:
    """`fit` on pairs, in batches of whole contests."""
    starts = np.append(np.flatnonzero(examples.targets[:, 1]), len(examples.inputs))
    order = torch.randperm(len(starts) - 1).numpy()
    sizes = np.diff(starts)[order]
    ends = np.cumsum(sizes)
    shuffled = examples.take(np.repeat(starts[order] - (ends - sizes), sizes) + np.arange(ends[-1]))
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
