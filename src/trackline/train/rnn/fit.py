"""The training run: first the RNN, then the LSTM on the assignment problems that the RNN gives rise to."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from trackline.checks import check_names, checked
from trackline.errors import InputError
from trackline.io.archive import save_weights
from trackline.io.output import PathLike, atomic, check_outputs
from trackline.progress import progress
from trackline.trackers.presets.rnn import MODEL
from trackline.train.rnn.assignments import Examples, log_offers, make_examples, solve
from trackline.train.rnn.networks import AssociationLstm, Networks, Terms, existence_terms, motion_terms
from trackline.train.rnn.simulate import GENERAL, measure_motion, simulate
from trackline.train.settings import Training, find_device

Curves = dict[str, list[float]]
"""Each term of the loss at each step."""

_TURNS = 8  # the LSTM's steps per sequence
_MOST_SCENES = 600

log = logging.getLogger(__name__)


@checked
def train_rnn(
    out: PathLike, truth: PathLike | None = None, *, curve: PathLike | None = None, device: str = "cpu", **settings: Any
) -> Curves:
    """Train the networks and write a file for ``Tracker("rnn", weights=out)``.

    Parameters
    ----------
    out
        The ``.npz`` file to write.
    truth
        A ground truth file or data set folder whose motion the simulation follows. Left out, it is general.
    curve
        A PNG file for the loss curves.
    device
        A PyTorch device, such as "cpu" or "cuda".
    **settings
        The fields of `Training`.
    """
    check_names(Training, settings, "setting")
    training = Training(**settings)
    check_outputs([out, curve], [truth] if truth else [])
    statistics = measure_motion(truth) if truth else GENERAL
    rng, header = np.random.default_rng(training.seed), asdict(training)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        networks = Networks(header).to(find_device(device))

    def terms() -> Terms:
        batch = simulate(statistics, rng, training.frames, training.batch)
        return motion_terms(networks.motion, batch) | existence_terms(networks.existence, batch)

    curves = optimise([networks.motion, networks.existence], terms, header, training)
    with TemporaryDirectory() as folder:
        save_weights(draft := Path(folder) / "draft.npz", MODEL, networks.export(), **header)
        offers = log_offers(statistics, rng, min(training.steps // 3 + 2, _MOST_SCENES), draft)
    examples = make_examples(offers, solve(offers), training.slots)
    if not len(examples.labels):
        raise InputError("the RNN learned too little to match anything: raise steps, or lower learning_rate")
    loss = partial(_association_loss, networks.lstm, examples, rng, training.batch)
    curves |= optimise([networks.lstm], loss, {}, training)
    save_weights(out, MODEL, networks.export(), **header)
    if curve:
        _plot(curves, curve)
    return curves


def optimise(
    networks: list[torch.nn.Module], terms: Callable[[], Terms], weights: Mapping[str, float], training: Training
) -> Curves:
    """Minimise the weighted sum of the terms, with a learning rate that warms up and then falls to nothing."""
    optimiser = torch.optim.Adam([{"params": network.parameters()} for network in networks], betas=(0.9, 0.99))
    curves: Curves = {}
    for step in progress(range(training.steps), "Training", training.steps):
        values, done = terms(), (step + 0.5) / training.steps
        loss = torch.stack([weights.get(name, 1.0) * value for name, value in values.items()]).sum()
        if not loss.isfinite():
            raise InputError(f"training diverged at step {step + 1}: lower learning_rate")
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for group in optimiser.param_groups:
            torch.nn.utils.clip_grad_norm_(group["params"], 1.0)
            group["lr"] = training.learning_rate * min(20.0 * done, 1.0 - done)
        optimiser.step()
        for name, value in values.items():
            curves.setdefault(name, []).append(value.item())
    log.info("Loss: %s", ", ".join(f"{name} {np.mean(values[-100:]):.3f}" for name, values in curves.items()))
    return curves


def _association_loss(lstm: AssociationLstm, examples: Examples, rng: Generator, batch: int) -> Terms:
    """The negative log-likelihood of the optimal choices, over random runs of turns."""
    turns = (rng.integers(len(examples.labels), size=batch) + np.arange(_TURNS)[:, None]) % len(examples.labels)
    arrays = examples.windows, examples.opens, examples.labels
    windows, opens, labels = (torch.as_tensor(array[turns], device=lstm.head.weight.device) for array in arrays)
    return {"association": torch.nn.functional.nll_loss(lstm(windows, opens).flatten(0, 1), labels.flatten())}


def _plot(curves: Curves, path: PathLike) -> None:
    from matplotlib.figure import Figure

    figure = Figure((3 * len(curves), 2.8), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(1, len(curves)), curves.items()):
        runs = np.array_split(np.arange(len(values)), min(len(values), 100))
        axes.plot([run.mean() + 1 for run in runs], [np.take(values, run).mean() for run in runs])
        axes.set(title=name, xlabel="step")
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png")
