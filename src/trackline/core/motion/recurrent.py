"""The prediction and update steps of the recurrent tracker (Milan et al. 2017).

Coordinates are the centre, as a share of the box's size, and the logarithms of width and height. The network does not
emit them directly, but the gains of a linear filter, so it holds at any position, scale and speed. It also predicts
the spread of the next detection. `trackline.train.rnn.networks.MotionRnn` is the same network in PyTorch.
"""

import math
from typing import NamedTuple

import numpy as np

from trackline.core.compiler.dense import copy_into, dense, sigmoid, tanh_into
from trackline.core.compiler.jit import routine
from trackline.core.geometry import affine_scale, cxcywh_to_xyxy, moved, xyxy_to_cxcywh
from trackline.core.scene import box_of, set_box
from trackline.types import Affine, Box, Float32s, Floats, Record, Records, layout

FEATURES, OUTPUTS = 12, 8
"""The inputs of either step, beside the hidden state, and its outputs."""
FIRST_SPREAD, LEAST_SPREAD, MOST_SPREAD = 0.1, 0.015, 3.0
SHORTEST, USUAL, LONGEST = 1 / 60, 1 / 15, 1 / 4
"""Seconds between frames. The networks take any interval outside this range for the nearest within it."""
MOST_FRAMES = 4.0
MOST_GROWTH = 1.0
"""The largest change of a size's logarithm in one prediction."""

_AXIS = layout(f8="velocity spread surprise")
_HISTORY = layout(f8="hits", flags="missed")


class RecurrentMotion(NamedTuple):
    """A `Motion` in which one recurrent network, shared by all tracks, predicts and corrects."""

    predict_cell: Float32s
    predict_head: Float32s
    update_cell: Float32s
    update_head: Float32s
    inputs: Float32s
    outputs: Float32s
    values: Floats
    """Scratch: one number per coordinate."""
    per_track_hidden: Float32s
    per_track_axes: Records
    """(tracks, 4) velocity in pixels, or in log size, per second; predicted spread; the last residual, squashed."""
    per_track_history: Records

    def start(self, track: Record, fps: float) -> None:
        for k in range(self.per_track_hidden.shape[1]):
            self.per_track_hidden[track.slot, k] = 0.0
        for axis in self.per_track_axes[track.slot]:
            axis.velocity, axis.spread, axis.surprise = 0.0, FIRST_SPREAD, 0.0
        history = self.per_track_history[track.slot]
        history.hits, history.missed = 1.0, False
        track.vx = track.vy = track.vw = track.vh = 0.0

    def predict(self, track: Record, frames: float, fps: float) -> None:
        axes, history, inputs = self.per_track_axes[track.slot], self.per_track_history[track.slot], self.inputs
        box, seconds = xyxy_to_cxcywh(box_of(track)), frames / fps
        for k in range(4):
            inputs[k] = abs(_squash(axes[k].velocity / (fps * _unit(box, k)), axes[k].spread))
            inputs[4 + k] = math.log(axes[k].spread / FIRST_SPREAD)
        inputs[8], inputs[9] = log_interval(fps), math.log(min(max(frames, 1.0), MOST_FRAMES))
        inputs[10], inputs[11] = history.missed, 1.0 / history.hits
        step_cell(self.predict_cell, self.predict_head, inputs, self.per_track_hidden[track.slot], self.outputs)
        for k in range(4):
            axis = axes[k]
            axis.velocity *= min(float(sigmoid(self.outputs[k])), 1.0)
            axis.spread = min(max(axis.spread * math.exp(self.outputs[4 + k]), LEAST_SPREAD), MOST_SPREAD)
            change = axis.velocity * seconds
            self.values[k] = change if k < 2 else min(max(change, -MOST_GROWTH), MOST_GROWTH)
        history.missed = True
        width, height = _write_track(track, box, self.values, axes)
        track.var_x, track.var_y = _square(axes[0].spread * width), _square(axes[1].spread * height)
        track.var_w, track.var_h = _square(axes[2].spread * width), _square(axes[3].spread * height)

    def warp(self, track: Record, affine: Affine) -> None:
        x, y = self.per_track_axes[track.slot, 0], self.per_track_axes[track.slot, 1]
        x.velocity, y.velocity = moved((affine[0], affine[1], 0.0, affine[3], affine[4], 0.0), x.velocity, y.velocity)
        square = _square(affine_scale(affine))
        track.var_x, track.var_y = track.var_x * square, track.var_y * square
        track.var_w, track.var_h = track.var_w * square, track.var_h * square

    def correct(self, track: Record, box: Box, fps: float) -> None:
        axes, history, inputs = self.per_track_axes[track.slot], self.per_track_history[track.slot], self.inputs
        seen, predicted = xyxy_to_cxcywh(box), xyxy_to_cxcywh(box_of(track))
        for k in range(4):
            axis, unit = axes[k], _unit(predicted, k)
            self.values[k] = seen[k] - predicted[k] if k < 2 else math.log(seen[k] / predicted[k])
            surprise = 2.0 * _squash(self.values[k] / unit, axis.spread)
            inputs[k], inputs[4 + k] = abs(surprise), surprise * axis.surprise
            inputs[8 + k] = surprise * _squash(axis.velocity / (fps * unit), axis.spread)
            axis.surprise = surprise
        step_cell(self.update_cell, self.update_head, inputs, self.per_track_hidden[track.slot], self.outputs)
        for k in range(4):
            axes[k].velocity += sigmoid(self.outputs[4 + k]) * self.values[k] / max(track.unseen, 0.5 / fps)
            self.values[k] *= sigmoid(self.outputs[k])
        history.hits, history.missed = history.hits + 1.0, False
        _write_track(track, predicted, self.values, axes)


def recurrent_motion(weights: dict[str, Float32s]) -> RecurrentMotion:
    """The motion model with these layers, and no tracks."""
    hidden = len(weights["predict_head"]) - 1
    return RecurrentMotion(
        weights["predict_cell"],
        weights["predict_head"],
        weights["update_cell"],
        weights["update_head"],
        inputs=np.zeros(FEATURES + hidden, np.float32),
        outputs=np.zeros(weights["predict_cell"].shape[1], np.float32),
        values=np.zeros(4),
        per_track_hidden=np.zeros((0, hidden), np.float32),
        per_track_axes=np.zeros((0, 4), _AXIS),
        per_track_history=np.zeros(0, _HISTORY),
    )


@routine
def step_cell(cell: Float32s, head: Float32s, inputs: Float32s, hidden: Float32s, outputs: Float32s) -> None:
    """hidden ← tanh(cell(inputs, hidden)), then outputs ← head(hidden). `inputs` ends in room for `hidden`."""
    copy_into(hidden, inputs, len(inputs) - len(hidden))
    dense(cell, inputs, outputs, -math.inf)
    tanh_into(outputs, hidden)
    dense(head, hidden, outputs, -math.inf)


@routine
def log_interval(fps: float) -> float:
    """The frame rate as a network input: ln(seconds between frames / USUAL)."""
    return math.log(min(max(1.0 / fps, SHORTEST), LONGEST) / USUAL)


@routine
def _unit(box: Box, axis: int) -> float:
    return box[2 + axis] if axis < 2 else 1.0


@routine
def _squash(value: float, spread: float) -> float:
    return value / (abs(value) + spread)


@routine
def _square(value: float) -> float:
    return value * value


@routine
def _write_track(track: Record, box: Box, change: Floats, axes: Records) -> tuple[float, float]:
    """Set the track's velocity, and its box to a centred one after a change. Return the new size."""
    width, height = box[2] * math.exp(change[2]), box[3] * math.exp(change[3])
    set_box(track, cxcywh_to_xyxy(box[0] + change[0], box[1] + change[1], width, height))
    track.vx, track.vy = axes[0].velocity, axes[1].velocity
    track.vw, track.vh = axes[2].velocity * width, axes[3].velocity * height
    return width, height
