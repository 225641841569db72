"""The commands that hide faces and plates: `masks` and `anonymize`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.checks import Help
from trackline.cli.options import BatchOptions, with_options
from trackline.privacy.settings import MaskSettings


@dataclass
class MaskOptions:
    """The options of `masks` and `anonymize` that say what to hide, and which files to read and write."""

    hide: Annotated[list[str], Help("LIST", "What to look for: faces (default), plates, or faces,plates.")]
    detector: Annotated[str, Help("NAME", "Hide what this finds: FILE.onnx, objects or hf:NAME. Adds to --hide.")]
    classes: Annotated[str, Help("LIST", "Hide only these classes of your detector or detections: person,car.")]
    tile: Annotated[int, Help("PIXELS", "Also run --detector on tiles of this size, to find small objects.")]
    detections: Annotated[Path, Help("FILE", "Take the boxes from this file, and the pixels from the video.")]
    fps: Annotated[float, Help("NUMBER", "Frames a second of a detection file or folder of frames. Default: 30.")]
    keep: Annotated[list[int], Help("ID", "Leave this track visible while there is no doubt. May be repeated.")]
    review: Annotated[Path, Help("PAGE", "Also write an HTML page of the riskiest moments.")]
    overwrite: Annotated[bool, Help("", "Replace existing outputs. An input is never replaced.")]


@with_options(MaskOptions, MaskSettings, BatchOptions)
def masks_command(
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


@with_options(MaskOptions, MaskSettings, BatchOptions)
def anonymize_command(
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
