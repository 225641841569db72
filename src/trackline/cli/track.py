"""`trackline track`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.options import Spreading, option, sharing


@sharing(Spreading)
def command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Videos, folders of pictures, detection files, MOT sequences, or folders of these; "
            "or one camera number or stream URL.",
        ),
    ],
    # What is written
    out: Annotated[
        str | None,
        option(
            "PATH", "A .csv, .txt (MOT), .kitti, .parquet or .jsonl file, or a folder. Default: stdout.", "--out", "-o"
        ),
    ] = None,
    format: Annotated[str | None, option("NAME", "mot, kitti, csv, parquet or jsonl, whatever the extension.")] = None,
    boxes: Annotated[
        str | None, option("KIND", "Write the detected or the filtered boxes. Default: the preset's.")
    ] = None,
    scale: Annotated[float | None, option("NUMBER", "Pixels per unit. Adds position and speed in real units.")] = None,
    unit: Annotated[str | None, option("NAME", "The unit of --scale. Default: mm.")] = None,
    render: Annotated[Path | None, option("VIDEO", "Also write the video with the tracks drawn on it.")] = None,
    style: Annotated[str | None, option("NAME", "How --render draws: boxes, circles or broadcast.")] = None,
    # Which frames
    fps: Annotated[
        float | None, option("NUMBER", "Frames a second as captured. Default: the input's, else 30.")
    ] = None,
    start: Annotated[int | None, option("FRAME", "The first frame to track, from 1.")] = None,
    end: Annotated[int | None, option("FRAME", "The last frame to track.")] = None,
    # Detection
    detector: Annotated[
        str | None,
        option("NAME", "motion (default), objects, faces, plates, FILE.onnx or hf:NAME. In a data set: det/NAME.txt."),
    ] = None,
    detections: Annotated[
        Path | None, option("FILE", "Take the boxes from this file, and pixels from the video.")
    ] = None,
    classes: Annotated[str | None, option("LIST", "Keep only these classes, by name or number: person,car.")] = None,
    min_score: Annotated[float | None, option("SCORE", "Drop detections that score less.")] = None,
    detect_every: Annotated[int | None, option("FRAMES", "Detect once in so many frames, and predict between.")] = None,
    polarity: Annotated[str | None, option("KIND", "Motion detector: the animals are dark, light or both.")] = None,
    threshold: Annotated[float | None, option("LEVELS", "Motion detector: grey levels off the background.")] = None,
    body_size: Annotated[float | None, option("PIXELS", "Motion detector: the length of a usual body.")] = None,
    background: Annotated[Path | None, option("IMAGE", "Motion detector: a picture of the empty arena.")] = None,
    preview: Annotated[
        Path | None, option("IMAGE", "Motion detector: only picture what it sees in a few frames.")
    ] = None,
    # Tracking
    tracker: Annotated[
        str | None,
        option("NAME", "auto (default), sort, deepsort, bytetrack, botsort, ocsort, gnn, gnn-particle or rnn."),
    ] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "A setting of the tracker, as in retention=2. May be repeated.", "--set")
    ] = None,
    offline: Annotated[
        bool | None,
        Option(
            "--offline/--online", help="Use the future to undo swaps, join fragments and fill gaps. Default: online."
        ),
    ] = None,
    reentry: Annotated[
        bool | None, Option("--reentry", help="With --offline and looks: whoever comes back gets their old id.")
    ] = None,
    count: Annotated[
        int | None, option("N", "There are exactly so many objects throughout. Implies --offline.")
    ] = None,
    max_speed: Annotated[float | None, option("NUMBER", "Pixels per second that no object exceeds.")] = None,
    appearance: Annotated[str | None, option("NAME", "Also match by look: colour, FILE.onnx or hf:NAME.")] = None,
    embeddings: Annotated[Path | None, option("FILE", "A .npy file with one appearance vector per detection.")] = None,
    camera_motion: Annotated[
        str | None, option("FILE", "Affine maps per frame; or images; or off. Default: images, if the preset uses it.")
    ] = None,
    # Settings files
    config: Annotated[
        Path | None, option("FILE", "Read options from this TOML file. The command line overrides it.")
    ] = None,
    save_config: Annotated[Path | None, option("FILE", "Write the version and all settings, for --config.")] = None,
    # Many files
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo the finished files of a batch, or replace a live run's file.")
    ] = False,
    **spreading: Any,
) -> None:
    """Give each object in a video, stream or detection file one identity over time."""
    arguments: dict[str, Any] = {name: value for name, value in locals().items() if name != "spreading"}
    from trackline.pipeline.config import parse_assignments
    from trackline.pipeline.files import track_files

    arguments["settings"] = parse_assignments(settings or ())
    track_files(**arguments, **spreading)
