"""The choices behind one training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Help, Seed, check_fields
from trackline.errors import InputError

Loss = Literal["cosine-softmax", "softmax", "triplet", "magnet"]
MAX_BATCH = 4096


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
