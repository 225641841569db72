"""The losses of the two networks, over random batches."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from trackline.offline.link import link_chances
from trackline.train.refinement.examples import Links, Rows

_LINKS, _ROWS = 2000, 512


def link_loss(model: nn.Module, rounds: list[Links], rng: Generator) -> Tensor:
    """Cross-entropy of the links' probabilities after their rivalry, over whole rounds."""
    batch, count = [], 0
    while count < _LINKS:
        links = rounds[rng.integers(len(rounds))]
        batch.append(links._replace(tail=links.tail + count, head=links.head + count))
        count += len(links.tail)
    inputs, tail, head, right, weight = (torch.from_numpy(np.concatenate(column)) for column in zip(*batch))
    odds = (15 * torch.tanh(model(_blurred(inputs, 0.15))[:, 0].double() / 15)).exp()
    chance = link_chances(odds, tail, head, lambda index, values: torch.zeros_like(values).index_add(0, index, values))
    loss: Tensor = -(weight * (torch.where(right, chance, 1 - chance) + 1e-5).log()).sum() / _LINKS
    return loss


def row_loss(model: nn.Module, rows: Rows, rng: Generator) -> Tensor:
    """Cross-entropy of the expected IoU, plus the distance of the blended box's sides from the true ones."""
    picked = rng.integers(len(rows.inputs), size=_ROWS)
    inputs, pulls, overlap, errors = (torch.from_numpy(column[picked]) for column in rows)
    verdicts = model(_blurred(inputs, 0.05))
    shares = verdicts[:, 1:].T.reshape(4, -1, _ROWS).softmax(1)[:, 1:]
    shift, growth = (shares * pulls.permute(1, 2, 0)).sum(1).chunk(2)
    misses = (torch.vstack([shift - growth / 2, shift + growth / 2]) - errors.T).abs().sum(0)
    sure = ((overlap - 0.25) / 0.4).clamp(0, 1)
    return functional.binary_cross_entropy_with_logits(verdicts[:, 0], overlap) + 4 * (sure * misses).mean()


def _blurred(inputs: Tensor, deviation: float) -> Tensor:
    """Noise keeps a network from recognising the few sequences that it learns from."""
    return torch.randn(inputs.shape).mul_(deviation).add_(inputs)
