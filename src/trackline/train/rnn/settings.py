"""The sizes and schedule of a training run."""

import math
from dataclasses import asdict, dataclass

from trackline.errors import InputError

_LIMITS = {
    "hidden": (1, 2048),
    "existence_hidden": (1, 2048),
    "lstm_hidden": (1, 2048),
    "lstm_layers": (1, 8),
    "slots": (1, 64),
    "steps": (1, 10**8),
    "batch": (1, 8192),
    "frames": (2, 1000),
    "seed": (0, 2**32),
}


@dataclass(frozen=True, kw_only=True)
class Training:
    """The defaults made the shipped weights. The paper's values are in brackets."""

    hidden: int = 32
    """Units of the RNN that predicts and updates [300]."""
    existence_hidden: int = 16
    """Units of its existence branch."""
    lstm_hidden: int = 32
    """Units per layer of the LSTM [500]."""
    lstm_layers: int = 2
    slots: int = 4
    """The detections that the LSTM weighs for one track."""
    steps: int = 2000
    """Optimiser steps for each network [200,000]."""
    batch: int = 128
    """Sequences per step [10]."""
    frames: int = 40
    """Frames per sequence [20]."""
    learning_rate: float = 0.01
    """Adam's peak rate [0.0003, for RMSprop]."""
    prediction: float = 1.0
    """The weight of the prediction term of the loss."""
    update: float = 5.0
    """Of the update term."""
    existence: float = 1.0
    """Of the existence term."""
    smoothness: float = 0.5
    """Of the absolute change in existence."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name in _LIMITS:
                low, high = _LIMITS[name]
                if type(value) is not int or not low <= value <= high:
                    raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
            elif not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise InputError(f"{name} must be a number, 0 or more, not {value!r}")
