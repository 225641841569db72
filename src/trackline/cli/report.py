"""`trackline report`."""

from pathlib import Path
from typing import Annotated

import typer

from trackline.cli.measure import Config, Fps, RestSpeed, Scale, TracksFile, Unit, measuring_options


def command(
    tracks: TracksFile,
    out: Annotated[Path, typer.Option("--out", "-o", help="The HTML page to write.")],
    video: Annotated[Path | None, typer.Option(help="The tracked video, for the pictures behind the tracks.")] = None,
    scale: Scale = None,
    unit: Unit = None,
    fps: Fps = None,
    rest_speed: RestSpeed = None,
    config: Config = None,
) -> None:
    """Make a page of trajectories, speeds and doubtful moments."""
    from trackline.analysis.report import report

    options = measuring_options(config, scale=scale, unit=unit, fps=fps)
    report(tracks, out, video=video, rest_speed=rest_speed, **options)
