"""Rounds of running the tracker, labelling what it was asked, and fitting its networks to the answers."""

import logging

import numpy as np
import torch
from torch import nn

from trackline.core.matching.learned.features import DISTANCE
from trackline.core.matching.learned.forecast import BOX_OUTPUTS, PACE_X, PACE_Y, WORTH
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.io.output import PathLike
from trackline.io.weights import Weights, save_weights
from trackline.progress import progress
from trackline.trackers.presets.auto import MODEL, NETWORKS, Auto
from trackline.trackers.tracker import Tracker
from trackline.train.association.clips import Recording, draw_clip
from trackline.train.association.examples import Examples, collect
from trackline.train.association.fitting import fit, fit_contests, thinned
from trackline.train.association.losses import box_loss, pair_loss
from trackline.train.dense import layers, network

HIDDEN = {"pair": (48, 16), "box": (48, 16)}
ROUNDS = ((0.12, 0.08), (0.28, 0.17), (0.6, 0.75))
"""Each round's share of the clips and of the steps."""

_LOGGED_ROWS = 300_000
_log = logging.getLogger(__name__)


def fit_weights(
    sources: list[list[Recording]], *, clips: int = 1200, steps: int = 18000, simulated: float = 0.35, seed: int = 0
) -> Weights:
    """Fit both networks to so many clips, of which a share is `simulated` and the rest come from the `sources`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # networks this small gain nothing from more
    pair_model = network(NETWORKS["pair"], HIDDEN["pair"], 1)
    box_model = network(NETWORKS["box"], HIDDEN["box"], BOX_OUTPUTS)
    weights = by_hand()
    pairs: list[Examples] = []
    boxes: list[Examples] = []
    for number, (clip_share, step_share) in enumerate(ROUNDS, 1):
        tracker = _pupil(weights)
        for _ in progress(range(max(round(clips * clip_share), 1)), f"Round {number}: tracking"):
            clip = draw_clip(sources, simulated, rng)
            if len(clip.detections):
                pair_examples, box_examples = collect(clip, tracker, rng)
                pairs.append(pair_examples if number == 1 else thinned(pair_model, pair_examples, pair_loss))
                boxes.append(box_examples)
        count = max(round(steps * step_share), 20)
        losses = (
            fit_contests(pair_model, Examples.joined(pairs), pair_loss, count),
            fit(box_model, Examples.joined(boxes), box_loss, count * 2 // 3),
        )
        _log.info("round %d of %d: pair loss %.4f, box loss %.4f", number, len(ROUNDS), *losses)
        weights = _named(pair_model, box_model)
        if number == 1:  # the hand-set tracker's runs are unlike the learned one's
            pairs, boxes = [], []
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    """Write a file that the default tracker takes as `weights`."""
    save_weights(path, MODEL, weights, hidden=HIDDEN, **header)


def _pupil(weights: Weights) -> Tracker:
    """The default tracker with these weights, and scorers that keep all they are asked until the next reset."""
    scorers = {name: new_scorer(weights, name, _LOGGED_ROWS) for name in NETWORKS}

    class Pupil(Auto):
        plain_distance = 0.0  # the network must see plain pairs too

        def scorer(self, network: str) -> Scorer:
            scorers[network].cursor[0] = 0
            return scorers[network]

    return Tracker(Pupil())


def _named(*models: nn.Sequential) -> Weights:
    return {
        f"{name}{depth}": layer for name, model in zip(NETWORKS, models) for depth, layer in enumerate(layers(model))
    }


def by_hand() -> Weights:
    """Weights for the first round: pairs are scored by their plain distance, and every box is believed."""
    shapes = _named(*(network(inputs, HIDDEN[name], 1) for name, inputs in NETWORKS.items()))
    weights = {name: np.zeros_like(layer) for name, layer in shapes.items()}
    weights["pair0"][DISTANCE, 0] = weights["pair1"][0, 0] = 1.0
    weights["pair2"][[0, -1], 0] = -12.0, 6.0
    weights["box2"][-1, [WORTH, PACE_X + 2, PACE_Y + 2]] = 2.0, 0.7, 0.7
    return weights
