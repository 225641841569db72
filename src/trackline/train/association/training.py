"""Rounds of running the tracker, labelling what it was asked, and fitting its networks to the answers."""

import logging

import numpy as np
import torch
from torch import nn

from trackline.core.matching.learned.features import DISTANCE
from trackline.core.matching.learned.history import BOX_OUTPUTS, PACE_X, PACE_Y, WORTH
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.io.archive import Weights, save_weights
from trackline.io.output import PathLike
from trackline.progress import progress
from trackline.trackers.presets.auto import MODEL, NETWORKS, Auto
from trackline.trackers.tracker import Tracker
from trackline.train.association.clips import Recording, draw_clip
from trackline.train.association.examples import Examples, collect
from trackline.train.association.fitting import fit_boxes, fit_contests, thinned
from trackline.train.dense import layers, network

HIDDEN = {"pair": (64, 16), "box": (48, 16), "link": (48, 16)}
ROUNDS = ((0.05, 0.04), (0.15, 0.1), (0.3, 0.2), (0.5, 0.66))
"""Each round's share of the clips and of the steps."""

_LOGGED_ROWS = 200_000
_BOXES_PER_ROOT = 12.0  # a clip of n box examples gives so many times √n
_log = logging.getLogger(__name__)


def fit_weights(
    sources: list[list[Recording]], *, clips: int = 8000, steps: int = 70000, simulated: float = 0.65, seed: int = 0
) -> Weights:
    """Fit the networks to so many clips, of which a share is `simulated` and the rest come from the `sources`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # networks this small gain nothing from more
    models, weights = _new_networks(), by_hand()
    examples: dict[str, list[Examples]] = {name: [] for name in NETWORKS}
    for number, (clip_share, step_share) in enumerate(ROUNDS, 1):
        tracker = _logging_tracker(weights)
        for _ in progress(range(max(round(clips * clip_share), 1)), f"Round {number}: tracking"):
            if len((clip := draw_clip(sources, simulated, rng)).detections):
                found = collect(clip, tracker, rng)
                rows = rng.permutation(len(found["box"].inputs))
                examples["box"].append(found["box"].take(rows[: int(_BOXES_PER_ROOT * len(rows) ** 0.5)]))
                examples["pair"].append(thinned(models["pair"], found["pair"], 0.04))
                examples["link"].append(thinned(models["link"], found["link"], 0.3))
        count = max(round(steps * step_share), 40)
        examples = {name: [Examples.joined(parts)] for name, parts in examples.items()}
        losses = (
            fit_contests(models["pair"], examples["pair"][0], count),
            fit_boxes(models["box"], examples["box"][0], count // 2),
            fit_contests(models["link"], examples["link"][0], count // 5),
        )
        _log.info("round %d of %d: pair loss %.4f, box loss %.4f, link loss %.4f", number, len(ROUNDS), *losses)
        weights = _named(models)
        if number == 1:  # the hand-set tracker's runs are unlike the learned one's
            examples = {name: [] for name in NETWORKS}
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    """Write a file that the default tracker takes as `weights`."""
    save_weights(path, MODEL, weights, hidden=HIDDEN, **header)


def _logging_tracker(weights: Weights) -> Tracker:
    """The default tracker with these weights, and scorers that keep all they are asked until the next reset."""
    scorers = {name: new_scorer(weights, name, _LOGGED_ROWS) for name in NETWORKS}

    class Logging(Auto):
        def scorer(self, network: str) -> Scorer:
            scorers[network].cursor[0] = 0
            return scorers[network]

    return Tracker(Logging())


def _new_networks() -> dict[str, nn.Sequential]:
    return {
        name: network(inputs, HIDDEN[name], BOX_OUTPUTS if name == "box" else 1) for name, inputs in NETWORKS.items()
    }


def _named(models: dict[str, nn.Sequential]) -> Weights:
    return {f"{name}{depth}": layer for name, model in models.items() for depth, layer in enumerate(layers(model))}


def by_hand() -> Weights:
    """Weights for the first round: pairs are scored by their plain distance, every box is believed, no link made."""
    shapes = _named(_new_networks())
    weights = {name: np.zeros_like(layer) for name, layer in shapes.items()}
    weights["pair0"][DISTANCE, 0] = weights["pair1"][0, 0] = 1.0
    weights["pair2"][[0, -1], 0] = -12.0, 6.0
    weights["box2"][-1, [WORTH, PACE_X + 2, PACE_Y + 2]] = 2.0, 0.7, 0.7
    weights["link2"][-1, 0] = -5.0
    return weights
