"""The settings of `train_reid` and `train_rnn`. The commands read them for ``--help``, so PyTorch is loaded late."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from trackline.checks import Amount, Help, Seed, check_fields
from trackline.errors import InputError

if TYPE_CHECKING:
    import torch

Loss = Literal["cosine-softmax", "softmax", "triplet", "magnet"]
MAX_BATCH = 4096
_Units = Annotated[int, 1, 2048]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of ReID training. The defaults are those of Wojke and Bewley (2018)."""

    loss: Annotated[Loss, Help("NAME", "cosine-softmax, softmax, triplet or magnet.")] = "cosine-softmax"
    identities: Annotated[int, 2, MAX_BATCH, Help("N", "Identities in a batch.")] = 32
    pictures: Annotated[int, 2, MAX_BATCH, Help("N", "Pictures of each identity in a batch.")] = 4
    learning_rate: Annotated[float, 1e-9, 1.0, Help("RATE", "Adam's step size.")] = 1e-3
    held_out: Annotated[float, 0.0, 0.5, Help("SHARE", "Identities kept for ranking, if there are no queries.")] = 0.1
    turn: Annotated[bool, Help("", "Also rotate the pictures, for animals seen from above.")] = False
    seed: Annotated[Seed, Help("N", "Seed of every random choice.")] = 0

    def __post_init__(self) -> None:
        check_fields(self)
        if self.identities * self.pictures > MAX_BATCH:
            raise InputError(f"identities times pictures is over {MAX_BATCH}, the limit of a batch: lower one")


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


def find_device(name: str) -> "torch.device":
    """The device of this name, once it has been seen to work. "auto" is a GPU if there is one."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"PyTorch has no device {name!r} here: use cpu, or cuda with a GPU build of it") from error
    return torch.device(name)
