"""Gradient descent on the small networks."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trackline.core.arrays import Singles
from trackline.core.network import LANES
from trackline.train.association.examples import Examples

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and targets to a loss per row."""

_BATCH = 1024


def network(inputs: int, hidden: tuple[int, int], outputs: int) -> nn.Sequential:
    first, second = hidden
    return nn.Sequential(
        nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, outputs)
    )


def layers(model: nn.Sequential) -> list[Singles]:
    """The layers as `trackline.core.network` reads them."""
    stacked = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in model[::2]]
    return [np.ascontiguousarray(np.pad(layer, ((0, 0), (0, -layer.shape[1] % LANES)))) for layer in stacked]


def fit(model: nn.Sequential, examples: Examples, loss: Loss, steps: int, rate: float = 1e-2) -> float:
    """Train for so many batches, and return the mean loss of the last tenth."""
    inputs, targets, weights = (torch.from_numpy(array) for array in vars(examples).values())
    weights = weights / weights.mean()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(inputs), (_BATCH,))
        return (loss(model(inputs.index_select(0, rows)), targets.index_select(0, rows)) * weights[rows]).mean()

    return descend(model, batch_loss, steps, rate)


def descend(model: nn.Module, batch_loss: Callable[[], Tensor], steps: int, rate: float) -> float:
    """Minimise the loss of random batches, and return its mean over the last tenth of the steps."""
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.02, fused=True)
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


def thinned(model: nn.Sequential, examples: Examples, loss: Loss) -> Examples:
    """A sample in which the examples that the model finds easy are rarer, and weigh more to make up for it."""
    with torch.no_grad():
        losses = loss(model(torch.from_numpy(examples.inputs)), torch.from_numpy(examples.targets))
    chance = (0.08 + 8 * losses).clamp(max=1)
    kept = (torch.rand(len(chance)) < chance).numpy()
    return Examples(examples.inputs[kept], examples.targets[kept], (examples.weights / chance.numpy())[kept])


def pair_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(outputs[:, 0], targets[:, 0], reduction="none")


def box_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Is the box real, and how far should each edge move towards the filter's box?"""
    gain, harm, real, wanted, offered = targets[:, 0], targets[:, 1], targets[:, 2], targets[:, 3:7], targets[:, 7:]
    error = (outputs[:, [1, 2, 1, 3]] * offered - wanted).abs().sum(1)
    return gain * functional.softplus(-outputs[:, 0]) + harm * functional.softplus(outputs[:, 0]) + 4 * real * error
