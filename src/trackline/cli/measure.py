"""`trackline measure`."""

from pathlib import Path
from typing import Annotated, Any

import typer

TracksFile = Annotated[Path, typer.Argument(metavar="TRACKS", help="A track file: CSV, Parquet, MOT or KITTI.")]
Scale = Annotated[float | None, typer.Option(help="Pixels per --unit. Without it, lengths are in pixels.")]
Unit = Annotated[str | None, typer.Option(help="The unit of --scale.  [default: mm]")]
Fps = Annotated[
    float | None, typer.Option(help="Frames captured a second. It overrides the times of tracks and video.")
]
RestSpeed = Annotated[
    float | None,
    typer.Option(help="Speed under which a track is at rest, in the result's units.  [default: 0.15 body lengths/s]"),
]
Config = Annotated[Path | None, typer.Option(help="A settings file, for its zones, lines, scale, unit and fps.")]


def measuring_options(config: Path | None, **given: Any) -> dict[str, Any]:
    """The keywords that `measure` and `report` take from a settings file and the command line."""
    from trackline.pipeline.config import gather_options

    options = gather_options(config, given)
    return {name: getattr(options, name) for name in options.given("scale", "unit", "fps", "zones", "lines")}


def command(
    tracks: TracksFile,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="CSV of a row per track.  [default: stdout]")] = None,
    frames: Annotated[Path | None, typer.Option(help="CSV of a row per track and frame.")] = None,
    crossings: Annotated[Path | None, typer.Option(help="CSV of a row per crossing of a line.")] = None,
    gaps: Annotated[Path | None, typer.Option(help="CSV of the frames in which each track was not seen.")] = None,
    doubts: Annotated[Path | None, typer.Option(help="CSV of the moments at which an id may have gone wrong.")] = None,
    video: Annotated[
        Path | None, typer.Option(help="The tracked video, for its times if the tracks have none.")
    ] = None,
    scale: Scale = None,
    unit: Unit = None,
    fps: Fps = None,
    rest_speed: RestSpeed = None,
    config: Config = None,
) -> None:
    """Measure distance, speed, heading, rest, time in zones and line crossings."""
    from trackline.analysis.export import export
    from trackline.analysis.measure import measure

    options = measuring_options(config, scale=scale, unit=unit, fps=fps)
    wanted = {"tracks": out, "frames": frames, "crossings": crossings, "gaps": gaps, "doubts": doubts}
    inputs = [path for path in (tracks, video, config) if path]
    export(measure(tracks, video=video, rest_speed=rest_speed, **options), wanted, inputs)
