"""Rounds of refining tracked clips, labelling what the networks were asked, and fitting them to the answers."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from trackline.io.output import PathLike
from trackline.io.weights import Weights, save_weights
from trackline.offline.networks import MODEL, SIZES
from trackline.offline.relink import link_probabilities
from trackline.progress import progress
from trackline.train.association.clips import Recording, draw_clip
from trackline.train.dense import descend, layers, network
from trackline.train.refinement.examples import (
    Links,
    Rows,
    TrackedClip,
    collect,
    track_clip,
    with_decoys,
    with_strangers,
)

HIDDEN = (64, 32)
ROUNDS = ((0.1, 0.15), (1.0, 0.85))
"""Each round's share of the clips and of the steps."""

_RATE = 6e-3
_FEWEST_ROWS = 30
_log = logging.getLogger(__name__)
_LINKS, _ROWS = 2000, 512


def track_clips(
    sources: list[list[Recording]], *, clips: int = 700, association: str = "default", seed: int = 0
) -> list[TrackedClip]:
    """Track clips, three in five of them simulated. `association` is the default tracker's `weights` setting."""
    rng, tracked = np.random.default_rng(seed), []
    for number in progress(range(clips), "Tracking"):
        real = bool(sources) and number % 5 < 2
        clip = draw_clip(sources, float(not real), rng)
        if (clip.identity > 0).sum() > _FEWEST_ROWS:
            clip = clip if real else with_strangers(with_decoys(clip, rng), rng)
            tracked.append(track_clip(clip, rng, association))
    return [drawn for drawn in tracked if len(drawn.tracks) > _FEWEST_ROWS]


def fit_weights(tracked: Sequence[TrackedClip], *, steps: int = 3000, seed: int = 0) -> Weights:
    """Fit the link network, at first on the right answers' course and then on its own; and then the row network."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    models = {name: network(inputs, HIDDEN, outputs) for name, (inputs, outputs) in SIZES.items()}
    weights: Weights = {}

    def fit(name: str, loss: partial[torch.Tensor], count: float) -> None:
        reached = descend(models[name], loss, max(round(count), 20), _RATE)
        _log.info("%s network: loss %.4f", name, reached)
        for depth, (layer, outputs) in enumerate(zip(layers(models[name]), (*HIDDEN, SIZES[name][1]))):
            weights[f"{name}{depth}"] = layer[:, :outputs].copy()

    for clip_share, step_share in ROUNDS:
        chosen = tracked[: max(round(len(tracked) * clip_share), 8)]
        links, rows = zip(*(collect(one, weights, rng) for one in progress(chosen, "Refining", len(chosen))))
        rounds = [candidates for part in links for candidates in part]
        fit("link", partial(link_loss, models["link"], rounds, rng), steps * step_share)
    fit("row", partial(row_loss, models["row"], Rows(*map(np.concatenate, zip(*rows))), rng), 2 * steps)
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    """Write a file that `refine` takes as `weights`."""
    save_weights(path, MODEL, weights, hidden=HIDDEN, **header)


def link_loss(model: nn.Module, rounds: list[Links], rng: Generator) -> Tensor:
    """Cross-entropy of the links' probabilities after their rivalry, over whole rounds."""
    batch, count = [], 0
    while count < _LINKS:
        links = rounds[rng.integers(len(rounds))]
        batch.append(links._replace(tail=links.tail + count, head=links.head + count))
        count += len(links.tail)
    inputs, tail, head, right, weight = (torch.from_numpy(np.concatenate(column)) for column in zip(*batch))
    odds = (15 * torch.tanh(model(_blurred(inputs, 0.15))[:, 0].double() / 15)).exp()
    chance = link_probabilities(
        odds, tail, head, lambda index, values: torch.zeros_like(values).index_add(0, index, values)
    )
    loss: Tensor = -(weight * (torch.where(right, chance, 1 - chance) + 1e-5).log()).sum() / _LINKS
    return loss


def row_loss(model: nn.Module, rows: Rows, rng: Generator) -> Tensor:
    """Cross-entropy of the expected IoU, plus the distance of the blended box's sides from the true ones."""
    picked = rng.integers(len(rows.inputs), size=_ROWS)
    inputs, corrections, overlap, errors = (torch.from_numpy(column[picked]) for column in rows)
    outputs = model(_blurred(inputs, 0.05))
    shares = outputs[:, 1:].T.reshape(4, -1, _ROWS).softmax(1)[:, 1:]
    shift, growth = (shares * corrections.permute(1, 2, 0)).sum(1).chunk(2)
    misses = (torch.vstack([shift - growth / 2, shift + growth / 2]) - errors.T).abs().sum(0)
    sure = ((overlap - 0.25) / 0.4).clamp(0, 1)
    return functional.binary_cross_entropy_with_logits(outputs[:, 0], overlap) + 4 * (sure * misses).mean()


def _blurred(inputs: Tensor, deviation: float) -> Tensor:
    """Noise keeps a network from recognising the few sequences that it learns from."""
    return torch.randn(inputs.shape).mul_(deviation).add_(inputs)
