"""`trackline anonymize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackline.cli import mask_options as options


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
    hide: options.Hide = None,
    detector: options.Detector = None,
    classes: options.Classes = None,
    tile: options.Tile = None,
    detections: options.Detections = None,
    fps: options.Fps = None,
    policy: options.Policy = None,
    margin: options.Margin = None,
    area: options.Area = None,
    reach: options.Reach = None,
    linger: options.Linger = None,
    bridge: options.Bridge = None,
    confident: options.Confident = None,
    hold_hits: options.HoldHits = None,
    hold_frames: options.HoldFrames = None,
    keep: options.Keep = None,
    review: options.Review = None,
    jobs: options.Jobs = None,
    ray: options.Ray = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Hide faces or plates in a video or picture, and drop its location tags and thumbnails."""
    arguments = dict(locals())
    from trackline.pipeline.batch_privacy import mask_files

    mask_files(painted=True, **arguments)
