"""`trackline measure`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from trackline.cli.options import Measuring, TracksFile, sharing


@sharing(Measuring)
def command(
    tracks: TracksFile,
    out: Annotated[Path | None, Option("--out", "-o", help="CSV of a row per track. Default: stdout.")] = None,
    frames: Annotated[Path | None, Option(help="CSV of a row per track and frame.")] = None,
    crossings: Annotated[Path | None, Option(help="CSV of a row per crossing of a line.")] = None,
    gaps: Annotated[Path | None, Option(help="CSV of the frames in which each track was not seen.")] = None,
    doubts: Annotated[Path | None, Option(help="CSV of the moments at which an id may have gone wrong.")] = None,
    video: Annotated[Path | None, Option(help="The tracked video, for its times if the tracks have none.")] = None,
    **options: Any,
) -> None:
    """Measure distance, speed, heading, rest, time in zones and line crossings."""
    from trackline.analysis.measure import measure

    wanted = {"tracks": out, "frames": frames, "crossings": crossings, "gaps": gaps, "doubts": doubts}
    inputs = [path for path in (tracks, video, options["config"]) if path]
    measure(tracks, video=video, **Measuring(**options).keywords()).write(wanted, inputs)
