"""`trackline report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from trackline.cli.options import Measuring, TracksFile, sharing


@sharing(Measuring)
def command(
    tracks: TracksFile,
    out: Annotated[Path, Option("--out", "-o", help="The HTML page to write.")],
    video: Annotated[Path | None, Option(help="The tracked video, for the pictures behind the tracks.")] = None,
    **options: Any,
) -> None:
    """Make a page of trajectories, speeds and doubtful moments."""
    from trackline.analysis.report import report

    report(tracks, out, video=video, **Measuring(**options).keywords())
