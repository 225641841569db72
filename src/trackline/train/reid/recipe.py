"""The choices behind one training."""

from dataclasses import dataclass

from trackline.errors import InputError, unknown

LOSSES = ("cosine-softmax", "softmax", "triplet", "magnet")
MAX_BATCH = 4096


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are those of Wojke and Bewley (2018)."""

    loss: str = "cosine-softmax"
    identities: int = 32
    """Identities in a batch."""
    pictures: int = 4
    """Pictures of each identity in a batch."""
    learning_rate: float = 1e-3
    held_out: float = 0.1
    """The share of identities kept for ranking, when the data has no queries. With 0, all are trained on."""
    turn: bool = False
    """Also rotate the pictures, for animals seen from above."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise unknown("loss", self.loss, LOSSES)
        limits = {
            "identities": (2, MAX_BATCH // max(self.pictures, 1)),
            "pictures": (2, MAX_BATCH // 2),
            "learning_rate": (1e-9, 1),
            "held_out": (0, 0.5),
            "seed": (0, 2**31),
        }
        for name, (least, most) in limits.items():
            if not least <= getattr(self, name) <= most:
                raise InputError(f"{name} is {getattr(self, name)}: give a number from {least} to {most}")
