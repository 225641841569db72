"""The sizes and schedule of a training run."""

from dataclasses import dataclass
from typing import Annotated

from trackline.checks import Amount, Help, Seed, check_fields

_Units = Annotated[int, 1, 2048]


@dataclass(frozen=True, kw_only=True)
class Training:
    """The settings of `train_rnn`. The defaults made the shipped weights."""

    hidden: Annotated[_Units, Help("N", "Units of the RNN. Paper: 300.")] = 32
    existence_hidden: Annotated[_Units, Help("N", "Units of its existence branch.")] = 16
    lstm_hidden: Annotated[_Units, Help("N", "Units per LSTM layer. Paper: 500.")] = 32
    lstm_layers: Annotated[int, 1, 8, Help("N", "LSTM layers. Paper: 2.")] = 2
    slots: Annotated[int, 1, 64, Help("N", "Detections that the LSTM weighs for one track.")] = 4
    steps: Annotated[int, 1, 10**8, Help("N", "Optimiser steps for each network. Paper: 200000.")] = 2000
    batch: Annotated[int, 1, 8192, Help("N", "Sequences per step. Paper: 10.")] = 128
    frames: Annotated[int, 2, 1000, Help("N", "Frames per sequence. Paper: 20.")] = 40
    learning_rate: Annotated[Amount, Help("RATE", "Adam's peak learning rate. Paper: 0.0003, for RMSprop.")] = 0.01
    prediction: Annotated[Amount, Help("WEIGHT", "Weight of the loss's prediction term.")] = 1.0
    update: Annotated[Amount, Help("WEIGHT", "Weight of its update term.")] = 5.0
    existence: Annotated[Amount, Help("WEIGHT", "Weight of its existence term.")] = 1.0
    smoothness: Annotated[Amount, Help("WEIGHT", "Weight of its change-in-existence term.")] = 0.5
    seed: Annotated[Seed, Help("N", "Seed of the simulation and the first weights.")] = 0

    def __post_init__(self) -> None:
        check_fields(self)
