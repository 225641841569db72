"""`trackline edit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackline.cli.options import TracksFile


def command(
    tracks: TracksFile,
    edits: Annotated[list[str], Argument(metavar="EDIT...", help="One or more edits, applied in order.")],
    out: Annotated[Path, Option("--out", "-o", help="The corrected file; its extension picks the format.")],
) -> None:
    """Swap, join, split or delete ids.

    \b
      swap 3 5 from 120     exchange two ids from a frame on
      join 3 7              give 7's rows to 3
      split 3 from 80       give 3's later rows a new id
      delete 9              remove a track

    Any edit may end in "from FRAME", "to FRAME" or both; both frames are included.
    """
    from trackline.analysis.edit import edit
    from trackline.io.output import check_output
    from trackline.io.tables.files import write_tracks

    check_output(out, [tracks])
    write_tracks(edit(tracks, *edits), out)
