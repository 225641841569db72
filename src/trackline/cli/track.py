"""`trackline track`."""

from typing import Annotated, Any

from typer import Argument, Option

from trackline.cli.options import BatchOptions, with_options
from trackline.pipeline.config import parse_assignments
from trackline.pipeline.files import track_files
from trackline.pipeline.options import Options

_OUT = "A .csv, .txt (MOT), .kitti, .parquet, .jsonl, .slp or .h5 file, or a folder. Default: stdout."
_SET = "A setting of the tracker, as in retention=2. May be repeated."


@with_options(track_files, Options, BatchOptions)
def command(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Videos, folders of pictures, detection files, MOT sequences, or folders of these; "
            "or one camera number or stream URL.",
        ),
    ],
    out: Annotated[str | None, Option("--out", "-o", metavar="PATH", help=_OUT)] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help=_SET)] = None,
    **options: Any,
) -> None:
    """Give each object in a video, stream or detection file one identity over time."""
    track_files(inputs, out, settings=parse_assignments(settings or ()), **options)
