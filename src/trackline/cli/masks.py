"""`trackline masks`."""

from typing import Annotated

from typer import Argument, Option

from trackline.cli import mask_options as options


def command(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Videos, stills, detection files, or folders of them.")
    ],
    out: Annotated[
        str | None, Option("--out", "-o", metavar="PATH", help="A .csv file or a folder. Default: stdout.")
    ] = None,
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
    """Plan the rectangles that hide faces or plates, as a CSV file that you can correct."""
    arguments = dict(locals())
    from trackline.pipeline.batch_privacy import mask_files

    mask_files(painted=False, **arguments)
