"""`trackline refine`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    tracks: Annotated[Path, Argument(help="Any tracker's result: a MOT, KITTI, CSV or Parquet file.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write. Its extension picks the format.")],
    fps: Annotated[float | None, Option(help="Frames a second. Default: from the file's times, else 30.")] = None,
    relink: Annotated[bool, Option(help="Undo swaps and join fragments, or keep the ids.")] = True,
    drop: Annotated[bool, Option(help="Leave out short false tracks and false ends, or keep every row.")] = True,
    max_gap: Annotated[
        float | None, Option(help="Fill every gap of up to this many seconds. Default: those that can be filled well.")
    ] = None,
    smooth: Annotated[bool, Option(help="Smooth the detected boxes, or keep them as they are.")] = True,
    camera_motion: Annotated[Path | None, Option(help="A file of frame, a11, a12, tx, a21, a22, ty rows.")] = None,
    embeddings: Annotated[Path | None, Option(help="A .npy file of appearance vectors, one per input row.")] = None,
    reentry: Annotated[bool, Option(help="With embeddings, give the old id to one that left and came back.")] = False,
    weights: Annotated[Path | None, Option(help="A file from trackline train refinement.")] = None,
    format: Annotated[str | None, Option(help="mot, kitti, csv, parquet or jsonl, whatever the extension.")] = None,
) -> None:
    """Improve finished tracks: undo swaps, join fragments, drop false tracks, fill gaps and smooth."""
    settings = {name: value for name, value in locals().items() if name not in ("tracks", "out", "format")}
    from trackline.io.output import check_output
    from trackline.io.tables.files import write_tracks
    from trackline.io.tables.writers import output_format
    from trackline.offline.refine import refine

    check_output(out, [path for path in (tracks, camera_motion, embeddings, weights) if path])
    output_format(out, format)
    write_tracks(refine(tracks, **settings), out, format=format)
