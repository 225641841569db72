"""`trackline render`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackline.cli.measure import with_settings_file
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
    labels: Annotated[str, Option(metavar="LIST", help="What to write beside a track: any of id,class,speed.")] = "id",
    start: Annotated[int | None, Option(help="The first frame to write, from 1.")] = None,
    end: Annotated[int | None, Option(help="The last frame to write.")] = None,
    sound: Annotated[bool, Option(help="Keep the video's sound.")] = True,
    config: Annotated[Path | None, Option(help="A settings file, for its places and the unit of speeds.")] = None,
) -> None:
    """Draw tracks on their video."""
    from trackline.analysis.render import render

    options = with_settings_file({"config": config}, "arenas")
    render(video, tracks, out, style=style, trail=trail, labels=labels, start=start, end=end, sound=sound, **options)
