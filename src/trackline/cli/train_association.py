"""`trackline train association`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Option("--out", "-o", help="The weights file to write (.npz), for track --set weights=FILE.")],
    datasets: Annotated[
        list[Path] | None,
        Argument(help="Folders of MOT sequences with gt/ and det/. Each gets an equal share; name one twice for two."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, Option(help="The name of a sequence not to fit on. Repeat for more.")
    ] = None,
    simulated: Annotated[float, Option(min=0, max=1, help="The share of the clips that are simulated.")] = 0.65,
    clips: Annotated[int, Option(min=10, help="Clips of about 4,000 boxes to track and learn from.")] = 8000,
    steps: Annotated[int, Option(min=1, help="Optimiser steps.")] = 40000,
    seed: Annotated[int, Option(min=0, help="Seed of the clips and the first weights.")] = 0,
) -> None:
    """Fit the default tracker's three networks. With no data set, it uses simulation alone."""
    from trackline.errors import require

    require("torch")
    from trackline.io.output import check_output
    from trackline.train.association.clips import read_sources
    from trackline.train.association.training import fit_weights, write_weights

    check_output(out)
    sources = read_sources(datasets or (), leave_out or ())
    weights = fit_weights(sources, clips=clips, steps=steps, simulated=simulated, seed=seed)
    write_weights(out, weights, clips=clips, steps=steps, simulated=simulated, seed=seed)
