"""What the default tracker's two networks are trained to do. The targets are laid out in `examples`."""

import torch
from torch import Tensor
from torch.nn import functional

from trackline.core.matching.learned.forecast import DOUBT, DRAG, FILTERED, PACE_X, SIZED, WORTH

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
    doubt = outputs[:, DOUBT : DOUBT + 2].clamp(-5, 4)
    future = 0.25 * (horizon > 0) * (miss * torch.exp(-doubt) + doubt).sum(1, keepdim=True)
    return (report + place + future)[:, 0]
