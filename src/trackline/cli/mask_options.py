"""The options that `trackline masks` and `trackline anonymize` share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


Hide = Annotated[list[str] | None, _option("LIST", "What to look for: faces (default), plates, or faces,plates.")]
Detector = Annotated[
    str | None, _option("NAME", "Hide what this finds: FILE.onnx, objects or hf:NAME. Adds to --hide.")
]
Classes = Annotated[str | None, _option("LIST", "Hide only these classes of your detector or detections: person,car.")]
Tile = Annotated[int | None, _option("PIXELS", "Also run --detector on tiles of this size, to find small objects.")]
Detections = Annotated[Path | None, _option("FILE", "Take the boxes from this file, and the pixels from the video.")]
Fps = Annotated[
    float | None, _option("NUMBER", "Frames a second of a detection file or folder of frames. Default: 30.")
]
Policy = Annotated[str | None, _option("NAME", "full (default) looks both ways; live and hold never look ahead.")]
Margin = Annotated[float | None, _option("SHARE", "Least margin per side, in object sizes. Default on video: 0.17.")]
Area = Annotated[
    float | None, _option("TIMES", "full: masked area over the detections' own. Default: 2.1 on video, 1.68 on boxes.")
]
Reach = Annotated[float | None, _option("SECONDS", "Time surely masked beyond a track's detections. Default: 0.25.")]
Linger = Annotated[
    float | None, _option("SECONDS", "full: the reach where it is worth the area. Default: 0.3 on video, 0.8 on boxes.")
]
Bridge = Annotated[float | None, _option("SECONDS", "full: gaps surely masked. Default: 2 on video, 0.5 on boxes.")]
Confident = Annotated[float | None, _option("SCORE", "Every detection that scores this much is masked. Default: 0.5.")]
HoldHits = Annotated[int | None, _option("N", "hold: detections that a lost track needs to be masked. Default: 2.")]
HoldFrames = Annotated[int | None, _option("FRAMES", "hold: how long a lost track is masked. Default: 5.")]
Keep = Annotated[list[int] | None, _option("ID", "Leave this track visible while there is no doubt. May be repeated.")]
Review = Annotated[Path | None, _option("PAGE", "Also write an HTML page of the riskiest moments.")]
Jobs = Annotated[int | None, _option("N", "Files to work on at a time. Default: one per core.")]
Ray = Annotated[str | None, _option("ADDRESS", "Work on this Ray cluster: HOST:PORT, or auto.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs. An input is never replaced.")]
