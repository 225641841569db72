"""`trackline train refinement`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for refine --weights.")],
    datasets: Annotated[
        list[Path] | None, Argument(help="Folders of MOT sequences with gt/ and det/. Default: simulation alone.")
    ] = None,
    clips: Annotated[int, Option(min=8, help="Clips to track and learn from; two in three are simulated.")] = 1800,
    steps: Annotated[int, Option(min=1, help="Optimiser steps for each of the two networks.")] = 4000,
    association: Annotated[str, Option(help="The weights setting of the tracker to learn from.")] = "default",
    seed: Annotated[int, Option(min=0, help="Seed of the clips and the first weights.")] = 0,
) -> None:
    """Fit the offline pass's networks."""
    from trackline.errors import require

    require("torch")
    from trackline.io.output import check_output
    from trackline.train.association.clips import read_sources
    from trackline.train.refinement.training import fit_weights, write_weights

    check_output(out)
    settings = {"clips": clips, "steps": steps, "seed": seed}
    write_weights(out, fit_weights(read_sources(datasets or ()), association=association, **settings), **settings)
