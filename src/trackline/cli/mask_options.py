"""The options that `trackline masks` and `trackline anonymize` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from trackline.cli.options import option


@dataclass
class Planning:
    """What is hidden, and how the masks are planned."""

    hide: Annotated[list[str] | None, option("LIST", "What to look for: faces (default), plates, or faces,plates.")] = (
        None
    )
    detector: Annotated[
        str | None, option("NAME", "Hide what this finds: FILE.onnx, objects or hf:NAME. Adds to --hide.")
    ] = None
    classes: Annotated[
        str | None, option("LIST", "Hide only these classes of your detector or detections: person,car.")
    ] = None
    tile: Annotated[
        int | None, option("PIXELS", "Also run --detector on tiles of this size, to find small objects.")
    ] = None
    detections: Annotated[
        Path | None, option("FILE", "Take the boxes from this file, and the pixels from the video.")
    ] = None
    fps: Annotated[
        float | None, option("NUMBER", "Frames a second of a detection file or folder of frames. Default: 30.")
    ] = None
    policy: Annotated[str | None, option("NAME", "full (default) looks both ways; live and hold never look ahead.")] = (
        None
    )
    margin: Annotated[
        float | None, option("SHARE", "Least margin per side, in object sizes. Default on video: 0.17.")
    ] = None
    area: Annotated[
        float | None,
        option("TIMES", "full: masked area over the detections' own. Default: 2.1 on video, 1.68 on boxes."),
    ] = None
    reach: Annotated[
        float | None, option("SECONDS", "Time surely masked beyond a track's detections. Default: 0.25.")
    ] = None
    linger: Annotated[
        float | None,
        option("SECONDS", "full: the reach where it is worth the area. Default: 0.3 on video, 0.8 on boxes."),
    ] = None
    bridge: Annotated[
        float | None, option("SECONDS", "full: gaps surely masked. Default: 2 on video, 0.5 on boxes.")
    ] = None
    confident: Annotated[
        float | None, option("SCORE", "Every detection that scores this much is masked. Default: 0.5.")
    ] = None
    hold_hits: Annotated[
        int | None, option("N", "hold: detections that a lost track needs to be masked. Default: 2.")
    ] = None
    hold_frames: Annotated[int | None, option("FRAMES", "hold: how long a lost track is masked. Default: 5.")] = None
    keep: Annotated[
        list[int] | None, option("ID", "Leave this track visible while there is no doubt. May be repeated.")
    ] = None
    review: Annotated[Path | None, option("PAGE", "Also write an HTML page of the riskiest moments.")] = None
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs. An input is never replaced.")] = (
        False
    )
