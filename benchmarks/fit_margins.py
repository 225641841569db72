"""``python -m benchmarks.fit_margins`` fits the shipped mask margins, on simulation and the CC BY sets alone."""

import torch

from benchmarks.harness import DATA
from trackline.io.archive import SHIPPED
from trackline.train.margins import train_margins

if __name__ == "__main__":
    torch.set_num_threads(1)
    train_margins(
        SHIPPED / "margins.npz", [DATA / "boxes" / name for name in ("dancetrack", "dancetrack-train", "sompt22")]
    )
