"""The recurrent tracker's networks in PyTorch, and the terms of their loss."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from trackline.core.matching.rnn.lstm import SLOT_FEATURES
from trackline.core.matching.rnn.matcher import EXISTENCE_FEATURES, EXISTENCE_OUTPUTS, TAIL, WAITS
from trackline.core.motion import recurrent as motion
from trackline.io.archive import Header, Weights
from trackline.trackers.presets.rnn import layer_shapes
from trackline.train.rnn.simulate import Trajectories
from trackline.types import Bools, Floats

Terms = dict[str, Tensor]


class Estimate(NamedTuple):
    """What `MotionRnn` knows of some tracks, a row each."""

    state: Tensor
    """Centre x, centre y, log width, log height."""
    velocity: Tensor
    spread: Tensor
    """Of the next detection, in box sizes."""
    surprise: Tensor
    hidden: Tensor


class MotionRnn(nn.Module):
    """The predicted and the updated state. Arguments that hold one number per track are (tracks, 1)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.predict_cell = nn.Linear(motion.FEATURES + hidden, hidden)
        self.predict_head = nn.Linear(hidden, motion.OUTPUTS)
        self.update_cell = nn.Linear(motion.FEATURES + hidden, hidden)
        self.update_head = nn.Linear(hidden, motion.OUTPUTS)
        with torch.no_grad():  # begin as a plain alpha-beta filter
            self.predict_head.weight.zero_()
            self.update_head.weight.zero_()
            self.predict_head.bias.copy_(torch.tensor([3.0, 3, 1, 1, 0, 0, 0, 0]))
            self.update_head.bias.copy_(torch.tensor([1.0, 1, 0, 0, -1, -1, -3, -3]))

    def start(self, state: Tensor) -> Estimate:
        """Tracks at rest in these states."""
        zeros, hidden = torch.zeros_like(state), state.new_zeros(len(state), self.predict_head.in_features)
        return Estimate(state, zeros, zeros + motion.FIRST_SPREAD, zeros, hidden)

    def predict(self, last: Estimate, frames: Tensor, fps: Tensor, missed: Tensor, hits: Tensor) -> Estimate:
        """Move on by so many frame intervals."""
        with torch.no_grad():
            pace = _squash(last.velocity / (fps * units(last.state)), last.spread).abs()
            clock = log_interval(fps), frames.clamp(1.0, motion.MOST_FRAMES).log(), missed, 1.0 / hits
        inputs = pace, (last.spread / motion.FIRST_SPREAD).log(), *clock, last.hidden
        hidden = self.predict_cell(torch.cat(inputs, 1)).tanh()
        keep, widen = self.predict_head(hidden).chunk(2, 1)
        velocity = last.velocity * keep.sigmoid()
        spread = (last.spread * widen.exp()).clamp(motion.LEAST_SPREAD, motion.MOST_SPREAD)
        most = velocity.new_tensor([math.inf, math.inf, motion.MOST_GROWTH, motion.MOST_GROWTH])
        state = last.state + (velocity * (frames / fps)).clamp(-most, most)
        return Estimate(state, velocity, spread, last.surprise, hidden)

    def update(self, last: Estimate, measured: Tensor, unseen: Tensor, fps: Tensor) -> Estimate:
        """Take in a detection, `unseen` seconds after the one before."""
        residual = measured - last.state
        with torch.no_grad():
            unit = units(last.state)
            surprise = 2.0 * _squash(residual / unit, last.spread)
            pace = _squash(last.velocity / (fps * unit), last.spread)
        inputs = surprise.abs(), surprise * last.surprise, surprise * pace, last.hidden
        hidden = self.update_cell(torch.cat(inputs, 1)).tanh()
        follow, steer = self.update_head(hidden).sigmoid().chunk(2, 1)
        velocity = last.velocity + steer * residual / unseen.maximum(0.5 / fps)
        return Estimate(last.state + follow * residual, velocity, last.spread, surprise, hidden)


class ExistenceRnn(nn.Module):
    """The log-odds that a track's object exists, and that it will be detected in the next frame."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.cell = nn.Linear(EXISTENCE_FEATURES + hidden, hidden)
        self.head = nn.Linear(hidden, EXISTENCE_OUTPUTS)

    @staticmethod
    def describe(fps: Tensor, seen: Tensor, confidence: Tensor, unseen: Tensor, hits: Tensor) -> Tensor:
        """The inputs that do not depend on the network. `unseen` and `hits` are from before this frame's match."""
        waits = [unseen / (unseen + wait) for wait in WAITS]
        sure = confidence * seen
        return torch.cat([log_interval(fps).expand_as(seen), seen, sure, sure**8, *waits, 1.0 / (1.0 + hits)], -1)

    def forward(self, described: Tensor, existence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.cell(torch.cat([described, existence, hidden], 1)).tanh()
        return self.head(hidden), hidden


class AssociationLstm(nn.Module):
    """From a track's window, log-probabilities of its slots and then of "missed"."""

    def __init__(self, slots: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.cells = nn.ModuleList(
            nn.LSTMCell(hidden if depth else SLOT_FEATURES * slots, hidden) for depth in range(layers)
        )
        self.head = nn.Linear(hidden, slots + 1)

    def forward(self, windows: Tensor, opens: Tensor) -> Tensor:
        """Run (turns, batch, inputs) windows. Memory is cleared at each turn that `opens` a group."""
        blank = windows.new_zeros(windows.shape[1], self.head.in_features)
        memory, outputs = [(blank, blank)] * len(self.cells), []
        for inputs, kept in zip(windows, ~opens[..., None]):
            for depth, cell in enumerate(self.cells):
                memory[depth] = cell(inputs, (memory[depth][0] * kept, memory[depth][1] * kept))
                inputs = memory[depth][0]
            outputs.append(inputs)
        empty = nn.functional.pad(windows[..., ::SLOT_FEATURES] == 0, (0, 1))
        scores: Tensor = self.head(torch.stack(outputs))
        return scores.masked_fill(empty, -math.inf).log_softmax(-1)


class Networks(nn.Module):
    """All three, of the sizes that a weights file's header gives."""

    def __init__(self, sizes: Header) -> None:
        super().__init__()
        self.shapes = layer_shapes(sizes)
        self.motion = MotionRnn(sizes["hidden"])
        self.existence = ExistenceRnn(sizes["existence_hidden"])
        self.lstm = AssociationLstm(sizes["slots"], sizes["lstm_hidden"], sizes["lstm_layers"])

    def export(self) -> Weights:
        """The layers as `trackline.core.compiler.dense` lays them out."""
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.shapes.items()}
        for block, parameter in self.blocks(weights):
            block += parameter.detach().cpu().numpy().T
        return weights

    def blocks(self, weights: Weights) -> list[tuple[np.ndarray, Tensor]]:
        """Each parameter, with the view that holds its transpose. An LSTM layer's two biases share one."""
        linear = dict(self.motion.named_children()) | {"lstm_head": self.lstm.head}
        linear |= {f"existence_{name}": layer for name, layer in self.existence.named_children()}
        blocks: list[tuple[np.ndarray, Tensor]] = []
        for name, layer in linear.items():
            weight, bias = layer.parameters()
            blocks += [(weights[name][:-1, : len(bias)], weight), (weights[name][-1, : len(bias)], bias)]
        for array, cell in zip([weights["lstm_first"], *weights["lstm_deeper"]], self.lstm.cells):
            from_input, from_hidden, *biases = cell.parameters()
            gates, inputs = from_input.shape
            blocks += [(array[:inputs, :gates], from_input), (array[inputs:-1, :gates], from_hidden)]
            blocks += [(array[-1, :gates], bias) for bias in biases]
        return blocks


def units(state: Tensor) -> Tensor:
    """What makes each coordinate free of scale: the width, the height, and 1 for their logarithms."""
    return nn.functional.pad(state[..., 2:].exp(), (0, 2), value=1.0)


def log_interval(fps: Tensor) -> Tensor:
    """The frame rate as a network input, computed as in `trackline.core.motion.recurrent.log_interval`."""
    return ((1.0 / fps).clamp(motion.SHORTEST, motion.LONGEST) / motion.USUAL).log()


def _squash(value: Tensor, spread: Tensor) -> Tensor:
    return value / (value.abs() + spread)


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
