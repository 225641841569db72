"""`trackline review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A video, a picture or a folder of pictures.")],
    table: Annotated[
        Path | None, Argument(metavar="[TRACKS or MASKS]", help="A file to correct. Without it, the page makes one.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The settings file to read and save. Default: settings.toml in --out.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="For the work and the exports. Default: VIDEO-review."),
    ] = None,
    masks: Annotated[bool, Option("--masks", help="The file holds masks, though its header does not show it.")] = False,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    port: Annotated[
        int, Option(metavar="N", help="The port to listen on. Default: any free one.", show_default=False)
    ] = 0,
) -> None:
    """Set up, watch and correct tracks or masks in the browser."""
    from trackline.review import review

    review(video, table, masks=masks, config=config, out=out, port=port, browser=browser)
