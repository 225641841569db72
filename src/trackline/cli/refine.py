"""`trackline refine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    tracks: Annotated[Path, Argument(help="Any tracker's result: a MOT, KITTI, CSV or Parquet file.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write. Its extension picks the format.")],
    fps: Annotated[float | None, Option(help="Frames a second. Default: from the file's times, else 30.")] = None,
    max_gap: Annotated[float, Option(help="The longest gap to fill, in seconds. 0 fills none.")] = 1.5,
    smooth: Annotated[bool, Option(help="Smooth the detected boxes, or keep them as they are.")] = True,
    format: Annotated[str | None, Option(help="mot, kitti, csv, parquet or jsonl, whatever the extension.")] = None,
) -> None:
    """Improve finished tracks: undo swaps, join fragments, drop false tracks, fill gaps and smooth."""
    from trackline.io.files import output_format, write_tracks
    from trackline.io.output import check_output
    from trackline.offline.refine import refine

    check_output(out, [tracks])
    output_format(out, format)
    write_tracks(refine(tracks, fps=fps, max_gap=max_gap, smooth=smooth), out, format=format)
