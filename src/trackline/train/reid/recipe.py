"""The choices behind one training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from trackline.checks import Seed, check_fields
from trackline.errors import InputError

Loss = Literal["cosine-softmax", "softmax", "triplet", "magnet"]
MAX_BATCH = 4096


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are those of Wojke and Bewley (2018)."""

    loss: Loss = "cosine-softmax"
    identities: Annotated[int, 2, MAX_BATCH] = 32
    """Identities in a batch."""
    pictures: Annotated[int, 2, MAX_BATCH] = 4
    """Pictures of each identity in a batch."""
    learning_rate: Annotated[float, 1e-9, 1.0] = 1e-3
    held_out: Annotated[float, 0.0, 0.5] = 0.1
    """The share of identities kept for ranking, when the data has no queries. With 0, all are trained on."""
    turn: bool = False
    """Also rotate the pictures, for animals seen from above."""
    seed: Seed = 0

    def __post_init__(self) -> None:
        check_fields(self)
        if self.identities * self.pictures > MAX_BATCH:
            raise InputError(f"identities times pictures is over {MAX_BATCH}, the limit of a batch: lower one")
