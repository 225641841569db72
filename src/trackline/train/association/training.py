"""Rounds of running the tracker, labelling what it was asked, and fitting its networks to the answers."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.io.output import PathLike
from trackline.progress import progress
from trackline.trackers.presets.auto import MODEL, NETWORKS, Auto
from trackline.trackers.tracker import Tracker
from trackline.trackers.weights import Weights, save_weights
from trackline.train.association.clips import Recording, draw_clip
from trackline.train.association.examples import Examples, collect
from trackline.train.association.fitting import box_loss, fit, layers, network, pair_loss, thinned

HIDDEN = {"pair": (32, 16), "box": (32, 16)}
ROUNDS = ((0.15, 0.1), (0.35, 0.2), (0.5, 0.7))
"""Each round's share of the clips and of the steps."""

_LOSSES = {"pair": (pair_loss, 1), "box": (box_loss, 4)}
_LOGGED_ROWS = 300_000
_log = logging.getLogger(__name__)


def fit_weights(
    sources: Sequence[Sequence[Recording]],
    *,
    clips: int = 500,
    steps: int = 12000,
    simulated: float = 0.5,
    seed: int = 0,
) -> Weights:
    """Fit both networks. Each source (a data set) gives an equal share of the clips that are not `simulated`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    models = {name: network(inputs, HIDDEN[name], _LOSSES[name][1]) for name, inputs in NETWORKS.items()}
    weights, pools = _by_hand(), {name: [] for name in NETWORKS}
    for number, (clip_share, step_share) in enumerate(ROUNDS):
        for _ in progress(range(max(round(clips * clip_share), 1)), f"Round {number + 1}: tracking"):
            clip = draw_clip(sources, simulated, rng)
            if len(clip.detections):
                for name, examples in zip(NETWORKS, collect(clip, Tracker(_pupil(weights)))):
                    pools[name].append(
                        thinned(models[name], examples, pair_loss) if number and name == "pair" else examples
                    )
        for name, model in models.items():
            examples = Examples.joined(pools[name])
            loss = fit(
                model, examples, _LOSSES[name][0], max(round(steps * step_share / (1 if name == "pair" else 2)), 20)
            )
            weights |= {f"{name}{depth}": layer for depth, layer in enumerate(layers(model))}
            _log.info("round %d, %s network: %d examples, loss %.4f", number + 1, name, len(examples.inputs), loss)
            if number == 0:  # the hand-set tracker's runs are unlike the learned one's
                pools[name].clear()
    return weights


def write_weights(path: PathLike, weights: Weights, **header: object) -> None:
    save_weights(path, MODEL, weights, hidden=HIDDEN, **header)


def _pupil(weights: Weights) -> Auto:
    """The default tracker with these weights, and scorers that keep all they are asked."""

    class Pupil(Auto):
        def scorer(self, network: str) -> Scorer:
            return new_scorer(*(weights[f"{network}{depth}"] for depth in range(3)), _LOGGED_ROWS)

    return Pupil()


def _by_hand() -> Weights:
    """Weights for the first round: pairs are scored by their plain distance, and every box is believed."""
    weights = {}
    for name, inputs in NETWORKS.items():
        for depth, layer in enumerate(layers(network(inputs, HIDDEN[name], 1))):
            weights[f"{name}{depth}"] = np.zeros_like(layer)
    weights["pair0"][44, 0] = weights["pair1"][0, 0] = 1.0
    weights["pair2"][[0, -1], 0] = -12.0, 5.5
    weights["box2"][-1, 0] = 2.0
    return weights
