"""Small dense networks in PyTorch: making them, fitting them, and laying them out for inference."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from trackline.core.compiler.dense import LANES
from trackline.types import Float32s


def network(inputs: int, hidden: tuple[int, int], outputs: int) -> nn.Sequential:
    """Three linear layers with ReLUs between them."""
    first, second = hidden
    return nn.Sequential(
        nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, outputs)
    )


def layers(model: nn.Sequential) -> list[Float32s]:
    """The layers as `trackline.core.compiler.dense` reads them."""
    linear = [layer for layer in model if isinstance(layer, nn.Linear)]
    stacked = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in linear]
    return [np.ascontiguousarray(np.pad(layer, ((0, 0), (0, -layer.shape[1] % LANES)))) for layer in stacked]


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
