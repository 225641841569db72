"""Rounds of refining tracked clips, labelling what the networks were asked, and fitting them to the answers."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from trackline.io.output import PathLike
from trackline.io.weights import Weights, save_weights
from trackline.offline.networks import MODEL, SIZES
from trackline.progress import progress
from trackline.train.association.clips import Recording, draw_clip
from trackline.train.dense import descend, layers, network
from trackline.train.refinement.examples import Lesson, Rows, collect, lesson, with_decoys, with_strangers
from trackline.train.refinement.fitting import link_loss, row_loss

HIDDEN = (64, 32)
ROUNDS = ((0.1, 0.15), (1.0, 0.85))
"""Each round's share of the lessons and of the steps."""

_RATE = 6e-3
_FEWEST_ROWS = 30
_log = logging.getLogger(__name__)


def draw_lessons(
    sources: list[list[Recording]], *, clips: int = 700, association: str = "default", seed: int = 0
) -> list[Lesson]:
    """Track clips, three in five of them simulated. `association` is the default tracker's `weights` setting."""
    rng, lessons = np.random.default_rng(seed), []
    for number in progress(range(clips), "Tracking"):
        real = bool(sources) and number % 5 < 2
        clip = draw_clip(sources, float(not real), rng)
        if (clip.identity > 0).sum() > _FEWEST_ROWS:
            clip = clip if real else with_strangers(with_decoys(clip, rng), rng)
            lessons.append(lesson(clip, rng, association))
    return [drawn for drawn in lessons if len(drawn.tracks) > _FEWEST_ROWS]


def fit_weights(lessons: Sequence[Lesson], *, steps: int = 3000, seed: int = 0) -> Weights:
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

    for lesson_share, step_share in ROUNDS:
        chosen = lessons[: max(round(len(lessons) * lesson_share), 8)]
        links, rows = zip(*(collect(one, weights, rng) for one in progress(chosen, "Refining", len(chosen))))
        rounds = [offered for part in links for offered in part]
        fit("link", partial(link_loss, models["link"], rounds, rng), steps * step_share)
    fit("row", partial(row_loss, models["row"], Rows(*map(np.concatenate, zip(*rows))), rng), 2 * steps)
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    """Write a file that `refine` takes as `weights`."""
    save_weights(path, MODEL, weights, hidden=HIDDEN, **header)
