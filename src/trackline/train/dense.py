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


def descend(model: nn.Module, batch_loss: Callable[[], Tensor], steps: int, rate: float, decay: float = 0.04) -> float:
    """Minimise the loss of random batches, and return its mean over the last tenth of the steps.

    Weight matrices follow Muon (Jordan et al. 2024), which needs far fewer steps than Adam on correlated inputs.
    Biases and single rows follow Adam. The `rate` holds for a third of the steps and then falls to zero. `decay` is
    the matrices' weight decay.
    """
    matrices = [p for p in model.parameters() if p.ndim == 2 and min(p.shape) > 1]
    adam = torch.optim.Adam([p for p in model.parameters() if all(p is not m for m in matrices)], fused=True)
    momenta, losses = [torch.zeros_like(p) for p in matrices], []
    for step in range(steps):
        pace = rate * min(1, (step + 1) / 20, 1.5 * (1 - step / steps))
        value = batch_loss()
        model.zero_grad()
        value.backward()  # type: ignore[no-untyped-call]
        adam.param_groups[0]["lr"] = 0.3 * pace
        adam.step()
        with torch.no_grad():
            for matrix, momentum in zip(matrices, momenta):
                assert matrix.grad is not None
                direction = _orthogonalised(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.05), 0.95))
                matrix.mul_(1 - decay * pace).sub_(direction, alpha=2 * pace)
        losses.append(value.item())
    return float(np.mean(losses[-steps // 10 :]))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values near 1, by five Newton-Schulz iterations."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
