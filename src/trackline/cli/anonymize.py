"""`trackline anonymize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.masks import MaskOptions
from trackline.cli.options import BatchOptions, with_options
from trackline.privacy.settings import MaskSettings


@with_options(MaskOptions, MaskSettings, BatchOptions)
def command(
    inputs: Annotated[list[str], Argument(metavar="VIDEO...", help="Videos, stills, or folders of them.")],
    out: Annotated[
        str, Option("--out", "-o", metavar="PATH", help="A .mp4, .mov or .mkv file, a picture, or a folder.")
    ],
    masks: Annotated[
        Path | None, Option(metavar="FILE", help="Paint exactly these masks, from `trackline masks`.")
    ] = None,
    style: Annotated[str, Option(metavar="NAME", help="solid, which cannot be undone; blur; or mosaic.")] = "solid",
    sound: Annotated[bool, Option(help="Keep the sound, or leave it out.")] = True,
    **options: Any,
) -> None:
    """Hide faces or plates in a video or picture, and drop its location tags and thumbnails."""
    from trackline.pipeline.anonymize import mask_files

    mask_files(inputs, out, painted=True, masks=masks, style=style, sound=sound, **options)
