"""The options that `trackline masks` and `trackline anonymize` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from trackline.cli.option import option

Hide = Annotated[list[str] | None, option("LIST", "What to look for: faces (default), plates, or faces,plates.")]
Detector = Annotated[str | None, option("NAME", "Hide what this finds: FILE.onnx, objects or hf:NAME. Adds to --hide.")]
Classes = Annotated[str | None, option("LIST", "Hide only these classes of your detector or detections: person,car.")]
Tile = Annotated[int | None, option("PIXELS", "Also run --detector on tiles of this size, to find small objects.")]
Detections = Annotated[Path | None, option("FILE", "Take the boxes from this file, and the pixels from the video.")]
Fps = Annotated[float | None, option("NUMBER", "Frames a second of a detection file or folder of frames. Default: 30.")]
Policy = Annotated[str | None, option("NAME", "full (default) looks both ways; live and hold never look ahead.")]
Margin = Annotated[float | None, option("SHARE", "Least margin per side, in object sizes. Default on video: 0.17.")]
Area = Annotated[
    float | None, option("TIMES", "full: masked area over the detections' own. Default: 2.1 on video, 1.68 on boxes.")
]
Reach = Annotated[float | None, option("SECONDS", "Time surely masked beyond a track's detections. Default: 0.25.")]
Linger = Annotated[
    float | None, option("SECONDS", "full: the reach where it is worth the area. Default: 0.3 on video, 0.8 on boxes.")
]
Bridge = Annotated[float | None, option("SECONDS", "full: gaps surely masked. Default: 2 on video, 0.5 on boxes.")]
Confident = Annotated[float | None, option("SCORE", "Every detection that scores this much is masked. Default: 0.5.")]
HoldHits = Annotated[int | None, option("N", "hold: detections that a lost track needs to be masked. Default: 2.")]
HoldFrames = Annotated[int | None, option("FRAMES", "hold: how long a lost track is masked. Default: 5.")]
Keep = Annotated[list[int] | None, option("ID", "Leave this track visible while there is no doubt. May be repeated.")]
Review = Annotated[Path | None, option("PAGE", "Also write an HTML page of the riskiest moments.")]
Jobs = Annotated[int | None, option("N", "Files to work on at a time. Default: one per core.")]
Ray = Annotated[str | None, option("ADDRESS", "Work on this Ray cluster: HOST:PORT, or auto.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs. An input is never replaced.")]
