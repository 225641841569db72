"""Rounds of running the tracker, labelling what it was asked, and fitting its networks to the answers."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from trackline.core.matching.learned.features import DISTANCE
from trackline.core.matching.learned.history import BOX_OUTPUTS, PACE_X, PACE_Y, WORTH
from trackline.core.matching.learned.scorer import Scorer, new_scorer
from trackline.io.archive import Weights, save_weights
from trackline.io.output import PathLike
from trackline.progress import progress
from trackline.trackers.presets.auto import MODEL, NETWORKS, Auto
from trackline.trackers.tracker import Tracker
from trackline.train.association.clips import Clip, Recording, draw_clip
from trackline.train.association.examples import Examples, collect
from trackline.train.association.fitting import Shard, box_loss, fit, packed, pair_loss, shuffled, thinned
from trackline.train.dense import layers, network

HIDDEN = {"pair": (64, 16), "box": (48, 16), "link": (48, 16)}
ROUNDS = ((0.01, 0.01), (0.03, 0.02), (0.12, 0.15), (0.84, 1.0))
"""Each round's share of the clips, and of the last round's steps."""

_FITS = {"pair": (pair_loss, 1.0, 2048), "box": (box_loss, 0.6, 1024), "link": (pair_loss, 0.25, 2048)}
"""Each network's loss, share of the steps, and batch size."""
_LOGGED_ROWS = 200_000
_CLIPS_PER_SHARD = 1000
_BOXES_PER_ROOT = 5.0  # a clip of n box examples gives so many times √n
_log = logging.getLogger(__name__)

Networks = dict[str, nn.Sequential]
Shards = dict[str, list[Shard]]


def fit_weights(
    sources: list[list[Recording]], *, clips: int = 8000, steps: int = 40000, simulated: float = 0.65, seed: int = 0
) -> Weights:
    """Fit the networks to so many clips, of which a share is `simulated` and the rest come from the `sources`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # networks this small gain nothing from more
    models, weights = _new_networks(), by_hand()
    shards: Shards = {name: [] for name in NETWORKS}
    for number, (clip_share, step_share) in enumerate(ROUNDS, 1):
        _gather(shards, models, weights, partial(draw_clip, sources, simulated, rng), clips * clip_share, rng)
        losses = [
            fit(models[name], shards[name], loss, max(round(steps * step_share * share), 40), batch)
            for name, (loss, share, batch) in _FITS.items()
        ]
        _log.info("round %d of %d: pair loss %.4f, box loss %.4f, link loss %.4f", number, len(ROUNDS), *losses)
        weights = _named(models)
        if number == 1:  # the hand-set tracker's runs are unlike the learned one's
            shards = {name: [] for name in NETWORKS}
    return weights


def _gather(
    shards: Shards, models: Networks, weights: Weights, draw: Callable[[], Clip], clips: float, rng: Generator
) -> None:
    """Track so many clips with these weights, and add a sample of what the networks were asked to `shards`."""
    tracker, count = _logging_tracker(weights), max(round(clips), 4)
    parts: dict[str, list[Examples]] = {name: [] for name in NETWORKS}
    for left in progress(range(count - 1, -1, -1), "Tracking"):
        if len((clip := draw()).detections):
            found = collect(clip, tracker, rng)
            rows = rng.permutation(len(found["box"].inputs))
            found["box"] = found["box"].take(rows[: int(_BOXES_PER_ROOT * len(rows) ** 0.5)])
            for name, least in (("pair", 0.03), ("link", 0.3)):
                found[name] = thinned(models[name], found[name], least)
            for name, examples in found.items():
                parts[name].append(packed(examples))
        if left % _CLIPS_PER_SHARD == 0 and parts["box"]:
            for name in NETWORKS:
                shards[name].append(shuffled(parts[name], contests=name != "box"))
                parts[name].clear()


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


def _new_networks() -> Networks:
    return {
        name: network(inputs, HIDDEN[name], BOX_OUTPUTS if name == "box" else 1) for name, inputs in NETWORKS.items()
    }


def _named(models: Networks) -> Weights:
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
