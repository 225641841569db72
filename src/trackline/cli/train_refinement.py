"""`trackline train refinement`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for refine --weights.")],
    datasets: Annotated[
        list[Path] | None, Argument(help="Folders of MOT sequences with gt/ and det/. Default: simulation alone.")
    ] = None,
    clips: Annotated[int, Option(min=8, help="Clips to track and learn from; three in five are simulated.")] = 700,
    steps: Annotated[int, Option(min=1, help="Optimiser steps for links; rows get twice as many.")] = 3000,
    association: Annotated[str, Option(help="The weights setting of the tracker to learn from.")] = "default",
    seed: Annotated[int, Option(min=0, help="Seed of the clips and the first weights.")] = 0,
) -> None:
    """Fit the offline pass's networks. The shipped ones were fitted with DanceTrack."""
    from trackline.errors import require

    require("torch")
    from trackline.io.output import check_output
    from trackline.train.association.clips import read_sources
    from trackline.train.refinement.training import fit_weights, track_clips, write_weights

    check_output(out)
    tracked = track_clips(read_sources(datasets or ()), clips=clips, association=association, seed=seed)
    write_weights(out, fit_weights(tracked, steps=steps, seed=seed), clips=clips, steps=steps, seed=seed)
