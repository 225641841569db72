"""The four terms of the RNN's loss: prediction, update, existence and smoothness."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from trackline.core.matching.rnn.matcher import TAIL
from trackline.train.rnn.networks import Estimate, ExistenceRnn, MotionRnn, units
from trackline.train.rnn.simulate import Trajectories
from trackline.types import Bools, Floats

Terms = dict[str, Tensor]


def motion_terms(network: MotionRnn, batch: Trajectories) -> Terms:
    """The negative log-likelihood of each detection under its prediction, and the error of each updated state."""
    arrays = batch.frames, batch.visible, *_history(batch, batch.visible), batch.fps
    frames, seen, unseen, hits, fps = (_tensor(network, array)[..., None] for array in arrays)
    truth, measured, matched = _tensor(network, batch.truth), _tensor(network, batch.measured), seen > 0
    estimate, predictions, spreads, updates = network.start(measured[0]), [], [], []
    for now in range(1, len(frames)):
        prior = network.predict(estimate, frames[now], fps, 1.0 - seen[now - 1], hits[now])
        posterior = network.update(prior, measured[now], unseen[now], fps)
        estimate = Estimate(*(a if a is b else a.where(matched[now], b) for a, b in zip(posterior, prior)))
        predictions.append(prior.state)
        spreads.append(prior.spread)
        updates.append(posterior.state)
    predicted, spread, weight = torch.stack(predictions), torch.stack(spreads), seen[1:, :, 0]
    distance = ((measured[1:] - predicted) / (units(predicted.detach()) * spread)).square().sum(-1)
    cost = spread.log().sum(-1) + (TAIL + 4.0) / 2.0 * (distance / TAIL).log1p()
    error = ((torch.stack(updates) - truth[1:]) / units(truth[1:])).abs().sum(-1)
    weight = weight / weight.sum().clamp(min=1.0)
    return {"prediction": (cost * weight).sum(), "update": (error * weight).sum()}


def existence_terms(network: ExistenceRnn, batch: Trajectories) -> Terms:
    """The cross-entropy of existence and of the next detection, and the absolute change in existence."""
    arrays = batch.fps, batch.detected, batch.confidence, *_history(batch, batch.detected)
    described = network.describe(*(_tensor(network, array)[..., None] for array in arrays))
    existence, outputs = described.new_zeros(len(batch.fps), 1), []
    hidden = described.new_zeros(len(batch.fps), network.head.in_features)
    for inputs in described:
        odds, hidden = network(inputs, existence, hidden)
        existence = odds[:, :1].sigmoid()
        outputs.append(odds)
    exists, returns = torch.stack(outputs).unbind(-1)
    wrong = cross_entropy(exists, _tensor(network, batch.exists))
    wrong = wrong + cross_entropy(returns[:-1], _tensor(network, batch.detected[1:]))
    return {"existence": wrong, "smoothness": exists.sigmoid().diff(dim=0).abs().mean()}


def _history(batch: Trajectories, seen: Bools) -> tuple[Floats, Floats]:
    """In each frame, before its match: the seconds since the last detection, and the detections so far."""
    time = np.cumsum(batch.frames / batch.fps, 0)
    last = np.maximum.accumulate(time * seen)
    return time - np.concatenate([time[:1], last[:-1]]), np.cumsum(seen, 0, np.float64) - seen


def _tensor(network: torch.nn.Module, array: Floats | Bools) -> Tensor:
    return torch.as_tensor(array, dtype=torch.float32, device=next(network.parameters()).device)
