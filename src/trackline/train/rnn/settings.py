"""The sizes and schedule of a training run."""

from dataclasses import dataclass
from typing import Annotated

from trackline.checks import Amount, Seed, check_fields

_Units = Annotated[int, 1, 2048]


@dataclass(frozen=True, kw_only=True)
class Training:
    """The defaults made the shipped weights. The paper's values are in brackets."""

    hidden: _Units = 32
    """Units of the RNN that predicts and updates [300]."""
    existence_hidden: _Units = 16
    """Units of its existence branch."""
    lstm_hidden: _Units = 32
    """Units per layer of the LSTM [500]."""
    lstm_layers: Annotated[int, 1, 8] = 2
    slots: Annotated[int, 1, 64] = 4
    """The detections that the LSTM weighs for one track."""
    steps: Annotated[int, 1, 10**8] = 2000
    """Optimiser steps for each network [200,000]."""
    batch: Annotated[int, 1, 8192] = 128
    """Sequences per step [10]."""
    frames: Annotated[int, 2, 1000] = 40
    """Frames per sequence [20]."""
    learning_rate: Amount = 0.01
    """Adam's peak rate [0.0003, for RMSprop]."""
    prediction: Amount = 1.0
    """The weight of the prediction term of the loss."""
    update: Amount = 5.0
    """Of the update term."""
    existence: Amount = 1.0
    """Of the existence term."""
    smoothness: Amount = 0.5
    """Of the absolute change in existence."""
    seed: Seed = 0

    def __post_init__(self) -> None:
        check_fields(self)
