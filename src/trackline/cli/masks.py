"""`trackline masks`."""

from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.mask_options import Planning
from trackline.cli.options import Spreading, sharing


@sharing(Planning, Spreading)
def command(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Videos, stills, detection files, or folders of them.")
    ],
    out: Annotated[
        str | None, Option("--out", "-o", metavar="PATH", help="A .csv file or a folder. Default: stdout.")
    ] = None,
    **options: Any,
) -> None:
    """Plan the rectangles that hide faces or plates, as a CSV file that you can correct."""
    from trackline.pipeline.anonymize import mask_files

    mask_files(inputs, out, painted=False, **options)
