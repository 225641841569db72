"""`trackline demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def command(
    out: Annotated[Path, Option("--out", "-o", help="The folder for the results.")] = Path("trackline-demo"),
    seed: Annotated[int, Option(min=0, help="Another number gives other walks.")] = 0,
    frames: Annotated[int, Option(min=30, max=18_000, help="The length in frames, at 30 a second.")] = 300,
) -> None:
    """Simulate insects, then detect, track, render and score them."""
    from trackline.demo.run import run_demo

    print(run_demo(out, seed=seed, frames=frames))
