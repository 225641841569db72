"""`trackline report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from trackline.cli.measure import Measuring, with_settings_file
from trackline.cli.options import TracksFile, with_options


@with_options(Measuring)
def command(
    tracks: TracksFile,
    out: Annotated[Path, Option("--out", "-o", help="The HTML page to write.")],
    video: Annotated[Path | None, Option(help="The tracked video, for the pictures behind the tracks.")] = None,
    **options: Any,
) -> None:
    """Make a page of trajectories, speeds, counts and doubtful moments."""
    from trackline.analysis.report import report

    report(tracks, out, video=video, **with_settings_file(options))
