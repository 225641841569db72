"""Fits the link network and the row network of the offline pass to examples from tracked clips."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from trackline.io.archive import Weights, save_weights
from trackline.io.output import PathLike
from trackline.offline.networks import MODEL, SIZES
from trackline.offline.relink import link_probabilities
from trackline.progress import progress
from trackline.train.association.clips import Recording
from trackline.train.dense import descend, layers, network
from trackline.train.refinement.examples import Links, Rows, collect, draw_tracked_clip

_HIDDEN = {"link": (64, 32), "row": (32, 32)}
_RATE = 6e-3
_WARM_UP = 0.08
"""The share of the clips and steps for a first link network, whose own mistakes then shape the other examples."""
_LINKS, _ROWS = 1500, 512
"""Per batch."""
_ROW_STEPS = 4
"""Per step of the link network, which gains nothing from more."""
_LINK_NOISE, _ROW_NOISE = 0.2, 0.1
"""Added to the inputs, so that a network cannot recognise the few real sequences that it learns from."""

_log = logging.getLogger(__name__)


def fit_weights(
    sources: list[list[Recording]], *, clips: int = 1800, steps: int = 5000, association: str = "default", seed: int = 0
) -> Weights:
    """Fit both networks of the offline pass.

    Parameters
    ----------
    sources
        The real recordings, by data set. With none, all clips are simulated.
    clips
        How many clips to track and refine.
    steps
        Optimiser steps for the link network.
    association
        The `weights` setting of the default tracker whose mistakes are learnt.
    """
    rng, noise = np.random.default_rng(seed), torch.randn(2**20, generator=torch.manual_seed(seed))
    weights: Weights = {}

    def fit(name: str, loss: Callable[[Callable[..., Tensor]], Tensor], deviation: float, count: int) -> None:
        model = network(SIZES[name][0], _HIDDEN[name], SIZES[name][1])
        reached = descend(model, lambda: loss(partial(_run_with_noise, model, noise, deviation, rng)), count, _RATE)
        _log.info("%s network: loss %.4f", name, reached)
        for depth, (layer, outputs) in enumerate(zip(layers(model), (*_HIDDEN[name], SIZES[name][1]))):
            weights[f"{name}{depth}"] = layer[:, :outputs].copy()

    for share in (_WARM_UP, 1.0):
        numbers = progress(range(max(round(clips * share), 4)), "Refining")
        links, rows = zip(*(collect(*draw_tracked_clip(sources, association, rng), weights, rng) for _ in numbers))
        rounds = [one for clip in links for one in clip]
        fit("link", partial(_link_loss, rounds, rng), _LINK_NOISE, max(round(steps * share), 20))
    fit("row", partial(_row_loss, Rows(*map(np.concatenate, zip(*rows))), rng), _ROW_NOISE, _ROW_STEPS * steps)
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    """Write a file that `refine` takes as `weights`."""
    sizes = {name: (inputs, *_HIDDEN[name], outputs) for name, (inputs, outputs) in SIZES.items()}
    save_weights(path, MODEL, weights, sizes=sizes, **header)


def _run_with_noise(model: nn.Module, noise: Tensor, deviation: float, rng: Generator, inputs: Tensor) -> Tensor:
    """Fresh normal numbers would cost more than the network does, so they are cut from a stock."""
    noise = noise if inputs.numel() < len(noise) else torch.randn(inputs.numel() + 1)
    cut = noise[rng.integers(len(noise) - inputs.numel()) :][: inputs.numel()]
    outputs: Tensor = model(inputs.float().add_(cut.view(inputs.shape), alpha=deviation))
    return outputs


def _link_loss(rounds: list[Links], rng: Generator, model: Callable[..., Tensor]) -> Tensor:
    """Weighted cross-entropy of the links' probabilities after belief propagation, over whole rounds."""
    batch, count = [], 0
    while count < _LINKS:
        links = rounds[rng.integers(len(rounds))]
        batch.append(links._replace(tail=links.tail + count, head=links.head + count))
        count += len(links.tail)
    inputs, tail, head, right, weight = (torch.from_numpy(np.concatenate(column)) for column in zip(*batch))
    odds = (15 * torch.tanh(model(inputs)[:, 0].double() / 15)).exp()
    probability = link_probabilities(
        odds, tail, head, lambda end, values: torch.zeros_like(values).index_add(0, end, values)
    )
    loss: Tensor = -(weight * (torch.where(right, probability, 1 - probability) + 1e-5).log()).sum() / count
    return loss


def _row_loss(rows: Rows, rng: Generator, model: Callable[..., Tensor]) -> Tensor:
    """Cross-entropy of the expected IoU, plus the distance of the blended box's sides from the true ones."""
    picked = rng.integers(len(rows.inputs), size=_ROWS)
    inputs, corrections, overlap, errors = (torch.from_numpy(column[picked]) for column in rows)
    outputs = model(inputs)
    shares = outputs[:, 1:].T.reshape(4, -1, _ROWS).softmax(1)[:, 1:]
    shift, growth = (shares * corrections.permute(1, 2, 0)).sum(1).chunk(2)
    misses = (torch.vstack([shift - growth / 2, shift + growth / 2]) - errors.T).abs().sum(0)
    sure = ((overlap - 0.25) / 0.4).clamp(0, 1)
    return functional.binary_cross_entropy_with_logits(outputs[:, 0], overlap) + 4 * (sure * misses).mean()
