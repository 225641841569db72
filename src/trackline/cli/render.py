"""`trackline render`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackline.cli.options import TracksFile


def command(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video, or a folder of pictures.")],
    tracks: TracksFile,
    out: Annotated[Path, Option("--out", "-o", help="The video to write: .mp4, .mov or .mkv.")],
    style: Annotated[
        str,
        Option(help="boxes, circles, broadcast (rings and trails on the ground) or auto (circles for points)."),
    ] = "auto",
    trail: Annotated[float, Option(help="Seconds that a trail takes to fade; 0 for none.")] = 2.0,
    start: Annotated[int | None, Option(help="The first frame to write, from 1.")] = None,
    end: Annotated[int | None, Option(help="The last frame to write.")] = None,
    sound: Annotated[bool, Option(help="Keep the video's sound.")] = True,
    config: Annotated[Path | None, Option(help="A settings file whose arenas, zones and lines to draw.")] = None,
) -> None:
    """Draw tracks on their video."""
    from trackline.analysis.render import render
    from trackline.pipeline.config import gather_options

    places = gather_options(config, {})
    zones, lines = places.arenas + places.zones, places.lines
    render(video, tracks, out, style=style, trail=trail, start=start, end=end, zones=zones, lines=lines, sound=sound)
